"""Laying labels, masks and truths on an image."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError
from .images import has_spacing, pixel_size, plane_indices, stack_coords


def align_to(overlay: ArrayLike, image: xr.DataArray, name: str) -> np.ndarray:
    """Return labels, a mask or a truth with the shape of `image`, without copying over a stack.

    An overlay with coordinates of its own is looked up at the image's pixel centres, and is 0
    beyond its edges. A bare array must have the image's rows and columns.
    """
    if isinstance(overlay, xr.DataArray) and set(overlay.dims) <= set(image.dims):
        if has_spacing(overlay) and not _same_pixels(overlay, image):
            overlay = _looked_up(overlay, image, name)
        absent = [dim for dim in image.dims if dim not in overlay.dims]
        overlay = overlay.variable.set_dims([*absent, *overlay.dims]).transpose(*image.dims)
    values = np.asarray(overlay)
    if values.ndim == 3 and image.ndim == 4:
        values = values[:, None]  # the first axis of a bare stack is the frame
    while values.ndim > image.ndim and len(values) == 1:
        values = values[0]
    fits = values.ndim <= image.ndim and values.shape[-2:] == image.shape[-2:]
    if not fits or any(n not in (1, m) for n, m in zip(values.shape[::-1], image.shape[::-1])):  # noqa: B905
        raise InputError(
            f"{name} has shape {np.shape(overlay)} and the image {image.shape}; "
            "give one that was drawn on this image."
        )
    return np.broadcast_to(values, image.shape)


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


def _same_pixels(overlay: xr.DataArray, image: xr.DataArray) -> bool:
    return overlay.shape[-2:] == image.shape[-2:] and all(
        np.allclose(overlay[axis].values, image[axis].values, 0, 1e-3 * step)
        for axis, step in zip("yx", pixel_size(image), strict=True)
    )


def _looked_up(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    for axis, step in zip("yx", pixel_size(overlay, name), strict=True):
        wanted, own = image[axis].values, overlay[axis].values
        if wanted.max() < own.min() - step / 2 or wanted.min() > own.max() + step / 2:
            raise InputError(
                f"{name} spans {axis} = {own.min():g} to {own.max():g} mm and the image "
                f"{wanted.min():g} to {wanted.max():g} mm; give one that lies on the image."
            )
        blank = overlay.dtype.type(0)
        overlay = overlay.reindex(
            {axis: wanted}, method="nearest", tolerance=0.5001 * step, fill_value=blank
        )
    return overlay
