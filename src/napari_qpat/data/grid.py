"""Where the pixels of an image lie."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, in_range

MAX_SIDE = 16_384


@dataclass(frozen=True)
class Grid:
    """A rectangle of square pixels.

    Parameters
    ----------
    x_mm, y_mm
        The outer edges. The first pixel centre is half a spacing inside, and the far edge moves
        to the nearest whole number of pixels. x grows with the column and y with the row.
    spacing_mm
        The pixel size.
    """

    x_mm: tuple[float, float]
    y_mm: tuple[float, float]
    spacing_mm: float

    def __post_init__(self) -> None:
        spacing = in_range("spacing_mm", self.spacing_mm, 1e-4, 100, "mm")
        object.__setattr__(self, "spacing_mm", spacing)
        for name in ("x_mm", "y_mm"):
            given = getattr(self, name)
            edges = tuple(in_range(name, edge, -1e5, 1e5, "mm") for edge in np.ravel(given))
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
        """A square about the origin."""
        edges = (-width_mm / 2, width_mm / 2)
        return cls(edges, edges, width_mm / pixels)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        rows, columns = ((high - low) / self.spacing_mm for low, high in (self.y_mm, self.x_mm))
        return math.floor(rows + 0.5), math.floor(columns + 0.5)

    @property
    def x(self) -> np.ndarray:
        """The centres of the columns, in mm."""
        return self.x_mm[0] + (np.arange(self.shape[1]) + 0.5) * self.spacing_mm

    @property
    def y(self) -> np.ndarray:
        """The centres of the rows, in mm."""
        return self.y_mm[0] + (np.arange(self.shape[0]) + 0.5) * self.spacing_mm
