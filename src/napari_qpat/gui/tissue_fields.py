"""The fields that choose the tissue to mark, and give it a name, a colour and a known µa."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QCompleter, QLabel, QMenu, QToolButton, QWidget

from ..data.tissues import Tissue, Tissues, tissue_colour, tissue_name
from ..optics.tissue_names import SYNONYMS, library_name
from .fields import Menu, Text
from .jobs import Runner
from .known_mua import Spectrum, describe_spectrum, known_mua, mua_at, with_known_mua
from .layer_choices import LayerChoice
from .layer_record import read_record, update_attrs
from .listener import LayerListener
from .number_field import Number
from .placement import wavelength_in_view
from .tissue_layers import layer_tissues, update_tissues
from .widgets import FormLayout, button, row

NO_LABELS = "Click New to make labels first."
_SWATCH_WIDTH = 26
_NAME_TIP = "The tissue's name. In Quantify, one that the library knows brings its priors."
_KNOWN_TIP = (
    "If you know it: µa in 1/mm, at the wavelength in view. Move the slider to type another.\n"
    "Estimates are scored against it, Calibrate takes it, and Infer can pin the scale to it."
)


class TissueFields(QWidget):
    """Shows and edits the selected label of the chosen labels."""

    def __init__(
        self, viewer: Any, runner: Runner, labels: LayerChoice, image: LayerChoice
    ) -> None:
        """A known µa is shown and typed for the wavelength of `image` that is in view."""
        super().__init__()
        self._viewer, self._labels, self._image = viewer, labels, image
        act = runner.guarded
        self.tissue = Menu(tooltip="The tissue that the tools mark")
        self.colour = button("", act(self._ask_colour), "The tissue's colour")
        self.colour.setFixedWidth(_SWATCH_WIDTH)
        self.name = Text("type its name", tooltip=_NAME_TIP)
        self._suggest_names()
        self.library = QToolButton(text="▾", toolTip="The library's tissues")
        self.library.setMenu(QMenu(self.library))
        self.library.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.library.setStyleSheet("QToolButton {padding: 3px} ::menu-indicator {image: none}")
        for name in SYNONYMS:
            self.library.menu().addAction(name, partial(self.name.set_value, name))
        self.reference = Number(
            "/mm",
            limits=(0, np.inf),
            tooltip=_KNOWN_TIP,
        )
        self.reference.when_blank("if known")
        self.reference.native.layout().insertWidget(0, QLabel("µa"))  # it hides with the field
        layout = FormLayout(self)
        add = button("Add", act(self.add_tissue), "Start another tissue")
        layout.addRow(row(self.colour, self.tissue, add))
        layout.addRow(row(self.name, self.library, self.reference))

        self.tissue.changed.connect(self.select)
        self.name.changed.connect(act(lambda: self._edit(name=self.name.value or "")))
        self.reference.changed.connect(act(self._reference_typed))
        self._listener = LayerListener(self._show_tissue, "selected_label", "features")
        labels.changed.connect(self._labels_chosen)
        image.changed.connect(self._show_known)
        viewer.dims.events.current_step.connect(self._show_known)
        self._labels_chosen()

    def _suggest_names(self) -> None:
        edit = self.name.edit
        completer = QCompleter(list(SYNONYMS), edit)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.popup().setParent(edit, Qt.WindowType.Popup)  # or it lacks napari's theme
        completer.activated.connect(self.name.set_value)
        edit.setCompleter(completer)
        edit.textEdited.connect(self._end_suggestions, Qt.ConnectionType.QueuedConnection)

    def _end_suggestions(self, typed: str) -> None:
        """A whole name needs none, and closing their list would use up the first brush stroke."""
        if typed.lower() in SYNONYMS:
            self.name.edit.completer().popup().hide()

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
        self.ask_name()

    def ask_name(self) -> None:
        """Take the keyboard, so that a name that is typed next fires none of napari's shortcuts."""
        self.name.edit.setFocus()

    def _edit(self, **values: Any) -> None:
        layer = self._labels.required(NO_LABELS)
        old = layer_tissues(layer).get(layer.selected_label, Tissue())
        new = Tissue(**old.model_dump() | values)
        if new != old and layer.selected_label:
            update_tissues(layer, {layer.selected_label: new})

    def _reference_typed(self) -> None:
        layer = self._labels.required(NO_LABELS)
        if label := int(layer.selected_label):
            typed = self._wavelength_nm(), self.reference.value
            update_attrs(layer, with_known_mua(read_record(layer), label, *typed))
            update_tissues(layer, {})

    def _wavelength_nm(self) -> float | None:
        return wavelength_in_view(self._viewer, self._image.layer)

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
        known = {} if layer is None else known_mua(read_record(layer))
        names = {
            label: _entry(label, tissues, known.get(label))
            for label in sorted({selected, *tissues})
        }
        self.tissue.set_items(names, selected)
        with self.name.changed.blocked():
            self.name.value = tissues.get(selected, Tissue()).name
        self.colour.setStyleSheet(f"background: {tissue_colour(selected, tissues)}")
        self._show_known()

    def _show_known(self, event: Any = None) -> None:
        layer = self._labels.layer
        known = {} if layer is None else known_mua(read_record(layer))
        spectrum = known.get(layer.selected_label) if known else None
        with self.reference.changed.blocked():
            self.reference.value = spectrum and mua_at(spectrum, self._wavelength_nm())


def _entry(label: int, tissues: Tissues, known: Spectrum | None) -> str:
    """A tissue in the menu, with the library's tissue that its name stands for, and its µa."""
    name = tissue_name(label, tissues) if label else "no tissue"
    if (match := library_name(name)) not in (None, name):
        name += f" (as {match})"
    return f"{label}: {name}" + (f"; µa {describe_spectrum(known)}" if known else "")
