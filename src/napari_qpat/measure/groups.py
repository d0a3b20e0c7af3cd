"""Groups and visits compared, with the animal as the unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..data.wording import some
from ..errors import InputError, warn
from ..settings.comparison import Between, ComparisonSettings
from .animal_means import ANIMAL, GROUP, VALUE, VISIT, AnimalMeans, animal_means, require_column

_FEWEST_ANIMALS = 2
_ROUNDING = 1e-6
"""Values that spread by less than this share of their size differ only by single precision."""
_RESULTS = (
    *("first", "second", "n_first", "n_second", "mean_first", "mean_second", "difference"),
    *("ci_low", "ci_high", "t", "df", "p_value", "p_adjusted", "unit", "note"),
)


@dataclass(frozen=True)
class Comparison:
    """The tests of one column, and the animals' values that they were made on."""

    between: Between
    value: str
    settings: ComparisonSettings
    animals: AnimalMeans
    rows: pd.DataFrame
    """As `compare_groups`, `compare_visits` or `compare_changes` gives them."""
    lacking: list[Any]
    """The animals that some test had to do without."""

    def parts(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
        """Each tissue and wavelength, with its animals' values and its tests."""
        tests = _split(self.rows, self.animals.apart)
        each = zip(_split(self.animals.table, self.animals.apart), tests, strict=True)
        return ((key, animals, rows) for (key, animals), (_, rows) in each)

    def animal_table(self) -> pd.DataFrame:
        """Each animal's value, under the names that the study has for its columns."""
        settings, table = self.settings, self.animals.table
        names = {GROUP: settings.group, ANIMAL: settings.subject, VISIT: settings.visit}
        kept = [column for column in names if (table[column] != "").any()]
        table = table[[*self.animals.apart, *kept, VALUE, "unit"]]
        return table.rename(columns=names | {VALUE: self.value})


def compare_groups(
    table: pd.DataFrame,
    value: str,
    group: str = "group",
    subject: str = "animal",
    **settings: Any,
) -> pd.DataFrame:
    """Compare groups by Welch's t-test, on one mean for each animal.

    Each tissue, wavelength and visit is compared by itself, and each group with every other. A
    tissue goes by its `name` where it has one. An animal's frames are averaged, but for rows that
    are blank, `spoiled` or mostly unreliable. Rows that differ in anything else, such as their
    scan or position, are refused until `average` or `by` names that column.

    Parameters
    ----------
    table
        A study's table, or any with a column for the group and one for the animal.
    value
        The column to compare, such as "so2", "mean" or "volume_mm3".
    group, subject
        The columns that name each row's group and its animal.

    Other Parameters
    ----------------
    visit
        The column of visits, if there is one and it is not called "visit".
    groups, visits
        Only these, in this order. By default groups come as they appear in the table. Visits come
        in the order of time, if their names (30min, day7, pre and post), a study's design table
        or an ordered Categorical give it; otherwise a change is refused until they are stated.
    against_first
        Compare only with the first group or visit, such as the control.
    where
        Only some rows, as in ``{"name": ["liver", "kidney"], "wavelength_nm": 800}``.
    exclude
        Animals or scans to leave out, by their names. Where a name could be either, write
        "animal=4" or "scan=4"; with `numbered_in_groups`, "control/4".
    by, average
        Columns whose values are compared apart, and columns that each animal is averaged over.
    numbered_in_groups
        The same name in two groups stands for two animals. By default it is refused.
    min_reliable_share
        Rows with a lower `reliable_share` are left out; 0.5 by default.
    confidence
        Of the intervals; 0.95 by default.

    Returns
    -------
    DataFrame
        A row for each label and pair of groups: `first` and `second`, with their `n_` of animals
        and `mean_`; `difference`, the second less the first, from `ci_low` to `ci_high`; `t`,
        `df` and the two-sided `p_value`; and `p_adjusted`, by Holm's method over all the rows.
        The intervals are not adjusted. `note` names any animal that a row lacks, and says why a
        row has no test.

    Raises
    ------
    InputError
        For a group with fewer than two animals, and for an `auc`, `mean_change` or share that
        responds, if the rows' `duration_s` differ by more than 5%.

    Examples
    --------
    >>> import pandas as pd, napari_qpat as qpat
    >>> table = pd.DataFrame({"group": ["control"] * 3 + ["treated"] * 3, "animal": list("abcdef")})
    >>> table = table.assign(label=1, so2=[0.60, 0.62, 0.64, 0.50, 0.52, 0.54])
    >>> rows = qpat.compare_groups(table, "so2")
    >>> rows[["label", "difference", "ci_low", "ci_high", "p_value"]].round(4)
       label  difference  ci_low  ci_high  p_value
    0      1        -0.1 -0.1453  -0.0547   0.0036
    """
    return compare(table, value, "groups", group=group, subject=subject, **settings).rows


def compare_visits(table: pd.DataFrame, value: str, **settings: Any) -> pd.DataFrame:
    """Compare visits in pairs within each group, by the paired t-test on each animal's means.

    An animal that lacks either visit is left out of that pair, with a warning.

    Parameters
    ----------
    table, value
        As for `compare_groups`. The table needs no groups.

    Other Parameters
    ----------------
    **settings
        Those of `compare_groups`. With ``group=None`` the animals of all groups are pooled.

    Returns
    -------
    DataFrame
        As from `compare_groups`, with a row for each group. `first` and `second` are visits.

    Examples
    --------
    >>> import pandas as pd, napari_qpat as qpat
    >>> table = pd.DataFrame({"animal": list("abcabc"), "visit": ["day0"] * 3 + ["day7"] * 3})
    >>> table["so2"] = [0.50, 0.60, 0.70, 0.54, 0.65, 0.76]
    >>> qpat.compare_visits(table, "so2")[["first", "second", "difference", "p_value"]].round(4)
      first second  difference  p_value
    0  day0   day7        0.05   0.0131
    """
    return compare(table, value, "visits", **settings).rows


def compare_changes(table: pd.DataFrame, value: str, **settings: Any) -> pd.DataFrame:
    """Compare the groups' changes between two visits, by Welch's t-test on each animal's change.

    This tests whether a treatment acted. That one group changed significantly and another did not
    is no such test. An animal that lacks either visit is left out of that pair, with a warning.

    Parameters
    ----------
    table, value
        As for `compare_groups`.

    Other Parameters
    ----------------
    **settings
        Those of `compare_groups`.

    Returns
    -------
    DataFrame
        As from `compare_groups`, with a row for each `from_visit` and `to_visit`. `mean_first`
        and `mean_second` are the groups' mean changes.

    Examples
    --------
    >>> import pandas as pd, napari_qpat as qpat
    >>> before = pd.DataFrame({"group": list("cccttt"), "animal": list("abcdef"), "so2": 0.6})
    >>> after = before.assign(so2=[0.60, 0.62, 0.64, 0.50, 0.52, 0.54])
    >>> table = pd.concat([before.assign(visit="day0"), after.assign(visit="day7")])
    >>> qpat.compare_changes(table, "so2")[["mean_first", "mean_second", "p_value"]].round(4)
       mean_first  mean_second  p_value
    0        0.02        -0.08   0.0036
    """
    return compare(table, value, "changes", **settings).rows


def compare(table: pd.DataFrame, value: str, between: Between, **given: Any) -> Comparison:
    """Any of the three comparisons, with all that a plot or a paper needs of it."""
    if between not in get_args(Between):
        raise InputError(f"between is {between!r}; give groups, visits or changes.")
    settings = ComparisonSettings(**given)
    if settings.group == settings.visit:  # whichever was left at its default gives way
        settings = settings.model_copy(update={"group" if between == "visits" else "visit": None})
    animals = animal_means(table, value, settings, across_visits=between != "groups")
    if between != "visits":
        _require_several(table, settings.group, animals.groups, "group")
    if between != "groups":
        _require_several(table, settings.visit, animals.visits, "visit")
    _require_enough_animals(animals, value)

    tests = {"groups": _of_groups, "visits": _of_visits, "changes": _of_changes}[between]
    found, lacking = [], []
    for key, part in _split(animals.table, animals.apart):
        values = part.set_index([GROUP, ANIMAL, VISIT])[VALUE].unstack(VISIT, sort=False)
        values = values.reindex(index=_expected(animals, key, settings), columns=animals.visits)
        for row in tests(values, animals, settings):
            lacking += row.pop("lacking")
            found.append(key | row | {"unit": part["unit"].iloc[0]})
    rows = pd.DataFrame(found)
    rows = rows.reindex(columns=[*rows.columns.difference(_RESULTS, sort=False), *_RESULTS])
    if rows["p_value"].isna().all():
        raise InputError(f"Nothing can be tested in {value}. {rows['note'].iloc[0]}")
    if lacking:
        warn(f"Some comparisons of {value} lack {some(lacking)}; see the column note.")
    rows["p_adjusted"] = holm(rows["p_value"].to_numpy())
    return Comparison(between, value, settings, animals, rows, lacking)


def possible_comparisons(table: pd.DataFrame, settings: ComparisonSettings) -> list[Between]:
    """Those for which a table has groups or visits enough."""
    has_groups, has_visits = (
        name in table and name not in settings.average and len(chosen or table[name].unique()) > 1
        for name, chosen in ((settings.group, settings.groups), (settings.visit, settings.visits))
    )
    possible: dict[Between, bool] = {
        "changes": has_groups and has_visits,
        "groups": has_groups,
        "visits": has_visits,
    }
    return [between for between, is_possible in possible.items() if is_possible]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding. NaN counts as no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    remaining = np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1)
    return adjusted


def _split(table: pd.DataFrame, columns: list[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    if not columns:
        return [({}, table)]
    parts = table.groupby(columns, sort=False, dropna=False, observed=True)
    return [(dict(zip(columns, key, strict=True)), part) for key, part in parts]


def _expected(animals: AnimalMeans, key: dict[str, Any], settings: ComparisonSettings) -> pd.Index:
    """The animals that should have a tissue. Those of the other sex, say, are not missed."""
    table = animals.table
    for column in set(settings.by) & set(key):
        table = table[table[column].isin([key[column]])]
    return pd.MultiIndex.from_frame(table[[GROUP, ANIMAL]].drop_duplicates())


def _require_several(table: pd.DataFrame, column: str | None, names: list[Any], what: str) -> None:
    require_column(table, column or what, f"name each scan's {what} in the study's design, or ")
    if len(names) < 2:
        raise InputError(f"There is only one {what} to compare ({names[0] or 'all'}); give two.")


def _require_enough_animals(animals: AnimalMeans, value: str) -> None:
    table = animals.table
    for group in animals.groups:
        members = table[table[GROUP] == group]
        usable = members.dropna(subset=VALUE)[ANIMAL].unique()
        if len(usable) >= _FEWEST_ANIMALS:
            continue
        count = f"only one animal ({usable[0]})" if len(usable) else "no animal"
        if members[ANIMAL].nunique() > len(usable):
            reasons = " or ".join(animals.left_out) or "lacked some of what is averaged over"
            count += f" with a usable {value}, since the other rows {reasons}"
        raise InputError(
            f"{f'The group {group}' if group != '' else 'The study'} has {count}. A test needs at "
            "least two, however many frames each has; add animals, or leave it out of groups."
        )


def _pairs(names: list[Any], settings: ComparisonSettings) -> list[tuple[Any, Any]]:
    pairs = list(combinations(names, 2))
    return pairs[: len(names) - 1] if settings.against_first else pairs


def _members(values: Any, group: Any) -> Any:
    return values[values.index.get_level_values(GROUP) == group].droplevel(GROUP)


def _of_groups(
    values: pd.DataFrame, animals: AnimalMeans, settings: ComparisonSettings
) -> Iterator[dict[str, Any]]:
    """`values` has a row for each group and animal, and a column for each visit."""
    size = values.abs().max(axis=None)
    for visit in animals.visits:
        where = {str(settings.visit): visit} if visit != "" else {}
        for pair in _pairs(animals.groups, settings):
            samples = [_members(values[visit], group) for group in pair]
            yield where | _test(pair, samples, size, settings.confidence)


def _of_visits(
    values: pd.DataFrame, animals: AnimalMeans, settings: ComparisonSettings
) -> Iterator[dict[str, Any]]:
    size = values.abs().max(axis=None)
    for group in animals.groups:
        where = {str(settings.group): group} if group != "" else {}
        members = _members(values, group)
        for pair in _pairs(animals.visits, settings):
            has_both = members[list(pair)].notna().all(axis="columns")
            samples = [members[visit].where(has_both) for visit in pair]
            yield where | _test(pair, samples, size, settings.confidence, paired=True)


def _of_changes(
    values: pd.DataFrame, animals: AnimalMeans, settings: ComparisonSettings
) -> Iterator[dict[str, Any]]:
    size = values.abs().max(axis=None)
    for earlier, later in _pairs(animals.visits, settings):
        changes = values[later] - values[earlier]
        for pair in _pairs(animals.groups, settings):
            samples = [_members(changes, group) for group in pair]
            where = {"from_visit": earlier, "to_visit": later}
            yield where | _test(pair, samples, size, settings.confidence)


def _test(
    names: tuple[Any, Any],
    samples: list[pd.Series],
    size: float,
    confidence: float,
    paired: bool = False,
) -> dict[str, Any]:
    """One row. Each sample has a value or NaN for each animal; `size` is that of the raw values."""
    from scipy import stats

    lacking = [animal for sample in samples for animal in sample.index[sample.isna()]]
    first, second = (sample.dropna() for sample in samples)
    row = {"first": names[0], "second": names[1], "n_first": len(first), "n_second": len(second)}
    row |= {"mean_first": first.mean(), "mean_second": second.mean(), "lacking": []}
    row["difference"] = row["mean_second"] - row["mean_first"]
    if min(len(first), len(second)) < _FEWEST_ANIMALS:
        if paired:
            return row | {"note": f"Fewer than two animals have both {names[0]} and {names[1]}."}
        fewer = names[0] if len(first) <= len(second) else names[1]
        return row | {"note": f"The group {fewer} has fewer than two animals with a value here."}

    notes = [f"Without {', '.join(map(str, dict.fromkeys(lacking)))}."] if lacking else []
    tested = [second - first] if paired else [first, second]
    constant = [np.ptp(sample) <= _ROUNDING * size for sample in tested]
    if all(constant):
        return row | {"note": "The animals do not differ at all, so their spread is unknown."}
    if paired:
        result = stats.ttest_rel(second, first)
    else:
        shift = 0.0
        if any(constant):  # as when all reach a limit; scipy warns unless they are all 0
            notes.append(f"All animals of {names[constant.index(True)]} have the same value.")
            shift = tested[constant.index(True)].iloc[0]
        result = stats.ttest_ind(second - shift, first - shift, equal_var=False)
    low, high = result.confidence_interval(confidence)
    row |= {"ci_low": low, "ci_high": high, "t": result.statistic, "df": float(result.df)}
    return row | {"p_value": result.pvalue, "note": " ".join(notes), "lacking": lacking}
