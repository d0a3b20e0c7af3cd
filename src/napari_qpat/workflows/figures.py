"""Figures, drawn without a display."""

from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.images import pixel_size
from ..io.writing import atomically
from .display import colormap_of, limits_of


def draw_image(
    axes: Axes, image: xr.DataArray, title: str, limits: tuple[float, float] | None = None
) -> None:
    """One plane, with axes in mm and a colour bar in its unit."""
    low, high = limits or limits_of(image)
    (height, width), x, y = pixel_size(image), image["x"].values, image["y"].values
    extent = (x[0] - width / 2, x[-1] + width / 2, y[-1] + height / 2, y[0] - height / 2)
    shown = axes.imshow(image, colormap_of(image), vmin=low, vmax=high, extent=extent)
    axes.figure.colorbar(shown, ax=axes, label=image.attrs.get("units", ""), shrink=0.8)
    axes.set(xlabel="x (mm)", ylabel="y (mm)")
    axes.set_title(title, parse_math=False)


def draw_against_truth(axes: Axes, table: pd.DataFrame) -> None:
    """Each row's mean, with its error bar, against its true value."""
    top = 1.15 * table[["mean", "truth"]].max().max()
    axes.plot([0, top], [0, top], color="0.6", linewidth=1)
    axes.errorbar(table["truth"], table["mean"], table.get("mean_uncertainty"), fmt="o", capsize=3)
    unit = table["unit"].iloc[0]
    axes.set(xlabel=f"truth ({unit})", ylabel=f"mean ({unit})", title="Tissues")


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a figure in the format that its name ends in."""
    with atomically(path) as draft:
        figure.savefig(draft, dpi=130)
