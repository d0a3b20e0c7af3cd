"""The acoustic operator on a GPU: the same rays, as tables of samples and shares."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ...runtime.device import free_memory
from ...runtime.threads import slices
from ..geometry import CELL, Rays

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


class TorchEngine:
    """See `choice.Engine`.

    The tables are kept on the device if they fit in a third of its free memory; otherwise they
    are made anew, a few rows of the image at a time.
    """

    parallel = 1

    def __init__(self, rays: Rays, device: str, memory: float | None = None) -> None:
        self.rays, self.device = rays, device
        budget = (free_memory(device) if memory is None else memory) / 3
        rows, columns = rays.shape
        elements = len(rays.x)
        row_bytes = _BYTES_PER_RAY * columns * elements
        rows_per_table = int(min(budget / _WORKSPACE, _LARGEST_TABLE_BYTES) // row_bytes)
        self._parts = slices(rows, max(rows_per_table, 1))
        with self.exclusive():
            self._kept = list(map(self._table, self._parts)) if rows * row_bytes < budget else None
        frame_bytes = _BYTES_PER_VALUE * (elements * rays.window + rows * columns)
        self.batch = int(np.clip(budget // frame_bytes, 1, _MOST_FRAMES))

    def exclusive(self) -> AbstractContextManager[Any]:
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

    def _at_pixels(
        self, nodes: np.ndarray, rows: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        """Interpolate a table of nodes to ``(row, column, element)``."""
        table = self.put(nodes).permute(1, 2, 0)
        table = torch.lerp(table[rows // CELL], table[rows // CELL + 1], _within(rows)[:, None])
        return torch.lerp(
            table[:, columns // CELL], table[:, columns // CELL + 1], _within(columns)
        )

    def _table(self, part: slice) -> Table:
        """For each pixel of some rows: its two samples of every element, and their shares."""
        rays, pitch = self.rays, float(self.rays.pitch)
        rows = torch.arange(part.start, part.stop, device=self.device)
        columns = torch.arange(rays.shape[1], device=self.device)
        dy = pitch * rows[:, None, None] - self.put(rays.y)
        dx = pitch * columns[:, None] - self.put(rays.x)
        delay = (dx**2 + dy**2).sqrt() - float(rays.first)
        if rays.extra is not None:
            delay += self._at_pixels(rays.extra, rows, columns)
        early = delay.floor()
        shares = torch.stack([1 - (delay - early), delay - early], -1)
        if rays.weights is not None:
            shares *= self._at_pixels(rays.weights, rows, columns)[..., None]
        starts = rays.window * torch.arange(len(rays.x), dtype=torch.int32, device=self.device)
        sample = early.int() + starts
        samples = torch.stack([sample, sample + 1], -1)
        return samples.view(-1, 2 * len(rays.x)), shares.view(-1, 2 * len(rays.x))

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
        for part, (samples, shares) in zip(self._parts, self._tables(), strict=True):
            traces.index_add_(0, samples.view(-1), (shares * image[part].reshape(-1, 1)).view(-1))
        return traces.view(-1, self.rays.window)


def _within(pixels: torch.Tensor) -> torch.Tensor:
    """How far each pixel lies from its node to the next, as a column."""
    return (pixels % CELL / CELL)[:, None]
