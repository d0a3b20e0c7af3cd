"""Grey and indexed PNG, which is how most drawing tools save labels."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from ..reading import FileError


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The one image of a file, with no pixel size. An indexed picture gives its indices."""
    with Image.open(path) as picture:
        picture.verify()
    with Image.open(path) as picture:
        values, indexed = np.array(picture), picture.mode == "P"
    if values.ndim == 3:
        if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            raise FileError(f"{path} is a colour picture; save it as grey or indexed.")
        values = values[..., 0]
    attrs = {"quantity": "labels", "units": ""} if indexed else {}
    return {path.stem: xr.DataArray(values, dims=("y", "x"), attrs=attrs)}
