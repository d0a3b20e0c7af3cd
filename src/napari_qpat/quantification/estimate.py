"""A network's or the physical estimate, from the settings that panel, command and recipe share."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.images import plane_indices
from ..data.stacks import evenly_sampled, read_plane
from ..errors import InputError
from ..settings.absorption import InferSettings, InvertSettings


def estimate(
    image: xr.DataArray,
    settings: InferSettings | InvertSettings,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
    musp: ArrayLike | None = None,
) -> xr.Dataset:
    """The result of one step, which records its settings. `frames` are those to return."""
    if isinstance(settings, InferSettings):
        from .loading import load_model

        options = settings.model_dump(exclude={"model", "device"}, exclude_defaults=True)
        model = load_model(settings.model, settings.device)
        step, result = "infer", model.predict(image, mask, labels=labels, frames=frames, **options)
    else:
        from .inversion import invert
        from .light_calibration import read_light

        scattering: Any = settings.musp if musp is None else musp
        if scattering is None:
            raise InputError("The inversion needs the sample's µs′; give musp.")
        light: Any = settings.calibration or settings.light
        if isinstance(light, str):
            light = read_light(light)
        medium = _nonzero(image) if mask is None else mask
        options = settings.model_dump(
            exclude={"light", "calibration", "musp"}, exclude_defaults=True
        )
        step, result = (
            "invert",
            invert(image, scattering, light, mask=medium, labels=labels, frames=frames, **options),
        )
    for variable in result.values():
        variable.attrs[step] = settings.model_dump_json()
    return result


def _nonzero(image: xr.DataArray) -> np.ndarray:
    """The medium of an ideal image, which is exactly zero round it or else fills the field."""
    surveyed = np.nan_to_num(
        [read_plane(image, plane) for plane in evenly_sampled(plane_indices(image))]
    )
    if surveyed.min() < 0 or read_provenance(image).reconstruction:
        raise InputError(
            "The medium of a reconstructed image cannot be told from its zeros; give a mask."
        )
    return abs(surveyed).max(0) > 0
