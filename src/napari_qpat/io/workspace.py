"""Saved work: one HDF5 file of arrays, and a JSON text that says what they are.

Only numbers, text, lists, dictionaries, arrays, categories, images, scans and probes can be
stored, so opening a file runs no code from it.
"""

import json
import math
from functools import partial
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from ..data.migration import migrate_notes
from ..data.probe import Probe
from ..data.scan import Scan, ScanOrigin
from ..runtime.limits import require_memory
from ..runtime.progress import track
from ..runtime.threads import cores, parallel_map, slices
from .containers import hdf5
from .containers.stored import READ_AT_ONCE, in_chunks
from .probes import probe_from_dict
from .reading import DamageError, FileError, decoding, existing
from .versions import require_version
from .writing import atomically, check_output

SUFFIX = ".qpat"
VERSION = 5
_SCAN_FIELDS = (
    *("rf", "probe", "sampling_rate_mhz", "speed_of_sound", "start_us", "wavelengths_nm"),
    *("times_s", "positions_mm", "pulse_energy", "water_transmission", "measured", "source"),
    *("notes", "polarity", "quantitative", "speed_note", "origin", "time_gain", "ultrasound"),
    "positions_are_z",
)
_ORIGIN_FIELDS = ("as_read", "answers", "own_probe", "pulse", "checksum")
"""These names are part of the format. If an attribute is renamed, its saved name must stay."""
_MAKERS: dict[str, Any] = {
    "Variable": xr.Variable,
    "DataArray": xr.DataArray,
    "Dataset": xr.Dataset,
    "Categorical": pd.Categorical.from_codes,
    "Scan": Scan,
    "ScanOrigin": ScanOrigin,
}
_SMALL_PLANE = 2**12
"""Values. A stack of planes that are no larger is written at once."""
_PARTS_PER_CORE, _MOST_BYTES_MADE = 4, 2**27
"""So much of a stack is made, on all cores, before it is written."""
_MOST_EDGES = 0.2
"""The share of values that differ from their neighbour, in an array that compresses well."""
_PREFIX = "qpat-work-"
Arrays = dict[int, tuple[str, Any]]
"""Each array to be written, with its name in the file, by its `id`."""


def write_workspace(work: dict[str, Any], path: str | Path) -> None:
    """Write a dictionary of what can be stored. Stacks are written a few planes at a time."""
    arrays: Arrays = {}
    contents = json.dumps(_pack(work, arrays))
    with atomically(check_output(path, (SUFFIX,))) as draft, hdf5.writing(draft) as file:
        file.attrs["qpat_work"] = VERSION
        file["contents"] = contents
        for name, array in dict(arrays.values()).items():
            _write_array(file, name, array)


def _write_array(file: h5py.File, name: str, array: Any) -> None:
    if array.ndim <= 2 or not all(array.shape) or math.prod(array.shape[-2:]) <= _SMALL_PLANE:
        file.create_dataset(name, data=np.asarray(array), **_filters(array))
        return
    plane_shape = (1,) * (array.ndim - 2) + array.shape[-2:]
    stored = file.create_dataset(
        name, array.shape, array.dtype, chunks=plane_shape, **_filters(array)
    )
    parts = _parts(array)
    fitting = _MOST_BYTES_MADE * len(parts) // (math.prod(array.shape) * array.dtype.itemsize)
    together = max(min(_PARTS_PER_CORE * cores(), fitting), 1)
    for group in track("Saving", slices(len(parts), together)):
        made = parallel_map(partial(_values, array), parts[group])
        for part, values in zip(parts[group], made, strict=True):
            stored[part] = values


def _filters(array: Any) -> dict[str, Any]:
    """Labels and masks are compressed. Noisy counts would take long, and shrink only by half."""
    if array.dtype.kind not in "biu" or array.ndim < 2 or not all(array.shape):
        return {}
    plane = np.asarray(array[(0,) * (array.ndim - 2)])
    if np.count_nonzero(plane[:, 1:] != plane[:, :-1]) < _MOST_EDGES * plane.size:
        return {"compression": "gzip"}
    return {"fletcher32": True}  # gzip has a checksum of its own


def _parts(stack: Any) -> list[tuple[slice, ...]]:
    """Each plane, or each group of planes that dask makes together."""
    is_dask = hasattr(stack, "compute")
    sizes = stack.chunks[:-2] if is_dask else [[1] * length for length in stack.shape[:-2]]
    edges = (pairwise(accumulate(along_axis, initial=0)) for along_axis in sizes)
    return [tuple(slice(*ends) for ends in part) for part in product(*edges)]


def _values(stack: Any, part: tuple[slice, ...]) -> np.ndarray:
    if hasattr(stack, "compute"):
        return stack[part].compute(scheduler="synchronous")
    return np.asarray(stack[part])


def can_store(value: Any) -> bool:
    """Whether `write_workspace` takes this value."""
    try:
        _pack(value, {})
    except TypeError:
        return False
    return True


def read_workspace(path: str | Path) -> dict[str, Any]:
    """What `write_workspace` was given."""
    path = existing(path).resolve()
    with decoding(path), h5py.File(path) as file:
        if "qpat_work" not in file.attrs:
            raise FileError(f"{path} is not saved work; open it from napari's File menu.")
        require_version(path, file.attrs["qpat_work"], VERSION)
        return _unpack(json.loads(_contents(file)), file, {})


def _contents(file: h5py.File) -> bytes:
    text = file["contents"][()]
    if not isinstance(text, bytes):
        raise DamageError("its list of contents is no text")
    return text


def _pack(value: Any, arrays: Arrays) -> Any:
    """A value as JSON, in which each container is ``[kind, contents]``."""

    def each(items: Any) -> dict[str, Any]:
        if not all(isinstance(key, str) for key in items):
            raise TypeError("Keys must be text.")
        return {key: _pack(items[key], arrays) for key in items}

    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [
            "tuple" if isinstance(value, tuple) else "list",
            [_pack(v, arrays) for v in value],
        ]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return ["dict", each(value)]
    if isinstance(value, dict):  # JSON's keys are text
        return ["pairs", [_pack(pair, arrays) for pair in value.items()]]
    if isinstance(value, pd.Categorical):
        order = {"categories": value.categories.to_numpy(), "ordered": value.ordered}
        return ["Categorical", each({"codes": value.codes} | order)]
    if isinstance(value, xr.Variable):
        return ["Variable", each({"dims": value.dims, "data": value.data, "attrs": value.attrs})]
    if isinstance(value, xr.DataArray | xr.Dataset):
        parts: dict[str, Any] = {"coords": dict(value.coords.variables), "attrs": value.attrs}
        if isinstance(value, xr.Dataset):
            return ["Dataset", each(parts | {"data_vars": dict(value.data_vars.variables)})]
        own = {"data": value.data, "dims": value.dims, "name": value.name}
        return ["DataArray", each(parts | own)]
    if isinstance(value, Probe):
        return ["Probe", each(value.to_dict())]
    if isinstance(value, Scan):
        return ["Scan", each({name: getattr(value, name) for name in _SCAN_FIELDS})]
    if isinstance(value, ScanOrigin):
        return ["ScanOrigin", each({name: getattr(value, name) for name in _ORIGIN_FIELDS})]
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        return _pack(value.tolist(), arrays)
    if isinstance(getattr(value, "dtype", None), np.dtype) and value.dtype.kind in "biuf":
        return ["array", arrays.setdefault(id(value), (_name_for(value), value))[0]]
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


def _name_for(array: Any) -> str:
    """A stack that is still read from saved work keeps its name, so that file can be saved over."""
    name = getattr(array, "name", "")  # a StoredArray and a dask array have one
    return name if name.startswith(_PREFIX) else _PREFIX + uuid4().hex


def _unpack(packed: Any, file: h5py.File, arrays: dict[str, Any], signals: bool = False) -> Any:
    """`arrays` are those read so far, so that one which was saved once is opened once."""
    if not isinstance(packed, list):
        return packed
    kind, contents = packed if len(packed) == 2 else (None, None)
    if kind == "array" and isinstance(contents, str):
        if contents not in arrays:
            arrays[contents] = _read_array(file, contents, signals)
        return arrays[contents]
    if kind in ("list", "tuple") and isinstance(contents, list):
        items = [_unpack(one, file, arrays) for one in contents]
        return items if kind == "list" else tuple(items)
    if kind == "pairs" and isinstance(contents, list):
        pairs = [_unpack(one, file, arrays) for one in contents]
        with decoding(Path(file.filename), TypeError, ValueError):
            return dict(pairs)
    if kind not in ("dict", "Probe", *_MAKERS) or not isinstance(contents, dict):
        raise DamageError(f"it holds a {kind}, which saved work cannot")
    parts = {key: _unpack(one, file, arrays, kind == "Scan") for key, one in contents.items()}
    if kind == "dict":
        return parts
    if kind == "Probe":
        return probe_from_dict(parts)
    if kind == "Scan" and file.attrs["qpat_work"] == 1:
        parts |= migrate_notes(parts.get("notes", ()))
    with decoding(Path(file.filename), TypeError, ValueError):  # parts that do not fit together
        made = _MAKERS[kind](**parts)
    if kind == "DataArray":
        made.name = parts.get("name")  # without one it takes that of its dask array
    return made


def _read_array(file: h5py.File, name: str, signals: bool) -> Any:
    """A large stack stays on disk until a plane is asked for."""
    stored = hdf5.stored(file[name], route=(name,))
    if stored.nbytes <= READ_AT_ONCE or stored.ndim < 3:
        require_memory(stored.nbytes, "A saved layer", "close other programs")
        return file[name][...]
    if signals:
        return stored
    return in_chunks(stored, (stored.ndim - 2, stored.ndim - 1), unique_name=name)
