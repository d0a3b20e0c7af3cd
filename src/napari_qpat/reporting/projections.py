"""A volume as three projections, one along each axis."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ..data.images import plane_coords
from ..data.overlays import align_to
from ..data.tissues import attached_tissues
from ..data.volumes import evenly_spaced, slice_positions
from ..measure.extents import thicknesses
from ..measure.frames import greatest_along
from .display import choose_colormap, contrast_limits
from .figures import draw_outlines, draw_scale_bar, plane_extent

_AVERAGED = (
    *("saturation", "absorption", "residual"),
    *("change", "area under the curve", "delay", "response", "baseline"),
)
"""Their maximum along a line is the noisiest voxel, and hides any fall, so their mean is shown."""


@dataclass(frozen=True)
class Projection:
    """An image ``(y, x)``, and the volume's axes that run down its rows and along its columns."""

    image: xr.DataArray
    rows: str
    columns: str
    title: str
    """Such as "maximum along z"."""


def project(volume: xr.DataArray, along: str = "z") -> Projection:
    """One frame and wavelength of a volume along an axis. Voxels that are NaN do not count."""
    z_mm = slice_positions(volume)
    is_averaged = str(volume.attrs.get("quantity")).startswith(_AVERAGED)
    volume = volume.reset_coords(drop=True)
    if is_averaged:
        weights = xr.DataArray(thicknesses(z_mm), dims="z")
        flat = volume.weighted(weights).mean(along)
    else:
        flat = greatest_along(volume, along)
    flat = flat.compute(scheduler="synchronous")
    rows, columns = map(str, flat.dims)
    flat = flat.where(np.isfinite(flat))
    flat = flat if along == "z" else evenly_spaced(flat)
    image = xr.DataArray(
        flat.values,
        plane_coords(flat[rows].values, flat[columns].values),
        ("y", "x"),
        volume.name,
        volume.attrs,
    )
    return Projection(image, rows, columns, f"{'mean' if is_averaged else 'maximum'} along {along}")


def project_labels(labels: np.ndarray, volume: xr.DataArray, along: str) -> np.ndarray:
    """The highest label along an axis, on the pixels of the volume's projection."""
    drawn = xr.DataArray(labels, volume.coords, volume.dims)
    return project(drawn, along).image.values.astype(int)


def projections_figure(
    volume: xr.DataArray, title: str, labels: xr.DataArray | None = None
) -> Figure:
    """The three projections of ``(z, y, x)`` on one scale, with the outlines of any regions."""
    views = {along: project(volume, along) for along in "zyx"}
    lows, highs = zip(*(contrast_limits(view.image) for view in views.values()), strict=True)
    drawn = None if labels is None else align_to(labels, volume, "labels")
    figure = Figure((10, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (along, view) in zip(figure.subplots(1, 3), views.items(), strict=True):
        shown = axes.imshow(
            view.image,
            choose_colormap(volume),
            vmin=min(lows),
            vmax=max(highs),
            extent=plane_extent(view.image),
        )
        axes.set(xlabel=f"{view.columns} (mm)", ylabel=f"{view.rows} (mm)", title=view.title)
        if drawn is not None:
            outlined = project_labels(drawn, volume, along)
            draw_outlines(axes, view.image, outlined, attached_tissues(labels))
        draw_scale_bar(axes)
    figure.colorbar(shown, ax=figure.axes, label=volume.attrs.get("units", ""), shrink=0.8)
    return figure
