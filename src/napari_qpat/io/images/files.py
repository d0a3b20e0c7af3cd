"""Reading and writing images, in any format of the table."""

from pathlib import Path
from typing import Literal

import xarray as xr

from ...data.history import as_read, read_provenance
from ...data.images import has_spacing
from ...data.ultrasound import is_ultrasound, on_pixels_of
from ...errors import InputError, warn
from ...runtime.limits import require_memory
from ..formats import FORMATS, Format, all_suffixes, image_formats
from ..reading import FileError, decoding, existing
from ..writing import atomically, check_output, require_disk
from . import matlab, nifti, tiff
from .layout import in_order, with_labels_marked, with_pixel_size
from .stated_units import with_absorption_per_mm


def image_suffixes() -> tuple[str, ...]:
    """The suffixes of the files from which images can be read."""
    return all_suffixes(one for one in image_formats() if not one.holds_images)


def writable_suffixes() -> tuple[str, ...]:
    """The suffixes under which images can be written."""
    return all_suffixes(one for one in FORMATS if one.write_images)


def image_format(path: str | Path) -> Format | None:
    """The format that the suffix of `path` stands for."""
    by_suffix = (one for one in image_formats() if not one.holds_images)
    return next((one for one in by_suffix if one.has_suffix(Path(path))), None)


def project_format(path: str | Path) -> Format | None:
    """The format of a file whose content tells that it holds images, as SIMPA's and PATATO's do."""
    path = Path(path)
    with decoding(path):
        for one in image_formats():
            if one.holds_images and one.holds_images(path):
                return one
    return None


def read_images(
    path: str | Path,
    spacing_mm: float | None = None,
    stack: Literal["first", "last"] | None = None,
) -> xr.Dataset:
    """Read the images of a file.

    Parameters
    ----------
    path
        A NetCDF, TIFF, PNG, NIfTI, MCX, SIMPA, PATATO, MATLAB, NumPy or HDF5 file.
    spacing_mm
        Supplies or overrides the pixel size, in mm. Where neither it nor the file gives one, the
        images have no coordinates, and whatever needs a pixel size asks for it. The file's own
        pixel size changes nothing; with any other, the images state no origin.
    stack
        Whether the frames of a bare array come "first" or "last", if its shape leaves that open.

    Returns
    -------
    xarray.Dataset
        Each image by name, as ``([frame,] [wavelength,] [z,] y, x)`` with coordinates in mm. One
        that has other pixels than the largest is left out, with a warning; ultrasound is
        interpolated.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_qpat as qpat
    >>> np.savez("maps.npz", mua=np.full((2, 3), 0.02))
    >>> qpat.read_images("maps.npz", spacing_mm=0.5).mua.x.values.tolist()
    [0.25, 0.75, 1.25]
    """
    images = all_images(path, stack)
    largest = max(images.values(), key=lambda image: (not is_ultrasound(image), image.size))
    kept: dict[str, xr.DataArray] = {}
    for name, image in images.items():
        try:
            if is_ultrasound(image) and image.shape[-2:] != largest.shape[-2:]:
                image = on_pixels_of(image, largest)
            xr.align(largest, *kept.values(), image, join="exact", copy=False)
            kept[name] = image
        except ValueError:
            warn(f"{path}: {name} has other pixels than the largest image, and was left out.")
    # xarray refuses images that disagree on a coordinate, or that have the name of an axis.
    with decoding(Path(path), ValueError):
        if spacing_mm is not None:
            kept = {name: with_pixel_size(image, spacing_mm) for name, image in kept.items()}
        return xr.Dataset(kept)


def all_images(path: str | Path, stack: str | None = None) -> dict[str, xr.DataArray]:
    """Every image of a file by name, each on its own pixels."""
    path = existing(path)
    if stack not in (None, "first", "last"):
        raise InputError(f"stack is {stack!r}; give first or last.")
    found = project_format(path) or image_format(path)
    if found is None or found.read_images is None or not path.is_file():
        raise FileError(
            f"{path} is not an image file; give {', '.join(image_suffixes())}, or reconstruct a "
            "scan first."
        )
    with decoding(path):
        images = found.read_images(path, stack)
        if not images:
            raise FileError(f"{path} holds no image; give a file with a 2-D array of numbers.")
        for name, image in images.items():
            image = with_labels_marked(name, with_absorption_per_mm(name, image))
            image = image.assign_attrs({"source": path.name} | image.attrs)
            settings = {"variable": name if len(images) > 1 else "", "stack": stack}
            images[name] = as_read(image, settings)
    return images


def write_images(images: xr.Dataset | xr.DataArray, path: str | Path) -> None:
    """Write images with their coordinates, units and history.

    Parameters
    ----------
    images
        One image, or several on the same pixels. One that has no name is called "image".
    path
        It ends in ``.nc``, ``.ome.tif``, ``.nii``, ``.nii.gz`` or ``.mat``. The file is whole or
        absent. Only ``.nc`` takes a stack or a volume that is larger than memory. Another program's
        file that the images came from is not replaced.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_qpat as qpat
    >>> mua = qpat.as_image(np.full((2, 3), 0.02), spacing_mm=0.1, quantity="absorption")
    >>> qpat.write_images(mua.rename("mua"), "mua.nc")
    >>> qpat.read_images("mua.nc").mua.units
    '1/mm'
    """
    path = check_output(path, writable_suffixes())
    if isinstance(images, xr.DataArray):
        images = images.to_dataset(name=images.name or "image")
    if not isinstance(images, xr.Dataset) or not all(
        {"y", "x"} <= set(image.dims) for image in images.data_vars.values()
    ):
        raise InputError("Only images can be written; wrap an array with qpat.as_image first.")
    if path.exists() and path.name in _source_names(images) and not _is_written_by_us(path):
        raise InputError(f"{path} is an input and would be lost; choose another name.")
    images = images.map(in_order, keep_attrs=True).drop_encoding()
    if has_spacing(images):
        images = images.assign_coords({a: images[a].assign_attrs(units="mm") for a in "yx"})
    for one in FORMATS:
        if one.write_images and one.has_suffix(path):
            if not one.writes_by_plane:
                remedy = "write .nc, which goes a plane at a time"
                require_memory(images.nbytes, f"Writing {path}", remedy)
            else:
                require_disk(path, images.nbytes)
            with atomically(path) as draft:
                one.write_images(images, draft)
            return


def _source_names(images: xr.Dataset) -> set[str]:
    """The names of the files of images or signals that these were made from."""
    names = set()
    for image in images.data_vars.values():
        names |= {str(image.attrs.get("source")), read_provenance(image).acquisition.source}
    return names


def _is_written_by_us(path: Path) -> bool:
    with decoding(path):
        return any(one.is_written_by_us(path) for one in (matlab, tiff, nifti))
