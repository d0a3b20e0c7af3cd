"""Filling a region between the slices on which it was drawn."""

from itertools import pairwise

import numpy as np
import xarray as xr
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from ..data.images import has_spacing, pixel_size
from ..data.overlays import align_to
from ..data.volumes import is_volume, slice_positions, stack_slices, unstack_slices
from ..errors import InputError
from ..runtime.limits import require_memory, within_memory
from ..runtime.progress import track

_FEWER = "crop the labels, or keep fewer frames"
_MARGIN_SHARE = 0.25
"""Of the box round a region's drawings. A shape between them may bulge so far beyond it."""


@within_memory("Filling", _FEWER)
def fill_between_slices(labels: xr.DataArray, label: int | None = None) -> xr.DataArray:
    """Fill each region on the slices between those on which it is drawn.

    The outline changes from one drawing into the next, and the area follows a smooth curve through
    those of all the drawings. Nothing is added beyond the first or the last, so draw both ends.
    Nothing that is drawn is changed. Parts that are not joined need labels of their own.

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
    require_memory(2 * volume.nbytes + 4 * np.prod(volume.shape[-3:]), "Filling", _FEWER)
    values = np.nan_to_num(volume.values)
    if values.dtype.kind == "f" and np.any(values % 1):
        raise InputError("The labels are not all whole numbers; give one number for each tissue.")
    for index in track("Filling", list(np.ndindex(values.shape[:-3]))):
        _fill(values[index], z_mm, pixel_mm, label)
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
) -> None:
    """Fill ``(z, y, x)`` in place. A voxel goes to the region that it lies deepest in."""
    slices_of: dict[int, list[int]] = {}
    for index in np.flatnonzero(labels.any(axis=(1, 2))).tolist():
        for label in np.unique(labels[index][labels[index] != 0]).tolist():
            slices_of.setdefault(label, []).append(index)
    depths = np.where(labels != 0, np.float32(np.inf), np.float32(-np.inf))
    rising_mm = z_mm * np.sign(z_mm[-1] - z_mm[0])
    for label, drawn in slices_of.items():
        if only not in (None, label) or drawn[-1] - drawn[0] < len(drawn):
            continue
        box = _box_round(labels[drawn] == label)
        shapes = {index: labels[index][box] == label for index in drawn}
        pixels_at = PchipInterpolator(rising_mm[drawn], [one.sum() for one in shapes.values()])
        for first, last in pairwise(drawn):
            if last - first == 1:
                continue
            morph = _Morph(shapes[first], shapes[last], pixel_mm)
            for index in range(first + 1, last):
                share = (z_mm[index] - z_mm[first]) / (z_mm[last] - z_mm[first])
                depth = morph.depth(share, round(float(pixels_at(rising_mm[index]))))
                wins = (depth >= 0) & (depth > depths[index][box])
                labels[index][box][wins], depths[index][box][wins] = label, depth[wins]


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

    def depth(self, share: float, pixels: int) -> np.ndarray:
        """How far each pixel lies inside the shape of this many pixels, `share` of the way."""
        first, last = (
            ndimage.shift(distance, part * self._move, order=1, mode="nearest")
            for distance, part in zip(self._distances, (share, share - 1), strict=True)
        )
        blend = (1 - share) * first + share * last
        inside = np.argpartition(blend, -pixels, axis=None)[-pixels:]
        depth = np.full(blend.shape, -1.0)
        depth.flat[inside] = blend.flat[inside] - blend.flat[inside].min()
        return depth


def _signed_distance(shape: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """In mm, and positive inside. Beyond the image is outside."""
    padded = np.pad(shape, 1)
    inside, outside = (ndimage.distance_transform_edt(one, pixel_mm) for one in (padded, ~padded))
    return (inside - outside)[1:-1, 1:-1]
