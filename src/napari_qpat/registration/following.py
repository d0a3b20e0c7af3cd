"""`follow_labels`: regions that follow the animal across frames, positions and visits."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.images import plane_indices, quantity_attrs
from ..data.overlays import align_to, match_stack
from ..data.positions import frames_by_position, position_numbers
from ..data.snapshot import plane_checksum
from ..data.stacks import evenly_sampled
from ..data.tissues import attached_tissues, tissue_attrs
from ..data.volumes import is_volume, stack_slices, unstack_slices
from ..errors import InputError, warn, whole_in_range
from ..measure.frames import spoiled_frames, still_planes, stillest_of
from ..measure.review import DRAWN, DRAWN_IN, MATCH, needs_review, review_note
from ..measure.table import Measured, plane_columns, result_variables, split_regions
from ..runtime import threads
from ..runtime.limits import require_memory
from ..runtime.progress import Progress, report_progress, track
from .drawing import Drawing, looked_up
from .motion import Detail, Template, cell_size

ANATOMY = ("pressure", "envelope", "absorption", "ultrasound")
"""The quantities that are looked for in a file of several images, as they show organs best."""
_ISOSBESTIC_NM = 800.0
"""The wavelength that is followed, or the nearest: here a change of sO₂ leaves the image alone."""
_SAME_POSE_OVERLAP = 0.9
"""The share of a drawing that stays in place, between two frames of one pose."""
_LEAST_COVERED = 0.8
"""A label that stays where it is has lost its tissue if less of it lies on that."""
_LEAST_LIKENESS = 0.3
"""A slice that correlates less with the last, as a blank one does, leads to no further one."""
_FRAMES_PER_CORE = 4
"""Between reports of progress."""


def follow_labels(
    labels: ArrayLike,
    image: Measured,
    *,
    frame: int | Sequence[int] | None = None,
    drawn_on: Measured | None = None,
) -> xr.DataArray:
    """Move labels with the animal, to each frame and position of a stack, or to its next visit.

    Each frame is registered to the drawn one: turned by up to 40°, shifted, and bent smoothly.
    Other positions are reached slice by slice. Every region is then compared with how it looked
    where it was drawn, and a frame in which one matches poorly is flagged for review.

    Parameters
    ----------
    labels
        One drawing, or a stack in which some frames are drawn and the others are empty. Drawn
        frames stay as they are, and each other frame follows the nearest. Frames that only
        followed before follow afresh.
    image
        The image, stack or whole result that is to be labelled. Of several wavelengths, that
        nearest to 800 nm is compared.
    frame
        Where a drawing serves several frames, the one that it was made on, counted from 0; or a
        list, for several such drawings. Those of the panels and of `outline_region` state it.
        Otherwise the stillest is taken, provided that the animal rests in only one pose.
    drawn_on
        The image of an earlier visit that the labels lie on, if that is not `image`. It may have
        another grid and other positions.

    Returns
    -------
    DataArray
        Labels for each frame, with their tissues. The coordinate `match` is the correlation in
        each frame's worst part, and 1 where it was drawn. Below 0.6 there is an `InputWarning`,
        and tables have True in their column `review`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> frames = np.zeros((2, 64, 64))
    >>> frames[0, 20:30, 20:36] = frames[1, 26:36, 20:36] = 1  # an organ moves down by 6 rows
    >>> stack = qpat.as_image(frames, 0.2)
    >>> labels = qpat.follow_labels(frames[0], stack, frame=0)
    >>> qpat.tissue_table(stack, labels)[["frame", "mean", "review"]]
       frame  mean  review
    0      0   1.0   False
    1      1   1.0   False
    """
    whole = result_variables(image)["estimate"]
    stack = _as_frames(whole)
    source = stack if drawn_on is None else _as_frames(result_variables(drawn_on)["estimate"])
    drawings = _drawings(labels, source, frame, is_earlier=drawn_on is not None)
    kind = next(iter(drawings.values())).labels.dtype
    require_memory(stack.size * kind.itemsize, "Labels for each frame", "keep fewer frames")
    values, match = np.zeros(stack.shape, kind), np.zeros(len(stack))
    cell_mm = cell_size(source)
    homes = drawings if drawn_on is None else _find_homes(list(drawings.values()), stack, cell_mm)
    done = 0
    for home, frames in _nearest_home(stack, list(homes)).items():
        drawing = homes[home]
        for index, (labels_there, match_there) in _walk(drawing, stack, home, frames, cell_mm):
            report_progress(Progress("Following the animal", done, len(stack)))
            values[index], match[index] = labels_there, match_there
            done += 1
        if drawn_on is None:
            values[home], match[home] = drawing.labels, drawing.match
    attrs = quantity_attrs("labels", **tissue_attrs(attached_tissues(labels)))
    followed = xr.DataArray(values, stack.coords, stack.dims, "labels", attrs)
    followed = followed.assign_coords({MATCH: ("frame", match)})
    if not {"frame", "z"} & set(whole.dims):
        followed = followed.isel(frame=0)
    if note := review_note(followed):
        warn(note)
    return stack_slices(followed) if is_volume(whole) else followed


def _as_frames(image: xr.DataArray) -> xr.DataArray:
    """``(frame, y, x)``, at one wavelength."""
    image = unstack_slices(image)
    if "wavelength" in image.dims:
        nearest = abs(image["wavelength"].values - _ISOSBESTIC_NM).argmin()
        image = image.isel(wavelength=nearest)
    image = image.drop_vars("wavelength", errors="ignore")
    return image if "frame" in image.dims else image.expand_dims("frame")


def _drawings(labels: Any, stack: xr.DataArray, frame: Any, is_earlier: bool) -> dict[int, Drawing]:
    """What is to be followed, by the index of the frame that it was drawn on."""
    if isinstance(labels, xr.DataArray):
        labels = unstack_slices(labels)
    planes, match = align_to(labels, stack, "labels"), _stated_match(labels, stack)
    drawn = np.flatnonzero([plane.any() for plane in planes])
    if not len(drawn):
        raise InputError("The labels mark no region of the image; draw them first.")
    preferred = _stated_frames(labels, stack, frame, drawn)
    drawn = drawn[match[drawn] == match[drawn].max()]
    if np.ndim(getattr(labels, MATCH, 0)):  # they have followed before, so each frame is its own
        groups = [drawn[[n]] for n in range(len(drawn))]
    else:
        checksums = np.array([plane_checksum(planes[index]) for index in drawn])
        groups = [drawn[checksums == one] for one in np.unique(checksums)]
    keys = sorted(_frame_drawn_on(planes[one[0]], one, stack, preferred) for one in groups)
    if is_earlier:  # one for each slice is enough
        slices = (np.intersect1d(group, keys) for group in frames_by_position(stack))
        keys = [stillest_of(stack, group) for group in slices if len(group)]
    elif len(keys) == len(stack) > 1:
        warn("Every frame has labels of its own already, so none was moved.")
    cell_mm = cell_size(stack)
    return {
        index: Drawing(_whole_numbers(planes[index]), stack[index].compute(), cell_mm, match[index])
        for index in keys
    }


def _stated_match(labels: Any, stack: xr.DataArray) -> np.ndarray:
    if MATCH not in getattr(labels, "coords", ()):
        return np.full(len(stack), DRAWN)
    return np.broadcast_to(match_stack(labels, stack, "labels")[MATCH].values, len(stack))


def _whole_numbers(plane: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, since there is to be a copy for each frame."""
    regions = [label for label, _ in split_regions(plane)]
    return plane.astype(np.result_type(*map(np.min_scalar_type, regions)))


def _stated_frames(labels: Any, stack: xr.DataArray, frame: Any, drawn: np.ndarray) -> list[int]:
    """The indices of the frames that the caller, or a single drawing, says were drawn on."""
    if frame is None:
        if not isinstance(labels, xr.DataArray):
            return []
        numbers = str(labels.attrs.get(DRAWN_IN, "")).split()
        if "frame" in labels.coords and labels["frame"].size == 1:
            numbers.append(str(labels["frame"].item()))
        indices = {str(number): index for index, number in enumerate(stack["frame"].values)}
        return [indices[number] for number in numbers if number in indices]
    given = [whole_in_range("frame", one, 0, len(stack) - 1) for one in np.ravel(frame)]
    if empty := np.setdiff1d(given, drawn).tolist():
        raise InputError(f"The labels mark no region of frame {empty[0]}; give one that is drawn.")
    return given


def _frame_drawn_on(
    labels: np.ndarray, served: np.ndarray, stack: xr.DataArray, preferred: list[int]
) -> int:
    """Of the frames that have one and the same drawing, that on which it was made.

    Where nothing states it, the stillest will do only if the animal rests in a single pose.
    """
    if found := [index for index in preferred if index in served]:
        return found[0]
    if len(served) == 1:
        return int(served[0])
    places = position_numbers(stack)
    if places is not None and np.ptp(places[served]):
        raise InputError(
            "One drawing lies on several positions, and does not say at which it was made; give "
            "the frame."
        )
    stillest = stillest_of(stack, served)
    others = evenly_sampled(served[~spoiled_frames(stack[served]).values].tolist())
    for index, moved in _moved_to(others, labels, stack, stillest):
        if np.mean((moved == labels)[labels != 0]) < _SAME_POSE_OVERLAP:
            raise InputError(
                f"The animal lies differently in frames {stillest} and {index}, and the labels do "
                "not say which they were drawn on; give the frame."
            )
    return stillest


def _moved_to(
    frames: list[int], labels: np.ndarray, stack: xr.DataArray, home: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Each of some frames at one position, with the labels of the frame `home` moved onto it."""
    cell_mm = cell_size(stack)
    drawing = Drawing(_whole_numbers(labels), stack[home].compute(), cell_mm)
    template = Template(drawing.detail, drawing.detail.shape)
    for index in frames:
        detail = Detail(stack[index].compute(), cell_mm)
        yield index, drawing.moved(template.places_of(detail), detail, labels.shape)[0]


def regions_left_behind(
    labels: xr.DataArray, image: xr.DataArray, spoiled: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each label whose tissue moves away from under it, with the frames at that position.

    Only a drawing that all those frames share is judged, on a few that are not `spoiled`.
    """
    stack = _as_frames(image)
    planes = align_to(labels, stack, "labels")
    for frames in frames_by_position(stack):
        looked_at, drawing = np.array(evenly_sampled(frames[~spoiled[frames]])), planes[frames[0]]
        if len(looked_at) < 2 or not drawing.any() or (planes[looked_at] != drawing).any():
            continue
        stillest, is_still = still_planes(stack, looked_at)
        if is_still.all():
            continue
        moved = [one for _, one in _moved_to(list(looked_at[~is_still]), drawing, stack, stillest)]
        for label, pixels in split_regions(drawing):
            if min(np.mean(one.flat[pixels] == label) for one in moved) < _LEAST_COVERED:
                yield label, frames


def _find_homes(drawings: list[Drawing], stack: xr.DataArray, cell_mm: float) -> dict[int, Drawing]:
    """The frame of a later visit that is most like each drawing. The stage's positions differ."""
    stillest = [stillest_of(stack, group) for group in frames_by_position(stack)]
    details = [Detail(stack[index].compute(), cell_mm) for index in stillest]
    found = []
    for drawing in track("Finding the slice", drawings):
        template = Template(drawing.detail, details[0].shape)
        likeness = [template.pose_in(detail).correlation for detail in details]
        found.append((max(likeness), stillest[int(np.argmax(likeness))], drawing))
    return {home: drawing for _, home, drawing in sorted(found, key=lambda one: one[0])}


def _nearest_home(stack: xr.DataArray, homes: list[int]) -> dict[int, np.ndarray]:
    """The frames that follow each drawing: the nearest by position, and then in time."""
    frames, places = np.arange(len(stack)), position_numbers(stack)
    distances = abs(frames[:, None] - homes)
    if places is not None:
        distances += len(stack) * abs(places[:, None] - places[homes])
    return {home: frames[distances.argmin(1) == n] for n, home in enumerate(homes)}


def _walk(
    drawing: Drawing, stack: xr.DataArray, home: int, frames: np.ndarray, cell_mm: float
) -> Iterator[tuple[int, tuple[np.ndarray, float]]]:
    """Each frame with its labels and their match, going outward slice by slice.

    Frames are registered to the stillest of their slice, and that to the stillest of the slice
    before. Those of the drawing's own slice are registered to it directly.
    """
    numbers = position_numbers(stack)
    slices = np.zeros(len(frames), int) if numbers is None else numbers[frames] - numbers[home]

    def detail_of(index: int) -> Detail:
        return Detail(stack[index].compute(scheduler="synchronous"), cell_mm)

    def of_one_slice(
        group: np.ndarray, template: Template, known: np.ndarray | None
    ) -> Iterator[tuple[int, tuple[np.ndarray, float]]]:
        """`known` is where the template's cells lie in the drawing, unless it is the drawing."""

        def follow(index: int) -> tuple[np.ndarray, float]:
            detail = detail_of(index)
            places = template.places_of(detail)
            places = places if known is None else looked_up(known, places)
            return drawing.moved(places, detail, stack.shape[1:])

        for part in threads.slices(len(group), _FRAMES_PER_CORE * threads.cores()):
            yield from zip(group[part], threads.parallel_map(follow, group[part]), strict=True)

    shape = detail_of(home).shape
    original = Template(drawing.detail, shape)
    yield from of_one_slice(frames[slices == 0], original, None)
    for side in (-1, 1):
        before, known = original, np.indices(drawing.detail.shape).astype(float)
        for distance in np.unique(side * slices[side * slices > 0]):
            group = frames[side * slices == distance]
            stillest = stillest_of(stack, group)
            anchor = detail_of(stillest)
            places, template = looked_up(known, before.places_of(anchor)), Template(anchor, shape)
            yield stillest, drawing.moved(places, anchor, stack.shape[1:])
            yield from of_one_slice(group[group != stillest], template, places)
            if before.pose_in(anchor).correlation > _LEAST_LIKENESS:
                before, known = template, places


def match_table(labels: xr.DataArray) -> pd.DataFrame:
    """A row for each frame of labels that followed the animal, with `match` and `review`."""
    frames = unstack_slices(labels)
    rows = [plane_columns(frames, plane) for plane in plane_indices(frames)]
    return pd.DataFrame(rows).assign(match=np.ravel(frames[MATCH]), review=needs_review(frames))
