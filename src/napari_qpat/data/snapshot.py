"""An image as a step left it, by which the next step tells whether it was changed in between.

xarray carries attributes through indexing and arithmetic, so a history alone would also vouch for
an image that was cropped, averaged or painted on.
"""

import math
from collections.abc import Iterable
from itertools import cycle, islice

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from xxhash import xxh3_64_hexdigest

from .acquisition import Record
from .origin import has_default_positions
from .volumes import is_stack_of_slices, is_volume, source_order, unstack_slices

_MOST_CHECKSUMS = 4096
"""Planes. The values of a longer stack are not recorded, since its history would be too large."""
_MOST_BLANKS = 64
_SAME_PLACE_MM = 1e-4
"""Far below any pixel, and above the rounding of a viewer's scale and translation."""


def plane_checksum(plane: ArrayLike) -> str:
    """A short hash of some values, which is the same for any real type that holds them."""
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(plane, np.float32)
    return xxh3_64_hexdigest(values.data)[:10]


def identifying_checksum(planes: Iterable[ArrayLike]) -> str:
    """That of the first plane or pulse that shows anything, since many stacks start blank."""
    for plane in islice(planes, _MOST_BLANKS):
        if np.fmin.reduce(plane, axis=None) < np.fmax.reduce(plane, axis=None):  # past any NaN
            break
    return plane_checksum(plane)


def positions_checksum(image: xr.DataArray) -> str:
    """Of the positions of a stack's frames; empty where there are not several to tell apart."""
    is_stated = "position" in image.coords and not has_default_positions(image)
    if not is_stated or image.sizes.get("frame", 1) == 1:
        return ""
    return plane_checksum(image.coords.variables["position"].values)


class Snapshot(Record):
    """The shape, the coordinates and the values of an image."""

    pixels: tuple[int, int]
    extent_mm: tuple[float, float, float, float] | None
    """The centres of the first and last row, and of the first and last column."""
    slices: tuple[int, float, float] | None = None
    """Of a volume: the number of its slices, and the z of the first and the last."""
    frames: int
    wavelengths: int
    wavelengths_nm: tuple[float, ...] = ()
    positions: str = ""
    """A checksum of the frames' positions, if there are several frames."""
    checksums: tuple[str, ...] = ()
    """One for each plane; none for a stack whose planes are made or read on demand."""

    def matches_pixels(self, other: "Snapshot") -> bool:
        """Whether both have the same slices, rows and columns, in the same place."""
        return (
            self.pixels == other.pixels
            and _is_same_place(self.extent_mm, other.extent_mm)
            and _is_same_place(self.slices, other.slices)
        )

    def includes_planes(self, other: "Snapshot") -> bool:
        """Whether each plane of `other` is one of these, as far as both record their values."""
        if not set(other.wavelengths_nm) <= set(self.wavelengths_nm):
            return False
        if not self.checksums:
            return True
        if self.wavelengths_nm and other.wavelengths_nm:
            return other._planes_by_wavelength() <= self._planes_by_wavelength()
        return set(other.checksums) <= set(self.checksums)

    def _planes_by_wavelength(self) -> set[tuple[str, float]]:
        return set(zip(self.checksums, cycle(self.wavelengths_nm), strict=False))


def _is_same_place(first: tuple[float, ...] | None, second: tuple[float, ...] | None) -> bool:
    if first is None or second is None:
        return first == second
    return np.allclose(first, second, rtol=0, atol=_SAME_PLACE_MM)


def as_taken(image: xr.DataArray) -> xr.DataArray:
    """An image with the frames as they were taken. Only its coordinates are to be read."""
    return unstack_slices(image[..., :1, :1]) if is_stack_of_slices(image) else image


def _planes_as_taken(image: xr.DataArray) -> list[tuple[int, ...]]:
    if not is_stack_of_slices(image):
        return list(np.ndindex(image.shape[:-2]))
    places = [
        {"frame": frame, "wavelength": wavelength, "z": z}
        for frame, z in zip(*source_order(image), strict=True)
        for wavelength in range(image.sizes.get("wavelength", 1))
    ]
    return [tuple(place.get(str(dim), 0) for dim in image.dims[:-2]) for place in places]


def take_snapshot(image: xr.DataArray) -> Snapshot:
    """Describe an image. A lazy stack is not computed.

    Stacking slices changes no value, so a stack of them is described as the frames that it was.
    """
    coords, taken = image.coords.variables, as_taken(image)
    slices = None
    if is_volume(taken):
        z = taken["z"].values
        slices = (len(z), float(z[0]), float(z[-1]))
    extent = None
    if "y" in coords and "x" in coords:
        y, x = coords["y"].values, coords["x"].values
        extent = (y[0], y[-1], x[0], x[-1])
    wavelengths_nm = []
    if "wavelength" in coords and coords["wavelength"].dtype.kind in "iuf":
        wavelengths_nm = np.ravel(coords["wavelength"].values).tolist()
    checksums = []
    if image.chunks is None and math.prod(image.shape[:-2]) <= _MOST_CHECKSUMS:
        values = image.values
        checksums = [plane_checksum(values[plane]) for plane in _planes_as_taken(image)]
    return Snapshot(
        pixels=(image.shape[-2], image.shape[-1]),
        extent_mm=extent,
        slices=slices,
        frames=taken.sizes.get("frame", 1),
        wavelengths=image.sizes.get("wavelength", 1),
        wavelengths_nm=tuple(wavelengths_nm),
        positions=positions_checksum(taken),
        checksums=tuple(checksums),
    )
