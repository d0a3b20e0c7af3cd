"""Networks to and from model files."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ..core.errors import InputError
from ..io.writing import atomically
from .card import Card
from .eapnet import EAPNet


def new_network(card: Card) -> EAPNet:
    """An untrained network of the card's architecture."""
    return EAPNet(card.widths).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_network(path: Path, card: Card) -> EAPNet:
    """The network of a model file."""
    with torch.random.fork_rng([]):  # initialising it must not disturb the caller's seed
        network = new_network(card)
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not match its card; train it again.") from error
    return network


def save_network(path: Path, network: EAPNet, card: Card) -> None:
    """Write a model file. Half precision halves its size and moves µa by under 0.1%."""
    weights = {
        name: value.cpu().half().contiguous() for name, value in network.state_dict().items()
    }
    with atomically(path) as draft:
        save_file(weights, draft, {"card": card.model_dump_json()})
