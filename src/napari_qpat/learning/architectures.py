"""The table of networks, and the presets that train them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import nn

from . import absorption_task, published_task, structure_task
from .card import Card
from .eapnet import EAPNet
from .published import PaperEAPNet, PaperUNet
from .task import Task
from .visibility import VisibilityNet


@dataclass(frozen=True)
class Schedule:
    """How a network is trained unless the user says otherwise."""

    batch_size: int
    learning_rate: float
    steps: int | None = None
    epochs: int = 100
    """Counts only without `steps`."""
    patience: int | None = None
    plain_adam: bool = False
    """Adam at a constant rate, as published; else Muon, with a rate that rises and falls."""


@dataclass(frozen=True)
class Architecture:
    """A network, what it learns, and how."""

    build: Callable[[Card], nn.Module]
    task: Task
    schedule: Schedule
    card: dict[str, Any] = field(default_factory=dict)


ARCHITECTURES = {
    "eapnet": Architecture(
        lambda card: EAPNet(card.widths), absorption_task, Schedule(12, 3e-3, 8000)
    ),
    "visibility": Architecture(
        lambda card: VisibilityNet(card.widths),
        structure_task,
        Schedule(12, 3e-3, 12_000),
        {"widths": (32, 48, 64, 96)},
    ),
    "paper-eapnet": Architecture(
        lambda card: PaperEAPNet(card.widths, card.attention),
        published_task,
        Schedule(32, 1e-4, plain_adam=True),
        {"widths": (32, 64, 128, 256), "loss": "balanced"},
    ),
    "paper-unet": Architecture(
        lambda card: PaperUNet(card.widths),
        structure_task,
        Schedule(8, 5e-4, patience=5, plain_adam=True),
        {"widths": (64, 128, 256, 512, 1024), "loss": "mse"},
    ),
}

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("absorption", "default"): {"architecture": "eapnet"},
    ("absorption", "paper"): {"architecture": "paper-eapnet"},
    ("absorption", "paper-sigmoid"): {"architecture": "paper-eapnet", "attention": "sigmoid"},
    ("absorption", "paper-no-attention"): {"architecture": "paper-eapnet", "attention": "none"},
    ("absorption", "paper-unet"): {
        "architecture": "paper-eapnet",
        "attention": "none, and a linear predictor",
    },
    ("structure", "default"): {"architecture": "visibility"},
    ("structure", "paper"): {"architecture": "paper-unet"},
}
"""The fields of a card, by what is estimated and by the preset's name."""


def fine_tuning(schedule: Schedule) -> Schedule:
    """A trained network needs fewer, smaller steps, and a few pairs soon overfit it."""
    return replace(schedule, steps=1000, learning_rate=schedule.learning_rate / 5, patience=5)
