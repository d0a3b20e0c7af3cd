"""Delay and sum."""

from typing import Any

import numpy as np
import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...settings.base import default
from ...settings.docstrings import lists_settings
from ...settings.reconstruction import DasSettings, Output
from ..engines.arrays import Array, hypot
from ..engines.choice import exclusive_on
from ..signals import PreprocessedSignals
from .beamformer import Beamformer
from .stack import Solver, reconstruct_stack
from .volume_beamformer import VolumeBeamformer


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
        The pixels or, for a 3-D array, the voxels, in mm. By default, `Scan.suggested_grid`.
    output
        ``"pressure"`` is the filtered backprojection, which estimates initial pressure;
        ``"modulated"`` the plain sum of the signals less their offset; ``"envelope"`` the modulus
        of the sum of analytic signals.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time. A volume is made in blocks of slices, so
        `write_images` can write one that outgrows memory.

    Returns
    -------
    DataArray
        In arbitrary units; pressure is on the scale of `fista`.
        Its dimensions are ``([frame, [wavelength,]] [z,] y, x)``, led by those of ``scan.rf``.

    References
    ----------
    M. Xu and L. V. Wang, "Universal back-projection algorithm for photoacoustic computed
    tomography", Phys. Rev. E 71, 016706 (2005), which a volume follows. A plane's filter is that
    of sources within it, a Hilbert transform.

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
    return reconstruct_stack("das", _prepare, scan, grid, options, lazy, for_pressure, volumes=True)


def _prepare(signals: PreprocessedSignals, grid: Grid, settings: DasSettings) -> Solver:
    quantity = "coherence-weighted" if settings.coherence else settings.output
    if grid.is_volume:
        return _prepare_volume(signals, grid, settings, quantity)
    beamformer = Beamformer(signals, grid, settings, settings.output)

    def images(windows: Array) -> Array:
        if_coherent = None
        if settings.coherence:
            squares = (windows**2).sum(2)[:, :, None]
            if_coherent = beamformer.sums(squares)[:, 0] * beamformer.total_weight
        return _images(beamformer.sums(windows), if_coherent)

    return beamformer.solver(images, quantity)


def _prepare_volume(
    signals: PreprocessedSignals, grid: Grid, settings: DasSettings, quantity: str
) -> Solver:
    beamformer = VolumeBeamformer(signals, grid, settings)
    return Solver(
        lambda pulses, slices: _images(*beamformer.sums(pulses, slices)),
        quantity,
        beamformer.device,
        beamformer.batch,
        uses_response=settings.output == "pressure",
        exclusive=exclusive_on(beamformer.device),
        in_blocks=True,
    )


def _images(sums: Array, if_coherent: Array | None) -> Array:
    """From ``(pulse, part, ...)`` sums, and what their squares would be if all elements agreed."""
    images = hypot(sums[:, 0], sums[:, 1]) if sums.shape[1] == 2 else sums[:, 0]
    if if_coherent is None:
        return images
    return images * (images**2 / if_coherent.clip(min=float(np.finfo(np.float32).tiny)))
