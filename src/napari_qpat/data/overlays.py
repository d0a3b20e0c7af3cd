"""The one rule by which labels, masks, truths and maps are laid on an image.

In the plane they lie by their coordinates if both state an origin, and otherwise edge to edge on
an image of their own size. Along a stack they go by frame, position and wavelength, and in a
volume by z. What cannot be placed for certain is refused.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError, warn
from ..runtime.limits import require_memory
from .foreign_origin import in_order_of_image, with_origin_settled
from .frame_order import comparable_positions, frame_indices, require_same_count, stated
from .images import (
    DIMS,
    SAME_WAVELENGTH_NM,
    has_spacing,
    pixel_size,
    plane_indices,
    stack_coords,
)
from .origin import Span, has_default_origin, share_an_origin, whole_span
from .positions import SAME_POSITION_MM
from .slice_order import match_slices
from .volumes import is_volume

UNTOLD_STACK = "untold_stack"
"""An attribute of a stack whose file does not tell its frames from wavelengths."""
_SAME_CENTRE = 1e-3
"""In pixels: centres this close are the same."""
_SAME_SIZE = 0.01
"""Fields whose sizes differ by less than this share are the same: programs round a pixel's size."""
_LARGE_BYTES = 2**24
"""Labels that would take more over a stack are kept in the smallest type that holds them."""
_HALF_PIXEL = 0.5001
"""With room for rounding, so that a centre on the edge between two pixels falls in one."""


def align_to(
    overlay: ArrayLike, image: xr.DataArray, name: str, *, spectral: bool = False, fill: float = 0
) -> np.ndarray:
    """Return an overlay with the shape of `image`, without copying it over a stack.

    Parameters
    ----------
    overlay
        An image, or a bare array with the image's rows and columns.
    name
        What a message calls the overlay.
    spectral
        Whether its values hold only at the wavelength that it states, as a true µa or a µs′ does.
        A drawing serves all wavelengths.
    fill
        The value beyond its edges, and in frames at other positions than its own.
    """
    if _is_grey_ultrasound(overlay):
        raise InputError(
            f'{name} is a picture of ultrasound; give a drawing on it, with the quantity "labels".'
        )
    if isinstance(overlay, xr.DataArray) and set(overlay.dims) <= set(DIMS):
        overlay = match_stack(overlay, image, name, spectral=spectral, fill=fill)
        overlay = in_order_of_image(overlay, image, name)
        if has_spacing(overlay) and has_spacing(image):
            overlay = _match_plane(overlay.transpose(..., "y", "x"), image, name, fill)
        absent = [dim for dim in image.dims if dim not in overlay.dims]
        overlay = overlay.variable.set_dims([*absent, *overlay.dims]).transpose(*image.dims)
    values = np.asarray(overlay)
    own_axes = 3 if is_volume(image) else 2
    if values.ndim == own_axes + 1 == image.ndim - 1:
        values = _with_both_stack_axes(values, image, name)
    while values.ndim > image.ndim and len(values) == 1:
        values = values[0]
    lengths = zip(values.shape[::-1], image.shape[::-1], strict=False)
    broadcasts = values.ndim <= image.ndim and all(own in (1, theirs) for own, theirs in lengths)
    if not broadcasts or values.shape[-own_axes:] != image.shape[-own_axes:]:
        raise InputError(
            f"{name} has shape {np.shape(overlay)} and the image {image.shape}; "
            "give one that was drawn on this image."
        )
    if fill == 0 and not spectral and values.dtype.kind == "f":
        values = _without_nan(values)
    return np.broadcast_to(values, image.shape)


def _is_grey_ultrasound(overlay: ArrayLike) -> bool:
    """A threshold of the picture keeps its attributes, and is a mask."""
    is_grey = isinstance(overlay, xr.DataArray) and overlay.dtype != bool
    return is_grey and getattr(overlay, "attrs", {}).get("quantity") == "ultrasound"


def _without_nan(drawing: np.ndarray) -> np.ndarray:
    """NaN is no region. Planes that only repeat another are not copied."""
    distinct = drawing[tuple(slice(None) if step else slice(1) for step in drawing.strides)]
    missing = np.isnan(distinct)
    return np.where(missing, 0, distinct) if missing.any() else drawing


def _with_both_stack_axes(values: np.ndarray, image: xr.DataArray, name: str) -> np.ndarray:
    """The first axis of a bare stack is the frame, as it is everywhere else."""
    _require_one_fitting_axis(len(values), image, name)
    return values[:, None]


def _require_one_fitting_axis(planes: int, image: xr.DataArray, name: str) -> None:
    if planes > 1 and image.ndim > 3 and image.shape[:2] == (planes, planes):
        raise InputError(
            f"{name} has {planes} planes, which could be the image's frames or its "
            "wavelengths; give it both axes, as (frame, wavelength, y, x), with 1 for the other."
        )


def match_stack(
    overlay: xr.DataArray,
    image: xr.DataArray,
    name: str,
    *,
    spectral: bool = False,
    fill: float = 0,
) -> xr.DataArray:
    """An overlay with the image's frames, wavelengths and z, less any that it is constant on."""
    if (sliced := match_slices(overlay, image, name, fill)) is not overlay:
        if is_volume(image) and sliced.size != overlay.size:
            _note_lost_regions(overlay, sliced, name)
        overlay = sliced
    is_plain_stack = overlay.dims[:-2] == ("frame",) and not stack_coords(overlay)
    only_wavelengths_fit = image.sizes.get("frame", 1) == 1 and "wavelength" in image.dims
    if is_plain_stack and UNTOLD_STACK in overlay.attrs:
        _require_one_fitting_axis(len(overlay), image, name)
        only_wavelengths_fit = len(overlay) == image.sizes.get("wavelength")
    if is_plain_stack and only_wavelengths_fit:
        overlay = overlay.rename(frame="wavelength")  # all that its planes can stand for
    return _match_wavelengths(_match_frames(overlay, image, name, fill), image, name, spectral)


def _take(
    overlay: xr.DataArray, image: xr.DataArray, dim: str, indices: np.ndarray
) -> xr.DataArray:
    """These planes of an overlay, one for each of the image's along `dim`."""
    if dim not in image.dims:
        return overlay.isel({dim: indices[0]})
    if np.array_equal(indices, np.arange(overlay.sizes[dim])):
        return overlay
    return overlay.isel({dim: indices})


def _match_wavelengths(
    overlay: xr.DataArray, image: xr.DataArray, name: str, spectral: bool
) -> xr.DataArray:
    own, wanted = stated(overlay, "wavelength"), stated(image, "wavelength")
    is_single = overlay.sizes.get("wavelength", 1) == 1
    if own is not None and wanted is not None and (spectral or not is_single):
        distances = abs(wanted[:, None] - own)
        if lacking := wanted[distances.min(axis=1) > SAME_WAVELENGTH_NM].tolist():
            raise InputError(
                f"{name} is for {', '.join(f'{nm:g}' for nm in own)} nm, and the image also has "
                f"{lacking[0]:g} nm; give one for each of the image's wavelengths, or keep only "
                "those of the image that it has."
            )
        if not is_single:
            return _take(overlay, image, "wavelength", distances.argmin(axis=1))
    if is_single:
        return overlay.isel(wavelength=0, missing_dims="ignore")
    require_same_count(overlay, image, name, "wavelength")
    return overlay


def _match_frames(
    overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float
) -> xr.DataArray:
    if overlay.sizes.get("frame", 1) == 1:
        return _at_own_position(overlay.isel(frame=0, missing_dims="ignore"), image, name, fill)
    indices = frame_indices(overlay, image, name)
    if not np.array_equal(indices, np.arange(overlay.sizes["frame"])):
        _require_room(overlay.nbytes / overlay.sizes["frame"] * len(indices), overlay, name)
    overlay = _take(overlay, image, "frame", indices)
    if "frame" not in overlay.coords:
        return overlay
    # They are the image's frames now, under whatever numbers they came.
    if "frame" in image.coords:
        return overlay.assign_coords(frame=image["frame"].variable)
    return overlay


def _require_room(size: float, overlay: xr.DataArray, name: str) -> None:
    if not overlay.chunks:
        require_memory(size, f"Laying {name} on every frame", "keep fewer frames of the image")


def _at_own_position(
    overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float
) -> xr.DataArray:
    """One slice's drawing says nothing of the next slice."""
    positions = comparable_positions(overlay, image)
    if positions is None:
        return overlay
    drawn_at, taken_at = positions
    here = abs(taken_at - drawn_at[0]) <= SAME_POSITION_MM
    if here.all():
        return overlay
    if not here.any():
        raise InputError(
            f"{name} was drawn on the slice at {drawn_at[0]:g} mm, which the image does not have; "
            "give one that was drawn on this slice."
        )
    overlay = overlay.drop_vars(["frame", "position", "time"], errors="ignore")
    overlay = _able_to_hold(overlay, fill).compute()
    if overlay.dtype.kind in "iu" and overlay.nbytes * len(here) > _LARGE_BYTES:
        extremes = (overlay.values.min(), overlay.values.max(), int(fill))
        narrowest = np.result_type(*map(np.min_scalar_type, extremes))
        overlay = (
            overlay.astype(narrowest) if narrowest.itemsize < overlay.dtype.itemsize else overlay
        )
    _require_room(overlay.nbytes * len(here), overlay, name)
    values = np.zeros((len(here), *overlay.shape), overlay.dtype)  # untouched zeros take no memory
    values[here] = overlay.values
    if fill != 0:
        values[~here] = fill
    dims = ("frame", *overlay.dims)
    return xr.DataArray(values, overlay.coords, dims, overlay.name, overlay.attrs)


def _able_to_hold(overlay: xr.DataArray, fill: float) -> xr.DataArray:
    return overlay.astype(float) if np.isnan(fill) and overlay.dtype.kind != "f" else overlay


def _match_plane(
    overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float
) -> xr.DataArray:
    overlay = in_coordinates_of(overlay, image, name)
    if _has_same_pixels(overlay, image):
        return overlay
    return _look_up(overlay, image, name, fill)


def in_coordinates_of(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    """The overlay on its own pixels, with the y and x at which those lie on the image."""
    settled = with_origin_settled(overlay, image, name)
    if settled is not overlay or share_an_origin(overlay, image):
        return settled
    return _edge_to_edge(overlay, image, name)


def _edge_to_edge(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    """An overlay that covers as much as the image does, first row on first row."""
    own, theirs = (
        [
            whole_span(one, axis, step)
            for axis, step in zip("yx", pixel_size(one, name), strict=True)
        ]
        for one in (overlay, image)
    )
    if not all(map(_is_as_long, own, theirs)):
        unplaced = name if has_default_origin(overlay) else "The image"
        raise InputError(
            f"{name} covers {own[0].length:.4g} × {own[1].length:.4g} mm and the image "
            f"{theirs[0].length:.4g} × {theirs[1].length:.4g} mm. {unplaced} does not state where "
            "it lies, so the two cannot be lined up; draw on the whole image, uncropped and with "
            "its pixel size."
        )
    coords = {}
    for axis, source, target in zip("yx", own, theirs, strict=True):
        share = (overlay[axis].values - source.start) / (source.end - source.start)
        coords[axis] = target.start + share * (target.end - target.start)
    return overlay.assign_coords(coords)


def _is_as_long(first: Span, second: Span) -> bool:
    if first.pixels == second.pixels:
        tolerance = _SAME_SIZE * second.length
    else:  # a crop by a few pixels is no resampling
        tolerance = min(first.step, second.step) / 2
    return abs(first.length - second.length) <= tolerance


def _has_same_pixels(overlay: xr.DataArray, image: xr.DataArray) -> bool:
    return overlay.shape[-2:] == image.shape[-2:] and all(
        np.allclose(overlay[axis].values, image[axis].values, rtol=0, atol=_SAME_CENTRE * step)
        for axis, step in zip("yx", pixel_size(image), strict=True)
    )


def _look_up(overlay: xr.DataArray, image: xr.DataArray, name: str, fill: float) -> xr.DataArray:
    """The overlay's value at each of the image's pixel centres."""
    placed = _able_to_hold(overlay, fill)
    _require_room(
        placed.nbytes * np.prod(image.shape[-2:]) / np.prod(placed.shape[-2:]), placed, name
    )
    for axis, step in zip("yx", pixel_size(overlay, name), strict=True):
        wanted, own = image[axis].values, overlay[axis].values
        if wanted.max() < own.min() - step / 2 or wanted.min() > own.max() + step / 2:
            raise InputError(
                f"{name} spans {axis} = {own.min():g} to {own.max():g} mm and the image "
                f"{wanted.min():g} to {wanted.max():g} mm; give one that lies on the image."
            )
        placed = placed.reindex(
            {axis: wanted},
            method="nearest",
            tolerance=_HALF_PIXEL * step,
            fill_value=placed.dtype.type(fill),
        )
    _note_lost_regions(overlay, placed, name)
    return placed


def _note_lost_regions(overlay: xr.DataArray, placed: xr.DataArray, name: str) -> None:
    """Name the labels of which no pixel is left, since a table would simply lack their rows."""
    if overlay.attrs.get("quantity") not in ("labels", "mask"):
        return
    drawn, kept = (np.unique(one.values[abs(one.values) > 0]) for one in (overlay, placed))
    if lost := np.setdiff1d(drawn, kept).tolist():
        listed = ", ".join(f"{label:.0f}" for label in lost)
        warn(
            f"In {name}, region {listed} lies outside the image or between its pixels, and was "
            "left out."
        )


def warp_to(overlay: xr.DataArray, image: xr.DataArray, matrix: np.ndarray) -> xr.DataArray:
    """An overlay that is turned or sheared against `image`, looked up at the image's pixels.

    `matrix` takes the image's ``(row, column, 1)`` to the overlay's. Beyond its edges it is 0.
    """
    from scipy.ndimage import affine_transform

    values = np.zeros(overlay.shape[:-2] + image.shape[-2:], overlay.dtype)
    for plane in plane_indices(overlay):
        source = np.asarray(overlay.data[plane])
        affine_transform(source, matrix, output=values[plane], order=0, mode="grid-constant")
    coords = stack_coords(overlay) | {a: image[a].variable for a in "yx" if a in image.coords}
    return xr.DataArray(values, coords, overlay.dims, overlay.name, overlay.attrs)
