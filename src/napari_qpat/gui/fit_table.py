"""The Quantify panel's table, with what it is of. The layer of µa or sO₂ holds it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
import xarray as xr

from ..measure.whole_regions import whole_regions
from ..pipeline.findings import ATTRIBUTE, Findings

_KEY = "qpat_fit"
_MOSTLY = 0.9
"""A tissue with a smaller share of reliable pixels gets a note."""


@dataclass(frozen=True)
class FitTable:
    """One fit's numbers, and what has to be said of them."""

    columns: dict[str, Any]
    signals: str
    """The `signals_identity` of its scan."""
    inputs: dict[str, int]
    """A checksum of each thing that it was made from, under the words that name that."""
    frame: int | None
    """The one that was fitted; None for all."""
    facts: str
    cautions: list[str]

    @classmethod
    def in_layer(cls, layer: Any) -> "FitTable | None":
        """The table that came with a layer."""
        stored = layer.metadata.get(_KEY)
        return cls(**stored) if stored else None

    def metadata(self) -> dict[str, Any]:
        """For the layer of µa or sO₂. Saved work can hold it."""
        return {_KEY: asdict(self)}

    def changed(self, now: dict[str, int]) -> list[str]:
        """The names of the inputs that are no longer those of the fit."""
        return [name for name, checksum in now.items() if self.inputs.get(name) != checksum]

    def whole(self) -> pd.DataFrame:
        """Every frame and wavelength."""
        return pd.DataFrame(self.columns)

    def pooled(self, image: xr.DataArray) -> pd.DataFrame:
        """The whole regions. `image` is the scan's, and the column `frame` counts its repeats."""
        if (rows := self.whole()).empty:
            return rows
        return whole_regions(rows, image["position"]).assign(**rows.filter(["level"]).iloc[0])


def rows_at(rows: pd.DataFrame, place: dict[str, Any]) -> pd.DataFrame:
    """The rows of one frame and wavelength, which `place` gives by the table's columns."""
    for name in {"frame", "wavelength_nm"} & set(place) & set(rows):
        rows = rows[rows[name] == place[name]]
    return rows


def findings_of(result: xr.Dataset) -> Findings:
    """What a fit found beside a result's maps. Any other result has no frames."""
    return Findings([json.loads(line) for line in result.attrs.get(ATTRIBUTE, "").splitlines()])


def for_the_panel(rows: pd.DataFrame) -> pd.DataFrame:
    """One plane's rows as the few columns that fit beside the image."""
    from ..reporting.signal_fit import tissue_lines

    lines = tissue_lines(rows.drop(columns="wavelength_nm", errors="ignore"))
    lines = lines.rename(columns={"true": "known", "uncorrected": "uncorr."})
    return lines.assign(label=rows["label"].to_numpy())


def region_notes(rows: pd.DataFrame, cautions: Iterable[str] = ()) -> list[str]:
    """What is to be said of whole regions beyond the `cautions`, each thing once."""
    from ..reporting.signal_fit import unsaid

    said, found = " ".join(cautions), []
    for row in rows.to_dict("records"):
        note, share = row["note"], row["reliable_share"]
        of_region, *of_oxygen = (unsaid(part, said) for part in note.split("sO₂: "))
        reasons = [of_region, *(f"sO₂: {part}" for part in of_oxygen if part)]
        if 0 < share < _MOSTLY:
            reasons.append(f"Only {share:.0%} of its volume has reliable values.")
        found.append(list(filter(None, reasons)))
    return list(_with_tissues(rows, found))


def _with_tissues(rows: pd.DataFrame, reasons: list[list[str]]) -> Iterator[str]:
    """Each of the rows' reasons once, after the names of its tissues unless all have it."""
    named: dict[str, list[str]] = {}
    records = rows.to_dict("records")
    namesakes = Counter(row.get("name") for row in records)
    for row, of_row in zip(records, reasons, strict=True):
        name = row.get("name", f"tissue {row['label']}")
        for reason in of_row:
            named.setdefault(reason, []).append(
                f"{name} {row['label']}" if namesakes[name] > 1 else name
            )
    for reason, names in named.items():
        yield reason if len(names) == len(rows) else f"{', '.join(names)}: {reason}"


def row_notes(rows: pd.DataFrame, cautions: list[str]) -> Iterator[str]:
    """What is to be said of one plane's rows beyond the `cautions`, each thing once."""
    from ..reporting.signal_fit import unsaid

    said, found = " ".join(cautions), []
    for row in rows.to_dict("records"):
        of_frame, _, of_oxygen = row["note"].partition("sO₂: ")
        if "reliable_share" not in row:  # a table of sO₂ alone
            of_frame, of_oxygen = "", row["note"]
        share, reasons = row.get("reliable_share", 1), []
        if of_mua := unsaid(of_frame, said):
            reasons.append(of_mua)
        if not share:
            reasons.append("No pixel is reliable, so µa is withheld.")
        elif share < _MOSTLY:
            reasons.append(f"µa is from the {share:.0%} of its pixels that are reliable.")
        if of_oxygen := unsaid(of_oxygen, f"{said} {of_frame}"):
            reasons.append(f"{'No sO₂' if pd.isna(row['so2']) else 'sO₂'}: {of_oxygen}")
        found.append(reasons)
    return _with_tissues(rows, found)
