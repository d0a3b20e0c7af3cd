"""Whether the elements stand in even rows and columns, in a plane of two axes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..data.probe import Probe

MOST_UNEVENNESS = 0.02
"""As a share of the pitch. It allows for positions that were rounded in a file."""
_SAME_ROW = 0.1
"""Positions nearer to each other than this share of the widest step lie in one row."""
_LEAST_FILLED = 0.5
"""The share of a raster's places that must hold an element, as a round one's do."""


@dataclass(frozen=True, eq=False)
class Raster:
    """Each element's place in a lattice, which may have gaps. Axes are 0 for x to 2 for z."""

    axes: tuple[int, int, int]
    """The two along the lattice, and its normal."""
    origin_mm: np.ndarray
    """The first place, along `axes`."""
    pitches_mm: np.ndarray
    places: np.ndarray
    """``(2, element)`` whole numbers."""

    @property
    def counts(self) -> np.ndarray:
        """The number of places along each of the two axes."""
        return self.places.max(axis=1) + 1


@lru_cache(maxsize=1)
def find_raster(probe: Probe) -> Raster | None:
    """The lattice of a 3-D array, in whatever order its elements come; None if it has none."""
    positions = probe.positions_mm.T
    normal = int(np.ptp(positions, axis=1).argmin())
    first, second = (axis for axis in range(3) if axis != normal)
    along = [found for axis in (first, second) if (found := _even_places(positions[axis]))]
    if len(along) < 2:
        return None
    places, origin, pitches = map(np.array, zip(*along, strict=True))
    raster = Raster(
        (first, second, normal), np.append(origin, positions[normal].mean()), pitches, places
    )
    filled = len(np.unique(places[0] * raster.counts[1] + places[1]))
    is_flat = np.ptp(positions[normal]) <= MOST_UNEVENNESS * pitches.min()
    is_full = filled == len(probe) and filled > _LEAST_FILLED * raster.counts.prod()
    return raster if is_flat and is_full else None


def _even_places(values_mm: np.ndarray) -> tuple[np.ndarray, float, float] | None:
    """Each value's number of steps from the least, where that lies, and the step."""
    order = np.argsort(values_mm)
    steps = np.diff(values_mm[order])
    if not steps.any():
        return None
    is_step = steps > _SAME_ROW * steps.max()
    places = np.zeros(len(values_mm), int)
    places[order[1:]] = np.cumsum(is_step * np.round(steps / np.median(steps[is_step])))
    pitch, origin = np.polyfit(places, values_mm, 1)
    is_even = abs(values_mm - origin - pitch * places).max() <= MOST_UNEVENNESS * pitch
    return (places, origin, pitch) if is_even else None
