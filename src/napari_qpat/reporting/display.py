"""How each quantity is shown, in the viewer and in figures alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..data.stacks import evenly_sampled, read_plane

_COLORMAPS = {
    "absorption": "inferno",
    "structure": "inferno",
    "fluence": "cividis",
    "attention": "cividis",
    "saturation": "coolwarm",
    "concentration": "magma",
    "residual": "viridis",
    **{
        f"{one} std": "viridis"
        for one in ("absorption", "structure", "saturation", "concentration")
    },
    "structure error": "viridis",
    **{f"{one} std": "viridis" for one in ("change", "area under the curve", "delay")},
    "delay": "plasma",
}
_SIGNED = ("change", "area under the curve", "response")
"""Rises are red and falls blue, about a white 0."""
AMPLITUDES = (
    *("pressure", "modulated", "envelope", "dmas", "coherence-weighted", "structure"),
    None,
)
"""Over ultrasound, these fade away where they are weak. None is an image that states nothing."""
OVERLAY_NAME = "over ultrasound"
OVERLAY_OPACITY = 0.75
"""Of any other map over ultrasound."""
_OVERLAY_RAMP = {
    0.0: (0.7, 0.0, 0.0, 0.0),
    0.15: (0.7, 0.0, 0.0, 0.0),
    0.5: (1.0, 0.15, 0.0, 0.85),
    0.8: (1.0, 0.6, 0.0, 1.0),
    1.0: (1.0, 0.9, 0.1, 1.0),
}
"""Red, green, blue and opacity along the contrast range. No colour is grey, as the picture is."""
_FROM_ZERO = (*_COLORMAPS, "envelope")
_SURVEYED = 3
"""Planes that set a stack's contrast. Each may have to be reconstructed first."""
_CONTRAST_PERCENTILES = (0.2, 99.9)
_OVERLAY_PERCENTILES = (0.2, 99.99)
_HEADINGS = {
    "area_mm2": "mm²",
    "volume_mm3": "mm³",
    "volume_uncertainty_mm3": "±",
    "mean_uncertainty": "±",
    "reliable_share": "reliable share",
    "psnr_db": "PSNR (dB)",
    "mre": "MRE",
    "ncc": "NCC",
    "sssim": "sSSIM",
    "so2": "sO₂",
    "so2_uncertainty": "±",
    "so2_uncorrected": "uncorrected sO₂",
    "thb": "THb",
    "thb_uncertainty": "±",
    "thb_unit": "THb unit",
    "depth_mm": "depth (mm)",
    "mean_change": "mean change",
    "mean_change_uncertainty": "±",
    "peak_change": "peak change",
    "peak_change_uncertainty": "±",
    "time_to_peak_s": "to peak (s)",
    "time_to_peak_uncertainty_s": "±",
    "time_to_half_s": "to half (s)",
    "auc": "area",
    "auc_uncertainty": "±",
    "responding_share": "responding",
    "rising_share": "rising",
    "falling_share": "falling",
    "time_s": "time (s)",
    "position_mm": "position (mm)",
    "wavelength_nm": "λ (nm)",
}


def choose_colormap(image: xr.DataArray) -> str:
    """A name that both napari and matplotlib know."""
    quantity = image.attrs.get("quantity", "")
    return "RdBu_r" if quantity in _SIGNED else _COLORMAPS.get(quantity, "gray")


def overlay_colours() -> np.ndarray:
    """256 colours with their opacity, for one of `AMPLITUDES` over ultrasound."""
    levels, stops = np.linspace(0, 1, 256), np.array(list(_OVERLAY_RAMP.values()))
    return np.transpose([np.interp(levels, list(_OVERLAY_RAMP), channel) for channel in stops.T])


def overlay_limits(values: Any) -> tuple[float, float]:
    """Contrast limits over ultrasound: from 0 to nearly the peak, so that clutter fades away."""
    low, high = contrast_limits(xr.DataArray(values), _OVERLAY_PERCENTILES)
    return 0.0, high if high > 0 else -low


def contrast_limits(
    image: xr.DataArray, percentiles: tuple[float, float] = _CONTRAST_PERCENTILES
) -> tuple[float, float]:
    """Finite, rising contrast limits that a few hot pixels do not set."""
    if image.attrs.get("quantity") == "saturation":
        return 0.0, 1.0
    if image.attrs.get("quantity") == "response":
        return -1.0, 1.0
    lead = image.shape[:-2]
    chosen = evenly_sampled(range(math.prod(lead)), _SURVEYED)  # without listing every plane
    values = np.array(
        [read_plane(image, tuple(map(int, np.unravel_index(n, lead)))) for n in chosen]
    )
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, percentiles)
    if high <= low:
        low, high = values.min(), values.max()
    quantity = image.attrs.get("quantity")
    if quantity in _FROM_ZERO:
        low = 0
    elif quantity in ("modulated", *_SIGNED):
        low, high = -max(-low, high), max(-low, high)
    return float(low), float(high if high > low else low + (abs(low) or 1))


def reliable_only(result: Mapping[Any, xr.DataArray], name: str) -> xr.DataArray:
    """One image of a model's result, with NaN where it is not reliable."""
    return result[name].where(result["reliable"]).assign_attrs(result[name].attrs)


def column_heading(column: str) -> str:
    """A table's column as people read it."""
    return _HEADINGS.get(column, column)


def cell_text(value: Any) -> str:
    """A table's cell with as many digits as mean something, and blank for NaN."""
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    value = float(value)
    if np.isnan(value):
        return ""
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
