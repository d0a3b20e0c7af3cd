"""The settings of a comparison between groups or visits."""

import re
from typing import Any, Literal

from pydantic import field_validator

from .base import Settings
from .display import Display, setting

Between = Literal["groups", "visits", "changes"]
"""Groups at each visit, visits within each group, or the groups' changes between visits."""


class ComparisonSettings(Settings):
    """Which columns say what, and which rows are compared."""

    group: str | None = setting("group", "Column of groups")
    """The column that names each animal's group."""
    subject: str = setting("animal", "Column of animals")
    """The column that names the animal, or whatever else was sampled independently."""
    visit: str | None = setting("visit", "Column of visits")
    """The column that names the visit."""
    groups: tuple[Any, ...] = setting((), "Groups", Display(unset="all; as in control, treated"))
    """Only these groups, in this order. A difference is the later one less the earlier."""
    visits: tuple[Any, ...] = setting((), "Visits", Display(unset="all; as in day0, day7"))
    """Only these visits, in this order. A change is the later one less the earlier."""
    against_first: bool = setting(False, "Compare only with the first group or visit")
    """Compare each group or visit only with the first, and not with every other."""
    where: dict[str, Any] = setting({}, "Only rows with")
    """Only the rows with these values, as in name=liver,name=kidney,wavelength_nm=800."""
    exclude: tuple[Any, ...] = setting((), "Leave out", Display(unset="animals or scans, by name"))
    """Animals or scans to leave out, by name; if that is unclear, as animal=4, scan=4 or sham/4."""
    by: tuple[str, ...] = setting((), "Apart for each", Display(unset="as in sex"))
    """More columns whose values are compared apart, as tissues and wavelengths are."""
    average: tuple[str, ...] = setting((), "Average over")
    """Columns to average each animal over, beside its frames: scan, position_mm, visit, …"""
    numbered_in_groups: bool = setting(False, "Each group numbers its own animals")
    """The same name in two groups stands for two animals."""
    min_reliable_share: float = setting(0.5, "Least reliable share", ge=0, le=1)
    """A row is left out if a smaller share of its region's pixels was reliable."""
    confidence: float = setting(0.95, "Confidence", ge=0.5, lt=1)
    """The level of the confidence intervals."""

    @field_validator("group", "visit", mode="before")
    @classmethod
    def _none_as_typed(cls, value: Any) -> Any:
        return None if value == "none" else value

    @field_validator("groups", "visits", "exclude", "by", "average", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return _parts(value) if isinstance(value, str) else value

    @field_validator("where", mode="before")
    @classmethod
    def _typed(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        wanted: dict[str, list[str]] = {}
        for part in _parts(value):
            column, _, cell = map(str.strip, part.partition("="))
            if not (column and cell):
                raise ValueError(f"{part!r} is no column with a value; write name=liver.")
            wanted.setdefault(column, []).append(cell)
        return wanted


def _parts(text: str) -> list[str]:
    """A name may hold spaces, and its letter case counts."""
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]
