"""A small tree of vessels in a bowl of elements, with its exact signals."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from ..data.grid import Grid
from ..data.images import plane_coords, quantity_attrs
from ..data.probe import Probe
from ..data.scan import NOMINAL_SPEED, Scan

_ELEMENTS, _RADIUS_MM = 512, 25.0
_RATE_MHZ, _SAMPLES = 20.0, 512
_WIDTH_MM = 0.2
"""The standard deviation of the Gaussian spheres that each vessel is a chain of."""
_STEP_MM, _TRUNK_MM, _BRANCHINGS, _SHORTER = 0.1, 4.0, 3, 0.72
_ROOT_MM = (-5.5, -0.5, 0.0)
_BEND, _FORK = 0.04, 0.55
"""How far a vessel's direction strays at each step, and at a fork, in radians."""
_FINE = 8
"""The signals are summed at so many times their sampling rate."""
_NOISE = 0.004
"""As a share of the strongest signal."""
_TRUTH_GRID = Grid((-7.7, 7.7), (-7.7, 7.7), 0.14, z_mm=(-7.7, 7.7))


@dataclass(frozen=True)
class BowlSample:
    """A scan, and the initial pressure that gave it."""

    scan: Scan
    truth: xr.DataArray


def bowl_sample(seed: int = 0) -> BowlSample:
    """Branching vessels in the middle of a hemisphere. No light is simulated."""
    rng = np.random.default_rng(seed)
    points = _tree(np.array(_ROOT_MM), np.array([1.0, 0, 0]), _TRUNK_MM, _BRANCHINGS, rng)
    probe = Probe.bowl(_ELEMENTS, _RADIUS_MM, center_frequency_mhz=2.5, name="Bowl")
    rf = _signals(probe, points)
    rf += rng.normal(0, _NOISE * abs(rf).max(), rf.shape)
    return BowlSample(
        Scan(rf.astype(np.float32), probe, _RATE_MHZ, source="vessels"), _truth(points)
    )


def _tree(
    start: np.ndarray, heading: np.ndarray, length_mm: float, forks: int, rng: np.random.Generator
) -> np.ndarray:
    """``(point, 3)`` along one vessel and all that branch off its end."""
    headings = heading + np.cumsum(rng.normal(0, _BEND, (round(length_mm / _STEP_MM), 3)), axis=0)
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    points = start + _STEP_MM * np.cumsum(headings, axis=0)
    aside = np.cross(headings[-1], rng.normal(size=3))
    aside *= _FORK / np.linalg.norm(aside)
    branches = [
        _tree(points[-1], headings[-1] + side * aside, _SHORTER * length_mm, forks - 1, rng)
        for side in ((-1, 1) if forks else ())
    ]
    return np.vstack([points, *branches])


def _signals(probe: Probe, points: np.ndarray) -> np.ndarray:
    """A Gaussian sphere at the distance r gives its profile's slope, over r."""
    fine_mm = NOMINAL_SPEED / 1000 / _RATE_MHZ / _FINE
    distances_mm = np.linalg.norm(probe.positions_mm[:, None] - points, axis=2)
    arrivals = np.zeros((len(probe), _FINE * _SAMPLES))
    places = np.arange(len(probe))[:, None], np.round(distances_mm / fine_mm).astype(int)
    np.add.at(arrivals, places, 1 / distances_mm)
    return gaussian_filter1d(arrivals, _WIDTH_MM / fine_mm, order=1)[:, ::_FINE]


def _truth(points: np.ndarray) -> xr.DataArray:
    grid = _TRUTH_GRID
    counts, _ = np.histogramdd(points[:, ::-1], grid.shape, list(grid.edges_mm.values())[::-1])
    values = gaussian_filter(counts, _WIDTH_MM / grid.spacing_mm).astype(np.float32)
    coords = {"z": ("z", grid.z, {"units": "mm"})} | plane_coords(grid.y, grid.x)
    attrs = quantity_attrs("pressure")
    return xr.DataArray(values / values.max(), coords, ("z", "y", "x"), "truth", attrs)
