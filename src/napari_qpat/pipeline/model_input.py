"""The image that a model needs of a scan."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.grid import Grid
from ..data.history import read_provenance
from ..data.scan import Scan
from ..learning.card import model_path, read_card
from .reconstruction import run_method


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
                scan.probe.y_mm.mean() + scan.probe.directions[0, 1] * np.array(card.reach_mm)
            )
            overlap = max(y_mm[0], known[0]), min(y_mm[1], known[1])
            y_mm = overlap if overlap[0] < overlap[1] else y_mm
    grid = Grid(grid.x_mm, y_mm, spacing_mm or grid.spacing_mm)
    return run_method(scan, "das", grid, output=card.input_quantity, lazy=True, **settings)


def redone_for(image: xr.DataArray, scan: Scan, model: str) -> xr.DataArray:
    """`image_for`, with the field and the settings of a DAS image of that scan."""
    steps: dict[str, Any] = {step.name: step.settings for step in read_provenance(image).steps}
    settings = steps["das"]
    kept = {name: value for name, value in settings.items() if name not in ("output", "coherence")}
    return image_for(scan, model, grid=Grid(**steps["grid"]), **kept)
