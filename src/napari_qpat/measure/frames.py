"""The frames of a stack: which share a position, and which were spoiled by movement."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.positions import frames_by_position
from ..data.volumes import is_volume
from ..errors import InputError
from ..runtime.progress import track
from .table import Measured, result_variables, tissue_table

_THUMBNAIL = 64
"""Frames are compared at no more than this many pixels a side, which averages their noise."""
_NEIGHBOURS = 11
"""A frame is compared with the median of this many round it, which follows slow changes."""
_FEWEST_FRAMES = 5
"""Fewer do not show what the sample looks like at rest."""
_OUTLIER_FACTOR = 3.0
"""A spoiled frame is this many times as dissimilar as the median one. It is empirical."""
_LEAST_DISSIMILARITY = 2e-3
"""Added to that limit, so that frames which are all but identical are not flagged."""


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
    if "frame" not in image.dims:
        raise InputError("The image has one frame; choose a stack of frames.")
    spoiled = np.zeros(image.shape[:-2], bool)
    for frames in frames_by_position(image):
        if len(frames) < _FEWEST_FRAMES:
            continue
        for wavelength in np.ndindex(image.shape[1:-2]):
            planes = track("Finding breaths", [(frame, *wavelength) for frame in frames])
            dissimilarity = _dissimilarity(np.array([_thumbnail(image.data[p]) for p in planes]))
            spoiled[frames, *wavelength] = dissimilarity > _limit(dissimilarity)
    flags = image.isel(y=0, x=0, drop=True).copy(data=spoiled)
    return flags.drop_attrs(deep=False).rename("spoiled")


def still_planes(image: xr.DataArray, frames: np.ndarray) -> tuple[int, np.ndarray]:
    """The stillest of some frames at one position, and which of their planes share its pose.

    It is the frame whose worst wavelength is most like both its neighbours in time and the
    median of all. The planes are ``(frame[, wavelength])``.
    """
    shape = image.shape[1:-2]
    planes = [(frame, *wavelength) for wavelength in np.ndindex(shape) for frame in frames]
    thumbnails = np.array([_thumbnail(image.data[p]) for p in track("Finding breaths", planes)])
    thumbnails = thumbnails.reshape(-1, len(frames), thumbnails.shape[-1])
    nearby = np.array([_dissimilarity(series) for series in thumbnails])
    overall = 1 - (thumbnails * _normalised(np.median(thumbnails, 1, keepdims=True))).sum(-1)
    stillest = (nearby + overall).max(0).argmin() if len(frames) > 2 else 0
    apart = 1 - (thumbnails * thumbnails[:, [stillest]]).sum(-1)
    is_still = np.array([one <= _limit(usual) for one, usual in zip(apart, nearby, strict=True)])
    is_still[:, stillest] = True
    return int(frames[stillest]), is_still.T.reshape(len(frames), *shape)


def stillest_of(image: xr.DataArray, frames: np.ndarray) -> int:
    """The index of the stillest of some frames at one position."""
    return int(frames[0]) if len(frames) == 1 else still_planes(image, frames)[0]


def _limit(dissimilarity: np.ndarray) -> float:
    return _OUTLIER_FACTOR * float(np.median(dissimilarity)) + _LEAST_DISSIMILARITY


def _dissimilarity(thumbnails: np.ndarray) -> np.ndarray:
    """One less each frame's correlation with the median of its neighbours in time."""
    from scipy.ndimage import median_filter

    count = len(thumbnails)
    window = min(_NEIGHBOURS, count if count % 2 else count - 1)
    half = window // 2
    courses = np.pad(thumbnails.T, [(0, 0), (2 * half, 2 * half)], "reflect")
    # End to end, since scipy's median along a single axis is several times as fast.
    medians = median_filter(courses.ravel(), window).reshape(courses.shape)
    medians = _normalised(np.ascontiguousarray(medians.T[half : count + 3 * half]))
    # Beside a lasting change, such as an injection, a frame is like one side only.
    sides = (medians[first : first + count] for first in (0, half, 2 * half))
    correlations = [(thumbnails * median).sum(1) for median in sides]
    return 1 - np.max(correlations, 0)


def _thumbnail(plane: ArrayLike) -> np.ndarray:
    from skimage.measure import block_reduce

    values = np.nan_to_num(np.asarray(plane, np.float32), posinf=0, neginf=0)
    factor = math.ceil(max(values.shape) / _THUMBNAIL)
    return _normalised(block_reduce(values, factor, np.mean).ravel())


def _normalised(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(-1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def greatest_along(volume: xr.DataArray, axis: str = "z") -> xr.DataArray:
    """The maximum projection, with -inf for no value. A lazy volume is read a block at a time."""
    if volume.chunks:
        return volume.fillna(-np.inf).max(axis, keep_attrs=True)
    return volume.reduce(np.fmax.reduce, axis, keep_attrs=True).fillna(-np.inf)  # with no copy


def with_spoiled(table: pd.DataFrame, image: xr.DataArray) -> pd.DataFrame:
    """Add the column `spoiled` to a table of a stack. Without wavelengths, any spoils a frame."""
    return with_flags(table, spoiled_frames(greatest_along(image) if is_volume(image) else image))


def with_flags(table: pd.DataFrame, planes: xr.DataArray) -> pd.DataFrame:
    """Add a flag for each plane of a stack to its table, as a column with the flags' name."""
    keys = {"frame": "frame"}
    if "wavelength" in planes.dims:
        if found := {"wavelength", "wavelength_nm"} & set(table):
            keys["wavelength"] = found.pop()
        else:
            planes = planes.any("wavelength")
    flags = planes.to_series().rename_axis(list(keys.values()))
    return table.join(flags[~flags.index.duplicated()], on=list(keys.values()))


def time_course(image: Measured, labels: ArrayLike | None) -> pd.DataFrame:
    """Measure each tissue in each frame, and flag the frames that a breath has spoiled.

    A frame is spoiled if it is three times as unlike its neighbours in time as is usual. That
    takes five frames or more at a position, with the sample at rest in most of them.

    Parameters
    ----------
    image
        A stack of frames, or a model's whole result for one.
    labels
        As for `tissue_table`.

    Returns
    -------
    DataFrame
        The columns of `tissue_table`, with `frame`, `spoiled`, and `time_s` if the stack states
        its times. Spoiled frames keep their numbers.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> frames = np.zeros((7, 20, 20))
    >>> frames[:, 5:15, 5:15] = 1
    >>> frames[3] = np.roll(frames[3], 2, axis=0)  # the sample moves in frame 3
    >>> course = qpat.time_course(qpat.as_image(frames, 0.1), frames[0])
    >>> course.loc[2:4, ["frame", "mean", "spoiled"]]
       frame  mean  spoiled
    2      2   1.0    False
    3      3   0.8     True
    4      4   1.0    False
    """
    return with_spoiled(tissue_table(image, labels), result_variables(image)["estimate"])
