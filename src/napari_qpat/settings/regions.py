"""The settings of the steps that take masks and labels."""

from typing import Any

from .base import Settings
from .display import Display, setting

Overlay = str | dict[str, Any] | None
"""A file, a folder with a file for each scan, or an image that an exported recipe holds."""


class MediumSettings(Settings):
    """Images that infer or invert is given. Each is a folder with a file per scan, or one file."""

    masks: Overlay = setting(None, "Masks")
    """Non-zero in the sample. By default the sample is found."""
    labels: Overlay = setting(None, "Labels")
    """The regions that known_mua and grueneisen name."""
    musp: Overlay = setting(None, "Map of µs′", Display(unit="/mm"))
    """For invert, a map of µs′ in 1/mm, in place of one value."""


class MeasureSettings(Settings):
    """The table of tissues."""

    labels: str | None = setting(None, "Labels")
    """A folder with a file per scan, or one file for all. By default the whole sample or image."""
