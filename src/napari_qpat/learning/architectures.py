"""The table of networks, and the presets that train them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import nn

from ..quantification.model import Model
from ..quantification.network import AbsorptionModel
from ..quantification.published import PublishedModel
from ..quantification.structure import StructureModel
from .card import Card
from .networks.eapnet import EAPNet
from .networks.published import PaperEAPNet, PaperUNet
from .networks.visibility import VisibilityNet
from .tasks import absorption, published, structure
from .tasks.protocol import Task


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
    """A network, what it learns and how, and the class that puts it to use."""

    build: Callable[[Card], nn.Module]
    estimates: Literal["absorption", "structure"]
    task: Task
    model: Callable[..., Model]
    schedule: Schedule
    presets: dict[str, dict[str, Any]]
    """The fields of a new card, by the name that `TrainSettings.preset` knows them by."""


_PAPER = {"widths": (32, 64, 128, 256), "loss": "balanced"}
ARCHITECTURES = {
    "eapnet": Architecture(
        lambda card: EAPNet(card.widths),
        "absorption",
        absorption,
        AbsorptionModel,
        Schedule(12, 3e-3, 8000),
        {"default": {}},
    ),
    "visibility": Architecture(
        lambda card: VisibilityNet(card.widths),
        "structure",
        structure,
        StructureModel,
        Schedule(8, 4e-3, 12_000),
        {"default": {"widths": (32, 48, 80, 112)}},
    ),
    "paper-eapnet": Architecture(
        lambda card: PaperEAPNet(card.widths, card.attention),
        "absorption",
        published,
        PublishedModel,
        Schedule(32, 1e-4, plain_adam=True),
        {
            "paper": _PAPER,
            "paper-sigmoid": _PAPER | {"attention": "sigmoid"},
            "paper-no-attention": _PAPER | {"attention": "none"},
            "paper-unet": _PAPER | {"attention": "none, and a linear predictor"},
        },
    ),
    "paper-unet": Architecture(
        lambda card: PaperUNet(card.widths),
        "structure",
        structure,
        StructureModel,
        Schedule(8, 5e-4, patience=5, plain_adam=True),
        {"paper": {"widths": (64, 128, 256, 512, 1024), "loss": "mse"}},
    ),
}


def presets_for(estimates: str) -> dict[str, dict[str, Any]]:
    """The fields of a new card for absorption or for structure, by preset."""
    return {
        preset: {"architecture": name, "output_quantity": estimates} | fields
        for name, one in ARCHITECTURES.items()
        if one.estimates == estimates
        for preset, fields in one.presets.items()
    }


def fine_tuning(schedule: Schedule) -> Schedule:
    """A trained network needs fewer, smaller steps, and a few pairs soon overfit it."""
    return replace(schedule, steps=1000, learning_rate=schedule.learning_rate / 5, patience=5)
