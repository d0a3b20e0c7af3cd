"""Filtering signals and summing them along the rays, for the methods that do no more."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from ...data.grid import Grid
from ...data.probe import Probe
from ...runtime.threads import slices
from ...settings.reconstruction import ApertureSettings, Output
from ..engines.choice import Array, Engine, device_for, engine_on
from ..filters import (
    HILBERT,
    Resampling,
    backprojection_filter,
    band_pass,
    interpolation_correction,
)
from ..geometry import NARROW, SoundSpeedModel, TimeAxis, trace_rays
from ..signals import PreprocessedSignals, Upload
from .stack import Solver, sound_speed_model

_WINDOW_CONSTANTS = {"none": 1.0, "hann": 0.5, "hamming": 0.54}
"""The constant part of each window of apodisation; the rest is a cosine."""


class Beamformer:
    """Filters pulses for one `output`, and sums them along the rays."""

    def __init__(
        self, signals: PreprocessedSignals, grid: Grid, settings: ApertureSettings, output: Output
    ) -> None:
        self._signals, self._output = signals, output
        self._resampling, self._gains = plain_filter(signals, grid, settings, output)
        time_axis = self._resampling.time_axis if self._resampling else signals.time_axis
        self._engine = _engine(
            signals.probe,
            grid,
            time_axis,
            sound_speed_model(signals.scan, settings),
            settings.acceptance_deg,
            settings.apodisation,
            device_for(settings.device, len(signals) * len(signals.probe), grid),
        )
        if self._resampling:
            with self._engine.exclusive():
                self._gains = self._resampling.on_device(self._engine, self._gains)

    def _read(self, pulses: range) -> Upload:
        """The host's part of making filtered ``(element, pulse, part, window)``."""
        engine, rays, resampling = self._engine, self._engine.rays, self._resampling
        if resampling is None:
            upload = self._signals.read_for(engine, pulses, rays.offset, rays.window)
            return lambda: upload()[:, :, None]
        if engine.is_remote or len(pulses) == 1:
            upload = self._signals.read_for(engine, pulses, 0, resampling.length)
            return lambda: resampling.filtered_windows(engine, upload()[:, :, None], self._gains)
        # A whole batch's spectra would outgrow the cache, and take several times its memory.
        windows = engine.zeros(len(rays.x), len(pulses), len(self._gains), rays.window)
        for one in slices(len(pulses), 1):
            windows[:, one] = self._read(pulses[one])()
        return lambda: windows

    def sums(self, windows: Array) -> Array:
        """Sum ``(element, pulse, part, window)`` into ``(pulse, part, y, x)``."""
        elements, pulses, parts, samples = windows.shape
        images = self._engine.gather(windows.reshape(elements, pulses * parts, samples))
        return images.reshape(pulses, parts, *images.shape[1:])

    @cached_property
    def total_weight(self) -> Array:
        """The sum of the elements' weights at each pixel."""
        rays = self._engine.rays
        return self.sums(self._engine.zeros(len(rays.x), 1, 1, rays.window) + 1)[0, 0]

    def solver(self, images: Callable[[Array], Array], quantity: str) -> Solver:
        """Describe a method that makes `images` of filtered ``(element, pulse, part, window)``.

        An envelope has two parts, and any other output has one.
        """
        parts = 2 if self._output == "envelope" else 1
        return Solver(
            lambda upload: self._engine.get(images(upload())),
            quantity,
            self._engine.device,
            read=self._read,
            reads_ahead=self._engine.is_remote,
            batch=max(self._engine.batch(self._signals.scan.samples) // parts, 1),
            parallel=self._engine.parallel,
            uses_response=self._output == "pressure",
            exclusive=self._engine.exclusive,
        )


def plain_filter(
    signals: PreprocessedSignals, grid: Grid, settings: ApertureSettings, output: Output
) -> tuple[Resampling | None, np.ndarray]:
    """How traces are resampled, and their gains; None if they are summed just as they are."""
    recorded = signals.time_axis
    if output == "modulated" and not (settings.low_mhz or settings.high_mhz):
        return None, np.ones((1, 1))
    per_pixel = 1000 * grid.spacing_mm * recorded.rate_mhz / signals.scan.speed_of_sound
    # A grid this fine would show the error of interpolating between recorded samples.
    resampling = Resampling.by(2 if 2 * per_pixel <= NARROW else 1, recorded)
    frequency = resampling.frequency
    return resampling, (
        _output_gains(output, frequency, signals.probe)
        * band_pass(frequency, settings, recorded.rate_mhz)
        * interpolation_correction(frequency, resampling.time_axis.rate_mhz)
    )


def aperture_weight(acceptance_deg: float | None, apodisation: str, cosine: np.ndarray) -> Array:
    """The weight of a ray that has this cosine to its element's normal."""
    share_of_acceptance = np.arccos(cosine) / np.deg2rad(acceptance_deg or 90)
    constant = _WINDOW_CONSTANTS[apodisation]
    window = constant + (1 - constant) * np.cos(np.pi * share_of_acceptance)
    return np.where(share_of_acceptance <= 1, window, 0)


def _output_gains(output: Output, frequency: np.ndarray, probe: Probe) -> np.ndarray:
    """``(part, frequency)``. An envelope's parts are the real and the imaginary one."""
    if output == "pressure":
        return backprojection_filter(frequency, probe)[None] / len(probe)
    if output == "envelope":
        return np.array([[1], [HILBERT]])
    return np.ones((1, 1))


@lru_cache(maxsize=1)
def _engine(
    probe: Probe,
    grid: Grid,
    time_axis: TimeAxis,
    speeds: SoundSpeedModel,
    acceptance_deg: float | None,
    apodisation: str,
    device: str,
) -> Engine:
    """The latest engine is kept, since the next frame has the same rays."""

    def weight(distance: np.ndarray, cosine: np.ndarray) -> np.ndarray:
        return aperture_weight(acceptance_deg, apodisation, cosine)

    weighting = weight if acceptance_deg or apodisation != "none" else None
    return engine_on(device, trace_rays(probe, grid, time_axis, speeds, weighting))
