"""Fourier reconstruction for linear arrays and flat rasters (Stolt's mapping)."""

from typing import Any

import numpy as np
import scipy.fft
import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...errors import InputError
from ...runtime.limits import require_memory
from ...runtime.threads import cores
from ...settings.docstrings import lists_settings
from ...settings.reconstruction import SignalSettings
from ..filters import backprojection_filter, band_pass, raised_cosine
from ..raster import MOST_UNEVENNESS
from ..signals import PreprocessedSignals
from .raster_fourier import RasterFourier
from .stack import Solver, reconstruct_stack

_OVERSAMPLING = 4
"""Of the spectrum in time, which is interpolated."""
_GRAZING = 0.25
"""Waves fade out below this cosine of their angle to the array's normal, which is beyond 75°.
One that runs along the array has no depth, so it would be drawn as a stripe through all."""
_BYTES_PER_WAVE = 64
"""To allow for the tables of each (kx, ky)."""


@lists_settings(SignalSettings)
def fourier(
    scan: Scan, grid: Grid | None = None, *, lazy: int = False, **settings: Any
) -> xr.DataArray:
    """Estimate initial pressure from an evenly spaced line or raster, through its spectrum.

    A plane wave (kx, ky) reaches the array at the frequency c·|k|, so the image's spectrum is a
    remapping of the signals'. It runs on the CPU, with one speed of sound.

    A raster or matrix gives a volume. It may lie across any axis, and its elements may come in any
    order. The volume is no sharper along the raster than its pitch.

    Parameters
    ----------
    scan
        The signals. They are divided by each pulse's energy and by the bath's transmission,
        where the scan holds those. If its polarity is not stated, signals that are clearly
        reversed are righted, with a warning.
    grid
        The pixels or, for a 3-D array, the voxels, in mm. By default, `Scan.suggested_grid`.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time. A volume is made in blocks of slices, so
        `write_images` can write one that outgrows memory.

    Returns
    -------
    DataArray
        Initial pressure in arbitrary units, on the scale of `das`.
        Its dimensions are ``([frame, [wavelength,]] [z,] y, x)``, led by those of ``scan.rf``.

    References
    ----------
    R. H. Stolt, "Migration by Fourier transform", Geophysics 43, 23 (1978).

    Examples
    --------
    A small sphere at (2, 6) mm:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.line(64, pitch_mm=0.2)
    >>> distance_mm = np.hypot(probe.x_mm - 2, probe.y_mm - 6)
    >>> ahead_mm = distance_mm[:, None] - 1.5 * np.arange(400) / 40
    >>> scan = qpat.Scan(ahead_mm * np.exp(-((ahead_mm / 0.2) ** 2)), probe, sampling_rate_mhz=40)
    >>> image = qpat.fourier(scan, qpat.Grid((-4.05, 4.05), (3.95, 8.05), spacing_mm=0.1))
    >>> peak = image.isel(image.argmax(...))
    >>> round(float(peak.x), 1), round(float(peak.y), 1)
    (2.0, 6.0)
    """
    options = SignalSettings(**settings)
    return reconstruct_stack("fourier", _prepare, scan, grid, options, lazy, volumes=True)


def _places_in_row(signals: PreprocessedSignals) -> tuple[np.ndarray, float]:
    """Each element's place in an evenly spaced row, which may have gaps, and the pitch."""
    x_mm, y_mm, _ = signals.probe.positions_mm.T
    steps = np.diff(np.sort(signals.scan.probe.x_mm))  # with the excluded elements
    pitch = float(steps.mean()) if steps.size else 0.0
    if not pitch or max(np.ptp(steps), np.ptp(y_mm)) > MOST_UNEVENNESS * pitch:
        raise InputError(
            f"Fourier reconstruction needs evenly spaced elements along x, which {signals.probe} "
            "does not have; use das or fista."
        )
    return np.round((x_mm - x_mm.min()) / pitch).astype(int), pitch


def _prepare(signals: PreprocessedSignals, grid: Grid, settings: SignalSettings) -> Solver:
    """Lengths are in mm, times in µs, and wavenumbers in cycles per mm."""
    if grid.is_volume:
        solve_block = RasterFourier(signals, grid, settings)
        return Solver(solve_block, "pressure", uses_response=True, in_blocks=True)
    probe, time_axis = signals.probe, signals.time_axis
    rate, speed = time_axis.rate_mhz, signals.scan.speed_of_sound / 1000
    places, pitch = _places_in_row(signals)
    x, depth = grid.x - probe.x_mm.min(), abs(grid.y - probe.y_mm[0])

    # The plane waves. Both periods are long enough that nothing wraps into the grid.
    begin, end = time_axis.reach_mm(signals.scan.speed_of_sound)
    width = max(abs(x).max(), abs(x - np.ptp(probe.x_mm)).max()) + end
    columns = scipy.fft.next_fast_len(int(width / pitch) + 1)
    highest = min(rate / 2 / speed, 1 / grid.spacing_mm)
    ky = np.arange(0, highest, 1 / (end + depth.max()))[1:, None]
    # Past the array's own Nyquist limit the spectrum repeats, as it does in DAS.
    last_order = int(highest * columns * pitch)
    order = np.arange(-last_order, last_order + 1)
    size = _BYTES_PER_WAVE * ky.size * order.size
    require_memory(size, "Fourier reconstruction", "use a smaller grid")
    kx = order / (columns * pitch)
    k = np.hypot(kx, ky)

    # With the recording's middle as its origin, the spectrum is smooth enough to interpolate.
    length = scipy.fft.next_fast_len(_OVERSAMPLING * time_axis.samples, real=True)
    frequency = np.fft.rfftfreq(length, 1 / rate)
    middle = (begin + end) / 2 / speed
    gain = backprojection_filter(frequency, probe) * band_pass(frequency, settings, rate)
    gain = gain * np.exp(2j * np.pi * frequency * (middle - time_axis.start_us))
    gain = gain.astype(np.complex64)

    # Each wave lies between two frequencies of the signals' flattened (kx, frequency) spectrum.
    below, share = np.divmod(np.minimum(k, highest) * speed / frequency[1], 1)
    index = order % columns * len(frequency) + np.minimum(below, len(frequency) - 2).astype(int)
    # The stationary-phase form of a sum along spherical wave fronts, which matches `das`.
    weight = (k < highest) / np.sqrt(ky) * np.exp(1j * np.pi / 4 - 2j * np.pi * k * speed * middle)
    weight *= raised_cosine(ky / k, _GRAZING, 0)
    weight *= 2 * speed * ky[0] / (columns * pitch * rate * len(probe))
    weight_below = (weight * (1 - share)).astype(np.complex64)
    weight_above = (weight * share).astype(np.complex64)

    # The inverse transform is two matrices, since the pixels need not match the waves' periods.
    to_rows = np.sqrt(depth)[:, None] * np.exp(2j * np.pi * depth[:, None] * ky.T)
    to_rows = to_rows.astype(np.complex64)
    to_columns = np.exp(2j * np.pi * np.outer(kx, x)).astype(np.complex64)

    def solve(pulses: range) -> np.ndarray:
        row = np.zeros((columns, len(frequency)), np.complex64)
        row[places] = scipy.fft.rfft(signals.read_one(pulses[0]), length, workers=cores()) * gain
        spectrum = scipy.fft.fft(row, axis=0, overwrite_x=True, workers=cores()).ravel()
        waves = weight_below * spectrum[index] + weight_above * spectrum[index + 1]
        return (to_rows @ waves @ to_columns).real[None]

    return Solver(solve, "pressure", uses_response=True)
