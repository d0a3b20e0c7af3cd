"""One pulse's raw signals, for looking at: traces, spectra, and the channels that are faulty."""

from dataclasses import dataclass

import numpy as np

from ..data.arrivals import FLASH_US
from ..data.recording import find_recording
from ..data.scan import Scan
from ..errors import whole_in_range

_DEAD_SHARE, _NEIGHBOURS = 0.1, 9
"""A channel is dead below this share of the median amplitude of so many elements around it."""
_CLIPPED_SAMPLES = 3
"""So many samples on a trace's extreme, two of them in a row, are taken for clipping."""
_DISPLAY_PERCENTILE = 99.5
_FLOOR_DB = -100.0
"""Where a spectrum is cut off, since zero has no logarithm."""


@dataclass(frozen=True)
class Channels:
    """The signals of one pulse. Channels are counted from 0."""

    traces: np.ndarray
    """``(element, sample)``, without offset or time gain; 0 where no finite sample was recorded."""
    times_us: np.ndarray
    dead: np.ndarray
    clipped: np.ndarray
    not_finite: np.ndarray

    @property
    def faulty(self) -> np.ndarray:
        """The channels that are best left out."""
        return np.union1d(self.dead, self.clipped)

    @property
    def limit(self) -> float:
        """An amplitude for display, which a few large samples do not set."""
        return float(
            np.percentile(abs(self.traces), _DISPLAY_PERCENTILE) or abs(self.traces).max() or 1
        )

    def spectrum(self, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies in MHz, and one channel's amplitude after the flash, in dB from its peak."""
        trace = _after_flash(self.traces, self.times_us)[channel]
        step = self.times_us[1] - self.times_us[0]
        amplitude = abs(np.fft.rfft(trace - trace.mean()))
        share = np.maximum(amplitude / (amplitude.max() or 1), 10 ** (_FLOOR_DB / 20))
        return np.fft.rfftfreq(len(trace), step), 20 * np.log10(share)

    def faults(self) -> str:
        """The faulty channels in words; empty if there are none."""
        kinds = {"Dead": self.dead, "Clipped": self.clipped, "Not finite": self.not_finite}
        return " ".join(
            f"{kind}: {in_ranges(found)}." for kind, found in kinds.items() if len(found)
        )


def in_ranges(numbers: np.ndarray) -> str:
    """Rising numbers as ``0, 7-9``, which is how `excluded` takes them."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if len(numbers) else []
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def channels(scan: Scan, frame: int = 0, wavelength: int = 0) -> Channels:
    """Read one pulse, and find its dead and clipped channels."""
    frame = whole_in_range("frame", frame, 0, scan.frames - 1)
    wavelength = whole_in_range("wavelength", wavelength, 0, scan.wavelengths - 1)
    raw = scan.pulse(frame, wavelength)
    sound = find_recording(scan).traces(raw, scan.time_gain)
    traces = _centred(sound.values)
    times = scan.start_us + np.arange(scan.samples) / scan.sampling_rate_mhz
    # A converter clips what it is given, whatever the gain was.
    recorded = slice(sound.first.max(), max(sound.stop.min(), sound.first.max() + 2))
    converted = _centred(raw[:, recorded])
    return Channels(
        traces=traces,
        times_us=times,
        dead=_dead(_after_flash(traces, times), scan.probe.positions_mm),
        clipped=_clipped(_after_flash(converted, times[recorded])),
        not_finite=np.flatnonzero(~np.isfinite(sound.values).all(axis=1)),
    )


def _centred(values: np.ndarray) -> np.ndarray:
    """Traces less their mean, with 0 for samples that are not finite."""
    is_finite = np.isfinite(values)
    traces = np.where(is_finite, values, 0).astype(np.result_type(values, np.float32), copy=False)
    counts = np.maximum(is_finite.sum(axis=1, keepdims=True), 1)
    traces -= traces.sum(axis=1, keepdims=True, dtype=float) / counts
    traces *= is_finite
    return traces


def _after_flash(traces: np.ndarray, times_us: np.ndarray) -> np.ndarray:
    return traces[:, min(np.searchsorted(times_us, FLASH_US), len(times_us) // 2) :]


def _dead(traces: np.ndarray, positions_mm: np.ndarray) -> np.ndarray:
    """Neighbours are found by place, since amplitude varies along a probe."""
    from scipy.spatial import KDTree

    amplitude = traces.std(axis=1)
    ranks = np.arange(min(_NEIGHBOURS, len(traces))) + 1
    usual = np.median(amplitude[KDTree(positions_mm).query(positions_mm, ranks)[1]], axis=1)
    constant = np.ptp(traces, axis=1) == 0
    return np.flatnonzero(constant | (amplitude < _DEAD_SHARE * usual))


def _clipped(traces: np.ndarray) -> np.ndarray:
    """A clipped trace rests on its extreme, which is near the largest of the whole pulse."""
    traces = traces - np.median(traces, axis=1, keepdims=True)
    clipped = np.zeros(len(traces), bool)
    for signed in (traces, -traces):
        rail = signed.max(axis=1, keepdims=True)
        on_rail = (signed == rail) & (rail > abs(traces).max() / 2)
        in_a_row = (on_rail[:, 1:] & on_rail[:, :-1]).any(axis=1)
        clipped |= in_a_row & (on_rail.sum(axis=1) >= _CLIPPED_SAMPLES)
    return np.flatnonzero(clipped)
