"""The frames of a stack: which share a position, and which were spoiled by movement."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.positions import frames_by_position
from ..errors import InputError
from ..runtime.progress import track
from .table import Measured, result_variables, tissue_table

_THUMBNAIL = 64
_NEIGHBOURS = 11
"""A frame is compared with the median of this many round it, which follows slow changes."""
_FEWEST = 5
_TIMES_USUAL, _LEAST_UNLIKE = 3.0, 2e-3


def shows_one_slice(image: xr.DataArray) -> bool:
    """Whether one drawing can serve all frames."""
    related = len(frames_by_position(image)) == 1 and not read_provenance(image).unrelated_frames
    return related or image.sizes.get("frame", 1) == 1


def spoiled_frames(image: xr.DataArray) -> xr.DataArray:
    """Which planes show the sample displaced, as it is during a breath.

    A plane is spoiled if it is three times as unlike its neighbours in time as is usual, by one
    less their correlation. Brightness does not count. Each position and wavelength is judged by
    itself, given five frames or more, and the sample must be at rest in most of them.
    """
    from scipy.ndimage import median_filter

    if "frame" not in image.dims:
        raise InputError("The image has one frame; choose a stack of frames.")
    spoiled = np.zeros(image.shape[:-2], bool)
    for frames in frames_by_position(image):
        for rest in np.ndindex(image.shape[1:-2]) if len(frames) >= _FEWEST else ():
            places = [(frame, *rest) for frame in frames]
            small = np.array([_thumbnail(image.data[p]) for p in track("Finding breaths", places)])
            size = min(_NEIGHBOURS, len(frames) - 1 + len(frames) % 2)
            # Beside a lasting change, such as an injection, a frame is like one side only.
            usual = (
                _normalised(median_filter(small, size, mode="mirror", origin=side, axes=0))
                for side in (-(size // 2), 0, size // 2)
            )
            unlike = 1 - np.max([(small * one).sum(1) for one in usual], 0)
            spoiled[frames, *rest] = unlike > _TIMES_USUAL * np.median(unlike) + _LEAST_UNLIKE
    return (
        image.isel(y=0, x=0, drop=True).copy(data=spoiled).drop_attrs(deep=False).rename("spoiled")
    )


def _thumbnail(plane: ArrayLike) -> np.ndarray:
    from skimage.measure import block_reduce

    values = np.nan_to_num(np.asarray(plane, np.float32), posinf=0, neginf=0)
    return _normalised(block_reduce(values, -(-max(values.shape) // _THUMBNAIL), np.mean).ravel())


def _normalised(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(-1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def with_spoiled(table: pd.DataFrame, image: xr.DataArray) -> pd.DataFrame:
    """Add the column `spoiled` to a table of a stack. Without wavelengths, any spoils a frame."""
    spoiled = spoiled_frames(image)
    keys = {"frame": "frame"}
    if "wavelength" in spoiled.dims:
        if found := {"wavelength", "wavelength_nm"} & set(table):
            keys["wavelength"] = found.pop()
        else:
            spoiled = spoiled.any("wavelength")
    flags = spoiled.to_series().rename_axis(list(keys.values()))
    return table.join(flags[~flags.index.duplicated()], on=list(keys.values()))


def time_course(image: Measured, labels: ArrayLike | None) -> pd.DataFrame:
    """The tissue table of a stack, with a column `spoiled` that flags the frames of a breath."""
    return with_spoiled(tissue_table(image, labels), result_variables(image)["estimate"])
