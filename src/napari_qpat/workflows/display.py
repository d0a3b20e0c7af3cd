"""How each quantity is shown, in the viewer and in figures alike."""

import numpy as np
import xarray as xr

_COLORMAPS = {"absorption": "inferno", "absorption std": "viridis", "fluence": "cividis"}
_FROM_ZERO = ("absorption", "absorption std", "envelope", "fluence")
_SURVEYED = 3


def colormap_of(image: xr.DataArray) -> str:
    """A name that both napari and matplotlib know."""
    return _COLORMAPS.get(image.attrs.get("quantity", ""), "gray")


def limits_of(image: xr.DataArray) -> tuple[float, float]:
    """Finite, rising contrast limits that a few hot pixels do not set."""
    lead = image.shape[:-2]
    chosen = np.unique(np.linspace(0, np.prod(lead) - 1, _SURVEYED).astype(int))
    values = np.array(
        [image.data[np.unravel_index(n, lead) if lead else ()] for n in chosen], float
    )
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [0.2, 99.9])
    if high <= low:
        low, high = values.min(), values.max()
    quantity = image.attrs.get("quantity")
    if quantity in _FROM_ZERO:
        low = 0
    elif quantity == "modulated":
        low, high = -max(-low, high), max(-low, high)
    return float(low), float(high if high > low else low + (abs(low) or 1))


def trusted(result: xr.Dataset, name: str) -> xr.DataArray:
    """One image of a model's result, with NaN where it is not reliable."""
    return result[name].where(result["reliable"]).assign_attrs(result[name].attrs)
