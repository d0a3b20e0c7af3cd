"""A model's file: its weights and the card that says what they are for.

The file is safetensors, and the card is JSON in its header, so loading runs no code from it.
"""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError, safe_open

from ..errors import InputError
from ..io.reading import existing, reading
from ..io.versions import require_version

VERSION = 1
SHIPPED = Path(__file__).with_name("weights")
SUFFIX = ".safetensors"
CHECKPOINT_SUFFIXES = (".ckpt", ".pth", ".pt")
"""The EAPNet authors' files, which hold weights and no card."""
Range = tuple[float, float]
Side = Annotated[int, Field(ge=16, le=1024)]


class Card(BaseModel):
    """What a model is, what it assumes, and how it was made."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = VERSION
    architecture: str = "eapnet"
    """A key of `architectures.ARCHITECTURES`."""
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(
        (32, 64, 96, 128), max_length=6
    )
    input_quantity: str = "pressure"
    output_quantity: Literal["absorption", "structure"] = "absorption"
    assumes: str
    simulated_only: bool = False
    """Whether its assumptions hold in simulations alone."""
    seen_measured_data: bool = False
    pixel_mm: Range | None = None
    """The range in training, as are the other pairs of numbers."""

    view_shape: tuple[Side, Side] = (128, 128)
    """The rows and columns that EAPNet's medium is resampled to, whatever its pixel size."""
    noise_floor: float = Field(0.01, gt=0)
    """Below this share of the image's mean, values are taken to be noise."""
    lit_from_top: bool = False
    medium_mm: Range | None = None
    musp: Range = (1.0, 1.0)
    beam_width_mm: Range | None = None
    """None for light that stays in the plane."""
    physics_refines: bool = False
    """Whether an ideal image is handed on to the physical inversion."""
    attention: Literal["softmax", "sigmoid", "none", "none, and a linear predictor"] = "softmax"
    loss: str = "default"

    probe: dict[str, float] = {}
    depth_mm: Range | None = None
    """Of the images' centres."""
    image_pixels: int = 256

    calibration: tuple[float, float] = (1.0, 1.0)
    """Turn the network's expected errors into standard deviations."""
    strangeness: tuple[float, ...] = Field((), repr=False)
    """See `familiarity`."""
    scores: dict[str, float] = {}
    """On examples that were held out of training."""
    scores_before: dict[str, float] = {}
    """Those of the model that training started from, on the same examples."""
    made_by: tuple[str, ...] = ()
    """The commands, in order."""
    package_version: str = ""

    @property
    def reach_mm(self) -> Range | None:
        """The depths of pixels in training, which reach half an image beyond its centre."""
        if not (self.depth_mm and self.pixel_mm and self.image_pixels):
            return None
        half = self.image_pixels * self.pixel_mm[1] / 2
        return max(self.depth_mm[0] - half, 0), self.depth_mm[1] + half

    def progress(self) -> dict[str, str]:
        """Each held-out score in words, with what it was before training."""
        before = {name: f"{value:g} before, " for name, value in self.scores_before.items()}
        return {
            f"Held-out {name}": f"{before.get(name, '')}{value:g} now"
            for name, value in self.scores.items()
        }

    @property
    def symmetries(self) -> int:
        """How many of `view.turned`'s symmetries leave the problem the same."""
        return 2 if self.lit_from_top or self.output_quantity == "structure" else 8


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
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        return Card(
            architecture="paper-eapnet",
            widths=(32, 64, 128, 256),
            assumes="the layout, light and pixel size that this checkpoint was trained on",
            calibration=(0, 0),
        )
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
