"""NetCDF, our main format for results."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.images import DIMS, STACK_DIMS
from ...data.origin import UNITLESS
from ...data.stored_array import Key, StoredArray
from ...errors import warn
from ...runtime.limits import require_memory, require_size
from ...runtime.progress import track
from ..containers import hdf5
from ..containers.stored import READ_AT_ONCE, in_chunks
from ..reading import DamageError, FileError, decoding
from ..versions import require_version
from .axes import with_our_names
from .layout import VERSION, in_order, interpret_array, is_picture
from .stated_units import only_counts, with_our_values, with_plane_in_mm, with_stack_in_our_units

_KEPT_ATTRS = ("quantity", "units")
_KEPT_COORDS = (*DIMS, "position", "time", *UNITLESS.values())
"""All that is taken from another program's file. The rest could name a patient or a site."""
_GROWING = {"frame", "z"}
"""The axes along which a file is written in parts."""
_AS_NUMBERS: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file."""
    data = _dataset(path)
    require_version(path, data.attrs.get("qpat_images", VERSION), VERSION)
    ours = "qpat_images" in data.attrs
    if not ours:
        data = with_our_names(data)
    data = with_stack_in_our_units(path, with_plane_in_mm(path, data, ours), ours)
    images, unnamed = {}, []
    for name, image in data.data_vars.items():
        own_axes = ("z", "y", "x") if _has_z(image, ours) else ("y", "x")
        if {"x", "y"} <= set(image.dims) and image.ndim <= len(STACK_DIMS) + len(own_axes):
            images[str(name)] = _with_stack_named(path, image, own_axes)
        elif is_picture(image) and _has_own_coordinates(image):
            unnamed.append(
                f"{path}: {name} has coordinates along {', '.join(map(str, image.dims))}, and "
                "nothing says which are y and x; give them those names."
            )
        elif is_picture(image):
            require_memory(image.nbytes, f"Reading {name}", "name its axes y and x")
            bare = interpret_array(path, image.values, stack).assign_attrs(image.attrs)
            scalars = {key: one.variable for key, one in image.coords.items() if not one.ndim}
            images[str(name)] = bare.assign_coords(
                {k: scalars[k] for k in scalars.keys() - set(bare.dims)}
            )
    if unnamed and not images:
        raise FileError(unnamed[0])
    for reason in unnamed:
        warn(f"{reason} It was left out.")
    return images if ours else {name: _foreign(image) for name, image in images.items()}


def _has_own_coordinates(image: xr.DataArray) -> bool:
    return any(one.ndim == 1 and not only_counts(one.values) for one in image.coords.values())


def _has_z(image: xr.DataArray, ours: bool) -> bool:
    return "z" in image.dims and (ours or "z" in image.coords)


def _with_stack_named(path: Path, image: xr.DataArray, own_axes: tuple[str, ...]) -> xr.DataArray:
    """An image whose axes beside those of space are the frame and the wavelength."""
    if "wavelength" in image.coords and "wavelength" not in image.dims:
        along = image["wavelength"].dims
        if len(along) == 1 and along[0] not in ("frame", *own_axes):
            image = image.swap_dims({along[0]: "wavelength"})
    others = [dim for dim in image.dims if dim not in (*STACK_DIMS, *own_axes)]
    free = [dim for dim in STACK_DIMS if dim not in image.dims]
    for dim in others:
        told = any(image[name].dims == (dim,) for name in {"position", "time"} & set(image.coords))
        values = image[dim].values
        if told or values.dtype.kind not in "iuf" or np.all(values[1:] > values[:-1]):
            continue
        if not only_counts(np.sort(values)):
            raise FileError(
                f"{path} has its planes out of order along {dim}, and nothing says what that is; "
                "name it position, time or wavelength, with its units."
            )
        image = image.sortby(dim)
    return in_order(image.swap_dims(dict(zip(others, free, strict=False))))


def _dataset(path: Path) -> xr.Dataset:
    """All that a file holds. It is closed again, since Windows cannot replace an open one."""
    options: dict[str, Any] = {"engine": "scipy"}
    if h5py.is_hdf5(path):
        options = {"engine": "h5netcdf", "phony_dims": "sort"}
        with h5py.File(path) as file:  # xarray would load an axis of any length
            for item in file.values():
                shape = getattr(item, "shape", None) or ()
                require_size(sorted(shape) if len(shape) > 1 else (*shape, 1, 1))
    with xr.open_dataset(path, **_AS_NUMBERS, **options) as decoded:
        if decoded.nbytes <= READ_AT_ONCE:
            return decoded.load()
    with xr.open_dataset(path, decode_cf=False, **options) as stored:
        planes = {
            name: _on_demand(path, str(name), variable)
            for name, variable in stored.variables.items()
            if is_picture(variable) or {"y", "x"} <= set(variable.dims)
        }
        rest = stored.drop_vars(planes)
        require_memory(rest.nbytes, "Reading what is no image", "save the images on their own")
        return xr.decode_cf(rest.load().assign(planes), **_AS_NUMBERS)


def _on_demand(path: Path, name: str, variable: xr.Variable) -> xr.Variable:
    """A variable whose file is opened for each plane that is asked for."""
    fetch: Callable[[Key], np.ndarray] = partial(_fetch_classic, path.resolve(), name)
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            dataset = hdf5.stored(file[name])
        if dataset.shape != variable.shape:
            raise DamageError(f"{name} is shorter than its axes")
        fetch = dataset.fetch
    fetch = partial(_fetch_unless_replaced, path.resolve(), _stamp(path), fetch)
    plane_axes = [axis for axis, dim in enumerate(variable.dims) if dim in ("y", "x")]
    if len(plane_axes) != 2:
        plane_axes = [variable.ndim - 2, variable.ndim - 1]
    dtype = variable.dtype.newbyteorder("=")
    values = in_chunks(StoredArray(variable.shape, dtype, fetch, path), plane_axes)
    attrs = dict(variable.attrs)
    if attrs.pop("dtype", None) == "bool":  # which xarray would decode only in memory
        values = values.astype(bool)
    return xr.Variable(variable.dims, values, attrs)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _fetch_unless_replaced(
    path: Path, stamp: tuple[int, int], fetch: Callable[[Key], np.ndarray], key: Key
) -> np.ndarray:
    if not path.exists() or _stamp(path) != stamp:
        raise FileError(f"{path} was moved or replaced after it was opened; open it again.")
    return fetch(key)


def _fetch_classic(path: Path, name: str, key: Key) -> np.ndarray:
    with decoding(path), xr.open_dataset(path, engine="scipy", decode_cf=False) as stored:
        return np.array(stored.variables[name][key].values)


def _foreign(image: xr.DataArray) -> xr.DataArray:
    image = image.drop_vars([name for name in image.coords if name not in _KEPT_COORDS])
    for name in {"position", "time"} & set(image.coords):
        if image[name].dims not in ((), ("frame",)):
            image = image.drop_vars(name)
    if "time" in image.coords:  # from the first frame, since a clock's time is a date
        times_s = image["time"].values - image["time"].values.min()
        image = image.assign_coords(time=(image["time"].dims, times_s, {"units": "s"}))
    attrs = {key: str(image.attrs[key]) for key in _KEPT_ATTRS if key in image.attrs}
    return with_our_values(image.drop_attrs(deep=False).assign_attrs(attrs))


def write(images: xr.Dataset, path: Path) -> None:
    """Write images. Those backed by dask are made and written a chunk at a time."""
    growing = {name: one for name, one in images.variables.items() if _GROWING & set(one.dims)}
    if "z" in images.dims and _are_numbers(growing.values()):
        _write_head(images, path, frame=slice(0), z=slice(0))
        with hdf5.writing(path) as file:
            _fill_volumes(file, growing)
        return
    stacked = {name: one for name, one in growing.items() if "frame" in one.dims}
    first, *others = _frame_blocks(images.sizes.get("frame", 1), list(stacked.values()))
    _write_head(images, path, frame=first)
    with hdf5.writing(path) as file:
        for frames in track("Writing", others):
            for name, variable in stacked.items():
                values = variable.to_base_variable()[frames].compute(scheduler="synchronous").values
                file[name].resize(frames.stop, 0)
                file[name][frames] = values.astype(file[name].dtype, copy=False)


def _write_head(images: xr.Dataset, path: Path, **part: slice) -> None:
    """The part from which the file grows. xarray writes to memory, so it meets no full disk."""
    checked = {
        name: {"fletcher32": True, "chunksizes": (*[1] * (image.ndim - 2), *image.shape[-2:])}
        for name, image in images.data_vars.items()
    }
    head = images.isel(part, missing_dims="ignore").compute(scheduler="synchronous")
    head.assign_attrs(qpat_images=VERSION).to_netcdf(
        memory := io.BytesIO(),
        engine="h5netcdf",
        encoding=checked,
        unlimited_dims=[dim for dim in part if dim in images.dims],
    )
    path.write_bytes(memory.getbuffer())


def _fill_volumes(file: h5py.File, variables: dict[Any, xr.Variable]) -> None:
    lazy = {name: one.data for name, one in variables.items() if one.chunks}
    count = sum(values.npartitions for values in lazy.values())
    reports = track("Writing", range(count))
    next(reports, None)
    for name, variable in variables.items():
        (stored := file[name]).resize(variable.shape)
        if name not in lazy:
            for index in np.ndindex(variable.shape[:-2]):
                stored[index] = variable.values[index].astype(stored.dtype, copy=False)
    if lazy:
        import dask.array

        targets = [_Target(file[name], reports) for name in lazy]
        dask.array.store(list(lazy.values()), targets, lock=False, scheduler="synchronous")


@dataclass(frozen=True, eq=False)
class _Target:
    """A variable of the file, which reports each block that is written to it."""

    dataset: h5py.Dataset
    reports: Iterator[int]

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        self.dataset[key] = values.astype(self.dataset.dtype, copy=False)
        next(self.reports, None)


def is_along_frames(item: h5py.Dataset) -> bool:
    """Whether the first axis of a variable in one of our files is the frame."""
    scales = item.dims[0].values() if item.ndim else []
    return "/frame" in (item.name, *(scale.name for scale in scales))


def _are_numbers(variables: Iterable[xr.Variable]) -> bool:
    """Text and dates need xarray's encoding."""
    return all(one.dtype.kind in "biuf" for one in variables)


def _frame_blocks(count: int, stacked: list[xr.Variable]) -> list[slice]:
    """The frames that are written together: dask's chunks, or else the first and then the rest."""
    lazy = [one for one in stacked if one.chunks]
    if not _are_numbers(stacked):
        sizes: tuple[int, ...] = (count,)
    elif lazy:
        sizes = lazy[0].chunksizes["frame"]
    else:
        sizes = (1, count - 1)
    edges = np.unique(np.cumsum([0, *sizes]))
    return [slice(start, stop) for start, stop in pairwise(edges)]
