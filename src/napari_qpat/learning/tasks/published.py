"""Training the published EAPNet: whole images, and the paper's three losses."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulation.examples import Example
from ...simulation.sets import TrainingSet
from ..card import PublishedCard
from .optics import describe_optics
from .protocol import Batch, rounded_scores

_LEAST_MUA = 1e-4
"""In 1/mm. It keeps the relative error finite outside the sample."""
_STD_PER_MEAN_ERROR = 1.25
"""√(π/2): a normal error's standard deviation over its mean size."""


def describe(sets: list[TrainingSet]) -> dict[str, Any]:
    """The fields of a card that the data decide."""
    return describe_optics(sets)


def prepare_example(
    example: Example, card: PublishedCard, rng: np.random.Generator, held_out: bool
) -> Batch:
    """An example as it is. `balance` weighs each tissue the same, and has a sum of 1."""
    labels = example.labels * example.mask
    sizes = np.bincount(labels.ravel())
    planes = {
        "image": example.pressure / example.pressure.max(),
        "sample_mask": labels > 0,
        "mua": example.mua,
        "balance": ((labels > 0) / sizes[labels] / np.count_nonzero(sizes[1:])).astype(np.float32),
    }
    return {name: torch.from_numpy(plane)[None] for name, plane in planes.items()}


def _errors(network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """Absolute and relative errors, which are 0 outside the sample."""
    mua, _attention = network(batch["image"], batch["sample_mask"])
    error = (mua - batch["mua"]) * batch["sample_mask"]
    return error, error / batch["mua"].clamp(min=_LEAST_MUA)


def loss(network: Any, batch: Batch, card: PublishedCard) -> tuple[Tensor, float]:
    """The balanced loss (the paper's equation 6), MSE or MSRE, and the tMRE."""
    absolute, relative = _errors(network, batch)
    if card.loss == "balanced":
        weights = batch["balance"]
    else:
        weights = batch["sample_mask"] / batch["sample_mask"].sum((2, 3), keepdim=True)
    error = absolute if card.loss == "mse" else relative
    tmre = (batch["balance"] * relative.abs()).sum().item() / len(error)
    return (weights * error.square()).sum() / len(error), tmre


@torch.inference_mode()
def score(network: Any, card: PublishedCard, batches: Iterable[Batch]) -> PublishedCard:
    """The held-out tMRE. As a normal error's std, it is also this network's uncertainty."""
    per_image = []
    for batch in batches:
        _, relative = _errors(network, batch)
        per_image.append((batch["balance"] * relative.abs()).sum((1, 2, 3)))
    scores = rounded_scores(tmre=torch.cat(per_image).mean())
    relative_std = _STD_PER_MEAN_ERROR * scores["tmre"]
    return card.model_copy(update={"relative_std": relative_std, "scores": scores})
