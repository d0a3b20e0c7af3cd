"""The step "medium": the mask, the labels and the map of µs′ that one input is given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..data.embedded import extract_array
from ..data.history import input_provenance
from ..errors import InputError
from ..io.images.choosing import read_one_image
from ..settings.regions import MediumSettings

_QUANTITIES = {"masks": ["mask", "labels"], "labels": ["labels"], "musp": []}
"""What each setting looks for in a file of several images."""


def load_medium(
    image: xr.DataArray, settings: MediumSettings, files: Mapping[str, Path]
) -> dict[str, Any]:
    """The overlay for each setting, or None. `files` are those that were found for this input."""
    overlays: dict[str, Any] = dict.fromkeys(_QUANTITIES)
    for name, given in settings:
        if name in files:
            overlays[name] = read_one_image(files[name], _QUANTITIES[name])
        elif isinstance(given, dict):
            overlays[name] = _embedded_overlay(image, name, given)
    return overlays


def _embedded_overlay(image: xr.DataArray, name: str, embedded: dict[str, Any]) -> np.ndarray:
    """What was drawn on one sample says nothing of the next, so it serves only its own scan."""
    if embedded.get("drawn_on") != input_provenance(image).source_checksum:
        raise InputError(
            f"The {name} inside the recipe belong to another scan. In its step medium, replace "
            f"them by a folder with a file for each scan, as in {name}: ./{name}"
            + (", or delete them to have the sample found." if name == "masks" else ".")
        )
    return extract_array(embedded)
