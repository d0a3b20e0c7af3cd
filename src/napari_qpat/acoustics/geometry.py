"""The rays from pixels to elements: their delays and weights, for any kernel to follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.grid import Grid, require_plane
from ..data.probe import Probe, require_planar
from ..errors import InputError
from ..runtime.jit import kernel
from ..runtime.limits import require_memory

CELL = 8
"""Pixels between the nodes of the tables of weights and extra delays."""
NARROW = 2.85
"""Up to this many samples per pixel, a 4 × 4 tile or a 4 × 4 × 4 brick hears only 16 samples."""
DIRECTIVITY_STEPS = 15
"""So many span a table of directivity, which then fills one vector."""
LEAST_DELAY = 1e-3
"""In samples. A voxel that lies on an element has no direction."""
_MARGIN = 24
"""Samples before the earliest and after the latest ray, which a kernel may touch."""
_CACHE_LINE = 16
"""In float32 samples."""
_BYTES_PER_NODE, _BYTES_PER_SAMPLE = 48, 64
"""For each element: the memory to allow for making the tables, and for filtering the windows."""
_LEAST_DISTANCE_MM = np.float32(1e-6)
"""A node that lies on an element has no direction."""


@dataclass(frozen=True)
class SoundSpeedModel:
    """The speed of sound in m/s, and a second one inside an outline of (x, y) corners."""

    speed: float
    sample_speed: float | None = None
    outline_mm: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class TimeAxis:
    """When a trace's samples were taken."""

    rate_mhz: float
    start_us: float
    samples: int

    def reach_mm(self, speed: float) -> tuple[float, float]:
        """How far sound of this speed in m/s has come at the recording's start and at its end."""
        end_us = self.start_us + self.samples / self.rate_mhz
        return self.start_us * speed / 1000, end_us * speed / 1000


Weighting = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the distance in mm and the cosine to the element's normal; returns the ray's weight."""


@dataclass(frozen=True, eq=False)
class Directivity:
    """The weight of a volume's rays by their angle to each element's normal.

    A table for each element and node, as a plane has, would outgrow the volume.
    """

    normals: np.ndarray
    """``(element, 3)`` unit vectors."""
    gains: np.ndarray
    """At even steps of 1 − cos, from the normal to the edge of a cone, from where they are 0."""
    steps: np.float32
    """How many of those there are to a unit of the cosine."""

    @classmethod
    def of(
        cls, normals: np.ndarray, gain: Callable[[np.ndarray], np.ndarray], widest_deg: float
    ) -> "Directivity":
        """Tabulate a function of the cosine, up to this angle."""
        steps = DIRECTIVITY_STEPS / (1 - math.cos(math.radians(widest_deg)))
        gains = np.pad(gain(1 - np.arange(DIRECTIVITY_STEPS) / steps), (0, 2)).astype(np.float32)
        return cls(np.ascontiguousarray(normals, np.float32), gains, np.float32(steps))

    @cached_property
    def is_cosine(self) -> bool:
        """Whether the weight is the cosine itself, as it usually is, which needs no table."""
        return np.allclose(self.gains, np.maximum(1 - np.arange(len(self.gains)) / self.steps, 0))

    @property
    def cone_sr(self) -> float:
        """The solid angle that an element hears."""
        return 2 * math.pi * DIRECTIVITY_STEPS / float(self.steps)


@dataclass(frozen=True, eq=False)
class Rays:
    """All rays of one probe and grid. Lengths are in samples, so a distance is a delay.

    Kernels work on a window of each trace that covers every ray, with zeros where the recording
    does not, so they need no bounds checks.
    """

    shape: tuple[int, ...]
    pitch: np.float32
    """The pixel size."""
    x: np.ndarray
    y: np.ndarray
    """The elements, measured from the centre of the first pixel."""
    first: np.float32
    """The delay of the window's first sample."""
    offset: int
    """The index of that sample in the recording."""
    window: int
    """The window's length."""
    narrow: bool
    """Whether the delay changes by at most `NARROW` from a pixel to the next."""
    weights: np.ndarray | None = None
    extra: np.ndarray | None = None
    """A plane's weights and added delays, ``(element, row, column)`` at every `CELL`-th pixel."""
    z: np.ndarray | None = None
    directivity: Directivity | None = None
    """A volume's third coordinate of the elements, and its weights."""
    reach: float = math.inf
    """Windows hold only zeros beyond this delay, so a kernel need not gather from there."""


def trace_rays(
    probe: Probe,
    grid: Grid,
    time_axis: TimeAxis,
    speeds: SoundSpeedModel,
    weighting: Weighting | None = None,
) -> Rays:
    """Lay straight rays from every pixel to every element."""
    require_planar(probe)
    require_plane(grid, "This step")
    samples_per_mm = 1000 * time_axis.rate_mhz / speeds.speed
    x, y = _nodes(grid.x, grid.spacing_mm), _nodes(grid.y, grid.spacing_mm)
    if weighting or speeds.sample_speed:
        size = _BYTES_PER_NODE * len(probe) * x.size * y.size
        require_memory(size, "The grid", "use fewer pixels")
    weights = None
    if weighting:
        weights = weighting(*_distances_and_cosines(probe, x, y)).astype(np.float32)

    steepest, extra, added = grid.spacing_mm * samples_per_mm, None, (0.0, 0.0)
    if speeds.sample_speed:
        extra = lengths_inside(np.array(speeds.outline_mm, float), probe.positions_mm, x, y)
        extra *= np.float32(samples_per_mm * (speeds.speed / speeds.sample_speed - 1))
        added = min(extra.min(), 0), max(extra.max(), 0)
        down, across = abs(np.diff(extra, axis=1)).max(), abs(np.diff(extra, axis=2)).max()
        steepest += math.hypot(down, across) / CELL
    rays = _plain_rays(probe.positions_mm, grid, time_axis, speeds.speed, added)
    size = _BYTES_PER_SAMPLE * len(probe) * rays.window
    require_memory(size, "The grid", "keep it near the probe")
    return replace(rays, weights=weights, extra=extra, narrow=bool(steepest <= NARROW))


def trace_volume_rays(
    positions_mm: np.ndarray,
    grid: Grid,
    time_axis: TimeAxis,
    speed: float,
    directivity: Directivity | None = None,
    reach_mm: float = math.inf,
) -> Rays:
    """Lay straight rays from every voxel to elements at ``(element, 3)``, at one speed in m/s."""
    rays = _plain_rays(positions_mm, grid, time_axis, speed)
    samples_per_mm = 1000 * time_axis.rate_mhz / speed
    z = ((positions_mm[:, 2] - grid.z[0]) * samples_per_mm).astype(np.float32)
    return replace(rays, z=z, directivity=directivity, reach=reach_mm * samples_per_mm)


def _plain_rays(
    positions_mm: np.ndarray,
    grid: Grid,
    time_axis: TimeAxis,
    speed: float,
    added: tuple[float, float] = (0, 0),
) -> Rays:
    """Rays without weights, whose window allows for the least and the most `added` delay."""
    samples_per_mm = 1000 * time_axis.rate_mhz / speed
    x, y = _nodes(grid.x, grid.spacing_mm), _nodes(grid.y, grid.spacing_mm)
    z = _nodes(grid.z, grid.spacing_mm) if grid.is_volume else grid.z
    nearest, furthest = distances_to_box(positions_mm, x, y, z)
    earliest, latest = nearest * samples_per_mm + added[0], furthest * samples_per_mm + added[1]
    start = time_axis.start_us * time_axis.rate_mhz
    offset = math.floor(earliest - start) - _MARGIN
    cache_lines = math.ceil((latest - start + _MARGIN - offset) / _CACHE_LINE)
    if cache_lines % 2 == 0:
        cache_lines += 1  # an odd number keeps successive traces out of each other's cache sets
    pitch = np.float32(grid.spacing_mm * samples_per_mm)
    return Rays(
        shape=grid.shape,
        pitch=pitch,
        x=((positions_mm[:, 0] - x[0]) * samples_per_mm).astype(np.float32),
        y=((positions_mm[:, 1] - y[0]) * samples_per_mm).astype(np.float32),
        first=np.float32(start + offset),
        offset=offset,
        window=_CACHE_LINE * cache_lines,
        narrow=bool(pitch <= NARROW),
    )


def window_distances_mm(rays: Rays, grid: Grid) -> np.ndarray:
    """How far sound has come at each sample of the rays' window."""
    delays = rays.first + np.arange(rays.window, dtype=np.float32)
    return delays * (np.float32(grid.spacing_mm) / rays.pitch)


def _nodes(centres: np.ndarray, spacing_mm: float) -> np.ndarray:
    """Every `CELL`-th pixel centre along an axis, up to the first that lies beyond the grid."""
    return centres[0] + CELL * spacing_mm * np.arange((len(centres) - 1) // CELL + 2)


def _distances_and_cosines(
    probe: Probe, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's length, and its cosine to the element's normal, as ``(element, y, x)``."""
    element_x, element_y, _ = probe.positions_mm.T[:, :, None, None]
    facing_x, facing_y, _ = probe.directions.T[:, :, None, None].astype(np.float32)
    dx = (x - element_x).astype(np.float32)
    dy = (y[:, None] - element_y).astype(np.float32)
    distance = np.maximum(np.sqrt(dx**2 + dy**2), _LEAST_DISTANCE_MM)
    return distance, np.clip((dx * facing_x + dy * facing_y) / distance, -1, 1)


def require_reach(probe: Probe, grid: Grid, time_axis: TimeAxis, speed: float) -> None:
    """Refuse a grid from which no recorded sample can have come."""
    nearest, furthest = distances_to_box(probe.positions_mm, grid.x, grid.y, grid.z)
    begin, end = time_axis.reach_mm(speed)
    if nearest > end or furthest < begin:
        raise InputError(
            f"The grid lies {nearest:.3g} to {furthest:.3g} mm from the elements, and the "
            f"recording covers {begin:.3g} to {end:.3g} mm; move the grid, or check the sampling "
            "rate, the start time and that the probe is in mm."
        )


def distance_range(probe: Probe, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The least and greatest distance from any element to a rectangle in the imaging plane."""
    return distances_to_box(probe.positions_mm, x, y, np.zeros(1))


def distances_to_box(
    positions_mm: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> tuple[float, float]:
    """The same for elements at ``(element, 3)``, and a box."""
    below = (x[0], y[0], z[0]) - positions_mm
    above = positions_mm - (x[-1], y[-1], z[-1])
    to_nearest = np.maximum(np.maximum(below, above), 0)
    to_furthest = np.minimum(below, above)
    return np.linalg.norm(to_nearest, axis=1).min(), np.linalg.norm(to_furthest, axis=1).max()


@kernel
def lengths_inside(
    outline: np.ndarray, elements: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """How much of each ray lies inside a polygon: the signed sum of its crossings' distances."""
    lengths = np.zeros((len(elements), len(y), len(x)), np.float32)
    for element in range(len(elements)):
        element_x, element_y = elements[element, 0], elements[element, 1]
        dx, dy = x - element_x, y - element_y
        share_inside = np.zeros((len(y), len(x)))
        for corner in range(len(outline)):
            # One side of the polygon, from a to b, as the element sees it.
            ax, ay = outline[corner - 1, 0] - element_x, outline[corner - 1, 1] - element_y
            bx, by = outline[corner, 0] - element_x, outline[corner, 1] - element_y
            area = ax * by - ay * bx
            for row in range(len(y)):
                for column in range(len(x)):
                    side_a = dx[column] * ay - dy[row] * ax
                    side_b = dx[column] * by - dy[row] * bx
                    if (side_a > 0) != (side_b > 0):
                        crossing = min(max(area / (side_b - side_a), 0.0), 1.0)
                        share_inside[row, column] += crossing if side_b > 0 else -crossing
        for row in range(len(y)):
            for column in range(len(x)):
                ray = math.sqrt(dx[column] ** 2 + dy[row] ** 2)
                lengths[element, row, column] = abs(share_inside[row, column]) * ray
    return lengths
