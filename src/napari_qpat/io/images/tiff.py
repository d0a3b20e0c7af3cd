"""TIFF, with the pixel size that OME and ImageJ files state."""

import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np
import tifffile
import xarray as xr

from ...data.images import STACK_DIMS, has_spacing, pixel_size, plane_coords
from ...errors import InputError
from ..reading import reading, require_room
from ..tables.text import MM_PER_UNIT
from .layout import encode_layout, in_order, restored

SUFFIXES = (".tif", ".tiff")
_AXES = {"frame": "T", "wavelength": "C", "y": "Y", "x": "X"}
_UNITS = MM_PER_UNIT | {"nm": 1e-6, r"\u00B5m": 1e-3}
"""ImageJ writes µ as that escape."""
_SOFTWARE = "napari-qpat, CRC-32 "
"""TIFF has no checksum. Ours is in a tag that a program which edits the file will replace."""


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file, one per series."""
    images = {}
    with reading(path, tifffile.TiffFileError), tifffile.TiffFile(path) as file:
        # tifffile passes over missing pages, and OME's description is the first thing a cut takes.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise EOFError("its last page points to another")
        ome = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"] if file.ome_metadata else []
        for index, series in enumerate(file.series):
            about = dict(enumerate(ome if isinstance(ome, list) else [ome])).get(index, {})
            require_room(path, series.shape, series.nbytes, series.keyframe.compression != 1)
            values, layout = series.asarray(), str(about.get("Description"))
            software = str(cast(Any, series[0]).aspage().software)
            if software.startswith(_SOFTWARE) and software != _signature(values, layout):
                raise ValueError("its checksum does not match")
            if "qpat_images" in layout:
                image = restored(path, values, layout)
            else:
                image = _foreign(
                    path, values, series.axes, _pixel_size(file, about.get("Pixels", {}))
                )
            images[str(image.name or f"{path.name.partition('.')[0]}{index or ''}")] = image
    return images


def _signature(values: np.ndarray, layout: str) -> str:
    about = f"{values.dtype.name}{layout}".encode()
    checksum = zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(about))
    return f"{_SOFTWARE}{checksum:08x}"


def _foreign(
    path: Path, values: np.ndarray, axes: str, size: tuple[float, float] | None
) -> xr.DataArray:
    if axes.endswith("S") and values.dtype == np.uint8:
        raise InputError(f"{path} is a colour picture; give a grey image of measured values.")
    known = {"Y": "y", "X": "x", "C": "wavelength"}
    free = (dim for dim in STACK_DIMS if dim == "frame" or "C" not in axes)
    dims = [known.get(axis) or next(free, "") for axis in axes]
    if "" in dims:
        raise InputError(f"{path} has the axes {axes}; keep one beside its channels.")
    image = in_order(xr.DataArray(values, dims=dims))
    if size is None:
        return image
    y, x = ((np.arange(n) + 0.5) * step for n, step in zip(image.shape[-2:], size, strict=True))
    return image.assign_coords(plane_coords(y, x))


def _pixel_size(file: tifffile.TiffFile, pixels: dict[str, Any]) -> tuple[float, float] | None:
    """Height and width in mm. A plain TIFF's dots per inch are a printer's, and are ignored."""
    if "PhysicalSizeX" in pixels and "PhysicalSizeY" in pixels:
        sizes = [
            (pixels[f"PhysicalSize{a}"], pixels.get(f"PhysicalSize{a}Unit", "µm")) for a in "YX"
        ]
    else:
        unit = (file.imagej_metadata or {}).get("unit")
        sizes = [(1 / dots, unit) for dots in file.pages.first.resolution[::-1] if dots]
    in_mm = [size * _UNITS[unit] for size, unit in sizes if unit in _UNITS]
    return (in_mm[0], in_mm[1]) if len(in_mm) == 2 else None


def write(images: xr.Dataset, path: Path) -> None:
    """Write OME-TIFF, one series per image."""
    with tifffile.TiffWriter(path, ome=True, bigtiff=images.nbytes > 2**31) as file:
        for name, image in images.data_vars.items():
            about: dict[str, Any] = {
                "Name": str(name),
                "Description": encode_layout(str(name), image),
            }
            about["axes"] = "".join(_AXES[str(dim)] for dim in image.dims)
            if has_spacing(image):
                for axis, size in zip("YX", pixel_size(image), strict=True):
                    about |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "mm"}
            values = image.values
            # OME has neither booleans of a byte nor 64-bit integers.
            kind = {"|b1": "u1", "<i8": "f8", "<u8": "f8", "<f2": "f4"}.get(
                values.dtype.str, values.dtype
            )
            values = values.astype(np.dtype(kind).newbyteorder("="), copy=False)
            software = _signature(values, about["Description"])
            file.write(values, photometric="minisblack", metadata=about, software=software)
