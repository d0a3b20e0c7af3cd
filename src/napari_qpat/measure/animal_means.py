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
from ..data.positions import SAME_POSITION_MM, number_positions
from ..data.wording import some
from ..errors import InputError, warn
from ..settings.comparison import ComparisonSettings
from . import table_columns
from .table_columns import DURATION, PLACES, POSITIONS, REPEATS, WAVELENGTHS
from .visit_order import by_their_names

GROUP, ANIMAL, VISIT, TISSUE, VALUE = "_group", "_animal", "_visit", "_tissue", "_value"
"""The working columns, whatever the table calls its own."""
_REASON = "_reason"
_ALWAYS_APART = ("layer", "quantity", *WAVELENGTHS)
_SAME_DURATION = 0.05
"""Responses that were followed for times within this share of each other can be compared."""
_MOST_NOTES = 5
_OF_GEOMETRY = ("area_mm2", "volume_mm3", "depth_mm", "reliable_share")
"""These hold whether or not the region's pixels are reliable."""
_OF_A_FRAME = {"spoiled": "were spoiled by breathing", "misfired": "came from a laser's misfire"}
"""The flags that leave a frame out, and how the methods say so."""
_OF_A_FIT = ("so2", "so2_uncorrected")
"""In a table that has both, they come from the signals, and hold where µa is withheld."""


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
    averaged: list[str]
    """The columns that some animal's value is a mean over. Rows that only repeat are "repeat"."""
    excluded: list[str]
    """What the setting `exclude` stood for, in words."""


def animal_means(
    table: pd.DataFrame, value: str, settings: ComparisonSettings, across_visits: bool
) -> AnimalMeans:
    """Average each animal's usable rows of `value`. `across_visits`, one is taken from another."""
    rows, excluded = _chosen_rows(table, value, settings)
    rows, groups, visits = _with_design(rows, settings, across_visits)
    rows = _with_tissues(rows, settings)
    rows[VALUE], rows[_REASON] = _usable_values(rows, value, settings)
    if table_columns.is_of_a_course(rows, value):
        rows = _one_row_a_course(rows, value, settings)
    rows = _with_wavelengths_settled(rows, value, settings)
    left_out = rows.pop(_REASON).value_counts().to_dict()
    always = [one for one in _ALWAYS_APART if one in rows and one not in settings.average]
    apart = list(dict.fromkeys([*always, *settings.by]))
    apart = [one for one in apart if one in rows and one not in _design_columns(settings)]
    rows["unit"] = table_columns.stated_units(rows, value)
    _require_one_unit(rows, [TISSUE, *apart], value)
    if not table_columns.has_own_unit(table, value, _design_columns(settings)):
        rows["unit"] = ""
    _require_one_duration(rows, [TISSUE, *apart, *([] if across_visits else [VISIT])], value)
    is_response = "response_note" in rows and table_columns.is_response(rows, value)
    _note_doubts(rows, "response_note" if is_response else "note")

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
    over = _averaged_over(rows.dropna(subset=VALUE), cell, averaged)
    means = means.drop(columns=TISSUE)
    return AnimalMeans(means, apart, groups, visits, len(rows), left_out, over, excluded)


def comparable_columns(table: pd.DataFrame) -> list[str]:
    """The columns of a table that hold measurements."""
    placing = {*_ALWAYS_APART, *REPEATS, *PLACES, "match"}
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


def _chosen_rows(
    table: pd.DataFrame, value: str, settings: ComparisonSettings
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that `where` and `exclude` leave, and what was excluded."""
    if not isinstance(table, pd.DataFrame):
        raise InputError("This is not a table; give a DataFrame, such as a study's table.")
    if table.empty:
        raise InputError("The table has no rows; measure some tissues first.")
    require_column(table, settings.subject, "give the study a design, or ")
    for name in (value, *settings.where, *settings.by):
        require_column(table, name)
    for name in set(settings.average) - {*PLACES, *WAVELENGTHS}:
        require_column(table, name)
    rows = _with_places_settled(table.reset_index(drop=True), settings)
    excluded = dict(_named_rows(rows, name, settings) for name in settings.exclude)
    is_kept = ~rows.index.isin([row for own in excluded.values() for row in own])
    for name, wanted in settings.where.items():
        listed = [wanted] if np.isscalar(wanted) else list(wanted)
        is_kept &= rows[name].isin(_among(listed, rows[name].dropna().unique(), name)).to_numpy()
    if not is_kept.any():
        raise InputError("No row is left to compare; choose others with where and exclude.")
    return rows[is_kept].copy(), list(excluded)


def _with_places_settled(rows: pd.DataFrame, settings: ComparisonSettings) -> pd.DataFrame:
    """Wavelengths and positions as numbers, with one position for all the readings of a place."""
    for column in (one for one in ("wavelength_nm", *POSITIONS) if one in rows):
        if not pd.api.types.is_numeric_dtype(rows[column]):
            cells = rows[column].astype(object).fillna("").map(lambda one: str(one).strip())
            numbers = cells.map({cell: _number(cell, column) for cell in cells.unique()})
            if not (unclear := cells[numbers.isna() & (cells != "")]).empty:
                raise InputError(
                    f"The column {column} holds {unclear.iloc[0]!r}; give numbers in "
                    f"{column[-2:]}, or give the column another name."
                )
            rows[column] = numbers.astype(float)
    for column in (one for one in POSITIONS if one in rows):
        naming = [one for one in rows if one in {*_design_columns(settings), "scan"} - {column}]
        rows[column] = _grouped(rows, naming)[column].transform(_joined_positions)
        if column in (*settings.by, *_design_columns(settings)):
            rows[column] = _joined_positions(rows[column])
    return rows


def _joined_positions(positions: pd.Series) -> pd.Series:
    positions = positions.astype(float)
    return positions.groupby(number_positions(positions.to_numpy())).transform("median")


def _number(cell: Any, column: str) -> float:
    """NaN for what is none. The unit that ends the column's name may follow it."""
    text = str(cell).casefold().removesuffix(column.rpartition("_")[2]).strip()
    return float(pd.to_numeric(text, errors="coerce"))


def _named_rows(rows: pd.DataFrame, name: Any, settings: ComparisonSettings) -> tuple[str, Any]:
    """The one animal or scan that a name in `exclude` stands for, in words, and its rows."""
    subject, text = settings.subject, str(name)
    group = settings.group if settings.numbered_in_groups and settings.group in rows else None
    columns = [one for one in dict.fromkeys([subject, "scan"]) if one in rows]
    readings: dict[tuple[Any, ...], tuple[str, str]] = {}
    for column in columns:
        keys = [group, column] if group and column == subject else [column]
        wanted = re.sub(rf"(?i)^{re.escape(column)}\s*=\s*", "", text)
        for key, own in _grouped(rows.dropna(subset=column), keys):
            whole = "/".join(map(str, key))
            if _fits(key[-1], wanted, column) or _fits(whole, wanted, column):
                words = f"{column} {key[-1]}" + (f" of {group} {key[0]}" if key[1:] else "")
                words += f" of {subject} {some(own[subject])}" if column != subject else ""
                readings.setdefault(tuple(own.index), (words, f"{column}={whole}"))
    if not readings:
        raise InputError(
            f"No row has {name} as its {' or '.join(columns)}; use one of "
            f"{some(rows[columns].unstack().dropna())}."
        )
    if len(readings) > 1:
        meanings, spellings = (" or ".join(part) for part in zip(*readings.values(), strict=True))
        raise InputError(f"{name} could be {meanings}; to exclude one, write {spellings}.")
    ((own_rows, (words, _)),) = readings.items()
    return words, own_rows


def _among(wanted: Iterable[Any], present: Iterable[Any], column: str) -> list[Any]:
    """The values of a column that were asked for, perhaps as text, in the order of asking."""
    present, found = list(present), []
    for one in wanted:
        if not (fitting := [cell for cell in present if _fits(cell, one, column)]):
            raise InputError(f"No row has {one} as its {column}; use one of {some(present)}.")
        found += fitting
    return list(dict.fromkeys(found))


def _fits(cell: Any, wanted: Any, column: str) -> bool:
    if isinstance(cell, str):
        return cell.strip().casefold() == str(wanted).casefold()
    tolerance = {"wavelength_nm": SAME_WAVELENGTH_NM}.get(column, 0)
    tolerance = SAME_POSITION_MM if column in POSITIONS else tolerance
    if str(cell) == str(wanted):
        return True
    return pd.api.types.is_number(cell) and abs(cell - _number(wanted, column)) <= tolerance


def _with_design(
    rows: pd.DataFrame, settings: ComparisonSettings, across_visits: bool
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
        is_averaged = column in settings.average
        order = list(rows[column].unique())
        if chosen:
            order = _among(chosen, order, column)
        elif isinstance(dtype := rows[column].dtype, pd.CategoricalDtype) and dtype.ordered:
            order = [name for name in dtype.categories if name in order]
        elif role == "visit" and column != defaults.group:  # a crossover's groups have no time
            order = _in_time(order, must_be_known=across_visits and not is_averaged)
        rows = rows[rows[column].isin(order)].copy()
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


def _in_time(visits: list[Any], must_be_known: bool) -> list[Any]:
    if (order := by_their_names(visits)) is None and must_be_known:
        raise InputError(
            f"The names of the visits ({some(visits)}) do not say which came first, and that "
            "decides the sign of each change; give them as visits, from the earliest to the latest."
        )
    return order or visits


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
    is_of_a_course = table_columns.is_of_a_course(rows, value)
    for column, reason in _OF_A_FRAME.items():
        if column in rows and not is_of_a_course:
            reasons[reason] = _is_flagged(rows, column, True)
    review = "response_review" if is_of_a_course and "response_review" in rows else "review"
    if review in rows:
        reasons["had regions that matched poorly"] = _is_flagged(rows, review, True)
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


def _one_row_a_course(rows: pd.DataFrame, value: str, settings: ComparisonSettings) -> pd.DataFrame:
    """A course has left out its bad frames already, so it counts if any of its rows does."""
    placing = {*PLACES, *_ALWAYS_APART, *settings.by, *settings.average, *_design_columns(settings)}
    usable_first = rows.loc[rows[_REASON].notna().sort_values(kind="stable").index]
    return usable_first.drop_duplicates([*placing.intersection(rows), TISSUE, value]).sort_index()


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
    spectral = [name for name in WAVELENGTHS if name in rows]
    if not spectral or set(spectral) & {*settings.by, *_design_columns(settings)}:
        return rows
    ignored = {*table_columns.remarks(rows), *spectral, value, VALUE, _REASON}
    stated_apart = {*PLACES, *REPEATS, *settings.by, *settings.average, *_design_columns(settings)}
    placing = [name for name in rows if name not in ignored]
    placing = [name for name in placing if name in stated_apart or rows[name].dtype != float]
    spectra = _grouped(rows, placing)
    if spectra[spectral].nunique().to_numpy().max() < 2 or spectra[value].nunique().max() > 1:
        return rows
    if value not in _OF_GEOMETRY:
        _note_other_spectra(rows, value)
    rows[_REASON] = spectra[_REASON].transform("first")  # one bad wavelength spoils the spectrum
    rows[VALUE] = rows[VALUE].where(rows[_REASON].isna())
    return rows.drop_duplicates(placing).drop(columns=spectral)


def _note_other_spectra(rows: pd.DataFrame, value: str) -> None:
    """The light colours each wavelength differently, so other ones give another sO₂."""
    if odd := with_other_wavelengths(rows, "scan" if "scan" in rows else ANIMAL):
        warn(
            f"The wavelengths of {some(odd)} are not those of the others, which can shift {value} "
            "by itself; exclude them, or unmix only the wavelengths that all have."
        )


def with_other_wavelengths(table: pd.DataFrame, column: str) -> list[Any]:
    """The scans or animals that were not measured at the wavelengths that most of them were."""
    if "wavelength_nm" not in table:
        return []
    spectra = table["wavelength_nm"].round().dropna().groupby(table[column]).agg(frozenset)
    return list(spectra.index[spectra != _most_common(spectra)]) if len(spectra) else []


def _note_doubts(rows: pd.DataFrame, column: str) -> None:
    """A value that was given with a caution counts, and the caution must not get lost."""
    if column in rows:
        cautions = table_columns.cautions(rows[column])
        noted = rows[rows[VALUE].notna() & (cautions != "")]
        notes = list(noted.groupby(cautions, sort=False)[ANIMAL])
        for note, animals in notes[:_MOST_NOTES]:
            warn(f"Rows of {some(animals)} count, but have a note: {note}")
        if others := [animal for _, animals in notes[_MOST_NOTES:] for animal in animals]:
            warn(f"Rows of {some(others)} count, but have other notes; see the column {column}.")


def _require_one_duration(rows: pd.DataFrame, apart: list[str], value: str) -> None:
    """An area grows with the time that it is taken over, whatever the response."""
    rows = rows.dropna(subset=VALUE)
    scans = rows.get("scan", rows[ANIMAL])
    if DURATION in rows and table_columns.depends_on_duration(value):
        durations = pd.to_numeric(rows[DURATION], errors="coerce").astype(float)
        remedy = "Run dynamics with an until_s of at most the baseline's end plus the shortest"
    elif _is_mean_over_a_challenge(rows, value):
        of_each = _grouped(rows.assign(scan=scans), list({*apart, GROUP, VISIT, "scan"}))["time_s"]
        durations = of_each.transform("max") - of_each.transform("min")
        remedy = "Compare mean_change, with an until_s that every scan reaches; or choose frames"
    else:
        return
    for _, part in _grouped(rows, apart):
        times, names = durations[part.index], scans[part.index]
        if (is_short := (1 + _SAME_DURATION) * times < times.max()).any():
            raise InputError(
                f"{value} depends on how long a response is followed, and that was shorter in "
                f"{some(names[is_short])} (down to {times.min():g} s) than in "
                f"{some(names[~is_short])} (up to {times.max():g} s). {remedy}; or exclude the "
                "short scans."
            )


def _is_mean_over_a_challenge(rows: pd.DataFrame, value: str) -> bool:
    """Whether the frames to be averaged are those of a baseline and of a response."""
    is_of_frames = not (table_columns.is_of_a_course(rows, value) or value in _OF_GEOMETRY)
    return is_of_frames and "response_note" in rows and "time_s" in rows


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
    settled = {*cell, *averaged, *REPEATS, *_design_columns(settings), value, VALUE}
    settled |= table_columns.remarks(rows)
    cells = _grouped(rows, [*cell, *averaged])
    for column in rows:
        if column in settled or not (differing := _differing(cells, rows, column)):
            continue
        key, values = differing
        animal = key[cell.index(ANIMAL)]
        remedies = f"add {column} to average, to average over it; or to by, to compare each apart"
        if column == "scan":
            remedies = "name their visits in the design; or add scan to average, if they are alike"
        elif column in POSITIONS:
            remedies += "; or choose one with where"
        raise InputError(f"The rows of {animal} differ in {column} ({some(values)}); {remedies}.")


def _differing(cells: Any, rows: pd.DataFrame, column: str) -> tuple[Any, Any] | None:
    """A cell whose rows this column sets apart, and their values there; None if there is none."""
    varies = cells[column].nunique(dropna=False) > 1
    if not varies.any():
        return None
    values = cells[column].unique()[varies]
    if pd.api.types.is_float_dtype(rows[column]) and column not in PLACES:
        # A measurement differs everywhere. The levels of a factor, such as a dose, come again.
        values = values[values.map(lambda one: frozenset(one[~pd.isna(one)])).duplicated()]
        values = values[values.map(lambda one: pd.notna(one).sum() > 1).astype(bool)]
    return None if values.empty else (values.index[0], values.iloc[0])


def _averaged(rows: pd.DataFrame, cell: list[str], averaged: list[str]) -> pd.DataFrame:
    """Frames first, so that a scan, position or visit with more of them counts no more."""
    levels = _grouped(rows, [*cell, *averaged])[VALUE].mean().reset_index()
    means = _grouped(levels, cell)[VALUE].mean()
    # An animal that lacks a wavelength or a visit would have a mean of other things.
    if common := [name for name in averaged if name not in PLACES]:
        needed = len(levels[common].drop_duplicates())
        usable = _grouped(levels, [*cell, *common])[VALUE].mean().reset_index()
        means = means.where(_grouped(usable, cell)[VALUE].count() == needed)
    return means.reset_index()


def _averaged_over(usable: pd.DataFrame, cell: list[str], averaged: list[str]) -> list[str]:
    """Those in which some animal had several values to average."""
    over = [name for name in averaged if (_grouped(usable, cell)[name].nunique() > 1).any()]
    if usable.duplicated([*cell, *averaged]).any():
        over.insert(0, "frame" if "frame" in usable else "repeat")
    return over
