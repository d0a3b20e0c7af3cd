"""TIFF, with the pixel size that OME and ImageJ files state.

Only our own description states an origin. OME's stage positions and ImageJ's origin count from
wherever a stage or a person put their zero, which need not be the probe's.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr

from ...data.images import STACK_DIMS, has_spacing, pixel_size
from ...data.origin import corner_coords, default_z
from ...data.overlays import UNTOLD_STACK
from ..reading import DamageError, FileError, entry, require_room
from .layout import (
    as_written,
    decode_layout,
    described_image,
    encode_layout,
    has_pixel_size,
    in_order,
)
from .stated_units import pixel_unit_mm

_AXES = {"frame": "T", "wavelength": "C", "z": "Z", "y": "Y", "x": "X"}
_OME_TYPES = {"|b1": "u1", "<i8": "f8", "<u8": "f8", "<f2": "f4"}
"""OME has no booleans of a byte, no 64-bit integers and no half floats."""
_BIG_TIFF_BYTES = 2**31
"""A plain TIFF ends at 4 GB, and some programs read only the first half."""
_NO_CALIBRATION = ("inch", "pixel")
"""ImageJ's units for a picture that has only a printer's resolution, or none."""
_IMAGEJ_MICRO = r"\u00B5"
_TIFFFILE_IMAGEJ = "1.11a"
"""The version that tifffile writes. By default it calls the planes of any stack channels."""
_ORIENTATIONS = {
    2: (False, "x"),
    3: (False, "yx"),
    4: (False, "y"),
    5: (True, ""),
    6: (True, "x"),
    7: (True, "yx"),
    8: (True, "y"),
}
"""By TIFF's tag Orientation: whether rows and columns change places, and what is then reversed."""
_SOFTWARE = "napari-qpat, CRC-32 "
"""TIFF has no checksum. Ours is in a tag that a program which edits the file will replace."""


def is_written_by_us(path: Path) -> bool:
    """Whether this is a TIFF file that we wrote, and that no other program has saved since."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    with tifffile.TiffFile(path) as file:
        return str(file.pages.first.software).startswith(_SOFTWARE)


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file, one per series."""
    images = {}
    with tifffile.TiffFile(path) as file:
        # tifffile passes over missing pages, and OME's description is the first thing a cut takes.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise DamageError("its last page points to another")
        ome_images = _ome_images(file)
        for index, series in enumerate(file.series):
            about = ome_images[index] if index < len(ome_images) else {}
            require_room(path, series.shape, series.nbytes, series.keyframe.compression != 1)
            values, layout = series.asarray(), str(entry(about, "Description", object, ""))
            if (first_page := series[0]) is None:
                raise DamageError("a page is missing")
            software = str(first_page.aspage().software)
            if software.startswith(_SOFTWARE) and software != _signature(values, layout):
                raise DamageError("its checksum does not match")
            if software.startswith(_SOFTWARE):
                image = decode_layout(path, values, layout)
            else:
                pixels = entry(about, "Pixels", dict, {})
                size_mm = _pixel_size(path, file, pixels)
                step_mm = _slice_step(path, file, pixels, series.axes, size_mm)
                orientation = series.keyframe.tags.valueof("Orientation", 1)
                written_by = (file.imagej_metadata or {}).get("ImageJ")
                is_untold = series.axes == "CYX" and written_by == _TIFFFILE_IMAGEJ
                image = _foreign(path, values, "QYX" if is_untold else series.axes, step_mm)
                image = _upright(image, orientation, size_mm)
                if is_untold:
                    image.attrs[UNTOLD_STACK] = 1
                if "qpat_images" in layout:
                    image = _saved_again(path, image, layout, size_mm)
            images[str(image.name or f"{path.name.partition('.')[0]}{index or ''}")] = image
    return images


def _ome_images(file: tifffile.TiffFile) -> list[Any]:
    """OME's record of each series."""
    if not file.ome_metadata:
        return []
    images = entry(entry(tifffile.xml2dict(file.ome_metadata), "OME", dict), "Image", list | dict)
    return images if isinstance(images, list) else [images]


def _signature(values: np.ndarray, layout: str) -> str:
    about = f"{values.dtype.name}{layout}".encode()
    checksum = zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(about))
    return f"{_SOFTWARE}{checksum:08x}"


def _foreign(path: Path, values: np.ndarray, axes: str, step_mm: float | None) -> xr.DataArray:
    if axes.endswith("S") and values.dtype == np.uint8:
        raise FileError(f"{path} is a colour picture; give a grey image of measured values.")
    known = {"Y": "y", "X": "x", "C": "wavelength"} | ({"Z": "z"} if step_mm else {})
    free = (dim for dim in STACK_DIMS if dim == "frame" or "C" not in axes)
    dims = [known.get(axis) or next(free, "") for axis in axes]
    if len(axes) != values.ndim or not {"Y", "X"} <= set(axes) or len(set(axes)) < len(axes) - 1:
        raise DamageError(f"its axes {axes} do not fit the shape {values.shape}")
    if "" in dims:
        raise FileError(
            f"{path} has the axes {axes}; keep one beside its channels, or state its step in z."
        )
    image = in_order(xr.DataArray(values, dims=dims))
    return image.assign_coords(z=default_z(image.sizes["z"], step_mm)) if step_mm else image


def _upright(
    image: xr.DataArray, orientation: Any, size: tuple[float, float] | None
) -> xr.DataArray:
    """The picture as its file says to show it, with the height and width of a stored pixel."""
    is_transposed, reversed_axes = _ORIENTATIONS.get(orientation, (False, ""))
    if is_transposed:
        image = in_order(image.rename(y="x", x="y"))
        size = size and (size[1], size[0])
    image = image.isel({axis: slice(None, None, -1) for axis in reversed_axes})
    if size is None:
        return image
    return image.assign_coords(corner_coords(image.shape, *size))


def _saved_again(
    path: Path, image: xr.DataArray, layout: str, size_mm: tuple[float, float] | None
) -> xr.DataArray:
    """An image that another program saved under our description, with what still holds of that.

    Fiji can keep the description of an image on a crop of it, and on labels that were drawn on it.
    """
    ours = as_written(described_image(path, layout))
    is_rescaled = size_mm is not None and not has_pixel_size(ours, *size_mm)
    if image.shape[-2:] != ours.shape[-2:] or is_rescaled:
        return image
    if image.squeeze().shape != ours.squeeze().shape:
        return image.assign_coords({a: ours[a].variable for a in "yx" if a in ours.coords})
    values = image.values.reshape(ours.shape)
    if ours.attrs.get("quantity") in ("labels", "mask") or np.any(values % 1 > 0):
        return ours.copy(data=values)
    return xr.DataArray(values, ours.coords, ours.dims)  # whole numbers: a drawing, or a display


def _pixel_size(
    path: Path, file: tifffile.TiffFile, pixels: dict[str, Any]
) -> tuple[float, float] | None:
    """Height and width in mm. A plain TIFF's dots per inch are a printer's, and are ignored."""
    if "PhysicalSizeX" in pixels and "PhysicalSizeY" in pixels:
        sizes = [entry(pixels, f"PhysicalSize{axis}", int | float) for axis in "YX"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "YX"]
    else:
        imagej = file.imagej_metadata or {}
        unit = str(imagej.get("unit", "pixel"))
        dots_x, dots_y = file.pages.first.resolution
        if unit in _NO_CALIBRATION or not (dots_x and dots_y):
            return None
        sizes = [1 / dots_y, 1 / dots_x]
        escaped = (str(imagej.get("yunit", unit)), unit)
        units = [one.replace(_IMAGEJ_MICRO, "µ") for one in escaped]
    factors = {unit: pixel_unit_mm(path, unit) for unit in set(map(str, units))}
    factor_y, factor_x = (factors[str(unit)] for unit in units)
    if factor_y is None or factor_x is None or not all(0 < size < np.inf for size in sizes):
        return None
    return sizes[0] * factor_y, sizes[1] * factor_x


def _slice_step(
    path: Path,
    file: tifffile.TiffFile,
    pixels: dict[str, Any],
    axes: str,
    size_mm: tuple[float, float] | None,
) -> float | None:
    """The step in z in mm, if the planes are a volume's.

    ImageJ calls the planes of any stack slices, and its Set Scale makes them a pixel's width
    apart. So that step, in a stack with no other axis, says nothing.
    """
    imagej = file.imagej_metadata or {}
    if "Z" not in axes or size_mm is None:
        return None
    if "PhysicalSizeZ" in pixels:
        step, unit = (
            entry(pixels, "PhysicalSizeZ", int | float),
            pixels.get("PhysicalSizeZUnit", "µm"),
        )
    elif "spacing" in imagej:
        step, unit = entry(imagej, "spacing", int | float), imagej.get("zunit", imagej.get("unit"))
    else:
        return None
    step_mm = step * (pixel_unit_mm(path, str(unit).replace(_IMAGEJ_MICRO, "µ")) or 0)
    is_default = not pixels and axes == "ZYX" and np.isclose(step_mm, size_mm[1], rtol=1e-3)
    return step_mm if 0 < step_mm < np.inf and not is_default else None


def write(images: xr.Dataset, path: Path) -> None:
    """Write OME-TIFF, one series per image."""
    written = {name: as_written(image) for name, image in images.data_vars.items()}
    is_big = sum(image.nbytes for image in written.values()) > _BIG_TIFF_BYTES
    with tifffile.TiffWriter(path, ome=True, bigtiff=is_big) as file:
        for name, image in written.items():
            about: dict[str, Any] = {
                "Name": str(name),
                "Description": encode_layout(str(name), images[name]),
            }
            about["axes"] = "".join(_AXES[str(dim)] for dim in image.dims)
            if has_spacing(image):
                for axis, size in zip("YX", pixel_size(image), strict=True):
                    about |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "mm"}
                about |= _volume_place(image)
            values = image.values
            kind = _OME_TYPES.get(values.dtype.str, values.dtype)
            values = values.astype(np.dtype(kind).newbyteorder("="), copy=False)
            software = _signature(values, about["Description"])
            file.write(values, photometric="minisblack", metadata=about, software=software)


def _volume_place(image: xr.DataArray) -> dict[str, Any]:
    """OME's step in z, and the centre of the first pixel of each plane."""
    if image.sizes.get("z", 1) < 2 or "z" not in image.coords:
        return {}
    planes: dict[str, list[Any]] = {}
    for axis in "zyx":
        centres = image[axis].values if axis == "z" else image[axis].values[0]
        positions = np.broadcast_to(centres, image.shape[:-2]).ravel().tolist()
        planes[f"Position{axis.upper()}"] = positions
        planes[f"Position{axis.upper()}Unit"] = ["mm"] * len(positions)
    step_mm = abs(float(image["z"][1] - image["z"][0]))
    return {"PhysicalSizeZ": step_mm, "PhysicalSizeZUnit": "mm", "Plane": planes}
