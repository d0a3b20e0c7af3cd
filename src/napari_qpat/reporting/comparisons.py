"""A comparison of groups or visits: its plot, which shows every animal, and its methods."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError
from ..io.writing import check_output
from ..measure.animal_means import ANIMAL, GROUP, VALUE, VISIT
from ..measure.groups import Comparison, compare
from ..settings.comparison import Between
from .display import cell_text
from .figures import with_unit
from .pictures.paper import save_for_paper
from .plots import PICTURES, Plot
from .prose.words import listed
from .value_names import value_name

MOST_PLOTS = 24
"""Tissues and wavelengths in one figure."""
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
"""Of the groups. People who are colour-blind can tell them apart."""
_AXES_INCHES = (2.7, 2.9)
_COLUMN_INCHES, _WIDEST_INCHES = 0.6, 18
_AXES_IN_A_ROW = 4
_MOST_BRACKETS = 6
_MOST_LETTERS = 36
"""Of the names under one axes, before they are slanted."""
_SWARM = 0.16
"""How far a point may lie to either side of its column. Columns are 1 apart."""
_GAP = 0.5
"""Between two clusters of columns."""
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
_AVERAGED = {
    "frame": "frames",
    "repeat": "repeated measurements",
    "position_mm": "positions",
    "wavelength_nm": "wavelengths",
    "scan": "scans",
    "visit": "visits",
}
_TESTS = {
    "groups": "Groups were compared by Welch's t-test",
    "visits": "Visits were compared by the paired t-test",
    "changes": "Changes between visits were compared between groups by Welch's t-test",
}
TITLES = {"groups": "Groups", "visits": "Visits, in pairs", "changes": "The groups' changes"}


def plot_comparison(
    table: pd.DataFrame, value: str, between: Between = "groups", **settings: Any
) -> Figure:
    """Plot a comparison, with a point for every animal and the adjusted p-values.

    Parameters
    ----------
    table, value
        As for `compare_groups`.
    between
        "groups", "visits" or "changes", for the tests of `compare_groups`, `compare_visits` or
        `compare_changes`.

    Other Parameters
    ----------------
    **settings
        Those of `compare_groups`.

    Returns
    -------
    matplotlib.figure.Figure
        With axes for each tissue and wavelength. Write it with its `savefig`.

    Examples
    --------
    >>> import pandas as pd, napari_qpat as qpat
    >>> table = pd.DataFrame({"group": list("cccttt"), "animal": list("abcdef")})
    >>> table["so2"] = [0.60, 0.62, 0.64, 0.50, 0.52, 0.54]
    >>> qpat.plot_comparison(table, "so2").savefig("so2.pdf")
    """
    return comparison_figure(compare(table, value, between, **settings))


def comparison_figure(comparison: Comparison) -> Figure:
    """The plot, at a size that suits its number of axes."""
    rows, columns = _layout(comparison)
    _, animals, tests = next(comparison.parts())
    across = max(len(view(comparison, animals, tests)[0]) for view in _VIEWS[comparison.between])
    width = float(np.clip(_COLUMN_INCHES * across, _AXES_INCHES[0], _WIDEST_INCHES))
    return comparison_plot(comparison).figure((columns * width, rows * _AXES_INCHES[1]))


def save_comparison(comparison: Comparison, path: str | Path) -> None:
    """Write the plot as PDF, SVG or PNG."""
    save_for_paper(comparison_figure(comparison), check_output(path, PICTURES))


def comparison_plot(comparison: Comparison) -> Plot:
    """Each animal's value, with the groups' means and the tests."""
    views, (rows, columns) = _VIEWS[comparison.between], _layout(comparison)

    def draw(figure: Figure) -> None:
        parts = list(comparison.parts())
        for number, (key, animals, tests) in enumerate(parts):
            band, column = divmod(number, columns)
            for view, columns_of in enumerate(views):
                # A tissue's changes stand below its values, or beside them if it is the only one.
                cell = view if len(parts) == 1 else (band * len(views) + view) * columns + column
                axes = figure.add_subplot(rows, columns, cell + 1)
                _draw(axes, comparison, *columns_of(comparison, animals, tests))
                title = with_unit(value_name(comparison.value), animals["unit"].iloc[0])
                is_change = columns_of is _changes
                axes.set_ylabel(f"change of {title}" if is_change else title, parse_math=False)
                axes.set_title(part_name(key), parse_math=False, fontsize="medium")

    return Plot(comparison_caption(comparison), comparison.animal_table(), draw)


def comparison_caption(comparison: Comparison) -> str:
    """What the plot's marks mean."""
    lines = "" if comparison.between == "groups" else ", and a line joins its visits"
    return (
        f"{TITLES[comparison.between]}. Each point is one animal{lines}. Bars are the mean and "
        f"its {comparison.settings.confidence:.0%} confidence interval. p-values are adjusted."
    )


def _layout(comparison: Comparison) -> tuple[int, int]:
    if (parts := len(list(comparison.parts()))) > MOST_PLOTS:
        raise InputError(
            f"There are {parts} tissues and wavelengths, and a figure has room for {MOST_PLOTS}; "
            "choose some with where."
        )
    views = len(_VIEWS[comparison.between])
    if parts == 1:
        return 1, views
    rows = math.ceil(parts / _AXES_IN_A_ROW)
    return views * rows, math.ceil(parts / rows)


@dataclass(frozen=True)
class _Column:
    """The animals of one group at one visit, or their changes."""

    cluster: str
    """Columns of one cluster stand together, and are compared with each other."""
    name: Any
    group: Any
    values: pd.Series
    """By animal. One with no value is NaN."""


_Bracket = tuple[str, Any, Any, float]
"""A cluster, two of its columns' names, and their adjusted p-value."""
_View = tuple[list[_Column], list[_Bracket], bool]
"""The last says whether lines join an animal's points."""


def _values(animals: pd.DataFrame, group: Any, visit: Any) -> pd.Series:
    members = animals[animals[GROUP] == group]
    at_visit = members[members[VISIT] == visit].set_index(ANIMAL)[VALUE]
    return at_visit.reindex(members[ANIMAL].unique())


def _brackets(tests: pd.DataFrame, clusters: Any) -> list[_Bracket]:
    tests = tests.assign(cluster=clusters).dropna(subset="p_adjusted")
    rows = tests[["cluster", "first", "second", "p_adjusted"]].itertuples(False, None)
    return [(str(cluster), first, second, p_value) for cluster, first, second, p_value in rows]


def _groups(comparison: Comparison, animals: pd.DataFrame, tests: pd.DataFrame) -> _View:
    columns = [
        _Column(str(visit), group, group, _values(animals, group, visit))
        for visit in comparison.animals.visits
        for group in comparison.animals.groups
    ]
    return columns, _brackets(tests, tests.get(comparison.settings.visit, "")), False


def _visits(comparison: Comparison, animals: pd.DataFrame, tests: pd.DataFrame) -> _View:
    columns = [
        _Column(str(group), visit, group, _values(animals, group, visit))
        for group in comparison.animals.groups
        for visit in comparison.animals.visits
    ]
    if comparison.between == "changes":
        return columns, [], True
    return columns, _brackets(tests, tests.get(comparison.settings.group, "")), True


def _changes(comparison: Comparison, animals: pd.DataFrame, tests: pd.DataFrame) -> _View:
    pairs = list(tests[["from_visit", "to_visit"]].itertuples(False, None))
    columns = [
        _Column(
            f"{later} − {earlier}",
            group,
            group,
            _values(animals, group, later) - _values(animals, group, earlier),
        )
        for earlier, later in dict.fromkeys(pairs)
        for group in comparison.animals.groups
    ]
    return columns, _brackets(tests, [f"{later} − {earlier}" for earlier, later in pairs]), False


_VIEWS = {"groups": [_groups], "visits": [_visits], "changes": [_visits, _changes]}


def _draw(
    axes: Axes, comparison: Comparison, columns: list[_Column], tests: list[_Bracket], joins: bool
) -> None:
    clusters = list(dict.fromkeys(column.cluster for column in columns))
    places = {
        (column.cluster, column.name): place + _GAP * clusters.index(column.cluster)
        for place, column in enumerate(columns)
    }
    for cluster in clusters:
        own = [column for column in columns if column.cluster == cluster]
        points = [places[cluster, one.name] + _swarm(len(one.values)) for one in own]
        for column, x in zip(own, points, strict=True):
            colour = _COLOURS[comparison.animals.groups.index(column.group) % len(_COLOURS)]
            axes.scatter(x, column.values, 18, colour, alpha=0.85, linewidths=0, zorder=3)
            _draw_mean(axes, places[cluster, column.name], column.values.dropna(), comparison)
        if joins:
            axes.plot(points, [one.values for one in own], color=colour, alpha=0.35, linewidth=0.8)
    is_crowded = sum(len(str(name)) + 2 for _, name in places) > _MOST_LETTERS
    slant = _SLANTED if is_crowded else {}
    names = [str(name) for _, name in places]
    axes.set_xticks(list(places.values()), names, parse_math=False, fontsize="small", **slant)
    if any(clusters):
        below = axes.secondary_xaxis("bottom")
        middles = [np.mean([x for (own, _), x in places.items() if own == one]) for one in clusters]
        below.set_xticks(middles, clusters, parse_math=False)
        below.tick_params(length=0, pad=38 if is_crowded else 20)
        below.spines[:].set_visible(False)
    axes.set_xlim(-0.6, max(places.values()) + 0.7)
    axes.spines[["top", "right"]].set_visible(False)
    _draw_tests(axes, places, tests)


def _swarm(count: int) -> np.ndarray:
    """Each animal has its own place across a column, so that no point hides another."""
    return np.linspace(-_SWARM, _SWARM, count) if count > 1 else np.zeros(count)


def _draw_mean(axes: Axes, x: float, values: pd.Series, comparison: Comparison) -> None:
    from scipy import stats

    if len(values) > 1:
        _, reach = stats.t.interval(comparison.settings.confidence, len(values) - 1)
        bar: dict[str, Any] = {"fmt": "_", "color": "0.15", "elinewidth": 1, "markersize": 9}
        axes.errorbar(x + 2 * _SWARM, values.mean(), reach * values.sem(), **bar)


def _draw_tests(axes: Axes, places: dict[tuple[str, Any], float], tests: list[_Bracket]) -> None:
    """Brackets above the points, unless there are so many that the table tells them better."""
    clusters = [cluster for cluster, *_ in tests]
    if not tests or (levels := max(map(clusters.count, clusters))) > _MOST_BRACKETS:
        return
    low, high = axes.get_ylim()
    step = 0.12 * (high - low)
    for number, (cluster, first, second, p_value) in enumerate(tests):
        height = high + step * clusters[:number].count(cluster)
        left, right = places[cluster, first], places[cluster, second]
        ends = height - step / 6
        axes.plot([left, left, right, right], [ends, height, height, ends], "0.15", linewidth=0.8)
        text = f"p = {p_text(p_value)}".replace("= <", "<")
        axes.text(
            (left + right) / 2, height + step / 12, text, ha="center", va="bottom", fontsize="small"
        )
    axes.set_ylim(low, high + step * levels)


def p_text(p_value: float) -> str:
    """With two digits, or with as many more as keep it on its side of 0.05."""
    if np.isnan(p_value) or p_value < 1e-4:
        return "" if np.isnan(p_value) else "< 0.0001"
    return f"{p_value:.4f}" if 0.0495 <= p_value < 0.0505 else f"{p_value:#.2g}"


def part_name(key: dict[str, Any]) -> str:
    """A tissue and wavelength, as in "liver, 800 nm"."""
    words = []
    for column, cell in key.items():
        if column == "wavelength_nm":
            words += [] if pd.isna(cell) else [f"{cell:g} nm"]
        elif column == "label" and "name" not in key:
            words.append(f"tissue {cell}")
        elif column != "label":
            is_own_title = column in ("name", "layer", "quantity")
            words.append(str(cell) if is_own_title else f"{column} {cell_text(cell)}")
    return ", ".join(words)


def readable_rows(comparison: Comparison) -> pd.DataFrame:
    """The tests as text, in few columns."""
    rows, apart = comparison.rows, comparison.animals.apart

    def each(template: str, *columns: str) -> list[str]:
        cells = rows[list(columns)].astype(object).map(cell_text).itertuples(False)
        return [template.format(*row) if all(row) else "" for row in cells]

    shown: dict[str, Any] = {}
    if apart:
        shown["tissue"] = [part_name(key) for key in rows[apart].to_dict("records")]
    if comparison.between == "changes":
        shown["change"] = each("{} − {}", "to_visit", "from_visit")
    else:
        within = rows.columns[len(apart) : rows.columns.get_loc("first")]
        shown |= {name: rows[name].astype(str) for name in within}
    shown["comparison"] = each("{} − {}", "second", "first")
    paired = comparison.between == "visits"
    shown["animals"] = each("{}", "n_first") if paired else each("{}, {}", "n_second", "n_first")
    shown["difference"] = (pd.Series(each("{}", "difference")) + " " + rows["unit"]).str.strip()
    shown[f"{comparison.settings.confidence:.0%} CI"] = each("{} to {}", "ci_low", "ci_high")
    shown |= {"p": rows["p_value"].map(p_text), "adjusted p": rows["p_adjusted"].map(p_text)}
    if rows["note"].any():
        shown["note"] = rows["note"]
    return pd.DataFrame(shown)


def statistics_text(comparisons: list[Comparison]) -> str:
    """The sentences of a paper's methods on some comparisons that share their settings."""
    import scipy

    if not comparisons:
        return ""
    settings = comparisons[0].settings
    sentences = [f"The {settings.subject} was the unit of analysis.", *_selection(comparisons[0])]
    for comparison in comparisons:
        name, rows = value_name(comparison.value), comparison.rows
        if over := [_AVERAGED.get(one, f"values of {one}") for one in comparison.animals.averaged]:
            at = " at each visit" if comparison.animals.visits != [""] else ""
            sentences.append(
                f"Each {settings.subject}'s {listed(over)} were averaged to one {name} for each "
                f"tissue{at}."
            )
        total = comparison.animals.measurements
        for reason, count in comparison.animals.left_out.items():
            sentences.append(
                f"Measurements of {name} that {reason} were left out ({count} of {total})."
            )
        which = f"{name}: " if any(one.value != comparison.value for one in comparisons) else ""
        test = f"{_TESTS[comparison.between]}, two-sided ({which}{_tested(comparison)})"
        if (count := rows["p_value"].count()) > 1:
            test += f", with p-values adjusted by Holm's method for {count} comparisons of {name}"
        sentences.append(f"{test}.")
        if comparison.lacking:
            lacking = listed(map(str, dict.fromkeys(comparison.lacking)))
            sentences.append(
                f"Animals were omitted from tests that they lacked data for ({lacking})."
            )
    sentences.append(
        f"Differences are given with {settings.confidence:.0%} confidence intervals, which are not "
        f"adjusted. Tests were computed with SciPy {scipy.__version__}."
    )
    return " ".join(dict.fromkeys(sentences))


def _selection(comparison: Comparison) -> list[str]:
    """The sentences on which rows were taken."""
    settings, animals = comparison.settings, comparison.animals
    chosen = {name: np.ravel(wanted).tolist() for name, wanted in settings.where.items()}
    for column, names in ((settings.group, settings.groups), (settings.visit, settings.visits)):
        chosen |= {str(column): list(names)} if names else {}
    conditions = [
        f"{'tissue' if column == 'name' else column} {' or '.join(map(str, values))}"
        for column, values in chosen.items()
    ]
    sentences = []
    if conditions:
        sentences.append(f"The analysis was of measurements with {listed(conditions)}.")
    if animals.excluded:
        sentences.append(f"The analysis excluded {listed(animals.excluded)}.")
    if settings.by:
        sentences.append(f"Each {listed(settings.by)} was analysed by itself.")
    return sentences


def _tested(comparison: Comparison) -> str:
    """What was taken from what, and how many animals the tests had."""
    rows = comparison.rows.dropna(subset="p_value")

    def pairs(earlier: str, later: str) -> str:
        named = rows[[later, earlier]].drop_duplicates().itertuples(False, None)
        return listed(f"{second} − {first}" for second, first in named)

    parts = [pairs("from_visit", "to_visit")] if comparison.between == "changes" else []
    parts.append(pairs("first", "second"))
    for group in comparison.animals.groups:
        if comparison.between == "visits":
            own = rows if group == "" else rows[rows[comparison.settings.group] == group]
            counts = own["n_first"]
        else:
            counts = pd.concat(rows[f"n_{one}"][rows[one] == group] for one in ("first", "second"))
        if len(counts):
            count = " to ".join(map(str, dict.fromkeys([counts.min(), counts.max()])))
            parts.append(f"{group}, n = {count}".removeprefix(", "))
    return "; ".join(parts)
