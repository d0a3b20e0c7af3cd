"""Fourier reconstruction for linear arrays (Stolt's mapping)."""

from typing import Any

import numpy as np
import scipy.fft
import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...errors import InputError
from ...runtime.limits import require_memory
from ...runtime.threads import cores
from ...settings.reconstruction import SignalSettings
from ..filters import band_pass, to_pressure
from ..signals import PreprocessedSignals
from .stack import Solver, reconstruct_stack

_OVERSAMPLING = 4
"""Of the spectrum in time, which is interpolated."""


def fourier(
    scan: Scan, grid: Grid | None = None, *, lazy: int = False, **settings: Any
) -> xr.DataArray:
    """Estimate initial pressure from an evenly spaced linear array, through its spectrum.

    A plane wave (kx, ky) reaches the array at the frequency c·|k|, so the image's spectrum is a
    remapping of the signals'. Arguments are those of `das`, with the fields of `SignalSettings`.
    """
    return reconstruct_stack("fourier", _prepare, scan, grid, SignalSettings(**settings), lazy)


def _slots(pulses: PreprocessedSignals) -> tuple[np.ndarray, float]:
    """Each element's place in an evenly spaced row, which may have gaps, and the pitch."""
    probe, steps = pulses.probe, np.diff(np.sort(pulses.scan.probe.x_mm))
    pitch = float(steps.mean()) if steps.size else 0.0
    if not pitch or np.ptp(steps) > 0.02 * pitch or np.ptp(probe.y_mm) > 0.02 * pitch:
        raise InputError(
            f"Fourier reconstruction needs evenly spaced elements along x, which {probe} "
            "does not have; use das or fista."
        )
    return np.round((probe.x_mm - probe.x_mm.min()) / pitch).astype(int), pitch


def _prepare(pulses: PreprocessedSignals, grid: Grid) -> Solver:
    probe, clock, speed = pulses.probe, pulses.clock, pulses.scan.speed_of_sound / 1000
    slots, pitch = _slots(pulses)
    x, depth = grid.x - probe.x_mm.min(), abs(grid.y - probe.y_mm[0])
    # Both periods are long enough that nothing wraps into the grid.
    begin, end = (speed * (clock.start_us + n / clock.rate_mhz) for n in (0, clock.samples))
    width = max(abs(x).max(), abs(x - np.ptp(probe.x_mm)).max()) + end
    columns = scipy.fft.next_fast_len(int(width / pitch) + 1)
    length = scipy.fft.next_fast_len(_OVERSAMPLING * clock.samples, real=True)
    highest = min(clock.rate_mhz / 2 / speed, 1 / grid.spacing_mm)
    ky = np.arange(0, highest, 1 / (end + depth.max()))[1:, None]
    # Past the array's own Nyquist limit the spectrum repeats, as it does in DAS.
    order = np.arange(-(last := int(highest * columns * pitch)), last + 1)
    require_memory(64 * ky.size * order.size, "Fourier reconstruction", "use a smaller grid")
    kx = order / (columns * pitch)
    k = np.hypot(kx, ky)
    frequency = np.fft.rfftfreq(length, 1 / clock.rate_mhz)
    middle = (begin + end) / 2 / speed
    # With the recording's middle as its origin, the spectrum is smooth enough to interpolate.
    gain = to_pressure(frequency, probe) * band_pass(frequency, pulses.settings, clock.rate_mhz)
    gain = (gain * np.exp(2j * np.pi * frequency * (middle - clock.start_us))).astype(np.complex64)
    below, share = np.divmod(np.minimum(k, highest) * speed / frequency[1], 1)
    index = order % columns * len(frequency) + np.minimum(below, len(frequency) - 2).astype(int)
    # The stationary-phase form of a sum along spherical wave fronts, which matches `das`.
    weight = (k < highest) / np.sqrt(ky) * np.exp(1j * np.pi / 4 - 2j * np.pi * k * speed * middle)
    weight *= 2 * speed * ky[0] / (columns * pitch * clock.rate_mhz * len(probe))
    early, late = ((weight * part).astype(np.complex64) for part in (1 - share, share))
    down = (np.sqrt(depth)[:, None] * np.exp(2j * np.pi * depth[:, None] * ky.T)).astype(
        np.complex64
    )
    across = np.exp(2j * np.pi * np.outer(kx, x)).astype(np.complex64)

    def solve(numbers: range) -> np.ndarray:
        row = np.zeros((columns, len(frequency)), np.complex64)
        row[slots] = scipy.fft.rfft(pulses.read(numbers)[:, 0], length, workers=cores()) * gain
        spectrum = scipy.fft.fft(row, axis=0, overwrite_x=True, workers=cores()).ravel()
        return (down @ (early * spectrum[index] + late * spectrum[index + 1]) @ across).real[None]

    measured = probe.impulse_response is not None
    return Solver(solve, "pressure", corrections=("impulse response",) * measured)
