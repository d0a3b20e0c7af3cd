"""Training the published EAPNet: whole images, and the paper's three losses."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulation.examples import Example
from ..card import Card
from .absorption import describe as describe
from .protocol import Batch


def sample_of(example: Example, card: Card, rng: np.random.Generator, held_out: bool) -> Batch:
    """An example as it is. `balance` weighs each tissue the same, and has a sum of 1."""
    labels = example.labels * example.mask
    sizes = np.bincount(labels.ravel())
    planes = {
        "image": example.pressure / example.pressure.max(),
        "medium": labels > 0,
        "mua": example.mua,
        "balance": ((labels > 0) / sizes[labels] / np.count_nonzero(sizes[1:])).astype(np.float32),
    }
    return {name: torch.from_numpy(plane)[None] for name, plane in planes.items()}


def _errors(network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """Absolute and relative errors, which are 0 outside the medium."""
    error = (network(batch["image"], batch["medium"])[0] - batch["mua"]) * batch["medium"]
    return error, error / batch["mua"].clamp(min=1e-4)


def loss(network: Any, batch: Batch, card: Card) -> tuple[Tensor, float]:
    """The balanced loss (the paper's equation 6), MSE or MSRE, and the tMRE."""
    error, relative = _errors(network, batch)
    evenly = batch["medium"] / batch["medium"].sum((2, 3), True)
    weights = batch["balance"] if card.loss == "balanced" else evenly
    total = (weights * (error if card.loss == "mse" else relative).square()).sum() / len(error)
    return total, (batch["balance"] * relative.abs()).sum().item() / len(error)


@torch.inference_mode()
def calibrated(network: Any, card: Card, batches: Iterable[Batch]) -> Card:
    """The held-out tMRE. As a normal error's std, it is also this network's uncertainty."""
    scores = torch.cat(
        [(b["balance"] * _errors(network, b)[1].abs()).sum((1, 2, 3)) for b in batches]
    )
    tmre = round(float(scores.mean()), 4)
    return card.model_copy(update={"calibration": (1.25 * tmre,) * 2, "scores": {"tmre": tmre}})
