"""Filling a region between the slices on which it was drawn."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from ..data.images import has_spacing, pixel_size
from ..data.overlays import align_to
from ..data.tissues import attached_tissues, tissue_name
from ..data.volumes import is_volume, slice_positions, stack_slices, unstack_slices
from ..errors import InputError, warn
from ..runtime.limits import require_memory, within_memory
from ..runtime.progress import track
from ..runtime.threads import parallel_map

_FEWER = "crop the labels, or keep fewer frames"
_MARGIN_SHARE = 0.25
"""Of the box round a region's drawings. A shape between them may bulge so far beyond it."""
_TOUCHING_SHARE = 0.1
"""Of a filled region's area in a slice. A neighbour that is drawn there covers less of it."""


@within_memory("Filling", _FEWER)
def fill_between_slices(labels: xr.DataArray, label: int | None = None) -> xr.DataArray:
    """Fill each region on the slices between those on which it is drawn.

    The outline changes from one drawing into the next, and the area follows a smooth curve through
    those of all the drawings. Nothing is added beyond the first or the last, so draw both ends.
    Parts that are not joined need labels of their own.

    A drawing stays as it is, unless a region runs through a larger one that is drawn on several
    slices, as a tumour does through the body. It then takes its own pixels, with a note.

    Parameters
    ----------
    labels
        A volume, or frames that state their positions, with 0 for no region.
    label
        The one region to fill; by default all.

    Returns
    -------
    DataArray
        With the axes of `labels`. Each repeat and wavelength is filled from its own drawings.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> drawn = np.zeros((7, 20, 20), int)
    >>> drawn[[1, 5], 5:15, 5:15] = 1
    >>> labels = qpat.stack_slices(qpat.as_image(drawn, 0.1, "labels"), step_mm=0.5)
    >>> qpat.fill_between_slices(labels).sum(["y", "x"]).values.tolist()
    [0, 100, 100, 100, 100, 100, 0]
    """
    volume = stack_slices(labels)
    z_mm = slice_positions(volume, "labels")
    pixel_mm = pixel_size(volume, "labels") if has_spacing(volume) else (1, 1)
    require_memory(3 * volume.nbytes + 4 * np.prod(volume.shape[-3:]), "Filling", _FEWER)
    values = np.nan_to_num(volume.values)
    if values.dtype.kind == "f" and np.any(values % 1):
        raise InputError("The labels are not all whole numbers; give one number for each tissue.")
    enclosed: set[tuple[int, int]] = set()
    for index in track("Filling", list(np.ndindex(values.shape[:-3]))):
        enclosed |= _fill(values[index], z_mm, pixel_mm, label)
    for pair in sorted(enclosed):
        inner, outer = (tissue_name(int(one), attached_tissues(labels)) for one in pair)
        warn(f"Between its drawings, {inner} runs through {outer}, and was cut out of that.")
    filled = volume.copy(data=values)
    if is_volume(labels):
        return filled
    frames = unstack_slices(filled)
    if "frame" not in labels.dims:
        return labels.copy(data=frames.values[0])
    numbered = "frame" in labels.coords and set(labels["frame"].values) == set(
        frames["frame"].values
    )
    return labels.copy(data=(frames.sel(frame=labels["frame"]) if numbered else frames).values)


def on_all_slices(labels: xr.DataArray, image: xr.DataArray) -> xr.DataArray:
    """Labels with a plane for each slice or frame of the image that they were drawn on."""
    like = image.isel(wavelength=0, missing_dims="ignore", drop=True)
    values = np.array(align_to(labels, like, "labels"))
    return xr.DataArray(values, like.coords, like.dims, labels.name, labels.attrs)


def _fill(
    labels: np.ndarray, z_mm: np.ndarray, pixel_mm: tuple[float, float], only: int | None
) -> set[tuple[int, int]]:
    """Fill ``(z, y, x)`` in place. Gives each label that was filled into another, with that one.

    Where filled regions overlap, the smaller shows, as a tumour does in the body round it.
    """
    drawn, enclosed = labels.copy(), set()
    slices_of: dict[int, list[int]] = defaultdict(list)
    for index in np.flatnonzero(drawn.any(axis=(1, 2))).tolist():
        for label in np.unique(drawn[index][drawn[index] != 0]).tolist():
            slices_of[label].append(index)
    sections = [
        section
        for label, indices in slices_of.items()
        if only in (None, label)
        for section in _sections_between(drawn, label, indices, z_mm, pixel_mm)
    ]
    for section in sorted(sections, key=lambda one: -one.pixels):
        around = _labels_round(section, drawn[section.slice_index])
        around = [other for other in around if len(slices_of[other]) > 1]
        is_free = np.isin(drawn[section.slice_index][section.box], [0, *around])
        labels[section.slice_index][section.box][section.inside & is_free] = section.label
        enclosed |= {(section.label, other) for other in around}
    return enclosed


class _Section(NamedTuple):
    """A region in a slice on which it was not drawn."""

    label: int
    slice_index: int
    box: tuple[slice, ...]
    inside: np.ndarray
    """Which pixels of that box it covers."""
    pixels: int


def _sections_between(
    drawn: np.ndarray,
    label: int,
    indices: list[int],
    z_mm: np.ndarray,
    pixel_mm: tuple[float, float],
) -> Iterator[_Section]:
    """`indices` are those of the slices that have the label."""
    gaps = [(first, last) for first, last in pairwise(indices) if last - first > 1]
    if not gaps:
        return
    box = _box_round(drawn[indices] == label)
    shapes = {index: drawn[index][box] == label for index in indices}
    rising_mm = z_mm * np.sign(z_mm[-1] - z_mm[0])
    pixels_at = PchipInterpolator(rising_mm[indices], [one.sum() for one in shapes.values()])

    def across(gap: tuple[int, int]) -> list[_Section]:
        first, last = gap
        morph, sections = _Morph(shapes[first], shapes[last], pixel_mm), []
        for index in range(first + 1, last):
            share = (z_mm[index] - z_mm[first]) / (z_mm[last] - z_mm[first])
            pixels = round(float(pixels_at(rising_mm[index])))
            sections.append(_Section(label, index, box, morph.shape(share, pixels), pixels))
        return sections

    for sections in parallel_map(across, gaps):
        yield from sections


def _labels_round(section: _Section, drawn: np.ndarray) -> list[int]:
    """The larger regions of a drawn slice that a section reaches into, and does not only touch."""
    others, shared = np.unique(drawn[section.box][section.inside], return_counts=True)
    reached = others[(others != 0) & (shared > _TOUCHING_SHARE * section.pixels)]
    return [other for other in reached.tolist() if np.sum(drawn == other) > section.pixels]


def _box_round(shapes: np.ndarray) -> tuple[slice, ...]:
    (box,) = ndimage.find_objects(shapes.any(0).astype(np.uint8))
    margins = (round(_MARGIN_SHARE * (side.stop - side.start)) + 1 for side in box)
    return tuple(
        slice(max(side.start - margin, 0), side.stop + margin)
        for side, margin in zip(box, margins, strict=True)
    )


class _Morph:
    """The shapes between two, by a blend of the distances to their outlines."""

    def __init__(self, first: np.ndarray, last: np.ndarray, pixel_mm: tuple[float, float]) -> None:
        self._distances = [_signed_distance(shape, pixel_mm) for shape in (first, last)]
        self._move = np.zeros(2)
        # Where a part appears or ends, the centre jumps though nothing has moved.
        if ndimage.label(first)[1] == ndimage.label(last)[1]:
            self._move = np.subtract(ndimage.center_of_mass(last), ndimage.center_of_mass(first))

    def shape(self, share: float, pixels: int) -> np.ndarray:
        """The shape of this many pixels, `share` of the way from the first to the last."""
        first, last = (
            ndimage.shift(distance, part * self._move, order=1, mode="nearest")
            for distance, part in zip(self._distances, (share, share - 1), strict=True)
        )
        blend = (1 - share) * first + share * last
        inside = np.zeros(blend.shape, bool)
        inside.flat[np.argpartition(blend, -pixels, axis=None)[-pixels:]] = True
        return inside


def _signed_distance(shape: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """In mm, and positive inside. Beyond the image is outside."""
    padded = np.pad(shape, 1)
    inside, outside = (ndimage.distance_transform_edt(one, pixel_mm) for one in (padded, ~padded))
    return (inside - outside)[1:-1, 1:-1]
