"""The order of visits in time, where it is certain. It decides the sign of every change."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import combinations
from typing import Any

from ..data.wording import natural_order

_DAYS = {
    "s|secs?|seconds?": 1 / 86400,
    "mins?|minutes?": 1 / 1440,
    "h|hrs?|hours?": 1 / 24,
    "d|days?": 1,
    "w|wks?|weeks?": 7,
    "mo|months?": 365.25 / 12,
    "y|yrs?|years?": 365.25,
}
_COUNTED = ("", "visit", "v", "session", "scan", "cycle", "time", "timepoint", "tp", "t")
"""Words that number visits, but give no unit."""
_NUMBERED = re.compile(
    r"(?P<since>(?:post|after)[ _]?)?(?P<before>[a-z]*)[ _]?(?P<number>[-+]?\d{1,4}(?:\.\d+)?)"
    r"[ _]?(?P<behind>[a-z]*)(?P<later>[ _](?:post|after))?"
)
_BASELINES = ("baseline", "base", "bl", "pre", "before")
_EARLIER = re.compile(r"(?<![a-z])(baseline|pre|before|start|initial)")
_LATER = re.compile(r"(?<![a-z])(post|after|end|final)")


def by_their_names(visits: Sequence[Any]) -> list[Any] | None:
    """Visits in the order of time, or None unless their names leave no doubt of it."""
    if len(visits) < 2:
        return list(visits)
    if not any(isinstance(one, str) for one in visits):
        return sorted(visits)
    names = [str(one).strip().casefold().replace("−", "-") for one in visits]
    times = _before_and_after(names) or _dates(names) or _times(names)
    if not times or len(set(times)) < len(visits):
        return None
    return [visits[times.index(time)] for time in sorted(times)]


def as_listed(each_animals: Iterable[Sequence[str]]) -> list[str] | None:
    """The order in which a design lists the visits, if all its animals agree on one.

    That of the alphabet says nothing, since a list of files has it too, with post before pre.
    """
    listed = [list(dict.fromkeys(visits)) for visits in each_animals]
    order = max(listed, key=len)
    pairs = {pair for visits in listed for pair in combinations(visits, 2)}
    is_shared = pairs <= set(combinations(order, 2)) and set().union(*listed) == set(order)
    is_sorted = order in (sorted(order), sorted(order, key=natural_order))
    return order if is_shared and not is_sorted else None


def _before_and_after(names: list[str]) -> list[float] | None:
    """Two names that differ only in such a word, as predrug and postdrug do."""
    if len(names) == 2:
        for first, second in (names, names[::-1]):
            (earlier, is_earlier), (later, is_later) = (
                _EARLIER.subn("", first, count=1),
                _LATER.subn("", second, count=1),
            )
            if is_earlier and is_later and earlier == later:
                return [float(name == second) for name in names]
    return None


def _dates(names: list[str]) -> list[float] | None:
    """Only those that start with the year, since 03/04 may be in March or in April."""
    with suppress(ValueError):
        dates = [datetime.fromisoformat(re.sub("[/_.]", "-", name)) for name in names]
        return [date.timestamp() for date in dates]
    return None


def _times(names: list[str]) -> list[float] | None:
    """Numbers that all have a unit of time, or all one word such as visit, after any baseline."""
    times, scales = {}, set()
    for name in set(names) - set(_BASELINES):
        found = _NUMBERED.fullmatch(name)
        if not found or (found["before"] and found["behind"]):
            return None
        word, number = found["before"] or found["behind"], float(found["number"])
        stem = name[: found.start("number")]
        if stem[-1:].isalpha() and found["number"][0] == "-":  # a minus sign, or only a hyphen?
            if f"{stem}-0" in names:
                number = abs(number)
            elif not any(re.match(rf"{stem}\+?\d", other) for other in names):
                return None
        days = next((days for unit, days in _DAYS.items() if re.fullmatch(unit, word)), None)
        if days is None and (word not in _COUNTED or abs(number) > 999):  # which may be a date
            return None
        scales.add(("days" if days else word, bool(found["since"] or found["later"])))
        times[name] = round(number * (days or 1), 9)
    if len(scales) != 1 or (len(times) < len(names) and min(times.values()) < 0):
        return None
    return [times.get(name, -1.0) for name in names]
