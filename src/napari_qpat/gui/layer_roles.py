"""Which new layers the Measure panel takes as what to measure, and which as the truth."""

from typing import Any

from .layer_record import layer_provenance, layer_quantity

_AUXILIARY_QUANTITIES = (
    "absorption std",
    "structure std",
    "structure error",
    "fluence",
    "attention",
    "photograph",
    "ultrasound",
)
"""They say something about another image. The user can still choose them."""


def is_truth(viewer: Any, layer: Any) -> bool:
    """Whether a layer is named as a truth, or is the µa that came in a file with a pressure."""
    if layer_quantity(layer) == "ultrasound":
        return False
    if {"true", "truth"} & set(layer.name.lower().replace("_", " ").split()):
        return True
    provenance = layer_provenance(layer)
    if layer_quantity(layer) != "absorption" or provenance.estimation:
        return False
    pressures = [one for one in viewer.layers if layer_quantity(one) == "pressure"]
    source = provenance.acquisition.source
    return bool(source) and any(
        layer_provenance(one).acquisition.source == source for one in pressures
    )


def is_subject(viewer: Any, layer: Any) -> bool:
    """Whether a new layer is what the user wants measured, and not a truth or a map of ours."""
    made = layer_provenance(layer)
    if layer_quantity(layer) in _AUXILIARY_QUANTITIES or made.unmixing or made.dynamics:
        return False
    return layer.visible and not is_truth(viewer, layer)
