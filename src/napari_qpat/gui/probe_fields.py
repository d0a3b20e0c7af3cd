"""The part of a form in which a user describes a probe."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QFormLayout, QWidget

from ..data.probe import Probe
from ..errors import InputError
from ..io.probes import PRESETS, read_probe
from .widgets import NumberEdit, choice

OWN, LINE, ARC, FILE, SAVED = "from the scan", "line", "arc or ring", "from a file…", "as saved"
_UNSTATED = "as the file states"
_NUMBERS = {
    "elements": ("Elements", (LINE, ARC), ""),
    "pitch_mm": ("Pitch (mm)", (LINE,), ""),
    "radius_mm": ("Radius (mm)", (ARC,), ""),
    "span_deg": ("Span (°)", (ARC,), "360 is a ring"),
    "middle_deg": ("Middle (°)", (ARC,), "90, from +x toward +y"),
}
"""Each number's label, the shapes that have it, and its hint."""


class ProbeFields(QWidget):
    """Adds its rows to a form: a shape with its numbers, a preset, or a file."""

    changed = Signal()

    def __init__(self, form: QFormLayout) -> None:
        super().__init__()
        self._form, self.file = form, ""
        self._saved: Probe | None = None
        self.kind = choice([OWN, LINE, ARC, *(probe.name for probe in PRESETS.values()), FILE])
        self.unit, self.reverse = choice([_UNSTATED, "m", "cm", "mm", "um"]), QCheckBox()
        self.numbers = {name: NumberEdit(text, hint) for name, (text, _, hint) in _NUMBERS.items()}
        form.addRow("Probe", self.kind)
        for name, field in self.numbers.items():
            form.addRow(_NUMBERS[name][0], field)
            field.textChanged.connect(self.changed)
        form.addRow("Unit of length", self.unit)
        form.addRow("Reverse the order", self.reverse)
        self.kind.activated.connect(self._ask_file)
        self.kind.currentTextChanged.connect(self._show_rows)
        for signal in (self.kind.currentTextChanged, self.unit.activated, self.reverse.toggled):
            signal.connect(self.changed)
        self._show_rows()

    def _ask_file(self) -> None:
        if self.kind.currentText() == FILE:
            title = "A probe file or a table of positions"
            self.file = QFileDialog.getOpenFileName(self.kind, title)[0] or self.file
            self.changed.emit()

    def _show_rows(self) -> None:
        kind = self.kind.currentText()
        rows: dict[QWidget, bool] = {self.unit: kind == FILE, self.reverse: kind != OWN}
        rows |= {field: kind in _NUMBERS[name][1] for name, field in self.numbers.items()}
        for field, visible in rows.items():
            field.setVisible(visible)
            self._form.labelForField(field).setVisible(visible)

    def set_probe(self, probe: Probe | None) -> None:
        """Show a probe that was saved, or none."""
        self._saved = probe
        if probe is not None and self.kind.findText(SAVED) < 0:
            self.kind.addItem(SAVED)
        self.reverse.setChecked(False)
        self.kind.setCurrentText(OWN if probe is None else SAVED)

    def probe(self) -> Probe | None:
        """The probe as it is filled in; None leaves it to the scan."""
        probe = self._in_order()
        return probe.reversed() if probe is not None and self.reverse.isChecked() else probe

    def _in_order(self) -> Probe | None:
        kind, unit = self.kind.currentText(), self.unit.currentText()
        if kind in (OWN, SAVED):
            return self._saved if kind == SAVED else None
        if kind == FILE:
            return read_probe(self.file, None if unit == _UNSTATED else unit) if self.file else None
        if kind not in (LINE, ARC):
            return read_probe(kind)
        values: dict[str, Any] = {}
        for name, (label, shapes, _) in _NUMBERS.items():
            if kind in shapes and (value := self.numbers[name].value()) is not None:
                values[name] = round(value) if name == "elements" else value
            elif kind in shapes and name != "middle_deg":
                raise InputError(f"Fill in {label}.")
        return (Probe.line if kind == LINE else Probe.arc)(**values)
