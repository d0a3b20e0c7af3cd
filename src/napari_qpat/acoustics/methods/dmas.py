"""Signed delay, multiply and sum."""

from typing import Any

import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...settings.docstrings import lists_settings
from ...settings.reconstruction import ApertureSettings
from ..engines.arrays import Array, sign
from ..signals import PreprocessedSignals
from .beamformer import Beamformer
from .stack import Solver, reconstruct_stack


@lists_settings(ApertureSettings)
def dmas(
    scan: Scan, grid: Grid | None = None, *, lazy: int = False, **settings: Any
) -> xr.DataArray:
    """Reconstruct by signed DMAS, which has less clutter than DAS but is not linear in absorption.

    With s the delayed signals of ``das(output="pressure")``, the image is the mean over pairs
    of elements of sign(sᵢsⱼ)√|sᵢsⱼ|, times the sign of Σs.

    Parameters
    ----------
    scan
        The signals. They are divided by each pulse's energy and by the bath's transmission,
        where the scan holds those. If its polarity is not stated, signals that are clearly
        reversed are righted, with a warning.
    grid
        The pixels, in mm. By default, `Scan.suggested_grid`.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time.

    Returns
    -------
    DataArray
        In arbitrary units.
        Its dimensions are ``([frame, [wavelength,]] y, x)``, with the leading axes of ``scan.rf``.

    References
    ----------
    T. Kirchner, F. Sattler, J. Gröhl and L. Maier-Hein, "Signed real-time delay multiply and sum
    beamforming for multispectral photoacoustic imaging" (2018), doi:10.3390/jimaging4100121.

    Examples
    --------
    A small sphere at (2, 1) mm:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.arc(64, radius_mm=15)
    >>> distance_mm = np.hypot(probe.x_mm - 2, probe.y_mm - 1)
    >>> ahead_mm = distance_mm[:, None] - 1.5 * np.arange(600) / 40
    >>> scan = qpat.Scan(ahead_mm * np.exp(-((ahead_mm / 0.2) ** 2)), probe, sampling_rate_mhz=40)
    >>> image = qpat.dmas(scan, qpat.Grid.square(width_mm=8.1, pixels=81))
    >>> peak = image.isel(image.argmax(...))
    >>> round(float(peak.x), 1), round(float(peak.y), 1)
    (2.0, 1.0)
    """
    return reconstruct_stack("dmas", _prepare, scan, grid, ApertureSettings(**settings), lazy)


def _prepare(signals: PreprocessedSignals, grid: Grid, settings: ApertureSettings) -> Solver:
    beamformer = Beamformer(signals, grid, settings, "pressure")
    partners = max(len(signals.probe) - 1, 1)

    def images(windows: Array) -> Array:
        # The sum over pairs is the square of the sum, less each element's product with itself.
        over_pairs = beamformer.sums(sign(windows) * abs(windows) ** 0.5) ** 2
        over_pairs -= beamformer.sums(abs(windows))
        return (sign(beamformer.sums(windows)) * over_pairs / partners)[:, 0]

    return beamformer.solver(images, "dmas")
