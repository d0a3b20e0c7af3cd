"""When sound arrives along a probe, told from noise, the laser's flash and clutter.

Lengths scale with the probe's size. The constants are empirical.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .scan import Scan

FLASH_US = 2.0
"""The laser's own pick-up saturates most amplifiers for about this long."""
_CELL = 1 / 400
"""Of the probe's size: the length of the cells into which a trace's samples are summed."""
_CELLS_PER_WAVELENGTH = 3
"""At least, at the probe's central frequency."""
_SLOPE_CELLS = 4
"""The slope of a trace is taken over this many cells. It is free of offset and drift."""
_LISTENER_PITCH = 0.06
"""Of the probe's size: the distance between the places at which arrivals are noted."""
_BEAM_WIDTH = 0.035
"""Of the probe's size: the standard deviation of the weights that sum neighbouring elements."""
_FAINT = 0.1
"""Sound under this share of the sample's strongest is from a holder, a membrane or an echo."""
_QUIET_PERCENTILE = 25
"""This percentile of all cells measures the background."""
_ABOVE_QUIET_IN_BEAM, _ABOVE_QUIET_ALONE = 14, 22
"""How many times the background a sound must be. One element alone also hears oblique clutter."""
_QUIET_CELLS, _NOISE_SPREAD = 12, 2
"""The flash is over once so many cells in a row stay within this multiple of the noise."""
_LONGEST_FLASH = 0.5
"""Of the probe's size: how far sound has come when the longest flash is taken to be over."""
_NOISY_CHANNEL = 5
"""A channel with this many times the median amplitude is faulty."""


def flash_samples(scan: "Scan") -> int:
    """How many of a trace's first samples hold the laser's pick-up."""
    return max(int((FLASH_US - scan.start_us) * scan.sampling_rate_mhz), 0)


@dataclass(frozen=True)
class Arrivals:
    """How loud it is at some places along the probe, over the distance that sound has come.

    Loudness is ``(listener, distance)``, the greatest of any pulse. 1 is just heard.
    """

    listeners_mm: np.ndarray
    """The (x, y) of each place; for a 3-D array, (x, y, z)."""
    distance_mm: np.ndarray
    head_on: np.ndarray
    """The loudness of neighbouring elements together, which hear only what they face."""
    loudness: np.ndarray
    """The greater of that and the loudness of one element, which hears in all directions."""


def find_arrivals(
    scan: "Scan",
    pulses: Iterable[np.ndarray],
    size_mm: float,
    after_mm: float,
    places_mm: np.ndarray | None = None,
) -> Arrivals | None:
    """The arrivals of these pulses from beyond `after_mm`; None if too little was recorded.

    `size_mm` is the radius of a concave array, or the length of any other. `places_mm` are those
    of the pulses' traces, if they are not all of a 2-D probe's.
    """
    mm_per_us = scan.speed_of_sound / 1000
    mm_per_sample = mm_per_us / scan.sampling_rate_mhz
    cell_mm = _CELL * size_mm
    if scan.probe.center_frequency_mhz:
        cell_mm = min(cell_mm, mm_per_us / scan.probe.center_frequency_mhz / _CELLS_PER_WAVELENGTH)
    per_cell = max(round(cell_mm / mm_per_sample), 1)
    start_mm = scan.start_us * mm_per_us
    first = max(int((max(after_mm, FLASH_US * mm_per_us) - start_mm) / mm_per_sample), 0)
    cells = (scan.samples - first) // per_cell
    if cells < 2 * _SLOPE_CELLS:
        return None
    middles = first + per_cell * (np.arange(cells - _SLOPE_CELLS + 1) + _SLOPE_CELLS / 2)

    if places_mm is None:
        places_mm = scan.probe.positions_mm[:, :2]
    listeners, beams = _listeners(places_mm, _LISTENER_PITCH * size_mm, _BEAM_WIDTH * size_mm)
    alone, together = [], []
    for raw in pulses:
        slopes = _slopes(raw[:, first : first + cells * per_cell], per_cell)
        alone.append(abs(slopes[listeners]))
        together.append(abs(beams @ slopes))
    distance_mm = start_mm + middles * mm_per_sample
    flash = _flash_cells(np.max(alone, axis=0), distance_mm, size_mm) if first else 0
    head_on = _loudness([one[:, flash:] for one in together], _ABOVE_QUIET_IN_BEAM)
    single = _loudness([one[:, flash:] for one in alone], _ABOVE_QUIET_ALONE)
    return Arrivals(places_mm[listeners], distance_mm[flash:], head_on, np.maximum(head_on, single))


def _flash_cells(amplitude: np.ndarray, distance_mm: np.ndarray, size_mm: float) -> int:
    """For how many cells most channels still ring from the flash, when listening begins."""
    starts = np.arange(0, len(distance_mm), _QUIET_CELLS)
    levels = np.median(np.maximum.reduceat(amplitude, starts, axis=1), axis=0)
    is_late = distance_mm[starts] > _LONGEST_FLASH * size_mm
    if not is_late.any():
        return 0
    background = _NOISE_SPREAD * np.percentile(levels, _QUIET_PERCENTILE)
    is_quiet = levels <= max(background, _FAINT / 2 * levels[is_late].max())
    return int(starts[(is_quiet | is_late).argmax()])


def _listeners(
    places_mm: np.ndarray, pitch_mm: float, width_mm: float
) -> tuple[list[int], np.ndarray]:
    """Elements at least `pitch_mm` apart, and ``(listener, element)`` weights that sum to 1."""
    listeners, distances = [], []
    is_free = np.ones(len(places_mm), bool)
    while is_free.any():
        listeners.append(int(is_free.argmax()))
        distances.append(np.linalg.norm(places_mm - places_mm[listeners[-1]], axis=1))
        is_free &= distances[-1] >= pitch_mm
    widths = np.array(distances) / width_mm
    weights = np.where(widths < 3, np.exp(-0.5 * widths**2), 0).astype(np.float32)
    return listeners, weights / weights.sum(axis=1, keepdims=True)


def _slopes(raw: np.ndarray, per_cell: int) -> np.ndarray:
    """The rise of each trace from two cells to the next two. Bad samples and channels give 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        cells = raw[:, ::per_cell].astype(np.float32)
        for sample in range(1, per_cell):
            cells += raw[:, sample::per_cell]
        pairs = cells[:, :-1] + cells[:, 1:]
        slopes = pairs[:, 2:] - pairs[:, :-2]
    slopes[~np.isfinite(slopes)] = 0
    slopes[noisy_channels(slopes)] = 0
    return slopes


def noisy_channels(traces: np.ndarray) -> np.ndarray:
    """Whether each of these traces, which have no offset, is far stronger than most."""
    amplitude = abs(traces).mean(axis=1)
    return amplitude > _NOISY_CHANNEL * (np.median(amplitude) or np.inf)


def _loudness(pulses: list[np.ndarray], above_quiet: float) -> np.ndarray:
    """The greatest amplitude of any pulse, over the least that counts as sound in that pulse."""
    peaks = [np.median(amplitude.max(axis=1)) for amplitude in pulses]
    loudness = np.zeros_like(pulses[0])
    for amplitude, peak in zip(pulses, peaks, strict=True):
        # Where the laser missed, or the sample is small, the clutter stays as it was.
        faint = _FAINT * max(peak, np.median(peaks))
        least = max(faint, above_quiet * np.percentile(amplitude[:, ::4], _QUIET_PERCENTILE))
        if least > 0:
            loudness = np.maximum(loudness, amplitude / least)
    return loudness
