"""Pooling an estimate over the tissues that it shows, for samples whose tissues are uniform.

A network judges each pixel from its surroundings, so it errs slowly across a tissue, most where
there is least light. The tissue's well lit part knows better.
"""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from ..measure.table import split_regions

_STEEPEST = 0.2
"""Per mm: log µa changes more slowly than this within a tissue."""
_NARROWEST_MM = 0.25
_PLAUSIBLE = 2.5
"""A pixel that is more standard deviations than this from its tissue keeps its own value."""


def pool_over_tissues(log_mua: np.ndarray, spread: np.ndarray, spacing: float) -> np.ndarray:
    """Log µa, NaN outside the medium, with each tissue at its weighted median."""
    medium = np.isfinite(log_mua)
    nearest = ndimage.distance_transform_edt(~medium, return_distances=False, return_indices=True)
    filled = log_mua[tuple(nearest)]
    slope = ndimage.gaussian_gradient_magnitude(filled, max(0.1 / spacing, 0.7)) / spacing
    cores = ndimage.binary_opening(
        medium & (slope < _STEEPEST), iterations=max(round(_NARROWEST_MM / spacing), 1)
    )
    markers, count = ndimage.label(cores)
    if not count:
        return log_mua
    medians = np.full(count + 1, np.nan, np.float32)
    for label, pixels in split_regions(markers):
        weights = spread.ravel()[pixels] ** -2.0
        medians[label] = np.quantile(
            filled.ravel()[pixels], 0.5, weights=weights, method="inverted_cdf"
        )
    uniform = medians[watershed(slope, markers, mask=medium)]
    return np.where(abs(uniform - log_mua) < _PLAUSIBLE * spread, uniform, log_mua)
