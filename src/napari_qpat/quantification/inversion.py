"""Absorption from the physics of light alone."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.images import square_pixel_size
from ..data.provenance import EstimationStep
from ..data.volumes import is_volume
from ..errors import InputError
from ..io.checksums import file_checksum
from ..measure.table import everywhere
from ..optics.coefficients import distinct_planes
from ..optics.directions import EDGES
from ..optics.transport import Light, edge_profiles
from ..runtime.device import describe_device
from ..settings.absorption import InvertSettings
from ..settings.base import default
from ..settings.docstrings import lists_settings
from .driver import estimate_stack
from .light_calibration import read_light
from .physics import PhysicsEstimator, nonzero_pixels
from .priors import OpticalPriors
from .slice_by_slice import require_slices, slice_by_slice

_ALL_ROUND = default(InvertSettings, "light")
_LIGHT_TWICE = "light and calibration both say where the light comes from; give one of them."


@lists_settings(InvertSettings)
def invert(
    pressure: xr.DataArray,
    musp: xr.DataArray | np.ndarray | float,
    light: Light = _ALL_ROUND,
    *,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Find µa in 1/mm, by solving µa·Φ(µa) = scale·pressure. It suits ideal or very good images.

    Unless it is given or pinned, the scale is the one that makes µa flattest within tissues. All
    images of a stack share it.

    Parameters
    ----------
    pressure
        Initial pressure, ``([frame,] [wavelength,] y, x)`` with square pixels in mm.
    musp
        Reduced scattering in 1/mm, as a number or a map. 0 is a clear medium. A map is laid on
        the image by its coordinates and wavelengths, and converted from the unit that it states.
    light
        The lit edges, or the irradiances along each, as for `fluence` or from `calibrate_light`.
    mask
        Non-zero in the sample. Outside it, µs′ is 0. By default the sample fills the field.
    labels
        The regions that `known_mua` and `grueneisen` refer to. Give them only with those.
    frames
        Return only these, with the scale of the whole stack.

    Returns
    -------
    Dataset
        As from `Model.predict`, with the `fluence` Φ per unit irradiance too.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.full((32, 32), 0.02), spacing_mm=0.25)
    >>> mua[12:20, 12:20] = 0.1
    >>> pressure = 500 * mua * qpat.fluence(mua, 1.0, ["top"]).values
    >>> result = qpat.invert(pressure, musp=1.0, light=["top"])
    >>> print(f"{result.estimate[16, 16]:.2f} {result.estimate.units}, {result.estimate.scale}")
    0.10 1/mm, inferred from the image
    """
    square_pixel_size(pressure)
    musp_map = None
    if isinstance(musp, Real) and musp > 0:
        settings["musp"] = float(musp)
    else:
        musp_map = musp
    profiles = edge_profiles(light)
    if not isinstance(light, Mapping):
        settings["light"] = tuple(profiles)
    elif settings.get("calibration") is None:
        settings["calibration"] = profiles
    else:
        raise InputError(_LIGHT_TWICE)
    if isinstance(settings.get("calibration"), Path):
        settings["calibration"] = str(settings["calibration"])
    if mask is None:
        # A recipe without a mask takes the non-zero pixels, so the whole field has to be recorded.
        nonzero = nonzero_pixels(pressure)
        if nonzero is None or not nonzero.all():
            mask = everywhere(pressure)
    return run_inversion(pressure, InvertSettings(**settings), mask, labels, frames, musp_map)


@lists_settings(InvertSettings)
def invert_absorption(
    pressure: xr.DataArray,
    musp: xr.DataArray | float,
    light: Light = _ALL_ROUND,
    *,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
    **settings: Any,
) -> xr.DataArray:
    """Find the µa whose absorbed light is `pressure`. This is `invert`'s estimate alone.

    Parameters
    ----------
    pressure, musp, light, mask, labels, frames
        As for `invert`: initial pressure at any scale, µs′ in 1/mm, and the lit edges.

    Returns
    -------
    DataArray
        µa in 1/mm. It is 0 outside the sample, so that `fluence` takes it as it is.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.full((32, 32), 0.05), spacing_mm=0.25)
    >>> pressure = mua * qpat.fluence(mua, 1.0, ["top"]).values
    >>> print(f"{qpat.invert_absorption(pressure, 1.0, ['top'], scale=1).mean():.3f}")
    0.050
    """
    result = invert(pressure, musp, light, mask=mask, labels=labels, frames=frames, **settings)
    return result["estimate"].fillna(0)


def run_inversion(
    pressure: xr.DataArray,
    settings: InvertSettings,
    mask: ArrayLike | None,
    labels: ArrayLike | None,
    frames: slice | None,
    musp_map: Any,
) -> xr.Dataset:
    """The step "invert". Without a mask, the sample is where an ideal image is not zero."""
    require_slices(pressure, "the inversion")
    if is_volume(pressure):

        def invert_frames(frames: xr.DataArray, mask: Any, labels: Any, musp: Any) -> xr.Dataset:
            return run_inversion(frames, settings, mask, labels, None, musp)

        return slice_by_slice(
            invert_frames, pressure, frames, mask=mask, labels=labels, musp=musp_map
        )
    if settings.musp is None and musp_map is None:
        raise InputError("The inversion needs the sample's reduced scattering µs′; give musp.")
    recorded, files = settings.model_dump(mode="json"), {}
    light: Light
    if settings.calibration is None:
        light = settings.light
    elif isinstance(settings.calibration, str):
        path = Path(settings.calibration).expanduser().absolute()
        light = read_light(path)
        recorded["calibration"], files["calibration"] = str(path), file_checksum(path)
    else:
        light = settings.calibration
    if settings.calibration is not None and set(settings.light) != set(EDGES):
        raise InputError(_LIGHT_TWICE)
    profiles = edge_profiles(light)

    estimator = PhysicsEstimator(pressure, settings, profiles)
    priors = OpticalPriors(pressure, settings, labels, musp_map)
    greatest_musp = (
        settings.musp if priors.musp_map is None else distinct_planes(priors.musp_map).max()
    )
    step = EstimationStep(
        name="invert",
        settings=recorded,
        files=files,
        model="physics",
        assumes=f"µs′ up to {greatest_musp:g}/mm, g = {settings.g:g}; "
        + _describe_light(profiles, settings.beam_width_mm),
        device=describe_device("cpu"),
    )
    return estimate_stack(pressure, estimator, priors, step, mask, frames)


def _describe_light(profiles: dict[str, np.ndarray], beam_width_mm: float | None) -> str:
    beam = f"beams {beam_width_mm:g} mm wide" if beam_width_mm else "light that stays in the plane"
    is_uniform = all(np.ptp(profile) == 0 for profile in profiles.values())
    return f"{beam}, {'uniform' if is_uniform else 'calibrated'}, from {', '.join(profiles)}"
