"""The acoustic operator: from initial pressure to signals, and its adjoint.

Each pixel is a small source of spherical waves in the imaging plane. An element records

    s(t) = h ∗ d/dρ [ ½ ∫ p · D(φ) · r₀/r  dl ],    ρ = ct,

where the integral runs along the arc at distance r = ρ, h is the probe's response and D its
directivity. r₀ is the radius of a curved array, or 10 mm for a line. With that scale, DAS of a
whole ring returns p itself.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage
from scipy.fft import next_fast_len

from ..data.grid import Grid
from ..data.probe import Probe
from .engines.choice import Array, engine_on
from .filters import Resampling, raised_cosine, sharpening
from .geometry import CELL, SoundSpeedModel, TimeAxis, trace_rays

QUICK, EXACT = 2.2, 8.06
"""Samples per pixel of the operator's own clock.

An element in line with a row of pixels hears them singly, and a coarse clock folds that tone into
the band. Each value keeps the strongest such tones out of it. `QUICK` suits the narrow kernels,
and its error, on a few elements, averages out of an image; `EXACT` is for simulated signals.
"""
_LINE_REFERENCE_MM = 10.0

Gain = Callable[[np.ndarray], np.ndarray]
"""Takes frequencies in MHz and returns the complex gain at each."""


class Operator:
    """The signals that a probe records of an image on a grid."""

    def __init__(
        self,
        probe: Probe,
        grid: Grid,
        clock: TimeAxis,
        medium: SoundSpeedModel,
        device: str,
        per_pixel: float = QUICK,
    ) -> None:
        self.probe, self.grid, self._speed = probe, grid, medium.speed / 1000
        rate = per_pixel * self._speed / grid.spacing_mm
        self.resampling = Resampling.by(rate / clock.rate_mhz, clock)
        rays = trace_rays(probe, grid, self.resampling.clock, medium, self._weight)
        self.engine = engine_on(device, rays)

    def _weight(self, distance: np.ndarray, cosine: np.ndarray) -> np.ndarray:
        probe = self.probe
        reference = _LINE_REFERENCE_MM if probe.is_linear else probe.circle[1]
        # The tables cannot follow 1/r right up to an element, and no real element is a point.
        weight = reference / np.maximum(distance, 8 * self.grid.spacing_mm)
        if probe.element_width_mm:
            weight *= np.maximum(cosine, 0)
            if probe.center_frequency_mhz:
                wavelengths = probe.element_width_mm * probe.center_frequency_mhz / self._speed
                weight *= np.sinc(wavelengths * np.sqrt(1 - cosine**2))
        return weight

    @cached_property
    def quietness(self) -> np.ndarray:
        """For each pixel, 1 over the weight of its strongest ray."""
        nodes = np.abs(np.asarray(self.engine.rays.weights)).max(0)
        places = np.indices(self.grid.shape) / CELL
        strongest = ndimage.map_coordinates(nodes, places, order=1)
        return 1 / np.maximum(strongest, 0.05 * strongest.max() or 1)

    def resolved(self, frequency: np.ndarray) -> np.ndarray:
        """1 for waves that the grid resolves, and 0 where single pixels would be heard."""
        highest = self._speed / self.grid.spacing_mm / 2
        return raised_cosine(frequency, 0.8 * highest, 1.3 * highest)

    def gain(self, frequency: np.ndarray) -> np.ndarray:
        """From scattered pixels to the recorded signal: all of the model but the rays."""
        rate = self.resampling.clock.rate_mhz
        to_arc_integral = self.grid.spacing_mm**2 * rate / self._speed
        half_derivative = 1j * np.pi * frequency / self._speed
        response = self.probe.response(frequency) * sharpening(frequency, rate)
        return to_arc_integral * half_derivative * response

    def record(self, image: np.ndarray) -> np.ndarray:
        """The ``(element, sample)`` signals of an image, on the recording's clock."""
        engine, resampling = self.engine, self.resampling
        windows = engine.scatter(engine.put(image.astype(np.float32)))
        rate = resampling.clock.rate_mhz
        # Long enough for every arrival, so that one cut off by the recording does not wrap.
        begin = min(engine.rays.offset, 0)
        span = max(engine.rays.offset + engine.rays.window, resampling.resampled) - begin
        periods = math.ceil(span / resampling.resampled)
        length, resampled = periods * resampling.length, periods * resampling.resampled
        frequency = np.fft.rfftfreq(resampled, 1 / rate)
        gain = self.gain(frequency) * self.resolved(frequency) * length / resampled
        gain *= np.exp(-2j * np.pi * frequency * engine.rays.offset / rate)
        spectra = engine.rfft(windows, resampled) * engine.put(gain.astype(np.complex64))
        return engine.get(engine.irfft(spectra, length)[:, : resampling.recorded.samples])


class WhitenedOperator:
    """The operator followed by a `weight` at each frequency, on the rays' window.

    A solver sees only `forward`, `adjoint` and `data`.
    """

    def __init__(self, operator: Operator, weight: Gain) -> None:
        self.operator, self.engine, self._weight = operator, operator.engine, weight
        rays, clock = self.engine.rays, operator.resampling.clock
        self._length = next_fast_len(rays.window + rays.window // 16, real=True)
        frequency = np.fft.rfftfreq(self._length, 1 / clock.rate_mhz)
        gain = (operator.gain(frequency) * weight(frequency)).astype(np.complex64)
        self._gain, self._conjugate = self.engine.put(gain), self.engine.put(gain.conj())
        sample = rays.offset + np.arange(rays.window)
        self._recorded = self.engine.put(((sample >= 0) & (sample < clock.samples)).astype("f4"))

    def _filtered(self, windows: Array, gain: Array) -> Array:
        spectra = self.engine.rfft(windows, self._length)
        spectra *= gain
        return self.engine.irfft(spectra, self._length)[:, : self.engine.rays.window]

    def forward(self, image: Array) -> Array:
        """From a ``(y, x)`` image to weighted ``(element, window)`` signals."""
        return self._filtered(self.engine.scatter(image), self._gain) * self._recorded

    def adjoint(self, signals: Array) -> Array:
        """The transpose of `forward`."""
        windows = self._filtered(signals * self._recorded, self._conjugate)
        return self.engine.gather(windows[:, None])[0]

    def data(self, traces: np.ndarray) -> Array:
        """Recorded ``(element, sample)`` traces, in the form that `forward` returns."""
        resampling = self.operator.resampling
        weight = self._weight(resampling.frequency)
        return resampling.windows(self.engine, self.engine.put(traces), weight)


operator_for = lru_cache(maxsize=1)(Operator)
"""The latest operator is kept, since tuning a weight should not trace the rays again."""
