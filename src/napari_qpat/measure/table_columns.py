"""What the columns of a table of measurements mean: which are results, and in what unit."""

import re
from collections.abc import Collection

import pandas as pd

WAVELENGTHS = ("wavelength_nm", "wavelength")
POSITIONS = ("position_mm", "z_mm", "slice_mm")
REPEATS = ("frame", "source_frame", "time_s", "repeat", "replicate", "index", "Unnamed: 0")
"""The last two are what pandas calls the numbers of the rows."""
PLACES = ("scan", *POSITIONS, "label")
"""Rows that differ in these may show different things. Animals need not have the same ones."""
DURATION = "duration_s"
NO_RESPONSE = "Its mean does not change beyond its noise and drift, so it has no peak."
PLATEAU = "It levels off and stays, so its peak has no time."
"""These notes explain a blank cell, and cast no doubt on the others."""

_OF_THE_IMAGE = ("mean", "median", "std", "truth")
_CHANGES = ("baseline", "change", "mean_change", "peak_change", "auc")
"""These are in the unit of the map that was followed, which need not be that of `mean`."""
SHARES = ("responding_share", "rising_share", "falling_share")
_FEATURES = ("mean_change", "peak_change", "auc", "time_to_peak_s", "time_to_half_s", *SHARES)
_OF_A_RESPONSE = (*_CHANGES, *_FEATURES, "response", DURATION, "frames_used")
_OF_THE_WHOLE_TIME = ("auc", "mean_change", "response", *SHARES)
_RESULTS = (
    *(*_OF_THE_IMAGE, "area_mm2", "volume_mm3", "reliable_share", "match"),
    *("mre", "psnr_db", "ncc", "sssim"),
    *("so2", "so2_uncorrected", "so2_unmixed", "thb", "hbo2", "hb", "residual"),
)
_WORDS_AND_FLAGS = re.compile(r"name|(.*_)?(notes?|unit|review)|spoiled|misfired|reliable")
_UNITS_IN_NAMES = {"_mm": "mm", "_mm2": "mm²", "_mm3": "mm³", "_s": "s", "_db": "dB"}


def remarks(table: pd.DataFrame) -> set[str]:
    """The columns that hold this package's results or tell of them, and so set no rows apart.

    Names such as baseline and depth_mm could as well be a user's conditions. They count only in
    the kind of table that has them as results.
    """
    results = {*_RESULTS, *(_OF_A_RESPONSE if _has_responses(table) else ())}
    if "so2_uncorrected" in table:
        results.add("depth_mm")
    found = {name for name in table if _WORDS_AND_FLAGS.fullmatch(str(name))}
    for name in table:
        is_result = name in results or _measured(str(name)) != str(name)
        if is_result and pd.api.types.infer_dtype(table[name]) != "string":
            found.add(name)
    return found


def cautions(notes: pd.Series) -> pd.Series:
    """What some notes say that casts doubt on their rows; "" for nothing."""
    notes = notes.astype(object).fillna("").astype(str)
    return notes.str.replace(NO_RESPONSE, "").str.replace(PLATEAU, "").str.strip()


def is_response(table: pd.DataFrame, value: str) -> bool:
    """Whether a column is one of those that `dynamics` measures."""
    return _has_responses(table) and _measured(value) in _OF_A_RESPONSE


def is_of_a_course(table: pd.DataFrame, value: str) -> bool:
    """Whether a value is of all frames together, though each frame's row repeats it."""
    return "response_note" in table and is_response(table, value) and value != "change"


def depends_on_duration(value: str) -> bool:
    """Whether the same response gives another value if it is followed for longer."""
    return _measured(value) in _OF_THE_WHOLE_TIME


def stated_units(table: pd.DataFrame, value: str) -> pd.Series | str:
    """The unit that each row states, from the column that is most likely to be the value's."""
    for ending, unit in _UNITS_IN_NAMES.items():
        if value.endswith(ending):
            return unit
    if value.startswith("so2") or value.endswith(("_share", "_fraction")):
        return ""
    column = _unit_column(table, value) or "unit"
    if column not in table:
        return ""
    units = table[column].astype(object).fillna("").astype(str).replace("1", "")
    if _measured(value) == "auc":
        return units.where(units.str.fullmatch("(.*·)?s"), (units + "·s").str.removeprefix("·"))
    return units


def has_own_unit(table: pd.DataFrame, value: str, design: Collection[str | None]) -> bool:
    """Whether `stated_units` are the value's, and not those of another column."""
    if value.endswith(tuple(_UNITS_IN_NAMES)) or _unit_column(table, value):
        return True
    numbers = set(table.select_dtypes("floating"))
    return not numbers - {value, *WAVELENGTHS, *REPEATS, *PLACES, *design}


def _unit_column(table: pd.DataFrame, value: str) -> str | None:
    value = _measured(value)
    own = "thb_unit" if value in ("hb", "hbo2") else f"{value}_unit"
    if own in table:
        return own
    if value in _CHANGES and _has_responses(table):
        return "response_unit" if "response_unit" in table else "unit"
    return "unit" if value in _OF_THE_IMAGE else None


def _has_responses(table: pd.DataFrame) -> bool:
    return any(name in table for name in _FEATURES)


def _measured(column: str) -> str:
    """The column that this one is the uncertainty of, or else itself."""
    return column.replace("_uncertainty", "")
