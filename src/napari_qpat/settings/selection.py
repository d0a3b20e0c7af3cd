"""The settings of the steps that keep a part of a scan, a stack or a result."""

from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator

from .base import Settings, whole_numbers
from .display import Display, setting
from .wavelengths import Wavelengths


class PulseSettings(Settings):
    """Reconstruct one laser pulse by itself, as `Scan.single` gives it."""

    frame: int = setting(0, "Frame", ge=0)
    """The frame's number, counted from 0."""
    wavelength: int = setting(0, "Wavelength", ge=0)
    """The wavelength's number, counted from 0."""


class SelectSettings(Settings):
    """Go on with only some images of the stack. They alone set the scale of µa."""

    frames: tuple[NonNegativeInt, ...] = setting((), "Frames", Display(unset="all"))
    """Their numbers in the scan, counted from 0, as in 0, 7-9. By default all."""
    wavelengths_nm: Wavelengths = setting((), "Wavelengths (nm)", Display(unset="all"))
    """The wavelengths to keep, in nm. By default all."""

    @field_validator("frames", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> Any:
        return whole_numbers(value) if isinstance(value, str) else value


class StillSettings(Settings):
    """Go on with one image of the animal at rest for each position."""

    keep: Literal["mean", "stillest"] = setting("mean", "Keep")
    """The mean of the frames in which the animal lies still, or only the stillest frame."""


class ThresholdSettings(Settings):
    """Mark pixels with a large standard deviation as not reliable."""

    max_std: float = setting(1.0, "Hide where std exceeds", ge=0)
    """The largest standard deviation that is reliable; for µa, as a share of the pixel's value."""
