"""Where labels come from: a blank drawing on an image, or a file."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..data.images import has_spacing, quantity_attrs
from ..data.overlays import align_to
from ..data.positions import frames_by_position, has_frames_along_z
from ..errors import InputError
from ..io.images.choosing import read_one_image
from ..measure.frames import shows_one_slice
from ..runtime.limits import require_memory
from .layers import LayerData, layer_data, to_image

_BYTES_PER_LABEL = 4
"""Two for the blank drawing, and two for the layer's copy."""


def blank_labels(base: Any, per_frame: bool | None = None) -> LayerData:
    """Empty labels that lie on an image's layer.

    Each position has its own, which by default serve all the repeats there. Unrelated frames each
    have their own by default. Poses that are not along z lie on the slider of frames, where a
    drawing for several frames would show at only one, so there each frame has its own.
    """
    image = to_image(base).isel(wavelength=0, missing_dims="ignore", drop=True)
    slices = frames_by_position(image)
    if len(slices) > 1:
        if not per_frame and has_frames_along_z(image) and len(slices) < image.sizes["frame"]:
            image = image.isel(frame=[frames[0] for frames in slices])
            image = image.drop_vars(["frame", "time"], errors="ignore")
    elif not (per_frame or (per_frame is None and not shows_one_slice(image))):
        image = one_for_all_frames(image)
    require_memory(_BYTES_PER_LABEL * image.size, "A drawing for each frame", "use fewer frames")
    blank = xr.DataArray(np.zeros(image.shape, np.uint16), image.coords, image.dims)
    return layer_data(blank.assign_attrs(quantity_attrs("labels")), "tissues", base)


def one_for_all_frames(image: xr.DataArray) -> xr.DataArray:
    """The first frame, to stand for all. It keeps its position if that is the only one."""
    place = () if len(frames_by_position(image)) == 1 else ("position",)
    first = image.isel(frame=0, missing_dims="ignore")
    return first.drop_vars(["frame", "time", *place], errors="ignore")


def read_labels(path: str | Path, image: xr.DataArray) -> xr.DataArray:
    """A file's mask or regions, which must fit on an image. It touches no layer."""
    labels = read_one_image(path, ["labels", "mask"])
    if not np.array_equal(labels, np.round(np.nan_to_num(labels))) or labels.min() < 0:
        raise InputError(f"{path} is not a mask; give an image of whole numbers.")
    align_to(labels[(0,) * (labels.ndim - 2)].reset_coords(drop=True), image, str(path))
    return labels.assign_attrs(quantity_attrs("labels"))


def imported_labels(labels: xr.DataArray, name: str, base: Any) -> LayerData:
    """Labels as a layer. Those with no coordinates of their own lie on the layer `base`."""
    if has_spacing(labels):
        return layer_data(labels, name)
    image = to_image(base)
    return layer_data(
        labels.assign_coords(y=image["y"].variable, x=image["x"].variable), name, base
    )
