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

from ...data.stored_array import StoredArray
from ...runtime.limits import require_memory
from ..reading import DamageError
from .stored import Members, WholeArrayReader

_HEADER = 128
"""Bytes before the first variable. The last two give the byte order."""
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_TAG = 8
"""Bytes that give an element's type and size. Elements are padded to a multiple of it."""
_LEAD = 4096
"""Bytes of a variable that are read to learn its class, shape and name."""
_PIECE = 2**13
"""Bytes inflated at a time. They can grow a thousandfold."""
_MATRIX, _COMPRESSED = 14, 15
_VALUES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
"""The types of element that hold numbers or text."""
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE = 1, 2, 3, 4, 5
_NUMERIC = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 6))
_LOGICAL, _COMPLEX = 0x200, 0x800
_CLASS_BITS = 0xFF
_VALUE_PARTS = {_CELL: 3, _STRUCT: 5, _OBJECT: 6, _SPARSE: 6}
"""How many plain parts an array of each class begins with. The other classes have four."""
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
        if (dtype := _NUMERIC.get(self.flags & _CLASS_BITS)) is None:
            return _member(self.load())
        if self.flags & _COMPLEX or not all(self.shape):
            return None
        kind = np.dtype(bool if self.flags & _LOGICAL else dtype)
        return StoredArray(self.shape, kind, WholeArrayReader(self.path, self.load), self.path)

    def load(self) -> Any:
        remedy = "save it with -v7.3, which is read in parts"
        require_memory(2 * self.inflated_bytes, f"Its variable {self.name}", remedy)
        alone = io.BytesIO()
        with self.path.open("rb") as file:
            alone.write(file.read(_HEADER))
            file.seek(self.start)
            stored = file.read(_TAG + self.stored_bytes)
        if _words(stored, self.order)[0] == _COMPRESSED:
            self._inflate(memoryview(stored)[_TAG:], alone)
        else:
            alone.write(stored)
        del stored
        (element,) = _first_elements(alone.getbuffer()[_HEADER:], 1, self.order)
        _check(*element, self.order)
        del element  # a view, which would keep the buffer from being released
        return scipy.io.loadmat(alone).get(self.name)

    def _inflate(self, packed: memoryview, target: io.BytesIO) -> None:
        inflater = zlib.decompressobj()
        for start in range(0, len(packed), _PIECE):
            if target.tell() <= _HEADER + self.inflated_bytes + 2 * _TAG:
                target.write(inflater.decompress(packed[start : start + _PIECE]))
        if not inflater.eof:
            raise DamageError(f"{self.name} does not end where it should")


def members(path: Path) -> Members:
    """A file's variables, but for objects, functions and sparse matrices."""
    variables = {variable.name: variable for variable in _variables(path.resolve())}
    return Members(variables, lambda name: variables[name].member())


def _variables(path: Path) -> Iterator[_Variable]:
    with path.open("rb") as file:
        order = _BYTE_ORDERS.get(file.read(_HEADER)[-2:])
        if order is None:
            raise DamageError("its header states no byte order")
        while lead := file.read(_LEAD):
            start = file.tell() - len(lead)
            kind, size = _words(lead, order)
            if file.seek(start + _TAG + size) > path.stat().st_size:
                raise DamageError("a variable runs past its end")
            if kind == _COMPRESSED:
                lead = zlib.decompressobj().decompress(lead[_TAG : _TAG + size], _LEAD)
            kind, inflated = _words(lead, order)
            if kind != _MATRIX:
                raise DamageError("it holds something that is no variable")
            body = memoryview(lead)[_TAG:]
            ((_, flag_bytes),) = _first_elements(body, 1, order)
            flags, _ = _words(flag_bytes, order)
            if flags & _CLASS_BITS in (_CELL, _STRUCT, _CHAR, *_NUMERIC):
                _, (_, dims), (_, name) = _first_elements(body, 3, order)
                shape = _shape(dims, inflated, order)
                if text := bytes(name).decode("latin-1"):
                    yield _Variable(path, order, text, start, size, inflated, flags, shape)


def _words(data: bytes | memoryview, order: str) -> tuple[int, int]:
    return struct.unpack_from(f"{order}II", data)


def _elements(data: memoryview, order: str) -> Iterator[Element]:
    """The type and the bytes of each tagged element."""
    while data:
        kind, size = _words(data, order)
        start, end = _TAG, _TAG + size + -size % _TAG
        if kind >> 16:  # up to four bytes share eight with their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise DamageError("an element runs past its variable")
        yield kind, data[start : start + size]
        data = data[end:]


def _first_elements(data: memoryview, count: int, order: str) -> list[Element]:
    found = list(islice(_elements(data, order), count))
    if len(found) < count:
        raise DamageError("a variable ends before its contents")
    return found


def _shape(dims: memoryview, size: int, order: str) -> tuple[int, ...]:
    shape = struct.unpack(f"{order}{len(dims) // 4}I", dims)
    if math.prod(shape) > size:
        raise DamageError(f"it claims an array of shape {shape} in {size:,} bytes")
    return shape


def _check(kind: int, body: memoryview, order: str) -> None:
    """Refuse an array whose parts are not those of its class."""
    if kind != _MATRIX:
        raise DamageError("the parts of a variable do not fit together")
    parts = list(_elements(body, order))
    if parts and not _has_parts_of_its_class(parts, len(body), order):
        raise DamageError("the parts of a variable do not fit together")
    for part_kind, part in parts:
        if part_kind not in _VALUES:
            _check(part_kind, part, order)


def _has_parts_of_its_class(parts: list[Element], size: int, order: str) -> bool:
    """An array is so many plain parts, then an array for each cell or for each entry's fields."""
    contents = [content for _, content in parts]
    flags, _ = _words(contents[0], order)
    array_class = flags & _CLASS_BITS
    if array_class > max(_NUMERIC):  # a function or an opaque object, which has no fixed parts
        return True
    plain = _VALUE_PARTS.get(array_class, 4)
    if len(parts) < plain:
        return False
    nested = 0
    if array_class != _SPARSE:
        entries = math.prod(_shape(contents[1], size, order))
        nested = entries if array_class <= _OBJECT else 0
    if array_class in (_STRUCT, _OBJECT):
        name_width, field_names = contents[plain - 2 : plain]
        (width,) = struct.unpack(f"{order}I", name_width)
        nested *= len(field_names) // max(width, 1)
    if flags & _COMPLEX:
        plain += 1
    is_plain = [kind in _VALUES for kind, _ in parts]
    return len(parts) == plain + nested and all(is_plain[:plain]) and not any(is_plain[plain:])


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
