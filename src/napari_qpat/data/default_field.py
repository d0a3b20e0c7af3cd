"""The pixels, or voxels, that reconstruction uses if it is given none.

The probe sets a usual field. That is widened where sound comes from outside it.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .arrivals import Arrivals, find_arrivals
from .default_volume import box_around, focal_length_mm, points_in_front, sample_reach_mm
from .grid import Grid
from .positions import number_positions
from .recording import spread_traces
from .sides import require_side

if TYPE_CHECKING:
    from .scan import Scan

NOMINAL_SPEED = 1500.0
"""In m/s: a round figure for water, where nothing better is known."""
_RADIUS_PER_FIELD = 40.5 / 25
"""An inVision's elements are 40.5 mm from its axis, and it images a square of 25 mm."""
_PIXELS_PER_WAVELENGTH = 4
"""At the central frequency, which leaves two at twice that frequency."""
_SAMPLES_PER_PERIOD = 8
"""Assumed where the central frequency is unknown, as for 5 MHz sampled at 40 MHz."""
_MOST_PIXELS = 1024
"""Along a side of the usual field, which bounds the time to a first image."""
_MOST_VOXELS = 256 * 256 * 128
"""In a default volume: 34 MB, and a few seconds of delay and sum for a thousand elements."""
_MOST_POSITIONS, _MOST_FRAMES, _LEAST_PULSES = 32, 12, 3
"""How many pulses are heard: of a scan that moves, of one that does not, and of one frame."""
_STEPS = 30
"""From the centre of a concave array to its usual field's edge. The next four are in steps."""
_WIDER = range(36, 97, 6)
"""The half-widths of wider fields. They grow by a fifth, so that similar samples share one."""
_MARGIN = 4
"""Left around the sample in a wider field, since its reach is known only roughly."""
_BLUR = 0.6
"""By which the filter and the probe's response draw a pulse out; empirical."""
_FACED = 6
"""A listener faces what lies this near to the line from it through the centre."""
_DEAF_SHARE, _DEAF_MM = 0.2, 8.0
"""Within this share of the radius, up to this far, an element hears its own lit surroundings."""
_AGREEING = 0.33
"""Of the radius. A source is heard along this much of an array to either side; clutter is not."""
_QUORUM = 1 / 3
"""The share of such a stretch that must hear sound from outside the field."""
_STEEPEST = 0.5
"""Near a source's nearest element, its distance grows by at most this much along the array."""
_CONFIRMING = 0.8
"""The share of its neighbours that must hear a listener's first sound in time with that."""
_OPEN_SIDE = 0.7
"""Of the radius. Beyond this, late sound is taken for an echo from the tank."""
_ABOVE_RINGING = 1.3
"""A last arrival must be this loud, since ringing and echoes follow the sample's own sound."""


def typical_frequency_mhz(scan: "Scan") -> float:
    """The probe's central frequency, or else one that suits the sampling rate."""
    return scan.probe.center_frequency_mhz or scan.sampling_rate_mhz / _SAMPLES_PER_PERIOD


def usual_grid(scan: "Scan", samples: int | None = None) -> Grid:
    """The middle of a concave array, or all in front of another. No signal is read.

    `samples` is how many of each trace were recorded, if not all.
    """
    if not scan.probe.is_planar:
        return grid_over(scan, *_usual_box(scan))
    return grid_over(scan, *_usual_field(scan, samples or scan.samples))


def grid_over(scan: "Scan", *places_mm: np.ndarray) -> Grid:
    """The grid that spans these x, y and, for a volume, z, as finely as the probe calls for."""
    wavelength_mm = NOMINAL_SPEED / 1000 / typical_frequency_mhz(scan)
    sides_mm = [float(np.ptp(one)) for one in places_mm]
    spacing = max(wavelength_mm / _PIXELS_PER_WAVELENGTH, max(sides_mm) / _MOST_PIXELS)
    if len(sides_mm) == 3:
        spacing = max(spacing, math.cbrt(math.prod(sides_mm) / _MOST_VOXELS))
    spacing = float(f"{spacing:.2g}")

    def whole_pixels(places_mm: np.ndarray) -> tuple[float, float]:
        low, high = float(places_mm.min()), float(places_mm.max())
        half = max(round((high - low) / spacing), 1) * spacing / 2
        return round((low + high) / 2 - half, 5), round((low + high) / 2 + half, 5)

    x_mm, y_mm, *z_mm = map(whole_pixels, places_mm)
    return Grid(x_mm, y_mm, spacing, z_mm=z_mm[0] if z_mm else None)


def default_grid(scan: "Scan") -> Grid:
    """The usual grid, with whole pixels added where the sample reaches beyond it."""
    if not scan.probe.is_planar:
        return _default_volume(scan)
    usual = usual_grid(scan)
    if len(scan.probe) == 1:
        return usual
    return _widened(scan, usual) if _is_concave(scan) else _recorded_field(scan)


def _usual_box(scan: "Scan", speed: float = NOMINAL_SPEED, reach_mm: float = 0.0) -> np.ndarray:
    """Around a 3-D array's focus, at least as far as `reach_mm`; or else all in front of it."""
    if (focal_mm := focal_length_mm(scan.probe)) is None:
        depths_mm = _recorded_depths_mm(scan, scan.samples, speed)
        return box_around(points_in_front(scan.probe, *depths_mm))
    half_mm = max(round(focal_mm / _RADIUS_PER_FIELD, 1) / 2, reach_mm)
    return box_around(points_in_front(scan.probe, focal_mm), half_mm)


def _default_volume(scan: "Scan") -> Grid:
    require_side(scan.probe, scan.source)
    reach_mm = 0.0
    if focal_mm := focal_length_mm(scan.probe):
        deaf_mm = min(_DEAF_SHARE * focal_mm, _DEAF_MM)
        reach_mm = sample_reach_mm(scan, _pulses_to_hear(scan), focal_mm, deaf_mm)
    return grid_over(scan, *_usual_box(scan, scan.speed_of_sound, reach_mm))


def _is_concave(scan: "Scan") -> bool:
    return not (scan.probe.is_linear or scan.probe.is_convex)


def _usual_field(scan: "Scan", samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The x and y in mm of points that the field must hold."""
    if not _is_concave(scan):
        return _in_front(scan, _recorded_depths_mm(scan, samples, NOMINAL_SPEED))
    center_x, center_y, _ = scan.probe.center_mm
    edges_mm = round(scan.probe.radius_mm / _RADIUS_PER_FIELD, 1) / 2 * np.array([-1, 1])
    return center_x + edges_mm, center_y + edges_mm


def _recorded_depths_mm(scan: "Scan", samples: int, speed: float) -> tuple[float, float]:
    mm_per_us = speed / 1000
    near_mm = max(mm_per_us * scan.start_us, 0)
    far_mm = mm_per_us * (scan.start_us + samples / scan.sampling_rate_mhz)
    return near_mm, max(far_mm, near_mm + mm_per_us / scan.sampling_rate_mhz)


def _in_front(scan: "Scan", depths_mm: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of the points at these depths before each element."""
    toward_x, toward_y, _ = scan.probe.directions.T
    x_mm = scan.probe.x_mm + np.outer(depths_mm, toward_x)
    return x_mm, scan.probe.y_mm + np.outer(depths_mm, toward_y)


def _arrivals(scan: "Scan", size_mm: float, after_mm: float) -> Arrivals | None:
    return find_arrivals(scan, _pulses_to_hear(scan), size_mm, after_mm)


def _pulses_to_hear(scan: "Scan") -> Iterator[np.ndarray]:
    """A body is wider at some positions than at others, so each is heard, up to a limit."""
    frames, most = np.arange(scan.frames), _MOST_FRAMES
    if scan.positions_mm is not None:
        _, one_at_each = np.unique(number_positions(scan.positions_mm), return_index=True)
        if len(one_at_each) > _MOST_FRAMES // 2:
            frames, most = one_at_each, _MOST_POSITIONS
    pulses = spread_traces(scan, frames, max(min(most, len(frames)), _LEAST_PULSES))
    return (pulse.values for pulse in pulses)


def _holding(grid: Grid, x_mm: np.ndarray, y_mm: np.ndarray) -> Grid:
    """The grid with as many more pixels on each side as these points need, to half a pixel."""

    def edges(usual_mm: tuple[float, float], places_mm: np.ndarray) -> tuple[float, float]:
        low, high = usual_mm
        before = max(round((low - places_mm.min()) / grid.spacing_mm), 0) * grid.spacing_mm
        after = max(round((places_mm.max() - high) / grid.spacing_mm), 0) * grid.spacing_mm
        return round(low - before, 5), round(high + after, 5)

    return Grid(edges(grid.x_mm, x_mm), edges(grid.y_mm, y_mm), grid.spacing_mm)


def _recorded_field(scan: "Scan") -> Grid:
    """The depths that were recorded, at 1500 m/s. At another speed, sound may come from beyond."""
    few = spread_traces(scan, np.arange(scan.frames), _LEAST_PULSES)
    samples = max(int(pulse.stop[pulse.values.any(axis=1)].max(initial=0)) for pulse in few)
    samples = samples or scan.samples
    usual = usual_grid(scan, samples)
    length_mm = math.hypot(np.ptp(scan.probe.x_mm), np.ptp(scan.probe.y_mm))
    if scan.speed_of_sound == NOMINAL_SPEED or not length_mm:
        return usual
    if (arrivals := _arrivals(scan, length_mm, after_mm=0)) is None:
        return usual
    near_mm, far_mm = _recorded_depths_mm(scan, samples, NOMINAL_SPEED)
    beyond = (arrivals.distance_mm < near_mm) | (arrivals.distance_mm > far_mm)
    if not (arrivals.head_on[:, beyond] > 1).any():
        return usual
    depths_mm = _recorded_depths_mm(scan, samples, scan.speed_of_sound)
    return _holding(usual, *_in_front(scan, depths_mm))


def _widened(scan: "Scan", usual: Grid) -> Grid:
    """The smallest square about a concave array's centre that accounts for all that is heard."""
    radius_mm, centre_mm = scan.probe.radius_mm, scan.probe.center_mm[:2]
    deaf_mm = min(_DEAF_SHARE * radius_mm, _DEAF_MM)
    if (arrivals := _arrivals(scan, radius_mm, deaf_mm)) is None:
        return usual
    step_mm = float(np.ptp(usual.x_mm)) / 2 / _STEPS
    reach = _SampleReach(arrivals, centre_mm, step_mm, _AGREEING * radius_mm)
    if reach.lies_within(_STEPS):
        return usual
    steps = next((half for half in _WIDER if reach.lies_within(half - _MARGIN)), _WIDER[-1])
    corners_mm = centre_mm[:, None] + steps * step_mm * np.array([-1, 1])
    return _holding(usual, *corners_mm)


class _SampleReach:
    """How far a sample reaches from the centre of a concave array. Lengths are in steps.

    Sound from outside a square comes sooner to the elements on that side than any from inside.
    On the open side of an arc there are none. There it shows as sound that comes later to the
    elements opposite than any from inside. Echoes are late too, but from where the sample cannot
    be: no part of it is nearer to an element than the first sound that this element hears.
    """

    def __init__(
        self, arrivals: Arrivals, centre_mm: np.ndarray, step_mm: float, agreeing_mm: float
    ) -> None:
        self._listeners = (arrivals.listeners_mm - centre_mm) / step_mm
        x, y = self._listeners.T
        apart = np.hypot(x - x[:, None], y - y[:, None])
        self._neighbours = apart <= agreeing_mm / step_mm
        distance = arrivals.distance_mm / step_mm
        is_heard = arrivals.loudness > 1
        first = np.where(is_heard, distance, np.inf).min(axis=1)
        for listener, neighbours in enumerate(self._neighbours):
            soonest = np.sort(first[neighbours] - _STEEPEST * apart[listener, neighbours] - _BLUR)
            confirmed = soonest[math.ceil(_CONFIRMING * len(soonest)) - 1]
            is_heard[listener, distance < confirmed] = False  # clutter
        self._first = np.where(is_heard, distance, np.inf).min(axis=1)

        limit = round(_OPEN_SIDE * _RADIUS_PER_FIELD * 2 * _STEPS)
        nodes = np.arange(-limit, limit + 1, dtype=np.float32)
        node_x, node_y = (axis.ravel() for axis in np.meshgrid(nodes, nodes))
        is_possible = node_x**2 + node_y**2 <= limit**2
        node_x, node_y = node_x[is_possible], node_y[is_possible]
        for listener in np.flatnonzero(is_heard.any(axis=1)).tolist():
            nearest = max(self._first[listener] - _BLUR, 0)
            squared = (node_x - float(x[listener])) ** 2 + (node_y - float(y[listener])) ** 2
            is_possible = squared >= nearest**2
            node_x, node_y = node_x[is_possible], node_y[is_possible]
        self._half_widths = np.maximum(abs(node_x), abs(node_y))
        """For each place where the sample may be, the smallest square that holds it."""
        self._distances = np.sqrt((node_x - x[:, None]) ** 2 + (node_y - y[:, None]) ** 2)
        """``(listener, place)``."""

        off_axis = abs(node_x * y[:, None] - node_y * x[:, None]) / np.hypot(x, y)[:, None].clip(1)
        faced = self._distances.max(axis=1, initial=0, where=off_axis <= _FACED, keepdims=True)
        is_direct = distance <= faced + _BLUR
        is_strong = arrivals.head_on > _ABOVE_RINGING
        self._last = np.where(is_strong & is_direct, distance, -np.inf).max(axis=1)

    def lies_within(self, half_width: float) -> bool:
        """Whether a square of this half-width accounts for the first and the last arrivals."""
        nearest = np.hypot(*np.maximum(abs(self._listeners) - half_width, 0).T)
        furthest = self._distances[:, self._half_widths <= half_width].max(axis=1, initial=0)
        too_soon = self._first < nearest - _BLUR
        too_late = self._last > furthest + _BLUR
        return not (self._most_agree(too_soon) or self._most_agree(too_late))

    def _most_agree(self, votes: np.ndarray) -> bool:
        """Whether enough of the listeners on some stretch of the array vote so."""
        ayes = self._neighbours[:, votes].sum(axis=1)
        return bool((ayes > _QUORUM * np.median(self._neighbours.sum(axis=1))).any())
