"""Tables of absorption that users type: spectra, and tissues with their reference µa."""

import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.tissues import Tissue
from ...data.units import conversion_factor
from ..reading import FileError, decoding
from .text import Table, read_table

_PER_LENGTH = re.compile(
    r"[\s_(\[,]*(?:in\s+)?"
    r"(?P<unit>(?:1\s*/|/|per[\s_])\s*[mc]?m|(?<![a-z])[mc]?m\s*(?:\^|\*\*)?[-−]1)"
    r"[\s)\]]*$"
)
"""Where a heading in lower case ends in an inverse length."""
_WAVELENGTH = ("wavelength", "wavelengths", "lambda", "λ", "nm", "wl")
_REFERENCE = ("mua", "µa", "μa", "mu", "reference", "absorption")
_LIGHT_NM = (150, 3000)
"""Wavelengths outside these were given in another unit, or are another column."""
_OTHER_NAMES = {"hb02": "hbo2", "hhb": "hb", "hbr": "hb"}


@dataclass(frozen=True)
class Spectrum:
    """How one absorber's µa varies with wavelength."""

    wavelengths_nm: np.ndarray
    values: np.ndarray
    """In 1/mm for one `unit` of the absorber."""
    unit: str
    """That of the absorber's amount; "a.u." where the values have no stated unit."""
    source: str


def _split_unit(heading: str) -> tuple[str, float | None]:
    """A heading without its unit, and what turns that unit into 1/mm."""
    heading = unicodedata.normalize("NFKC", heading).lower().strip()
    found = _PER_LENGTH.search(heading)
    if not found:
        return heading, None
    return heading[: found.start()], conversion_factor(found["unit"].replace("_", " "), "1/mm")


def read_spectra(path: str | Path) -> dict[str, Spectrum]:
    """Read a column of wavelengths in nm, and a column for each absorber.

    An absorber is named by its heading, in lower case, or else after the file. A heading may end
    in a unit: 1/mm, 1/cm or 1/m. A column of remarks is passed over.
    """
    table = read_table(path)
    first, _ = table.find(*_WAVELENGTH) or (0, "")
    wavelengths = table.numbers(first)
    if wavelengths.min() < _LIGHT_NM[0] or wavelengths.max() > _LIGHT_NM[1]:
        raise FileError(
            f"{path}: column {first + 1} runs from {wavelengths.min():g} to {wavelengths.max():g};"
            " give the wavelengths in nm, under the heading wavelength."
        )
    if table.width < 2 or (table.width > 2 and not table.header):
        raise FileError(f"{path} names no absorbers; head its columns as in wavelength, ICG.")
    spectra = {}
    for column, heading in enumerate(table.header or [table.path.stem] * 2):
        if column == first or not any(re.match(r"[-+−.,]*\d", c) for c in table.text(column)):
            continue
        name, factor = _split_unit(heading)
        name = "_".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", name)))
        name = _OTHER_NAMES.get(name, name)
        if not name or name in spectra:
            raise FileError(f"{path}: column {column + 1} has no name of its own; give it one.")
        filled = _filled(table, column)
        known_nm, values = np.unique([filled.numbers(first), filled.numbers(column)], axis=1)
        if len(twice := known_nm[1:][np.diff(known_nm) == 0]):
            raise FileError(f"{path} gives {name} two values at {twice[0]:g} nm; keep one.")
        unit = "fraction" if factor else "a.u."
        spectra[name] = Spectrum(known_nm, values * (factor or 1), unit, table.path.name)
    if not spectra:
        raise FileError(f"{path} has only wavelengths; add a column of numbers for each absorber.")
    return spectra


def read_tissues(path: str | Path) -> dict[int, Tissue]:
    """Read a row for each tissue: `label`, and any of `name`, `colour`, `mua` and `wavelength`.

    The heading of `mua` states its unit, as in ``mua (1/cm)``.
    """
    table = read_table(path)
    label = table.find("label", "labels", "id", "index")
    if label is None:
        raise FileError(f"{path} has no column label; head it as in label, name, mua (1/mm).")
    fields: dict[int, dict[str, Any]] = {line: {} for line in table.rows}
    for field, words in (("name", ("name", "tissue", "organ")), ("colour", ("colour", "color"))):
        if found := table.find(*words):
            for line, cells in _filled(table, found[0]).rows.items():
                fields[line][field] = cells[found[0]]
    for field, headings in (("reference", _REFERENCE), ("reference_nm", _WAVELENGTH)):
        if found := table.find(*headings):
            factor = _split_unit(table.header[found[0]])[1] if field == "reference" else 1
            if factor is None:
                raise FileError(f"{path} gives µa no unit; head it mua (1/mm) or mua (1/cm).")
            filled = _filled(table, found[0])
            for line, value in zip(filled.rows, filled.numbers(found[0]), strict=True):
                fields[line][field] = float(value * factor)
    tissues = {}
    for line, number in zip(table.rows, table.numbers(label[0]), strict=True):
        if number < 0 or number % 1 or number in tissues:
            raise FileError(
                f"{path}, line {line}: the label is {number:g}; give each tissue one row and a "
                "whole number."
            )
        if number:
            with decoding(table.path):
                tissues[int(number)] = Tissue(**fields[line])
    return tissues


def _filled(table: Table, column: int) -> Table:
    """The rows that have something in one column."""
    return replace(table, rows={n: cells for n, cells in table.rows.items() if cells[column]})
