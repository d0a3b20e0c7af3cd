"""The acoustic operator on a GPU: the same rays, as tables of samples and shares."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import DTypeLike

from ...runtime.device import free_memory, send
from ...runtime.threads import slices
from ..geometry import CELL, DIRECTIVITY_STEPS, LEAST_DELAY, Rays

_BYTES_PER_RAY = 16
"""Two int32 samples and two float32 shares."""
_WORKSPACE = 5
"""How many times its own size a table needs while it is made or used."""
_LARGEST_TABLE_BYTES = 2**30
_BYTES_PER_VALUE = 64
"""To allow for each sample and pixel of a frame, with its spectra and copies; empirical."""
_MOST_FRAMES, _MOST_SAMPLES = 128, 2**26
"""Of a batch. The host holds the samples of two batches."""
_LEAST_LOCKED_BYTES, _MOST_LOCKED_BYTES = 2**20, 2**29
"""Arrays of these sizes travel through page-locked memory, which torch keeps for reuse."""
_SORTING_WORKSPACE = 4
"""How many times its size a table needs while it is sorted by sample, with the result."""
_one_thread = threading.RLock()
"""Dask may ask for several images at once. Apple's MPS does not survive two threads, and on any
GPU a batch is sized as if it had the memory to itself. All engines share the lock."""

Table = tuple[torch.Tensor, torch.Tensor]
Transposed = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""A table sorted by sample: its pixels, where each sample's pixels begin, and their shares."""
Followed = tuple[torch.Tensor, torch.Tensor | None]
"""The delays and weights of rays, as ``(row, column, element)``."""


class TorchEngine:
    """See `choice.Engine`.

    The tables are kept on the device if they fit in a third of its free memory; otherwise they
    are made anew, a few rows of the image at a time. A volume's rows run on from slice to slice.
    Their making copies nothing to or from the host, so it never waits for the device.
    """

    parallel = 1
    is_remote = True

    def __init__(self, rays: Rays, device: str, memory: float | None = None) -> None:
        self.rays, self.device = rays, device
        self._budget = budget = (free_memory(device) if memory is None else memory) / 3
        rows, columns = math.prod(rays.shape[:-1]), rays.shape[-1]
        elements = len(rays.x)
        self._index = torch.int32 if elements * rays.window < 2**31 else torch.int64
        row_bytes = _BYTES_PER_RAY * columns * elements
        rows_per_table = int(min(budget / _WORKSPACE, _LARGEST_TABLE_BYTES) // row_bytes)
        self._parts = slices(rows, max(rows_per_table, 1))
        with self.exclusive():
            arrays = vars(rays) | (vars(rays.directivity) if rays.directivity else {})
            self._held = {
                name: self.put(one) for name, one in arrays.items() if isinstance(one, np.ndarray)
            }
            self._kept = list(map(self._table, self._parts)) if rows * row_bytes < budget else None
        # MPS lacks embedding_bag before torch 2.10.
        self._has_bags = device != "mps"
        self._can_transpose = self._has_bags and _SORTING_WORKSPACE * rows * row_bytes < budget

    def batch(self, samples: int) -> int:
        samples = len(self.rays.x) * max(samples, self.rays.window)
        fitting = self._budget // (_BYTES_PER_VALUE * (samples + math.prod(self.rays.shape)))
        return max(int(min(fitting, _MOST_FRAMES, _MOST_SAMPLES // samples)), 1)

    @staticmethod
    def exclusive() -> AbstractContextManager[Any]:
        return _one_thread

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = int(math.prod(shape)) * np.dtype(dtype).itemsize
        if self.device.startswith("cuda") and _LEAST_LOCKED_BYTES <= size <= _MOST_LOCKED_BYTES:
            # Some systems lock little memory, and the ordinary kind is only slower.
            with suppress(RuntimeError), torch.cuda.device(self.device):
                locked = torch.empty(size, dtype=torch.uint8, pin_memory=True)
                return locked.numpy().view(dtype).reshape(shape)
        return np.empty(shape, dtype)

    def put(self, array: np.ndarray) -> torch.Tensor:
        if array.dtype == np.uint16:  # which not every device knows
            return send(array.view(np.int16), self.device).int() & 0xFFFF
        return send(array, self.device)

    def get(self, array: torch.Tensor) -> np.ndarray:
        fetched = self.staging(array.shape, np.float32)
        torch.from_numpy(fetched).copy_(array.contiguous())
        return fetched

    def zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.device)

    def rfft(self, traces: torch.Tensor, length: int) -> torch.Tensor:
        return torch.fft.rfft(traces, length)

    def irfft(self, spectra: torch.Tensor, length: int) -> torch.Tensor:
        # A real signal has no imaginary part at 0 or at the Nyquist frequency. A CPU ignores one,
        # but what cuFFT makes of it is undefined.
        spectra = spectra[..., : length // 2 + 1].clone()
        spectra.imag[..., 0].zero_()
        if length % 2 == 0:
            spectra.imag[..., length // 2 :].zero_()
        return torch.fft.irfft(spectra, length)

    def filter_columns(self, spectra: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        filtered = torch.fft.ifft(torch.fft.fft(spectra, len(gain), dim=-2) * gain, dim=-2)
        return filtered[..., : spectra.shape[-2], :]

    def _table(self, part: slice) -> Table:
        """For each pixel of some rows: its two samples of every element, and their shares."""
        rays = self.rays
        rows = torch.arange(part.start, part.stop, device=self.device)
        columns = torch.arange(rays.shape[-1], device=self.device)
        follow = self._in_plane if rays.z is None else self._in_volume
        delay, weights = follow(rows, columns)
        delay -= float(rays.first)
        early = delay.floor()
        shares = torch.stack([1 - (delay - early), delay - early], -1)
        if weights is not None:
            shares *= weights[..., None]
        starts = rays.window * torch.arange(len(rays.x), dtype=self._index, device=self.device)
        sample = early.to(self._index) + starts
        samples = torch.stack([sample, sample + 1], -1)
        return samples.view(-1, 2 * len(rays.x)), shares.view(-1, 2 * len(rays.x))

    def _offsets(self, axis: str, pixels: torch.Tensor) -> torch.Tensor:
        """From the elements to these pixels along an axis, as ``(pixel, element)``."""
        return float(self.rays.pitch) * pixels[:, None] - self._held[axis]

    def _in_plane(self, rows: torch.Tensor, columns: torch.Tensor) -> Followed:
        dy, dx = self._offsets("y", rows)[:, None], self._offsets("x", columns)
        delay = (dx**2 + dy**2).sqrt_()
        if "extra" in self._held:
            delay += _at_pixels(self._held["extra"], rows, columns)
        weights = self._held.get("weights")
        return delay, None if weights is None else _at_pixels(weights, rows, columns)

    def _in_volume(self, rows: torch.Tensor, columns: torch.Tensor) -> Followed:
        height = self.rays.shape[1]
        dz, dy = self._offsets("z", rows // height), self._offsets("y", rows % height)
        dx = self._offsets("x", columns)
        delay = (dx**2 + (dy**2 + dz**2)[:, None]).sqrt_()
        if (directivity := self.rays.directivity) is None:
            return delay, None
        nx, ny, nz = self._held["normals"].T
        cosine = (nx * dx + (ny * dy + nz * dz)[:, None]).div_(delay.clamp(min=LEAST_DELAY))
        step = (1 - cosine).mul_(float(directivity.steps)).clamp_(0, DIRECTIVITY_STEPS)
        gains, before = self._held["gains"], step.int()
        return delay, torch.lerp(gains[before], gains[1:][before], step.frac_())

    def _tables(self) -> Iterator[Table]:
        return iter(self._kept or map(self._table, self._parts))

    def gather(self, windows: torch.Tensor) -> torch.Tensor:
        frames = windows.shape[1]
        if frames > 1 and not self._has_bags:
            return torch.cat([self.gather(frame) for frame in windows.split(1, 1)])
        frames_last = windows.permute(0, 2, 1).reshape(-1, frames).contiguous()
        sums = []
        for samples, shares in self._tables():
            if frames > 1:
                part = F.embedding_bag(samples, frames_last, mode="sum", per_sample_weights=shares)
            else:  # with one frame, embedding_bag would leave most of a GPU's threads idle
                values = frames_last.index_select(0, samples.view(-1)).view_as(shares)
                part = (values * shares).sum(1, keepdim=True)
            sums.append(part)
        return torch.cat(sums).T.reshape(-1, *self.rays.shape)

    def scatter(self, images: torch.Tensor) -> torch.Tensor:
        rays = self.rays
        frames = images.reshape(-1, math.prod(rays.shape[:-1]), rays.shape[-1])
        if len(frames) > 1 and self._can_transpose:
            traces = self._scatter_by_sample(frames)
        else:
            traces = self._scatter_by_pixel(frames)
        return traces.reshape(*images.shape[: -len(rays.shape)], len(rays.x), rays.window)

    def _scatter_by_pixel(self, frames: torch.Tensor) -> torch.Tensor:
        """Each pixel adds to its samples, a frame at a time. The frames share a table's making."""
        traces = self.zeros(len(frames), len(self.rays.x) * self.rays.window)
        for part, (samples, shares) in zip(self._parts, self._tables(), strict=True):
            for trace, image in zip(traces, frames, strict=True):
                sent = shares * image[part].reshape(-1, 1)
                trace.index_add_(0, samples.view(-1), sent.view(-1))
        return traces

    def _scatter_by_sample(self, frames: torch.Tensor) -> torch.Tensor:
        """Each sample sums its pixels in all frames at once, so no two threads write to one."""
        traces = self.zeros(len(self.rays.x) * self.rays.window, len(frames))
        for part, (pixels, starts, shares) in zip(self._parts, self._transposed, strict=True):
            frames_last = frames[:, part].flatten(1).T.contiguous()
            traces += F.embedding_bag(
                pixels, frames_last, starts, mode="sum", per_sample_weights=shares
            )
        return traces.T

    @cached_property
    def _transposed(self) -> list[Transposed]:
        count = len(self.rays.x) * self.rays.window
        every_sample = torch.arange(count, dtype=self._index, device=self.device)
        tables = []
        for samples, shares in self._tables():
            ordered, order = samples.view(-1).sort(stable=True)
            starts = torch.searchsorted(ordered, every_sample, out_int32=True)
            tables.append(((order // samples.shape[1]).int(), starts, shares.view(-1)[order]))
        return tables


def _at_pixels(nodes: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Interpolate a table of nodes to ``(row, column, element)``."""
    table = nodes.permute(1, 2, 0)
    table = torch.lerp(table[rows // CELL], table[rows // CELL + 1], _within(rows)[:, None])
    return torch.lerp(table[:, columns // CELL], table[:, columns // CELL + 1], _within(columns))


def _within(pixels: torch.Tensor) -> torch.Tensor:
    """How far each pixel lies from its node to the next, as a column."""
    return (pixels % CELL / CELL)[:, None]
