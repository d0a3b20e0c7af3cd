"""A truth, laid on an image and in its unit."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.overlays import align_to
from ..data.units import optional_factor
from ..errors import InputError

_SHAPE_ONLY = {"structure", "photograph"}
"""Quantities with no scale, which are scored by their likeness to the truth."""


def has_no_scale(*images: Any) -> bool:
    """Whether any of the images shows only a shape."""
    return any(getattr(one, "attrs", {}).get("quantity") in _SHAPE_ONLY for one in images)


def is_comparable(image: xr.DataArray, truth: Any) -> bool:
    """Whether an image can be scored against a truth: the units convert, or they need none."""
    return _factor(image, truth) is not None


def _factor(image: xr.DataArray, truth: Any) -> float | None:
    ours, theirs = (getattr(one, "attrs", {}).get("units") for one in (image, truth))
    if not theirs or ours == theirs or has_no_scale(image, truth):
        return 1.0
    if not ours:  # µa that states no unit is taken to be in 1/mm, but may be in the truth's
        return 1.0 if optional_factor(theirs, "1/mm") in (1, None) else None
    return optional_factor(theirs, ours)


def place_truth(truth: Any, image: xr.DataArray) -> np.ndarray:
    """A truth with the image's shape and unit, and NaN where it does not cover the image."""
    factor = _factor(image, truth)
    if factor is None:
        raise InputError(
            f"The image is in {image.attrs.get('units') or 'no stated unit'}, its truth in "
            f"{truth.attrs['units']}; choose a truth of the same quantity, with the unit of each "
            "stated, to compare like with like."
        )
    if factor != 1:
        truth = truth.copy(data=factor * truth.data)
    return align_to(truth, image, "truth", spectral=True, fill=np.nan)
