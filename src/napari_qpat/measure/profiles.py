"""An image's values along a line."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from ..data.images import pixel_size, pixels_to_mm
from ..errors import InputError
from .table import Measured, result_variables

_MOST_POINTS = 100_000
"""Far more than any image is wide, so a longer line is a mistake."""


def line_profile(image: Measured, start_mm: ArrayLike, end_mm: ArrayLike) -> pd.DataFrame:
    """Interpolate an image along a straight line, at points a pixel apart.

    Parameters
    ----------
    image
        One plane of an image, or of a model's whole result.
    start_mm, end_mm
        The line's ends, each as ``(x, y)`` in mm.

    Returns
    -------
    DataFrame
        `distance_mm`, `x_mm`, `y_mm`, `value`, `unit` and, for a model's result, `uncertainty`.
        Values are NaN beyond the image and where it is not reliable.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> image = qpat.as_image([[1, 2, 3], [5, 6, 7]], spacing_mm=1)
    >>> qpat.line_profile(image, start_mm=(0.5, 1), end_mm=(2.5, 1))["value"].tolist()
    [3.0, 4.0, 5.0]
    """
    variables = result_variables(image)
    plane = variables["estimate"]
    step = min(pixel_size(plane))
    if plane.ndim > 2:
        raise InputError("A profile crosses one plane; choose a frame and a wavelength first.")
    start, end = np.asarray(start_mm, float), np.asarray(end_mm, float)
    if start.shape != (2,) or end.shape != (2,):
        raise InputError("Each end of the line takes two numbers; give its x and its y in mm.")
    length = float(np.hypot(*(end - start)))
    if not 0 < length < _MOST_POINTS * step:
        raise InputError(f"The line is {length:g} mm long; draw one across the image.")
    along = np.linspace(0, 1, max(round(length / step), 1) + 1)
    x, y = (start + along[:, None] * (end - start)).T
    indices = np.linalg.solve(pixels_to_mm(plane), [y, x, np.ones_like(x)])[:2]
    inside = np.all((indices >= -0.5) & (indices <= np.subtract(plane.shape, 0.5)[:, None]), 0)

    def interpolate(values: ArrayLike) -> np.ndarray:
        return map_coordinates(np.asarray(values, float), indices, order=1, mode="nearest")

    # Only usable pixels are interpolated, and they must carry half of a point's weight.
    usable = np.isfinite(plane.values) & (np.asarray(variables.get("reliable", 1)) != 0)
    weight = interpolate(usable)
    weight[~inside | (weight < 0.5)] = np.nan
    table = pd.DataFrame({"distance_mm": along * length, "x_mm": x, "y_mm": y})
    for name, column in (("estimate", "value"), ("uncertainty", "uncertainty")):
        if name in variables:
            table[column] = interpolate(np.where(usable, variables[name], 0)) / weight
    return table.assign(unit=plane.attrs.get("units", ""))
