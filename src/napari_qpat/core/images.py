"""The one kind of image: a DataArray ``([frame,] [wavelength,] y, x)`` with coordinates in mm.

Its attributes say what it holds (`quantity`, `units`) and how it was made.
"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .errors import InputError, in_range
from .version import __version__

STACK_DIMS = ("frame", "wavelength")
UNITS = {
    "pressure": "a.u.",
    "modulated": "a.u.",
    "envelope": "a.u.",
    "dmas": "a.u.",
    "coherence-weighted": "a.u.",
    "absorption": "1/mm",
    "absorption std": "1/mm",
    "fluence": "1",
    "attention": "1",
    "structure": "a.u.",
    "structure std": "a.u.",
    "structure error": "a.u.",
    "saturation": "1",
    "saturation std": "1",
    "concentration": "a.u.",
    "concentration std": "a.u.",
    "residual": "1",
    "photograph": "a.u.",
    "mask": "",
    "labels": "",
}
"""Every quantity that an image can state, with its unit."""


def dims_of(ndim: int) -> tuple[str, ...]:
    """The dimensions of a bare array."""
    return (*STACK_DIMS[: ndim - 2], "y", "x")


def plane_coords(y_mm: ArrayLike, x_mm: ArrayLike) -> dict[str, Any]:
    """The coordinates of an image with these pixel centres."""
    return {"y": ("y", y_mm, {"units": "mm"}), "x": ("x", x_mm, {"units": "mm"})}


def described(quantity: str, **provenance: Any) -> dict[str, Any]:
    """The attributes of a new image. Empty entries are left out."""
    if quantity not in UNITS:
        raise InputError(f"{quantity!r} is not a known quantity; use one of {', '.join(UNITS)}.")
    stated = provenance | {"quantity": quantity, "units": UNITS[quantity], "version": __version__}
    return {
        key: value for key, value in stated.items() if np.ndim(value) or value not in ("", None)
    }


def as_image(array: ArrayLike, spacing_mm: float, quantity: str | None = None) -> xr.DataArray:
    """Give a bare ``([frame, [wavelength,]] y, x)`` array its pixel size.

    The outer corner of the first pixel is the origin. A DataArray keeps its other coordinates
    and its attributes. Without `quantity` the image states none.
    """
    spacing = in_range("spacing_mm", spacing_mm, 1e-5, 100, "mm")
    if not (isinstance(array, xr.DataArray) and array.dims[-2:] == ("y", "x")):
        values = np.asarray(array)
        if values.dtype.kind not in "biuf" or not 2 <= values.ndim <= 4 or not values.size:
            raise InputError(
                f"The array is {values.dtype} of shape {values.shape}; give real numbers as "
                "([frame, [wavelength,]] y, x)."
            )
        array = xr.DataArray(values, dims=dims_of(values.ndim))
    y, x = ((np.arange(count) + 0.5) * spacing for count in array.shape[-2:])
    image = array.assign_coords(plane_coords(y, x))
    return image.assign_attrs(described(quantity)) if quantity else image


def has_spacing(image: object) -> bool:
    """Whether `image` says where its pixels lie."""
    return isinstance(image, xr.DataArray | xr.Dataset) and {"x", "y"} <= set(image.coords)


def pixel_size(image: xr.DataArray, name: str = "The image") -> tuple[float, float]:
    """The height and width of a pixel in mm. `name` is what an error calls the image."""
    if not has_spacing(image) or image.dims[-2:] != ("y", "x"):
        raise InputError(
            f"{name} states no pixel size; give one with qpat.as_image(array, spacing_mm), "
            "or --spacing-mm on the command line."
        )
    steps = []
    for axis in (image["y"].values, image["x"].values):
        step = (axis[-1] - axis[0]) / (len(axis) - 1) if len(axis) > 1 else None
        if step is not None and not (step and np.allclose(np.diff(axis), step, 1e-2, 0)):
            raise InputError(f"{name} has unevenly spaced pixels; resample it to a regular grid.")
        steps.append(step)
    height, width = steps[0] or steps[1], steps[1] or steps[0]
    if height is None or width is None:
        raise InputError(f"{name} is a single pixel; give a larger image.")
    return abs(float(height)), abs(float(width))


def square_pixel_size(image: xr.DataArray, name: str = "The image") -> float:
    """The side of a pixel in mm, for methods that need square pixels."""
    height, width = pixel_size(image, name)
    if abs(height / width - 1) > 1e-2:
        raise InputError(
            f"{name} has pixels of {height:g} × {width:g} mm; resample it to square pixels."
        )
    return width


def pixels_to_mm(image: xr.DataArray) -> np.ndarray:
    """The matrix that takes an image's ``(row, column, 1)`` to its ``(y, x, 1)`` in mm."""
    matrix = np.eye(3)
    for n, (axis, step) in enumerate(zip("yx", pixel_size(image), strict=True)):
        first, last = image[axis].values[[0, -1]]
        matrix[n, n], matrix[n, 2] = np.copysign(step, last - first), first
    return matrix


def planes(image: xr.DataArray) -> list[tuple[int, ...]]:
    """The index of each ``(y, x)`` plane of a stack; ``[()]`` for a single image."""
    return list(np.ndindex(image.shape[:-2]))


def laid_on(overlay: ArrayLike, image: xr.DataArray, name: str) -> np.ndarray:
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


def carried_onto(overlay: xr.DataArray, image: xr.DataArray, matrix: np.ndarray) -> xr.DataArray:
    """An overlay that is turned or sheared against `image`, looked up at the image's pixels.

    `matrix` takes the image's ``(row, column, 1)`` to the overlay's. Beyond its edges it is 0.
    """
    from scipy.ndimage import affine_transform

    values = np.zeros(overlay.shape[:-2] + image.shape[-2:], overlay.dtype)
    for plane in planes(overlay):
        source = np.asarray(overlay.data[plane])
        affine_transform(source, matrix, output=values[plane], order=0, mode="grid-constant")
    coords = stack_coords(overlay) | {a: image[a].variable for a in "yx" if a in image.coords}
    return xr.DataArray(values, coords, overlay.dims, overlay.name, overlay.attrs)


def stack_coords(image: xr.DataArray) -> dict[str, Any]:
    """The coordinates of an image but those in its plane: times, positions and wavelengths."""
    return {str(k): c.variable for k, c in image.coords.items() if not {"y", "x"} & set(c.dims)}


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
