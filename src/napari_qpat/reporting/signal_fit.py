"""A fit to the signals for people to read: where its level came from, and its tissues."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from ..data.provenance import EstimationStep
from ..data.tissues import attached_tissues
from ..data.wording import counted
from ..io.scanners import as_scanner
from ..optics.tissue_names import library_name
from .calibration import gain_uncertainty
from .display import cell_text, column_heading

_PLACES = ("frame", "time_s", "position_mm")
_SATURATIONS = {"so2": "sO₂", "so2_uncorrected": "uncorrected", "so2_truth": "true sO₂"}
_NOT_FOUND = ("calibration", "caution", "regions")


def describe_level(step: EstimationStep) -> str:
    """Whether the level of µa was measured or inferred, to follow "The level was"."""
    record = step.settings.get("scanner")
    if not isinstance(record, dict):
        return "inferred from the signals, since the scanner was not calibrated"
    scanner = as_scanner(record)
    first = scanner.comparisons[0].wavelength_nm
    scans = sum(one.wavelength_nm == first for one in scanner.comparisons)
    wavelengths = ", ".join(f"{nm:g}" for nm in scanner.wavelengths_nm)
    return (
        f"measured, by a calibration on {counted(scans, 'phantom')}"
        + (f" at {wavelengths} nm" if wavelengths else "")
        + f" (gain ±{gain_uncertainty(scanner):.0%})"
    )


def is_under_skin(step: EstimationStep | None) -> bool:
    """Whether a step gave sO₂ under a handheld probe. A ring's comes from the step quantify."""
    return step is not None and step.name == "oxygenation"


def found_details(step: EstimationStep) -> dict[str, str]:
    """What a fit found on its way, by name."""
    return {name: str(text) for name, text in step.details.items() if name not in _NOT_FOUND}


def describe_priors(labels: xr.DataArray, step: EstimationStep | None = None) -> str:
    """Which of the tissues' names the library knows, since a misspelt one brings no priors."""
    usual = "a vessel's (or if large, soft tissue's)" if is_under_skin(step) else "soft tissue's"
    names = dict.fromkeys(one.name for one in attached_tissues(labels).values() if one.name)
    known = ", ".join(dict.fromkeys(filter(None, map(library_name, names))))
    unknown = ", ".join(name for name in names if not library_name(name))
    if not names:
        return f"{usual}, since no label is named"
    lines = [f"the library's for {known}" if known else ""]
    lines.append(f"{usual} for {unknown}, which the library lacks" if unknown else "")
    return "; ".join(filter(None, lines))


def with_error(value: float, std: float) -> str:
    """As in ``0.0213 ± 0.0031``: two digits of the error, and as many decimals of the value."""
    if not np.isfinite(value):
        return "–"
    if not 0 < std < np.inf:
        return cell_text(value)
    decimals = max(1 - int(np.floor(np.log10(float(f"{std:.2g}")))), 0)
    return f"{value:.{decimals}f} ± {std:.{decimals}f}"


def tissue_lines(table: pd.DataFrame) -> pd.DataFrame:
    """A fit's table as text, with one line for each label and frame: any µa in 1/mm, and sO₂."""
    places = [name for name in _PLACES if name in table and table[name].nunique() > 1]
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for row in table.to_dict("records"):
        named = {name: cell_text(row[name]) for name in ("label", "name", *places) if name in row}
        line = lines.setdefault(tuple(named.values()), {})
        line |= {column_heading(name): text for name, text in named.items()}
        if "volume_mm3" in row:
            line["mm³"] = with_error(row["volume_mm3"], row["volume_uncertainty_mm3"])
        at = f" {row['wavelength_nm']:g} nm" if "wavelength_nm" in row else ""
        if "mean" in row:
            line[f"µa{at}"] = with_error(row["mean"], row["mean_uncertainty"])
        if "truth" in row:
            line[f"true{at}"] = with_error(row["truth"], 0)
        for name, heading in _SATURATIONS.items():  # after the last wavelength
            if name in row:
                line.pop(heading, None)
                line[heading] = _saturation(row[name], row.get(f"{name}_uncertainty"))
        if "depth_mm" in row:
            depth = row["depth_mm"]
            line[column_heading("depth_mm")] = f"{depth:.1f}" if np.isfinite(depth) else "–"
    return pd.DataFrame(lines.values()).fillna("–")


def _saturation(value: float, std: float | None) -> str:
    if not np.isfinite(value):
        return "–"
    return f"{value:.2f}" if std is None else f"{value:.2f} ± {max(std, 0.01):.2f}"


def unsaid(text: str, said: str) -> str:
    """Those sentences of a text that have not been said."""
    return " ".join(one for one in re.split(r"(?<=\.) ", text.strip()) if one not in said)


def tissue_notes(table: pd.DataFrame) -> list[str]:
    """Each note of a table once, with its labels unless every row has it."""
    notes = []
    for note, rows in table[table["note"] != ""].groupby("note", sort=False):
        labels = ", ".join(map(str, rows["label"].unique()))
        notes.append(f"Label {labels}: {note}" if len(rows) < len(table) else str(note))
    return notes
