"""Lists of names and counts in messages, and the order in which people expect names."""

import re
from collections.abc import Iterable
from typing import Any

_MOST_NAMED = 5


def some(names: Iterable[Any]) -> str:
    """The first few names, and how many more there are."""
    listed = list(dict.fromkeys(map(str, names)))
    more = len(listed) - _MOST_NAMED
    return ", ".join(listed[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, thing: str) -> str:
    """As in "1 frame" and "3 frames"."""
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"


def with_count(note: str, count: int, total: int, things: str) -> str:
    """A note, with how many of some frames or slices it holds for, unless that is all of them."""
    return note if count == total else f"{note.removesuffix('.')} (in {count} of {total} {things})."


def natural_order(name: str) -> list[Any]:
    """A key for sorting, by which day7 comes before day14."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
