"""The settings of the steps that keep a part of a scan, a stack or a result."""

from typing import Any

from pydantic import Field, NonNegativeInt, field_validator

from .base import Settings, split_words, whole_numbers


class PulseSettings(Settings):
    """Reconstruct one laser pulse by itself, as `Scan.single` gives it."""

    frame: int = Field(0, ge=0)
    """Counted from 0."""
    wavelength: int = Field(0, ge=0)
    """Counted from 0."""


class SelectSettings(Settings):
    """Go on with only some images of the stack. They alone set the scale of µa."""

    frames: tuple[NonNegativeInt, ...] = ()
    """Their numbers in the scan, counted from 0, as in 0, 7-9. By default all."""
    wavelengths_nm: tuple[float, ...] = ()
    """By default all."""

    @field_validator("frames", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> Any:
        return whole_numbers(value) if isinstance(value, str) else value

    @field_validator("wavelengths_nm", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return split_words(value)


class ThresholdSettings(Settings):
    """Mark pixels with a large standard deviation as not reliable."""

    max_std: float = Field(1.0, ge=0)
    """For µa, as a share of each pixel's value."""
