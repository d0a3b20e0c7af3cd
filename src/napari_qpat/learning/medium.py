"""Finding the medium in an image: the sample, as against the water round it."""

import numpy as np
import torch
from scipy import ndimage

from ..core.errors import InputError
from .eapnet import EAPNet
from .view import FINDER_SHAPE, Window, overview_of, resized, turned, turned_back

_MARGIN = 0.3
"""The second look takes in this much round what the first one found."""


def find_medium(network: EAPNet, image: np.ndarray, device: str) -> np.ndarray:
    """The largest body in a finite image, without holes."""
    nonzero = image != 0
    mask = np.ones(image.shape, bool)
    for margin in (0, _MARGIN):
        window = Window.around(mask, FINDER_SHAPE, margin)
        # Beyond the image's edge the finder should see more water, not a step.
        whole = Window.around(np.ones_like(mask), FINDER_SHAPE)
        window = whole if window.rows >= whole.rows else window
        water = np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]))
        overview = overview_of(window.cut(image - water) + water).numpy()
        views = torch.from_numpy(np.stack([turned(overview, turn) for turn in range(8)]))
        logits = network.find(views.to(device)).cpu().numpy()
        mean = np.mean([turned_back(logit, turn) for turn, logit in enumerate(logits)], 0)
        theirs, own = window.overlap(image.shape)
        mask = np.zeros_like(mask)
        mask[theirs] = resized(mean, (window.rows, window.columns))[0].numpy()[own] > 0
        mask = _largest(mask)
    # A simulated image that is exactly zero round its medium gives the outline to the pixel.
    exact = ndimage.binary_fill_holes(nonzero)
    if (
        not exact.all()
        and np.sum(exact ^ mask) < 0.1 * mask.sum()
        and np.array_equal(exact, nonzero)
    ):
        return exact
    return mask


def _largest(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    if not count:
        raise InputError("No sample was found in the image; give a mask that marks the medium.")
    return ndimage.binary_fill_holes(parts == 1 + np.bincount(parts.ravel())[1:].argmax())
