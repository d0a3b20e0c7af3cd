"""Subjects with depth, set out for a table of their whole regions or of their slices."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..data.overlays import match_stack
from ..data.positions import frames_by_position, has_frames_along_z
from ..data.volumes import is_volume, stack_slices, unstack_slices
from .subjects import Subject


def has_slices(image: xr.DataArray) -> bool:
    """Whether an image is a volume, or has frames at several positions."""
    return is_volume(image) or has_frames_along_z(image)


def by_slice(subject: Subject) -> Subject:
    """With each slice of a volume as a frame, so that it gets rows of its own."""
    if not is_volume(subject.image):
        return subject
    whole = _selected(subject, z=slice(None))

    def frames(overlay: xr.DataArray | None) -> xr.DataArray | None:
        if overlay is None:
            return None
        if "frame" in whole.image.dims and "frame" not in overlay.dims:
            overlay = overlay.drop_vars("frame", errors="ignore")
            overlay = overlay.expand_dims(frame=whole.image["frame"].values)
        return unstack_slices(overlay)

    measured = unstack_slices(whole.measured)  # type: ignore[type-var]
    return replace(whole, measured=measured, labels=frames(whole.labels), truth=frames(whole.truth))


def has_extent_in_z(subject: Subject) -> bool:
    """Whether its regions say which slices they lie in. One drawing for all frames does not."""
    labels = subject.labels
    if labels is None or {"z", "position"} & set(labels.coords):
        return True
    return is_volume(labels) or "frame" in match_stack(labels, subject.image, "labels").dims


def as_volume(subject: Subject, in_view: bool = False, every_slice: bool = False) -> Subject:
    """As a volume, with only the slices that its regions' sizes depend on.

    Those are the slices from the first that is drawn on to the last, and one more at each end.
    With `in_view` it is only the frame in view, or of slices the repeat in view. A picture needs
    `every_slice`.
    """
    subject = replace(subject, ultrasound=None)
    if is_volume(subject.image):
        subject = subject.at("frame") if in_view else subject
        is_drawn = drawn_along("z", subject.labels, subject.image) | every_slice
        return _selected(subject, z=_round_the_drawn(is_drawn))
    slices = frames_by_position(subject.image)
    is_drawn = drawn_along("frame", subject.labels, subject.image) | every_slice
    repeats = slice(None)
    if in_view:
        frame = subject.view.get("frame", 0)
        repeat = next(frames.tolist().index(frame) for frames in slices if frame in frames)
        repeats = slice(repeat, repeat + 1)
    near = slices[_round_the_drawn([is_drawn[frames[repeats]].any() for frames in slices])]
    # Each position keeps its first frame, so one that lacks the repeat is seen to lack it.
    kept = np.unique(np.concatenate([[frames[0], *frames[repeats]] for frames in near]))
    volume = _stacked(_selected(subject, frame=kept))
    return _selected(volume, frame=-1) if in_view else volume


def _selected(subject: Subject, **index: Any) -> Subject:
    return replace(replace(subject, view=index).at(*index), view=subject.view)


def drawn_along(dim: str, labels: xr.DataArray | None, image: xr.DataArray) -> np.ndarray:
    """For each index along one of an image's axes, whether any label lies there."""
    if labels is None:
        return np.ones(image.sizes[dim], bool)
    placed = match_stack(labels, image, "labels").variable
    is_drawn = placed.any([other for other in placed.dims if other != dim])
    return np.broadcast_to(is_drawn.values, image.sizes[dim])


def _round_the_drawn(is_drawn: Any) -> slice:
    drawn = np.flatnonzero(is_drawn)
    return slice(max(drawn[0] - 1, 0), drawn[-1] + 2) if len(drawn) else slice(2)


def _stacked(subject: Subject) -> Subject:
    """Frames as a volume. Its overlays have been given the same frames, or have one for all."""
    image = subject.image

    def volume(overlay: xr.DataArray | None) -> xr.DataArray | None:
        if overlay is None:
            return None
        overlay = overlay.drop_vars(["frame", "time", "position"], errors="ignore")
        if "frame" not in overlay.dims:
            overlay = overlay.expand_dims(frame=image.sizes["frame"])
        return stack_slices(overlay.assign_coords(position=image["position"].variable))

    measured = stack_slices(subject.measured)  # type: ignore[type-var]
    return replace(
        subject, measured=measured, labels=volume(subject.labels), truth=volume(subject.truth)
    )
