"""What the sliders and the colour bar say: wavelengths, times and positions, and the unit."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.quantity_names import quantity_name
from .layer_record import KEY, LAYER_AXES, is_image, is_labels, layer_axes, read_record
from .ownership import own_scan
from .placement import current_plane, is_in_view
from .transforms import mm_per

_SLIDERS = {
    "z": (("z", "position"), "z = {:g} mm"),
    "frame": (("time",), "{:g} s"),
    "wavelength": (("wavelength",), "{:g} nm"),
}
"""For each axis, the coordinates that can give its value, and how that reads."""
_DECIMALS = 3


def slider_labels(viewer: Any) -> tuple[str, ...]:
    """The label of each axis. A slider's is its value in the selected layer, or the top one."""
    labels = list(viewer.dims.axis_labels)
    ours = [
        one for one in viewer.layers if KEY in one.metadata and (is_image(one) or is_labels(one))
    ]
    active = viewer.layers.selection.active
    shown = sorted((one for one in reversed(ours) if one.visible), key=lambda one: one != active)
    scans = set(filter(None, map(own_scan, shown)))  # a map of sO₂ may hide its scan's wavelengths
    shown += [one for one in ours if not one.visible and own_scan(one) in scans]
    for axis, name in enumerate(LAYER_AXES[:-2], -len(LAYER_AXES)):
        if not any(_has_slider(one, name) for one in ours) or -axis > len(labels):
            continue
        is_slider = axis % len(labels) in viewer.dims.not_displayed
        values = (_value(viewer, one, name) for one in shown if is_slider)
        value = next((one for one in values if one is not None), None)
        labels[axis] = name if value is None else _SLIDERS[name][1].format(value)
    for axis, name in enumerate(LAYER_AXES[-2:], -2):
        if any(one.axis_labels[axis] == name for one in ours):
            labels[axis] = _across(viewer.dims, axis, name)
    return tuple(labels)


def _across(dims: Any, axis: int, name: str) -> str:
    """The label of y or x, which has a slider in an orthogonal view."""
    mm = mm_per(dims.units[axis]) if dims.units else 0
    if not mm or axis % dims.ndim in dims.displayed:
        return name
    return f"{name} = {round(dims.point[axis] * mm, _DECIMALS) + 0.0:g} mm"


def _has_slider(layer: Any, axis: str) -> bool:
    return layer.ndim >= 4 and axis in layer_axes(read_record(layer), layer.ndim)


def _value(viewer: Any, layer: Any, axis: str) -> float | None:
    """What a layer states of the plane in view along one axis."""
    coords = read_record(layer).coords
    stated = next((coords[name] for name in _SLIDERS[axis][0] if name in coords), None)
    if stated is None or not _has_slider(layer, axis) or not is_in_view(viewer, layer, "z", axis):
        return None
    plane = current_plane(viewer, layer)
    if any(plane.get(dim, size) >= size for dim, size in stated.sizes.items()):
        return None  # the layer was given other data
    value = stated.values[tuple(plane[dim] for dim in stated.dims)]
    is_number = stated.dtype.kind in "iuf" and np.isfinite(value)
    return round(float(value), _DECIMALS) + 0.0 if is_number else None


def colour_bar_title(viewer: Any) -> str:
    """The quantity and unit of each of our images that shows its colour bar."""
    titles = []
    for layer in viewer.layers:
        if is_image(layer) and layer.visible and layer.colorbar.visible:
            about = xr.DataArray(attrs=read_record(layer).attrs)
            name, unit = quantity_name(about), about.attrs.get("units", "")
            titles.append(name if unit in ("", "1") else f"{name} ({unit})".strip())
    return "\n".join(filter(None, titles))
