"""Which slice of an overlay belongs to each slice of an image, where either is a volume."""

import numpy as np
import xarray as xr

from ..errors import InputError
from .foreign_origin import with_origin_settled
from .frame_order import stated
from .images import DIMS, has_spacing, pixel_size
from .origin import NEGATED, foreign_origin, has_default_positions
from .positions import SAME_POSITION_MM, number_positions
from .volumes import (
    SOURCE_FRAME,
    SOURCE_POSITION,
    even_steps,
    is_stack_of_slices,
    is_volume,
    nearest_slices,
    slice_edges,
    slice_positions,
    source_order,
    stack_slices,
    unstack_slices,
)

_OF_ONE_SLICE = ("z", "position", "time", SOURCE_FRAME, SOURCE_POSITION)
_NONE = -1
"""The index for a slice that the overlay does not reach."""


def match_slices(
    overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float
) -> xr.DataArray:
    """An overlay with the image's z if that is a volume, and with no z otherwise."""
    if "z" in overlay.coords and not is_volume(overlay):
        overlay = _with_position(overlay)
    if is_volume(image):
        return _on_volume(_as_volume(overlay, image, name), image, name, fill)
    if "z" in image.coords and (is_volume(overlay) or "position" in overlay.coords):
        one_slice = _on_volume(_as_volume(overlay, image, name), image, name, fill)
        return one_slice.isel(z=0, drop=True)
    return _on_frames(overlay, image, name, fill) if is_volume(overlay) else overlay


def reached_slices(overlay: object, volume: xr.DataArray, name: str) -> np.ndarray:
    """For each slice of a volume, whether an overlay says anything of it."""
    if not isinstance(overlay, xr.DataArray) or not set(overlay.dims) <= set(DIMS):
        return np.ones(volume.sizes["z"], bool)
    everywhere = overlay.copy(deep=False, data=np.broadcast_to(True, overlay.shape))
    placed = match_slices(everywhere, volume, name, 0)[..., 0, 0]
    return placed.values.reshape(-1, volume.sizes["z"]).max(0)


def _with_position(one_slice: xr.DataArray) -> xr.DataArray:
    """One slice that was taken from a volume."""
    position = one_slice["z"].variable
    return one_slice.drop_vars(_OF_ONE_SLICE, errors="ignore").assign_coords(position=position)


def _as_volume(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    if is_volume(overlay):
        return overlay
    if "position" in overlay.coords:
        return stack_slices(overlay)
    if overlay.sizes.get("frame", 1) == 1 and image.sizes["z"] > 1:
        raise InputError(
            f"{name} is one plane that does not say which slice it is for, and the image is a "
            "volume; give one with a plane for each slice."
        )
    if is_stack_of_slices(image) and np.any(np.diff(source_order(image)[1]) < 0):
        raise InputError(
            f"The planes of {name} state no positions, and could be in the order of z or in the "
            "other order in which the slices were taken; lay it on the frames, or if it was drawn "
            "on the volume, give it a step in z (stack_slices, or qpat volume --step-mm)."
        )
    overlay = overlay if "frame" in overlay.dims else overlay.expand_dims("frame")
    of_frames = [key for key, coord in overlay.coords.items() if "frame" in coord.dims]
    return overlay.drop_vars(of_frames).rename(frame="z")


def _on_volume(overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float) -> xr.DataArray:
    wanted_mm = stated(image, "z")
    if wanted_mm is not None and _are_comparable(overlay, image):
        indices = _by_place(overlay, image, wanted_mm, name)
    else:
        indices = _by_order(overlay.sizes["z"], wanted_mm, image.sizes.get("z", 1), name)
    taken = _take(overlay, indices, fill)
    return taken if wanted_mm is None else taken.assign_coords(z=("z", wanted_mm, image["z"].attrs))


def _on_frames(overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float) -> xr.DataArray:
    positions = stated(image, "position")
    if positions is None or overlay.sizes.get("frame", 1) > 1:
        frames = unstack_slices(overlay)
        return frames if is_stack_of_slices(overlay) else frames.drop_vars("frame")
    if _are_comparable(overlay, image):
        indices = _by_place(overlay, image, positions, name)
    elif overlay.sizes["z"] == len(positions) != len(np.unique(number_positions(positions))):
        indices = np.arange(len(positions))  # a plane for each repeat too, so z is only the frame
    elif np.any(np.diff(positions) < -SAME_POSITION_MM):
        raise InputError(
            f"{name} does not state where its slices lie, and the frames were not taken in the "
            "order of z; lay it on their volume (stack_slices, or qpat volume), if it was drawn "
            "on that."
        )
    else:
        _, first, places = np.unique(
            number_positions(positions), return_index=True, return_inverse=True
        )
        indices = _by_order(overlay.sizes["z"], positions[first], len(first), name)[places]
    overlay = overlay.isel(frame=0, missing_dims="ignore", drop=True)
    frames = _take(overlay, indices, fill).rename(z="frame").transpose("frame", ...)
    return frames.assign_coords(position=("frame", positions, image["position"].attrs))


def _are_comparable(overlay: xr.DataArray, image: xr.DataArray) -> bool:
    return "z" in overlay.coords and has_default_positions(overlay) == has_default_positions(image)


def _by_order(count: int, wanted_mm: np.ndarray | None, slices: int, name: str) -> np.ndarray:
    """For planes that state no place: one for each slice, or for each of a file's even steps."""
    if count == slices:
        return np.arange(count)
    if wanted_mm is not None and len(even := even_steps(wanted_mm)[0]) == count:
        return nearest_slices(even, wanted_mm)
    raise InputError(
        f"{name} has {count} slices and the image {slices}, and nothing says which belong "
        "together; give one for each of the image's."
    )


def _by_place(
    overlay: xr.DataArray, image: xr.DataArray, wanted_mm: np.ndarray, name: str
) -> np.ndarray:
    """A voxel serves whatever lies in it. A ring's slice says nothing of the next one."""
    own_mm = _own_z(overlay, image, wanted_mm, name)
    indices = nearest_slices(own_mm, wanted_mm)
    if is_stack_of_slices(overlay) or len(own_mm) == 1:
        finest_mm = abs(np.diff(image["z"].values)).min(initial=np.inf) if is_volume(image) else 1
        reach_mm = min(SAME_POSITION_MM, finest_mm / 2)
        is_inside = abs(own_mm[indices] - wanted_mm) <= reach_mm
    else:
        low, high = np.sort(slice_edges(own_mm)[[0, -1]])
        is_inside = (low <= wanted_mm) & (wanted_mm <= high)
    if not is_inside.any():
        raise InputError(
            f"{name} has slices from z = {own_mm.min():g} to {own_mm.max():g} mm, none of which "
            "the image has; give one that was drawn on this volume."
        )
    return np.where(is_inside, indices, _NONE)


def _own_z(
    overlay: xr.DataArray, image: xr.DataArray, wanted_mm: np.ndarray, name: str
) -> np.ndarray:
    """Another program that counts y and x from the image's corner counts z from there too.

    Where that corner is at y = x = 0, only z itself can tell.
    """
    own_mm = slice_positions(overlay, name)
    if not (foreign_origin(overlay) and has_spacing(image)) or has_default_positions(overlay):
        return own_mm
    settled = with_origin_settled(overlay, image, name)
    moved_mm = max(abs(settled[axis].values - overlay[axis].values).max() for axis in "yx")
    from_corner_mm = wanted_mm[0] + np.copysign(1, wanted_mm[-1] - wanted_mm[0]) * own_mm
    pixel_mm = max(pixel_size(image))
    if moved_mm > pixel_mm:
        return from_corner_mm
    if max(abs(image[axis].values[0]) for axis in "yx") > pixel_mm:
        _require_not_turned(overlay, image, name)
        return own_mm
    low, high = np.sort(slice_edges(np.unique(wanted_mm))[[0, -1]])
    readings = [one for one in (own_mm, from_corner_mm) if low <= one.min() <= one.max() <= high]
    if len(readings) == 2 and np.any(
        np.diff([nearest_slices(wanted_mm, z) for z in readings], axis=0)
    ):
        raise InputError(
            f"{name} starts at z = {own_mm[0]:g} mm, which its program may have counted as the "
            "image does or from the first slice; save it uncropped, as large as the image."
        )
    return readings[0] if readings else own_mm


def _require_not_turned(overlay: xr.DataArray, image: xr.DataArray, name: str) -> None:
    """A NIfTI whose x and y run backward is read as ITK means it, unless it was reoriented."""
    also_fits = all(
        image[axis].min() <= -overlay[axis].mean() <= image[axis].max() for axis in "yx"
    )
    if NEGATED in overlay["z"].attrs and also_fits:
        raise InputError(
            f"{name} has x and y running backward, as ITK writes our coordinates and as a volume "
            "has that was reoriented to LPS, and the two differ by half a turn; draw on the "
            "volume's own NIfTI file, and save the labels in its orientation."
        )


def _take(overlay: xr.DataArray, indices: np.ndarray, fill: float) -> xr.DataArray:
    """These slices, without what they state of their place."""
    overlay = overlay.drop_vars(_OF_ONE_SLICE, errors="ignore")
    if not np.array_equal(indices, np.arange(overlay.sizes["z"])):
        overlay = overlay.isel(z=indices)
    if (indices == _NONE).any():
        blank = fill if np.isnan(fill) else overlay.dtype.type(fill)
        kept = overlay.where(xr.DataArray(indices != _NONE, dims="z"), blank)
        overlay = kept.assign_attrs(overlay.attrs)
    return overlay.transpose(*DIMS, missing_dims="ignore")
