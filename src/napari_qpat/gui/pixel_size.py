"""Asking for the pixel size of a layer that states none."""

import warnings
from typing import Any

from ..data.images import has_spacing
from ..errors import InputError
from ..settings.reading import ImageSettings
from . import layers
from .forms import make_field
from .layer_record import is_labels
from .widgets import FormLayout


class PixelSizeRow:
    """A row of a form, which shows only while the chosen layer is in pixels."""

    def __init__(self, viewer: Any, form: FormLayout) -> None:
        self._viewer, self._form = viewer, form
        self.field = make_field(ImageSettings, "spacing_mm")
        form.add_field(self.field)

    def show_for(self, layer: Any) -> None:
        """Show the row if this layer needs it."""
        self._form.show_row(self.field, layer is not None and _is_in_pixels(layer))

    def apply(self, layer: Any) -> None:
        """Give the size that was typed to a layer in pixels, its labels and its file's images."""
        if not _is_in_pixels(layer):
            return
        spacing_mm = ImageSettings(spacing_mm=self.field.value).spacing_mm
        if spacing_mm is None:
            raise InputError(f"{layer.name} states no pixel size; type it under Pixel size.")
        file = layer.metadata.get("path")
        companions = [
            one
            for one in self._viewer.layers
            if one is layer or is_labels(one) or (file and one.metadata.get("path") == file)
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Inconsistent units")  # only until the loop ends
            for one in companions:
                if one.data.shape[-2:] == layer.data.shape[-2:] and _is_in_pixels(one):
                    layers.set_spacing(one, spacing_mm)
        self.field.value = None  # it says nothing of the next image
        self._form.show_row(self.field, False)
        self._viewer.fit_to_view()


def _is_in_pixels(layer: Any) -> bool:
    return not has_spacing(layers.to_image(layer))
