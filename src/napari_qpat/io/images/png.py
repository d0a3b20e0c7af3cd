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
        values = _grey(values)
    attrs = {"quantity": "labels", "units": ""} if indexed else {}
    return {path.stem: xr.DataArray(values, dims=("y", "x"), attrs=attrs)}


def _grey(channels: np.ndarray) -> np.ndarray:
    """What is transparent was not drawn. The soft edge of a brush counts from half opaque."""
    grey = channels[..., 0]
    if channels.shape[2] not in (2, 4) or channels[..., -1].all():
        return grey
    alpha = channels[..., -1]
    shades = np.unique(grey[alpha > 0])
    if not shades.any():  # black ink, which would be no region
        return np.where(alpha > alpha.max() / 2, alpha.max(), 0).astype(alpha.dtype)
    return np.where(alpha > alpha.max() / 2, grey, 0).astype(grey.dtype)
