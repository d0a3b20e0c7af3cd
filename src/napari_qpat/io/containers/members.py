"""Files of named arrays, told by their first bytes: MATLAB, NumPy and HDF5."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any

import h5py

from ..reading import DamageError
from . import hdf5, mat5, numpy_files
from .stored import Array, Members, stacked

SUFFIXES = (".mat", ".npy", ".npz", ".h5", ".hdf5")


class Container(StrEnum):
    """A kind of file of named arrays. MATLAB's v7.3 is HDF5 inside."""

    MATLAB = "MATLAB"
    NPY = "npy"
    NPZ = "npz"
    HDF5 = "HDF5"


_SIGNATURES = {
    b"MATLAB": Container.MATLAB,
    b"\x93NUMPY": Container.NPY,
    b"PK\x03\x04": Container.NPZ,
    hdf5.SIGNATURE: Container.HDF5,
}
_DEEPEST, _MOST_MEMBERS = 8, 5000
"""Limits on the search for arrays, since groups can contain each other and cells can be huge."""


def container_kind(path: Path) -> Container | None:
    """The kind of container that a file is, if it is one."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        lead = file.read(8)
    for signature, kind in _SIGNATURES.items():
        if lead.startswith(signature):
            return kind
    return Container.HDF5 if h5py.is_hdf5(path) else None  # its signature may follow a user block


@contextmanager
def opened(path: Path) -> Iterator[Members]:
    """A container's members, or none for another file. Its arrays outlast the block."""
    kind = container_kind(path)
    if kind and h5py.is_hdf5(path):
        with h5py.File(path) as file:
            yield hdf5.member(file, kind == Container.MATLAB)
    elif kind == Container.MATLAB:
        yield mat5.members(path)
    elif kind == Container.NPY:
        yield numpy_files.npy_members(path)
    elif kind == Container.NPZ:
        yield numpy_files.npz_members(path)
    else:
        yield Members((), lambda _: None)


def contents(path: Path) -> dict[str, Any]:
    """Every array and text, with those inside a struct or a group as ``outer/inner``.

    A cell of like arrays is one array, whose first axis runs through the cell.
    """
    if container_kind(path) is None:
        raise DamageError("it is no MATLAB, NumPy or HDF5 file")
    with opened(path) as members:
        found = islice(_leaves(path, members, ()), _MOST_MEMBERS)
        return {name: leaf for name, leaf in found if leaf is not None}


def _leaves(path: Path, member: Any, route: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if not isinstance(member, Members) or len(route) > _DEEPEST:
        yield "/".join(route), None if isinstance(member, Members) else member
        return
    items: Any = member.items()
    if member.numbered and member and isinstance(first := member[0], Array):
        items = list(items)
        parts = [part for _, part in items]
        if all(isinstance(part, Array) and part.shape == first.shape for part in parts):
            yield "/".join(route), stacked(path, parts) if len(parts) > 1 else first
            return
    for key, inner in items:
        yield from _leaves(path, inner, (*route, str(key + 1 if member.numbered else key)))


def arrays(path: Path) -> dict[str, Array]:
    """The arrays of real numbers among the `contents`."""
    found = contents(path).items()
    return {name: a for name, a in found if isinstance(a, Array) and a.dtype.kind in "biuf"}
