"""All that can be set on a layer, as plain values that saved work holds, and back."""

import inspect
from enum import Enum
from typing import Any

import napari.layers
import numpy as np
import pandas as pd
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from ..io.reading import DamageError
from .layer_record import read_record

KINDS = ("image", "labels", "points", "shapes", "surface", "tracks", "vectors")
_HELD_ELSEWHERE = ("metadata", "properties", "property_choices")
"""The last two repeat the features."""
_SETTINGS = (
    *("contour", "selected_label", "show_selected_label", "brush_size", "contiguous"),
    *("preserve_labels", "n_edit_dimensions", "contrast_limits_range", "locked"),
    *("current_size", "current_symbol", "current_face_color", "current_border_color"),
    *("current_border_width", "current_edge_color", "current_edge_width"),
    *("display_id", "display_tail", "display_graph"),
)
"""What a layer takes only once it is made."""
_OVERLAYS = ("colorbar", "face_colorbar", "border_colorbar", "bounding_box", "name_overlay")
_COLOUR_MODES = ("face_color_mode", "border_color_mode", "edge_color_mode")


def snapshot(value: Any) -> Any:
    """A copy that later edits leave alone, with napari's enumerations as their values."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, dict):
        return {key: snapshot(one) for key, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    if isinstance(value, np.ndarray):
        return snapshot(value.tolist()) if value.dtype == object or not value.ndim else value.copy()
    return value


def layer_contents(layer: Any) -> tuple[str, Any, dict[str, Any]]:
    """A layer's kind, its data, and the options that make it again."""
    data, state, kind = layer.as_layer_data_tuple()
    if read_record(layer).frame_table is not None:
        data = data.frames
    options = {key: value for key, value in state.items() if key not in _HELD_ELSEWHERE}
    options["units"] = [str(unit) for unit in layer.units]
    if kind == "labels":
        options["colormap"] = layer.colormap.model_dump()
    for key in {"features", "feature_defaults"} & set(options):
        table = options.pop(key)
        if len(table.columns):
            options[key] = {name: _column(values) for name, values in table.items()}
    if state.get("multiscale"):
        data = list(data)
    # An image is not edited in place, and may be large.
    return kind, data if kind == "image" else snapshot(data), snapshot(options)


def _column(values: pd.Series) -> Any:
    return values.array.copy() if values.dtype == "category" else values.to_numpy()


def layer_settings(layer: Any) -> dict[str, Any]:
    """What `apply_settings` takes."""
    settings = {name: getattr(layer, name) for name in _SETTINGS if hasattr(layer, name)}
    overlays = {name: getattr(layer, name) for name in _OVERLAYS if hasattr(layer, name)}
    return snapshot(settings | {name: one.model_dump() for name, one in overlays.items()})


def apply_settings(layer: Any, settings: dict[str, Any]) -> None:
    """Set what a layer was not made with."""
    for name, value in settings.items():
        if name in _SETTINGS and hasattr(layer, name):
            _set_if_other(layer, name, value)
        elif name in _OVERLAYS and hasattr(layer, name):
            overlay = getattr(layer, name)
            for field in value.keys() & type(overlay).model_fields.keys():
                _set_if_other(overlay, field, value[field])


def _set_if_other(owner: Any, name: str, value: Any) -> None:
    if not np.array_equal(snapshot(getattr(owner, name)), value):
        setattr(owner, name, value)


def colours_by_feature(layer: Any) -> bool:
    """Whether a feature sets a layer's colours. napari does not tell which one."""
    return any(getattr(layer, mode, "direct") != "direct" for mode in _COLOUR_MODES)


def layer_options(kind: str, saved: dict[str, Any]) -> dict[str, Any]:
    """Saved options as this version of napari takes them."""
    if kind not in KINDS:
        raise DamageError(f"it holds a layer of the kind {kind}")
    known = inspect.signature(getattr(napari.layers, kind.title()).__init__).parameters
    options = {key: value for key, value in saved.items() if key in known}
    for key in {"features", "feature_defaults"} & set(options):
        options[key] = pd.DataFrame(options[key])  # of a dictionary napari drops the categories
    if kind == "labels" and isinstance(colours := options.get("colormap"), dict):
        if "color_dict" in colours:
            options["colormap"] = DirectLabelColormap(color_dict=colours["color_dict"])
        else:
            options["colormap"] = CyclicLabelColormap(**colours)
    return options
