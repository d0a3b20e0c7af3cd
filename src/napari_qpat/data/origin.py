"""Whether an image's place is known, or only its pixel size.

A TIFF from Fiji, or an array with `as_image`, says how large its pixels are and not where they lie.
Its coordinates start from a corner by default, and carry a mark, so that nothing is placed by them.
Those that another program wrote carry another mark, since they need not count from the probe.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

_DEFAULT_AXIS = "default_axis"
"""An attribute of y and x: the first and last centre in mm, and their number, as first given."""
_CHOSEN = "origin"
"""An attribute of y and x that `as_image` sets, whose caller chose the corner as the origin."""
_FOREIGN_AXIS = {"listed": "foreign_axis", "origin": "foreign_origin"}
"""As `_DEFAULT_AXIS`, where another program listed every centre, or gave an origin and a step."""
_DEFAULT_POSITIONS = "default_positions"
"""An attribute of positions that count from the first slice, for want of any origin."""
NEGATED = "x_and_y_negated"
"""An attribute of z, in a volume whose file states the opposite signs for y and x."""
UNITLESS = {"y": "y_without_unit", "x": "x_without_unit"}
"""The coordinates that keep a file's y and x if it gave them no unit of length."""
_ROUNDING_MM = 1e-6


def default_coords(y_mm: ArrayLike, x_mm: ArrayLike) -> dict[str, Any]:
    """The coordinates of an image whose origin nobody has stated."""
    return _marked_coords(y_mm, x_mm, _DEFAULT_AXIS)


def foreign_coords(
    y_mm: ArrayLike, x_mm: ArrayLike, given_as: Literal["listed", "origin"]
) -> dict[str, Any]:
    """Coordinates that another program wrote, as lists of centres or as an origin and steps."""
    return _marked_coords(y_mm, x_mm, _FOREIGN_AXIS[given_as])


def _marked_coords(y_mm: ArrayLike, x_mm: ArrayLike, mark: str) -> dict[str, Any]:
    coords = {}
    for axis, centres in (("y", np.asarray(y_mm)), ("x", np.asarray(x_mm))):
        whole = [float(centres[0]), float(centres[-1]), float(len(centres))]
        coords[axis] = (axis, centres, {"units": "mm", mark: whole})
    return coords


def default_z(slices: int, step_mm: float) -> xr.Variable:
    """The coordinate of slices whose distance is stated, and not their place."""
    z_mm = (np.arange(slices) + 0.5) * step_mm
    return xr.Variable("z", z_mm, {"units": "mm", _DEFAULT_POSITIONS: 1})


def has_default_positions(image: xr.DataArray) -> bool:
    """Whether the image's positions, or its z, are those of `default_z`."""
    stated = (image[name] for name in ("position", "z") if name in image.coords)
    return any(_DEFAULT_POSITIONS in one.attrs for one in stated)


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


def has_default_origin(image: xr.DataArray | xr.Dataset) -> bool:
    """Whether the image's coordinates are still the default ones, or a crop of those.

    xarray keeps the mark through arithmetic, so coordinates that have been moved count as stated.
    """
    return _has_mark(image, _DEFAULT_AXIS)


def foreign_origin(image: xr.DataArray) -> str | None:
    """How `foreign_coords` were given, if the image still has them or a crop of them."""
    return next((kind for kind, mark in _FOREIGN_AXIS.items() if _has_mark(image, mark)), None)


def _has_mark(image: xr.DataArray | xr.Dataset, mark: str) -> bool:
    for axis in "yx":
        if axis not in image.coords or mark not in image[axis].attrs:
            return False
        low, high = np.sort(image[axis].attrs[mark][:2])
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

    @property
    def step(self) -> float:
        """The size of a pixel, in mm."""
        return self.length / self.pixels


def whole_span(image: xr.DataArray, axis: str, step_mm: float) -> Span:
    """An axis as it was before any crop or flip, which is known only for a default origin."""
    first, last, count = *image[axis].values[[0, -1]], image.sizes[axis]
    if has_default_origin(image):
        first, last, count = image[axis].attrs[_DEFAULT_AXIS]
    half = (last - first) / (count - 1) / 2 if count > 1 else step_mm / 2
    return Span(float(first - half), float(last + half), int(count))
