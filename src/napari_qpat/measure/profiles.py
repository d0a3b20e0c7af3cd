"""An image's values along a line."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from ..data.images import pixel_size, pixels_to_mm
from ..errors import InputError
from .table import Measured, result_variables


def line_profile(image: Measured, start_mm: ArrayLike, end_mm: ArrayLike) -> pd.DataFrame:
    """Interpolate one plane, a pixel apart, from one ``(x, y)`` to another.

    The columns are `distance_mm`, `x_mm`, `y_mm`, `value`, `unit` and, for a model's result,
    `uncertainty`. Values are NaN beyond the image and where it is not reliable.
    """
    parts = result_variables(image)
    plane, steps = parts["estimate"], pixel_size(parts["estimate"])
    if plane.ndim > 2:
        raise InputError("A profile crosses one plane; choose a frame and a wavelength first.")
    start, end = np.asarray(start_mm, float), np.asarray(end_mm, float)
    length = float(np.hypot(*(end - start)))
    if not 0 < length < 1e5 * min(steps):
        raise InputError(f"The line is {length:g} mm long; draw one across the image.")
    along = np.linspace(0, 1, max(round(length / min(steps)), 1) + 1)
    x, y = (start + along[:, None] * (end - start)).T
    place = np.linalg.solve(pixels_to_mm(plane), [y, x, np.ones_like(x)])[:2]
    inside = np.all((place >= -0.5) & (place <= np.subtract(plane.shape, 0.5)[:, None]), 0)

    def sampled(values: ArrayLike) -> np.ndarray:
        return map_coordinates(np.asarray(values, float), place, order=1, mode="nearest")

    usable = np.isfinite(plane.values) & (np.asarray(parts.get("reliable", 1)) != 0)
    weight = sampled(usable)
    weight[~inside | (weight < 0.5)] = np.nan
    table = pd.DataFrame({"distance_mm": along * length, "x_mm": x, "y_mm": y})
    for name, column in (("estimate", "value"), ("uncertainty", "uncertainty")):
        if name in parts:
            table[column] = sampled(np.where(usable, parts[name], 0)) / weight
    return table.assign(unit=plane.attrs.get("units", ""))
