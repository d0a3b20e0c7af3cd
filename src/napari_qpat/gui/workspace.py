"""Layers and panels to saved work and back."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ..data.tissues import attached_tissues
from ..io.reading import reading
from ..io.workspace import SUFFIX, can_store, read_workspace
from .layer_record import KEY, LayerRecord
from .layers import LayerData
from .saved_panels import migrate_panels
from .sketches import ROLE_KEY, Role
from .tissue_layers import tissue_options

AFTER = "qpat_after"
"""The key, in the metadata of a reopened layer, of what can only be set once it is in a viewer."""
_COMMON = ("name", "scale", "translate", "rotate", "shear", "axis_labels")
_LOOK = ("opacity", "blending", "visible")
_OWN = {
    "image": ("rgb", "contrast_limits", "gamma", "interpolation2d"),
    "labels": (),
    "points": ("ndim", "size", "symbol", "face_color", "border_color", "border_width"),
    "shapes": ("ndim", "shape_type", "face_color", "edge_color", "edge_width"),
}


def can_save(layer: Any) -> bool:
    """Whether saved work can hold a layer."""
    return layer.as_layer_data_tuple()[2] in _OWN and not getattr(layer, "multiscale", False)


def capture_workspace(
    layers: Iterable[Any], panels: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Layers, and the states of panels, as `write_workspace` takes them."""
    return {"layers": [_saved(layer) for layer in layers], "panels": panels or {}}


def _saved(layer: Any) -> dict[str, Any]:
    data, state, kind = layer.as_layer_data_tuple()
    own = _OWN[kind] if len(data) else ("ndim",)
    options = {key: state[key] for key in (*_COMMON, *_LOOK, *own)}
    options |= {"affine": layer.affine.affine_matrix, "units": [str(u) for u in layer.units]}
    if "symbol" in options:
        options["symbol"] = [str(symbol) for symbol in options["symbol"]]
    if kind == "image":
        look = layer.colormap
        options["colormap"] = {"name": look.name, "colors": look.colors, "controls": look.controls}
    elif len(layer.features.columns):
        options["features"] = {str(k): v.tolist() for k, v in layer.features.items()}
    record = layer.metadata.get(KEY)
    return {
        "kind": kind,
        "data": data,
        "options": {key: value for key, value in options.items() if can_store(value)},
        "about": record and {field.name: getattr(record, field.name) for field in fields(record)},
        "metadata": {k: v for k, v in layer.metadata.items() if can_store({k: v})},
        "contour": getattr(layer, "contour", None),
        "colorbar": layer.colorbar.visible if kind == "image" else None,
    }


def read_workspace_layers(path: str | Path) -> list[LayerData]:
    """The layers of saved work. The last one carries the panels' states."""
    work = read_workspace(path)
    with reading(Path(path)):
        found = [_reopened(saved) for saved in work["layers"]]
        if found:
            found[-1].options["metadata"][AFTER]["panels"] = migrate_panels(work["panels"])
        if "version" not in work["panels"]:
            _name_roles(found)
    return found


def _name_roles(found: list[LayerData]) -> None:
    """Work whose panels have no version knew its sketches only by their names."""
    for _, options, kind in found:
        if kind == "shapes" and options["name"] in (Role.FIELD, Role.OUTLINE, Role.PROFILE_LINE):
            options["metadata"][ROLE_KEY] = options["name"]


def _reopened(saved: dict[str, Any]) -> LayerData:
    kind, data = saved["kind"], saved["data"]
    allowed = (*_COMMON, *_LOOK, *_OWN[kind], "affine", "units", "colormap", "features")
    options = {key: value for key, value in saved["options"].items() if key in allowed}
    options["metadata"] = saved["metadata"] | {
        AFTER: {k: saved[k] for k in ("contour", "colorbar")}
    }
    if saved["about"]:
        record = options["metadata"][KEY] = LayerRecord(**saved["about"])
        if kind == "labels" and record.attrs.get("quantity") != "mask":
            options = tissue_options(attached_tissues(record)) | options
    return LayerData(np.asarray(data) if kind == "labels" else data, options, kind)


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """What napari calls for a file that is dropped on it."""
    return (
        read_workspace_layers if isinstance(path, str) and path.lower().endswith(SUFFIX) else None
    )
