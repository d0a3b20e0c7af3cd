"""What a time course does not show: frames that were lost, and pauses between frames.

Times count from the baseline's end, and `taken` are those of all the later frames, lost or not.
"""

import math

import numpy as np

from ...runtime.jit import kernel

LONG_RUN = 3
"""Lost frames in a row. A breath takes fewer, unless the frames are so quick that it is brief."""
LONG_SHARE = 0.05
"""So much of the response's time cannot be done without."""
_PAUSE = 3.0
"""Two frames have a pause between them if they are this many times as far apart as is usual."""
_CHANCE = 5.0
"""In standard deviations: how far noise can make a course seem to head above its peak."""
_HEADS_ABOVE = 0.2
"""A peak is hidden if a flank heads above it by this share. A round top then lacks over 5%."""
_OF_ITS_WIDTH = 0.25
"""Or if a gap at it is this share of the time for which the course is over half as high."""
_FLAT = 0.05
"""A flank within this share of the peak is a flat top, as before a gas is changed back."""


@kernel
def _lost_between(taken: np.ndarray, earlier: float, later: float) -> int:
    return int(np.searchsorted(taken, later) - np.searchsorted(taken, earlier, side="right"))


@kernel
def has_long_gap(times: np.ndarray, taken: np.ndarray) -> bool:
    """Whether a long run is missing from the frames after the baseline, which have these times."""
    if len(times) == len(taken):
        return False
    for i in range(len(times) + 1):
        earlier = times[i - 1] if i else 0.0
        later = times[i] if i < len(times) else np.inf
        lost = _lost_between(taken, earlier, later)
        seconds = (min(later, taken[-1]) - earlier) * lost / (lost + (i < len(times)))
        if lost >= LONG_RUN and seconds > LONG_SHARE * taken[-1]:
            return True
    return False


@kernel
def hidden_above_peak(
    shares: np.ndarray, times: np.ndarray, taken: np.ndarray, noise: float, start: int, stop: int
) -> float:
    """By what share a peak may be higher in lost frames; infinite if that cannot be bounded.

    The course and its `noise` are shares of the peak, which is in the frames `start` to `stop`.
    """
    above, width = 0.0, 0.0
    if np.count_nonzero(times > 0) == len(taken):
        return above
    for i in range(1, len(times)):
        width += (times[i] - times[i - 1]) * (shares[i] + shares[i - 1] > 1)
    for i in range(1, len(times)):
        lost = _lost_between(taken, times[i - 1], times[i])
        if not lost:
            continue
        gap = times[i] - max(times[i - 1], 0)
        if lost > 1 and start <= i <= stop and gap > _OF_ITS_WIDTH * width:
            return np.inf
        earlier = max(min(int(np.searchsorted(times, times[i - 1] - gap)), i - 2), 0)
        later = min(int(np.searchsorted(times, times[i] + gap)), len(times) - 1)
        flanks = shares[i - 1 : i + 1]
        climbs = flanks - np.array([shares[earlier], shares[later]])
        if not ((np.abs(flanks - 1) < _FLAT) & (np.abs(climbs) < _FLAT)).any():
            above = max(above, (flanks + climbs / 2).max() - 1 - _CHANCE * noise)
    return np.inf if above > _HEADS_ABOVE else above / 4  # as a parabola's top does


def shortest_pause(times: np.ndarray) -> float:
    """Frames that lie further apart than this have a pause between them."""
    return _PAUSE * float(np.median(np.diff(times)))


@kernel
def variance_of_pauses(change: np.ndarray, times: np.ndarray, pause: float) -> float:
    """That of the area, since a change across a pause may have come at any time in it."""
    variance = 0.0
    for i in range(1, len(times)):
        seconds = times[i] - max(times[i - 1], 0)
        if seconds > pause:
            variance += ((change[i] - change[i - 1]) * seconds / math.sqrt(12)) ** 2
    return variance


@kernel
def is_in_pause(moment: float, times: np.ndarray, pause: float) -> bool:
    """Whether a pause leaves it open, by more than a half, when this moment was."""
    later = min(int(np.searchsorted(times, moment)), len(times) - 1)
    return bool(times[later] - max(times[later - 1], 0) > max(pause, moment / 2))
