"""Where the arrays live. Everything above this module is written once, for numpy and torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np
import scipy.fft
from numpy.typing import DTypeLike

from ...data.grid import Grid
from ...runtime.device import choose_kernel_device
from ...runtime.threads import cores, parallel_for, slices
from ..geometry import Rays
from . import gathering, scattering, volume_kernels
from .arrays import Array
from .lanes import WIDTH

_SMALL_JOB = 3e10
"""Pixel-element pairs that the CPU sums in about the time that torch takes to import."""
_ELEMENTS_PER_TASK = 16
"""One thread scatters to this many traces at a time; empirical."""
_NO_TABLE = np.empty(0, np.float32)


class Engine(Protocol):
    """Follows one set of rays on one device."""

    rays: Rays
    device: str
    is_remote: bool
    """Whether its arrays lie on a device that works while the host does something else."""

    def batch(self, samples: int) -> int:
        """How many frames to work on at once, if each of their traces has so many samples."""

    @property
    def parallel(self) -> int:
        """How many such batches may run side by side."""

    def exclusive(self) -> AbstractContextManager[Any]:
        """All work on the engine's arrays belongs in this block, whichever thread does it."""

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """An empty array that `put` moves quickly. Any thread may ask for one at any time."""

    def put(self, array: np.ndarray) -> Array:
        """Move an array to the device."""

    def get(self, array: Array) -> np.ndarray:
        """Fetch an array from the device."""

    def zeros(self, *shape: int) -> Array:
        """A new float32 array."""

    def rfft(self, traces: Array, length: int) -> Array:
        """The spectrum along the last axis, of traces padded to `length`."""

    def irfft(self, spectra: Array, length: int) -> Array:
        """The inverse of `rfft`; a different `length` resamples."""

    def filter_columns(self, spectra: Array, gain: Array) -> Array:
        """Filter complex columns, padded to the length of those of `gain`, and cut them back."""

    def gather(self, windows: Array) -> Array:
        """Sum ``(element, frame, window)`` along the rays into ``(frame, [z,] y, x)``."""

    def scatter(self, images: Array) -> Array:
        """The transpose of `gather`: ``([frame,] [z,] y, x)`` to ``([frame,] element, window)``."""


class NumbaEngine:
    """The CPU."""

    device = "cpu"
    is_remote = False
    _pack = staticmethod(scattering.pack_tiles)
    _scatter = staticmethod(scattering.scatter_tiles)

    def __init__(self, rays: Rays) -> None:
        self.rays = rays

    def batch(self, samples: int) -> int:
        return WIDTH

    @property
    def parallel(self) -> int:
        return cores()

    def exclusive(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype)

    def put(self, array: np.ndarray) -> np.ndarray:
        return array

    get = put

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, np.float32)

    def rfft(self, traces: np.ndarray, length: int) -> np.ndarray:
        return scipy.fft.rfft(traces, length, workers=cores())

    def irfft(self, spectra: np.ndarray, length: int) -> np.ndarray:
        return scipy.fft.irfft(spectra, length, workers=cores())

    def filter_columns(self, spectra: np.ndarray, gain: np.ndarray) -> np.ndarray:
        padded = scipy.fft.fft(spectra, len(gain), axis=-2, workers=cores())
        padded *= gain
        filtered = scipy.fft.ifft(padded, axis=-2, overwrite_x=True, workers=cores())
        return filtered[..., : spectra.shape[-2], :]

    def _geometry(self, part: slice) -> tuple[Any, ...]:
        rays = self.rays
        weights = None if rays.weights is None else rays.weights[part]
        extra = None if rays.extra is None else rays.extra[part]
        return rays.x[part], rays.y[part], rays.pitch, rays.first, weights, extra, rays.narrow

    def gather(self, windows: np.ndarray) -> np.ndarray:
        elements, frames, samples = windows.shape
        if (elements, samples) != (len(self.rays.x), self.rays.window):
            raise ValueError(f"windows of shape {windows.shape} do not belong to these rays")
        images = np.empty((frames, *self.rays.shape), np.float32)
        self._gather_into(images, np.ascontiguousarray(windows, np.float32))
        return images

    def _gather_into(self, images: np.ndarray, windows: np.ndarray) -> None:
        geometry, tops = self._geometry(slice(None)), range(0, self.rays.shape[0], gathering.BLOCK)
        for part in slices(len(images), WIDTH):
            gather, traces = gathering.gather_tiles, np.ascontiguousarray(windows[:, part])
            if gathering.is_quicker_by_frames(traces.shape[1], self.rays.narrow):
                gather, traces = gathering.gather_frames, gathering.frames_last(traces)
            parallel_for(partial(gather, traces, *geometry, images[part]), tops)

    def scatter(self, images: np.ndarray) -> np.ndarray:
        frames = images.shape[: -len(self.rays.shape)]
        if images.shape != (*frames, *self.rays.shape):
            raise ValueError(f"an image of shape {images.shape} does not belong to these rays")
        traces = self.zeros(*frames, len(self.rays.x), self.rays.window)
        for frame in np.ndindex(frames):
            self._scatter_into(traces[frame], np.ascontiguousarray(images[frame], np.float32))
        return traces

    def _scatter_into(self, traces: np.ndarray, image: np.ndarray) -> None:
        tiles = self._pack(image)
        parallel_for(
            lambda part: self._scatter(*tiles, *self._geometry(part), traces[part]),
            slices(len(traces), _ELEMENTS_PER_TASK),
        )


class NumbaVolumeEngine(NumbaEngine):
    """The CPU, with the kernels for volumes."""

    _pack = staticmethod(volume_kernels.pack_bricks)
    _scatter = staticmethod(volume_kernels.scatter_bricks)

    def _geometry(self, part: slice) -> tuple[Any, ...]:
        rays, directivity = self.rays, self.rays.directivity
        assert rays.z is not None
        places = np.column_stack([rays.x[part], rays.y[part], rays.z[part]])
        if directivity is None:
            return places, rays.pitch, rays.first, None, _NO_TABLE, np.float32(1)
        gains = _NO_TABLE if directivity.is_cosine else directivity.gains
        return places, rays.pitch, rays.first, directivity.normals[part], gains, directivity.steps

    def _gather_into(self, images: np.ndarray, windows: np.ndarray) -> None:
        shared = (windows, *self._geometry(slice(None)), np.float32(self.rays.reach))
        corners = product(*(range(0, side, volume_kernels.BLOCK) for side in self.rays.shape))
        parallel_for(lambda corner: volume_kernels.gather_block(*shared, corner, images), corners)


def device_for(wanted: str, traces: int, grid: Grid) -> str:
    """The device for a job that follows the rays from so many traces in all to a grid.

    A volume's rays outgrow any table, so torch makes them anew in each pass, at some hundreds of
    bytes of memory traffic each. The CPU's kernels keep them in registers.
    """
    is_small = traces * grid.size < _SMALL_JOB
    return choose_kernel_device(wanted, small=is_small, suits_gpu=not grid.is_volume)


def exclusive_on(device: str) -> Callable[[], AbstractContextManager[Any]]:
    """The `exclusive` of every engine on a device."""
    if device == "cpu":
        return nullcontext
    from .gpu import TorchEngine

    return TorchEngine.exclusive


def engine_on(device: str, rays: Rays) -> Engine:
    """numba on the CPU, torch anywhere else."""
    if device == "cpu":
        return NumbaEngine(rays) if rays.z is None else NumbaVolumeEngine(rays)
    from .gpu import TorchEngine

    return TorchEngine(rays, device)
