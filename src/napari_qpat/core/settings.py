"""The settings of each step, shared by Python, the panels and the command line.

Each default stands here and nowhere else. A field's description is its help text and tooltip.
This module imports nothing heavy, so that ``qpat --help`` is quick.
"""

import re
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from .errors import InputError

Output = Literal["pressure", "modulated", "envelope"]
Kind = Literal["disc", "ring"]


class Settings(BaseModel):
    """Frozen, checked values. A bad one raises `InputError`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(" ".join(map(self._explain, error.errors()))) from None

    def flags(self, exclude: set[str] | None = None) -> str:
        """The options of `qpat` that give these values."""
        values = self.model_dump(exclude=exclude, exclude_none=True)
        return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in values.items())

    @classmethod
    def _explain(cls, fault: Any) -> str:
        if fault["type"] == "value_error":
            return ": ".join(map(str, [*fault["loc"][:1], fault["ctx"]["error"]]))
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            nearest = get_close_matches(name, cls.model_fields, 1) or list(cls.model_fields)
            return f"{name} is not a setting of this step; use {' or '.join(nearest)}."
        if fault["type"] == "missing":
            return f"{name} is missing; give it."
        return f"{name} is {fault['input']!r}: {fault['msg'].replace('Input', 'it', 1)}."


def whole_numbers(text: str) -> tuple[int, ...]:
    """The numbers in a list such as ``0, 7-9``. A range includes both ends."""
    numbers: list[int] = []
    for part in re.findall(r"[^,;\s]+", re.sub(r"\s*[-–]\s*", "-", text)):
        ends = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", part)
        if not ends or int(ends[2] or ends[1]) < int(ends[1]):
            raise InputError(f"{part!r} is neither a number nor a rising range; write 0, 7-9.")
        numbers += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return tuple(numbers)


def default(settings: type[Settings], name: str) -> Any:
    """The default of one setting, for a function that names it as an argument."""
    return settings.model_fields[name].default


class SignalSettings(Settings):
    """How signals are prepared, for any method of reconstruction."""

    correct_energy: bool = True
    """Divide by each pulse's energy, where the scan holds it."""
    correct_water: bool = True
    """Divide by the bath's transmission, where the scan holds it."""
    low_mhz: float | None = Field(None, gt=0)
    """Suppress frequencies below this."""
    high_mhz: float | None = Field(None, gt=0)
    """Suppress frequencies above this."""
    excluded: tuple[int, ...] = ()
    """Channels to leave out, counted from 0."""
    average: int = Field(1, ge=1)
    """Average up to this many consecutive frames, never across positions."""

    @field_validator("excluded", mode="before")
    @classmethod
    def _channels(cls, value: Any) -> Any:
        return whole_numbers(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _band_is_open(self) -> Self:
        if self.low_mhz and self.high_mhz and self.low_mhz >= self.high_mhz:
            raise ValueError("low_mhz is not below high_mhz, so nothing would pass; swap them.")
        return self


class RaySettings(SignalSettings):
    """For methods that follow the sound from each pixel to each element."""

    sample_speed: float | None = Field(None, ge=300, le=7000)
    """Speed of sound inside the outline, in m/s. The scan's own speed holds outside it."""
    outline_mm: tuple[tuple[float, float], ...] = ()
    """The sample's outline, as the (x, y) corners of a polygon."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""

    @model_validator(mode="after")
    def _speed_has_outline(self) -> Self:
        if (self.sample_speed or self.outline_mm) and not (
            self.sample_speed and len(self.outline_mm) >= 3
        ):
            raise ValueError(
                "Two speeds need both sample_speed and an outline of at least three corners; "
                "give both or neither."
            )
        return self


class ApertureSettings(RaySettings):
    """For methods that sum over the elements."""

    acceptance_deg: float | None = Field(None, gt=0, le=180)
    """Ignore sound that meets an element further than this from its normal."""
    apodisation: Literal["none", "hann", "hamming"] = "none"
    """Taper the elements' weights toward the acceptance angle, or toward 90°."""


class DasSettings(ApertureSettings):
    """Delay and sum."""

    output: Output = "pressure"
    """pressure estimates initial pressure; modulated is the plain sum; envelope its modulus."""
    coherence: bool = False
    """Weight by the coherence factor. The image is then no longer linear in absorption."""


class FistaSettings(RaySettings):
    """Model-based reconstruction."""

    iterations: int | None = Field(None, ge=1, le=100_000)
    """Run exactly this many. By default it stops on convergence."""
    tv: float = Field(1.0, ge=0)
    """Total variation, which smooths and keeps edges. 1 is the weight that the data suggest."""
    l1: float = Field(1.0, ge=0)
    """L1 penalty, which clears the background. 1 is the weight that the data suggest."""
    l2: float = Field(0.0, ge=0)
    """L2 (Tikhonov) penalty. 1 is the weight that the data suggest."""
    non_negative: bool = True
    """Allow no negative pressure."""


class InferSettings(Settings):
    """Absorption from an image."""

    model: str = "ring"
    """ring for real ring and arc scanners, disc for simulated discs, or a model file."""
    samples: int | None = Field(None, ge=1, le=1000)
    """Passes of the network, each on the image turned another way; 8 by default."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""


class SimulateSettings(Settings):
    """A training set."""

    kind: Kind = "disc"
    """disc: discs in the paper's plane light. ring: discs and bodies in a ring scanner."""
    count: int = Field(4000, ge=1, le=10_000_000)
    """How many images."""
    pixels: int = Field(256, ge=32, le=1024)
    """Pixels a side."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same set."""


class TrainSettings(Settings):
    """Training a model."""

    steps: int = Field(6000, ge=1)
    """How many batches to learn from."""
    batch_size: int = Field(16, ge=1, le=4096)
    """Images in a batch."""
    learning_rate: float = Field(3e-3, gt=0, le=1)
    """The highest rate; it falls to zero by the last step."""
    start: str | None = None
    """A model to start from, by name or file. By default training starts from nothing."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same model on the same machine."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""


METHODS: dict[str, type[SignalSettings]] = {
    "das": DasSettings,
    "fista": FistaSettings,
    "dmas": ApertureSettings,
    "fourier": SignalSettings,
}
"""The methods of reconstruction. Each is the function `name` in ``acoustics/<name>.py``."""
