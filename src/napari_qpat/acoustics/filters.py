"""Gains at each frequency, and the resampling of traces that comes free with applying them."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from ..data.grid import Grid
from ..data.probe import Probe
from ..errors import InputError
from ..settings.reconstruction import SignalSettings
from .engines.choice import Array, Engine
from .geometry import TimeAxis

HILBERT = -1j
"""The gain that gives the imaginary part of the analytic signal."""
_WEAKEST_RESPONSE = 0.1
"""Frequencies that a measured response passes at under this share of its peak are not restored."""
_DRIFT_MHZ = 0.03
"""A real amplifier drifts after the laser's flash, which would lift the whole image."""
_LOW_STOP, _HIGH_STOP = 0.5, 1.25
"""Where a band's gain reaches 0, as multiples of its ends. A sharp edge would ring."""
_RESOLVED, _UNRESOLVED = 0.8, 1.3
"""The ends of a grid's roll-off, as multiples of its Nyquist frequency; empirical."""


def padded_length(samples: int) -> int:
    """A quick length for an FFT, with a sixteenth added so that a filter's tail does not wrap."""
    return next_fast_len(samples + samples // 16, real=True)


def raised_cosine(frequency: np.ndarray, passband: float, stopband: float) -> np.ndarray:
    """A raised cosine that is 1 on one side of `passband` and 0 beyond `stopband`."""
    transition = np.clip((frequency - passband) / (stopband - passband), 0, 1)
    return 0.5 + 0.5 * np.cos(np.pi * transition)


def band_pass(frequency: np.ndarray, settings: SignalSettings, rate_mhz: float) -> np.ndarray:
    """Zero-phase gain: 1 within the band, and 0 under half its low end or over 1.25 its high."""
    gain = np.ones_like(frequency)
    if low := settings.low_mhz:
        if low >= rate_mhz / 2:
            raise InputError(
                f"low_mhz is {low:g} and the scan holds nothing above {rate_mhz / 2:g} MHz; "
                "lower it."
            )
        gain *= raised_cosine(frequency, low, _LOW_STOP * low)
    if high := settings.high_mhz:
        gain *= raised_cosine(frequency, high, _HIGH_STOP * high)
    return gain


def anti_aliasing(frequency: np.ndarray, mm_per_us: float, grid: Grid) -> np.ndarray:
    """1 for waves that the grid resolves, and 0 where single pixels would be heard."""
    nyquist = mm_per_us / grid.spacing_mm / 2
    return raised_cosine(frequency, _RESOLVED * nyquist, _UNRESOLVED * nyquist)


def backprojection_filter(frequency: np.ndarray, probe: Probe) -> np.ndarray:
    """The filter of filtered backprojection, with a measured response divided out.

    A signal is the time derivative of the pressure summed over an arc, so the ramp filter of
    tomography reduces to a Hilbert transform.
    """
    return HILBERT * (frequency > 0) * deconvolution(frequency, probe)


def deconvolution(frequency: np.ndarray, probe: Probe) -> np.ndarray:
    """Divides out a measured response, and removes the drift that this would lift."""
    if probe.impulse_response is None:
        return np.ones_like(frequency)
    response = probe.response(frequency)
    power = abs(response) ** 2
    gain = raised_cosine(frequency, _DRIFT_MHZ, _LOW_STOP * _DRIFT_MHZ)
    return gain * response.conj() / (power + _WEAKEST_RESPONSE**2 * power.max())


@dataclass(frozen=True)
class Resampling:
    """From a recording's time axis to the one that the rays use, by way of the spectrum."""

    recorded: TimeAxis
    length: int
    """The recording's length once padded, so that its end does not wrap onto its start."""
    resampled_length: int
    """The number of samples that take the place of `length`."""

    @classmethod
    def by(cls, factor: float, recorded: TimeAxis) -> "Resampling":
        """Raise the rate by about `factor`."""
        length = padded_length(recorded.samples)
        return cls(recorded, length, next_fast_len(max(round(factor * length), 2), real=True))

    @property
    def time_axis(self) -> TimeAxis:
        """The time axis after resampling."""
        factor, recorded = self.resampled_length / self.length, self.recorded
        return TimeAxis(
            recorded.rate_mhz * factor, recorded.start_us, int(recorded.samples * factor)
        )

    @property
    def frequency(self) -> np.ndarray:
        """The frequencies of the padded recording's spectrum, in MHz."""
        return np.fft.rfftfreq(self.length, 1 / self.recorded.rate_mhz)

    def windows(self, engine: Engine, traces: Array, gain: np.ndarray) -> Array:
        """Filter whole traces, and return the rays' window of them on the new time axis."""
        return self.filtered_windows(engine, traces, self.on_device(engine, gain))

    def on_device(self, engine: Engine, gain: np.ndarray) -> Array:
        """A gain at each `frequency`, made ready for many calls of `filtered_windows`."""
        # Waves that the new time axis cannot hold are left out.
        held = gain[..., : self.resampled_length // 2 + 1]
        return engine.put((held * self.resampled_length / self.length).astype(np.complex64))

    def filtered_windows(self, engine: Engine, traces: Array, gain: Array) -> Array:
        """`windows`, with a gain that is `on_device`."""
        spectra = engine.rfft(traces, self.length)[..., : self.resampled_length // 2 + 1]
        filtered = engine.irfft(spectra * gain, self.resampled_length)
        recorded = filtered[..., : self.time_axis.samples]
        return cut_window(engine, recorded, engine.rays.offset, engine.rays.window)


def interpolation_correction(frequency: np.ndarray, rate_mhz: float) -> np.ndarray:
    """Makes up for what linear interpolation between samples takes from high frequencies."""
    return np.sinc(np.minimum(frequency / rate_mhz, 0.5)) ** -2


def cut_window(engine: Engine, traces: Array, start: int, count: int) -> Array:
    """Samples `start` to `start + count` of each trace, with zeros where there are none."""
    result = engine.zeros(*traces.shape[:-1], count)
    low, high = max(start, 0), min(start + count, traces.shape[-1])
    if low < high:
        result[..., low - start : high - start] = traces[..., low:high]
    return result
