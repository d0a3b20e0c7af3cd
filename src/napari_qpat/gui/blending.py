"""Images that lie over ultrasound let it show through."""

from typing import Any

from napari.utils import Colormap

from ..data.ultrasound import ULTRASOUND
from ..reporting.display import (
    AMPLITUDES,
    OVERLAY_NAME,
    OVERLAY_OPACITY,
    overlay_colours,
    overlay_limits,
)
from .layer_record import KEY, UNFINISHED_KEY, is_image, layer_quantity
from .ownership import own_scan
from .stacked_frames import own_array

BLENDED_KEY = "qpat_blended"
"""Marks, in its metadata, a layer that was given this look. After that its look is the user's."""


def blended_look(quantity: str | None, values: Any) -> dict[str, Any]:
    """The settings of a layer over ultrasound. A map keeps its colours, by which it is read."""
    if quantity in AMPLITUDES:
        colormap = Colormap(overlay_colours(), name=OVERLAY_NAME)
        return {"colormap": colormap, "contrast_limits": overlay_limits(own_array(values))}
    return {"opacity": OVERLAY_OPACITY}


def blend_over_ultrasound(viewer: Any) -> None:
    """Give that look to the images over their scan's ultrasound that do not have it yet."""
    beneath = set()
    for layer in list(viewer.layers):
        if layer_quantity(layer) == ULTRASOUND:
            beneath.add(own_scan(layer))
        elif _is_ours(layer) and own_scan(layer) in beneath and BLENDED_KEY not in layer.metadata:
            for name, value in blended_look(layer_quantity(layer), layer.data).items():
                setattr(layer, name, value)
            layer.metadata[BLENDED_KEY] = True
            hide_covered(viewer, layer)


def hide_covered(viewer: Any, layer: Any) -> None:
    """Hide the scan's images under a blended one, which would show through it and mix with it."""
    if not (layer.visible and layer.metadata.get(BLENDED_KEY)):
        return
    if layer.metadata.get(UNFINISHED_KEY):  # it is about to go again
        return
    for lower in list(viewer.layers)[: viewer.layers.index(layer)]:
        if lower.metadata.get(BLENDED_KEY) and own_scan(lower) == own_scan(layer):
            lower.visible = False


def _is_ours(layer: Any) -> bool:
    is_shown = is_image(layer) or layer.metadata.get(UNFINISHED_KEY)
    is_photograph = layer_quantity(layer) == "photograph"
    return bool(is_shown and KEY in layer.metadata and own_scan(layer)) and not is_photograph
