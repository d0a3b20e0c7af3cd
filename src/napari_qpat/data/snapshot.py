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
    if "position" not in image.coords or image.sizes.get("frame", 1) == 1:
        return ""
    return plane_checksum(image.coords.variables["position"].values)


class Snapshot(Record):
    """The shape, the coordinates and the values of an image."""

    pixels: tuple[int, int]
    extent_mm: tuple[float, float, float, float] | None
    """The centres of the first and last row, and of the first and last column."""
    frames: int
    wavelengths: int
    wavelengths_nm: tuple[float, ...] = ()
    positions: str = ""
    """A checksum of the frames' positions, if there are several frames."""
    checksums: tuple[str, ...] = ()
    """One for each plane; none for a stack whose planes are made or read on demand."""

    def matches_pixels(self, other: "Snapshot") -> bool:
        """Whether both have the same rows and columns, in the same place."""
        if self.pixels != other.pixels:
            return False
        if self.extent_mm is None or other.extent_mm is None:
            return self.extent_mm == other.extent_mm
        return np.allclose(self.extent_mm, other.extent_mm, rtol=0, atol=_SAME_PLACE_MM)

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


def take_snapshot(image: xr.DataArray) -> Snapshot:
    """Describe an image. A lazy stack is not computed."""
    coords = image.coords.variables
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
        checksums = [plane_checksum(values[plane]) for plane in np.ndindex(image.shape[:-2])]
    return Snapshot(
        pixels=(image.shape[-2], image.shape[-1]),
        extent_mm=extent,
        frames=image.sizes.get("frame", 1),
        wavelengths=image.sizes.get("wavelength", 1),
        wavelengths_nm=tuple(wavelengths_nm),
        positions=positions_checksum(image),
        checksums=tuple(checksums),
    )
