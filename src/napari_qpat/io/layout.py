"""Images in formats that hold only arrays: what such an array is, and what ours say of it.

Our TIFF and MAT files carry a JSON layout per image, with its dimensions, coordinates and
attributes. Anyone else's array has to be interpreted.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError
from ..core.images import STACK_DIMS, dims_of
from .versions import require_version

VERSION = 1
"""Of our image files, in every container."""
_SHORT_AXIS = 16


def layout_of(name: str, image: xr.DataArray) -> str:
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


def restored(path: Path, values: np.ndarray, text: str) -> xr.DataArray:
    """The image that `layout_of` described."""
    layout = json.loads(text)
    require_version(path, layout["qpat_images"], VERSION)
    values = values.reshape(layout["shape"]).astype(layout["dtype"], copy=False)
    return xr.DataArray.from_dict(layout | {"data": values})


def is_picture(values: Any) -> bool:
    """Whether an array could be an image or a stack."""
    return (
        values.dtype.kind in "biuf"
        and 2 <= values.ndim <= 4
        and sum(n > 1 for n in values.shape) > 1
    )


def interpreted(path: Path, values: np.ndarray, stack: str | None) -> xr.DataArray:
    """A bare array as an image with no pixel size. `stack` says where its frames are."""
    if values.ndim > 2:
        lead, trail = values.shape[:-2], values.shape[2:]
        first, last = (
            (plane[0] == plane[1] > 1, max(axes) <= _SHORT_AXIS < min(plane))
            for axes, plane in ((lead, values.shape[-2:]), (trail, values.shape[:2]))
        )
        if stack is None and first == last:
            raise InputError(
                f"{path} holds an array of shape {values.shape}, whose frames could come first or "
                "last; say which (--stack first or last)."
            )
        if stack == "last" or (stack is None and last > first):
            values = np.moveaxis(values, (0, 1), (-2, -1))
    return xr.DataArray(values, dims=dims_of(values.ndim))


def in_order(image: xr.DataArray) -> xr.DataArray:
    """The image with its dimensions as ``([frame,] [wavelength,] y, x)``."""
    return image.transpose(*STACK_DIMS, "y", "x", missing_dims="ignore")
