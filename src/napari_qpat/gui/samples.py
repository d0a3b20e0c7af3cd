"""napari's sample menu."""

from typing import Any

from .hooks import scan_layer
from .layers import LayerData, layer_data


def phantom() -> list[LayerData]:
    """The demo's scan, with its true µa and its tissues."""
    from ..workflows.demo import phantom_sample

    return sample_layers(phantom_sample())


def sample_layers(sample: Any) -> list[LayerData]:
    """The layers of a `demo.Sample`."""
    truth, labels = (layer_data(image, str(image.name)) for image in (sample.truth, sample.labels))
    truth[1]["visible"] = False
    labels[1]["opacity"] = 0.3
    return [truth, scan_layer(sample.scan), labels]
