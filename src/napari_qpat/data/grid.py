"""Where the pixels of an image, or the voxels of a volume, lie."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError, in_range, whole_in_range

MAX_SIDE = 16_384
"""Pixels. A square image of this size takes 1 GB."""
MAX_VOXELS = 4096**3
"""A volume of this size takes 275 GB."""
FINEST_SPACING_MM, _COARSEST_SPACING_MM = 1e-4, 100
_FURTHEST_EDGE_MM = 1e5
"""These lie beyond any scanner, so a value outside them is a mistake."""


@dataclass(frozen=True, repr=False)
class Grid:
    """A rectangle of square pixels or, with `z_mm`, a box of cubic voxels.

    Parameters
    ----------
    x_mm, y_mm
        The outer edges in mm, the lower first, in the probe's coordinates. The first pixel centre
        is half a spacing inside, and the far edge moves to the nearest whole number of pixels.
        x grows with the column and y with the row.
    spacing_mm
        The pixel size in mm.
    z_mm
        A volume's outer edges along z, which grows with the slice. Without them, the grid is the
        plane z = 0.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> grid = qpat.Grid(x_mm=(-1, 1), y_mm=(0, 1), spacing_mm=0.5)
    >>> grid.shape
    (2, 4)
    >>> grid.x
    array([-0.75, -0.25,  0.25,  0.75])
    >>> qpat.Grid(x_mm=(-1, 1), y_mm=(0, 1), z_mm=(2, 5), spacing_mm=0.5).shape
    (6, 2, 4)
    """

    x_mm: tuple[float, float]
    y_mm: tuple[float, float]
    spacing_mm: float
    _: KW_ONLY
    z_mm: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        spacing = in_range(
            "spacing_mm", self.spacing_mm, FINEST_SPACING_MM, _COARSEST_SPACING_MM, "mm"
        )
        object.__setattr__(self, "spacing_mm", spacing)
        for name, given in self.edges_mm.items():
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
        if max(self.shape) > MAX_SIDE or self.size > MAX_VOXELS:
            limit = f"{MAX_SIDE:,} a side" if max(self.shape) > MAX_SIDE else f"{MAX_VOXELS:,}"
            raise InputError(
                f"The grid has {describe_size(self)} and the limit is {limit}; use a larger "
                "spacing_mm or a smaller field."
            )

    def __repr__(self) -> str:
        edges = ", ".join(f"{name}={edges}" for name, edges in self.edges_mm.items())
        return f"Grid({edges}, spacing_mm={self.spacing_mm})"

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
    def is_volume(self) -> bool:
        """Whether it has `z_mm`, if only for one slice."""
        return self.z_mm is not None

    @property
    def edges_mm(self) -> dict[str, tuple[float, float]]:
        """`x_mm`, `y_mm` and, of a volume, `z_mm`, by name."""
        in_plane = {"x_mm": self.x_mm, "y_mm": self.y_mm}
        return in_plane if self.z_mm is None else in_plane | {"z_mm": self.z_mm}

    @property
    def shape(self) -> tuple[Any, ...]:
        """Rows and columns; for a volume, slices, rows and columns."""
        return tuple(self._pixels_between(*edges) for edges in reversed(self.edges_mm.values()))

    @property
    def size(self) -> int:
        """The number of pixels or voxels."""
        return math.prod(self.shape)

    def _pixels_between(self, low_mm: float, high_mm: float) -> int:
        return math.floor((high_mm - low_mm) / self.spacing_mm + 0.5)

    def _centres(self, low_mm: float, high_mm: float) -> np.ndarray:
        return low_mm + (np.arange(self._pixels_between(low_mm, high_mm)) + 0.5) * self.spacing_mm

    @property
    def x(self) -> np.ndarray:
        """The centres of the columns, in mm."""
        return self._centres(*self.x_mm)

    @property
    def y(self) -> np.ndarray:
        """The centres of the rows, in mm."""
        return self._centres(*self.y_mm)

    @property
    def z(self) -> np.ndarray:
        """The centres of the slices, in mm. A plane has one, at 0."""
        return np.zeros(1) if self.z_mm is None else self._centres(*self.z_mm)

    def slab(self, slices: slice) -> "Grid":
        """Some consecutive slices of a volume.

        Parameters
        ----------
        slices
            Their numbers, counted from 0.

        Returns
        -------
        Grid

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Grid((0, 1), (0, 1), 0.5, z_mm=(2, 5)).slab(slice(1, 3)).z
        array([2.75, 3.25])
        """
        z, half = self.z[slices], self.spacing_mm / 2
        return replace(self, z_mm=(z[0] - half, z[-1] + half))


def describe_size(grid: Grid) -> str:
    """Such as ``128 × 256 × 256 voxels``."""
    sides = " × ".join(f"{side:,}" for side in grid.shape)
    return f"{sides} {'voxels' if grid.is_volume else 'pixels'}"


def require_plane(grid: Grid, what: str) -> None:
    """Refuse a volume's grid, for `what` works only in the imaging plane."""
    if grid.is_volume:
        raise InputError(
            f"{what} works in one plane, and the grid is a volume of {describe_size(grid)}; give "
            "a grid without z_mm."
        )
