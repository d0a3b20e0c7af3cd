"""The box that holds a 3-D array's sample, as ``(axis, 2)`` edges in mm.

An array that looks inward images what its elements converge on. Any other images all that lies
in front of it.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .arrivals import find_arrivals
from .probe import Probe

if TYPE_CHECKING:
    from .scan import Scan

_CONVERGING = 0.02
"""Directions converge if they spread by more than about 8°, of whose sine this is the square."""
_LISTENERS = 256
"""So many elements are listened to, spread over the array."""
_QUORUM = 0.01
"""The share of them that must hear sound from further out. Fewer may be clutter."""
_MARGIN = 1.2
"""By which the sample's reach is enlarged, since that is known only roughly."""
_STEP, _WIDEST = 0.1, 0.9
"""Of the focal length. A half-width grows in steps, so that similar samples share one."""
_OPEN_SIDE = 0.7
"""Of the focal length. Sound from further beyond the focus is taken for an echo."""


def focal_length_mm(probe: Probe) -> float | None:
    """How far in front of the elements their axes meet; None if they do not."""
    directions = probe.directions
    offsets = probe.positions_mm - probe.positions_mm.mean(axis=0)
    if 1 - np.linalg.norm(directions.mean(axis=0)) ** 2 < _CONVERGING:
        return None
    if probe.shape.kind in ("bowl", "cylinder") and not probe.states_facing:
        return probe.radius_mm
    # The distance at which points on the axes scatter least.
    turns = directions - directions.mean(axis=0)
    length_mm = -float(np.sum(offsets * turns) / np.sum(turns**2))
    return length_mm if length_mm > _CONVERGING * probe.radius_mm else None


def box_around(points_mm: np.ndarray, margin_mm: float = 0.0) -> np.ndarray:
    """The box that holds ``(n, 3)`` points, and so much more on each side."""
    return np.column_stack([points_mm.min(axis=0) - margin_mm, points_mm.max(axis=0) + margin_mm])


def points_in_front(probe: Probe, *depths_mm: float) -> np.ndarray:
    """The points at these depths on each element's axis."""
    return np.vstack([probe.positions_mm + depth * probe.directions for depth in depths_mm])


def sample_reach_mm(
    scan: "Scan", pulses: Iterable[np.ndarray], focal_mm: float, deaf_mm: float
) -> float:
    """How far from the focus the sound of these pulses comes from; 0 if none is heard.

    What is nearer than the focus arrives early. On a bowl's open side there is no element for it
    to be near to, and there it arrives late.
    """
    count = min(_LISTENERS, len(scan.probe))
    heard = np.sort(np.random.default_rng(0).choice(len(scan.probe), count, replace=False))
    few = (pulse[heard] for pulse in pulses)
    places_mm = scan.probe.positions_mm[heard]
    if (arrivals := find_arrivals(scan, few, focal_mm, deaf_mm, places_mm)) is None:
        return 0.0
    beyond_mm = np.broadcast_to(arrivals.distance_mm - focal_mm, arrivals.loudness.shape)
    is_heard = (arrivals.loudness > 1) & (beyond_mm < _OPEN_SIDE * focal_mm)
    if scan.probe.shape.kind != "bowl":  # where late sound may come from along the array
        is_heard &= beyond_mm < 0
    reaches_mm = abs(beyond_mm).max(axis=1, initial=0, where=is_heard)
    share = _MARGIN * np.quantile(reaches_mm, 1 - _QUORUM) / focal_mm
    return float(min(np.ceil(share / _STEP) * _STEP, _WIDEST) * focal_mm)
