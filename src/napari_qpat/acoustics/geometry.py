"""The rays from pixels to elements: their delays and weights, for any kernel to follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.grid import Grid
from ..data.probe import Probe
from ..errors import InputError
from ..runtime.jit import kernel
from ..runtime.limits import require_memory

CELL = 8
"""Pixels between the nodes of the tables of weights and extra delays."""
NARROW = 2.85
"""Up to this many samples per pixel, a 4 × 4 tile hears no more than 16 samples."""
_MARGIN = 24
"""Samples before the earliest and after the latest ray, which a kernel may touch."""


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


Weighting = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the distance in mm and the cosine to the element's normal; returns the ray's weight."""


@dataclass(frozen=True, eq=False)
class Rays:
    """All rays of one probe and grid. Lengths are in samples, so a distance is a delay.

    Kernels work on a window of each trace that covers every ray, with zeros where the recording
    does not, so they need no bounds checks.
    """

    shape: tuple[int, int]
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
    weights: np.ndarray | None
    extra: np.ndarray | None
    """Weights and added delays, ``(element, row, column)`` at every `CELL`-th pixel."""
    narrow: bool


def trace_rays(
    probe: Probe,
    grid: Grid,
    clock: TimeAxis,
    medium: SoundSpeedModel,
    weighting: Weighting | None = None,
) -> Rays:
    """Lay straight rays from every pixel to every element."""
    per_mm = 1000 * clock.rate_mhz / medium.speed
    step = CELL * grid.spacing_mm
    y, x = (axis[0] + step * np.arange((len(axis) - 1) // CELL + 2) for axis in (grid.y, grid.x))
    nearest, furthest = distance_range(probe, x, y)
    weights = extra = None
    if weighting or medium.sample_speed:
        require_memory(48 * len(probe) * x.size * y.size, "The grid", "use fewer pixels")
        nodes = x + 1j * y[:, None]
    if weighting:
        rays = (nodes - probe.positions[:, None, None]).astype(np.complex64)
        distance = np.maximum(abs(rays), np.float32(1e-6))
        ahead = (rays * probe.normals.conj().astype(np.complex64)[:, None, None]).real
        weights = weighting(distance, np.clip(ahead / distance, -1, 1)).astype(np.float32)
    earliest, latest, slope = nearest * per_mm, furthest * per_mm, grid.spacing_mm * per_mm
    if medium.sample_speed:
        outline = np.array([complex(*corner) for corner in medium.outline_mm])
        extra = _lengths_inside(outline, probe.positions, nodes)
        extra *= np.float32(per_mm * (medium.speed / medium.sample_speed - 1))
        earliest, latest = earliest + min(extra.min(), 0), latest + max(extra.max(), 0)
        slope += math.hypot(*(abs(np.diff(extra, axis=axis)).max() for axis in (1, 2))) / CELL
    start = clock.start_us * clock.rate_mhz
    offset = math.floor(earliest - start) - _MARGIN
    # An odd number of cache lines keeps successive traces out of each other's cache sets.
    window = 16 * (math.ceil((latest - start + _MARGIN - offset) / 16) | 1)
    require_memory(64 * len(probe) * window, "The grid", "keep it near the probe")
    elements = (probe.positions - complex(x[0], y[0])) * per_mm
    return Rays(
        grid.shape,
        np.float32(grid.spacing_mm * per_mm),
        elements.real.astype(np.float32),
        elements.imag.astype(np.float32),
        np.float32(start + offset),
        offset,
        window,
        weights,
        extra,
        bool(slope <= NARROW),
    )


def require_reach(probe: Probe, grid: Grid, clock: TimeAxis, speed: float) -> None:
    """Refuse a grid from which no recorded sample can have come."""
    nearest, furthest = distance_range(probe, grid.x, grid.y)
    begin, end = ((clock.start_us + n / clock.rate_mhz) * speed / 1000 for n in (0, clock.samples))
    if nearest > end or furthest < begin:
        raise InputError(
            f"The grid lies {nearest:.3g} to {furthest:.3g} mm from the elements, and the "
            f"recording covers {begin:.3g} to {end:.3g} mm; move the grid, or check the sampling "
            "rate, the start time and that the probe is in mm."
        )


def distance_range(probe: Probe, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The least and greatest distance from any element to a rectangle."""
    nearest = np.clip(probe.x_mm, x[0], x[-1]) + 1j * np.clip(probe.y_mm, y[0], y[-1])
    corners = (x[[0, -1]] + 1j * y[[0, -1], None]).reshape(4, 1)
    return abs(nearest - probe.positions).min(), abs(corners - probe.positions).max()


@kernel
def _lengths_inside(outline: np.ndarray, elements: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """How much of each ray lies inside a polygon: the signed sum of its crossings' distances."""
    lengths = np.zeros((len(elements), *nodes.shape), np.float32)
    for e in range(len(elements)):
        rays = nodes.ravel() - elements[e]
        dx, dy = rays.real.copy(), rays.imag.copy()
        inside = np.zeros(len(rays))
        for corner in range(len(outline)):
            a, b = outline[corner - 1] - elements[e], outline[corner] - elements[e]
            area = a.real * b.imag - a.imag * b.real
            for node in range(len(rays)):
                side_a = dx[node] * a.imag - dy[node] * a.real
                side_b = dx[node] * b.imag - dy[node] * b.real
                if (side_a > 0) != (side_b > 0):
                    distance_range = min(max(area / (side_b - side_a), 0.0), 1.0)
                    inside[node] += distance_range if side_b > 0 else -distance_range
        lengths[e] = (np.abs(inside) * np.abs(rays)).reshape(nodes.shape)
    return lengths
