"""A photograph as ink: grey, evenly lit, bright where the specimen is and 0 elsewhere."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.transform import downscale_local_mean

from ..errors import InputError

_BACKGROUND_MM = 2.0
"""Lighting changes over more than this, and veins are narrower."""
_CELLS = 9


def extract_ink(photo: np.ndarray, spacing_mm: float) -> np.ndarray:
    """From a grey or colour picture, dark on light or the reverse, to values from 0 to 1."""
    photo = np.nan_to_num(np.asarray(photo, np.float32), posinf=0, neginf=0)
    photo /= abs(photo).max(initial=0) or 1
    if photo.ndim == 3 and photo.shape[-1] in (3, 4):
        colours = photo[..., :3]
        # Of all mixtures of the channels, the one in which the picture varies most.
        mixture = np.linalg.eigh(np.cov(colours[::7, ::7].reshape(-1, 3).T))[1][:, -1]
        photo = colours @ (mixture * np.sign(mixture.sum() or 1)).astype(np.float32)
    if photo.ndim != 2 or min(photo.shape) < 16:
        raise InputError(
            f"The photograph has shape {photo.shape}; give one grey or colour picture."
        )
    step = int(np.clip(_BACKGROUND_MM / spacing_mm / _CELLS, 1, min(photo.shape) // 4))
    small = photo[step // 2 :: step, step // 2 :: step]
    detail = small - ndimage.median_filter(small, _CELLS)
    dark = np.mean(detail.astype(float) ** 3) < 0  # the specimen is the rarer extreme
    paper = ndimage.gaussian_filter(ndimage.percentile_filter(small, 70 if dark else 30, _CELLS), 2)
    rows, columns = (
        _stretch(*counts, step) for counts in zip(photo.shape, small.shape, strict=True)
    )
    paper = rows @ paper @ columns.T
    # Ink takes a share of the light that falls on it.
    ink = (paper - photo) / np.maximum(paper, 0.05 * paper.max() or 1) if dark else photo - paper
    if not np.ptp(ink):
        return np.zeros_like(ink)
    sample = ink[:: max(step // 8, 1), :: max(step // 8, 1)]
    cut = threshold_otsu(sample)
    ink[ink < cut / 3] = 0
    return np.clip(ink / (np.percentile(sample[sample >= cut], 99) or 1), 0, 1)


def _stretch(fine: int, coarse: int, step: int) -> np.ndarray:
    place = np.clip((np.arange(fine) - step // 2) / step, 0, coarse - 1)
    return np.maximum(1 - abs(place[:, None] - np.arange(coarse)), 0).astype(np.float32)


def resampled(
    ink: np.ndarray, to_ink: np.ndarray, shape: tuple[int, ...], outside: str = "constant"
) -> np.ndarray:
    """`ink` on another grid, whose (row, column, 1) the matrix takes to its own. It averages."""
    factor = max(int(np.sqrt(abs(np.linalg.det(to_ink[:2, :2]))) + 0.1), 1)
    if factor > 1:
        ink = downscale_local_mean(ink, factor)
        to_ink = np.diag([1 / factor, 1 / factor, 1]) @ to_ink
        to_ink[:2, 2] -= (factor - 1) / (2 * factor)
    return ndimage.affine_transform(ink, to_ink, output_shape=shape, order=1, mode=outside)
