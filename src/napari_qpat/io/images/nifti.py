"""NIfTI volumes, whose axes are x, y, z and then time.

Ours hold all frames, wavelengths and images along the fourth, which an extension of the header
tells apart.
"""

import json
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.images import has_spacing, pixels_to_mm
from ...data.origin import NEGATED, corner_coords, default_z, foreign_coords, has_default_origin
from ...data.positions import has_frames_along_z
from ...data.units import optional_factor
from ...data.volumes import is_volume, slice_positions, stack_slices
from ...errors import InputError, warn
from ..reading import entry, require_room
from .layout import (
    as_written,
    decode_layout,
    described_image,
    encode_layout,
    in_order,
    with_labels_marked,
)

SUFFIXES = (".nii", ".nii.gz")
_COMMENT = 6
"""The code of an extension that is plain text."""
_UPRIGHT = 1e-4
"""A volume is not turned if the rest of its matrix is under this share of the largest step."""
_FROM_ITK = np.array([-1, -1, 1])
"""ITK's x and y point against NIfTI's, so it and the programs built on it write both negated."""
_TYPES = {"b1": "u1", "f2": "f4"}
"""NIfTI has no booleans of a byte, and no half floats."""
_OURS = b'{"qpat_layouts"'
"""How our extension starts."""
_MOST_ALONG_AN_AXIS = 2**15 - 1


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The images of a file of ours, or the one image of any other."""
    import nibabel

    volume: Any = nibabel.load(path, mmap=False)
    header, packed = volume.header, path.suffix.lower() == ".gz"
    size = np.prod(volume.shape, dtype=float) * header.get_data_dtype().itemsize
    require_room(path, volume.shape, size, packed)
    with nibabel.openers.ImageOpener(str(path)) as file:  # only its end has gzip check the sum
        values = np.asarray(type(volume).from_bytes(file.read()).dataobj)
    extension = _extension(volume)
    # Programs that draw on a volume keep its header, and with it our extension.
    if extension and entry(extension, "checksum", int) == _checksum(values, volume.affine):
        return _our_images(path, values, entry(extension, "qpat_layouts", list))
    name = path.name.partition(".")[0]
    image = with_labels_marked(name, _foreign_image(path, volume, values))
    is_drawing = image.attrs.get("quantity") == "labels" and has_default_origin(image)
    if is_drawing and image.dims == ("z", "y", "x"):
        # They were drawn plane for plane, by a program that knew no more of z than of x and y.
        image = image.drop_vars("z", errors="ignore").rename(z="frame")
    return {name: image}


def is_written_by_us(path: Path) -> bool:
    """Whether this is a NIfTI file with our extension."""
    if not path.name.lower().endswith(SUFFIXES):
        return False
    import nibabel

    return bool(_extension(nibabel.load(path)))


def _extension(volume: Any) -> dict[str, Any]:
    contents = (one.get_content() for one in volume.header.extensions if one.get_code() == _COMMENT)
    return next((json.loads(text) for text in contents if text.startswith(_OURS)), {})


def _checksum(values: np.ndarray, affine: np.ndarray) -> int:
    place = zlib.crc32(np.ascontiguousarray(affine, "<f4").data)
    return zlib.crc32(np.ascontiguousarray(values.T).data, place)


def _our_images(path: Path, values: np.ndarray, layouts: list[str]) -> dict[str, xr.DataArray]:
    flat, images, start = values.T.ravel(), {}, 0
    for layout in layouts:
        shape = as_written(described_image(path, layout)).shape
        stop = start + math.prod(shape)
        image = decode_layout(path, flat[start:stop].reshape(shape), layout)
        images[str(image.name)], start = image, stop
    return images


def _foreign_image(path: Path, volume: Any, values: np.ndarray) -> xr.DataArray:
    header = volume.header
    length_unit, _ = header.get_xyzt_units()
    mm_per_unit = None if length_unit == "unknown" else optional_factor(length_unit, "mm")
    if mm_per_unit is None:  # which leaves the way that each axis runs
        is_placed = header["sform_code"] or header["qform_code"]
        backward = np.flatnonzero(np.diag(volume.affine)[: min(values.ndim, 3)] < 0)
        return volume_to_image(np.flip(values, tuple(backward)) if is_placed else values, None)
    matrix, origin_mm = volume.affine[:3, :3], mm_per_unit * volume.affine[:3, 3]
    sizes_mm = mm_per_unit * np.array([*header.get_zooms(), 1, 1][:3], float)
    if not (header["sform_code"] or header["qform_code"]):
        return volume_to_image(values, sizes_mm)
    if not np.allclose(matrix, np.diag(np.diag(matrix)), 0, _UPRIGHT * abs(matrix).max()):
        warn(f"{path} is turned against its axes. It is read as stored, without turn or origin.")
        return volume_to_image(values, sizes_mm)
    steps_mm = mm_per_unit * np.diag(matrix)
    if steps_mm[0] > 0 or steps_mm[1] > 0:
        return volume_to_image(values, steps_mm, origin_mm)
    image = volume_to_image(values, _FROM_ITK * steps_mm, _FROM_ITK * origin_mm)
    if "z" in image.coords:
        image["z"].attrs[NEGATED] = 1
    return image


def volume_to_image(
    values: np.ndarray,
    steps_mm: Sequence[float] | np.ndarray | None,
    firsts_mm: np.ndarray | None = None,
) -> xr.DataArray:
    """An image from ``(x, y, z, ...)``. A volume one voxel thick is the plane of its other axes.

    `firsts_mm` is the centre of the first voxel. Zero is what programs write that know of no
    origin, so it states none.
    """
    values = values.reshape(*(*values.shape, 1, 1, 1)[:3], *(n for n in values.shape[3:] if n > 1))
    if values.dtype.kind not in "biuf" or values.ndim > 4 or not values.size:
        raise InputError(
            f"The volume is {values.dtype} of shape {values.shape}; give real numbers with at most "
            "one axis beside x, y and z."
        )
    across = next((axis for axis in (2, 1, 0) if values.shape[axis] == 1), 2)
    column, row = (axis for axis in range(3) if axis != across)
    planes = values.transpose(*range(3, values.ndim), across, row, column)
    image = xr.DataArray(planes, dims=("frame", "z", "y", "x")[-planes.ndim :])
    if values.shape[across] == 1:
        image = image.isel(z=0)
    elif steps_mm is None or not 0 < abs(steps_mm[across]) < np.inf:
        image = _without_z(image)
    if steps_mm is None or not all(0 < abs(steps_mm[axis]) < np.inf for axis in (row, column)):
        return image
    firsts = np.divide(steps_mm, 2) if firsts_mm is None else firsts_mm
    places = [firsts[a] + steps_mm[a] * np.arange(values.shape[a]) for a in (row, column, across)]
    if is_volume(image) and (firsts_mm is None or not firsts_mm.any()):
        image = image.assign_coords(z=default_z(image.sizes["z"], abs(steps_mm[across])))
    elif is_volume(image):
        image = image.assign_coords(z=("z", places[2], {"units": "mm"}))
    if firsts_mm is not None and firsts_mm[[row, column, *[across] * is_volume(image)]].any():
        return image.assign_coords(foreign_coords(places[0], places[1], "origin"))
    height_mm, width_mm = abs(steps_mm[row]), abs(steps_mm[column])
    return image.assign_coords(corner_coords(image.shape, height_mm, width_mm))


def _without_z(image: xr.DataArray) -> xr.DataArray:
    """Planes with no step between them are only a stack."""
    if "frame" in image.dims:
        image = image.rename(frame="wavelength").transpose("z", ...)
    return image.rename(z="frame")


def write(images: xr.Dataset, path: Path) -> None:
    """Write a volume that other programs put in its place. Frames at several positions are one."""
    import nibabel

    if not has_spacing(images):
        raise InputError("NIfTI needs a pixel size, and the image has none; give it spacing_mm.")
    if not is_volume(images) and has_frames_along_z(images):
        images = stack_slices(images)
    if is_volume(images):
        slice_positions(images)
        images = images.map(lambda one: _along_z(one, images["z"]), keep_attrs=True)
    written = [as_written(image) for image in images.data_vars.values()]
    shape = (written[0].sizes.get("z", 1), *written[0].shape[-2:])
    dtype = np.result_type(*(_TYPES.get(one.dtype.str[1:], one.dtype) for one in written))
    values = np.concatenate([one.values.reshape(-1, *shape) for one in written], dtype=dtype)
    values = (values[0] if len(values) == 1 else values).T
    if max(values.shape) > _MOST_ALONG_AN_AXIS:
        raise InputError(f"NIfTI holds at most {_MOST_ALONG_AN_AXIS:,} volumes; write .nc instead.")
    affine = _affine(written[0])
    volume = nibabel.Nifti1Image(values, affine, dtype=dtype)
    volume.set_qform(affine, "scanner")
    volume.set_sform(affine, "scanner")
    volume.header.set_xyzt_units("mm")
    extension = {
        "qpat_layouts": [encode_layout(str(name), one) for name, one in images.data_vars.items()],
        "checksum": _checksum(values, affine),
    }
    comment = nibabel.nifti1.Nifti1Extension(_COMMENT, json.dumps(extension).encode())
    volume.header.extensions.append(comment)
    nibabel.save(volume, path)


def _along_z(image: xr.DataArray, z: xr.DataArray) -> xr.DataArray:
    return image if is_volume(image) else in_order(image.broadcast_like(z))


def _affine(image: xr.DataArray) -> np.ndarray:
    """From a voxel's indices to its centre in mm. One plane is as thick as a pixel is wide."""
    (height, _, top), (_, width, left), _ = pixels_to_mm(image)
    z_mm = next((np.ravel(image[n].values) for n in ("z", "position") if n in image.coords), [0])
    step = z_mm[1] - z_mm[0] if image.sizes.get("z", 1) > 1 else abs(width)
    affine = np.diag([width, height, step, 1])
    affine[:3, 3] = left, top, z_mm[0]
    return affine
