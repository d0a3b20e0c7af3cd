"""The Calibrate panel."""

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QTimer

from ..acoustics.channels import channels
from ..acoustics.signals import PreprocessedSignals
from ..data.scan import Scan
from ..data.tissues import Tissue
from ..errors import InputError
from ..io.writing import check_output
from ..settings.panels import PhantomFields
from ..settings.reconstruction import PulseCorrections
from ..settings.signal_fit import PhantomSettings
from . import placement
from .calibrations import CALIBRATION_FILES, Calibration, CalibrationChoice
from .forms import SettingsForm, make_field
from .jobs import Runner
from .listener import LayerListener
from .panel import Panel, dock_panel
from .phantoms import MUSP_KEY, PhantomLayers, add_phantom, added_phantoms, remove_phantom
from .scan_choice import NO_SCAN, ScanChoice, corrections_of, why_no_fit
from .table_view import TableView
from .tissue_layers import layer_tissues, update_tissues
from .tissue_tools import LABEL_CHANGES, TissueTools
from .widgets import Notice, ask_save, button, folded, main_button, note, row

_SETTLE_MS = 100
_UNSAVED = "new, not saved"
_NO_PARTS = "Mark the phantom first: click Find outline, or New to paint its parts."
_NO_PHANTOM = "Choose a phantom's scan, mark it, type its µa and µs′, and click Add phantom."
_ONE_PHANTOM = "Two phantoms of different size and µa give a better calibration than one."


class CalibratePanel(Panel):
    """From scans of known phantoms to the calibration that Quantify uses.

    The calibration runs on `runner`, and the tools on `jobs`.
    """

    key = "calibrate"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer, self.jobs = self.viewer, Runner(self.field_label)
        self._window: Any = None
        self.scan = ScanChoice(viewer, self.jobs)
        self.tools = TissueTools(viewer, self.jobs, self.scan, self._base, "Parts")
        self.parts = self.tools.labels
        self.musp = make_field(PhantomFields, "musp")
        self.options = SettingsForm([PhantomSettings])
        self.calibration = CalibrationChoice(viewer, self.jobs, "none yet", "To show, or to save")
        self.view, self.advice, self.status, self.summary = TableView(), Notice(), Notice(), note()
        self._lay_out()

        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self.jobs.guarded(self._refresh))
        self._edits = LayerListener(self._outdated, *LABEL_CHANGES)
        for choice in (self.scan, self.parts):
            choice.changed.connect(self._choice_changed)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._outdated)
        self.musp.changed.connect(self._musp_typed)
        self.options.changed.connect(self._outdated)
        self.calibration.changed.connect(self._calibration_chosen)
        self.view.clicked.connect(self._phantom_clicked)
        self._choice_changed()

    def _lay_out(self) -> None:
        act = self.jobs.guarded
        find = "Mark all that is not yet painted within the surface that the signals show"
        self.form.add_field(self.scan, self.scan.open_button())
        self.tools.add_to(self.form, moving=False)
        self.form.add_field(self.musp, button("Find outline", act(self.find_outline), find))
        self._add = button("Add phantom", act(self.add), "Calibrate on this scan, with these parts")
        self._remove = button("Remove phantom", act(self.remove), "Leave it out. Its layers stay.")
        self.form.addRow(row(self._add, self._remove))
        self.form.addRow(self.view)
        self.form.addRow(self.advice)
        self.form.addRow(folded("Options", self.options))
        self._run = main_button("Calibrate", self.runner.guarded(self.run))
        self._need_calibration = (
            button("Show the fit…", act(self.show_comparison), "Measured beside predicted"),
            button("Save…", act(self._ask_save), "For other sessions, scripts and recipes"),
        )
        self.form.addRow(row(self._run, *self._need_calibration))
        self.form.add_field(self.calibration)
        self.form.addRow(self.status)
        self.form.addRow(self.summary)
        self.layout().addWidget(self.jobs)

    def saved_fields(self) -> dict[str, Any]:
        """The phantoms and their µs′ are not among them, since their labels hold those."""
        own = {"scan": self.scan, "parts": self.parts, "calibration": self.calibration}
        return own | self.options.fields

    def _base(self) -> Any:
        return self.scan.required(NO_SCAN)

    def _choice_changed(self) -> None:
        self.parts.follow()
        parts = self.parts.layer
        self.musp.enabled = parts is not None
        with self.musp.changed.blocked():
            self.musp.value = None if parts is None else parts.metadata.get(MUSP_KEY)
        self.jobs.say("")
        self.runner.say("")
        self._outdated()

    def _musp_typed(self) -> None:
        if (parts := self.parts.layer) is not None:
            parts.metadata[MUSP_KEY] = self.musp.value
            parts.events.features()  # as for a tissue's µa, so that it is saved for recovery

    def _phantom_clicked(self, index: Any) -> None:
        for phantom in added_phantoms(self.viewer)[index.row() :][:1]:
            self.scan.layer = phantom.layer
            self.parts.offer(phantom.parts.name)
            self.scan.reveal()

    def _outdated(self, event: Any = None) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _checksum(self, phantoms: list[PhantomLayers]) -> int:
        settings = self.options.values(PhantomSettings)
        return zlib.crc32(repr((sorted(one.checksum() for one in phantoms), settings)).encode())

    def _refresh(self) -> None:
        phantoms, chosen = added_phantoms(self.viewer), self.calibration.chosen
        shown = [layer for one in phantoms for layer in (one.layer, one.parts)]
        self._edits.follow(dict.fromkeys([self.parts.layer, *shown]))
        self.view.table = pd.DataFrame(map(_describe, phantoms))
        self.view.fit_rows()
        self.view.setVisible(bool(phantoms))
        self._add.setEnabled(self.scan.layer is not None)
        self._remove.setEnabled(any(one.layer == self.scan.layer for one in phantoms))
        self._run.setEnabled(bool(phantoms))
        for one in self._need_calibration:
            one.setEnabled(chosen is not None)
        self.advice.say({0: _NO_PHANTOM, 1: _ONE_PHANTOM}.get(len(phantoms), ""))
        made_from = chosen.made_from if chosen and phantoms else None
        is_outdated = made_from is not None and made_from != self._checksum(phantoms)
        changed = "The phantoms have changed since this was made. Click Calibrate."
        self.status.say(changed if is_outdated else "", problem=True)

    def _calibration_chosen(self) -> None:
        from ..reporting.calibration import describe_calibration

        chosen = self.calibration.chosen
        self.summary.setText(describe_calibration(chosen.scanner) if chosen else "")
        if self._window is not None and self._window.isVisible():
            self._window.show_calibration(chosen) if chosen else self._window.hide()
        self._outdated()

    def _require_ring(self) -> Scan:
        if reason := why_no_fit(scan := self.scan.scan()):
            raise InputError(reason)
        return scan

    def find_outline(self) -> None:
        """Make a new part of all that is unpainted within the phantom's surface."""
        layer, scan = self._base(), self._require_ring()
        corrections = PulseCorrections(**corrections_of(layer))
        in_view = placement.current_plane(self.viewer, layer)
        parts = self.tools.new_labels() if self.parts.layer is None else self.parts.layer
        plane = placement.plane_index(self.viewer, parts)

        work = partial(_outline_mm, scan, corrections, in_view.get("frame", 0))
        self.jobs.start(work, partial(self._fill_outline, layer, parts, plane))

    def _fill_outline(
        self, layer: Any, parts: Any, plane: tuple[int, ...], outline_mm: np.ndarray
    ) -> None:
        from ..measure.segmentation import shape_region

        moved = placement.moved_by(layer)
        corners = [placement.pixel_at(parts, (moved @ (y, x, 1))[:2]) for x, y in outline_mm]
        rest = shape_region(corners, "polygon", parts.data.shape[-2:]) & (parts.data[plane] == 0)
        if not rest.any():
            raise InputError("All that lies within the outline is painted already.")
        if rest[[0, -1]].any() or rest[:, [0, -1]].any():
            raise InputError(
                f"The phantom runs off the edge of {parts.name}. Delete those labels, draw a "
                "larger Field in Reconstruct, and find the outline again."
            )
        label, tissues = int(parts.data.max()) + 1, layer_tissues(parts)
        if not tissues.get(label, Tissue()).name:
            named = tissues.get(label, Tissue()).model_copy(update={"name": "background"})
            update_tissues(parts, {label: named})
        self.tools.annotator.mark(parts, plane, rest, label)
        parts.selected_label = label
        self.jobs.say("Check the outline, and type its µa. Add a part for each inclusion.")

    def add(self) -> None:
        """Take the chosen scan and parts as a phantom, unless something of it is not stated."""
        self._require_ring()
        phantom = PhantomLayers(self._base(), self.parts.required(_NO_PARTS))
        phantom.stated()
        add_phantom(self.viewer, phantom)
        phantom.parts.events.features()
        self.jobs.say("")
        self.runner.say("")
        self._refresh()

    def remove(self) -> None:
        """Leave the chosen scan out of the calibration."""
        remove_phantom(self.viewer, self._base())
        self._refresh()

    def run(self) -> None:
        """Calibrate on the phantoms that were added."""
        if not (phantoms := added_phantoms(self.viewer)):
            raise InputError(_NO_PHANTOM)
        settings = PhantomSettings(**self.options.values(PhantomSettings))
        stated, made_from = [one.stated() for one in phantoms], self._checksum(phantoms)
        if settings.scatter_power is None and any(len(one.known()) > 1 for one in phantoms):
            raise InputError(
                "µa is known at several wavelengths, and µs′ at one. Under Options, give the "
                "scatter power b, or 0 if µs′ is the same at all; µs′ then holds at 800 nm."
            )

        def work() -> Calibration:
            from ..quantification.fit.calibration import calibrate_scanner

            scanner = calibrate_scanner(stated, **settings.model_dump())
            return Calibration(_UNSAVED, scanner, made_from)

        self.runner.start(work, self._show)

    def _show(self, calibration: Calibration) -> None:
        self.calibration.share(calibration)
        dock_panel(self.viewer, "Quantify", in_front=False).calibration.chosen = calibration
        self.runner.say("Quantify now uses this calibration. Save it for other sessions.")
        self.scroll_to_end()
        self.show_comparison()

    def _required(self) -> Calibration:
        if self.calibration.chosen is None:
            raise InputError("There is no calibration yet; click Calibrate, or open one.")
        return self.calibration.chosen

    def show_comparison(self) -> Any:
        """Open the window with the measured signals and images beside the predicted ones."""
        from .calibration_view import CalibrationWindow

        calibration = self._required()
        if self._window is None:
            self._window = CalibrationWindow(
                self, button("Save…", self.jobs.guarded(self._ask_save))
            )
        self._window.show_calibration(calibration)
        self._window.show()
        return self._window

    def _ask_save(self) -> None:
        self._required()
        ask_save(self, "Save the calibration", "scanner.json", CALIBRATION_FILES, self.save)

    def save(self, path: str | Path) -> None:
        """Write the chosen calibration. The menus then show it under the file's name."""
        from ..io.scanners import write_scanner

        calibration, out = self._required(), check_output(path, (".json",))
        saved = replace(calibration, name=out.name)
        self.runner.say("")
        self.jobs.write(
            lambda: write_scanner(saved.scanner, out), out, lambda _: self.calibration.offer(saved)
        )


def _outline_mm(scan: Scan, corrections: PulseCorrections, frame: int) -> np.ndarray:
    """The (x, y) corners of the surface that one frame's working channels show."""
    from ..acoustics.sample_outline import find_sample

    signals = PreprocessedSignals(scan, corrections.model_copy(update={"excluded": ()}))
    traces = signals.read(range(frame * scan.wavelengths, (frame + 1) * scan.wavelengths))
    traces[[*corrections.excluded, *channels(scan, signals.frame_groups[frame].start).faulty]] = 0
    found = find_sample(traces.swapaxes(0, 1), scan.probe, signals.time_axis, scan.speed_of_sound)
    return np.array(found.speeds.outline_mm)


def _describe(phantom: PhantomLayers) -> dict[str, Any]:
    """A phantom's row in the table."""
    try:
        known = phantom.known()
    except InputError:
        mua, wavelengths = "incomplete", ""
    else:
        values = [value for one in known.values() for value in one]
        mua = "–".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))
        wavelengths = ", ".join(f"{nm:g}" for nm in known if nm)
    musp = phantom.musp
    return {"phantom": phantom.layer.name, "known µa": mua, "µs′": musp, "λ (nm)": wavelengths}
