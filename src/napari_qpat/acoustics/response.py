"""A probe's impulse response, from a scan of one point source."""

from dataclasses import replace

import numpy as np

from ..data.grid import FINEST_SPACING_MM, Grid
from ..data.probe import Probe
from ..data.scan import Scan
from ..errors import InputError
from ..settings.reconstruction import SignalSettings
from .filters import raised_cosine
from .methods.das import das
from .methods.stack import given_or_suggested_grid
from .signals import PreprocessedSignals

_TAPS = 128
"""The length of the response, in samples."""
_LEAST_AGREEMENT = 0.3
"""The share of the traces' energy that their common waveform must explain."""
_ZOOM_PIXELS, _ZOOM = 2, 16
"""The source is sought again this far around its pixel, in pixels this many times finer."""
_INTEGRATION_DIVISOR = 10
"""Integration stops at the peak frequency over this, where it would amplify noise; empirical."""
_LEAST_DIVISOR = 1e-12
"""Keeps the frequency zero from being divided by zero."""


def estimate_response(scan: Scan, grid: Grid | None = None) -> Probe:
    """Measure a probe's impulse response from a scan of one point source.

    The traces are aligned on the source and averaged, and the time derivative that the wave
    itself brings is divided out. A scan whose traces share no single pulse is refused.

    Parameters
    ----------
    scan
        Of a single source, much smaller than a wavelength, at its true speed of sound. All its
        frames and wavelengths are averaged.
    grid
        Where to look for the source, in mm. By default, `Scan.suggested_grid`.

    Returns
    -------
    Probe
        The scan's probe, with an `impulse_response` of 128 samples at the scan's sampling rate
        and a peak gain of 1.

    Examples
    --------
    A point source, heard by elements of 5 MHz:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.arc(64, radius_mm=15)
    >>> time_us = np.arange(600) / 40 - np.hypot(probe.x_mm - 2, probe.y_mm - 1)[:, None] / 1.5
    >>> heard = np.exp(-((time_us / 0.2) ** 2)) * np.cos(2 * np.pi * 5 * time_us)
    >>> scan = qpat.Scan(np.gradient(heard, axis=1), probe, sampling_rate_mhz=40)
    >>> measured = qpat.estimate_response(scan)
    >>> frequency_mhz = np.arange(1, 10)
    >>> int(frequency_mhz[abs(measured.response(frequency_mhz)).argmax()])
    5
    """
    signals = PreprocessedSignals(scan, SignalSettings())
    traces = np.mean([signals.read_one(pulse) for pulse in range(len(signals))], axis=0)
    mean = Scan(traces, scan.probe, scan.sampling_rate_mhz, scan.speed_of_sound, scan.start_us)
    aligned = _aligned_traces(mean, _find_source(mean, given_or_suggested_grid(scan, grid)))
    wave = aligned.mean(axis=0)
    if np.sum(wave**2) <= _LEAST_AGREEMENT * np.mean(np.sum(aligned**2, axis=1)):
        raise InputError(
            f"The traces of {scan.source or 'the scan'} share no single pulse; give a scan of one "
            "point source, at its true speed of sound."
        )
    response = _integrated(wave)
    return replace(scan.probe, impulse_response=response, response_rate_mhz=scan.sampling_rate_mhz)


def _find_source(scan: Scan, grid: Grid) -> np.ndarray:
    """The (x, y, z) of the envelope's peak in mm, to a small part of a pixel."""
    x, y = _brightest_pixel(scan, grid)
    reach = _ZOOM_PIXELS * grid.spacing_mm
    spacing = max(grid.spacing_mm / _ZOOM, FINEST_SPACING_MM)
    x, y = _brightest_pixel(scan, Grid((x - reach, x + reach), (y - reach, y + reach), spacing))
    return np.array([x, y, 0])


def _brightest_pixel(scan: Scan, grid: Grid) -> tuple[float, float]:
    envelope = das(scan, grid, "envelope").values
    row, column = np.unravel_index(envelope.argmax(), envelope.shape)
    return grid.x[column], grid.y[row]


def _aligned_traces(scan: Scan, source_mm: np.ndarray) -> np.ndarray:
    """Tapered traces with the source's arrival in their middle.

    Only the half of the elements that face the source best are used: directivity filters the rest.
    """
    rays = source_mm - scan.probe.positions_mm
    distance_mm = np.linalg.norm(rays, axis=1)
    cosine = np.sum(rays * scan.probe.directions, axis=1) / distance_mm
    used = cosine >= np.median(cosine)
    arrival_us = 1000 * distance_mm[used] / scan.speed_of_sound
    delays = (arrival_us - scan.start_us) * scan.sampling_rate_mhz
    length, middle = scan.samples + 2 * _TAPS, _TAPS // 2
    shift = np.exp(2j * np.pi * np.outer(delays - middle, np.fft.rfftfreq(length)))
    aligned = np.fft.irfft(np.fft.rfft(scan.pulse(0, 0)[used], length) * shift, length)[:, :_TAPS]
    return aligned * raised_cosine(abs(np.arange(_TAPS) - middle), middle / 2, middle)


def _integrated(wave: np.ndarray) -> np.ndarray:
    """The time integral of a centred waveform, with a peak gain of 1."""
    spectrum, frequency = np.fft.rfft(np.fft.ifftshift(wave)), np.fft.rfftfreq(_TAPS)
    lowest = frequency[abs(spectrum).argmax()] / _INTEGRATION_DIVISOR
    integral = spectrum * -1j * frequency / (frequency**2 + lowest**2 + _LEAST_DIVISOR)
    return np.fft.fftshift(np.fft.irfft(integral / abs(integral).max()))
