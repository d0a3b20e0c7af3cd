"""Whether an image is anything like those that a model was trained on."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .card import Card

_MARGIN = 0.5
"""How far, as a share of its range in training, a trait may lie outside that range."""


def traits(channels: Tensor, log_scale: Tensor, forecast: Tensor) -> Tensor:
    """A few numbers for each view, which are cheap and which simulations and scanners share.

    They are the share of its contrast that lies in single pixels, that contrast, how its
    brightness goes with depth, its inferred scale, and its forecast error.
    """
    medium, image = channels[:, :1], channels[:, 2:3]

    def mean(values: Tensor) -> Tensor:
        return (values * medium).sum((1, 2, 3)) / medium.sum((1, 2, 3))

    total, weight = (F.avg_pool2d(values, 3, 1, 1) for values in (image * medium, medium))
    centred = image - mean(image)[:, None, None, None]
    spread = mean(centred**2) + 1e-6
    grain = mean((image - total / weight.clamp(min=1e-3)) ** 2) / spread
    depth = channels[:, 4:5] - mean(channels[:, 4:5])[:, None, None, None]
    deep_is_bright = mean(centred * depth) / (spread * mean(depth**2) + 1e-9).sqrt()
    return torch.stack([grain, spread.log(), deep_is_bright, log_scale, forecast], 1).float()


def is_familiar(found: np.ndarray, card: Card) -> bool:
    """Whether each trait lies in or near its range in training."""
    if not card.usual:
        return True
    low, high = np.array(card.usual)
    return bool(np.all(abs(found - (low + high) / 2) <= (0.5 + _MARGIN) * (high - low)))
