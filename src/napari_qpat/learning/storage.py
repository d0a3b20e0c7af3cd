"""Models and their networks, to and from files."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import nn

from ..errors import InputError
from ..io.reading import FileError, decoding
from ..io.writing import atomically
from .architectures import ARCHITECTURES
from .card import CHECKPOINT_SUFFIXES, Card


def new_network(card: Card) -> Any:
    """An untrained network of the card's architecture."""
    architecture = ARCHITECTURES.get(card.architecture)
    if architecture is None or architecture.task != card.task:
        raise InputError(
            f"There is no {card.task} network {card.architecture}; upgrade napari-qpat."
        )
    network: Any = architecture.build(card)
    return network.to(memory_format=torch.channels_last)


def load_tensors(path: Path) -> Any:
    """A file that torch saved, if it holds nothing but tensors and plain containers."""
    with decoding(path):
        try:
            return torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, UnpicklingError) as error:
            raise FileError(
                f"{path} is damaged, or holds objects that would have to be run as code; "
                "save its weights alone."
            ) from error


def _authors_weights(path: Path) -> dict[str, torch.Tensor]:
    stored = load_tensors(path)
    weights = {}
    for name, value in stored.get("state_dict", stored).items():
        name = name.removeprefix("module.")
        if not name.startswith("ca."):  # a channel attention, which their network never uses
            weights[name] = value
    return weights


def load_network(path: Path, card: Card) -> Any:
    """The network of a model file, or of one of the EAPNet authors' checkpoints."""
    with torch.random.fork_rng([]):  # initialising it must not disturb the caller's seed
        network = new_network(card)
    try:
        if path.suffix.lower() in CHECKPOINT_SUFFIXES:
            network.load_state_dict(_authors_weights(path))
        else:
            network.load_state_dict(load_file(path))
    except (RuntimeError, AttributeError) as error:
        raise InputError(
            f"The weights in {path} do not match a {card.architecture}; give another file."
        ) from error
    return network


def save_network(path: Path, network: nn.Module, card: Card) -> None:
    """Write a model file. Half precision halves its size and moves a result by under 0.1%."""
    weights = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    with atomically(path) as draft:
        # save_file would make the file private to its owner.
        draft.write_bytes(save(weights, {"card": card.header()}))
