"""Images in formats that hold only arrays: what such an array is, and what ours say of it.

Our TIFF and MAT files carry a JSON layout per image, with its dimensions, coordinates and
attributes. Anyone else's array has to be interpreted.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.images import DIMS, default_dims, has_spacing
from ...data.origin import corner_coords
from ...data.volumes import evenly_spaced, is_volume, without_even_steps
from ...errors import in_range
from ...runtime.limits import require_size
from ..containers.stored import Array, image_values
from ..reading import DamageError, FileError, decoding, entry
from ..versions import require_version

VERSION = 2
"""Of our image files, in every container."""
_SAME_PIXEL_SIZE = 1e-3
"""A share. Files and people round a pixel's size."""
_SHORT_AXIS = 16
"""An axis up to this long, beside two longer ones, is taken for frames. It is empirical."""
_LABEL_NAMES = re.compile(
    r"(?<![a-z])(label|seg(?!ment(?!ation))|mask|rois?(?![a-z])|tissue)", re.I
)
_MOST_LABELS, _PATCHY = 64, 0.8
"""Unnamed labels have at most so many values, and over this share of their pixels equal their
neighbour. Both are empirical."""


def encode_layout(name: str, image: xr.DataArray) -> str:
    """All of an image but its values."""
    coords = {
        key: {"dims": coord.dims, "data": coord.values, "attrs": coord.attrs}
        for key, coord in image.coords.items()
    }
    layout: dict[str, Any] = {
        "name": name,
        "dims": image.dims,
        "shape": image.shape,
        "dtype": image.dtype.str,
    }
    layout |= {"coords": coords, "attrs": image.attrs, "qpat_images": VERSION}
    return json.dumps(layout, default=lambda value: np.asarray(value).tolist())


def described_image(path: Path, text: str) -> xr.DataArray:
    """The image that `encode_layout` described, with zeros that take no memory for its values."""
    layout = json.loads(text)
    require_version(path, entry(layout, "qpat_images", object), VERSION)
    with decoding(path, KeyError, TypeError, ValueError):  # a layout that contradicts itself
        blank = np.broadcast_to(np.zeros((), layout["dtype"]), layout["shape"])
        return xr.DataArray.from_dict(layout | {"data": blank})


def fits(values: Any, shape: tuple[int, ...]) -> bool:
    """Whether an array has this shape, but for axes of length 1, which formats add and drop."""
    return [n for n in values.shape if n != 1] == [n for n in shape if n != 1]


def as_stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Values in the type that they were saved from, unless they were edited beyond its range."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        narrowed = values.astype(dtype)
    return narrowed if np.array_equal(narrowed, values, equal_nan=True) else values


def decode_layout(path: Path, values: np.ndarray, text: str) -> xr.DataArray:
    """The image that `encode_layout` described, with its values `as_written`."""
    image = described_image(path, text)
    stored = as_written(image)
    if not fits(values, stored.shape):
        raise DamageError(f"an image of shape {stored.shape} has the shape {values.shape}")
    values = values.reshape(stored.shape)
    if stored.shape != image.shape:
        values = without_even_steps(values, image["z"].values)
    return image.copy(data=as_stored(values, image.dtype))


def as_written(image: xr.DataArray) -> xr.DataArray:
    """An image as TIFF and NIfTI hold it. They know one step in z, so uneven slices repeat."""
    return evenly_spaced(image) if is_volume(image) and "z" in image.coords else image


def has_pixel_size(image: xr.DataArray, height_mm: float, width_mm: float) -> bool:
    """Whether the image's coordinates are those of pixels of this size."""
    return has_spacing(image) and all(
        np.allclose(abs(np.diff(image[axis].values)), size_mm, rtol=_SAME_PIXEL_SIZE, atol=0)
        for axis, size_mm in (("y", height_mm), ("x", width_mm))
    )


def with_pixel_size(image: xr.DataArray, spacing_mm: float) -> xr.DataArray:
    """The image with pixels of this size. Unless it has those already, its origin is not known."""
    spacing_mm = in_range("spacing_mm", spacing_mm, 1e-5, 100, "mm")
    if has_pixel_size(image, spacing_mm, spacing_mm):
        return image
    return image.assign_coords(corner_coords(image.shape, spacing_mm, spacing_mm))


def is_picture(values: Any) -> bool:
    """Whether an array could be an image or a stack."""
    return (
        values.dtype.kind in "biuf"
        and 2 <= values.ndim <= 4
        and sum(n > 1 for n in values.shape) > 1
    )


def interpret_array(path: Path, values: Array, stack: str | None) -> xr.DataArray:
    """A bare array as an image with no pixel size. `stack` says where its frames are."""
    plane = (values.ndim - 2, values.ndim - 1)
    if not 2 <= values.ndim <= 4:
        raise FileError(f"{path} holds an array of shape {values.shape}; give 2 to 4 axes.")
    if values.ndim > 2 and (stack or _guess_stack(path, values.shape)) == "last":
        plane = (0, 1)
    order = [*(axis for axis in range(values.ndim) if axis not in plane), *plane]
    require_size([values.shape[axis] for axis in order])
    return xr.DataArray(
        image_values(values, plane).transpose(order), dims=default_dims(values.ndim)
    )


def _guess_stack(path: Path, shape: tuple[int, ...]) -> str:
    """Whether the frames come first or last. A square plane counts most, then a short stack."""

    def evidence(stack_axes: tuple[int, ...], sides: tuple[int, ...]) -> tuple[bool, bool]:
        return sides[0] == sides[1] > 1, max(stack_axes) <= _SHORT_AXIS < min(sides)

    first, last = evidence(shape[:-2], shape[-2:]), evidence(shape[2:], shape[:2])
    if first == last:
        raise FileError(
            f"{path} holds an array of shape {shape}, whose frames could come first or last; "
            "set stack to first or last."
        )
    return "last" if last > first else "first"


def with_labels_marked(name: str, image: xr.DataArray) -> xr.DataArray:
    """State that an image holds labels, if it states nothing else and has whole numbers.

    Its name has to say so, or else it is of an integer type and has a few values in patches.
    """
    if "quantity" in image.attrs or image.chunks or image.attrs.get("version") or not image.size:
        return image
    values, named = image.values, _LABEL_NAMES.search(name)
    if named and values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)  # NaN is no region
    if not (named or values.dtype.kind in "biu") or not 0 <= values.min() <= values.max() < 2**31:
        return image
    if named:
        labels = values.dtype.kind != "f" or not np.any(values % 1)
    else:
        patchy = (values[..., 1:] == values[..., :-1]).sum() > _PATCHY * values.size
        labels = patchy and 1 < len(np.unique(values)) <= _MOST_LABELS
    return image.copy(data=values).assign_attrs(quantity="labels", units="") if labels else image


def in_order(image: xr.DataArray) -> xr.DataArray:
    """The image with its dimensions as ``([frame,] [wavelength,] [z,] y, x)``."""
    return image.transpose(*DIMS, missing_dims="ignore")
