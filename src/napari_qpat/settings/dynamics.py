"""The settings of measuring a response over time."""

import re
from typing import Any

from pydantic import field_validator

from .base import Settings
from .display import Display, setting

_BETWEEN_TIMES = r"\s*(?:[,;–]|to|(?<=[\d. ])-)\s*|\s+"


class DynamicsSettings(Settings):
    """The change from a baseline, as after a gas challenge or the injection of a dye."""

    baseline_s: tuple[float, float] | None = setting(
        None, "Baseline (s)", Display(unset="drag on the plot, or type as in 0-40")
    )
    """The start and end of the time before the challenge, in s, as in 0-40."""
    until_s: float | None = setting(None, "Measure until", Display(unit="s", unset="the end"))
    """The time at which the response ends, in s. By default that of the last frame."""
    frame_interval_s: float | None = setting(
        None, "Time between frames", Display(unit="s", unset="as the scan states"), gt=0
    )
    """For a stack that states no times, the time from one frame to the next, in s."""
    keep_moved: bool = setting(False, "Keep frames in which the sample moved")
    """Use the frames that breathing or another movement spoiled too."""
    variable: str = setting("", "Map")
    """Of several images, the one to follow, such as icg or thb. By default sO₂, or else µa."""

    @field_validator("baseline_s", mode="before")
    @classmethod
    def _two_times(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = re.split(_BETWEEN_TIMES, re.sub(r"\s*s\b", "", value.strip().lower()))
        if value is not None and (not hasattr(value, "__len__") or len(value) != 2):
            raise ValueError("give its start and its end in s, as in 0-40.")
        return value

    @field_validator("baseline_s")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends is not None and ends[1] <= ends[0]:
            raise ValueError(f"it runs from {ends[0]:g} to {ends[1]:g} s; give the start first.")
        return ends
