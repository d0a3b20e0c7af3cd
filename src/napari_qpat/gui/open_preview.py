"""The open form's pictures: the signals as they are laid out, the probe, and the first image."""

import numpy as np
import xarray as xr

from ..data.probe import Probe
from ..reporting.display import contrast_limits
from .array_sketch import draw_array
from .chart import Chart

_SHOWN_SHARE = 0.99
"""Of the samples, so many lie within the grey scale."""
_MOST_SHOWN = 2048
"""Rows or columns of a sinogram. A wrong shape may have millions."""


def _side_view(probe: Probe) -> str:
    """The axes of a plane in which a 3-D array is seen from its side, with depth downward."""
    depth = "xyz"[abs(probe.directions.mean(axis=0)).argmax()]
    return "xz" if depth == "z" else "xy"


class OpenPreview(Chart):
    """Each picture appears as soon as the answers allow it."""

    def __init__(self) -> None:
        super().__init__([["signals", "image"], ["probe", "image"]], height_ratios=(3, 2))
        self.pulse: np.ndarray | None = None
        self.show_all()

    def show_all(
        self,
        pulse: np.ndarray | None = None,
        probe: Probe | None = None,
        image: xr.DataArray | None = None,
    ) -> None:
        """Draw these, and clear the rest."""
        self._show_signals(pulse)
        plane = "xy" if probe is None or probe.is_planar else _side_view(probe)
        labels = [f"{axis} (mm)" for axis in plane]
        elements = self.cleared("probe", labels[0], labels[1], "Probe; the star is channel 0")
        title, field = "First pulse", None
        if image is not None:
            field = {str(axis): image[axis].values[[0, -1]] for axis in image.dims}
            for along in set(field) - set(plane):
                image, title = image.max(along, keep_attrs=True), f"{title}; maximum along {along}"
        picture = self.cleared("image", labels[0], labels[1], title)
        if probe is not None:
            draw_array(elements, probe, field, plane)
        if image is not None and field is not None:
            image = xr.DataArray(image.values, dims=("y", "x"), attrs=image.attrs)
            low, high = contrast_limits(image)
            extent = (*field[plane[0]], *field[plane[1]][::-1])
            picture.imshow(image.values, "gray", vmin=low, vmax=high, extent=extent)
        self.draw_idle()

    def _show_signals(self, pulse: np.ndarray | None) -> None:
        self.pulse = pulse
        axes = self.cleared("signals", "Channel", "Sample", "Signals; wavefronts should be smooth")
        if pulse is None:
            return
        channels, samples = pulse.shape
        shown = pulse[:: -(-channels // _MOST_SHOWN), :: -(-samples // _MOST_SHOWN)]
        with np.errstate(invalid="ignore", over="ignore"):  # bytes that are read as a wrong type
            shown = np.nan_to_num(shown.astype(np.float32), posinf=0, neginf=0).astype(float)
        shown -= np.median(shown, axis=1, keepdims=True)
        limit = np.quantile(abs(shown), _SHOWN_SHARE) or abs(shown).max() or 1
        extent = (-0.5, channels - 0.5, samples - 0.5, -0.5)
        axes.imshow(shown.T, "gray", vmin=-limit, vmax=limit, extent=extent, aspect="auto")
