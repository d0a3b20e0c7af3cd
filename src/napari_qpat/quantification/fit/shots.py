"""What neighbouring elements hear in common, which tells dead channels and weak laser shots."""

import numpy as np
import scipy.fft
from scipy import ndimage

_SHARED_MHZ = (0.2, 0.9)
"""Neighbouring elements hear much the same in this band."""
_WEAKEST_CHANNEL, _NEIGHBOURS = 0.35, 9
"""A channel is dead below this share of the gain of so many round it, or of them all."""


def hearing_channels(traces: np.ndarray, rate_mhz: float) -> np.ndarray:
    """Which traces follow their neighbours'. A dead one may still hold strong noise and drift."""
    products, powers = _with_neighbours(traces, rate_mhz)
    gains = products / np.maximum(powers, np.finfo(np.float32).tiny)
    usual = np.maximum(ndimage.median_filter(gains, _NEIGHBOURS, mode="mirror"), np.median(gains))
    return gains > _WEAKEST_CHANNEL * usual


def strengths(traces: np.ndarray, rate_mhz: float) -> np.ndarray:
    """How much sound each ``(..., element, sample)`` pulse holds, without its noise."""
    return np.sqrt(_with_neighbours(traces, rate_mhz)[0].mean(axis=-1, dtype=float).clip(0))


def _with_neighbours(traces: np.ndarray, rate_mhz: float) -> tuple[np.ndarray, np.ndarray]:
    """Each trace's product with the sum of the two beside it, and that sum's square."""
    length = scipy.fft.next_fast_len(traces.shape[-1], real=True)
    spectra = scipy.fft.rfft(np.diff(traces).astype(np.float32, copy=False), length)
    spectra = spectra[
        ..., slice(*np.searchsorted(np.fft.rfftfreq(length, 1 / rate_mhz), _SHARED_MHZ))
    ]
    count = spectra.shape[-2]
    beside = spectra[..., np.r_[1, : count - 1], :] + spectra[..., np.r_[1:count, count - 2], :]
    return np.sum(spectra * beside.conj(), axis=-1).real, np.sum(abs(beside) ** 2, axis=-1)
