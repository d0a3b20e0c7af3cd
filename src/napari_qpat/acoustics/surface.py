"""A 3-D array as a surface around the sample: where its elements face, and the area of each."""

from functools import lru_cache

import numpy as np

from ..data.grid import Grid
from ..data.probe import Probe
from ..data.probe_shape import is_ring, unit_vectors
from ..data.sides import facing_grid
from ..errors import InputError
from .raster import find_raster

UNRECORDED_SHARE, BEYOND_RECORDING = 0.05, 1.25
"""Pressure is a mean over the solid angle that was recorded. Rays that were not count for this
share, up to this multiple of the recording's reach. So the last depths fade out, and do not show
the noise of a few elements."""
_OUT_OF_PLANE = 0.1
"""Flat arrays whose directions have less than this along their normal listen within their plane."""
_FEWEST_ELEMENTS = 16
"""Fewer than these are taken to be spread evenly."""
_SAME_BEARING_DECIMALS = 5
_USUAL_PERCENTILE, _OPENING, _WIDEST_GAP = 70, 3, np.deg2rad(45)
"""A gap is an opening of the array if it is so many times this percentile of all, or this wide."""
_LEAST_COSINE = 0.1
"""It bounds the area of an element that is seen edge on."""


def is_slice_probe(probe: Probe) -> bool:
    """Whether the elements lie on a line, or listen within their own plane, wherever that is."""
    shape = probe.shape
    if probe.is_planar or shape.kind == "line":
        return True
    if not probe.states_facing:
        return is_ring(probe.positions_mm, shape)
    return shape.is_flat and abs(probe.directions @ shape.axes[-1]).mean() < _OUT_OF_PLANE


def directions_to(probe: Probe, grid: Grid) -> np.ndarray:
    """Where the elements face: as stated, or else toward the volume. It must lie before them."""
    if is_slice_probe(probe):
        raise InputError(
            f"{probe} images one plane: it cannot tell from which side of that a sound came, so "
            "it gives no volume. Give a grid without z_mm; for a probe that was moved, give each "
            "pose's elements, or stack its slices with qpat.stack_slices."
        )
    directions = facing_grid(probe, grid).directions
    if _depths_mm(probe.positions_mm, directions, grid).max() < grid.spacing_mm / 2:
        raise InputError(
            f"The grid lies behind the elements of {probe}; move it, or correct the probe's facing."
        )
    return directions


def holds_mirror_images(probe: Probe, grid: Grid) -> bool:
    """Whether a volume reaches behind a flat array, whose delays are the same on both sides."""
    depths = _depths_mm(probe.positions_mm, directions_to(probe, grid), grid)
    return probe.shape.is_flat and bool(depths.min() < -grid.spacing_mm / 2)


def _depths_mm(positions: np.ndarray, directions: np.ndarray, grid: Grid) -> np.ndarray:
    """How far ahead of each element a volume begins and ends, as ``(2, element)``."""
    edges = np.array(list(grid.edges_mm.values()))
    ahead = np.sum(directions * (edges.mean(axis=1) - positions), axis=1)
    return ahead + np.outer((-0.5, 0.5), abs(directions) @ np.ptp(edges, axis=1))


@lru_cache(maxsize=1)
def element_areas(probe: Probe) -> np.ndarray:
    """The area that each element stands for, in mm²: small where they crowd.

    It comes from the solid angle of its Voronoi cell, as seen from a point before the array. So
    it also serves poses that overlap, or that lie on no one surface.
    """
    positions, directions = probe.positions_mm, probe.directions
    if raster := find_raster(probe):
        return np.full(len(probe), raster.pitches_mm.prod())
    middle = positions.mean(axis=0)
    size = np.linalg.norm(positions - middle, axis=1).max()
    even = np.full(len(probe), np.pi * size**2 / len(probe))
    if probe.shape.kind == "arc":
        return even
    offsets = positions - (middle + size * directions.mean(axis=0))
    bearings = unit_vectors(offsets, directions)
    _, firsts, which, repeats = np.unique(
        bearings.round(_SAME_BEARING_DECIMALS) + 0.0, True, True, True, axis=0
    )
    if len(firsts) < _FEWEST_ELEMENTS:
        return even
    cosines = np.maximum(abs(np.sum(bearings * directions, axis=1)), _LEAST_COSINE)
    cells = _solid_angles(bearings[firsts]) * (np.sum(offsets**2, axis=1) / cosines)[firsts]
    if (is_rim := np.isnan(cells)).all():
        return even
    from scipy.spatial import KDTree

    inner = KDTree(positions[firsts[~is_rim]])
    cells[is_rim] = cells[~is_rim][inner.query(positions[firsts[is_rim]])[1]]
    return (cells / repeats)[which]


def _solid_angles(bearings: np.ndarray) -> np.ndarray:
    """Of the Voronoi cells of unit vectors; NaN for those at the rim, whose cells have no end."""
    from scipy.spatial import ConvexHull

    hull = ConvexHull(bearings, qhull_options="QJ")  # on a sphere, the Delaunay triangles
    gaps = np.arccos(np.clip(-hull.equations[:, 3], -1, 1))
    is_open = gaps > min(_OPENING * np.percentile(gaps, _USUAL_PERCENTILE), _WIDEST_GAP)
    cells = np.zeros(len(bearings))
    for turn in range(3):
        # The triangle between a side and the circumcentre is shared by that side's two ends.
        apex, one, other = np.roll(hull.simplices[~is_open], turn, axis=1).T
        a, b = bearings[one] - bearings[apex], bearings[other] - bearings[apex]
        cotangent = np.sum(a * b, axis=1) / np.linalg.norm(np.cross(a, b), axis=1)
        half = np.sum((a - b) ** 2, axis=1) * cotangent / 8
        cells += np.bincount(one, half, len(cells)) + np.bincount(other, half, len(cells))
    cells[hull.simplices[is_open]] = 0
    return np.where(cells > 0, cells, np.nan)
