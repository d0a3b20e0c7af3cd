"""What a probe's elements hear: a Gaussian band, or a measured impulse response."""

import numpy as np

_PADDING, _LEAST_LENGTH = 16, 4096
"""A measured response is padded, so that its spectrum is fine enough to interpolate linearly."""
_SEARCHED_POINTS = 500
"""A measured response is searched for its half-amplitude band at this many frequencies."""


def gaussian_gain(frequency_mhz: np.ndarray, center_mhz: float, bandwidth: float) -> np.ndarray:
    """The complex gain of a band with this full width at half amplitude, over its centre."""
    widths = (frequency_mhz / center_mhz - 1) / bandwidth
    return 0.5 ** (4 * widths**2) + 0j


def measured_gain(frequency_mhz: np.ndarray, response: np.ndarray, rate_mhz: float) -> np.ndarray:
    """The complex gain of an impulse response whose time zero is at sample ``len // 2``."""
    taps = len(response)
    length = 2 ** (max(_PADDING * taps, _LEAST_LENGTH) - 1).bit_length()  # the next power of two
    padded = np.roll(np.pad(response, (0, length - taps)), -(taps // 2))
    frequencies = np.fft.rfftfreq(length, 1 / rate_mhz)
    return np.interp(frequency_mhz, frequencies, np.fft.rfft(padded), right=0)


def measured_band(response: np.ndarray, rate_mhz: float) -> tuple[float, float]:
    """The centre in MHz of a response's band at half amplitude, and its width over that."""
    frequency = np.linspace(0, rate_mhz / 2, _SEARCHED_POINTS)
    gain = abs(measured_gain(frequency, response, rate_mhz))
    low, high = frequency[gain >= gain.max() / 2][[0, -1]]
    center = float(low + high) / 2
    return center, float(high - low) / center if center else 0.0
