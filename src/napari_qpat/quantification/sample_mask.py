"""Finding the medium in an image: the sample, as against the water round it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from ..data.images import plane_indices
from ..data.overlays import align_to
from ..data.stacks import Plane, evenly_sampled, group_by_position, read_plane
from ..errors import InputError
from ..learning.card import Card
from ..learning.networks.eapnet import EAPNet
from ..learning.view import FINDER_SHAPE, Window, prepare_overview, resized, turned, turned_back

_MARGIN = 0.3
"""The second look takes in this much round what the first one found."""


def sample_masks(
    image: xr.DataArray, mask: ArrayLike | None, network: EAPNet, card: Card, device: str
) -> Callable[[Plane], np.ndarray]:
    """A function from a plane to its medium, as given or found.

    All images at one position share one; without positions, those of a frame do.
    """
    if mask is not None or card.lit_from_top:
        given = align_to(np.ones(image.shape[-2:]) if mask is None else mask, image, "mask")
        return lambda plane: given[plane] != 0
    places = group_by_position(image, plane_indices(image))
    place_of = {plane: number for number, place in enumerate(places) for plane in place}

    @lru_cache(maxsize=16)
    def found(number: int) -> np.ndarray:
        images = (
            np.nan_to_num(read_plane(image, plane)) for plane in evenly_sampled(places[number])
        )
        total = np.sum([values / (abs(values).max() or 1) for values in images], 0)
        return find_sample_mask(network, total, device) if total.any() else total != 0

    return lambda plane: found(place_of[plane])


def find_sample_mask(network: EAPNet, image: np.ndarray, device: str) -> np.ndarray:
    """The largest body in a finite image, without holes."""
    nonzero = image != 0
    mask = np.ones(image.shape, bool)
    whole = Window.around(mask, FINDER_SHAPE)
    # Beyond the image's edge the finder should see more water, not a step.
    water = np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]))
    for margin in (0, _MARGIN):
        window = Window.around(mask, FINDER_SHAPE, margin)
        window = whole if window.rows >= whole.rows else window
        overview = prepare_overview(window.cut(image - water) + water).numpy()
        views = torch.from_numpy(np.stack([turned(overview, turn) for turn in range(8)]))
        logits = network.find(views.to(device)).cpu()
        mean = torch.stack([turned_back(logit, turn) for turn, logit in enumerate(logits)]).mean(0)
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
