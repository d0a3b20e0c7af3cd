"""A photograph as ink: grey, evenly lit, bright where the specimen is and 0 elsewhere."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from ..data.resampling import interpolation_matrix
from ..errors import InputError

_BACKGROUND_MM = 2.0
"""Lighting changes over more than this, and veins are narrower."""
_BACKGROUND_SAMPLES = 9
"""The background is found from this many samples along that length, which is enough and quick."""
LEAST_SIDE = 16
"""Pixels, of a photograph or of the part that is searched."""
_PAPER_PERCENTILE = 70
"""Dark ink may cover this percentage of a neighbourhood, and paper is still found."""
_DARKEST_PAPER = 0.05
"""As a share of the brightest. Dividing by less would turn a black border's noise into ink."""


def extract_ink(photo: np.ndarray, spacing_mm: float) -> np.ndarray:
    """From a grey or colour picture, dark on light or the reverse, to values from 0 to 1."""
    grey = _as_grey(photo)
    step = int(np.clip(_BACKGROUND_MM / spacing_mm / _BACKGROUND_SAMPLES, 1, min(grey.shape) // 4))
    paper, ink_is_dark = _background(grey, step)
    if ink_is_dark:  # it takes a share of the light that falls on it
        ink = (paper - grey) / np.maximum(paper, _DARKEST_PAPER * paper.max() or 1)
    else:
        ink = grey - paper
    if not np.ptp(ink):
        return np.zeros_like(ink)
    stride = max(step // 8, 1)
    sample = ink[::stride, ::stride]
    threshold = threshold_otsu(sample)
    ink[ink < threshold / 3] = 0  # well under the threshold, so that faint veins stay
    return np.clip(ink / (np.percentile(sample[sample >= threshold], 99) or 1), 0, 1)


def _as_grey(photo: np.ndarray) -> np.ndarray:
    photo = np.nan_to_num(np.asarray(photo, np.float32), posinf=0, neginf=0)
    photo /= abs(photo).max(initial=0) or 1
    if photo.ndim == 3 and photo.shape[-1] in (3, 4):
        colours = photo[..., :3]
        # Of all mixtures of the channels, the one in which a sample of the pixels varies most.
        mixture = np.linalg.eigh(np.cov(colours[::7, ::7].reshape(-1, 3).T)).eigenvectors[:, -1]
        photo = colours @ (mixture * np.sign(mixture.sum() or 1)).astype(np.float32)
    if photo.ndim != 2 or min(photo.shape) < LEAST_SIDE:
        raise InputError(
            f"The photograph has shape {photo.shape}; give one grey or colour picture of "
            f"{LEAST_SIDE} pixels a side or more."
        )
    return photo


def _background(grey: np.ndarray, step: int) -> tuple[np.ndarray, bool]:
    """The picture without its specimen, from every `step`-th pixel, and whether that is dark."""
    samples = grey[step // 2 :: step, step // 2 :: step]
    detail = samples - ndimage.median_filter(samples, _BACKGROUND_SAMPLES)
    ink_is_dark = bool(np.mean(detail.astype(float) ** 3) < 0)  # the specimen is the rarer extreme
    percentile = _PAPER_PERCENTILE if ink_is_dark else 100 - _PAPER_PERCENTILE
    paper = ndimage.percentile_filter(samples, percentile, _BACKGROUND_SAMPLES)
    paper = ndimage.gaussian_filter(paper, 2)
    along_y = interpolation_matrix((np.arange(grey.shape[0]) - step // 2) / step, paper.shape[0])
    along_x = interpolation_matrix((np.arange(grey.shape[1]) - step // 2) / step, paper.shape[1])
    return along_y @ paper @ along_x.T, ink_is_dark
