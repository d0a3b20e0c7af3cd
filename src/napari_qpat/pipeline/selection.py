"""Some of the frames or wavelengths of a stack."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ..data.history import input_provenance, with_provenance
from ..data.images import SAME_WAVELENGTH_NM
from ..errors import InputError


def only_frames(image: xr.DataArray, indices: Sequence[int]) -> xr.DataArray:
    """Some frames of a stack, counted from 0. They keep their numbers, times and positions."""
    count = image.sizes.get("frame", 1)
    if max(indices) >= count:
        raise InputError(f"There is no frame {max(indices)}; use numbers from 0 to {count - 1}.")
    return image.isel(frame=list(indices), missing_dims="ignore")


def record_selection(image: xr.DataArray) -> xr.DataArray:
    """A part of a stack, with the step "select" in its history."""
    return with_provenance(image, input_provenance(image))


def select_planes(
    image: xr.DataArray, frames: Sequence[int] = (), wavelengths_nm: Sequence[float] = ()
) -> xr.DataArray:
    """The planes with these numbers of frames and these wavelengths, in that order."""
    if "frame" in image.dims and "frame" not in image.coords:
        image = image.assign_coords(frame=np.arange(image.sizes["frame"]))
    for axis, wanted, tolerance in (
        ("frame", frames, 0),
        ("wavelength", wavelengths_nm, SAME_WAVELENGTH_NM),
    ):
        stated = np.ravel(image[axis].values) if axis in image.coords else np.empty(0)
        indices = []
        for value in wanted:
            matching = np.flatnonzero(abs(stated - value) <= tolerance)
            if not len(matching):
                raise InputError(
                    f"The step select names the {axis} {value:g}, which this input lacks; correct "
                    "the step, or remove it to use every image."
                )
            indices.append(matching[0])
        if indices:
            image = image.isel({axis: indices}, missing_dims="ignore")
    return record_selection(image)
