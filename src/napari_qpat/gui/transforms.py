"""A layer's whole transform in the plane, as matrices on ``(row, column, 1)`` and ``(y, x, 1)``."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from napari.utils.transforms import CompositeAffine

from ..data.images import plane_coords
from ..data.overlays import warp_to
from ..errors import warn
from ..runtime.limits import require_memory

_STATE = ("scale", "translate", "rotate", "shear", "units")
_MOST_RESIZING = 2
"""A turned layer keeps its pixel size unless its area has changed by more than this factor."""


@cache  # pint is slow, and the live table asks at every stroke
def mm_per(unit: Any) -> float:
    """The length of a unit in mm; 0 for pixels."""
    return (1 * unit).m_as("mm") if unit.is_compatible_with("mm") else 0


def transform_state(layer: Any) -> dict[str, Any]:
    """What places a layer, as napari gives it to a writer."""
    return {key: getattr(layer, key) for key in _STATE} | {"affine": layer.affine.affine_matrix}


def is_turned(state: Mapping[str, Any]) -> bool:
    """Whether more than its scale and translation place a layer in the plane."""
    turns = (np.asarray(state["rotate"])[-2:, -2:], np.asarray(state["affine"])[-3:, -3:])
    return bool(np.any(state["shear"])) or not all(np.allclose(m, np.eye(len(m))) for m in turns)


def state_to_world(state: Mapping[str, Any]) -> np.ndarray:
    """The matrix from a layer's pixels to the world, in mm."""
    own = CompositeAffine(**{key: state[key] for key in ("scale", "translate", "rotate", "shear")})
    mm = [mm_per(unit) or 1 for unit in state["units"][-2:]]
    return np.diag([*mm, 1]) @ (np.asarray(state["affine"]) @ own.affine_matrix)[-3:, -3:]


def resampled(image: xr.DataArray, grid: xr.DataArray, matrix: np.ndarray) -> xr.DataArray:
    """`warp_to`, with NaN beyond the edges of an image that is not labels or a mask."""
    if image.dtype == bool or image.attrs.get("quantity") in ("labels", "mask"):
        return warp_to(image, grid, matrix)
    covered = warp_to(xr.DataArray(np.ones(image.shape[-2:], bool), dims=("y", "x")), grid, matrix)
    warped = warp_to(image, grid, matrix)
    return warped.copy(data=np.where(covered.values, warped.values, np.nan))


def in_world(image: xr.DataArray, to_world: np.ndarray, name: str, made_on: Any) -> xr.DataArray:
    """An image whose coordinates alone say where a matrix puts it, as a file needs.

    A turned one is looked up on upright pixels. These continue the y and x of `made_on`, which
    for labels are those of the image that they were drawn on.
    """
    if np.allclose([to_world[0, 1], to_world[1, 0]], 0):
        y, x = (to_world[n, 2] + to_world[n, n] * np.arange(image.shape[n - 2]) for n in (0, 1))
        return image.assign_coords(plane_coords(y, x))
    rows, columns = image.shape[-2:]
    corners = [[row, column, 1] for row in (-0.5, rows - 0.5) for column in (-0.5, columns - 0.5)]
    reach = (to_world @ np.transpose(corners))[:2]
    starts = np.array([made_on[axis].values[0] for axis in "yx"])
    steps = abs(np.array([made_on[axis].values[1] for axis in "yx"]) - starts)
    resizing = abs(np.linalg.det(to_world)) / steps.prod()
    if not 1 / _MOST_RESIZING <= resizing <= _MOST_RESIZING:
        steps = steps * np.sqrt(resizing)
    first = np.floor((reach.min(axis=1) - starts) / steps)
    last = np.ceil((reach.max(axis=1) - starts) / steps)
    y, x = (starts[n] + steps[n] * np.arange(first[n], last[n] + 1) for n in (0, 1))
    size = image.nbytes / (rows * columns) * len(y) * len(x)
    require_memory(2 * size, f"Turning {name} upright", "use Save work, which keeps its transform")
    grid = xr.DataArray(np.broadcast_to(0, (len(y), len(x))), plane_coords(y, x), ("y", "x"))
    upright = np.array([[steps[0], 0, y[0]], [0, steps[1], x[0]], [0, 0, 1]])
    warn(f"{name} is turned, so the file holds its nearest values on upright pixels.")
    return resampled(image, grid, np.linalg.solve(to_world, upright))
