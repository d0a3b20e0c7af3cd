"""napari's sample menu."""

from typing import Any

from .hooks import scan_layer, tie_together
from .layers import LayerData, layer_data


def phantom() -> list[LayerData]:
    """The demo's scan, with its true µa and its tissues."""
    from ..demo import phantom_sample

    return sample_layers(phantom_sample())


def sample_layers(sample: Any) -> list[LayerData]:
    """The layers of a `demo.Sample`."""
    truth, labels = (layer_data(image, str(image.name)) for image in (sample.truth, sample.labels))
    truth.options["visible"] = False
    labels.options["opacity"] = 0.3
    return tie_together([truth, scan_layer(sample.scan), labels])


def leaf() -> list[LayerData]:
    """A leaf's scan, its true structure, and its photograph beside them, yet to be registered."""
    from ..pipeline.reconstruction import run_method
    from ..simulation.leaf import PHOTO_SPACING_MM, leaf_sample
    from .register import photo_layer

    sample = leaf_sample()
    truth = layer_data(sample.truth, "true structure")
    truth.options["visible"] = False
    image = run_method(sample.scan, "das", sample.grid, output="envelope", device="cpu")
    photo = photo_layer(sample.photo, "photograph", PHOTO_SPACING_MM, (4, 3.5))
    return tie_together([truth, photo, layer_data(image, "leaf", scan=sample.scan)])


def body() -> list[LayerData]:
    """The scan of a simulated body."""
    from ..simulation.body import body_scan

    return [scan_layer(body_scan())]
