"""A probe's impulse response, from a scan of one point source."""

from dataclasses import replace

import numpy as np

from ..data.grid import Grid
from ..data.probe import Probe
from ..data.scan import Scan
from ..errors import InputError
from ..settings.reconstruction import SignalSettings
from .filters import raised_cosine
from .methods.das import das
from .signals import PreprocessedSignals

_TAPS = 128
_LEAST_AGREEMENT = 0.3
"""The share of the traces' energy that their common waveform must explain."""


def estimate_response(scan: Scan, grid: Grid | None = None) -> Probe:
    """Return the scan's probe with its impulse response measured.

    The scan is of a single source, much smaller than a wavelength, within `grid`. All its pulses
    are averaged. Traces are aligned on the source and averaged too, and the time derivative that
    the wave itself brings is divided out. The response has a peak gain of 1.
    """
    pulses = PreprocessedSignals(scan, SignalSettings())
    traces = np.mean([pulses.read(range(n, n + 1))[:, 0] for n in range(len(pulses))], 0)
    mean = Scan(traces, scan.probe, scan.sampling_rate_mhz, scan.speed_of_sound, scan.start_us)
    grid = grid or scan.suggested_grid()
    for _ in range(2):
        image = das(mean, grid, "envelope")
        row, column = np.unravel_index(image.values.argmax(), image.shape)
        x, y, reach = grid.x[column], grid.y[row], 2 * grid.spacing_mm
        grid = Grid((x - reach, x + reach), (y - reach, y + reach), max(grid.spacing_mm / 16, 1e-4))
    rays = complex(x, y) - scan.probe.positions
    facing = (rays / scan.probe.normals).real / abs(rays)
    used = facing >= np.median(facing)  # directivity colours the rest
    delays = (1000 * abs(rays[used]) / scan.speed_of_sound - scan.start_us) * scan.sampling_rate_mhz
    length = scan.samples + 2 * _TAPS
    shift = np.exp(2j * np.pi * np.outer(delays - _TAPS // 2, np.fft.rfftfreq(length)))
    aligned = np.fft.irfft(np.fft.rfft(traces[used], length) * shift, length)[:, :_TAPS]
    aligned *= raised_cosine(abs(np.arange(_TAPS) - _TAPS // 2), _TAPS / 4, _TAPS / 2)
    wave = aligned.mean(0)
    if np.sum(wave**2) <= _LEAST_AGREEMENT * np.mean(np.sum(aligned**2, 1)):
        raise InputError(
            f"The traces of {scan.source or 'the scan'} share no single pulse; give a scan of one "
            "point source, at its true speed of sound."
        )
    spectrum, frequency = np.fft.rfft(np.fft.ifftshift(wave)), np.fft.rfftfreq(_TAPS)
    lowest = frequency[abs(spectrum).argmax()] / 10
    response = spectrum * -1j * frequency / (frequency**2 + lowest**2 + 1e-12)
    taps = np.fft.fftshift(np.fft.irfft(response / abs(response).max()))
    return replace(scan.probe, impulse_response=taps, response_rate_mhz=scan.sampling_rate_mhz)
