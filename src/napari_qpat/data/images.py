"""The one kind of image: a DataArray ``([frame,] [wavelength,] [z,] y, x)``, placed in mm.

Its attributes `quantity` and `units` say what it holds; `history` keeps how it was made.
"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError, in_range
from ..version import __version__
from .origin import corner_coords, mark_as_chosen

STACK_DIMS = ("frame", "wavelength")
DIMS = (*STACK_DIMS, "z", "y", "x")
"""All that an image can have, in their order."""
SAME_WAVELENGTH_NM = 0.5
"""Wavelengths this close are one: lasers are set in whole nm, and files round them."""
_EVEN_SHARE = 0.01
"""Pixel sizes that differ by less are the same: files round their coordinates."""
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
    "baseline": "a.u.",
    "change": "a.u.",
    "change std": "a.u.",
    "area under the curve": "a.u.·s",
    "area under the curve std": "a.u.·s",
    "delay": "s",
    "delay std": "s",
    "response": "1",
    "photograph": "a.u.",
    "ultrasound": "a.u.",
    "mask": "",
    "labels": "",
}
"""Every quantity that an image can state, with its unit."""


def default_dims(ndim: int) -> tuple[str, ...]:
    """The dimensions of a bare array."""
    return (*STACK_DIMS[: ndim - 2], "y", "x")


def plane_coords(y_mm: ArrayLike, x_mm: ArrayLike) -> dict[str, Any]:
    """The coordinates of an image with these pixel centres."""
    return {"y": ("y", y_mm, {"units": "mm"}), "x": ("x", x_mm, {"units": "mm"})}


def quantity_attrs(quantity: str, **provenance: Any) -> dict[str, Any]:
    """The attributes of a new image. Empty entries are left out."""
    if quantity not in UNITS:
        raise InputError(f"{quantity!r} is not a known quantity; use one of {', '.join(UNITS)}.")
    stated = provenance | {"quantity": quantity, "units": UNITS[quantity], "version": __version__}
    return {
        key: value for key, value in stated.items() if np.ndim(value) or value not in ("", None)
    }


def as_image(array: ArrayLike, spacing_mm: float, quantity: str | None = None) -> xr.DataArray:
    """Give a bare array its pixel size, and so make it an image.

    Parameters
    ----------
    array
        Real numbers as ``([frame, [wavelength,]] y, x)``. A DataArray keeps its other
        coordinates and its attributes.
    spacing_mm
        The side of a pixel, in mm.
    quantity
        What the image holds, such as ``"pressure"``, ``"absorption"`` (in 1/mm) or ``"labels"``.
        By default it states none.

    Returns
    -------
    DataArray
        With the centres of its pixels in mm. The outer corner of the first pixel is the origin.
        As labels or a mask for an image with an origin of its own, it lies edge to edge on that.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.full((2, 3), 0.02), spacing_mm=0.5, quantity="absorption")
    >>> mua.x.values.tolist(), mua.units
    ([0.25, 0.75, 1.25], '1/mm')
    """
    spacing = in_range("spacing_mm", spacing_mm, 1e-5, 100, "mm")
    if not (isinstance(array, xr.DataArray) and array.dims[-2:] == ("y", "x")):
        values = np.asarray(array)
        if values.dtype.kind not in "biuf" or not 2 <= values.ndim <= 4 or not values.size:
            raise InputError(
                f"The array is {values.dtype} of shape {values.shape}; give real numbers as "
                "([frame, [wavelength,]] y, x)."
            )
        array = xr.DataArray(values, dims=default_dims(values.ndim))
    image = mark_as_chosen(array.assign_coords(corner_coords(array.shape, spacing, spacing)))
    return image.assign_attrs(quantity_attrs(quantity)) if quantity else image


def has_spacing(image: object) -> bool:
    """Whether `image` says where its pixels lie."""
    return isinstance(image, xr.DataArray | xr.Dataset) and {"x", "y"} <= set(image.coords)


def pixel_size(image: xr.DataArray, name: str = "The image") -> tuple[float, float]:
    """The height and width of a pixel in mm. `name` is what an error calls the image."""
    if not has_spacing(image) or image.dims[-2:] != ("y", "x"):
        raise InputError(
            f"{name} states no pixel size; give it as spacing_mm (qpat.as_image in Python), or "
            "save it in the file with qpat convert --spacing-mm."
        )
    height, width = (_step(image[axis].values, name) for axis in "yx")
    height, width = height or width, width or height  # a single row or column has square pixels
    if height is None or width is None:
        raise InputError(f"{name} is a single pixel; give a larger image.")
    return abs(float(height)), abs(float(width))


def _step(centres: np.ndarray, name: str) -> float | None:
    """The distance from one pixel to the next along an axis; None if it has only one."""
    if len(centres) < 2:
        return None
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if not step or not np.allclose(np.diff(centres), step, rtol=_EVEN_SHARE, atol=0):
        raise InputError(f"{name} has unevenly spaced pixels; resample it to a regular grid.")
    return step


def square_pixel_size(image: xr.DataArray, name: str = "The image") -> float:
    """The side of a pixel in mm, for methods that need square pixels."""
    height, width = pixel_size(image, name)
    if abs(height / width - 1) > _EVEN_SHARE:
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


def plane_indices(image: xr.DataArray) -> list[tuple[int, ...]]:
    """The index of each ``(y, x)`` plane of a stack; ``[()]`` for a single image."""
    return list(np.ndindex(image.shape[:-2]))


def stack_coords(image: xr.DataArray) -> dict[str, Any]:
    """The coordinates of an image but those in its plane: times, positions and wavelengths."""
    return {str(k): c.variable for k, c in image.coords.items() if not {"y", "x"} & set(c.dims)}
