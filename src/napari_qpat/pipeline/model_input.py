"""The image that a model needs of a scan."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.acquisition import summarise_probe
from ..data.grid import Grid
from ..data.history import read_provenance
from ..data.scan import Scan
from ..learning.card import Range, StructureCard, model_path, read_card
from .reconstruction import run_method

_FACES_ALONG_Y = 0.9
"""The cosine beyond which a line's depth is y."""


def image_for(
    scan: Scan,
    model: str,
    spacing_mm: float | None = None,
    grid: Grid | None = None,
    **settings: Any,
) -> xr.DataArray:
    """What a model needs of a scan: its quantity and, for structure, its pixels and depths."""
    from ..acoustics.methods.stack import given_or_suggested_grid

    card = read_card(model_path(model))
    grid = given_or_suggested_grid(scan, grid, "A network")
    y_mm = grid.y_mm
    if isinstance(card, StructureCard):
        pixel_mm, reach_mm = _trained_field(card, scan)
        spacing_mm = spacing_mm or pixel_mm
        facing_y = scan.probe.directions[0, 1]
        if reach_mm and scan.probe.is_linear and abs(facing_y) > _FACES_ALONG_Y:
            known = sorted(scan.probe.y_mm.mean() + facing_y * np.array(reach_mm))
            overlap = max(y_mm[0], known[0]), min(y_mm[1], known[1])
            y_mm = overlap if overlap[0] < overlap[1] else y_mm
    grid = Grid(grid.x_mm, y_mm, spacing_mm or grid.spacing_mm)
    return run_method(scan, "das", grid, output=card.input_quantity, lazy=True, **settings)


def _trained_field(card: StructureCard, scan: Scan) -> tuple[float | None, Range | None]:
    """The pixel size and the depths, in mm, that a model knows for this scan's probe."""
    if card.pixel_wavelengths is None:
        return card.pixel_mm and card.pixel_mm[1], card.reach_mm
    probe, mm_per_us = summarise_probe(scan.probe), scan.speed_of_sound / 1000
    pixel_mm = mm_per_us / scan.sampling_rate_mhz  # these keep any band, so it can be measured
    if probe.center_frequency_mhz:
        pixel_mm = float(np.mean(card.pixel_wavelengths)) * mm_per_us / probe.center_frequency_mhz
    reach_mm = None
    if card.reach_apertures and probe.aperture_mm:
        least, greatest = card.reach_apertures
        reach_mm = least * probe.aperture_mm, greatest * probe.aperture_mm
    return float(f"{pixel_mm:.3g}"), reach_mm


def redone_for(image: xr.DataArray, scan: Scan, model: str) -> xr.DataArray:
    """`image_for`, with the field and the settings of a DAS image of that scan."""
    steps: dict[str, Any] = {step.name: step.settings for step in read_provenance(image).steps}
    settings = steps["das"]
    kept = {name: value for name, value in settings.items() if name not in ("output", "coherence")}
    return image_for(scan, model, grid=Grid(**steps["grid"]), **kept)
