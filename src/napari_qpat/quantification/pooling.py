"""Pooling an estimate over the tissues that it shows, for samples whose tissues are uniform.

A network estimates each pixel from its surroundings, so it errs slowly across a tissue, most where
there is least light. The tissue's well lit part knows better.
"""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from ..measure.table import split_regions

_STEEPEST = 0.2
"""Per mm: log µa changes more slowly than this within a tissue."""
_NARROWEST_MM = 0.25
"""A flat region that is no more than twice this wide is not taken for a tissue."""
_SMOOTHING_MM, _LEAST_SMOOTHING_PIXELS = 0.1, 0.7
"""Of log µa, before its slope is taken. Empirical."""
_PLAUSIBLE = 2.5
"""A pixel that is more standard deviations than this from its tissue keeps its own value."""


def pool_over_tissues(log_mua: np.ndarray, std: np.ndarray, spacing: float) -> np.ndarray:
    """Log µa, NaN outside the sample, with each tissue at its weighted median."""
    inside = np.isfinite(log_mua)
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    filled = log_mua[tuple(nearest)]
    smoothing = max(_SMOOTHING_MM / spacing, _LEAST_SMOOTHING_PIXELS)
    slope = ndimage.gaussian_gradient_magnitude(filled, smoothing) / spacing
    cores = ndimage.binary_opening(
        inside & (slope < _STEEPEST), iterations=max(round(_NARROWEST_MM / spacing), 1)
    )
    markers, count = ndimage.label(cores)
    if not count:
        return log_mua
    medians = np.full(count + 1, np.nan, np.float32)
    for label, pixels in split_regions(markers):
        weights = std.ravel()[pixels] ** -2.0
        medians[label] = np.quantile(
            filled.ravel()[pixels], 0.5, weights=weights, method="inverted_cdf"
        )
    uniform = medians[watershed(slope, markers, mask=inside)]
    return np.where(abs(uniform - log_mua) < _PLAUSIBLE * std, uniform, log_mua)
