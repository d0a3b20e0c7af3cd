"""MATLAB's v5 to v7 files, a variable at a time.

SciPy decodes each variable. The list of variables is made here, and each is checked first,
because SciPy cannot list a workspace that holds an object (k-Wave's ``kgrid``), does not say what
a cell will inflate to, and can crash the interpreter on a damaged tag.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ...runtime.limits import require_memory
from .stored import Members, StoredArray, Whole

_HEADER = 128
_PIECE = 2**13
"""Bytes inflated at a time. They can grow a thousandfold."""
_MATRIX, _COMPRESSED = 14, 15
_VALUES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
"""The types of element that hold numbers or text."""
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE = 1, 2, 3, 4, 5
_NUMERIC = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 6))
_LOGICAL, _COMPLEX = 0x200, 0x800
Element = tuple[int, memoryview]


@dataclass(frozen=True)
class _Variable:
    path: Path
    order: str
    name: str
    start: int
    stored_bytes: int
    inflated_bytes: int
    flags: int
    shape: tuple[int, ...]

    def member(self) -> Any:
        if (dtype := _NUMERIC.get(self.flags & 0xFF)) is None:
            return _member(self.load())
        if self.flags & _COMPLEX or not all(self.shape):
            return None
        kind = np.dtype(bool if self.flags & _LOGICAL else dtype)
        return StoredArray(self.path, self.shape, kind, Whole(self.load))

    def load(self) -> Any:
        what = f"{self.name} in {self.path}"
        require_memory(2 * self.inflated_bytes, what, "save it with -v7.3, which is read in parts")
        alone = io.BytesIO()
        with self.path.open("rb") as file:
            alone.write(file.read(_HEADER))
            file.seek(self.start)
            stored = file.read(8 + self.stored_bytes)
        if _words(stored, self.order)[0] == _COMPRESSED:
            self._inflate(memoryview(stored)[8:], alone)
        else:
            alone.write(stored)
        del stored
        _check(*next(_elements(alone.getbuffer()[_HEADER:], self.order)), self.order)
        return scipy.io.loadmat(alone)[self.name]

    def _inflate(self, packed: memoryview, target: io.BytesIO) -> None:
        inflater = zlib.decompressobj()
        for start in range(0, len(packed), _PIECE):
            if target.tell() <= _HEADER + self.inflated_bytes + 16:
                target.write(inflater.decompress(packed[start : start + _PIECE]))
        if not inflater.eof:
            raise EOFError(f"{self.name} does not end where it should")


def members(path: Path) -> Members:
    """A file's variables, but for objects, functions and sparse matrices."""
    variables = {variable.name: variable for variable in _variables(path.resolve())}
    return Members(variables, lambda name: variables[name].member())


def _variables(path: Path) -> Iterator[_Variable]:
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}[file.read(_HEADER)[-2:]]
        while lead := file.read(4096):
            start = file.tell() - len(lead)
            kind, size = _words(lead, order)
            if file.seek(start + 8 + size) > path.stat().st_size:
                raise EOFError("a variable runs past its end")
            if kind == _COMPRESSED:
                lead = zlib.decompressobj().decompress(lead[8 : 8 + size], 1024)
            kind, inflated = _words(lead, order)
            if kind != _MATRIX:
                raise ValueError("it holds something that is no variable")
            parts = _elements(memoryview(lead)[8:], order)
            flags = _words(next(parts)[1], order)[0]
            if flags & 0xFF in (_CELL, _STRUCT, _CHAR, *_NUMERIC):
                (_, dims), (_, name) = islice(parts, 2)
                shape = _shape(dims, inflated, order)
                if text := bytes(name).decode("latin-1"):
                    yield _Variable(path, order, text, start, size, inflated, flags, shape)


def _words(data: bytes | memoryview, order: str) -> tuple[int, int]:
    return struct.unpack_from(f"{order}II", data)


def _elements(data: memoryview, order: str) -> Iterator[Element]:
    """The type and the bytes of each tagged element."""
    while data:
        kind, size = _words(data, order)
        start, end = 8, 8 + size + -size % 8
        if kind >> 16:  # up to four bytes share eight with their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise EOFError("an element runs past its variable")
        yield kind, data[start : start + size]
        data = data[end:]


def _shape(dims: memoryview, size: int, order: str) -> tuple[int, ...]:
    shape = struct.unpack(f"{order}{len(dims) // 4}I", dims)
    if math.prod(shape) > size:
        raise ValueError(f"it claims an array of shape {shape} in {size:,} bytes")
    return shape


def _check(kind: int, body: memoryview, order: str) -> None:
    """Refuse an array whose parts are not those of its class."""
    parts = list(_elements(body, order)) if kind == _MATRIX else []
    arrays = [part for part in parts if part[0] not in _VALUES]
    sound = kind == _MATRIX
    if parts and (flags := _words(parts[0][1], order)[0]) & 0xFF <= max(_NUMERIC):
        family, count = flags & 0xFF, 0
        values = {_CELL: 3, _STRUCT: 5, _OBJECT: 6, _SPARSE: 6}.get(family, 4)
        if family != _SPARSE:
            count = math.prod(_shape(parts[1][1], len(body), order)) * (family <= _OBJECT)
        if family in (_STRUCT, _OBJECT):
            (width,) = struct.unpack(f"{order}I", parts[values - 2][1])
            count *= len(parts[values - 1][1]) // max(width, 1)
        values += bool(flags & _COMPLEX)
        expected = [True] * values + [False] * count
        sound = [part[0] in _VALUES for part in parts] == expected
    if not sound:
        raise ValueError("the parts of a variable do not fit together")
    for part in arrays:
        _check(*part, order)


def _member(value: Any) -> Any:
    """What SciPy decoded, as one of `Members`."""
    if type(value) is not np.ndarray or not value.size:
        return None
    if value.dtype.kind in "biuf":
        return value
    flat = value.ravel("F")
    if names := value.dtype.names:

        def record(index: int) -> Members:
            return Members(names, lambda name: _member(flat[index][name]))

        return record(0) if value.size == 1 else Members(range(value.size), record)
    if value.dtype.kind == "O":
        return Members(range(value.size), lambda index: _member(flat[index]))
    return "\n".join(flat) if value.dtype.kind == "U" else None
