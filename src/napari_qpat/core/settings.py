"""The settings of each step, shared by Python, the panels and the command line.

Each default stands here and nowhere else. A field's description is its help text and tooltip.
This module imports nothing heavy, so that ``qpat --help`` is quick.
"""

import re
import shlex
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from .errors import InputError

Output = Literal["pressure", "modulated", "envelope"]


def _ends(value: Any) -> Any:
    """``0.5-2`` or one number, as the two ends of a range."""
    parts = re.split(r"\s*(?:[-–]|to)\s*", value.strip()) if isinstance(value, str) else value
    parts = [parts] if isinstance(parts, int | float) else list(parts)
    return parts * 2 if len(parts) == 1 else parts


def _per_label(value: Any) -> Any:
    """``1=0.016, 4=0.2`` as a dictionary."""
    if not isinstance(value, str):
        return value
    pairs = [part.split("=") for part in re.findall(r"[^,;\s]+", re.sub(r"\s*[=:]\s*", "=", value))]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError(f"{value!r} is not one value per label; write 1=0.016, 4=0.2.")
    return dict(pairs)


def _words(value: Any) -> Any:
    return re.findall(r"[^,;\s]+", value.lower()) if isinstance(value, str) else value


Span = Annotated[
    tuple[PositiveFloat, PositiveFloat],
    BeforeValidator(_ends),
    AfterValidator(lambda v: tuple(sorted(v))),
]
PerLabel = Annotated[dict[PositiveInt, PositiveFloat], BeforeValidator(_per_label)]
Edges = Annotated[tuple[Literal["top", "bottom", "left", "right"], ...], BeforeValidator(_words)]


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
        words = []
        for name, value in self.model_dump(exclude=exclude, exclude_defaults=True).items():
            text = "-".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [f"--{name.replace('_', '-')}", text]
        return shlex.join(words)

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


class KnownSettings(Settings):
    """What the user knows of the sample, for networks and physics alike."""

    musp: float | None = Field(None, gt=0, le=50)
    """Reduced scattering µs′ in 1/mm."""
    scatter_power: float = Field(0.0, ge=0, le=4)
    """b in µs′ ∝ wavelength^−b; about 1.2 for soft tissue."""
    musp_at_nm: float = Field(800.0, ge=100, le=20_000)
    """The wavelength at which musp holds."""
    beam_width_mm: float | None = Field(None, ge=0.5, le=1000)
    """The light's width across the imaging plane."""
    known_mua: PerLabel = {}
    """Labels of known µa in 1/mm, as in 1=0.016. They pin the scale."""
    known_at_nm: float | None = Field(None, gt=0)
    """The wavelength at which known_mua holds, if there are several."""
    grueneisen: PerLabel = {}
    """Labels whose Grüneisen parameter differs, as a multiple of the rest's: 3=1.5."""


class InferSettings(KnownSettings):
    """A network's estimate."""

    model: str = "ring"
    """ring for real ring and arc scanners; disc or skin for simulations; visibility; or a file."""
    samples: int | None = Field(None, ge=1, le=1000)
    """Monte Carlo passes: by default 8 for µa and 20 for structure. 1 is one plain pass."""
    attention: bool = False
    """Also give the network's attention map."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""


class InvertSettings(KnownSettings):
    """Absorption from the physics of light alone. It needs musp."""

    light: Edges = Field(("top", "bottom", "left", "right"), min_length=1)
    """The edges from which uniform light comes."""
    calibration: str | None = None
    """A file from qpat calibrate, in place of uniform light."""
    g: float = Field(0.9, ge=0, le=0.99)
    """The anisotropy of scattering."""
    scale: float | None = Field(None, gt=0)
    """µa × fluence per unit of the image, if it has been measured. By default it is inferred."""


class SimulateSettings(Settings):
    """A training set. A range is written 0.5-2; those left out are the kind's own."""

    kind: Literal["disc", "skin", "ring", "veins"] = "disc"
    """The data of the model disc, skin, ring or visibility."""
    count: int = Field(4000, ge=1, le=10_000_000)
    """How many images."""
    pixels: int | None = Field(None, ge=32, le=1024, multiple_of=4)
    """Pixels across: 256, or 128 for skin."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same set."""
    shapes: Literal["mixed", "discs", "bodies", "trees", "sparse", "nets"] = "mixed"
    """For ring, discs or bodies; for skin, trees or sparse; for veins, nets or trees."""
    images: Literal["mixed", "ideal", "reconstructed", "modulated", "envelope"] = "mixed"
    """For disc, ideal or reconstructed pressure; for veins, modulated or envelope."""
    pictures: str | None = None
    """A folder of vessel masks or photographs to draw from, for skin and veins."""
    picture_spacing_mm: float | None = Field(None, gt=0)
    """Their pixel size."""
    probe: str | None = None
    """A preset or a probe file, in place of random ones; not for skin."""
    sampling_rate_mhz: float | None = Field(None, ge=1, le=1000)
    """The probe's rate: 40, or for veins four samples a period."""
    width_mm: Span | None = None
    """The sample's width; for veins, the image's."""
    depth_mm: Span | None = None
    """For veins, the depth of the image's centre."""
    musp: Span | None = None
    """Reduced scattering in 1/mm; not for veins."""
    beam_width_mm: Span | None = None
    """For ring, the light's width across the plane."""
    unevenness: float = Field(1.0, ge=0, le=3)
    """Scales how uneven the light is or, for veins, how far the rig drifts."""


class TrainSettings(Settings):
    """Training a model. What is left out comes from the preset."""

    preset: Literal["default", "paper", "paper-unet", "paper-no-attention", "paper-sigmoid"] = (
        "default"
    )
    """paper is the published network, loss and schedule; the others are its ablations."""
    loss: Literal["preset", "balanced", "mse", "msre"] = "preset"
    """For the paper's absorption networks."""
    steps: int | None = Field(None, ge=0)
    """How many batches to learn from. 0 only scores and calibrates."""
    batch_size: int | None = Field(None, ge=1, le=4096)
    """Images in a batch."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The highest rate."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many checks on held-out data without a gain, and keep the best."""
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
