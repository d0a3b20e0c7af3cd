"""Where the pixels of an image lie."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, in_range, whole_in_range

MAX_SIDE = 16_384
"""Pixels. A square image of this size takes 1 GB."""
FINEST_SPACING_MM, _COARSEST_SPACING_MM = 1e-4, 100
_FURTHEST_EDGE_MM = 1e5
"""These lie beyond any scanner, so a value outside them is a mistake."""


@dataclass(frozen=True)
class Grid:
    """A rectangle of square pixels.

    Parameters
    ----------
    x_mm, y_mm
        The outer edges in mm, the lower first, in the probe's coordinates. The first pixel centre
        is half a spacing inside, and the far edge moves to the nearest whole number of pixels.
        x grows with the column and y with the row.
    spacing_mm
        The pixel size in mm.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> grid = qpat.Grid(x_mm=(-1, 1), y_mm=(0, 1), spacing_mm=0.5)
    >>> grid.shape
    (2, 4)
    >>> grid.x
    array([-0.75, -0.25,  0.25,  0.75])
    """

    x_mm: tuple[float, float]
    y_mm: tuple[float, float]
    spacing_mm: float

    def __post_init__(self) -> None:
        spacing = in_range(
            "spacing_mm", self.spacing_mm, FINEST_SPACING_MM, _COARSEST_SPACING_MM, "mm"
        )
        object.__setattr__(self, "spacing_mm", spacing)
        for name in ("x_mm", "y_mm"):
            given = getattr(self, name)
            edges = tuple(
                in_range(name, edge, -_FURTHEST_EDGE_MM, _FURTHEST_EDGE_MM, "mm")
                for edge in np.ravel(given)
            )
            if len(edges) != 2 or edges[1] - edges[0] < spacing / 2:
                raise InputError(
                    f"{name} is {given}; give two edges, the lower first, at least a pixel "
                    f"({spacing:g} mm) apart."
                )
            object.__setattr__(self, name, edges)
        if max(self.shape) > MAX_SIDE:
            raise InputError(
                f"The grid has {self.shape[0]:,} × {self.shape[1]:,} pixels and the limit is "
                f"{MAX_SIDE:,} a side; use a larger spacing_mm or a smaller field."
            )

    @classmethod
    def square(cls, width_mm: float, pixels: int) -> "Grid":
        """A square about the origin.

        Parameters
        ----------
        width_mm
            The length of a side, in mm.
        pixels
            The number of pixels along a side.

        Returns
        -------
        Grid

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Grid.square(25, 250)
        Grid(x_mm=(-12.5, 12.5), y_mm=(-12.5, 12.5), spacing_mm=0.1)
        """
        width_mm = in_range("width_mm", width_mm, FINEST_SPACING_MM, _FURTHEST_EDGE_MM, "mm")
        pixels = whole_in_range("pixels", pixels, 1, MAX_SIDE)
        edges = (-width_mm / 2, width_mm / 2)
        return cls(edges, edges, width_mm / pixels)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self._pixels_between(*self.y_mm), self._pixels_between(*self.x_mm)

    def _pixels_between(self, low_mm: float, high_mm: float) -> int:
        return math.floor((high_mm - low_mm) / self.spacing_mm + 0.5)

    @property
    def x(self) -> np.ndarray:
        """The centres of the columns, in mm."""
        return self.x_mm[0] + (np.arange(self.shape[1]) + 0.5) * self.spacing_mm

    @property
    def y(self) -> np.ndarray:
        """The centres of the rows, in mm."""
        return self.y_mm[0] + (np.arange(self.shape[0]) + 0.5) * self.spacing_mm
