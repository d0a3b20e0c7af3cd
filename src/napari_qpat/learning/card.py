"""A model's file: its weights and the card that says what they are for.

The file is safetensors, and the card is JSON in its header, so loading runs no code from it.
"""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError, safe_open

from ..core.errors import InputError
from ..io.reading import existing, reading
from ..io.versions import require_version

VERSION = 1
SHIPPED = Path(__file__).with_name("weights")
SUFFIX = ".safetensors"


class Card(BaseModel):
    """What a model is, what it assumes, and how it was made."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = VERSION
    architecture: Literal["eapnet"] = "eapnet"
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(
        (32, 64, 96, 128), max_length=6
    )
    view_shape: tuple[
        Annotated[int, Field(ge=16, le=1024)], Annotated[int, Field(ge=16, le=1024)]
    ] = (128, 128)
    """The rows and columns that the medium is resampled to, whatever its pixel size."""
    input_quantity: str = "pressure"
    noise_floor: float = Field(gt=0)
    assumes: str
    simulated_only: bool
    medium_mm: tuple[float, float]
    """The range of the medium's width in training."""
    pixel_mm: tuple[float, float]
    """The range of pixel sizes in training."""
    calibration: tuple[float, float] = (1.0, 1.0)
    """Turn the network's two expected errors into standard deviations."""
    scores: dict[str, float] = {}
    """On simulations that were held out of training."""
    made_by: tuple[str, ...] = ()
    """The commands, in order."""
    package_version: str = ""


def shipped_models() -> list[str]:
    """The names of the models inside the package."""
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


def model_path(name: str | Path) -> Path:
    """The file of a shipped model's name, or of a path."""
    if str(name) in shipped_models():
        return SHIPPED / f"{name}{SUFFIX}"
    if not Path(name).expanduser().is_file():
        raise InputError(
            f"{name} is neither a model file nor a shipped model; use one of "
            f"{', '.join(shipped_models())}, or a file from qpat train."
        )
    return existing(name)


def read_card(path: Path) -> Card:
    """The card of a model file, without its weights."""
    with reading(path):
        try:
            with safe_open(path, "numpy") as file:
                card = json.loads((file.metadata() or {})["card"])
        except (SafetensorError, KeyError) as error:
            raise InputError(
                f"{path} is not a whole model file; give a {SUFFIX} file from qpat train."
            ) from error
        require_version(path, card["format_version"], VERSION)
        return Card.model_validate(card)


def checksum(path: Path) -> str:
    """The SHA-256 of a file, which results record."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
