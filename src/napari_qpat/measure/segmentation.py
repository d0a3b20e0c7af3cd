"""Regions from little input: a seed, some scribbles, or a drawn shape."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError

_SMOOTHING_PIXELS = 1.0
_EDGE_STIFFNESS = 5000
"""The random walker's beta: how hard it is for a label to cross a step in the image."""


def _smoothed(plane: ArrayLike) -> np.ndarray:
    """A plane with less noise. Missing pixels stay missing, and do not darken their neighbours."""
    values = np.asarray(plane, float)
    known = np.isfinite(values)
    total, weight = (
        ndimage.gaussian_filter(one, _SMOOTHING_PIXELS)
        for one in (np.where(known, values, 0), known.astype(float))
    )
    return np.divide(total, weight, out=np.full(values.shape, np.nan), where=known)


def grow_region(plane: ArrayLike, seed: tuple[int, int], tolerance: float = 0.25) -> np.ndarray:
    """The pixels connected to a ``(row, column)`` that differ from it by at most this share.

    The image is smoothed a little first, and the specks that noise leaves are filled.
    """
    values = _smoothed(plane)
    inside = all(0 <= index < size for index, size in zip(seed, values.shape, strict=True))
    if not inside or np.isnan(values[seed]):
        raise InputError("There is no value under the seed; click inside the tissue.")
    allowed = tolerance * abs(values[seed])
    alike = abs(values - values[seed]) <= allowed
    # On its way to a darker or brighter neighbour an edge passes through the seed's own value.
    # That thin band would carry the region round other tissues, so only broad parts connect.
    broad = ndimage.binary_erosion(alike, border_value=1)
    start = np.zeros_like(alike)
    start[seed] = True
    core = ndimage.binary_propagation(ndimage.binary_dilation(start, mask=alike), mask=broad)
    thin = (
        np.count_nonzero(core) <= 5
    )  # a vessel of a pixel or two has no broad part: follow it all
    region = ndimage.binary_dilation(core, iterations=0 if thin else 2, mask=alike)
    return region | (ndimage.binary_closing(region, iterations=2) & np.isfinite(values))


def complete_labels(plane: ArrayLike, scribbles: ArrayLike) -> np.ndarray:
    """Give every pixel the label that a random walk from it most likely meets first.

    Walks seldom cross an edge in the image (Grady, IEEE TPAMI 28, 1768, 2006). Pixels that are
    NaN, or cut off from every scribble by NaN, get no label. The scribbles stay as they are.
    """
    from skimage.segmentation import random_walker

    values, scribbles = _smoothed(plane), np.asarray(scribbles)
    known = np.isfinite(values)
    names = np.unique(scribbles[known & (scribbles != 0)])
    if len(names) < (2 if known.all() else 1):
        raise InputError(
            "There are too few scribbles; paint a stroke in each tissue, and one of another "
            "tissue in the surroundings if the image shows them."
        )
    seeds = np.where(known & (scribbles != 0), np.searchsorted(names, scribbles) + 1, 0)
    seeds[~ndimage.binary_propagation(seeds > 0, mask=known)] = -1
    if len(names) == 1 or seeds.all():
        found = np.where(seeds == 0, 1, seeds)
    else:
        # Tissues differ by ratios, so dark ones get edges as clear as those of bright ones.
        level = np.median(abs(values[known])) or 1
        contrast = np.arcsinh(np.nan_to_num(values, nan=level) / level)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The probability range")  # rounding, at stiff edges
            found = random_walker(contrast, seeds, beta=_EDGE_STIFFNESS, mode="bf")
    return np.where((scribbles == 0) & (found > 0), names[np.maximum(found, 1) - 1], scribbles)


def shape_region(corners: ArrayLike, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie in a polygon, or in the ellipse that four corners bound."""
    from skimage.draw import polygon2mask

    points = np.asarray(corners, float)
    if kind == "ellipse":
        angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)[:, None]
        first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        points = points.mean(0) + np.cos(angles) * first + np.sin(angles) * second
    return polygon2mask(shape, points)
