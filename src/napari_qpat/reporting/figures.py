"""Figures, drawn without a display."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ..data.images import pixel_size
from ..data.tissues import Tissues, tissue_colour, tissue_name
from ..io.writing import atomically
from .display import choose_colormap, contrast_limits

_MOST_NAMED = 12
"""A longer legend would hide the plot."""


def draw_image(
    axes: Axes, image: xr.DataArray, title: str, limits: tuple[float, float] | None = None
) -> None:
    """One plane, with axes in mm and a colour bar in its unit."""
    low, high = limits or contrast_limits(image)
    (height, width), x, y = pixel_size(image), image["x"].values, image["y"].values
    extent = (x[0] - width / 2, x[-1] + width / 2, y[-1] + height / 2, y[0] - height / 2)
    shown = axes.imshow(image, choose_colormap(image), vmin=low, vmax=high, extent=extent)
    axes.figure.colorbar(shown, ax=axes, label=image.attrs.get("units", ""), shrink=0.8)
    axes.set(xlabel="x (mm)", ylabel="y (mm)")
    axes.set_title(title, parse_math=False)


def draw_scale_bar(axes: Axes) -> None:
    """A bar of a round length, on axes that are in mm."""
    width = abs(np.diff(axes.get_xlim()).item())
    decade = 10 ** np.floor(np.log10(width / 4))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= width / 4 * 1.001)
    bar = AnchoredSizeBar(
        axes.transData, length, f"{length:g} mm", "lower right", 0.3, 0.4, size_vertical=width / 150
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)


def draw_outlines(axes: Axes, image: xr.DataArray, labels: np.ndarray, tissues: Tissues) -> None:
    """The outline of each tissue, over the plane `image` that `labels` lie on."""
    for label in np.unique(labels[labels != 0]).astype(int).tolist():
        colour = tissue_colour(label, tissues)
        axes.contour(image["x"], image["y"], labels == label, [0.5], colors=colour, linewidths=1)


def draw_legend(axes: Axes, entries: dict[str, Any]) -> None:
    """A legend whose names, which users type, are shown as they are."""
    if 0 < len(entries) <= _MOST_NAMED:
        legend = axes.legend(
            entries.values(), [" "] * len(entries), fontsize="small", framealpha=0.6
        )
        for text, name in zip(legend.get_texts(), entries, strict=True):
            text.set(text=name, parse_math=False)


def draw_against_truth(axes: Axes, table: pd.DataFrame, tissues: Tissues | None = None) -> None:
    """Each row's mean, with its error bar, against its true value."""
    top, entries = 1.15 * table[["mean", "truth"]].max().max(), {}
    axes.plot([0, top], [0, top], color="0.6", linewidth=1)
    for label, rows in table.groupby("label"):
        error, colour = rows.get("mean_uncertainty"), tissue_colour(label, tissues or {})
        entries[tissue_name(label, tissues or {})] = axes.errorbar(
            rows["truth"], rows["mean"], error, fmt="o", capsize=3, color=colour
        )
    unit = table["unit"].iloc[0]
    axes.set(xlabel=with_unit("truth", unit), ylabel=with_unit("mean", unit), title="Tissues")
    draw_legend(axes, entries if tissues else {})


def with_unit(name: str, unit: str) -> str:
    """The title of an axis."""
    return f"{name} ({unit})" if unit not in ("", "1") else name


def save_figure(figure: Figure, path: str | Path, dpi: int = 130) -> None:
    """Write a figure in the format that its name ends in."""
    with atomically(path) as draft:
        figure.savefig(draft, dpi=dpi)
