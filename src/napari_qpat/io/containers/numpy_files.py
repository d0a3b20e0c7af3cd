"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

import struct
import zipfile
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ...data.stored_array import Key, StoredArray
from ...runtime.limits import require_memory
from ..reading import DamageError, decoding
from .stored import READ_AT_ONCE, Members, WholeArrayReader

_ZIP_HEADER = struct.Struct("<26xHH")
"""What comes before an entry's data: this, then a name and an extra field of these lengths."""
_BAD_HEADER = (ValueError, TypeError, SyntaxError, TokenError, IndexError)
"""What NumPy raises on evaluating a damaged header, which is Python text."""


def npy_members(path: Path) -> Members:
    """The one array, under the file's name."""
    with path.open("rb") as file:
        array = _array(path.resolve(), file, path.stat().st_size, 0)
    return Members([path.stem], lambda _: array)


def npz_members(path: Path) -> Members:
    """The arrays of an archive."""
    with zipfile.ZipFile(path) as archive:
        found = {
            entry.filename.removesuffix(".npy"): entry
            for entry in archive.infolist()
            if entry.filename.endswith(".npy")
        }
    return Members(found, lambda name: _entry(path.resolve(), found[name]))


def _entry(path: Path, entry: zipfile.ZipInfo) -> StoredArray | None:
    with path.open("rb") as raw, zipfile.ZipFile(path) as archive, archive.open(entry) as file:
        raw.seek(entry.header_offset)
        names = sum(_ZIP_HEADER.unpack(raw.read(_ZIP_HEADER.size)))
        array = _array(path, file, entry.file_size, raw.tell() + names)
    if array is None or (entry.compress_type == zipfile.ZIP_STORED and array.nbytes > READ_AT_ONCE):
        return array
    fetch = WholeArrayReader(path, partial(_unpack, path, entry))
    return StoredArray(array.shape, array.dtype, fetch, path)


def _unpack(path: Path, entry: zipfile.ZipInfo) -> np.ndarray:
    require_memory(entry.file_size, "Its array", "save it with numpy.savez, which is read in parts")
    with zipfile.ZipFile(path) as archive, archive.open(entry) as file:
        return npy.read_array(file, allow_pickle=False)


def _array(path: Path, file: IO[bytes], size: int, start: int) -> StoredArray | None:
    """The array whose header `file` is at. It takes `size` bytes from `start` in `path`."""
    with decoding(path, *_BAD_HEADER):
        if npy.read_magic(file) == (1, 0):
            shape, fortran, dtype = npy.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = npy.read_array_header_2_0(file)
    if dtype.kind not in "biuf" or 0 in shape:
        return None
    layout = {"dtype": dtype, "shape": shape, "order": "F" if fortran else "C"}
    fetch = partial(_mapped, path, layout | {"offset": start + file.tell()})
    array = StoredArray(shape, dtype.newbyteorder("="), fetch, path)
    if file.tell() + array.nbytes != size or min(shape, default=1) < 0:
        raise DamageError(f"it claims an array of shape {shape} in {size:,} bytes")
    return array


def _mapped(path: Path, layout: dict[str, Any], key: Key) -> np.ndarray:
    with decoding(path, ValueError):  # a file that was cut after it was opened
        mapped = np.memmap(path, mode="r", **layout)
    return np.array(mapped[key])
