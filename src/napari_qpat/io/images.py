"""Reading and writing images: the table of formats."""

from pathlib import Path
from types import ModuleType
from typing import Literal

import xarray as xr

from ..core.errors import InputError, warn
from ..core.images import as_image, has_spacing
from . import matlab, netcdf, numpy_files, tiff
from .layout import in_order
from .reading import existing, reading
from .writing import atomically, check_output

FORMATS: dict[str, ModuleType] = {
    suffix: module for module in (netcdf, tiff, matlab, numpy_files) for suffix in module.SUFFIXES
}
"""Each module has ``read(path, stack)``, and may have ``write(images, path)``."""
WRITABLE = tuple(suffix for suffix, module in FORMATS.items() if hasattr(module, "write"))


def read_images(
    path: str | Path,
    spacing_mm: float | None = None,
    stack: Literal["first", "last"] | None = None,
) -> xr.Dataset:
    """Read the images of a NetCDF, TIFF, MATLAB or NumPy file.

    Parameters
    ----------
    spacing_mm
        Supplies or overrides the pixel size. Where neither it nor the file gives one, the images
        have no coordinates, and whatever needs a pixel size asks for it.
    stack
        Where the frames of a bare array are, if its shape leaves that open.
    """
    path = existing(path)
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise InputError(
            f"{path} is not an image file; give {', '.join(FORMATS)}, or reconstruct a scan first."
        )
    with reading(path):
        images = FORMATS[path.suffix.lower()].read(path, stack)
        if not images:
            raise InputError(f"{path} holds no image; give a file with a 2-D array of numbers.")
        sizes, kept = max(images.values(), key=lambda image: image.size).sizes, {}
        for name, image in images.items():
            if any(sizes.get(dim, count) != count for dim, count in image.sizes.items()):
                warn(f"{path}: {name} has another shape than the largest image, and was left out.")
                continue
            image = image.assign_attrs({"source": path.name} | image.attrs)
            kept[name] = image if spacing_mm is None else as_image(image, spacing_mm)
        return xr.Dataset(kept)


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
    with atomically(path) as draft:
        FORMATS[path.suffix.lower()].write(images, draft)
