"""Loading a model, ready to predict."""

from functools import lru_cache
from pathlib import Path

from ..io.checksums import file_checksum
from ..learning.card import model_path, read_card
from ..learning.storage import load_network
from ..runtime.device import choose_device
from ..runtime.limits import within_memory
from ..settings.absorption import InferSettings
from ..settings.base import default
from .model import Model


@within_memory("Loading the model")
def load_model(name: str | Path, device: str = default(InferSettings, "device")) -> Model:
    """Load a trained network. No code is run from its file.

    Parameters
    ----------
    name
        "ring" for µa from real ring and arc scanners, "disc" or "skin" for µa from simulations,
        or "visibility" for structure from a linear probe. Or a file: one from `train`, or a
        checkpoint of the EAPNet authors.
    device
        "auto", "cpu", "cuda" or "mps". "auto" takes a GPU if there is one.

    Returns
    -------
    Model
        Its `predict` makes the estimate, and its `card` says what it assumes.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> qpat.load_model("ring", device="cpu")
    Model('ring' on cpu: assumes a disc or body of µa 0.005–0.6/mm, lit all round, ...)
    """
    path = model_path(name)
    return _load(path.resolve(), file_checksum(path), choose_device(device))


@lru_cache(maxsize=4)
def _load(path: Path, checksum: str, device: str) -> Model:
    card = read_card(path)
    network = load_network(path, card).to(device).eval()
    return Model(path, network, card, checksum, device)
