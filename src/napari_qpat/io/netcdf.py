"""NetCDF, our main format for results."""

from itertools import pairwise, product
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from ..core.images import STACK_DIMS
from ..core.progress import track
from .layout import VERSION, in_order, interpreted, is_picture
from .tables import MM_PER_UNIT
from .versions import require_version

SUFFIXES = (".nc",)
_READ_AT_ONCE = 2**28
"""Bytes. A larger file stays on disk until a plane is asked for."""


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file."""
    engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
    data = xr.open_dataset(path, engine=engine, decode_timedelta=False)
    require_version(path, data.attrs.get("qpat_images", VERSION), VERSION)
    if data.nbytes <= _READ_AT_ONCE:
        data.load().close()
    else:
        data = data.chunk({dim: 1 for dim in STACK_DIMS if dim in data.dims})
    if {"x", "y"} <= set(data.coords):
        scales = {axis: MM_PER_UNIT.get(data[axis].attrs.get("units", "")) for axis in "yx"}
        in_mm = {
            axis: (axis, s * data[axis].values, {"units": "mm"}) for axis, s in scales.items() if s
        }
        data = data.assign_coords(in_mm) if len(in_mm) == 2 else data.drop_vars(["y", "x"])
    images = {}
    for name, image in data.data_vars.items():
        others = [dim for dim in image.dims if dim not in (*STACK_DIMS, "y", "x")]
        free = [dim for dim in STACK_DIMS if dim not in image.dims]
        if {"x", "y"} <= set(image.dims) and len(others) <= len(free):
            images[str(name)] = in_order(image.swap_dims(dict(zip(others, free, strict=False))))
        elif is_picture(image):
            images[str(name)] = interpreted(path, image.values, stack)
    return images


def write(images: xr.Dataset, path: Path) -> None:
    """Write images. Those backed by dask are made and written a chunk at a time."""
    lazy = {name: image for name, image in images.data_vars.items() if image.chunks}
    images.assign_attrs(qpat_images=VERSION).to_netcdf(path, engine="h5netcdf", compute=not lazy)
    with h5py.File(path, "r+") as file:
        for name, image in lazy.items():
            spans = (pairwise(np.cumsum([0, *sizes])) for sizes in image.data.chunks)
            for block in track("Writing", list(product(*spans))):
                place = tuple(slice(*span) for span in block)
                file[name][place] = image.data[place].compute(scheduler="synchronous")
