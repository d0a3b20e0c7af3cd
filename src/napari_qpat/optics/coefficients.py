"""µa and µs′ as the user gives them, laid on an image in 1/mm."""

import numpy as np
import xarray as xr
from scipy import ndimage

from ..data.images import SAME_WAVELENGTH_NM, UNITS
from ..data.overlays import align_to
from ..data.units import optional_factor
from ..errors import InputError

Coefficient = xr.DataArray | np.ndarray | float


def factor_to_per_mm(given: object, name: str) -> float:
    """What a coefficient is multiplied by to give it in 1/mm. One that states no unit is in it."""
    unit = getattr(given, "attrs", {}).get("units")
    factor = optional_factor(unit, "1/mm") if unit else 1.0
    if factor is None:
        raise InputError(
            f"{name} is in {unit}; give it in 1/mm, 1/cm or 1/m. If it only inherited that unit "
            "from another image, correct its attribute units."
        )
    return factor


def coefficient(given: Coefficient, image: xr.DataArray, name: str) -> np.ndarray:
    """A number or a map of µa or µs′, checked, in 1/mm and with the shape of `image`."""
    factor = 1.0 if _is_scaled_mask(given) else factor_to_per_mm(given, name)
    if np.ndim(given) == 0:
        given = np.full(image.shape[-2:], given)
    if not 0 <= np.min(np.asarray(given)) <= np.max(np.asarray(given)) < np.inf:
        raise InputError(f"{name} has negative or missing values; use 0 for a clear medium.")
    values = distinct_planes(align_to(given, image, name, spectral=True, fill=np.nan))
    if np.isnan(values).any():
        values = _clear_beyond_edges(values, name)
    return np.broadcast_to(values if factor == 1 else factor * values, image.shape)


def _is_scaled_mask(given: Coefficient) -> bool:
    """Whether a map is like ``1.2 * (pressure > 0)``, whose unit xarray only carried along."""
    if not isinstance(given, xr.DataArray) or given.attrs.get("units") != UNITS["pressure"]:
        return False
    return bool(np.isin(given, (0, given.values.max())).all())


def _clear_beyond_edges(values: np.ndarray, name: str) -> np.ndarray:
    """Beyond a map that ends in a clear medium lies more of it. Beyond any other, nobody knows."""
    uncovered = np.isnan(values)
    beside = ndimage.maximum_filter(uncovered, 3, axes=(-2, -1)) & ~uncovered
    if values[beside].any() or uncovered.all(axis=(-2, -1)).any():
        raise InputError(
            f"{name} covers only part of the image, and ends within the sample; give a map that "
            "covers the whole sample in every frame, with 0 round it."
        )
    return np.nan_to_num(values)


def scattering_coefficient(
    given: Coefficient, image: xr.DataArray, power: float, at_nm: float
) -> np.ndarray:
    """`coefficient` for µs′. With a `power`, it is the one at `at_nm` that the others follow."""
    if power and isinstance(given, xr.DataArray):
        stated = np.ravel(given.coords.get("wavelength", at_nm))
        if given.sizes.get("wavelength", 1) > 1:
            raise InputError(
                "The map of µs′ has several wavelengths, and scatter_power would scale them "
                "again; leave scatter_power out, or give µs′ at one wavelength."
            )
        if abs(stated[0] - at_nm) > SAME_WAVELENGTH_NM:
            raise InputError(
                f"The map of µs′ is for {stated[0]:g} nm and musp_at_nm is {at_nm:g}; set "
                f"musp_at_nm to {stated[0]:g}."
            )
        given = given.drop_vars("wavelength", errors="ignore")
    return coefficient(given, image, "musp")


def distinct_planes(aligned: np.ndarray) -> np.ndarray:
    """What `align_to` gave, with a length of 1 along the axes of the stack that it only repeats."""
    return aligned[tuple(slice(None) if stride else slice(1) for stride in aligned.strides[:-2])]
