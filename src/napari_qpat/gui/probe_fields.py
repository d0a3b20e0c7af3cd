"""The fields in which a user chooses or describes a probe."""

import math
from typing import Any

from magicgui.widgets import CheckBox

from ..data.probe import Probe
from ..errors import InputError
from ..io.probes import PRESETS, read_probe
from ..settings.probe import NEEDED, ArcSettings, LineSettings, MatrixSettings
from .fields import FilePicker, Menu
from .forms import make_field
from .widgets import FormLayout, ask_open

LINE, ARC, MATRIX, FILE, SAVED = "line", "arc", "matrix", "file", "saved"
"""The values of a menu of probes, beside the presets' names and None for the scan's own."""
_SHAPES: dict[str, Any] = {
    LINE: (LineSettings, Probe.line),
    ARC: (ArcSettings, Probe.arc),
    MATRIX: (MatrixSettings, Probe.matrix),
}
_READY_MADE = {name: probe.name for name, probe in PRESETS.items()} | {FILE: "from a file…"}
_OWN_TEXT = "from the scan"
_FILE_TIP = "A probe file or a table of positions"


class ProbeMenu(Menu):
    """The probe of a scan that is open: its own, a preset or a file."""

    def __init__(self) -> None:
        super().__init__(_READY_MADE, _OWN_TEXT, label="Probe")

    def show_probe(self, probe: Probe, own: Probe) -> None:
        """Show where a probe comes from. `own` is the one that the scan was opened with."""
        presets = [name for name, preset in PRESETS.items() if preset == probe]
        if probe == own:
            self.value = None
        else:
            self.value = presets[0] if presets else FILE

    def ask(self, own: Probe) -> Probe | None:
        """The chosen probe, after a dialog if it is in a file; None if that is cancelled."""
        if self.value is None:
            return own
        if self.value != FILE:
            return read_probe(self.value)
        chosen: list[str] = []
        ask_open(self.native, _FILE_TIP, "", chosen.append)
        return read_probe(*chosen) if chosen else None


class ProbeFields:
    """Adds its rows to a form: a shape with its numbers, a preset, or a file."""

    def __init__(self, form: FormLayout) -> None:
        self._form = form
        self._saved: Probe | None = None
        self._kinds = {LINE: "line", ARC: "arc or ring", MATRIX: "flat matrix"} | _READY_MADE
        self.kind = Menu(self._kinds, _OWN_TEXT, label="Probe")
        self.numbers = {
            name: make_field(settings, name)
            for settings, _ in _SHAPES.values()
            for name in settings.model_fields
        }
        self.file = FilePicker("r", label="Probe file", tooltip=_FILE_TIP)
        self.unit = Menu(["m", "cm", "mm", "um"], "as the file states", label="Unit of length")
        self.reverse = CheckBox(text="Reverse the order of the elements")
        self.fields = [self.kind, *self.numbers.values(), self.file, self.unit, self.reverse]
        for field in self.fields:
            form.add_field(field)
        self.kind.changed.connect(self._show_rows)
        self._show_rows()

    def _show_rows(self) -> None:
        kind = self.kind.value
        asked = _SHAPES[kind][0].model_fields if kind in _SHAPES else ()
        for name, field in self.numbers.items():
            self._form.show_row(field, name in asked)
        for field in (self.file, self.unit):
            self._form.show_row(field, kind == FILE)
        self._form.show_row(self.reverse, kind is not None)

    def set_probe(self, probe: Probe | None) -> None:
        """Show a probe that was saved, or none."""
        self._saved = probe
        if probe is not None:
            self.kind.set_items(self._kinds | {SAVED: "as saved"})
        self.reverse.value = False
        self.kind.value = None if probe is None else SAVED
        self._show_rows()

    def elements(self) -> int | None:
        """The number of elements of a shape, though its other numbers may be missing."""
        count = self.numbers["elements"].value
        if self.kind.value == MATRIX:
            sides = [self.numbers[name].value for name in ("columns", "rows")]
            count = math.prod(sides) if all(isinstance(side, int) for side in sides) else None
        return count if self.kind.value in _SHAPES and isinstance(count, int) else None

    def probe(self) -> Probe | None:
        """The probe as it is filled in; None leaves it to the scan."""
        probe = self._in_order()
        return probe.reversed() if probe is not None and self.reverse.value else probe

    def _in_order(self) -> Probe | None:
        kind = self.kind.value
        if kind is None:
            return None
        if kind == SAVED:
            return self._saved
        if kind == FILE:
            return read_probe(self.file.value, self.unit.value) if self.file.value else None
        if kind not in _SHAPES:
            return read_probe(kind)
        settings, make_probe = _SHAPES[kind]
        typed = {name: self.numbers[name].value for name in settings.model_fields}
        numbers = dict(settings(**{name: one for name, one in typed.items() if one is not None}))
        for name, number in numbers.items():
            if number is None and name in NEEDED:
                raise InputError(f"Fill in {self.numbers[name].label}.")
        return make_probe(**numbers)
