"""The frames of a time course in which the sample lies displaced.

A quick response changes the picture as suddenly as a breath does. It differs in that it follows
the baseline, fades over several frames, does not keep coming back, and is no shift of the picture.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import ndimage

from ..frames import spoiled_frames
from ..misfires import weak_shots

_THUMBNAIL = 64
"""Frames are compared at no more than this many pixels a side."""
_RUN = 500
"""Frames that are compared at a time, which bounds the memory."""
_AROUND = 5
"""Frames to either side of a frame, whose median it is compared with."""
_STANDS_OUT = 2.0
"""A spoiled frame differs from that by at least this many times the power of the noise."""
_AT_REST = 3
"""Frames to either side of a disturbance that show the picture without it."""
_LINGERS = 0.15
"""A disturbance of one frame lasts if a neighbouring frame shows this share of it."""
_ALIKE = 0.5
"""Two disturbances are of one kind if they correlate by this much."""
_MOST_BOLUSES = 2
"""More disturbances of one kind are breaths."""
_WIDE, _FINE = 4.0, 1.0
"""Blurs, in a thumbnail's pixels. The wide one shows a shift that is larger than the detail."""
_ROUNDS = 3
"""Of fitting a shift, at each blur."""
_SUSPECT = 0.3
"""A shift is searched for if a first, linear fit explains this share of a difference's power."""
_EXPLAINED = 0.75
"""A difference is a shift if undoing that takes away this share of its power."""
_ABOVE_NOISE = 10.0
"""And if that is this many times the power by which frames at rest differ."""
_LEAST_SHIFT = 0.5
"""In the image's pixels. A lasting shift by less is left to count as drift."""


def thumbnails(frames: np.ndarray) -> np.ndarray:
    """Small pictures of ``(frame, [z,] y, x)``. A volume is seen along z."""
    values = np.nan_to_num(np.asarray(frames, np.float32), posinf=0, neginf=0)
    values = values.mean(1) if values.ndim == 4 else values
    step = _reduction(values.shape)
    for axis in (1, 2):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], step), axis)
    return values


def _reduction(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape[-2:]) / _THUMBNAIL)


def moved_frames(
    read: Callable[[slice], np.ndarray],
    times: np.ndarray,
    baseline_s: tuple[float, float],
    shape: tuple[int, ...],
    shows_shots: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Which frames a breath or a twitch spoiled, and which lie shifted from the baseline's place.

    `read` gives the `thumbnails` of some frames, whose own pixels have this `shape`. If their
    brightness `shows_shots`, a weak one spoils its frame too.
    """
    in_baseline = np.flatnonzero((times >= baseline_s[0]) & (times <= baseline_s[1]))[-_RUN:]
    at_rest = read(slice(in_baseline[0], in_baseline[-1] + 1))
    spoiled, shifted = np.zeros((2, len(times)), bool)
    for run in np.array_split(np.arange(len(times)), math.ceil(len(times) / _RUN)):
        pictures = read(slice(run[0], run[-1] + 1))
        spoiled[run] = _disturbed(pictures, times[run] <= baseline_s[1])
        if shows_shots:
            spoiled[run] |= weak_shots(pictures.std((1, 2)))
        shifted[run] = _shifts(pictures, at_rest) * _reduction(shape) >= _LEAST_SHIFT
    return spoiled, shifted & ~spoiled


def _disturbed(pictures: np.ndarray, is_before: np.ndarray) -> np.ndarray:
    """`spoiled_frames`, less those that only show a quick response."""
    spoiled = spoiled_frames(xr.DataArray(pictures, dims=("frame", "y", "x"))).values.copy()
    # Before a dye arrives, its map is only noise, and so is like no other frame.
    noise = np.median(np.square(np.diff(pictures, axis=0)).sum((1, 2))) / 2 if spoiled.any() else 0
    for frame in np.flatnonzero(spoiled):
        usual = np.median(pictures[max(frame - _AROUND, 0) : frame + _AROUND + 1], 0)
        spoiled[frame] = np.square(pictures[frame] - usual).sum() > _STANDS_OUT * noise
    episodes = [found for (found,) in ndimage.find_objects(ndimage.label(spoiled)[0])]
    if not episodes or spoiled.all():
        return spoiled
    still, at_rest, patterns = np.flatnonzero(~spoiled), [], []
    for episode in episodes:
        nearest = np.searchsorted(still, episode.start)
        beside = still[max(nearest - _AT_REST, 0) : nearest + _AT_REST]
        at_rest.append(pictures[beside])
        patterns.append((pictures[episode].mean(0) - np.median(at_rest[-1], 0)).ravel())
    lengths = np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), np.finfo("f").tiny)
    directions = np.array(patterns) / lengths
    of_its_kind = (directions @ directions.T > _ALIKE).sum(1)
    for number, episode in enumerate(episodes):
        if is_before[episode.start] or not 0 < of_its_kind[number] <= _MOST_BOLUSES:
            continue
        around = pictures[max(episode.start - 1, 0) : episode.stop + 1]
        around = around - np.median(at_rest[number], 0)
        shown = around.reshape(len(around), -1) @ directions[number]
        lasts = np.count_nonzero(shown > _LINGERS * lengths[number]) > 1
        if lasts and not _shifts(pictures[episode], at_rest[number]).any():
            spoiled[episode] = False
    return spoiled


def _shifts(pictures: np.ndarray, at_rest: np.ndarray) -> np.ndarray:
    """How far each picture lies from some at rest, in pixels; 0 if it differs in another way."""
    found = np.zeros(len(pictures))
    if min(pictures.shape[1:]) < 2:
        return found
    is_suspect, references, noises = np.zeros(len(pictures), bool), {}, {}
    for blur in (_WIDE, _FINE):
        still = ndimage.gaussian_filter(at_rest, blur, axes=(1, 2))
        references[blur] = reference = np.median(still, 0)
        noises[blur] = np.median([_fit_shift(one, reference).power for one in still])
        for number, picture in enumerate(ndimage.gaussian_filter(pictures, blur, axes=(1, 2))):
            fit = _fit_shift(picture, reference)
            least = max(_SUSPECT * fit.power, _ABOVE_NOISE * noises[blur])
            is_suspect[number] |= fit.explained > least
    for number in np.flatnonzero(is_suspect).tolist():
        found[number] = _true_shift(pictures[number], references, noises[_FINE])
    return found


def _true_shift(picture: np.ndarray, references: dict[float, np.ndarray], noise: float) -> float:
    """0 unless the fine detail has moved too. Blurred, a side that brightens looks like a shift."""
    shift = np.zeros(2)
    for blur, reference in references.items():
        blurred = ndimage.gaussian_filter(picture, blur)
        for _ in range(_ROUNDS):
            fit = _fit_shift(ndimage.shift(blurred, shift, order=1, mode="nearest"), reference)
            shift += fit.shift
    before, after = _fit_shift(blurred, reference).power - noise, fit.power - noise
    return float(np.hypot(*shift)) if after < (1 - _EXPLAINED) * before else 0.0


class _Fit(NamedTuple):
    shift: np.ndarray
    """What would move a picture onto its reference, if it is small."""
    power: float
    """Of their difference."""
    explained: float


def _fit_shift(picture: np.ndarray, reference: np.ndarray) -> _Fit:
    # The brightness is matched first, since a change of it is no movement.
    brightness = np.vdot(picture, reference) / (np.vdot(reference, reference) or 1)
    if brightness > 0:
        picture = picture / brightness
    difference = (picture - reference).ravel()
    slopes = np.reshape(np.gradient((picture + reference) / 2), (2, -1))
    shift, *_ = np.linalg.lstsq(slopes @ slopes.T, slopes @ difference)
    return _Fit(shift, float(difference @ difference), float(shift @ slopes @ difference))
