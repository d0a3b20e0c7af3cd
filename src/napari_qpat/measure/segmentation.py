"""Regions from little input: a seed, some scribbles, or a drawn shape."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError, in_range
from ..runtime.limits import require_memory, within_memory

_SMOOTHING_PIXELS = 1.0
"""The standard deviation of the blur that keeps noise from breaking a region up."""
_SEED_PIXELS = 5
"""A seed and its four neighbours. A region that grows no further has no broad part."""
_ELLIPSE_CORNERS = 180
_COMPLETING_BYTES_PER_PIXEL = 120
"""Measured: the smoothed image, the labels and their borders, at each size."""


def _smoothed(plane: ArrayLike) -> np.ndarray:
    """A plane with less noise. Missing pixels stay missing, and do not darken their neighbours."""
    values = np.asarray(plane, float)
    known = np.isfinite(values)
    if values.ndim != 2:
        raise InputError("Regions are found in one plane; choose a frame and a wavelength first.")
    total = ndimage.gaussian_filter(np.where(known, values, 0), _SMOOTHING_PIXELS)
    weight = ndimage.gaussian_filter(known.astype(float), _SMOOTHING_PIXELS)
    return np.divide(total, weight, out=np.full(values.shape, np.nan), where=known)


def grow_region(plane: ArrayLike, seed: tuple[int, int], tolerance: float = 0.25) -> np.ndarray:
    """Find the pixels that are connected to a seed and have about its value.

    The image is smoothed a little first, and the specks that noise leaves are filled. It suits
    µa better than pressure, which fades across a tissue.

    Parameters
    ----------
    plane
        One ``(y, x)`` image, in any unit. NaN is never part of a region.
    seed
        The ``(row, column)`` of a pixel inside the tissue.
    tolerance
        How far a pixel may differ from the seed, as a share of the seed's value.

    Returns
    -------
    ndarray of bool
        True in the region.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = np.full((20, 40), 0.02)
    >>> mua[:, :10] = mua[:, 30:] = 0.2  # two organs alike
    >>> region = qpat.grow_region(mua, seed=(10, 4))
    >>> bool(region[:, :9].all()), bool(region[:, 10:].any())
    (True, False)
    """
    tolerance = in_range("tolerance", tolerance, 0, 100)
    seed = (seed[0], seed[1])  # a list would index two rows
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
    if np.count_nonzero(core) <= _SEED_PIXELS:  # a vessel of a pixel or two: follow all of it
        region = ndimage.binary_propagation(core, mask=alike)
    else:  # give back the rim that the erosion took
        region = ndimage.binary_dilation(core, iterations=2, mask=alike)
    return region | (ndimage.binary_closing(region, iterations=2) & np.isfinite(values))


@within_memory("Completing the labels", "crop the image")
def complete_labels(plane: ArrayLike, scribbles: ArrayLike) -> np.ndarray:
    """Give every pixel the label that a random walk from it most likely meets first.

    Walks seldom cross an edge in the image, so a stroke in each tissue is enough. With more than
    512 × 512 pixels to label, the regions are found on larger pixels and their borders refined.

    Parameters
    ----------
    plane
        One ``(y, x)`` image, in any unit.
    scribbles
        Whole numbers of the same shape: a tissue's label where it is known, and 0 elsewhere.
        Surroundings that are not NaN need a label of their own.

    Returns
    -------
    ndarray
        The labels, with the scribbles as they were. Pixels that are NaN, or cut off from every
        scribble by NaN, stay 0.

    References
    ----------
    Grady, IEEE Trans. Pattern Anal. Mach. Intell. 28, 1768, 2006.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = np.full((12, 12), 0.02)
    >>> mua[:, 6:] = 0.03
    >>> scribbles = np.zeros((12, 12), int)
    >>> scribbles[5, 1], scribbles[5, 10] = 1, 2
    >>> qpat.complete_labels(mua, scribbles)[0].tolist()
    [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2]
    """
    from .random_walker import BLOCKED, OPEN, random_walker

    needed = _COMPLETING_BYTES_PER_PIXEL * np.size(scribbles)
    require_memory(needed, "Completing the labels", "crop the image")
    values, scribbles = _smoothed(plane), np.asarray(scribbles)
    if scribbles.shape != values.shape:
        raise InputError(
            f"The scribbles have shape {scribbles.shape} and the image {values.shape}; paint them "
            "on this image."
        )
    known = np.isfinite(values)
    labels = np.unique(scribbles[known & (scribbles != 0)])
    if len(labels) < (2 if known.all() else 1):
        raise InputError(
            "There are too few scribbles; paint a stroke in each tissue, and one of another "
            "tissue in the surroundings if the image shows them."
        )
    seeds = np.where(known & (scribbles != 0), np.searchsorted(labels, scribbles) + 1, OPEN)
    seeds[~ndimage.binary_propagation(seeds > 0, mask=known)] = BLOCKED
    if len(labels) == 1:
        found = np.where(seeds == OPEN, 1, seeds)
    else:
        # Tissues differ by ratios, so dark ones get edges as clear as those of bright ones.
        level = np.median(abs(values[known])) or 1
        contrast = np.arcsinh(np.nan_to_num(values, nan=level) / level)
        found = random_walker(contrast, seeds.astype(np.int32))
    return np.where((scribbles == 0) & (found > 0), labels[np.maximum(found, 1) - 1], scribbles)


def with_region(labels: np.ndarray, region: np.ndarray, label: int) -> np.ndarray:
    """A plane of labels with a region laid over it. Where two overlap, the smaller one shows.

    So an organ and the body round it may be outlined in either order.
    """
    others, areas = np.unique(labels[labels != 0], return_counts=True)
    is_covered = region & ~np.isin(labels, others[areas < np.count_nonzero(region)])
    return np.where(is_covered, labels.dtype.type(label), labels)


def shape_region(corners: ArrayLike, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie in a polygon, or in the ellipse that four corners bound."""
    from skimage.draw import polygon2mask

    points = np.asarray(corners, float)
    if kind == "ellipse":
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)[:, None]
        first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        points = points.mean(0) + np.cos(angles) * first + np.sin(angles) * second
    return polygon2mask(shape, points)
