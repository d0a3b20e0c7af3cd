"""One image of the animal at rest, from the frames at each position."""

from typing import Literal

import numpy as np
import xarray as xr

from ..data.history import input_provenance, read_provenance, with_provenance
from ..data.positions import frames_by_position
from ..data.provenance import Step
from ..data.volumes import is_stack_of_slices, is_volume, stack_slices, unstack_slices
from ..errors import InputError, warn
from ..runtime.progress import track
from ..settings.selection import StillSettings
from .frames import still_planes

AVERAGED = "averaged_frames"
"""A coordinate: how many frames are in the mean, at the wavelength that has the fewest."""
_FEWEST_FRAMES = 3
"""Of two frames that differ, either may be the one that moved."""


def still_image(image: xr.DataArray, keep: Literal["mean", "stillest"] = "mean") -> xr.DataArray:
    """Give the stillest frame at each position, or the mean of the frames that share its pose.

    The stillest frame is most like both its neighbours in time and the median of all. The mean
    leaves out each plane that differs from it three times as much as neighbours usually do, as
    during a breath or after the animal has shifted. It hides any change over time.

    Parameters
    ----------
    image
        A stack of frames, with the animal at rest in most of them.
    keep
        ``"mean"``, which has less noise, or ``"stillest"``, which is one frame as it was.

    Returns
    -------
    DataArray
        One frame for each position, with the number and time of the stillest. A mean has the
        coordinate `averaged_frames`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> frames = np.zeros((7, 20, 20))
    >>> frames[:, 5:15, 5:15] = 1
    >>> frames[0] = np.roll(frames[0], 2, axis=0)  # a breath
    >>> still = qpat.still_image(qpat.as_image(frames, 0.1))
    >>> still.averaged_frames.item(), bool((still == frames[1]).all())
    (6, True)
    """
    settings = StillSettings(keep=keep)
    if not isinstance(image, xr.DataArray):
        raise InputError(
            "A still image is made of one stack, with coordinates; give the reconstructed frames, "
            "and estimate or unmix afterwards."
        )
    provenance = input_provenance(image).then(Step(name="still", settings=settings.model_dump()))
    stack = unstack_slices(image) if is_stack_of_slices(image) else image
    if read_provenance(image).unrelated_frames:
        raise InputError("The frames are separate examples; choose a scan of one sample.")
    if "frame" not in stack.dims:
        stack = stack.expand_dims("frame")
    stack = stack.assign_coords(frame=stack["frame"].variable)
    groups = frames_by_position(stack)
    if any(1 < len(frames) < _FEWEST_FRAMES for frames in groups):
        warn("Two frames cannot show which is the still one; the first is taken for it.")
    found = [_still_frames(stack, frames) for frames in groups]
    still = stack.isel(frame=[stillest for stillest, _ in found]).compute()
    if settings.keep == "mean":
        pairs = list(zip(groups, (is_still for _, is_still in found), strict=True))
        means = [_mean(stack, frames, is_still) for frames, is_still in pairs]
        counts = [is_still.sum(0).min() for _, is_still in pairs]
        still = still.copy(data=means).assign_coords({AVERAGED: ("frame", counts)})
    return with_provenance(stack_slices(still) if is_stack_of_slices(image) else still, provenance)


def describe_still(still: xr.DataArray) -> str:
    """Which frames a still image was made of, in words."""
    frames = unstack_slices(still) if is_stack_of_slices(still) else still
    listed = ", ".join(map(str, frames["frame"].values))
    if AVERAGED not in frames.coords:
        return f"the stillest frame at each position: {listed}"
    counts = sorted({frames[AVERAGED].min().item(), frames[AVERAGED].max().item()})
    return f"the mean of {' to '.join(map(str, counts))} still frame(s) at each position"


def _still_frames(stack: xr.DataArray, frames: np.ndarray) -> tuple[int, np.ndarray]:
    """A 3-D array takes a whole volume at once, so that is judged by its projection."""
    seen = abs(stack).max("z") if is_volume(stack) else stack
    return still_planes(seen, frames)


def _mean(stack: xr.DataArray, frames: np.ndarray, is_still: np.ndarray) -> np.ndarray:
    """One frame at a time is in memory. A pixel that a still frame lacks is missing in the mean."""
    total = np.zeros(stack.shape[1:])
    for frame, used in track("Averaging", list(zip(frames, is_still, strict=True))):
        if used.any():
            total[used] += np.asarray(stack.data[frame])[used]
    counts = is_still.sum(0)
    mean = total / counts.reshape(counts.shape + (1,) * (total.ndim - counts.ndim))
    return mean.astype(np.result_type(stack.dtype, np.float32))
