"""The Measure panel's unmixing: each tissue's sO₂ as it is painted, and maps on request."""

from collections.abc import Callable
from typing import Any

import xarray as xr
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QLineEdit, QVBoxLayout, QWidget
from superqt import QCollapsible

from ..optics.spectra import built_in_spectra
from ..settings.base import default
from ..settings.unmixing import UnmixSettings
from . import layers
from .forms import SettingsForm
from .table_view import TableView
from .widgets import ask_open, button, form, row, tipped

_NAMES = {"hbo2": "HbO₂", "hb": "Hb", "so2": "sO₂", "thb": "THb"}


class UnmixTab(QWidget):
    """The settings of unmixing, and the table of the frame in view."""

    outdated = Signal()

    def __init__(self, run: Callable[..., None], keep: QWidget, export: QWidget) -> None:
        super().__init__()
        self.fields = {
            name: tipped(QCheckBox(_NAMES.get(name, name)), one.source)
            for name, one in built_in_spectra().items()
        }
        for name, box in self.fields.items():
            box.setChecked(name in default(UnmixSettings, "absorbers"))
            box.toggled.connect(self.outdated)
        self.spectra = QLineEdit(placeholderText="none")
        self.spectra.setToolTip(UnmixSettings.model_fields["spectra"].description)
        self.options = SettingsForm([UnmixSettings], skip=("absorbers", "spectra"))
        self.view = TableView()
        more, section = QWidget(), QCollapsible("Options")
        form(more).addRow("Own spectra", row(self.spectra, button("Open…", self._ask_spectra)))
        more.layout().addRow(self.options)
        more.layout().addRow(keep)
        section.layout().setContentsMargins(0, 0, 0, 0)
        section.addWidget(more)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.addWidget(row(*self.fields.values()))
        layout.addWidget(section)
        layout.addWidget(self.view, 1)
        export.layout().insertWidget(
            0, button("Make maps", run, "Unmix every pixel of every frame")
        )
        layout.addWidget(export)
        self.options.changed.connect(self.outdated)
        self.spectra.editingFinished.connect(self.outdated)

    def _ask_spectra(self) -> None:
        ask_open(self, "Open spectra", "Tables (*.csv *.tsv *.txt)", self.spectra.setText)
        self.outdated.emit()

    def settings(self) -> UnmixSettings:
        """What is filled in."""
        return UnmixSettings(
            absorbers=tuple(name for name, box in self.fields.items() if box.isChecked()),
            spectra=self.spectra.text().strip() or None,
            **self.options.values(UnmixSettings),
        )


def unmixed_layers(maps: xr.Dataset, like: Any) -> list[layers.LayerData]:
    """The maps as layers, with only the last, sO₂ if there is one, visible."""
    made = []
    for name in sorted(map(str, maps), key=lambda one: (one == "so2", one != "residual")):
        what = name.removesuffix("_uncertainty")
        title = f"{like.name} {_NAMES.get(what, what)}{' std' * (name != what)}"
        made.append(layers.layer_data(maps[name], title, like))
    for _, options, _ in made[:-1]:
        options["visible"] = False
    return made
