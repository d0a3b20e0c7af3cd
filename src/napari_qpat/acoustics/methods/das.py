"""Delay and sum."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from ...data.grid import Grid
from ...data.probe import Probe
from ...data.scan import Scan
from ...settings.base import default
from ...settings.reconstruction import DasSettings, Output
from ..engines.choice import Array, Engine, device_for, engine_on
from ..filters import HILBERT, Resampling, band_pass, sharpening, to_pressure
from ..geometry import NARROW, SoundSpeedModel, TimeAxis, trace_rays
from ..signals import PreprocessedSignals
from .stack import Solver, reconstruct_stack, sound_speed_model

_TAPERS = {"none": 1.0, "hann": 0.5, "hamming": 0.54}
"""The constant part of each window; the rest is a cosine."""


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
        Pulse energy and the bath's absorption are corrected where it holds them.
    grid
        By default, the one that the probe suggests.
    output
        ``"pressure"`` is the filtered backprojection, which estimates initial pressure;
        ``"modulated"`` the plain sum of the signals less their offset; ``"envelope"`` the modulus
        of the sum of analytic signals.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time.
    **settings
        Any other field of `DasSettings`, such as `high_mhz`, `excluded` or `acceptance_deg`.

    Returns
    -------
    DataArray
        ``([frame, [wavelength,]] y, x)``, with the leading axes of ``scan.rf``.
    """
    return reconstruct_stack(
        "das", _prepare, scan, grid, DasSettings(output=output, **settings), lazy
    )


def _prepare(pulses: PreprocessedSignals, grid: Grid) -> Solver:
    settings: Any = pulses.settings
    beamformer = Beamformer(pulses, grid, settings.output)

    def solve(numbers: range) -> np.ndarray:
        windows = beamformer.windows(numbers)
        sums = beamformer.sums(windows)
        images = np.hypot(sums[:, 0], sums[:, 1]) if settings.output == "envelope" else sums[:, 0]
        if settings.coherence:
            power = beamformer.sums((windows**2).sum(2)[:, :, None])[:, 0] * beamformer.aperture()
            images = images * (images**2 / np.maximum(power, np.finfo(np.float32).tiny))
        return images

    return beamformer.solver(solve, "coherence-weighted" if settings.coherence else settings.output)


class Beamformer:
    """Filters pulses for one `output`, and sums them along the rays."""

    def __init__(self, pulses: PreprocessedSignals, grid: Grid, output: str) -> None:
        self._pulses, self._output = pulses, output
        settings: Any = pulses.settings
        clock, self._resampling = pulses.clock, None
        if output != "modulated" or settings.low_mhz or settings.high_mhz:
            per_pixel = 1000 * grid.spacing_mm * clock.rate_mhz / pulses.scan.speed_of_sound
            # A grid this fine would show the error of interpolating between recorded samples.
            self._resampling = Resampling.by(2 if 2 * per_pixel <= NARROW else 1, clock)
            frequency, clock = self._resampling.frequency, self._resampling.clock
            gains = {
                "modulated": lambda: np.ones((1, 1)),
                "envelope": lambda: np.array([[1], [HILBERT]]),
                "pressure": lambda: to_pressure(frequency, pulses.probe)[None] / len(pulses.probe),
            }[output]()
            band = band_pass(frequency, settings, pulses.clock.rate_mhz)
            self._gains = gains * band * sharpening(frequency, clock.rate_mhz)
        pairs = len(pulses) * len(pulses.probe) * grid.shape[0] * grid.shape[1]
        self._engine = _engine(
            pulses.probe,
            grid,
            clock,
            sound_speed_model(pulses),
            settings.acceptance_deg,
            settings.apodisation,
            device_for(settings.device, pairs),
        )

    def windows(self, numbers: range) -> Array:
        """Filtered ``(element, pulse, part, window)``; an envelope has two parts, others one."""
        engine, rays = self._engine, self._engine.rays
        if self._resampling is None:
            return engine.put(self._pulses.read(numbers, rays.offset, rays.window))[:, :, None]
        traces = engine.put(self._pulses.read(numbers, 0, self._resampling.length))
        return self._resampling.windows(engine, traces[:, :, None], self._gains)

    def sums(self, windows: Array) -> np.ndarray:
        """Sum such windows into ``(pulse, part, y, x)``."""
        elements, pulses, parts, samples = windows.shape
        images = self._engine.gather(windows.reshape(elements, pulses * parts, samples))
        return self._engine.get(images).reshape(pulses, parts, *images.shape[1:])

    def aperture(self) -> np.ndarray:
        """The sum of the elements' weights at each pixel."""
        rays = self._engine.rays
        return self.sums(self._engine.zeros(len(rays.x), 1, 1, rays.window) + 1)[0, 0]

    def solver(self, solve: Callable[[range], np.ndarray], quantity: str) -> Solver:
        """Describe how `solve` is to be run."""
        engine = self._engine
        measured = self._output == "pressure" and self._pulses.probe.impulse_response is not None
        batch = max(engine.batch // (2 if self._output == "envelope" else 1), 1)
        corrections = ("impulse response",) if measured else ()
        return Solver(solve, quantity, engine.device, batch, engine.parallel, corrections)


@lru_cache(maxsize=1)
def _engine(
    probe: Probe,
    grid: Grid,
    clock: TimeAxis,
    medium: SoundSpeedModel,
    acceptance_deg: float | None,
    apodisation: str,
    device: str,
) -> Engine:
    def aperture(distance: np.ndarray, cosine: np.ndarray) -> np.ndarray:
        angle, constant = np.arccos(cosine) / np.deg2rad(acceptance_deg or 90), _TAPERS[apodisation]
        return (angle <= 1) * (constant + (1 - constant) * np.cos(np.pi * angle))

    weighted = acceptance_deg or apodisation != "none"
    return engine_on(device, trace_rays(probe, grid, clock, medium, aperture if weighted else None))
