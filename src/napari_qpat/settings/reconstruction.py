"""The settings of each method of reconstruction."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from .base import Settings, whole_numbers

Output = Literal["pressure", "modulated", "envelope"]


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
