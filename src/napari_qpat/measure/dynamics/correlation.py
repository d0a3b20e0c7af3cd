"""How alike the noise of successive frames is, taken as an AR(1) process."""

import math

import numpy as np

from ...runtime.jit import kernel

MOST_CORRELATION = 0.9
_LAG = 3
"""Frames apart. The noise between these is compared with that between neighbours."""
_WIDE_LAG, _CURVES = 8, 8.0
"""A course curves where it stands off the line between frames so far to either side by so many
times the noise between neighbours."""
_FEWEST_QUIET = 15
"""Frames that show the correlation."""
_OUTLIER = 3.0
"""In standard deviations: a frame counts as standing off by no more."""
_MEDIAN_SIZE = 0.6745
"""That of normal noise, in standard deviations."""


def in_baseline(baselines: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From the scatter about the line of each ``(frame, course)``; NaN if unknown."""
    finite = np.isfinite(baselines)
    count = finite.sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        since = (times[:, None] - (times @ finite) / count) * finite
        values = np.where(finite, baselines, 0).astype(float)
        values = (values - values.sum(0) / count) * finite
        scatter = values - since * (since * values).sum(0) / (since**2).sum(0)
        found = (scatter[1:] * scatter[:-1]).sum(0) / (scatter**2).sum(0)
        return found + (2 + 5 * found) / count  # what taking off the line removes from it


def in_whole_course(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From all the frames in which each ``(frame, course)`` does not curve; NaN if they are few.

    A short baseline hides the correlation, since its line takes up most of the wander.
    """
    tried = np.linspace(-0.5, MOST_CORRELATION, 57)
    growths = _power_off_line(tried**_LAG) / _power_off_line(tried)
    lowest = int(growths.argmin())
    found = _growths(np.ascontiguousarray(values.T, float), times)
    return np.interp(found, growths[lowest:], tried[lowest:])


def _power_off_line(correlation: np.ndarray) -> np.ndarray:
    """That of a frame about the line between two others, with which it has this correlation."""
    return (1 - correlation) * (3 - correlation) / 2


@kernel
def off_line(values: np.ndarray, times: np.ndarray, earlier: int, frame: int, later: int) -> float:
    """How far a frame stands off the line between two others, scaled to one frame's noise."""
    share = (times[frame] - times[earlier]) / (times[later] - times[earlier])
    between = (1 - share) * values[earlier] + share * values[later]
    return abs(values[frame] - between) / math.sqrt(1 + share**2 + (1 - share) ** 2)


@kernel
def _growths(courses: np.ndarray, all_times: np.ndarray) -> np.ndarray:
    """The power of each course's noise over `_LAG` frames, over that between neighbours."""
    found = np.full(len(courses), np.nan)
    for number, course in enumerate(courses):
        values, times = course[np.isfinite(course)], all_times[np.isfinite(course)]
        count = len(values) - 2 * _LAG
        if count < _FEWEST_QUIET:
            continue
        misses = np.empty((3, count))
        for row, lag in enumerate((1, _LAG, _WIDE_LAG)):
            for i in range(_LAG, _LAG + count):
                earlier, later = max(i - lag, 0), min(i + lag, len(values) - 1)
                misses[row, i - _LAG] = off_line(values, times, earlier, i, later)
        is_quiet = misses[2] < _CURVES * np.median(misses[0]) / _MEDIAN_SIZE
        if is_quiet.sum() >= _FEWEST_QUIET:
            near, far = _power(misses[0][is_quiet]), _power(misses[1][is_quiet])
            found[number] = far / near if near else np.nan
    return found


@kernel
def _power(sizes: np.ndarray) -> float:
    return float(np.mean(np.minimum(sizes, _OUTLIER * np.median(sizes) / _MEDIAN_SIZE) ** 2))
