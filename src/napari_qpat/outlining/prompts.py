"""What the user has pointed at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


@dataclass(frozen=True)
class Prompt:
    """Places are ``(down, across)``, from 0 at one outer edge of the image to 1 at the other."""

    points: np.ndarray
    is_inside: np.ndarray
    """For each point, whether it belongs to the region."""
    box: np.ndarray | None
    """The top left and bottom right corners."""

    def pixels(self, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """The points' rows and columns on a picture of this shape."""
        return tuple(np.minimum(self.points * shape, np.subtract(shape, 1)).astype(int).T)


def checked_prompt(
    has_value: np.ndarray,
    point: ArrayLike | None,
    box: ArrayLike | None,
    include: ArrayLike,
    exclude: ArrayLike,
) -> Prompt:
    """The prompt for places that are given as ``(row, column)`` of an image."""
    shape = has_value.shape
    inside = np.vstack([_points("point", point, shape), _points("include", include, shape)])
    outside = _points("exclude", exclude, shape)
    if box is None and not len(inside):
        raise InputError("Nothing says which region is meant; give a point in it, or a box.")
    corners = None if box is None else _corners(box, shape)
    points = np.vstack([inside, outside])
    prompt = Prompt((points + 0.5) / shape, np.arange(len(points)) < len(inside), corners)
    if not has_value[prompt.pixels(shape)][prompt.is_inside].all():
        raise InputError("There is no value under the point; click inside the tissue.")
    return prompt


def _pairs(name: str, given: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(given, float)
        if values.ndim < 2 or values.shape[-1] == 2:
            return np.asarray_chkfinite(values).reshape(-1, 2)
    except (ValueError, TypeError):
        pass
    raise InputError(f"{name} is {given!r}; give each place as two numbers, (row, column).")


def _points(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    points = _pairs(name, () if given is None else given)
    for row, column in points:
        if not (-0.5 <= row <= shape[0] - 0.5 and -0.5 <= column <= shape[1] - 0.5):
            raise InputError(
                f"The point ({row:g}, {column:g}) lies outside the image, which has {shape[0]} "
                f"rows and {shape[1]} columns; give its (row, column) in pixels."
            )
    return points


def _corners(box: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Any two opposite corners will do, and what lies beyond the image is cut off."""
    corners = np.clip(np.sort(_pairs("box", box), axis=0) + 0.5, 0, shape)
    if len(corners) != 2 or np.any(corners[1] - corners[0] < 1):
        raise InputError(
            f"box is {box!r}, which covers no pixel of the image; give two opposite corners, as "
            "(top row, left column, bottom row, right column)."
        )
    return corners / shape
