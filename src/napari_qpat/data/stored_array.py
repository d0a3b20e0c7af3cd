"""The one array that stays in its file until it is indexed.

A dask array would do the same, but is slower to open and to index, pulse by pulse
(benchmarks/stored_signals.py). Images, which xarray computes with, wrap this one in dask.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.limits import require_memory, require_size

Key = tuple[Any, ...]
"""For every axis, an index from 0 or a slice that runs forward."""
PlaneReader = Callable[[int], np.ndarray]
"""Takes the number of a plane, counted through the leading axes, and gives the last two axes."""


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array in a file, which is indexed as NumPy's are. It holds no open file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[Key], np.ndarray]
    path: Path | None = None
    """The file, which must not be overwritten while the array is in use."""
    name: str = ""
    """What the array is called in that file."""

    @classmethod
    def from_planes(
        cls, shape: tuple[int, ...], dtype: np.dtype, read: PlaneReader, path: Path | None = None
    ) -> "StoredArray":
        """An array that is read a plane at a time, such as signals are by the pulse."""
        require_size(shape)
        return cls(shape, dtype, partial(_gather_planes, shape, dtype, read), path)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        key = np.index_exp[key]
        if unusual := _unusual(key):
            if self._selects_whole_planes(key, unusual):
                return _gather_planes(self.shape, self.dtype, self._plane, key)
            return self[()][key]
        if len(key) > self.ndim:
            raise IndexError(f"{len(key)} indices were given for {self.ndim} axes")
        whole_key, count = [], 1
        for axis, length in enumerate(self.shape):
            part = key[axis] if axis < len(key) else slice(None)
            if isinstance(part, slice):
                count *= len(range(length)[part])
            else:
                part = range(length)[part]
            whole_key.append(part)
        _require_memory(count, self.dtype)
        return np.asarray(self.fetch(tuple(whole_key)), self.dtype)

    def _selects_whole_planes(self, key: Key, unusual: list[Any]) -> bool:
        """Whether `key` can choose planes first and then cut them, and still mean what it does."""
        if any(part is Ellipsis or part is None or np.ndim(part) > 1 for part in unusual):
            return False
        within_plane = key[max(self.ndim - 2, 0) :]
        return all(isinstance(part, slice) for part in within_plane)

    def _plane(self, number: int) -> np.ndarray:
        return self[np.unravel_index(number, self.shape[:-2]) if self.ndim > 2 else ()]


def _unusual(key: Key) -> list[Any]:
    """The parts of an index that are neither a number nor a slice that runs forward."""
    return [
        part
        for part in key
        if not isinstance(part, int | np.integer)
        and not (isinstance(part, slice) and (part.step or 1) > 0)
    ]


def _require_memory(values: int, dtype: np.dtype) -> None:
    require_memory(values * dtype.itemsize, "Reading the array", "read fewer frames at a time")


def _gather_planes(
    shape: tuple[int, ...], dtype: np.dtype, read: PlaneReader, key: Key
) -> np.ndarray:
    """A new array of what `key` selects, for which only the planes that it touches are read."""
    stack_shape = shape[:-2]
    stack_key, plane_key = key[: len(stack_shape)], key[len(stack_shape) :]
    if len(stack_key) == len(stack_shape) and all(type(part) is int for part in stack_key):
        number = 0
        for index, length in zip(stack_key, stack_shape, strict=True):
            number = number * length + range(length)[index]
        return np.array(read(number), dtype, order="C")[plane_key]
    numbers = np.arange(math.prod(stack_shape)).reshape(stack_shape)[stack_key]
    _require_memory(numbers.size * math.prod(shape[-2:]), dtype)
    planes = np.empty((*numbers.shape, *shape[-2:]), dtype)
    for place in np.ndindex(numbers.shape):
        planes[place] = read(int(numbers[place]))
    return planes[(slice(None),) * numbers.ndim + plane_key]
