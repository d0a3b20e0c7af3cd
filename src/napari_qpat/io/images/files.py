"""Reading and writing images: the table of formats."""

from pathlib import Path
from types import ModuleType
from typing import Literal

import xarray as xr

from ...data.history import as_read
from ...data.images import as_image, has_spacing
from ...errors import InputError, warn
from ...runtime.limits import require_memory
from ..containers import members
from ..reading import existing, reading
from ..scans import patato, simpa
from ..writing import atomically, check_output
from . import matlab, mcx, netcdf, nifti, png, tiff
from .layout import in_order, with_labels_marked

FORMATS: dict[str, ModuleType] = {
    suffix: module for module in (netcdf, tiff, nifti, mcx, png) for suffix in module.SUFFIXES
} | dict.fromkeys(members.SUFFIXES, matlab)
"""Each module has ``read(path, stack)``."""
PROJECTS = (simpa, patato)
"""Formats within HDF5, told by content. Each has ``has_images(path)`` and ``read_images(path)``."""
WRITABLE = tuple(suffix for module in (netcdf, tiff, matlab) for suffix in module.SUFFIXES)


def image_format(path: str | Path) -> ModuleType | None:
    """The module for the suffix of `path`, in any letter case."""
    name = Path(path).name.lower()
    return next((module for suffix, module in FORMATS.items() if name.endswith(suffix)), None)


def project_format(path: str | Path) -> ModuleType | None:
    """The one of `PROJECTS` whose images a file holds."""
    with reading(path := Path(path)):
        return next((module for module in PROJECTS if module.has_images(path)), None)


def read_images(
    path: str | Path,
    spacing_mm: float | None = None,
    stack: Literal["first", "last"] | None = None,
) -> xr.Dataset:
    """Read the images of a NetCDF, TIFF, PNG, NIfTI, MCX, SIMPA, PATATO, MATLAB or NumPy file.

    Parameters
    ----------
    spacing_mm
        Supplies or overrides the pixel size. Where neither it nor the file gives one, the images
        have no coordinates, and whatever needs a pixel size asks for it.
    stack
        Where the frames of a bare array are, if its shape leaves that open.
    """
    images, kept = all_images(path, stack), dict[str, xr.DataArray]()
    with reading(Path(path)):
        largest = max(images.values(), key=lambda image: image.size)
        for name, image in images.items():
            try:
                xr.align(largest, *kept.values(), image, join="exact", copy=False)
                kept[name] = image
            except ValueError:
                warn(f"{path}: {name} has other pixels than the largest image, and was left out.")
        if spacing_mm is not None:
            kept = {name: as_image(image, spacing_mm) for name, image in kept.items()}
        return xr.Dataset(kept)


def all_images(path: str | Path, stack: str | None = None) -> dict[str, xr.DataArray]:
    """Every image of a file by name, each on its own pixels."""
    path = existing(path)
    if stack not in (None, "first", "last"):
        raise InputError(f"stack is {stack!r}; give first or last.")
    with reading(path):
        if project := project_format(path):
            images = project.read_images(path)
        elif path.is_file() and (module := image_format(path)):
            images = module.read(path, stack)
        else:
            raise InputError(
                f"{path} is not an image file; give {', '.join(FORMATS)}, or reconstruct a scan "
                "first."
            )
        if not images:
            raise InputError(f"{path} holds no image; give a file with a 2-D array of numbers.")
        for name, image in images.items():
            image = with_labels_marked(name, image)
            settings = {"variable": name if len(images) > 1 else "", "stack": stack}
            images[name] = as_read(
                image.assign_attrs({"source": path.name} | image.attrs), settings
            )
        return images


def write_images(images: xr.Dataset | xr.DataArray, path: str | Path) -> None:
    """Write images as ``.nc``, ``.ome.tif`` or ``.mat``, with their coordinates and attributes."""
    path = check_output(path, WRITABLE)
    if isinstance(images, xr.DataArray):
        images = images.to_dataset(name=images.name or "image")
    if not isinstance(images, xr.Dataset) or not all(
        {"y", "x"} <= set(image.dims) for image in images.data_vars.values()
    ):
        raise InputError("Only images can be written; wrap an array with qpat.as_image first.")
    images = images.map(in_order, keep_attrs=True).drop_encoding()
    if has_spacing(images):
        images = images.assign_coords({a: images[a].assign_attrs(units="mm") for a in "yx"})
    module = FORMATS[path.suffix.lower()]
    if module is not netcdf:
        require_memory(images.nbytes, f"Writing {path}", "write .nc, which goes a plane at a time")
    with atomically(path) as draft:
        module.write(images, draft)
