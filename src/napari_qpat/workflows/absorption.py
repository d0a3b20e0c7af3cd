"""A network's or the physical estimate, from the settings that panel, command and recipe share."""

import json
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core.analysis_settings import InferSettings, InvertSettings
from ..core.errors import InputError
from ..core.grid import Grid
from ..core.images import planes
from ..core.results import spread_out, values_of
from ..core.scan import Scan
from ..learning.card import model_path, read_card
from .inputs import reconstructed


def estimate(
    image: xr.DataArray,
    settings: InferSettings | InvertSettings,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
) -> xr.Dataset:
    """The result of one step, which records its settings. `frames` are those to return."""
    if isinstance(settings, InferSettings):
        from ..learning.storage import load_model

        options = settings.model_dump(exclude={"model", "device"}, exclude_defaults=True)
        model = load_model(settings.model, settings.device)
        step, result = "infer", model.predict(image, mask, labels=labels, frames=frames, **options)
    else:
        from ..optics.calibration import read_light
        from ..optics.inversion import invert

        if settings.musp is None:
            raise InputError("The inversion needs the sample's µs′; give musp.")
        light = read_light(settings.calibration) if settings.calibration else settings.light
        medium = _nonzero(image) if mask is None else mask
        options = settings.model_dump(
            exclude={"light", "calibration", "musp"}, exclude_defaults=True
        )
        step, result = (
            "invert",
            invert(
                image, settings.musp, light, mask=medium, labels=labels, frames=frames, **options
            ),
        )
    for variable in result.values():
        variable.attrs[step] = settings.model_dump_json()
    return result


def _nonzero(image: xr.DataArray) -> np.ndarray:
    """The medium of an ideal image, which is exactly zero round it or else fills the field."""
    surveyed = np.nan_to_num([values_of(image, plane) for plane in spread_out(planes(image))])
    if surveyed.min() < 0 or "method" in image.attrs:
        raise InputError(
            "The medium of a reconstructed image cannot be told from its zeros; give a mask."
        )
    return abs(surveyed).max(0) > 0


def image_for(
    scan: Scan,
    model: str,
    spacing_mm: float | None = None,
    grid: Grid | None = None,
    **settings: Any,
) -> xr.DataArray:
    """What a model needs of a scan: its quantity and, for structure, its pixels and depths."""
    card = read_card(model_path(model))
    grid = grid or scan.suggested_grid()
    y_mm = grid.y_mm
    if card.output_quantity == "structure":
        spacing_mm = spacing_mm or (card.pixel_mm and card.pixel_mm[1])
        if card.reach_mm and scan.probe.is_linear:
            known = sorted(
                scan.probe.y_mm.mean() + scan.probe.normals[0].imag * np.array(card.reach_mm)
            )
            overlap = max(y_mm[0], known[0]), min(y_mm[1], known[1])
            y_mm = overlap if overlap[0] < overlap[1] else y_mm
    grid = Grid(grid.x_mm, y_mm, spacing_mm or grid.spacing_mm)
    return reconstructed(scan, "das", grid, output=card.input_quantity, lazy=True, **settings)


def redone_for(image: xr.DataArray, scan: Scan, model: str) -> xr.DataArray:
    """`image_for`, with the field and the settings of a DAS image of that scan."""
    settings = json.loads(image.attrs["settings"])
    kept = {name: value for name, value in settings.items() if name not in ("output", "coherence")}
    return image_for(scan, model, grid=Grid(**json.loads(image.attrs["grid"])), **kept)
