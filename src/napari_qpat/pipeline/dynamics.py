"""The step dynamics. It needs all of a scan's frames, so it follows the finished result."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ..io.images.files import write_images
from ..measure.dynamics.results import MAPS, measure_dynamics
from ..measure.table_columns import DURATION, SHARES
from ..settings.dynamics import DynamicsSettings

FOLDER = "dynamics"
"""Beside a batch's results. It holds each scan's maps, under the scan's name."""
_EXTENT = (DURATION, "frames_used")


def with_dynamics(
    table: pd.DataFrame, result: Path, images: xr.Dataset, labels: Any, settings: DynamicsSettings
) -> pd.DataFrame:
    """Write a result's maps, and add each region's response to all its rows of the table."""
    found = measure_dynamics(images, settings, labels, with_regions=True)
    write_images(found.maps, result.parent / FOLDER / result.name)
    places = [name for name in ("label", "position_mm", "wavelength_nm") if name in found.table]
    remarks = {name: f"response_{name}" for name in ("review", "unit", "note")}
    responses = found.table.filter([*places, *MAPS, *SHARES, *_EXTENT, *remarks])
    responses = responses.rename(columns=remarks)
    rows = found.courses[[*places, "frame", "change"]].merge(responses, on=places)
    keys = [name for name in ("label", "frame", "wavelength_nm") if name in rows and name in table]
    return table.merge(rows.drop(columns=list({*places} - {*keys})), how="left", on=keys)
