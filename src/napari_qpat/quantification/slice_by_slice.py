"""The 2-D estimators on volumes: each slice of a stepped scan is an image that they know."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from ..data.history import read_provenance
from ..data.overlays import align_to
from ..data.volumes import is_stack_of_slices, is_volume, stack_slices, unstack_slices
from ..errors import InputError
from .result import check_frames

_INSTEAD = "unmix or measure its pressure instead"


def require_slices(image: xr.DataArray, method: str) -> None:
    """Refuse what was not recorded a slice at a time, whose light and artefacts are others."""
    if not read_provenance(image).acquisition.is_planar:
        raise InputError(
            f"The image is from a 3-D array, and {method} knows only slices that a ring or a line "
            f"has recorded; {_INSTEAD}."
        )
    if is_volume(image) and not is_stack_of_slices(image):
        raise InputError(
            f"The image is a volume, and {method} knows only slices that a ring or a line has "
            "recorded. If it is made of those, give it as frames (qpat.unstack_slices, or qpat "
            f"slices); otherwise {_INSTEAD}."
        )


def slice_by_slice(
    estimate: Callable[..., xr.Dataset], volume: xr.DataArray, frames: slice | None, **overlays: Any
) -> xr.Dataset:
    """`estimate` of a stack of slices as frames, with its `overlays`, stacked again."""
    frames = check_frames(volume, frames)
    for name, overlay in overlays.items():
        if overlay is not None:
            placed = align_to(overlay, volume, name, spectral=name == "musp")
            attrs = getattr(overlay, "attrs", {})
            overlays[name] = unstack_slices(
                xr.DataArray(placed, volume.coords, attrs=attrs, dims=volume.dims)
            )
    result = stack_slices(estimate(unstack_slices(volume), **overlays))
    return result.isel(frame=frames, missing_dims="ignore")
