"""What the training loop needs of a task. Each task is a module with these functions."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from ...simulation.sets import TrainingSet
from ..card import Card

Batch = dict[str, Tensor]


class Task(Protocol):
    """One kind of learning."""

    def describe(self, sets: list[TrainingSet]) -> dict[str, Any]:
        """The fields of a card that the data decide."""

    def sample_of(
        self, example: Any, card: Card, rng: np.random.Generator, held_out: bool
    ) -> Batch:
        """One example as tensors."""

    def loss(self, network: Any, batch: Batch, card: Card) -> tuple[Tensor, float]:
        """What is minimised, and an error to show."""

    def calibrated(self, network: Any, card: Card, batches: Iterable[Batch]) -> Card:
        """The card with scores and a calibration from held-out batches."""


def span(sets: list[TrainingSet], name: str) -> tuple[float, float] | None:
    """The least and the greatest of a number that the examples hold, if they do."""
    values = np.concatenate([one.column(name) for one in sets])
    values = values[np.isfinite(values)]
    return (float(f"{values.min():.3g}"), float(f"{values.max():.3g}")) if values.size else None
