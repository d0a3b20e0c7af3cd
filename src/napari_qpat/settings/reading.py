"""The settings of the steps that open a scan or a file of images."""

from typing import Any, Literal

from pydantic import Field

from .answers import SPEED_RANGE, Answers
from .base import Settings


class ReadSettings(Answers):
    """The arguments of `read_scan`, with their ranges checked before any scan is opened."""

    answers: str | None = None
    """A file of saved answers. The other settings take their place."""
    probe: str | dict[str, Any] | None = None
    """A preset, a probe file, a table of positions, or the fields of a probe."""
    sampling_rate_mhz: float | None = Field(None, ge=0.1, le=10_000)
    speed_of_sound: float | None = Field(None, ge=SPEED_RANGE[0], le=SPEED_RANGE[1])
    start_us: float | None = Field(None, ge=-1e4, le=1e4)


class ImageSettings(Settings):
    """Start from files of images in place of scans, as for `read_images`."""

    variable: str = ""
    """Which image of a file that holds several."""
    spacing_mm: float | None = Field(None, ge=1e-5, le=100)
    stack: Literal["first", "last"] | None = None
