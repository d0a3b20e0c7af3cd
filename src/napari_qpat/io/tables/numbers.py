"""Numbers as people type them, with a decimal point or comma, and perhaps marks for thousands."""

import re
from collections.abc import Collection

MARKS = {".": "point", ",": "comma"}
_PLAIN = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+−]?\d+)?", re.IGNORECASE)
_UNMISTAKABLE = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d*)?([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?P<mark>[.,\s'\u2019])\d{3}((?P=mark)\d{3})*([.,]\d+)?")
"""With its thousands marked, as in 1,794.5, 1.794,5 and 1 794."""


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any of these notations."""
    return bool(_PLAIN.fullmatch(cell) or _thousands_mark(cell))


def _thousands_mark(cell: str) -> str:
    """The mark between the thousands of a cell that can be read as having them."""
    grouped = _GROUPED.fullmatch(cell)
    if not grouped or (grouped[3] or "").startswith(grouped["mark"]):
        return ""
    return grouped["mark"]


def open_mark(cell: str) -> str:
    """The mark of a number such as 1,794, which could be nearly two or nearly two thousand."""
    return _thousands_mark(cell) if _PLAIN.fullmatch(cell) else ""


def decimal_marks(cells: Collection[str]) -> set[str]:
    """The marks that some of these cells can only be using as decimal ones."""
    return {
        mark
        for mark in MARKS
        if any(mark in cell and is_number(cell) and _thousands_mark(cell) != mark for cell in cells)
    }


def thousands_marks(cells: Collection[str]) -> set[str]:
    """The marks that some of these cells can only be using between thousands."""
    grouped = filter(_GROUPED.fullmatch, cells)
    return {_thousands_mark(cell) for cell in grouped if not open_mark(cell)} - {""}


def plain_floats(cells: Collection[str]) -> list[float] | None:
    """The values of a column that needs no interpreting, as most do not; None for any other."""
    if not all(map(_UNMISTAKABLE.fullmatch, cells)):
        return None
    return list(map(float, cells))


def to_float(cell: str, marks_thousands: bool) -> float:
    """The value of a number. `marks_thousands` settles one that has an `open_mark`."""
    mark = _thousands_mark(cell)
    if mark and (marks_thousands or not open_mark(cell)):
        cell = cell.replace(mark, "")
    return float(cell.replace("−", "-").replace(",", "."))
