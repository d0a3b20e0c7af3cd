"""Loading a model, ready to predict."""

from functools import lru_cache
from pathlib import Path

from ..io.checksums import file_checksum
from ..learning.architectures import ARCHITECTURES
from ..learning.card import model_path, read_card
from ..learning.storage import load_network
from ..runtime.device import choose_device
from ..runtime.limits import within_memory
from ..settings.absorption import InferSettings
from ..settings.base import default
from .model import Model


@within_memory("Loading the model")
def load_model(name: str | Path, device: str = default(InferSettings, "device")) -> Model:
    """Load a shipped model by name, a model file, or a checkpoint of the EAPNet authors.

    No code is run from the file.
    """
    path = model_path(name)
    return _cached(path.resolve(), file_checksum(path), choose_device(device))


@lru_cache(maxsize=4)
def _cached(path: Path, sha256: str, device: str) -> Model:
    card = read_card(path)
    network = load_network(path, card).to(device).eval()
    return ARCHITECTURES[card.architecture].model(path, network, card, sha256, device)
