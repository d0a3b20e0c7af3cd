"""NIfTI volumes. Their first axis runs along the columns, and their third through the frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.images import STACK_DIMS
from ...data.origin import corner_coords, default_positions, foreign_coords, has_default_origin
from ...data.units import optional_factor
from ...errors import InputError, warn
from ..reading import require_room
from .layout import with_labels_marked

_UPRIGHT = 1e-4
"""A volume is not turned if the rest of its matrix is under this share of the largest step."""
_FROM_ITK = np.array([-1, -1, 1])
"""ITK's x and y point against NIfTI's, so it and the programs built on it write both negated."""


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The one image of a file."""
    name = path.name.partition(".")[0]
    image = with_labels_marked(name, _image(path))
    if image.attrs.get("quantity") == "labels" and has_default_origin(image):
        # They were drawn slice for slice, by a program that knew no more of z than of x and y.
        image = image.drop_vars("position", errors="ignore")
    return {name: image}


def _image(path: Path) -> xr.DataArray:
    import nibabel

    volume: Any = nibabel.load(path, mmap=False)
    header, packed = volume.header, path.suffix.lower() == ".gz"
    size = np.prod(volume.shape, dtype=float) * header.get_data_dtype().itemsize
    require_room(path, volume.shape, size, packed)
    with nibabel.openers.ImageOpener(str(path)) as file:  # only its end has gzip check the sum
        values = np.asarray(type(volume).from_bytes(file.read()).dataobj)
    length_unit, _ = header.get_xyzt_units()
    mm_per_unit = None if length_unit == "unknown" else optional_factor(length_unit, "mm")
    if mm_per_unit is None:
        return volume_to_image(values, None)
    matrix, origin_mm = volume.affine[:3, :3], mm_per_unit * volume.affine[:3, 3]
    sizes_mm = mm_per_unit * np.array([*header.get_zooms(), 1, 1][:3], float)
    if not (header["sform_code"] or header["qform_code"]):
        return volume_to_image(values, sizes_mm)
    if not np.allclose(matrix, np.diag(np.diag(matrix)), 0, _UPRIGHT * abs(matrix).max()):
        warn(f"{path} is turned against its axes. It is read as stored, without turn or origin.")
        return volume_to_image(values, sizes_mm)
    steps_mm = mm_per_unit * np.diag(matrix)
    if steps_mm[0] < 0 and steps_mm[1] < 0:
        steps_mm, origin_mm = _FROM_ITK * steps_mm, _FROM_ITK * origin_mm
    return volume_to_image(values, steps_mm, origin_mm)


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
    planes = values.transpose(across, *range(3, values.ndim), row, column)
    planes = planes[0] if len(planes) == 1 else planes
    image = xr.DataArray(planes, dims=(*STACK_DIMS[: planes.ndim - 2], "y", "x"))
    if steps_mm is None or not all(0 < abs(steps_mm[axis]) < np.inf for axis in (row, column)):
        return image
    firsts = np.divide(steps_mm, 2) if firsts_mm is None else firsts_mm
    places = [firsts[a] + steps_mm[a] * np.arange(values.shape[a]) for a in (row, column, across)]
    if values.shape[across] > 1 and (firsts_mm is None or not firsts_mm[across]):
        image = image.assign_coords(default_positions(places[2]))
    elif values.shape[across] > 1:
        image = image.assign_coords(position=("frame", places[2], {"units": "mm"}))
    if firsts_mm is not None and firsts_mm[[row, column]].any():
        return image.assign_coords(foreign_coords(places[0], places[1], "origin"))
    height_mm, width_mm = abs(steps_mm[row]), abs(steps_mm[column])
    return image.assign_coords(corner_coords(image.shape, height_mm, width_mm))
