"""Saved work: one HDF5 file of arrays, and a JSON text that says what they are.

Only numbers, text, lists, dictionaries, arrays, images, scans and probes can be stored, so
opening a file runs no code from it.
"""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5py
import numpy as np
import xarray as xr

from ..data.migration import migrate_notes
from ..data.probe import Probe
from ..data.scan import Scan, ScanOrigin, StoredSignals
from ..errors import InputError
from ..runtime.limits import require_memory
from ..runtime.progress import track
from .containers import hdf5
from .reading import existing, reading
from .versions import require_version
from .writing import atomically, check_output

SUFFIX = ".qpat"
VERSION = 2
_RECORDS: dict[str, Any] = {"Scan": Scan, "ScanOrigin": ScanOrigin, "Probe": Probe}
_READ_AT_ONCE = 2**28
"""Bytes. A larger stack stays on disk until a plane is asked for."""
_PREFIX = "qpat-work-"


def write_workspace(work: dict[str, Any], path: str | Path) -> None:
    """Write a dictionary of what can be stored. Stacks are written a plane at a time."""
    arrays: dict[int, tuple[str, Any]] = {}
    contents = json.dumps(_packed(work, arrays))
    with atomically(check_output(path, (SUFFIX,))) as draft, hdf5.writing(draft) as file:
        file.attrs["qpat_work"] = VERSION
        file["contents"] = contents
        for name, array in dict(arrays.values()).items():
            stack = array.ndim > 2 and math.prod(array.shape[-2:]) > 2**12
            squeezed = (
                {"compression": "gzip"} if array.dtype.kind in "biu" and array.ndim > 1 else {}
            )
            chunks = (1,) * (array.ndim - 2) + array.shape[-2:] if stack else None
            stored = file.create_dataset(
                name,
                array.shape,
                array.dtype,
                chunks=chunks,
                **squeezed if all(array.shape) else {},
            )
            for plane in track("Saving", list(np.ndindex(array.shape[:-2])) if stack else [()]):
                stored[plane] = np.asarray(array[plane])


def can_store(value: Any) -> bool:
    """Whether `write_workspace` takes this value."""
    try:
        _packed(value, {})
    except TypeError:
        return False
    return True


def read_workspace(path: str | Path) -> dict[str, Any]:
    """What `write_workspace` was given."""
    path = existing(path).resolve()
    with reading(path), h5py.File(path) as file:
        if "qpat_work" not in file.attrs:
            raise InputError(f"{path} is not saved work; open it from napari's File menu.")
        require_version(path, file.attrs["qpat_work"], VERSION)
        return _unpacked(json.loads(file["contents"][()]), file, {})


def _packed(value: Any, arrays: dict[int, tuple[str, Any]]) -> Any:
    """A value as JSON, in which each container is ``[kind, contents]``."""

    def each(items: Any) -> dict[str, Any]:
        if not all(isinstance(key, str) for key in items):
            raise TypeError("Keys must be text.")
        return {key: _packed(items[key], arrays) for key in items}

    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [
            "tuple" if isinstance(value, tuple) else "list",
            [_packed(v, arrays) for v in value],
        ]
    if isinstance(value, dict):
        return ["dict", each(value)]
    if isinstance(value, xr.Variable):
        return ["Variable", each({"dims": value.dims, "data": value.data, "attrs": value.attrs})]
    if isinstance(value, xr.DataArray | xr.Dataset):
        parts: dict[str, Any] = {"coords": dict(value.coords.variables), "attrs": value.attrs}
        if isinstance(value, xr.Dataset):
            return ["Dataset", each(parts | {"data_vars": dict(value.data_vars.variables)})]
        own = {"data": value.data, "dims": value.dims, "name": value.name}
        return ["DataArray", each(parts | own)]
    if type(value) in _RECORDS.values():
        given = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return [type(value).__name__, each(given)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        return _packed(value.tolist(), arrays)
    if isinstance(getattr(value, "dtype", None), np.dtype) and value.dtype.kind in "biuf":
        return ["array", arrays.setdefault(id(value), (_name_for(value), value))[0]]
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


def _name_for(array: Any) -> str:
    """A stack that is still read from saved work keeps its name, so that file can be saved over."""
    name = str(getattr(getattr(array, "read", array), "name", ""))
    return name if name.startswith(_PREFIX) else _PREFIX + uuid4().hex


def _unpacked(packed: Any, file: h5py.File, arrays: dict[str, Any], signals: bool = False) -> Any:
    """`arrays` are those read so far, so that one which was saved once is opened once."""
    if not isinstance(packed, list):
        return packed
    kind, contents = packed
    if kind == "array":
        if contents not in arrays:
            arrays[contents] = _array(file[contents], signals)
        return arrays[contents]
    if kind in ("list", "tuple"):
        return {"list": list, "tuple": tuple}[kind](
            _unpacked(one, file, arrays) for one in contents
        )
    known = {
        "dict": dict,
        "Variable": xr.Variable,
        "DataArray": xr.DataArray,
        "Dataset": xr.Dataset,
    }
    parts = {
        key: _unpacked(one, file, arrays, kind == "Scan") for key, one in dict(contents).items()
    }
    if kind == "Scan" and file.attrs["qpat_work"] == 1:
        parts |= migrate_notes(parts["notes"])
    made = (known | _RECORDS)[kind](**parts)
    if kind == "DataArray":
        made.name = parts["name"]  # without one it takes that of its dask array
    return made


@dataclasses.dataclass(frozen=True)
class _PlaneReader:
    path: Path
    name: str

    def __call__(self, plane: int) -> np.ndarray:
        with reading(self.path), h5py.File(self.path) as file:
            return file[self.name][np.unravel_index(plane, file[self.name].shape[:-2])]


def _array(stored: h5py.Dataset, signals: bool) -> Any:
    if stored.nbytes <= _READ_AT_ONCE or stored.ndim < 3:
        require_memory(stored.nbytes, "A saved layer", "close other programs")
        return stored[...]
    name = stored.name.lstrip("/")
    planes = StoredSignals(
        stored.shape, stored.dtype, _PlaneReader(Path(stored.file.filename), name)
    )
    if signals:
        return planes
    import dask.array

    chunks = (1,) * (stored.ndim - 2) + stored.shape[-2:]
    meta = np.empty((0,) * stored.ndim, stored.dtype)
    return dask.array.from_array(planes, chunks, name=name, meta=meta)
