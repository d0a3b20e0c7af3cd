"""The fields that choose the tissue to mark, and give it a name, a colour and a reference µa."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QWidget

from ..data.tissues import Tissue, tissue_colour, tissue_name
from .fields import Menu, Text
from .jobs import Runner
from .layer_choices import LayerChoice
from .listener import LayerListener
from .number_field import Number
from .tissue_layers import layer_tissues, update_tissues
from .widgets import FormLayout, button, row

NO_LABELS = "Click New to make labels first."
_SWATCH_WIDTH = 26


class TissueFields(QWidget):
    """Shows and edits the selected label of the chosen labels."""

    def __init__(
        self, runner: Runner, labels: LayerChoice, wavelength_nm: Callable[[], float | None]
    ) -> None:
        """`wavelength_nm` gives the wavelength in view, at which a reference µa holds."""
        super().__init__()
        self._labels, self._wavelength_nm = labels, wavelength_nm
        act = runner.guarded
        self.tissue = Menu(tooltip="The tissue that the tools mark")
        self.colour = button("", act(self._ask_colour), "The tissue's colour")
        self.colour.setFixedWidth(_SWATCH_WIDTH)
        self.name = Text("name", tooltip="The tissue's name")
        self.reference = Number(
            "/mm",
            limits=(0, np.inf),
            tooltip="If you know it: µa in 1/mm, at the wavelength in view",
        )
        self.reference.when_blank("known µa")
        layout = FormLayout(self)
        layout.addRow(row(self.tissue, button("Add", act(self.add_tissue), "Start another tissue")))
        layout.addRow(row(self.colour, self.name, self.reference))

        self.tissue.changed.connect(self.select)
        self.name.changed.connect(act(lambda: self._edit(name=self.name.value or "")))
        self.reference.changed.connect(act(self._reference_typed))
        self._listener = LayerListener(self._show_tissue, "selected_label", "features")
        labels.changed.connect(self._labels_chosen)
        self._labels_chosen()

    def select(self, label: int) -> None:
        """Make a tissue the one that the tools mark."""
        if (layer := self._labels.layer) is not None:
            layer.selected_label = label

    def add_tissue(self) -> None:
        """Go on to a label that is not in use, and ask for its name."""
        layer = self._labels.required(NO_LABELS)
        label = max(int(np.max(layer.data)), *layer_tissues(layer), 0) + 1
        update_tissues(layer, {label: Tissue()})
        self.select(label)
        self.name.edit.setFocus()

    def _edit(self, **values: Any) -> None:
        layer = self._labels.required(NO_LABELS)
        old = layer_tissues(layer).get(layer.selected_label, Tissue())
        new = Tissue(**old.model_dump() | values)
        if new != old and layer.selected_label:
            update_tissues(layer, {layer.selected_label: new})

    def _reference_typed(self) -> None:
        value = self.reference.value
        self._edit(reference=value, reference_nm=None if value is None else self._wavelength_nm())

    def _ask_colour(self) -> None:
        layer = self._labels.required(NO_LABELS)
        now = QColor(tissue_colour(layer.selected_label, layer_tissues(layer)))
        if (picked := QColorDialog.getColor(now, self)).isValid():
            self._edit(colour=picked.name())

    def _labels_chosen(self) -> None:
        self.setEnabled(self._labels.layer is not None)
        self._listener.follow([self._labels.layer])
        self._show_tissue()

    def _show_tissue(self, event: Any = None) -> None:
        layer = self._labels.layer
        tissues = {} if layer is None else layer_tissues(layer)
        selected = 1 if layer is None else int(layer.selected_label)
        names = {
            label: f"{label}: {tissue_name(label, tissues) if label else 'no tissue'}"
            for label in sorted({selected, *tissues})
        }
        self.tissue.set_items(names, selected)
        tissue = tissues.get(selected, Tissue())
        with self.name.changed.blocked(), self.reference.changed.blocked():
            self.name.value, self.reference.value = tissue.name, tissue.reference
        self.colour.setStyleSheet(f"background: {tissue_colour(selected, tissues)}")
