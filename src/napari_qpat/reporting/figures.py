"""Figures, drawn without a display."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from scipy.ndimage import generate_binary_structure, maximum_filter, morphological_gradient

from ..data.images import pixels_to_mm
from ..data.tissues import Tissues, tissue_colour, tissue_name
from ..io.writing import atomically
from .display import (
    AMPLITUDES,
    OVERLAY_OPACITY,
    choose_colormap,
    contrast_limits,
    overlay_colours,
    overlay_limits,
)

_MOST_NAMED = 12
"""A longer legend would hide the plot."""
_OUTLINES_ACROSS = 250
"""An outline is so wide that about this many fit across the image: one point in a report."""


def draw_image(
    axes: Axes,
    image: xr.DataArray,
    title: str,
    limits: tuple[float, float] | None = None,
    **look: Any,
) -> None:
    """One plane, with axes in mm and a colour bar in its unit. `look` is for `imshow`."""
    look.setdefault("cmap", choose_colormap(image))
    low, high = limits or contrast_limits(image)
    shown = axes.imshow(image, vmin=low, vmax=high, extent=plane_extent(image), **look)
    bar = axes.figure.colorbar(shown, ax=axes, label=image.attrs.get("units", ""), shrink=0.8)
    bar.ax.set_facecolor(axes.get_facecolor())  # which shows through colours that fade
    axes.set(xlabel="x (mm)", ylabel="y (mm)")
    axes.set_title(title, parse_math=False)


def draw_over_ultrasound(
    axes: Axes, image: xr.DataArray, picture: xr.DataArray, title: str
) -> None:
    """One plane, blended over a B-mode picture, as far as that picture reaches."""
    if min((reach := picture.dropna("y", how="all").dropna("x", how="all")).shape) > 1:
        picture = picture.sel({axis: slice(*reach[axis].values[[0, -1]]) for axis in "yx"})
    low, high = contrast_limits(picture)
    axes.set_facecolor("black")
    axes.imshow(picture, "gray", vmin=low, vmax=high, extent=plane_extent(picture))
    if image.attrs.get("quantity") in AMPLITUDES:
        colours, limits = ListedColormap(overlay_colours()), overlay_limits(image.data)
        draw_image(axes, image, title, limits, cmap=colours)
    else:
        draw_image(axes, image, title, alpha=OVERLAY_OPACITY)
    left, right, bottom, top = plane_extent(picture)
    axes.set(xlim=sorted((left, right)), ylim=sorted((top, bottom), reverse=True))


def plane_extent(image: xr.DataArray) -> tuple[float, float, float, float]:
    """The outer edges of a plane, in matplotlib's order."""
    rows, columns = image.shape
    top, left, _ = pixels_to_mm(image) @ [-0.5, -0.5, 1]
    bottom, right, _ = pixels_to_mm(image) @ [rows - 0.5, columns - 0.5, 1]
    return left, right, bottom, top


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
    """The outline of each tissue, over the plane `image` that `labels` lie on.

    All are one picture, whose cost does not depend on how many there are.
    """
    values, numbers = np.unique(labels, return_inverse=True)
    colours = to_rgba_array([tissue_colour(int(value), tissues) for value in values])
    numbers = np.where(labels != 0, numbers.reshape(labels.shape) + 1, 0)
    repeats = math.ceil(_OUTLINES_ACROSS / max(labels.shape))
    numbers = numbers.repeat(repeats, 0).repeat(repeats, 1)
    at_edge = morphological_gradient(numbers, footprint=generate_binary_structure(2, 1)) > 0
    outlines = numbers * at_edge
    outlines = maximum_filter(outlines, round(max(outlines.shape) / _OUTLINES_ACROSS))
    palette = np.round(255 * np.vstack([np.zeros(4), colours])).astype(np.uint8)
    axes.imshow(palette[outlines], extent=plane_extent(image), interpolation="nearest")


def tissue_groups(table: pd.DataFrame, tissues: Tissues) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each tissue's name, colour and rows. Too many to name come unnamed, a colour at a time."""
    if table["label"].nunique() <= _MOST_NAMED:
        for label, rows in table.groupby("label"):
            yield tissue_name(label, tissues), tissue_colour(label, tissues), rows
    else:
        colours = [tissue_colour(label, tissues) for label in table["label"].tolist()]
        for colour, rows in table.groupby(np.array(colours)):
            yield "", colour, rows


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
    for name, colour, rows in tissue_groups(table, tissues or {}):
        error = rows.get("mean_uncertainty")
        bars = axes.errorbar(rows["truth"], rows["mean"], error, fmt="o", capsize=3, color=colour)
        if name:
            entries[name] = bars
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
