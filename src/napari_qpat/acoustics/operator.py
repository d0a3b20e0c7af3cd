"""The acoustic operator: from initial pressure to signals, and its adjoint.

Each pixel is a small source of spherical waves in the imaging plane. An element records

    s(t) = h ∗ d/dρ [ ½ ∫ p · D(φ) · r₀/r  dl ],    ρ = ct,

where the integral runs along the arc at distance r = ρ, h is the probe's response and D its
directivity. r₀ is the radius of a curved array, or 10 mm for a line. With that scale, DAS of a
whole ring returns p itself.

In a volume it is the solution of the wave equation, with the integral over the sphere at r = ρ:

    s(t) = h ∗ d/dρ [ 1/4π ∫ p · D(φ) / r  dS ].
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from ..data.grid import Grid
from ..data.probe import Probe
from .engines.choice import Array, engine_on
from .filters import Resampling, anti_aliasing, interpolation_correction, padded_length
from .geometry import (
    CELL,
    Directivity,
    Rays,
    SoundSpeedModel,
    TimeAxis,
    trace_rays,
    trace_volume_rays,
    window_distances_mm,
)
from .surface import directions_to, element_areas, holds_mirror_images

QUICK, EXACT = 2.2, 8.06
"""Samples per pixel of the operator's own time axis.

An element in line with a row of pixels hears them singly, and coarse sampling aliases that tone
into the band. Each value keeps the strongest such tones out of it. `QUICK` suits the narrow
kernels, and its error, on a few elements, averages out of an image; `EXACT` is for simulation.
"""
_LINE_REFERENCE_MM = 10.0
"""r₀ of a linear array. It sets only the scale of the image."""
_NEAREST_PIXELS = CELL
"""The tables cannot follow 1/r nearer to an element than this, and no real element is a point."""
_WEAKEST_RAY = 0.05
"""Of the strongest. It bounds the step at pixels that the probe hardly hears; empirical."""
_NEAREST_VOXELS = 2
"""Nearer to an element than this, voxels are too coarse to follow 1/r."""
_LOBES = 2
"""In a volume, an element hears up to this null of its directivity."""

Gain = Callable[[np.ndarray], np.ndarray]
"""Takes frequencies in MHz and returns the complex gain at each."""


class Operator:
    """The signals that a probe records of an image on a grid."""

    def __init__(
        self,
        probe: Probe,
        grid: Grid,
        time_axis: TimeAxis,
        speeds: SoundSpeedModel,
        device: str,
        per_pixel: float = QUICK,
    ) -> None:
        self.probe, self.grid = probe, grid
        self._mm_per_us = speeds.speed / 1000
        rate = per_pixel * self._mm_per_us / grid.spacing_mm
        self.resampling = Resampling.by(rate / time_axis.rate_mhz, time_axis)
        if grid.is_volume:
            rays = self._volume_rays(speeds.speed)
        else:
            rays = trace_rays(probe, grid, self.resampling.time_axis, speeds, self._ray_weight)
        self.engine = engine_on(device, rays)

    def _volume_rays(self, speed: float) -> Rays:
        probe, grid, directivity = self.probe, self.grid, None
        if probe.element_width_mm:
            widest_deg = math.degrees(math.asin(_LOBES / max(self._width_in_waves, _LOBES)))
            directivity = Directivity.of(directions_to(probe, grid), self._directivity, widest_deg)
        elif holds_mirror_images(probe, grid):
            directivity = Directivity.of(directions_to(probe, grid), np.ones_like, 90)
        time_axis = self.resampling.time_axis
        return trace_volume_rays(probe.positions_mm, grid, time_axis, speed, directivity)

    @property
    def _width_in_waves(self) -> float:
        """An element's width in wavelengths, or 0 if either is unknown."""
        width_mm, frequency_mhz = self.probe.element_width_mm, self.probe.center_frequency_mhz
        return (width_mm or 0) * (frequency_mhz or 0) / self._mm_per_us

    def _directivity(self, cosine: np.ndarray) -> np.ndarray:
        return np.maximum(cosine, 0) * np.sinc(self._width_in_waves * np.sqrt(1 - cosine**2))

    def _ray_weight(self, distance: np.ndarray, cosine: np.ndarray) -> np.ndarray:
        """Spherical spreading, times the element's directivity."""
        probe = self.probe
        reference = _LINE_REFERENCE_MM if probe.is_linear else probe.radius_mm
        weight = reference / np.maximum(distance, _NEAREST_PIXELS * self.grid.spacing_mm)
        return weight * self._directivity(cosine) if probe.element_width_mm else weight

    @cached_property
    def _spreading(self) -> Array:
        """A volume's spherical spreading, which goes by the sample of the window.

        It includes a voxel's thickness, and the rest of 1/4π, so that `gain` is that of a plane.
        """
        spacing = self.grid.spacing_mm
        distance = window_distances_mm(self.engine.rays, self.grid)
        return self.engine.put(spacing / (2 * np.pi) / distance.clip(_NEAREST_VOXELS * spacing))

    def scatter(self, images: Array) -> Array:
        """The ``([frame,] element, window)`` sums of images along their weighted rays."""
        windows = self.engine.scatter(images)
        if self.grid.is_volume:
            windows *= self._spreading
        return windows

    def gather(self, windows: Array) -> Array:
        """The transpose of `scatter`."""
        if self.grid.is_volume:
            windows = windows * self._spreading
        frames = windows.reshape(-1, *windows.shape[-2:]).swapaxes(0, 1)
        return self.engine.gather(frames).reshape(*windows.shape[:-2], *self.grid.shape)

    @cached_property
    def diagonal_preconditioner(self) -> np.ndarray:
        """For each pixel, 1 over the weight of its strongest ray.

        A volume needs none: as its rays weaken, the spheres that they fill grow.
        """
        if self.grid.is_volume:
            return np.ones(self.grid.shape, np.float32)
        at_nodes = np.abs(np.asarray(self.engine.rays.weights)).max(0)
        strongest = ndimage.map_coordinates(at_nodes, np.indices(self.grid.shape) / CELL, order=1)
        floor = _WEAKEST_RAY * strongest.max() or 1
        return 1 / np.maximum(strongest, floor)

    def anti_aliasing(self, frequency: np.ndarray) -> np.ndarray:
        """1 for waves that the grid resolves, and 0 where single pixels would be heard."""
        return anti_aliasing(frequency, self._mm_per_us, self.grid)

    def gain(self, frequency: np.ndarray) -> np.ndarray:
        """From scattered pixels to the recorded signal: all of the model but the rays."""
        rate = self.resampling.time_axis.rate_mhz
        to_arc_integral = self.grid.spacing_mm**2 * rate / self._mm_per_us
        half_of_derivative = 1j * np.pi * frequency / self._mm_per_us
        response = self.probe.response(frequency) * interpolation_correction(frequency, rate)
        return to_arc_integral * half_of_derivative * response

    def record(self, image: np.ndarray) -> np.ndarray:
        """The ``(element, sample)`` signals of an image, on the recording's time axis."""
        engine, rays, resampling = self.engine, self.engine.rays, self.resampling
        windows = self.scatter(engine.put(image.astype(np.float32)))
        rate = resampling.time_axis.rate_mhz
        # Long enough for every arrival, so that one cut off by the recording does not wrap.
        span = max(rays.offset + rays.window, resampling.resampled_length) - min(rays.offset, 0)
        periods = math.ceil(span / resampling.resampled_length)
        length = periods * resampling.length
        resampled_length = periods * resampling.resampled_length
        frequency = np.fft.rfftfreq(resampled_length, 1 / rate)
        gain = self.gain(frequency) * self.anti_aliasing(frequency) * length / resampled_length
        gain *= np.exp(-2j * np.pi * frequency * rays.offset / rate)  # the window's delay
        spectra = engine.rfft(windows, resampled_length) * engine.put(gain.astype(np.complex64))
        return engine.get(engine.irfft(spectra, length)[:, : resampling.recorded.samples])


class WhitenedOperator:
    """The operator followed by a `weight` at each frequency, on the rays' window.

    In a volume, crowded elements count for less, so that all directions converge alike.
    A solver sees only `forward`, `adjoint` and `data`. Each takes one frame, or several along a
    first axis.
    """

    def __init__(self, operator: Operator, weight: Gain) -> None:
        self.operator, self.engine, self._weight = operator, operator.engine, weight
        rays, time_axis = self.engine.rays, operator.resampling.time_axis
        self._length = padded_length(rays.window)
        frequency = np.fft.rfftfreq(self._length, 1 / time_axis.rate_mhz)
        gain = (operator.gain(frequency) * weight(frequency)).astype(np.complex64)
        self._gain, self._conjugate = self.engine.put(gain), self.engine.put(gain.conj())
        self._data_gain = operator.resampling.on_device(
            self.engine, weight(operator.resampling.frequency)
        )
        sample = rays.offset + np.arange(rays.window)
        recorded = (sample >= 0) & (sample < time_axis.samples)
        if operator.grid.is_volume:
            areas = element_areas(operator.probe)
            recorded = recorded * np.sqrt(areas / areas.mean(), dtype=np.float32)[:, None]
        self._counted = self.engine.put(recorded.astype(np.float32, copy=False))

    def power_gain(self, cycles_per_sample: np.ndarray) -> np.ndarray:
        """The squared gain of `forward` along one ray, with its linear interpolation."""
        frequency = cycles_per_sample * self.operator.resampling.time_axis.rate_mhz
        gain = self.operator.gain(frequency) * self._weight(frequency)
        return abs(gain * np.sinc(cycles_per_sample) ** 2) ** 2

    def _filtered(self, windows: Array, gain: Array) -> Array:
        spectra = self.engine.rfft(windows, self._length)
        spectra *= gain
        return self.engine.irfft(spectra, self._length)[..., : self.engine.rays.window]

    def forward(self, images: Array) -> Array:
        """From images to weighted ``([frame,] element, window)`` signals."""
        return self._filtered(self.operator.scatter(images), self._gain) * self._counted

    def adjoint(self, signals: Array) -> Array:
        """The transpose of `forward`."""
        return self.operator.gather(self._filtered(signals * self._counted, self._conjugate))

    def data(self, traces: Array) -> Array:
        """Recorded ``([frame,] element, sample)`` traces, in the form that `forward` returns."""
        resampling = self.operator.resampling
        return resampling.filtered_windows(self.engine, traces, self._data_gain) * self._counted


operator_for = lru_cache(maxsize=1)(Operator)
"""The latest operator is kept, since tuning a weight should not trace the rays again."""
