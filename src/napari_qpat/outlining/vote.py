"""One region from the many masks that the model offers."""

import numpy as np
from scipy import ndimage

from .prompts import Prompt

_WHOLE_SAMPLE_WEIGHT = 0.05
"""For a lone click the first of each three masks is the whole sample, where an organ is meant."""
_ORGAN_SHARE = 0.1
"""A lone click's mask counts half if it covers this share of the image, and less if larger."""
_CONTRADICTION_WEIGHT = 0.05
"""For each point that a mask puts on the wrong side."""
_LEAST_OVERLAP = 0.4
"""Intersection over union. Masks that overlap less are of different things."""
_SURE_LOGIT = 4.0
_BORDER_LOGIT = -0.5
"""At 0 the model's masks are a little too small on these images."""
_POINT_SHARE = 0.01
"""Of the image's side: how far round itself a point decides, whatever the model says."""


def vote(logits: np.ndarray, scores: np.ndarray, prompt: Prompt) -> tuple[np.ndarray, float]:
    """The mean of the masks that agree with the best supported one; positive in the region.

    Also a confidence from 0 to 1: each picture's best score times its overlap with that mask.
    """
    masks = (logits[:, ::2, ::2] > 0).reshape(len(logits), -1).astype(np.float32)
    areas, shared = masks.sum(1), masks @ masks.T
    overlap = shared / (areas[:, None] + areas - shared + 1)
    rows, columns = prompt.pixels(logits.shape[1:])
    is_wrong = (logits[:, rows, columns] > _BORDER_LOGIT) != prompt.is_inside
    weights = np.sqrt(scores + 1e-6) * _CONTRADICTION_WEIGHT ** is_wrong.sum(1)
    if prompt.box is None:
        weights /= 1 + (areas / masks.shape[1] / _ORGAN_SHARE) ** 2
    if prompt.box is None and len(prompt.points) == 1:
        weights[::3] *= _WHOLE_SAMPLE_WEIGHT
    best = np.argmax(overlap @ weights)
    agreement = np.where(overlap[best] > _LEAST_OVERLAP, overlap[best], 0)
    agreement[best] = 1
    weights = weights * agreement**2
    mean = np.tensordot(weights / weights.sum(), logits.clip(-_SURE_LOGIT, _SURE_LOGIT), 1)
    return mean - _BORDER_LOGIT, float((scores * agreement).reshape(-1, 3).max(1).mean())


def region_from(evidence: np.ndarray, prompt: Prompt, shape: tuple[int, ...]) -> np.ndarray:
    """The region on the image's pixels. It obeys every point, and has no specks or holes."""
    zoom = np.divide(shape, evidence.shape)
    region = ndimage.zoom(evidence, zoom, order=1, mode="nearest", grid_mode=True) > 0
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    if prompt.box is not None:
        (top, left), (bottom, right) = prompt.box * shape
        region &= (top - 1 <= rows) & (rows <= bottom) & (left - 1 <= columns) & (columns <= right)
    pixels = prompt.pixels(shape)
    for row, column, is_inside in zip(*pixels, prompt.is_inside, strict=True):
        if region[row, column] != is_inside:
            region[np.hypot(rows - row, columns - column) <= _POINT_SHARE * max(shape)] = is_inside
    parts, _ = ndimage.label(region)
    kept = parts[pixels][prompt.is_inside]
    if prompt.box is not None:
        kept = np.append(kept, np.bincount(parts[region], minlength=1).argmax())
    region &= np.isin(parts, kept)
    gaps, _ = ndimage.label(np.pad(~region, 1, constant_values=True))
    open_gaps = [gaps[0, 0], *gaps[1:-1, 1:-1][pixels][~prompt.is_inside]]
    return region | ~np.isin(gaps[1:-1, 1:-1], open_gaps)
