"""From a table of many rows to one number for each animal, tissue and visit.

Frames are averaged. Anything else in which an animal's rows differ is kept apart, or averaged
because that was asked for, or refused.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ..data.images import SAME_WAVELENGTH_NM
from ..data.positions import SAME_POSITION_MM
from ..data.wording import some
from ..errors import InputError, warn
from ..settings.comparison import ComparisonSettings

GROUP, ANIMAL, VISIT, TISSUE, VALUE = "_group", "_animal", "_visit", "_tissue", "_value"
"""The working columns, whatever the table calls its own."""
_REASON = "_reason"
_WAVELENGTHS = ("wavelength_nm", "wavelength")
_POSITIONS = ("position_mm", "z_mm")
_ALWAYS_APART = ("layer", "quantity", *_WAVELENGTHS)
_REPEATS = ("frame", "source_frame", "time_s", "repeat", "replicate", "index", "Unnamed: 0")
"""The last two are what pandas calls the numbers of the rows."""
_PLACES = ("scan", *_POSITIONS, "label")
"""Rows that differ in these may show different things. Animals need not have the same ones."""
_REMARKS = re.compile(
    r"name|(.*_)?(notes?|unit|change)|spoiled|reliable|match|review|mean|median|std|truth|mre|ncc|"
    r"sssim|auc|residual|baseline|response|(so2|thb|hbo2|hb).*|time_to_.*|"
    r".*_(uncertainty|share|fraction|db|mm|mm2|mm3)"
)
"""Columns that hold results or tell of them, and so set no two rows apart."""
_UNITS_IN_NAMES = {"_mm": "mm", "_mm2": "mm²", "_mm3": "mm³", "_s": "s"}
_OF_GEOMETRY = ("area_mm2", "volume_mm3", "depth_mm", "reliable_share")
"""These hold whether or not the region's pixels are reliable."""
_OF_A_RESPONSE = re.compile(r"(.*_)?change|auc|baseline|time_to_.*|(respond|ris|fall)ing_share")
"""In a batch's table these are of the map that was followed, which need not be that of `mean`."""
_OF_A_FIT = ("so2", "so2_uncorrected")
"""In a table that has both, they come from the signals, and hold where µa is withheld."""
_BASELINE = re.compile(r"(pre|before|base|baseline|bl)(?![a-z])|pre(?=op|inj|dose|treat)", re.I)
_NUMBER = re.compile(r"(?<![\w.])-\d+(?:\.\d+)?|\d+(?:\.\d+)?")


@dataclass(frozen=True)
class AnimalMeans:
    """One value for each animal, in each set of rows that is compared by itself."""

    table: pd.DataFrame
    """`apart`, then `GROUP`, `ANIMAL`, `VISIT`, `VALUE` and unit. NaN had no usable row."""
    apart: list[str]
    """The columns that tell those sets apart, such as label, name and wavelength_nm."""
    groups: list[Any]
    visits: list[Any]
    """Each in its order. Without such a column there is one, called ""."""
    measurements: int
    left_out: dict[str, int]
    """How many rows there were, and how many of them were not used, by the reason."""


def animal_means(table: pd.DataFrame, value: str, settings: ComparisonSettings) -> AnimalMeans:
    """Average each animal's usable rows of the column `value`."""
    rows = _chosen_rows(table, value, settings)
    rows, groups, visits = _with_design(rows, settings)
    rows = _with_tissues(rows, settings)
    rows[VALUE], rows[_REASON] = _usable_values(rows, value, settings)
    rows = _with_wavelengths_settled(rows, value, settings)
    left_out = rows.pop(_REASON).value_counts().to_dict()
    always = [one for one in _ALWAYS_APART if one in rows and one not in settings.average]
    apart = list(dict.fromkeys([*always, *settings.by]))
    apart = [one for one in apart if one in rows and one not in _design_columns(settings)]
    rows["unit"] = _units(rows, value)
    is_response = "response_note" in rows and _OF_A_RESPONSE.fullmatch(value)
    _note_doubts(rows, "response_note" if is_response else "note")
    _require_one_unit(rows, [TISSUE, *apart], value)

    cell = [TISSUE, *apart, GROUP, ANIMAL, VISIT]
    averaged = [one for one in settings.average if one in rows and one not in cell]
    _require_like_rows(rows, cell, averaged, value, settings)
    means = _averaged(rows, cell, averaged)
    means["unit"] = means.merge(
        _grouped(rows, [TISSUE, *apart])["unit"].first().reset_index(), how="left"
    )["unit"]
    tissues = _grouped(rows, [TISSUE])
    for column in ("name", "label"):
        if column in rows and column not in apart:
            means[column] = means[TISSUE].map(tissues[column].agg(_most_common))
            apart.insert(0, column)
    return AnimalMeans(means.drop(columns=TISSUE), apart, groups, visits, len(rows), left_out)


def comparable_columns(table: pd.DataFrame) -> list[str]:
    """The columns of a table that hold measurements."""
    placing = {*_ALWAYS_APART, *_REPEATS, *_PLACES, "match"}
    numeric = table.select_dtypes("number").dropna(axis="columns", how="all")
    return [name for name in numeric if name not in placing and "uncertainty" not in name]


def usual_value(table: pd.DataFrame) -> str:
    """The column that is compared unless another is chosen."""
    return "so2" if "so2" in table else "mean"


def _grouped(rows: pd.DataFrame, columns: Sequence[str]) -> Any:
    return rows.groupby(list(columns), sort=False, dropna=False, observed=True)


def _most_common(cells: pd.Series) -> Any:
    return cells.value_counts(dropna=False).index[0]


def _design_columns(settings: ComparisonSettings) -> set[str | None]:
    return {settings.group, settings.subject, settings.visit}


def require_column(table: pd.DataFrame, name: str, remedy: str = "") -> None:
    """Refuse a name that is no column's."""
    if name not in table:
        columns = list(map(str, table.columns))
        nearest = get_close_matches(name.lower(), columns, 1) or columns
        raise InputError(
            f"The table has no column {name}; {remedy}use {' or '.join(nearest)}."
            if len(nearest) == 1
            else f"The table has no column {name}; {remedy}use one of {', '.join(nearest)}."
        )


def _chosen_rows(table: pd.DataFrame, value: str, settings: ComparisonSettings) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError("This is not a table; give a DataFrame, such as a study's table.")
    if table.empty:
        raise InputError("The table has no rows; measure some tissues first.")
    require_column(table, settings.subject, "give the study a design, or ")
    for name in (value, *settings.where, *settings.by):
        require_column(table, name)
    for name in set(settings.average) - {*_PLACES, *_WAVELENGTHS}:
        require_column(table, name)
    rows = table.reset_index(drop=True)
    for name, wanted in settings.where.items():
        listed = [wanted] if np.isscalar(wanted) else list(wanted)
        rows = rows[rows[name].isin(_among(listed, rows[name].dropna().unique(), name))]
    naming = rows[[name for name in (settings.subject, "scan") if name in rows]]
    names = naming.stack().dropna().unique() if settings.exclude else ()
    excluded = _among(settings.exclude, names, " or ".join(naming))
    if (rows := rows[~naming.isin(excluded).any(axis="columns")]).empty:
        raise InputError("No row is left to compare; choose others with where and exclude.")
    return rows.copy()


def _among(wanted: Iterable[Any], present: Iterable[Any], column: str) -> list[Any]:
    """The values of a column that were asked for, perhaps as text, in the order of asking."""
    present, found = list(present), []
    tolerance = {"wavelength_nm": SAME_WAVELENGTH_NM}.get(column, 0)
    tolerance = SAME_POSITION_MM if column in _POSITIONS else tolerance
    for one in wanted:
        number = pd.to_numeric(one, errors="coerce")
        fitting = [
            cell
            for cell in present
            if (
                cell.strip().casefold() == str(one).casefold()
                if isinstance(cell, str)
                else str(cell) == str(one) or _is_near(cell, number, tolerance)
            )
        ]
        if not fitting:
            raise InputError(f"No row has {one} as its {column}; use one of {some(present)}.")
        found += fitting
    return list(dict.fromkeys(found))


def _is_near(cell: Any, number: float, tolerance: float) -> bool:
    return pd.api.types.is_number(cell) and abs(cell - number) <= tolerance


def _with_design(
    rows: pd.DataFrame, settings: ComparisonSettings
) -> tuple[pd.DataFrame, list[Any], list[Any]]:
    """The rows of the chosen groups and visits, with the working columns for those."""
    defaults, orders = ComparisonSettings(), []
    for working, role, chosen in (
        (GROUP, "group", settings.groups),
        (VISIT, "visit", settings.visits),
    ):
        column = getattr(settings, role)
        if column and (chosen or column != getattr(defaults, role)):
            require_column(rows, column)
        if column not in rows:
            rows[working] = ""
            orders.append([""])
            continue
        _require_clear_names(rows, column)
        order = list(rows[column].unique()) if role == "group" else _in_time(rows[column])
        order = _among(chosen, order, column) if chosen else order
        rows = rows[rows[column].isin(order)].copy()
        is_averaged = column in settings.average
        rows[working] = "" if is_averaged else rows[column].astype(object)
        orders.append([""] if is_averaged else order)
    _require_clear_names(rows, settings.subject)
    rows[ANIMAL] = rows[settings.subject].astype(object)
    if not settings.numbered_in_groups:
        _require_one_group_each(rows, settings)
    groups, visits = orders
    return rows, groups, visits


def _require_clear_names(rows: pd.DataFrame, column: str) -> None:
    """A blank would drop an animal, and a slip of the shift key would make two of one."""
    blank = rows[column].isna() | (rows[column].astype(str).str.strip() == "")
    if blank.any():
        which = some(rows.loc[blank, "scan"]) if "scan" in rows else f"{blank.sum()} row(s)"
        raise InputError(
            f"The {column} of {which} is blank; fill it in. pandas reads the name NA as a blank, "
            "and qpat.read_study does not."
        )
    seen: dict[str, Any] = {}
    for name in rows[column].unique():
        plain = unicodedata.normalize("NFKC", str(name)).strip(" .").casefold()
        if (other := seen.setdefault(plain, name)) != name:
            raise InputError(
                f"The column {column} has both {other!r} and {name!r}; spell them alike if they "
                "are one, or else tell them apart by more than letter case and spaces."
            )


def _in_time(visits: pd.Series) -> list[Any]:
    """Visits in the order of a Categorical or of their numbers, or else as they appear.

    One called baseline, before or pre comes first.
    """
    names = list(visits.unique())
    if isinstance(visits.dtype, pd.CategoricalDtype) and visits.dtype.ordered:
        return [name for name in visits.dtype.categories if name in names]
    if not all(isinstance(name, str) for name in names):
        return sorted(names, key=lambda name: (isinstance(name, str), name))
    first = [name for name in names if _BASELINE.match(name)]
    later = [name for name in names if name not in first]
    is_series = len({_NUMBER.sub("", name) for name in later}) == 1
    # Of several numbers, only those of a date that starts with its year sort by time.
    if is_series and all(len(_numbers_in(one)) == 1 or re.match(r"\d{4}\D", one) for one in later):
        later.sort(key=_numbers_in)
    return first + later


def _numbers_in(name: str) -> list[float]:
    return list(map(float, _NUMBER.findall(name)))


def _require_one_group_each(rows: pd.DataFrame, settings: ComparisonSettings) -> None:
    groups = _grouped(rows, [ANIMAL])[GROUP].unique()
    if not (shared := groups[groups.map(len) > 1]).empty:
        raise InputError(
            f"The {settings.subject} {some(shared.index)} is in more than one {settings.group} "
            f"({some(shared.iloc[0])}). If each has animals of its own, rename them or set "
            "numbered_in_groups. If these are the same animals, compare visits, with "
            f"{settings.group} as the column of visits."
        )


def _with_tissues(rows: pd.DataFrame, settings: ComparisonSettings) -> pd.DataFrame:
    """A tissue goes by its name, since its number may differ from one scan to the next."""
    numbered = "tissue " + rows["label"].map("{:g}".format) if _has_numbers(rows) else None
    fallback = rows.get("label", "") if numbered is None else numbered
    if "name" in rows and "name" not in _design_columns(settings):
        names = rows["name"].astype(object).fillna("").astype(str).str.strip()
        rows["name"] = fallback = names.where(names != "", fallback)
    rows[TISSUE] = pd.Series(fallback, rows.index).astype(str).str.casefold()
    return rows


def _has_numbers(rows: pd.DataFrame) -> bool:
    return "label" in rows and pd.api.types.is_numeric_dtype(rows["label"])


def _usable_values(
    rows: pd.DataFrame, value: str, settings: ComparisonSettings
) -> tuple[pd.Series, pd.Series]:
    """The column as numbers, with NaN in the rows that must not count, and the reason for each."""
    values = pd.to_numeric(rows[value], errors="coerce").astype(float)
    if (is_text := values.isna() & rows[value].notna()).any():
        raise InputError(
            f"The column {value} holds {rows.loc[is_text, value].iloc[0]!r}, which is no number; "
            "choose a column of measurements."
        )
    reasons = {"had no value": ~np.isfinite(values)}
    if "spoiled" in rows:
        reasons["were spoiled by breathing"] = _is_flagged(rows, "spoiled", True)
    if "review" in rows:
        reasons["had regions that matched poorly"] = _is_flagged(rows, "review", True)
    is_fitted = value in _OF_A_FIT and all(name in rows for name in _OF_A_FIT)
    if not (is_fitted or value in _OF_GEOMETRY):
        if "reliable" in rows:
            reasons["were not reliable"] = _is_flagged(rows, "reliable", False)
        if "reliable_share" in rows:
            least = settings.min_reliable_share
            reasons[f"had under {least:.0%} of reliable pixels"] = rows["reliable_share"] < least
    why = pd.Series(None, rows.index, object)
    for reason, applies in reasons.items():
        why[applies] = reason
    return values.where(why.isna()), why


def _is_flagged(rows: pd.DataFrame, column: str, state: bool) -> pd.Series:
    if not (unclear := rows[column][~rows[column].isin([0, 1, True, False])].dropna()).empty:
        raise InputError(f"The column {column} holds {unclear.iloc[0]!r}; use True or False.")
    return rows[column].isin([state, int(state)])


def _with_wavelengths_settled(
    rows: pd.DataFrame, value: str, settings: ComparisonSettings
) -> pd.DataFrame:
    """Join wavelengths that differ only by rounding, and drop them if the value has none.

    sO₂ and areas are repeated in the row of each wavelength, and are still only one comparison.
    """
    if "wavelength_nm" in rows:
        stated = np.sort(rows["wavelength_nm"].dropna().unique())
        starts = stated[np.diff(stated, prepend=-np.inf) > SAME_WAVELENGTH_NM]
        firsts = starts[np.searchsorted(starts, stated, side="right") - 1]
        rows["wavelength_nm"] = rows["wavelength_nm"].map(dict(zip(stated, firsts, strict=True)))
    spectral = [name for name in _WAVELENGTHS if name in rows]
    if not spectral or set(spectral) & {*settings.by, *_design_columns(settings)}:
        return rows
    placing = [name for name in rows if not _REMARKS.fullmatch(str(name)) or name in _PLACES]
    placing = [name for name in placing if name not in (*spectral, value, VALUE, _REASON)]
    placing = [one for one in placing if one in (*_PLACES, *_REPEATS) or rows[one].dtype != float]
    spectra = _grouped(rows, placing)
    if spectra[spectral].nunique().to_numpy().max() < 2 or spectra[value].nunique().max() > 1:
        return rows
    rows[_REASON] = spectra[_REASON].transform("first")  # one bad wavelength spoils the spectrum
    rows[VALUE] = rows[VALUE].where(rows[_REASON].isna())
    return rows.drop_duplicates(placing).drop(columns=spectral)


def _note_doubts(rows: pd.DataFrame, column: str) -> None:
    """A value that was given with a caution counts, and the caution must not get lost."""
    if column in rows:
        noted = rows[rows[VALUE].notna() & (rows[column].astype(object).fillna("") != "")]
        if len(noted):
            warn(f"Rows of {some(noted[ANIMAL])} count, but have notes: {noted[column].iloc[0]}")


def _units(rows: pd.DataFrame, value: str) -> pd.Series | str:
    for ending, unit in _UNITS_IN_NAMES.items():
        if value.endswith(ending):
            return unit
    if value.startswith("so2") or value.endswith(("_share", "_fraction")):
        return ""
    own = "thb_unit" if value in ("hb", "hbo2") else f"{value}_unit"
    column = own if own in rows else "unit"
    if "response_note" in rows and _OF_A_RESPONSE.fullmatch(value):
        column = "response_unit"
    if column not in rows:
        return ""
    units = rows[column].astype(object).fillna("").astype(str).replace("1", "")
    return (units + "·s").str.removeprefix("·") if value == "auc" else units


def _require_one_unit(rows: pd.DataFrame, apart: list[str], value: str) -> None:
    for units in _grouped(rows, apart)["unit"].unique():
        if len(units) > 1:
            raise InputError(
                f"The column {value} mixes the units {' and '.join(map(repr, units))}; compare "
                "only rows that hold one quantity, as with where."
            )


def _require_like_rows(
    rows: pd.DataFrame,
    cell: list[str],
    averaged: list[str],
    value: str,
    settings: ComparisonSettings,
) -> None:
    """Refuse to average rows that differ in more than their frame, unless that was asked for."""
    settled = {*cell, *averaged, *_REPEATS, *_design_columns(settings), value, VALUE}
    others = [one for one in rows if one not in settled and not _REMARKS.fullmatch(str(one))]
    cells = _grouped(rows, [*cell, *averaged])
    for column in dict.fromkeys([*others, *(one for one in _POSITIONS if one in rows)]):
        if column in settled or not (differing := _differing(cells, rows, column)):
            continue
        key, values = differing
        animal = key[cell.index(ANIMAL)]
        remedies = f"add {column} to average, to average over it; or to by, to compare each apart"
        if column == "scan":
            remedies = "name their visits in the design; or add scan to average, if they are alike"
        elif column in _POSITIONS:
            remedies += "; or choose one with where"
        raise InputError(f"The rows of {animal} differ in {column} ({some(values)}); {remedies}.")


def _differing(cells: Any, rows: pd.DataFrame, column: str) -> tuple[Any, Any] | None:
    """A cell whose rows this column sets apart, and their values there; None if there is none."""
    if column in _POSITIONS:
        varies = cells[column].max() - cells[column].min() > SAME_POSITION_MM
    else:
        varies = cells[column].nunique(dropna=False) > 1
    if not varies.any():
        return None
    values = cells[column].unique()[varies]
    if pd.api.types.is_float_dtype(rows[column]) and column not in _PLACES:
        # A measurement differs everywhere. The levels of a factor, such as a dose, come again.
        values = values[values.map(lambda one: frozenset(one[~pd.isna(one)])).duplicated()]
        values = values[values.map(lambda one: pd.notna(one).sum() > 1).astype(bool)]
    return None if values.empty else (values.index[0], values.iloc[0])


def _averaged(rows: pd.DataFrame, cell: list[str], averaged: list[str]) -> pd.DataFrame:
    """Frames first, so that a scan, position or visit with more of them counts no more."""
    levels = _grouped(rows, [*cell, *averaged])[VALUE].mean().reset_index()
    means = _grouped(levels, cell)[VALUE].mean()
    # An animal that lacks a wavelength or a visit would have a mean of other things.
    if common := [name for name in averaged if name not in _PLACES]:
        needed = len(levels[common].drop_duplicates())
        usable = _grouped(levels, [*cell, *common])[VALUE].mean().reset_index()
        means = means.where(_grouped(usable, cell)[VALUE].count() == needed)
    return means.reset_index()
