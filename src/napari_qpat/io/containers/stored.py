"""Arrays and structures that stay in their file until they are asked for."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...data.scan import StoredSignals
from ...runtime.limits import require_memory
from ..reading import reading

READ_AT_ONCE = 2**28
"""Bytes. Of a larger array, only the parts in use are read, where the format allows."""


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array in a file, indexed with numbers and slices. It holds no open file."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[tuple[Any, ...]], np.ndarray]
    """Takes a number or a slice for every axis."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, key: Any) -> np.ndarray:
        key = (*np.index_exp[key], *[slice(None)] * self.ndim)[: self.ndim]
        parts = zip(key, self.shape, strict=True)
        count = math.prod(len(range(n)[part]) for part, n in parts if isinstance(part, slice))
        require_memory(count * self.dtype.itemsize, str(self.path), "split it")
        with reading(self.path):
            return np.asarray(self.fetch(key), self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)


Array = np.ndarray | StoredArray


@dataclass
class Whole:
    """The `fetch` of an array that can only be read whole, which happens once."""

    load: Callable[[], np.ndarray]

    @cached_property
    def _values(self) -> np.ndarray:
        return self.load()

    def __call__(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._values[key]


class Members(Mapping[Any, Any]):
    """A group or struct by name, or a cell or struct array by number.

    A member is read when it is asked for. It is `Members`, an `Array`, text, or None for anything
    that is empty or that only MATLAB can decode.
    """

    def __init__(self, keys: Collection[Any], fetch: Callable[[Any], Any]) -> None:
        self._keys, self._fetch = keys, fetch
        self.numbered = isinstance(keys, range)

    def __getitem__(self, key: Any) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return self._fetch(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def entries(member: Any) -> Mapping[int, Any]:
    """A cell or struct array by number, also where it has one entry or none."""
    if isinstance(member, Members) and member.numbered:
        return member
    return {} if member is None else {0: member}


def number(member: Any) -> float | None:
    """The value of a member that is one finite number."""
    if not isinstance(member, Array) or member.size != 1 or member.dtype.kind not in "biuf":
        return None
    value = float(np.asarray(member).item())
    return value if math.isfinite(value) else None


def stacked(path: Path, parts: Sequence[Array]) -> StoredArray:
    """Arrays of one shape, along a new first axis."""
    if len({part.shape for part in parts}) > 1:
        raise ValueError("arrays that belong together differ in shape")
    dtype = np.result_type(*{part.dtype for part in parts})
    return StoredArray(path, (len(parts), *parts[0].shape), dtype, partial(_of_parts, parts))


def _of_parts(parts: Sequence[Array], key: tuple[Any, ...]) -> np.ndarray:
    if isinstance(key[0], slice):
        return np.stack([part[key[1:]] for part in parts[key[0]]])
    return parts[key[0]][key[1:]]


def loaded(values: Array, plane: Collection[int]) -> Any:
    """An array in memory or, if it is large, as a dask array with these two axes in each chunk."""
    if not isinstance(values, StoredArray) or values.nbytes <= READ_AT_ONCE:
        return np.asarray(values)
    import dask.array

    chunks = tuple(-1 if axis in plane else 1 for axis in range(values.ndim))
    meta = np.empty((0,) * values.ndim, values.dtype)
    return dask.array.from_array(values, chunks, name=False, meta=meta, fancy=False)


def pulses(path: Path, array: Array, axes: str) -> StoredSignals:
    """The signals of an array whose `axes` are keys of `AXES`, or "-" for one of length 1.

    Axes that are named beyond the array's last have length 1, as in MATLAB.
    """
    sizes = dict(zip(axes, array.shape, strict=False))
    kept = "fwes" if "w" in axes else "fes" if "f" in axes else "es"
    reader = _Pulse(path.resolve(), array, axes, sizes.get("w", 1))
    return StoredSignals(tuple(sizes.get(axis, 1) for axis in kept), array.dtype, reader)


@dataclass(frozen=True)
class _Pulse:
    path: Path
    array: Array
    axes: str
    wavelengths: int

    def __call__(self, pulse: int) -> np.ndarray:
        place = {"f": pulse // self.wavelengths, "w": pulse % self.wavelengths, "-": 0}
        key = tuple(place.get(axis, slice(None)) for axis in self.axes[: self.array.ndim])
        signals = self.array[key]
        return signals if self.axes.index("e") < self.axes.index("s") else signals.T
