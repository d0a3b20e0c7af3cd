"""The acoustic operator on a GPU: the same rays, as tables of samples and shares."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ...runtime.device import free_memory
from ...runtime.threads import slices
from ..geometry import CELL, DIRECTIVITY_STEPS, LEAST_DELAY, Rays

_BYTES_PER_RAY = 16
"""Two int32 samples and two float32 shares."""
_WORKSPACE = 5
"""How many times its own size a table needs while it is made or used."""
_LARGEST_TABLE_BYTES = 2**30
_BYTES_PER_VALUE = 64
"""To allow for each sample and pixel of a frame, with its spectra and copies; empirical."""
_MOST_FRAMES = 128
_one_thread = threading.RLock()
"""Dask may ask for several images at once. Apple's MPS does not survive two threads, and on any
GPU a batch is sized as if it had the memory to itself. All engines share the lock."""

Table = tuple[torch.Tensor, torch.Tensor]
Followed = tuple[torch.Tensor, torch.Tensor | None]
"""The delays and weights of rays, as ``(row, column, element)``."""


class TorchEngine:
    """See `choice.Engine`.

    The tables are kept on the device if they fit in a third of its free memory; otherwise they
    are made anew, a few rows of the image at a time. A volume's rows run on from slice to slice.
    Their making copies nothing to or from the host, so it never waits for the device.
    """

    parallel = 1

    def __init__(self, rays: Rays, device: str, memory: float | None = None) -> None:
        self.rays, self.device = rays, device
        budget = (free_memory(device) if memory is None else memory) / 3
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
        frame_bytes = _BYTES_PER_VALUE * (elements * rays.window + rows * columns)
        self.batch = int(np.clip(budget // frame_bytes, 1, _MOST_FRAMES))

    @staticmethod
    def exclusive() -> AbstractContextManager[Any]:
        return _one_thread

    def put(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def get(self, array: torch.Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.device)

    def rfft(self, traces: torch.Tensor, length: int) -> torch.Tensor:
        return torch.fft.rfft(traces, length)

    def irfft(self, spectra: torch.Tensor, length: int) -> torch.Tensor:
        return torch.fft.irfft(spectra, length)

    def filter_plane(
        self, image: torch.Tensor, gain: torch.Tensor, padded: tuple[int, ...]
    ) -> torch.Tensor:
        rows, columns = image.shape
        return torch.fft.irfft2(torch.fft.rfft2(image, padded) * gain, padded)[:rows, :columns]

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
        if self.device == "mps" and frames > 1:  # it lacks embedding_bag before torch 2.10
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

    def scatter(self, image: torch.Tensor) -> torch.Tensor:
        traces = self.zeros(len(self.rays.x) * self.rays.window)
        image = image.reshape(-1, self.rays.shape[-1])
        for part, (samples, shares) in zip(self._parts, self._tables(), strict=True):
            traces.index_add_(0, samples.view(-1), (shares * image[part].reshape(-1, 1)).view(-1))
        return traces.view(-1, self.rays.window)


def _at_pixels(nodes: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Interpolate a table of nodes to ``(row, column, element)``."""
    table = nodes.permute(1, 2, 0)
    table = torch.lerp(table[rows // CELL], table[rows // CELL + 1], _within(rows)[:, None])
    return torch.lerp(table[:, columns // CELL], table[:, columns // CELL + 1], _within(columns))


def _within(pixels: torch.Tensor) -> torch.Tensor:
    """How far each pixel lies from its node to the next, as a column."""
    return (pixels % CELL / CELL)[:, None]
