"""Plots of a study. Each keeps the numbers that it shows, and writes either."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..data.images import STACK_DIMS
from ..data.tissues import Tissues
from ..errors import InputError
from ..io.tables import spreadsheets
from ..io.writing import check_output
from ..measure.frames import with_spoiled
from ..measure.profiles import line_profile
from ..settings.unmixing import UnmixSettings
from .figures import draw_against_truth, draw_legend, tissue_groups, with_unit
from .pictures.paper import SUFFIXES as PICTURES
from .pictures.paper import save_for_paper
from .subjects import Subject, join_tables


@dataclass(frozen=True)
class Plot:
    """Numbers, and how to draw them."""

    caption: str
    table: pd.DataFrame
    draw: Callable[[Figure], object]

    def figure(self, size: tuple[float, float] = (6, 3.8)) -> Figure:
        """The picture, of a size in inches."""
        figure = Figure(size, layout="constrained")
        self.draw(figure)
        return figure

    def save(self, path: str | Path) -> None:
        """Write the picture or the numbers, as the name says."""
        path = check_output(path, PICTURES + spreadsheets.SUFFIXES)
        if path.suffix.lower() in PICTURES:
            save_for_paper(self.figure(), path)
        else:
            spreadsheets.export_table(self.table, path)


def profile_plot(subjects: Sequence[Subject], start_mm: ArrayLike, end_mm: ArrayLike) -> Plot:
    """The planes in view, from one ``(x, y)`` of the world to another. Each unit has its axes."""
    ends = np.array([start_mm, end_mm], float)

    def along(subject: Subject) -> pd.DataFrame:
        y, x, _ = np.linalg.solve(subject.to_world, np.vstack([ends.T[::-1], np.ones(2)]))
        table = line_profile(subject.at(*STACK_DIMS, "z").loaded().measured, *np.transpose([x, y]))
        world = np.linspace([0, *ends[0]], [np.hypot(*(ends[1] - ends[0])), *ends[1]], len(table))
        table[["distance_mm", "x_mm", "y_mm"]] = world
        return table

    table = join_tables(subjects, along)
    named = table if "layer" in table else table.assign(layer=subjects[0].name)

    def draw(figure: Figure) -> None:
        units = named.groupby("unit", sort=False)
        column = figure.subplots(len(units), sharex=True, squeeze=False)[:, 0]
        for axes, (unit, layers) in zip(column, units, strict=True):
            entries = {}
            for name, rows in layers.groupby("layer", sort=False):
                entries[name] = _curve(axes, rows, "distance_mm", "value", "uncertainty")
            draw_legend(axes, entries)
            axes.set_ylabel(with_unit("value", unit), parse_math=False)
        column[-1].set_xlabel("distance (mm)")

    (x0, y0), (x1, y1) = ends
    band = " The band is one standard deviation." if "uncertainty" in table else ""
    return Plot(f"Profile from ({x0:.1f}, {y0:.1f}) to ({x1:.1f}, {y1:.1f}) mm.{band}", table, draw)


def spectrum_plot(subject: Subject) -> Plot:
    """Each tissue's mean against wavelength, in the frame in view."""
    image = subject.image
    if image.sizes.get("wavelength", 1) < 2 or "wavelength" not in image.coords:
        raise InputError(f"{subject.name} has no wavelengths to plot; choose a scan with several.")
    table = _painted(subject.at("frame").table(quick=True)).sort_values(["label", "wavelength_nm"])

    def draw(figure: Figure) -> None:
        axes = _tissue_curves(figure, table, subject.tissues, "wavelength_nm", "mean")
        axes.set_xlabel("wavelength (nm)")

    return Plot("Each tissue's mean spectrum.", table, draw)


def course_plot(subject: Subject, unmixing: UnmixSettings | None = None) -> Plot:
    """Each tissue's mean, or with `unmixing` its sO₂, over the frames at the position in view.

    Frames that breathing spoiled are flagged in the table, and left out of the curves.
    """
    if subject.image.attrs.get("quantity") == "saturation":
        unmixing = None
    stack = subject.at_position() if unmixing else subject.at_position().at("wavelength")
    if stack.image.sizes.get("frame", 1) < 2:
        raise InputError(f"{subject.name} has one frame here; choose a scan with several.")
    stack = stack.loaded()
    table = _painted(stack.unmixed(unmixing) if unmixing else stack.table(quick=True))
    x = "time_s" if "time_s" in table else "frame"
    y = "so2" if unmixing else "mean"
    if y not in table:
        raise InputError("sO₂ needs both haemoglobins; choose hbo2 and hb as absorbers.")
    # Vessels come and go in a map of sO₂, though nothing moves.
    table = with_spoiled(table, getattr(stack.measured, "amplitude", stack.image))
    spoiled = table.loc[table["spoiled"], x].unique()

    is_lost = table.get("review", False) & ~table["spoiled"]

    def draw(figure: Figure) -> None:
        axes = _tissue_curves(figure, table[~table["spoiled"] & ~is_lost], subject.tissues, x, y)
        if stack.image.attrs.get("quantity") == "saturation":
            axes.set_ylabel("sO₂")
        axes.vlines(spoiled, 0, 1, "0.5", "dotted", transform=axes.get_xaxis_transform())
        axes.set_xlabel("time (s)" if x == "time_s" else "frame (the image states no times)")

    frames = stack.image.sizes["frame"]
    caption = f"Time course. {len(spoiled)} of {frames} frames were spoiled by breathing"
    caption += " (dotted), and are left out." if len(spoiled) else "."
    if lost := table.loc[is_lost, x].nunique():
        caption += f" Left out too, since the labels match them poorly: {lost}."
    return Plot(caption, table, draw)


def truth_plot(subject: Subject) -> Plot:
    """Each tissue's mean against its true or reference value, in the frame in view."""
    no_truth = InputError(
        f"{subject.name} has no true values; choose a truth in its unit, or measure µa and "
        "give the tissues a reference."
    )
    if subject.truth is None and not any(one.reference for one in subject.tissues.values()):
        raise no_truth  # before a whole volume is measured for nothing
    table = _painted(subject.at("frame").table(quick=True))
    if "truth" not in table or table["truth"].isna().all():
        raise no_truth
    table = table.dropna(subset="truth")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        draw_against_truth(axes, table, subject.tissues)
        axes.set_title("")

    return Plot("Estimate against truth. On the grey line they are equal.", table, draw)


def _painted(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        raise InputError("No tissue is painted here yet; paint one.")
    return table


def _tissue_curves(figure: Figure, table: pd.DataFrame, tissues: Tissues, x: str, y: str) -> Axes:
    axes, entries = figure.subplots(), {}
    for name, colour, rows in tissue_groups(table, tissues):
        line = _curve(axes, with_gaps(rows), x, y, f"{y}_uncertainty", color=colour, marker=".")
        if name:
            entries[name] = line
    draw_legend(axes, entries)
    title = "sO₂" if y == "so2" else with_unit(y, next(iter(table["unit"]), ""))
    axes.set_ylabel(title, parse_math=False)
    return axes


def with_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """A blank row after each label's, so that one line draws them all without joining them."""
    gaps = pd.DataFrame({"label": rows["label"].unique()})
    return pd.concat([rows, gaps]).sort_values("label", kind="stable")


def _curve(axes: Axes, rows: pd.DataFrame, x: str, y: str, error: str, **style: str) -> object:
    """A line, in a band of one standard deviation if the rows have one."""
    (line,) = axes.plot(rows[x], rows[y], **style)  # type: ignore[arg-type]
    if error in rows:
        low, high = rows[y] - rows[error], rows[y] + rows[error]
        axes.fill_between(rows[x], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return line
