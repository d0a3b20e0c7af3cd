"""HDF5, for the formats that are built on it. MATLAB's v7.3 is one of them."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...data.stored_array import Key, StoredArray
from ...errors import InputError
from ..reading import DamageError, decoding
from .stored import Members

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MOST_METADATA = 2**25
"""Values in a dataset that describes the signals."""
_SMALL = 4096
"""Values. So few are read at once, which is quicker than opening the file again."""
Route = tuple[str | tuple[int, ...], ...]
"""From the root to an item: names in groups, and places in datasets of references."""


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    """A new file, or one of ours to add to. A full disk is an `OSError`.

    It has no buffers of data: HDF5 crashes the process if a full disk keeps it from emptying one.
    The layout is that of HDF5 1.8, which has checksums and is the newest that every MATLAB reads.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 1, 0, 1)
    access.set_libver_bounds(h5py.h5f.LIBVER_V18, h5py.h5f.LIBVER_V18)
    try:
        if path.exists():
            opened = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR, fapl=access)
        else:
            opened = h5py.h5f.create(os.fsencode(path), fapl=access)
        with h5py.File(opened) as file:
            yield file
    except (OSError, RuntimeError) as error:
        if number := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        raise


def holds(path: Path, *names: str) -> bool:
    """Whether `path` is an HDF5 file with all these entries."""
    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return all(name in file for name in names)


def names(group: h5py.Group) -> list[str]:
    """The names of a group's items."""
    found = list(group)
    if not all(isinstance(name, str) for name in found):
        raise DamageError(f"a name in {group.name} is not text")
    return found


def subgroup(group: h5py.Group, name: str) -> h5py.Group | None:
    """A group within another, or None if it is absent."""
    if name not in group:
        return None
    if not isinstance(group[name], h5py.Group):
        raise DamageError(f"{name} is no group")
    return group[name]


def text_attribute(item: h5py.HLObject, name: str) -> str:
    """An attribute that holds text."""
    value = item.attrs[name]
    if not isinstance(value, str | bytes):
        raise DamageError(f"{name} is no text")
    return value.decode() if isinstance(value, bytes) else value


def optional(group: h5py.Group, name: str) -> np.ndarray | None:
    """A numeric dataset, or None if it is absent, empty or text."""
    found = group[name] if name in group else None  # noqa: SIM401  (get would hide damage)
    if not isinstance(found, h5py.Dataset) or found.dtype.kind not in "iuf" or not found.size:
        return None
    if found.size > _MOST_METADATA:
        raise InputError(f"{name} claims the shape {found.shape}; export the file again.")
    return np.array(found, float)


def stored(dataset: h5py.Dataset, route: Route = (), reverse: bool = False) -> StoredArray:
    """A dataset, to be read after its file is closed. `reverse` gives MATLAB's order of axes."""
    is_array = isinstance(dataset, h5py.Dataset) and dataset.shape is not None
    if not is_array or dataset.dtype.kind not in "biufc":
        raise DamageError(f"{dataset.name} is no array of numbers")
    path = Path(dataset.file.filename).resolve()
    route = route or (dataset.name,)
    shape = dataset.shape[::-1] if reverse else dataset.shape
    fetch = partial(_fetch, path, route, reverse)
    return StoredArray(shape, dataset.dtype.newbyteorder("="), fetch, path, str(route[-1]))


def _fetch(path: Path, route: Route, reverse: bool, key: Key) -> np.ndarray:
    key = key[::-1] if reverse else key
    with decoding(path), h5py.File(path) as file:
        item = file
        for step in route:
            item = item[step] if isinstance(step, str) else file[item[step]]
        # HDF5 copies value by value unless the result has as many axes as the dataset.
        block = item[tuple(k if isinstance(k, slice) else slice(k, k + 1) for k in key)]
        if item.fletcher32 and block.size and not block.any():
            _require_chunk(item, key)
    block = block[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]
    return block.T if reverse else block


def _require_chunk(dataset: h5py.Dataset, key: Key) -> None:
    """HDF5 gives zeros for a chunk that a damaged index has misplaced, and reports nothing."""
    chunk_counts, first_chunk = [], []
    for part, length, chunk_length in zip(key, dataset.shape, dataset.chunks, strict=True):
        first = part.indices(length)[0] if isinstance(part, slice) else part
        first_chunk.append(first - first % chunk_length)
        chunk_counts.append(math.ceil(length / chunk_length))
    if dataset.id.get_num_chunks() == math.prod(chunk_counts):  # or else some were never written
        dataset.id.read_direct_chunk(tuple(first_chunk))


def member(item: Any, matlab: bool, route: Route = ()) -> Any:
    """A group or dataset as one of `Members`; in a MATLAB file, as MATLAB shows it."""
    if isinstance(item, h5py.Group):
        return _struct(item, route) if matlab else _group(item, route)
    if not isinstance(item, h5py.Dataset) or not item.size:
        return None
    if matlab and np.any(item.attrs.get("MATLAB_empty")):
        return None
    if matlab and item.dtype == h5py.ref_dtype:
        return Members(range(item.size), partial(_referred, item, route))
    if matlab and np.array_equal(item.attrs.get("MATLAB_class"), b"char"):
        return np.asarray(stored(item, route), "<u2").tobytes().decode("utf-16-le", "replace")
    if item.dtype.kind not in "biuf":
        return None
    if item.size > _SMALL:
        return stored(item, route, matlab)
    return np.asarray(item[()]).T if matlab else np.asarray(item[()])


def _group(group: h5py.Group, route: Route) -> Members:
    """A group's items, its attributes, and as ``item/attribute`` those of its datasets."""

    def fetch(name: str) -> Any:
        owner, _, attribute = name.rpartition("/")
        if name in items:
            return member(group[name], False, (*route, name))
        return np.asarray((group[owner] if owner else group).attrs[attribute])

    # A link may lead nowhere, or out of the file.
    items = [n for n in names(group) if isinstance(group.get(n, getlink=True), h5py.HardLink)]
    datasets = (name for name in items[:_SMALL] if group.get(name, getclass=True) is h5py.Dataset)
    attributes = [f"{name}/{key}" for name in datasets for key in group[name].attrs]
    attributes = [*map(str, group.attrs), *attributes]
    return Members(dict.fromkeys([*items, *attributes]), fetch)


def _struct(group: h5py.Group, route: Route) -> Members:
    """In a struct array each field is a dataset of references, and unlike a cell has no class."""
    fields = [name for name in names(group) if not name.startswith("#")]
    first = group[fields[0]] if fields and route else None
    if first is None or not _holds_references(first) or "MATLAB_class" in first.attrs:
        return Members(fields, lambda name: member(group[name], True, (*route, name)))

    def record(index: int) -> Members:
        return Members(fields, lambda name: _referred(group[name], (*route, name), index))

    return Members(range(first.size or 0), record)


def _holds_references(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and item.dtype == h5py.ref_dtype


def _referred(references: h5py.Dataset, route: Route, index: int) -> Any:
    if not _holds_references(references) or index >= (references.size or 0):
        raise DamageError(f"{references.name} lacks entry {index + 1}")
    place = tuple(map(int, np.unravel_index(index, references.shape)))
    return member(references.file[references[place]], True, (*route, place))
