"""What a scan's own spectrum tells of its noise, and of what its probe hears.

A data sheet gives the band between the points of half amplitude. A Gaussian through those says
that a 5 MHz probe hears a five-hundredth at 0.5 MHz, where a real one may hear half.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from ..data.probe import Probe

_NOISE_PERCENTILE = 20
"""The noise floor is this percentile of the power spectrum, whose weakest part holds no signal."""
_SMOOTHING_PARTS = 200
"""The power spectrum is smoothed by a Gaussian of one such part of its length; empirical."""
_ABOVE_NOISE = 2
"""Only power beyond this many times the noise floor counts as heard."""
_EDGE_SLOPE = 0.5
"""The sound of a uniform body with a sharp outline weakens as this power of the frequency."""
_CONTRADICTED = 8
"""Signals contradict a band where they are this many times as strong as it allows."""
_FULLY_HEARD = 0.4
"""A gain that is at least this is taken as 1. Too low a gain would inflate an image; too high a
one leaves it as backprojection has it."""


@dataclass(frozen=True)
class PowerSpectrum:
    """The mean power of some traces at each frequency, smoothed, and that of their noise."""

    frequency_mhz: np.ndarray
    power: np.ndarray
    noise_power: float
    """The variance of one sample's noise."""
    rate_mhz: float
    highest_mhz: float
    """Above this the traces were interpolated, and hold neither sound nor noise."""

    @classmethod
    def measure(
        cls, traces: np.ndarray, rate_mhz: float, highest_mhz: float | None = None
    ) -> "PowerSpectrum":
        """From ``(pulse, element, sample)`` traces."""
        samples = traces.shape[-1]
        taper = np.hanning(samples + 2)[1:-1].astype(np.float32)
        power = (abs(fft.rfft(traces * taper)) ** 2).mean((0, 1)) / (taper**2).sum()
        smoothed = ndimage.gaussian_filter1d(power, len(power) / _SMOOTHING_PARTS)
        frequency, highest_mhz = np.fft.rfftfreq(samples, 1 / rate_mhz), highest_mhz or rate_mhz / 2
        recorded = power[: round(len(power) * 2 * highest_mhz / rate_mhz)]
        noise_power = float(np.percentile(recorded, _NOISE_PERCENTILE))
        return cls(frequency, smoothed, noise_power, rate_mhz, highest_mhz)


def widen_nominal_band(probe: Probe, spectrum: PowerSpectrum) -> Probe:
    """The probe, hearing as far below its nominal band as its signals show that it does.

    It is returned as it is if its response was measured, or if the signals agree with its band.
    """
    centre_mhz, frequency = probe.center_frequency_mhz, spectrum.frequency_mhz
    if probe.impulse_response is not None or not (centre_mhz and probe.bandwidth):
        return probe
    nominal = abs(probe.response(frequency))
    in_band = (nominal >= 0.5) & (frequency > 0) & (spectrum.power > 0)
    if in_band.sum() < 2:
        return probe
    # Within the band the data sheet holds, so there the sample's own spectrum can be read.
    log_sound = np.log(np.sqrt(spectrum.power[in_band]) / nominal[in_band])
    log_frequency = np.log(frequency[in_band])
    slope_in_band = -np.polyfit(log_frequency, log_sound, 1)[0]
    heard = np.sqrt(np.maximum(spectrum.power - _ABOVE_NOISE * spectrum.noise_power, 0))
    is_below = frequency < centre_mhz

    def least_gain(slope: float) -> np.ndarray:
        """What the probe must hear, if the sound grows no faster than this toward the low end."""
        relative_frequency = np.minimum(frequency, centre_mhz) / np.exp(log_frequency.mean())
        return is_below * heard / np.exp(log_sound.mean()) * relative_frequency**slope

    # A smooth sample's sound falls steeply, and is no evidence against the band.
    if not np.any(least_gain(max(slope_in_band, _EDGE_SLOPE)) > _CONTRADICTED * nominal):
        return probe
    # A response does not fall on the way up to its band. A sample's spectrum has dips.
    gain = np.maximum.accumulate(np.minimum(least_gain(_EDGE_SLOPE) / _FULLY_HEARD, 1))
    gain = np.where(is_below, np.maximum(gain, nominal), nominal)
    samples = round(spectrum.rate_mhz / frequency[1])
    response = np.fft.fftshift(np.fft.irfft(gain, samples))
    return replace(probe, impulse_response=response, response_rate_mhz=spectrum.rate_mhz)
