"""The plot of each tissue's change from its baseline."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.tissues import Tissues
from .figures import draw_legend, tissue_groups, with_unit
from .plots import Plot, with_gaps

if TYPE_CHECKING:
    from ..measure.dynamics.results import Dynamics

_PLACES = {"position_mm": "mm", "wavelength_nm": "nm"}


def draw_courses(axes: Axes, courses: pd.DataFrame, column: str, tissues: Tissues) -> None:
    """One column of each tissue's rows against time. Spoiled frames are ticks along the foot."""
    entries = {}
    for name, colour, rows in tissue_groups(courses[~courses["spoiled"]], tissues):
        rows = with_gaps(rows)
        (line,) = axes.plot(rows["time_s"], rows[column], color=colour, linewidth=1.2)
        if name:  # as in the table, which has one for the whole image too
            entries[rows["name"].iloc[0] if "name" in rows else name] = line
    spoiled = courses.loc[courses["spoiled"], "time_s"].unique()
    axes.vlines(spoiled, 0, 0.04, "0.5", transform=axes.get_xaxis_transform())
    draw_legend(axes, entries)


def describe_place(courses: pd.DataFrame) -> str:
    """The position and the wavelength of one set of courses, as far as they are stated."""
    stated = (name for name in _PLACES if name in courses)
    return ", ".join(f"{courses[name].iloc[0]:g} {_PLACES[name]}" for name in stated)


def response_plot(found: "Dynamics", tissues: Tissues) -> Plot:
    """A set of axes for each position and wavelength, with the baseline shaded."""
    courses, unit = found.courses, found.table["unit"].iloc[0]
    places = [name for name in _PLACES if name in courses and courses[name].nunique() > 1]
    groups = list(courses.groupby(places)) if places else [((), courses)]

    def draw(figure: Figure) -> None:
        figure.set_figheight(max(figure.get_figheight(), 1.8 * len(groups)))
        column = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
        for axes, (_, rows) in zip(column, groups, strict=True):
            axes.axvspan(*found.baseline_s, color="0.9", linewidth=0)
            axes.axhline(0, color="0.6", linewidth=0.8)
            draw_courses(axes, rows, "change", tissues)
            axes.set_ylabel(with_unit("change", unit), parse_math=False)
            axes.set_title(describe_place(rows[places]))
        column[-1].set_xlabel("time (s)")

    caption = "Each tissue's change from its baseline, which is shaded. Ticks mark spoiled frames."
    return Plot(caption, courses, draw)
