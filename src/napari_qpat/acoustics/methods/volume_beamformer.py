"""Filtering signals and summing them into a volume, a block and some elements at a time.

Pressure is the universal backprojection (Xu and Wang, Phys. Rev. E 71, 016706, 2005): the mean of

    b = 2 s − 2 ρ ds/dρ,    ρ = ct,

over the elements, each weighted by the solid angle that it takes up as seen from the voxel.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...data.grid import Grid
from ...runtime.progress import track
from ...runtime.threads import slices
from ...settings.reconstruction import DasSettings
from ..engines.choice import Array, Engine, device_for, engine_on
from ..filters import (
    Resampling,
    anti_aliasing,
    band_pass,
    cut_window,
    deconvolution,
    interpolation_correction,
)
from ..geometry import Directivity, trace_volume_rays, window_distances_mm
from ..signals import PreprocessedSignals
from ..surface import BEYOND_RECORDING, UNRECORDED_SHARE, directions_to, element_areas
from .beamformer import aperture_weight, plain_filter

_PER_VOXEL = 2.6
"""Samples per voxel for an image of pressure: nearly the most that the quick kernel takes."""
_SAMPLES_AT_ONCE, _RAYS_AT_ONCE = 2**21, 2**32
"""A group of elements has at most so many samples, and so many rays: about a second's work."""
_MOST_PULSES = 4
"""So many share the work of finding their rays, if their signals are small."""
_LEAST_VIEW = 1e-4
"""A voxel fades out if the elements take up under this share of the angle that they accept."""


class VolumeBeamformer:
    """Sums pulses along the rays of any slices of a volume."""

    def __init__(self, signals: PreprocessedSignals, grid: Grid, settings: DasSettings) -> None:
        self._signals, self._grid, self._settings = signals, grid, settings
        self._is_pressure = settings.output == "pressure"
        probe, speed = signals.probe, signals.scan.speed_of_sound
        self._resampling, self._gains = (
            _pressure_filter(signals, grid, settings)
            if self._is_pressure
            else plain_filter(signals, grid, settings, settings.output)
        )
        self._time_axis = self._resampling.time_axis if self._resampling else signals.time_axis
        self._directivity = _directivity(directions_to(probe, grid), settings)
        self._reach_mm = math.inf
        if self._is_pressure:
            self._areas = element_areas(probe).astype(np.float32)
            self._nearest_mm = max(float(np.median(self._areas)) ** 0.5, grid.spacing_mm)
        if self._is_pressure or not settings.coherence:
            self._reach_mm = BEYOND_RECORDING * self._time_axis.reach_mm(speed)[1]
        window = trace_volume_rays(probe.positions_mm, grid, self._time_axis, speed).window
        samples = max(window, signals.scan.samples)
        self.batch = int(np.clip(_SAMPLES_AT_ONCE / samples / len(probe), 1, _MOST_PULSES))
        self._most_elements = max(_SAMPLES_AT_ONCE // samples, 1)
        self.device = device_for(settings.device, len(signals) * len(probe), grid)

    def sums(self, pulses: range, part: slice) -> tuple[np.ndarray, np.ndarray | None]:
        """The ``(pulse, part, z, y, x)`` sums of some slices.

        For the coherence factor, also what their squares would be if all elements agreed.
        """
        block, coherence = self._grid.slab(part), self._settings.coherence
        traces = self._signals.read(pulses)
        size = min(self._most_elements, max(_RAYS_AT_ONCE // block.size, 1))
        groups = slices(len(traces), math.ceil(len(traces) / math.ceil(len(traces) / size)))
        totals = None
        for group in track("Summing the elements", groups) if len(groups) > 1 else groups:
            engine = self._engine(block, group)
            volumes = engine.gather(self._frames(engine, traces[group], group))
            totals = volumes if totals is None else totals + volumes
        totals = engine.get(totals)
        if self._is_pressure or coherence:
            totals, weight = totals[:-1], totals[-1]
        totals = totals.reshape(len(pulses), -1, *block.shape)
        if self._is_pressure:
            assert self._directivity
            totals /= np.maximum(weight, _LEAST_VIEW * self._directivity.cone_sr, out=weight)
        if not coherence:
            return totals, None
        return totals[:, :-1], totals[:, -1] * (1 if self._is_pressure else weight)

    def _engine(self, block: Grid, group: slice) -> Engine:
        directivity = self._directivity
        if directivity:
            directivity = replace(directivity, normals=directivity.normals[group])
        positions, speed = (
            self._signals.probe.positions_mm[group],
            self._signals.scan.speed_of_sound,
        )
        rays = trace_volume_rays(
            positions, block, self._time_axis, speed, directivity, self._reach_mm
        )
        return engine_on(self.device, rays)

    def _frames(self, engine: Engine, traces: np.ndarray, group: slice) -> Array:
        """``(element, frame, window)``: each pulse's parts and squares, and last the weights."""
        rays, coherence = engine.rays, self._settings.coherence
        if self._resampling is None:
            windows = cut_window(engine, engine.put(traces)[:, :, None], rays.offset, rays.window)
        else:
            windows = self._resampling.windows(engine, engine.put(traces)[:, :, None], self._gains)
        distance = window_distances_mm(rays, self._grid)
        if self._is_pressure:
            windows = windows[:, :, :1] - engine.put(distance) * windows[:, :, 1:]
        elements, pulses, parts, samples = windows.shape
        if not (self._is_pressure or coherence):
            return windows.reshape(elements, pulses * parts, samples)

        step = parts + coherence
        frames = engine.zeros(elements, pulses * step + 1, samples)
        for part in range(parts):
            frames[:, part:-1:step] = windows[:, :, part]
        if coherence:
            frames[:, parts:-1:step] = (windows**2).sum(2)
        frames[:, -1] = 1
        if self._is_pressure:
            begin, end = self._time_axis.reach_mm(self._signals.scan.speed_of_sound)
            fading = np.clip((self._reach_mm - distance) / self._grid.spacing_mm - 1, 0, 1)
            counted = np.where((distance >= begin) & (distance < end), 1, UNRECORDED_SHARE * fading)
            frames[:, -1] = engine.put(counted.astype(np.float32))
            frames *= engine.put(np.maximum(distance, np.float32(self._nearest_mm)) ** -2)
            frames *= engine.put(self._areas[group])[:, None, None]
        return frames


def _pressure_filter(
    signals: PreprocessedSignals, grid: Grid, settings: DasSettings
) -> tuple[Resampling, np.ndarray]:
    """The gains that give 2 s and 2 ds/dρ, without the detail that would fall between voxels."""
    recorded, mm_per_us = signals.time_axis, signals.scan.speed_of_sound / 1000
    per_voxel = grid.spacing_mm * recorded.rate_mhz / mm_per_us
    resampling = Resampling.by(min(_PER_VOXEL / per_voxel, 2), recorded)
    frequency = resampling.frequency
    gain = (
        deconvolution(frequency, signals.probe)
        * anti_aliasing(frequency, mm_per_us, grid)
        * band_pass(frequency, settings, recorded.rate_mhz)
        * interpolation_correction(frequency, resampling.time_axis.rate_mhz)
    )
    return resampling, 2 * np.array([gain, gain * 2j * np.pi * frequency / mm_per_us])


def _directivity(directions: np.ndarray, settings: DasSettings) -> Directivity | None:
    """The aperture's weight, which for pressure includes the foreshortening of an element."""
    window = partial(aperture_weight, settings.acceptance_deg, settings.apodisation)
    widest_deg = settings.acceptance_deg or 90
    if settings.output == "pressure":
        return Directivity.of(directions, lambda cos: cos * window(cos), min(widest_deg, 90))
    if settings.acceptance_deg or settings.apodisation != "none":
        return Directivity.of(directions, window, widest_deg)
    return None
