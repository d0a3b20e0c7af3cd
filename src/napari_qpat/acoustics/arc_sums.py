"""Sums along the arcs that each element hears, for many images of one sample at once.

A fit needs dozens of images that share their rays, and needs their faint high frequencies free of
the strong low ones' aliases. So this kernel takes an image to each lane of a vector, and spreads a
pixel over four samples by a cubic spline, where `engines.scattering` takes a pixel to each lane.
"""

from functools import partial

import numpy as np

from ..data.grid import Grid
from ..data.probe import Probe
from ..runtime.jit import kernel
from ..runtime.threads import parallel_for, slices
from .engines.lanes import WIDTH, load, store
from .engines.tiles import aligned_zeros
from .geometry import SoundSpeedModel

_BEARINGS = 512
"""At so many of them, each element's distance to the outline is tabulated."""
_ELEMENTS_PER_TASK = 32


class ArcSums:
    """The rays from some `pixels` of a grid, given by flat index, to the elements."""

    def __init__(
        self,
        probe: Probe,
        grid: Grid,
        pixels: np.ndarray,
        speeds: SoundSpeedModel,
        times_us: np.ndarray,
    ) -> None:
        self._pixels, self._speed, self._samples = pixels, speeds.speed, len(times_us)
        rows, columns = np.divmod(pixels, grid.shape[1])
        places = np.array([grid.x[columns], grid.y[rows]], np.float32)
        outline = np.array(speeds.outline_mm, np.float32)
        rays = _trace(probe.positions_mm.astype(np.float32), places, outline)
        step_us = times_us[1] - times_us[0]
        self._delays, self._inside = rays * np.float32(1000 / speeds.speed / step_us)
        self._delays -= np.float32(times_us[0] / step_us)
        self._step_us = step_us

    def __call__(self, images: np.ndarray, sample_speed: float) -> np.ndarray:
        """From ``(image, y, x)`` to ``(image, element, time)``."""
        return self._sums(images, sample_speed, None)

    def times_transit(self, images: np.ndarray, sample_speed: float) -> np.ndarray:
        """The same, with each ray weighted by its time within the sample, in µs."""
        sums = self._sums(images, sample_speed, self._inside)
        return sums * np.float32(self._step_us * self._speed / sample_speed)

    def _sums(
        self, images: np.ndarray, sample_speed: float, weights: np.ndarray | None
    ) -> np.ndarray:
        if not 0.5 < sample_speed / self._speed < 2:
            raise ValueError(f"a speed of {sample_speed} m/s does not belong to these rays")
        values = images.reshape(len(images), -1).take(self._pixels, axis=1)
        sums = np.empty((len(images), len(self._delays), self._samples), np.float32)
        slowing = np.float32(self._speed / sample_speed - 1)
        for some in slices(len(images), WIDTH):
            lanes = np.zeros((len(self._pixels), WIDTH), np.float32)
            lanes[:, : len(values[some])] = values[some].T
            rays = self._delays, self._inside, slowing, weights
            scatter = partial(_scatter, lanes, *rays, sums[some])
            parallel_for(scatter, slices(len(self._delays), _ELEMENTS_PER_TASK))
        return sums


@kernel
def _trace(elements: np.ndarray, places: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Each ray's length, and its length beyond where it enters the outline."""
    rays = np.empty((2, len(elements), places.shape[1]), np.float32)
    middle_x, middle_y = outline[:, 0].mean(), outline[:, 1].mean()
    for element in range(len(elements)):
        # Ahead and aside, as the element sees them when it looks at the sample.
        x, y = elements[element, 0], elements[element, 1]
        away = np.hypot(middle_x - x, middle_y - y)
        look_x, look_y = (middle_x - x) / away, (middle_y - y) / away
        ahead = (outline[:, 0] - x) * look_x + (outline[:, 1] - y) * look_y
        slopes = ((outline[:, 1] - y) * look_x - (outline[:, 0] - x) * look_y) / ahead
        first, per_slope = slopes.min(), np.float32((_BEARINGS - 1) / np.ptp(slopes))
        bearings = (slopes - first) * per_slope
        nearness = np.zeros(_BEARINGS, np.float32)  # 1 / ahead is linear along a side
        for corner in range(len(outline)):
            a, b = bearings[corner - 1], bearings[corner]
            for bearing in range(int(np.ceil(min(a, b))), min(int(max(a, b)) + 1, _BEARINGS)):
                share = (bearing - a) / (b - a + 1e-9)
                here = (1 - share) / ahead[corner - 1] + share / ahead[corner]
                nearness[bearing] = max(nearness[bearing], here)
        nearness[0] = nearness[-1] = 0
        entries = np.float32(1) / np.maximum(nearness, np.float32(1e-6))
        for pixel in range(places.shape[1]):
            dx, dy = places[0, pixel] - x, places[1, pixel] - y
            length, per_depth = (
                np.sqrt(dx * dx + dy * dy),
                np.float32(1) / (dx * look_x + dy * look_y),
            )
            bearing = ((dy * look_x - dx * look_y) * per_depth - first) * per_slope
            entry = entries[np.uint32(min(max(bearing + np.float32(0.5), 0), _BEARINGS - 1))]
            rays[0, element, pixel] = length
            rays[1, element, pixel] = length * max(np.float32(1) - entry * per_depth, np.float32(0))
    return rays


@kernel
def _scatter(
    lanes: np.ndarray,
    delays: np.ndarray,
    inside: np.ndarray,
    slowing: np.float32,
    weights: np.ndarray | None,
    sums: np.ndarray,
    elements: slice,
) -> None:
    images, _, samples = sums.shape
    count, one, sixth = len(lanes), np.float32(1), np.float32(1 / 6)
    trace = aligned_zeros(samples * WIDTH)
    starts, taps = np.empty(count, np.int32), np.empty((4, count), np.float32)
    for element in range(elements.start, elements.stop):
        for pixel in range(count):
            delay = delays[element, pixel] + slowing * inside[element, pixel]
            delay = min(max(delay, one), np.float32(samples - 3))
            early = np.int32(delay)
            late, weight = delay - np.float32(early), sixth
            rest = one - late
            if weights is not None:
                weight *= weights[element, pixel]
            starts[pixel] = (early - 1) * WIDTH
            taps[0, pixel] = weight * rest * rest * rest
            taps[1, pixel] = weight * (np.float32(4) - np.float32(3) * late * late * (one + rest))
            taps[2, pixel] = weight * (np.float32(4) - np.float32(3) * rest * rest * (one + late))
            taps[3, pixel] = weight * late * late * late
        trace[:] = 0
        for pixel in range(count):
            sent = load(lanes, pixel * WIDTH)
            for tap in range(4):
                place = starts[pixel] + tap * WIDTH
                store(trace, place, load(trace, place) + taps[tap, pixel] * sent)
        for image in range(images):
            for sample in range(samples):
                sums[image, element, sample] = trace[sample * WIDTH + image]
