"""The settings of the steps that open a scan or a file of images."""

from typing import Any, Literal

from .answers import SPEED_RANGE, Answers
from .base import Settings
from .display import Display, setting


class ReadSettings(Answers):
    """The arguments of `read_scan`, with their ranges checked before any scan is opened."""

    answers: str | None = setting(None, "Saved answers", Display(widget="file"))
    """A file of saved answers. The other settings take their place."""
    probe: str | dict[str, Any] | None = setting(None, "Probe")
    """A preset, a probe file, a table of positions, or the fields of a probe."""
    sampling_rate_mhz: float | None = setting(
        None, "Sampling rate", Display(unit="MHz", unset="as in the file"), ge=0.1, le=10_000
    )
    """Samples per µs, which is MHz."""
    speed_of_sound: float | None = setting(
        None,
        "Speed of sound",
        Display(unit="m/s", unset="as in the file"),
        ge=SPEED_RANGE[0],
        le=SPEED_RANGE[1],
    )
    """The speed of sound, in m/s."""
    start_us: float | None = setting(
        None, "First sample at", Display(unit="µs", unset="0, or as in the file"), ge=-1e4, le=1e4
    )
    """The time of sample 0 after the laser pulse, in µs."""


class ImageSettings(Settings):
    """Start from files of images in place of scans, as for `read_images`."""

    variable: str = setting("", "Image")
    """Which image of a file that holds several."""
    spacing_mm: float | None = setting(
        None, "Pixel size", Display(unit="mm", unset="not stated"), ge=1e-5, le=100
    )
    """The side of a pixel in mm, where the file states none or a wrong one."""
    stack: Literal["first", "last"] | None = setting(None, "Frames' axis")
    """Whether a bare array's frames are its first or its last axis, if that is unclear."""
