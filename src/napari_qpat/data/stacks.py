"""The planes of a stack: reading one, and grouping them by scale or by position."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import xarray as xr

from .history import read_provenance
from .images import plane_indices
from .positions import position_numbers

Plane = tuple[int, ...]
T = TypeVar("T")
_SURVEYED = 8
"""Enough planes for a steady mean, and few enough to read from a stack of any length."""


def evenly_sampled(items: Sequence[T], most: int = _SURVEYED) -> list[T]:
    """The few planes of a stack from which its scale, or a position's mask, is taken."""
    chosen = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[index] for index in chosen]


def group_by_scale(image: xr.DataArray) -> list[list[Plane]]:
    """All planes together, unless the frames are unrelated examples."""
    if read_provenance(image).unrelated_frames and "frame" in image.dims:
        return [
            [plane for plane in plane_indices(image) if plane[0] == frame]
            for frame in range(len(image))
        ]
    return [plane_indices(image)]


def group_by_position(image: xr.DataArray, group: list[Plane]) -> list[list[Plane]]:
    """Some planes, sorted by the position that they show; without positions, by frame."""
    positions = position_numbers(image)
    groups: dict[int, list[Plane]] = {}
    for plane in group:
        frame = plane[0] if "frame" in image.dims else 0
        key = frame if positions is None else positions[frame]
        groups.setdefault(key, []).append(plane)
    return list(groups.values())


def read_plane(image: xr.DataArray, plane: Plane) -> np.ndarray:
    """One plane in double precision, with NaN for all that is not finite."""
    values = np.array(image.data[plane], float)
    values[~np.isfinite(values)] = np.nan
    return values


def plane_coordinate(image: xr.DataArray, plane: Plane, name: str) -> float | None:
    """A plane's wavelength, position or time, if the image states it."""
    if name not in image.coords:
        return None
    return float(
        image[name].isel(dict(zip(image.dims, plane, strict=False)), missing_dims="ignore")
    )
