"""Whether an image's place is known, or only its pixel size.

A TIFF from Fiji, or an array with `as_image`, says how large its pixels are and not where they lie.
Its coordinates start from a corner by default, and carry a mark, so that nothing is placed by them.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

_DEFAULT_AXIS = "default_axis"
"""An attribute of y and x: the first and last centre in mm, and their number, as first given."""
_CHOSEN = "origin"
"""An attribute of y and x that `as_image` sets, whose caller chose the corner as the origin."""
_ROUNDING_MM = 1e-6


def default_coords(y_mm: ArrayLike, x_mm: ArrayLike) -> dict[str, Any]:
    """The coordinates of an image whose origin nobody has stated."""
    coords = {}
    for axis, centres in (("y", np.asarray(y_mm)), ("x", np.asarray(x_mm))):
        whole = [float(centres[0]), float(centres[-1]), float(len(centres))]
        coords[axis] = (axis, centres, {"units": "mm", _DEFAULT_AXIS: whole})
    return coords


def corner_coords(shape: tuple[int, ...], height_mm: float, width_mm: float) -> dict[str, Any]:
    """`default_coords` for pixels of this size, with the outer corner of the first at 0."""
    rows, columns = shape[-2:]
    return default_coords(
        (np.arange(rows) + 0.5) * height_mm, (np.arange(columns) + 0.5) * width_mm
    )


def mark_as_chosen(image: xr.DataArray) -> xr.DataArray:
    """An image whose corner is the origin by its owner's choice, and not for want of any other."""
    return image.assign_coords(
        {axis: image[axis].assign_attrs({_CHOSEN: "corner"}) for axis in "yx"}
    )


def share_an_origin(first: xr.DataArray, second: xr.DataArray) -> bool:
    """Whether the coordinates of two images can be compared."""
    defaults = [image for image in (first, second) if has_default_origin(image)]
    if len(defaults) < 2:
        return not defaults
    return all(_CHOSEN in image["x"].attrs for image in defaults)


def has_default_origin(image: xr.DataArray) -> bool:
    """Whether the image's coordinates are still the default ones, or a crop of those.

    xarray keeps the mark through arithmetic, so coordinates that have been moved count as stated.
    """
    for axis in "yx":
        if axis not in image.coords or _DEFAULT_AXIS not in image[axis].attrs:
            return False
        low, high = np.sort(image[axis].attrs[_DEFAULT_AXIS][:2])
        centres = image[axis].values
        if centres.min() < low - _ROUNDING_MM or centres.max() > high + _ROUNDING_MM:
            return False
    return True


class Span(NamedTuple):
    """The outer edges of an axis in mm, from its first pixel to its last, and their number."""

    start: float
    end: float
    pixels: int

    @property
    def length(self) -> float:
        """In mm."""
        return abs(self.end - self.start)


def whole_span(image: xr.DataArray, axis: str, step_mm: float) -> Span:
    """An axis as it was before any crop or flip, which is known only for a default origin."""
    first, last, count = *image[axis].values[[0, -1]], image.sizes[axis]
    if has_default_origin(image):
        first, last, count = image[axis].attrs[_DEFAULT_AXIS]
    half = (last - first) / (count - 1) / 2 if count > 1 else step_mm / 2
    return Span(float(first - half), float(last + half), int(count))
