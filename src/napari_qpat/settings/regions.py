"""The settings of the steps that take masks and labels."""

from typing import Any

from pydantic import PositiveInt

from .base import Settings
from .display import Display, setting

Overlay = str | dict[str, Any] | None
"""A file, a folder with a file for each scan, or an image that an exported recipe holds."""


class MediumSettings(Settings):
    """What an estimate is given. Each image is a folder with a file per scan, or one file."""

    masks: Overlay = setting(None, "Masks")
    """Non-zero in the sample. By default the sample is found."""
    labels: Overlay = setting(None, "Labels")
    """The tissues that a fit is given, or the regions that known_mua and grueneisen name."""
    musp: Overlay = setting(None, "Map of µs′", Display(unit="/mm"))
    """For invert, a map of µs′ in 1/mm, in place of one value."""
    tissues: str | dict[PositiveInt, str] | None = setting(None, "Tissues")
    """For a fit, the labels' names, as in {1: muscle, 2: liver}, or a table of them."""


class FollowSettings(Settings):
    """Move the labels that are measured with the animal, and flag the frames that match poorly."""

    frame: int | None = setting(None, "Drawn on frame", ge=0)
    """Counted from 0. By default the frames that are drawn, or for one drawing the stillest."""
    drawn_on: str | None = setting(None, "Earlier visit")
    """The file of the image that the labels were drawn on, if that is of an earlier visit."""


class MeasureSettings(Settings):
    """The table of tissues."""

    labels: str | None = setting(None, "Labels")
    """A folder with a file per scan, or one file for all. By default the whole sample or image."""
