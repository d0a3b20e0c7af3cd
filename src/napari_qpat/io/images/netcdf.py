"""NetCDF, our main format for results."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.images import STACK_DIMS, UNITS
from ...data.units import optional_factor
from ...runtime.limits import require_size
from ...runtime.progress import track
from ..containers import hdf5
from ..containers.stored import READ_AT_ONCE
from ..versions import require_version
from .layout import VERSION, in_order, interpret_array, is_picture

_KEPT_ATTRS = ("quantity", "units")
_KEPT_COORDS = (*STACK_DIMS, "y", "x", "position")
"""All that is taken from another program's file. The rest could name a patient or a site."""


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file."""
    modern = h5py.is_hdf5(path)
    if modern:
        with h5py.File(path) as file:  # xarray would load an axis of any length
            for item in file.values():
                shape = getattr(item, "shape", None) or ()
                require_size(sorted(shape) if len(shape) > 1 else (*shape, 1, 1))
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
    options |= {"engine": "h5netcdf", "phony_dims": "sort"} if modern else {"engine": "scipy"}
    data = xr.open_dataset(path, **options)
    require_version(path, data.attrs.get("qpat_images", VERSION), VERSION)
    if data.nbytes <= READ_AT_ONCE:
        data.load().close()
    else:
        data = data.chunk({dim: 1 for dim in STACK_DIMS if dim in data.dims})
    ours = "qpat_images" in data.attrs
    if {"x", "y"} <= set(data.coords):
        data = _with_coords_in_mm(data)
    images = {}
    for name, image in data.data_vars.items():
        others = [dim for dim in image.dims if dim not in (*STACK_DIMS, "y", "x")]
        free = [dim for dim in STACK_DIMS if dim not in image.dims]
        if {"x", "y"} <= set(image.dims) and len(others) <= len(free):
            images[str(name)] = in_order(image.swap_dims(dict(zip(others, free, strict=False))))
        elif is_picture(image):
            images[str(name)] = interpret_array(path, image.values, stack)
    return images if ours else {name: _foreign(image) for name, image in images.items()}


def _with_coords_in_mm(data: xr.Dataset) -> xr.Dataset:
    """Coordinates that are no lengths give no pixel size, which is then asked for."""
    in_mm = {}
    for axis in "yx":
        factor = optional_factor(data[axis].attrs.get("units"), "mm")
        if factor is None or data[axis].dims != (axis,) or data[axis].dtype.kind not in "iuf":
            return data.drop_vars(["y", "x"])
        in_mm[axis] = (axis, factor * data[axis].values, data[axis].attrs | {"units": "mm"})
    return data.assign_coords(in_mm)


def _foreign(image: xr.DataArray) -> xr.DataArray:
    """Another program's image, with values per any length as 1/mm. Other units stay as stated."""
    image = image.drop_vars([name for name in image.coords if name not in _KEPT_COORDS])
    attrs = {key: str(image.attrs[key]) for key in _KEPT_ATTRS if key in image.attrs}
    unit = attrs.get("units", "")
    if unit not in UNITS.values() and (factor := optional_factor(unit, "1/mm")):
        image = image / (1 / factor)  # 3 / 10 is 0.3, and 3 * 0.1 is not
        attrs["units"] = "1/mm"
    return image.drop_attrs(deep=False).assign_attrs(attrs)


def write(images: xr.Dataset, path: Path) -> None:
    """Write images. Those backed by dask are made and written a chunk of frames at a time.

    xarray writes the first frames to memory, so that it never meets a full disk, and the file
    grows from there.
    """
    checked = {
        name: {"fletcher32": True, "chunksizes": (*[1] * (image.ndim - 2), *image.shape[-2:])}
        for name, image in images.data_vars.items()
    }
    stacked = {name: one for name, one in images.variables.items() if "frame" in one.dims}
    first, *others = _frame_blocks(images.sizes.get("frame", 1), list(stacked.values()))
    head = images.isel(frame=first, missing_dims="ignore").compute(scheduler="synchronous")
    head = head.assign_attrs(qpat_images=VERSION)
    head.to_netcdf(
        memory := io.BytesIO(),
        engine="h5netcdf",
        encoding=checked,
        unlimited_dims=["frame"] if stacked else [],
    )
    path.write_bytes(memory.getbuffer())
    with hdf5.writing(path) as file:
        for frames in track("Writing", others):
            for name, variable in stacked.items():
                values = variable.to_base_variable()[frames].compute(scheduler="synchronous").values
                file[name].resize(frames.stop, 0)
                file[name][frames] = values.astype(file[name].dtype, copy=False)


def _frame_blocks(count: int, stacked: list[xr.Variable]) -> list[slice]:
    """The frames that are written together: dask's chunks, or else the first and then the rest."""
    lazy = [one for one in stacked if one.chunks]
    if any(one.dtype.kind not in "biuf" for one in stacked):
        sizes: tuple[int, ...] = (count,)  # text and dates need xarray's encoding
    elif lazy:
        sizes = lazy[0].chunksizes["frame"]
    else:
        sizes = (1, count - 1)
    edges = np.unique(np.cumsum([0, *sizes]))
    return [slice(start, stop) for start, stop in pairwise(edges)]
