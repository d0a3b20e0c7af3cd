"""Delay and sum."""

from typing import Any

import numpy as np
import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...settings.base import default
from ...settings.docstrings import lists_settings
from ...settings.reconstruction import DasSettings, Output
from ..signals import PreprocessedSignals
from .beamformer import Beamformer
from .stack import Solver, reconstruct_stack


@lists_settings(DasSettings)
def das(
    scan: Scan,
    grid: Grid | None = None,
    output: Output = default(DasSettings, "output"),  # noqa: B008
    *,
    lazy: int = False,
    **settings: Any,
) -> xr.DataArray:
    """Reconstruct by delay and sum.

    Parameters
    ----------
    scan
        The signals. They are divided by each pulse's energy and by the bath's transmission,
        where the scan holds those. If its polarity is not stated, signals that are clearly
        reversed are righted for an image of pressure, with a warning.
    grid
        The pixels, in mm. By default, `Scan.suggested_grid`.
    output
        ``"pressure"`` is the filtered backprojection, which estimates initial pressure;
        ``"modulated"`` the plain sum of the signals less their offset; ``"envelope"`` the modulus
        of the sum of analytic signals.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time.

    Returns
    -------
    DataArray
        In arbitrary units; pressure is on the scale of `fista`.
        Its dimensions are ``([frame, [wavelength,]] y, x)``, with the leading axes of ``scan.rf``.

    References
    ----------
    For backprojection in general: M. Xu and L. V. Wang, "Universal back-projection algorithm for
    photoacoustic computed tomography", Phys. Rev. E 71, 016706 (2005). The filter here is that of
    sources in one plane, a Hilbert transform.

    Examples
    --------
    A small sphere at (2, 1) mm:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.arc(64, radius_mm=15)
    >>> distance_mm = np.hypot(probe.x_mm - 2, probe.y_mm - 1)
    >>> ahead_mm = distance_mm[:, None] - 1.5 * np.arange(600) / 40
    >>> scan = qpat.Scan(ahead_mm * np.exp(-((ahead_mm / 0.2) ** 2)), probe, sampling_rate_mhz=40)
    >>> image = qpat.das(scan, qpat.Grid.square(width_mm=8.1, pixels=81))
    >>> peak = image.isel(image.argmax(...))
    >>> round(float(peak.x), 1), round(float(peak.y), 1)
    (2.0, 1.0)
    """
    options = DasSettings(output=output, **settings)
    for_pressure = options.output == "pressure"
    return reconstruct_stack("das", _prepare, scan, grid, options, lazy, for_pressure)


def _prepare(signals: PreprocessedSignals, grid: Grid, settings: DasSettings) -> Solver:
    beamformer = Beamformer(signals, grid, settings, settings.output)

    def solve(pulses: range) -> np.ndarray:
        windows = beamformer.windows(pulses)
        sums = beamformer.sums(windows)
        images = np.hypot(sums[:, 0], sums[:, 1]) if settings.output == "envelope" else sums[:, 0]
        if not settings.coherence:
            return images
        squares = (windows**2).sum(2)[:, :, None]
        incoherent = beamformer.sums(squares)[:, 0] * beamformer.total_weight()
        coherence_factor = images**2 / np.maximum(incoherent, np.finfo(np.float32).tiny)
        return images * coherence_factor

    return beamformer.solver(solve, "coherence-weighted" if settings.coherence else settings.output)
