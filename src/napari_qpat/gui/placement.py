"""Where layers lie: in the world, on each other, and along the sliders."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.images import STACK_DIMS
from ..data.overlays import warp_to
from ..reporting.subjects import Subject
from .layer_record import read_record
from .layers import image_dims, mm_per, to_image, to_measured


def to_overlay(layer: Any, base: Any) -> xr.DataArray:
    """Labels or a truth, as an image that can be laid on the layer `base`."""
    overlay, image = to_image(layer), to_image(base)
    overlay = _as_stacked(overlay, image)
    if not (_is_turned(layer) or _is_turned(base)):
        return overlay
    matrix = pixels_between(base, layer)
    if np.allclose(matrix, np.eye(3)) and overlay.shape[-2:] == image.shape[-2:]:
        return overlay
    return warp_to(overlay, image, matrix)


def _is_turned(layer: Any) -> bool:
    """Whether more than its scale and translation place a layer in the plane."""
    turns = (layer.rotate[-2:, -2:], layer.affine.affine_matrix[-3:, -3:])
    return bool(layer.shear[-1]) or not all(np.allclose(one, np.eye(len(one))) for one in turns)


def pixels_to_world(layer: Any) -> np.ndarray:
    """The matrix that takes a layer's ``(row, column, 1)`` to the world's ``(y, x, 1)`` in mm."""
    down, right, origin = (world_mm(layer, pixel) for pixel in ((1, 0), (0, 1), (0, 0)))
    return np.vstack([np.transpose([down - origin, right - origin, origin]), [0, 0, 1]])


def pixels_between(source: Any, target: Any) -> np.ndarray:
    """The matrix that takes one layer's ``(row, column, 1)`` to another's."""
    return np.linalg.solve(pixels_to_world(target), pixels_to_world(source))


def world_mm(layer: Any, point: Any) -> np.ndarray:
    """Where a ``(row, column)`` of a layer lies in the world, as ``(y, x)`` in mm."""
    mm = [mm_per(unit) or 1 for unit in layer.units[-2:]]
    return np.multiply(layer.data_to_world((*(0,) * (layer.ndim - 2), *point[-2:]))[-2:], mm)


def pixel_at(layer: Any, point_mm: Any) -> np.ndarray:
    """The ``(row, column)`` of a layer at a ``(y, x)`` of the world."""
    return np.linalg.solve(pixels_to_world(layer), [*point_mm, 1])[:2]


def to_subject(viewer: Any, layer: Any, labels: Any = None, truth: Any = None) -> Subject:
    """A layer to measure, with the layers that are to be laid on it."""
    dims = image_dims(read_record(layer), layer.ndim)

    def overlay(other: Any) -> xr.DataArray | None:
        if other is None:
            return None
        beyond = {dim: i for dim, i in current_plane(viewer, other).items() if dim not in dims}
        return to_overlay(other, layer).isel(beyond, drop=True, missing_dims="ignore")

    view, placed = current_plane(viewer, layer), pixels_to_world(layer)
    return Subject(layer.name, to_measured(layer), overlay(labels), overlay(truth), view, placed)


def _as_stacked(overlay: xr.DataArray, image: xr.DataArray) -> xr.DataArray:
    """Drop the stack's axes along which an overlay has one plane, and keep the image's frames."""
    if "frame" in overlay.dims and image.sizes.get("frame") == 1 and overlay.sizes["frame"] > 1:
        overlay = overlay.isel(frame=image["frame"].values)
    return overlay.squeeze([dim for dim in overlay.dims[:-2] if overlay.sizes[dim] == 1], drop=True)


def plane_index(viewer: Any, layer: Any) -> tuple[int, ...]:
    """Where the plane in view lies in a layer's array."""
    place = np.round(layer.world_to_data(viewer.dims.point)).astype(int)
    return tuple(np.clip(place, 0, np.array(layer.data.shape[: layer.ndim]) - 1)[:-2].tolist())


def current_plane(viewer: Any, layer: Any) -> dict[str, int]:
    """The frame and wavelength of a layer that the sliders are at."""
    index, dims = plane_index(viewer, layer), image_dims(read_record(layer), layer.ndim)[:-2]
    names = STACK_DIMS if layer.ndim == 4 else dims
    return {str(dim): i for dim, i in zip(names, index, strict=True) if dim in dims}
