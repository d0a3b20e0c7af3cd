"""A study's design: each scan's group, animal and visit, from its path or from a table."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from ..data.wording import counted, natural_order, some
from ..errors import InputError, warn
from ..io.tables.studies import column_name, read_design_table
from ..measure.visit_order import as_listed, by_their_names
from .study import scan_stem

EXAMPLE = "{group}/{animal}/{visit}"
_FIRST = ("group", "animal", "visit")
_FIELD = re.compile(r"\{([^{}/]*)\}")
_MOST_FIELDS = 8
"""With more, trying all the ways to split a long name would take too long."""
Scans = Mapping[str, Path]
"""Each scan's path, by the name of its result."""


@dataclass(frozen=True)
class Design:
    """What was stated of each scan."""

    source: str = ""
    """The pattern, or the table's path. It is empty for a study with no design."""
    scans: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each scan's columns, in the order that the study's tables have."""

    @classmethod
    def read(cls, source: str | Path, scans: Scans) -> Self:
        """The design that a pattern or a table gives. It must cover exactly these scans."""
        if _is_pattern(str(source)):
            return cls(str(source), _from_paths(str(source), scans))
        path = Path(source).expanduser().resolve()
        if not path.is_file():
            raise InputError(
                f"The design {source} is no file and no pattern; give a table, or a pattern of "
                f"the scans' paths such as {EXAMPLE}."
            )
        return cls(str(path), _from_table(path, scans))

    @property
    def file(self) -> Path | None:
        """The table that it was read from, if it is no pattern."""
        return Path(self.source) if self.source and not _is_pattern(self.source) else None

    def renewed(self, scans: Scans) -> Self:
        """For a later run, which may bring new scans or a corrected table."""
        if self.file and not self.file.is_file() and scans.keys() <= self.scans.keys():
            return self.as_edited(scans)
        return self.read(self.source, scans) if self.source else self

    def as_edited(self, scans: Scans) -> Self:
        """As its table is now. That may have rows for scans which are still to be run."""
        if not self.file:
            return self
        if self.file.is_file():
            return type(self)(self.source, _from_table(self.file, scans, may_have_more=True))
        warn(
            f"The design {self.file} is gone, so the study keeps the groups, animals and visits "
            "that it had. If it was moved or corrected, give it again."
        )
        return self

    def with_visits_ordered(self, table: pd.DataFrame | None) -> pd.DataFrame | None:
        """Where the visits' names do not tell their order and a design table does, hand it on."""
        stated = self.table
        if table is None or not self.file or "visit" not in stated or "visit" not in table:
            return table
        animals = stated.groupby([name for name in ("group", "animal") if name in stated])
        order = as_listed(list(visits) for _, visits in animals["visit"])
        if order is None or by_their_names(order):
            return table
        return table.assign(visit=pd.Categorical(table["visit"], order, ordered=True))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each scan."""
        table = pd.DataFrame(self.scans.values(), pd.Index(self.scans, name="scan"))
        first = [name for name in _FIRST if name in table]
        return table[[*first, *table.columns.drop(first)]].reset_index()

    def added_to(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with the design's columns after its `scan`, and its rows in the design's order.

        A column whose name the table has already gets design_ before it.
        """
        if not self.scans:
            return table
        stated = self.table.set_index("scan")
        stated = stated.rename(columns=lambda name: f"design_{name}" if name in table else name)
        places = table["scan"].map({name: place for place, name in enumerate(self.scans)})
        table = table.loc[places.sort_values(kind="stable").index].join(stated, on="scan")
        first = ["scan", *stated]
        return table[[*first, *table.columns.drop(first)]].reset_index(drop=True)

    def __str__(self) -> str:
        return self.summary()

    def summary(self, with_names: bool = True) -> str:
        """The groups, their animals and the visits."""
        if not self.scans:
            return "The study has no design."
        table = self.table
        parts = []
        for group, rows in table.groupby(table.get("group", [""] * len(table)), sort=False):
            animals = counted(rows["animal"].nunique(), "animal")
            animals += f" ({some(rows['animal'])})" if with_names else ""
            parts.append(f"Group {group}: {animals}." if group else f"{animals}.")
        if "visit" in table:
            parts.append(f"Visits: {some(table['visit'])}.")
        return " ".join(parts)


def _is_pattern(source: str) -> bool:
    return bool(_FIELD.search(source)) and not Path(source).expanduser().is_file()


def _from_paths(pattern: str, scans: Scans) -> dict[str, dict[str, str]]:
    """The pattern stands for the end of each path, with or without the file's suffix."""
    parts = [part for part in re.split(r"[/\\]", pattern.strip()) if part not in ("", ".")]
    names = [column_name(name) for name in _FIELD.findall(pattern)]
    if "animal" not in names or {"", "scan"} & set(names) or len(names) > _MOST_FIELDS:
        raise InputError(
            f"The pattern {pattern} must have {{animal}}, and may have {{group}}, {{visit}} and a "
            f"few other names but scan, as in {EXAMPLE}. Write * for a part that says nothing."
        )
    ordered = sorted(scans, key=lambda name: natural_order(scans[name].as_posix()))
    found = {name: _fields(parts, names, scans[name]) for name in ordered}
    if unfit := [scans[name] for name in ordered if not found[name]]:
        raise InputError(
            f"The pattern {pattern} does not fit the end of {some(unfit)}; correct it, with * for "
            "a part that says nothing, or give the design as a table."
        )
    # With one level too few, animals would pass for groups, and visits for animals.
    above = {path.parts[-len(parts) - 1 :][0] for path in scans.values()}
    if len(above) > 1 and parts[0] != "*":
        name = ordered[0]
        reading = ", ".join(f"{value} as its {key}" for key, value in found[name].items())
        raise InputError(
            f"The pattern {pattern} leaves out folders that differ ({some(sorted(above))}), and "
            f"gives {scans[name]} {reading}. Give it a part for each folder and for the scan's "
            f"own name, as in {pattern}/*; or, if it is right, write */{pattern}."
        )
    return found


def _fields(parts: list[str], names: list[str], scan: Path) -> dict[str, str]:
    """What a pattern's names stand for in one path; nothing if it does not fit."""
    for own_name in (scan_stem(scan), scan.name):
        ending = "/".join([*scan.parent.parts, own_name][-len(parts) :])
        shortest, longest = (re.fullmatch(_regex(parts, lazy), ending) for lazy in ("?", ""))
        if not (shortest and longest):
            continue
        if shortest.groups() != longest.groups():
            raise InputError(
                f"{ending} fits the pattern in two ways, as {' + '.join(shortest.groups())} and "
                f"as {' + '.join(longest.groups())}; make it more exact, or give a table."
            )
        stated = set(zip(names, shortest.groups(), strict=True))
        if len(stated) == len(set(names)):  # a name that comes twice means the same each time
            return dict(zip(names, shortest.groups(), strict=True))
    return {}


def _regex(parts: list[str], lazy: str) -> str:
    pieces = re.split(r"(\{[^{}/]*\}|\*+)", "/".join(parts))
    special = {"{": f"([^/]+{lazy})", "*": f"[^/]*{lazy}"}
    return "(?i)" + "".join(
        special[piece[0]] if place % 2 else re.escape(piece) for place, piece in enumerate(pieces)
    )


def _from_table(path: Path, scans: Scans, may_have_more: bool = False) -> dict[str, dict[str, str]]:
    """A row names its scan by the result's name, or by the end of the scan's path."""
    by_name = {name.casefold(): [name] for name in scans}
    by_path = defaultdict(list)
    for name, scan in scans.items():
        for own_name in {scan_stem(scan), scan.name}:
            for start in range(len(scan.parts)):
                by_path[_plain("/".join([*scan.parts[start:-1], own_name]))].append(name)
    found, unknown = {}, []
    lines: dict[str, int] = {}
    for line, row in read_design_table(path).items():
        stated = row.pop("scan")
        key = _plain(stated)
        fitting = by_name.get(key) or by_path.get(key) or by_name.get(key.removesuffix(".nc"))
        if not fitting:
            unknown.append(f"{stated} (line {line})")
            continue
        if len(fitting) > 1:
            raise InputError(
                f"{path}, line {line}: {stated} could be {some(fitting)}; write one of those."
            )
        name = fitting[0]
        if name in found:
            raise InputError(
                f"{path} lists the scan {name} twice, on lines {lines[name]} and {line}; keep one."
            )
        found[name], lines[name] = row, line
    faults = []
    if unknown and not may_have_more:
        faults.append(f"lists {some(unknown)}, which the study does not have")
    if unlisted := [name for name in scans if name not in found]:
        faults.append(f"has no row for {some(unlisted)}")
    if faults:
        raise InputError(f"{path} {', and '.join(faults)}; give it one row for each scan.")
    return found


def _plain(path: str) -> str:
    return "/".join(part for part in re.split(r"[/\\]", path.casefold()) if part not in ("", "."))
