"""Moving bare planes between grids of pixels, by linear interpolation."""

from functools import lru_cache

import numpy as np
from scipy import ndimage
from skimage.transform import downscale_local_mean

_WHOLE_FACTOR_SLACK = 0.1
"""A ratio of pixel sizes this far below a whole number counts as that number."""


def interpolation_matrix(positions: np.ndarray, count: int) -> np.ndarray:
    """The matrix that interpolates `count` samples at `positions`, which are fractional indices.

    Beyond the ends it gives the end's value. One such product along each axis enlarges a plane
    over twice as fast as `scipy.ndimage.zoom`, and the transposes give the exact adjoint.
    """
    positions = np.clip(positions, 0, count - 1)
    return np.maximum(1 - abs(positions[:, None] - np.arange(count)), 0).astype(np.float32)


@lru_cache(maxsize=16)
def _enlarging_matrix(pixels: int, cells: int, factor: int) -> np.ndarray:
    return interpolation_matrix((np.arange(pixels) + 0.5) / factor - 0.5, cells)


def enlarged(cells: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate cells of `factor` pixels a side to an image, which the last may overhang."""
    along_y = _enlarging_matrix(shape[0], cells.shape[0], factor)
    along_x = _enlarging_matrix(shape[1], cells.shape[1], factor)
    return along_y @ cells @ along_x.T


def whole_factor(ratio: float) -> int:
    """How many pixels a side to average, for a grid whose pixels are `ratio` times as large."""
    return max(int(ratio + _WHOLE_FACTOR_SLACK), 1)


def scaling_matrix(factor: float) -> np.ndarray:
    """From the ``(row, column, 1)`` of coarse pixels to that of pixels `factor` times as small."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def warp_antialiased(
    plane: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], outside: str = "constant"
) -> np.ndarray:
    """`plane` on a grid of `shape`, whose ``(row, column, 1)`` the matrix takes to its own.

    Where the new pixels are larger, the old ones are averaged first. `outside` is scipy's `mode`.
    """
    factor = whole_factor(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))
    if factor > 1:
        plane = downscale_local_mean(plane, factor)
        matrix = scaling_matrix(1 / factor) @ matrix
    return ndimage.affine_transform(plane, matrix, output_shape=shape, order=1, mode=outside)
