"""The Quantify panel."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from magicgui.widgets import CheckBox
from qtpy.QtCore import QTimer

from ..data.positions import frames_at, has_frames_along_z
from ..errors import InputError, collecting_warnings
from ..io.writing import check_output
from ..measure.table import plane_columns
from ..settings.reconstruction import PulseCorrections
from ..settings.signal_fit import QuantifySettings
from . import layers, placement
from .annotate import Tool
from .calibrations import Calibration, CalibrationChoice
from .fit_table import FitTable, for_the_panel, region_notes, row_notes, rows_at
from .fits import fit_scan, is_from_handheld, painted_frames, why_no_oxygen
from .forms import SettingsForm, make_field
from .jobs import Runner
from .layer_record import layer_provenance, layer_quantity
from .listener import LayerListener
from .ownership import own_scan
from .panel import Panel, dock_panel, open_panels
from .results import oxygen_layers, result_layers
from .scan_choice import (
    HOW_TO_OPEN,
    NO_SCAN,
    ScanChoice,
    corrections_of,
    require_in_place,
    scan_checksum,
    signals_identity,
    why_no_fit,
)
from .table_view import TableExport, TableView
from .tissue_layers import layer_tissues
from .tissue_tools import LABEL_CHANGES, TissueTools
from .widgets import Notice, button, folded, is_in_front, main_button, note, row

_SETTLE_MS = 30
_INFERRED = "With no calibration, the level of µa is inferred, not measured."
_QUANTIFY, _FIND_SO2 = "Quantify", "Find sO₂"
_UNPAINTED = "For a table, click New, paint each vessel on the amplitude, and click Find sO₂ again."
_FOR_VOLUMES = "For whole regions and their volumes, tick All frames."
_UNDER_SKIN = "A handheld probe gives sO₂, and no µa. Depths are below the skin."


class QuantifyPanel(Panel):
    """From a ring's signals to each tissue's µa and sO₂; from a handheld's, to each vessel's sO₂.

    The fit runs on `runner`, and the tools on `jobs`, so that marking a tissue does not stop it.
    """

    key = "quantify"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer, self.jobs = self.viewer, Runner(self.field_label)
        self.scan = ScanChoice(viewer, self.jobs, self._is_sample)
        self.calibration = CalibrationChoice(
            viewer, self.jobs, "none", "This scanner's, from the Calibrate panel"
        )
        self.tools = TissueTools(viewer, self.jobs, self.scan, self._base, "Tissues")
        self.labels = self.tools.labels
        self.musp = make_field(QuantifySettings, "musp")
        self.musp.label = "µs′ (800 nm)"
        shown_elsewhere = ("scanner", "musp", *PulseCorrections.model_fields)
        self.options = SettingsForm([QuantifySettings], skip=shown_elsewhere)
        self.all_frames = CheckBox(text="All frames", tooltip="Otherwise only the one in view")
        self.painted_only = CheckBox(
            text="Only painted slices",
            value=True,
            tooltip="Leave out the frames before the first painted one, and after the last",
        )
        self.whole = CheckBox(
            text="Whole regions (mm³)",
            value=True,
            tooltip="Otherwise the table is of the slice in view, and its export has every slice",
        )
        self.advice, self.status, self.cautions = Notice(), Notice(), Notice()
        self.view, self.facts = TableView(), note()
        self._last_pooled: tuple[dict[str, Any], pd.DataFrame] | None = None
        self._table = TableExport(self.jobs, self._table_job, self._output)
        self._export = self._table.buttons("quantified.csv")
        self._lay_out()

        # Labels announce some changes before they are made, so the table waits a moment.
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self.jobs.guarded(self._refresh))
        self._edits = LayerListener(self._outdated, *LABEL_CHANGES)
        for choice in (self.scan, self.labels):
            choice.changed.connect(self._choice_changed)
        for field in (self.calibration, self.musp, self.options, self.all_frames, self.whole):
            field.changed.connect(self._outdated)
        for event in (viewer.dims.events.current_step, *viewer.layers.events.emitters.values()):
            event.connect(self._outdated)
        self.view.picked.connect(self.tools.fields.select)
        self._choice_changed()

    def _lay_out(self) -> None:
        calibrate = self.jobs.guarded(lambda: dock_panel(self.viewer, "Calibrate"))
        self.calibration.layout().addWidget(button("Make…", calibrate, "Calibrate on phantoms"))
        self.form.add_field(self.scan, self.scan.open_button())
        self.form.add_field(self.calibration)
        self.form.addRow(self.advice)
        self.tools.add_to(self.form)
        self.form.add_field(self.musp)
        self.form.addRow(folded("Options", self.options, self.keep))
        self._run_button = main_button(_QUANTIFY, self.runner.guarded(self.run))
        self._export.layout().insertWidget(0, self._run_button, 2)
        self._export.layout().insertWidget(0, self.all_frames.native)
        self.form.addRow(self._export)
        self._of_slices = row(self.painted_only, self.whole)
        self.form.addRow(self._of_slices)
        act = self.jobs.guarded
        self._views = row(
            button("Show sO₂", act(lambda: self.show_map("saturation")), "Of the vessels"),
            button(
                "Show amplitude",
                act(lambda: self.show_map("envelope")),
                "The image without the skin's clutter, to paint vessels on",
            ),
            button("Show skin", act(self.toggle_skin), "Show or hide where the skin was found"),
        )
        for widget in (self._views, self.status, self.cautions, self.view, self.facts):
            self.form.addRow(widget)
        self.layout().addWidget(self.jobs)

    def saved_fields(self) -> dict[str, Any]:
        """The table is not among them, since the layer of µa or sO₂ holds it."""
        return {
            "scan": self.scan,
            "calibration": self.calibration,
            "labels": self.labels,
            "musp": self.musp,
            "all_frames": self.all_frames,
            "painted_only": self.painted_only,
            "whole": self.whole,
            "keep": self.keep,
        } | self.options.fields

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._outdated()  # an undo in hidden labels is not announced

    def _is_sample(self, layer: Any) -> bool:
        """A scan that is opened in front of the Calibrate panel is a phantom's."""
        calibrate = open_panels(self.viewer).get("calibrate")
        return layer.visible and (is_in_front(self) or not (calibrate and is_in_front(calibrate)))

    def _base(self) -> Any:
        return self.scan.required(NO_SCAN)

    def _is_handheld(self) -> bool:
        return self.scan.layer is not None and is_from_handheld(self.scan.scan())

    def _has_slices(self) -> bool:
        layer = self.scan.layer
        return layer is not None and has_frames_along_z(layers.to_image(layer))

    def _is_pooled(self, fit: FitTable) -> bool:
        """Whether the table is of whole regions. With no labels it has no regions to pool."""
        has_regions = fit.frame is None and bool(fit.inputs["the tissues"])
        return has_regions and self.whole.value and self._has_slices()

    def _calibration(self) -> Calibration | None:
        """The chosen one. A handheld probe takes none, and its menu is hidden."""
        return None if self._is_handheld() else self.calibration.chosen

    def _choice_changed(self) -> None:
        self.labels.follow()
        self._edits.follow([self.scan.layer, self.labels.layer])
        self.jobs.say("")
        self.runner.say("")
        self._outdated()

    def _outdated(self, event: Any = None) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _typed(self) -> dict[str, Any]:
        """The settings. Those of the signals are Reconstruct's, so the frames are the layer's."""
        typed = {"musp": self.musp.value} | self.options.values(QuantifySettings)
        return typed | corrections_of(self._base())

    def _inputs(self, frame: int | None) -> dict[str, int]:
        """What a fit would be made from now, as `FitTable` records it."""
        layer, calibration = self._base(), self._calibration()
        return {
            "the scan": scan_checksum(layer),
            "the calibration": calibration.checksum if calibration else 0,
            "the tissues": placement.labels_checksum(self.labels.layer, layer, frame),
            "the settings": zlib.crc32(repr(sorted(self._typed().items())).encode()),
        }

    def _refusal(self) -> str:
        """Why the chosen scan cannot be fitted with the chosen calibration."""
        scan, calibration = self.scan.scan(), self.calibration.chosen
        if self._is_handheld():
            return why_no_oxygen(scan)
        if reason := why_no_fit(scan):
            then = "Infer" if scan.probe.is_planar else "Measure"
            return f"{reason} In the viewer, use Reconstruct and {then}."
        try:
            if calibration:
                calibration.scanner.require_own(scan)
        except InputError as error:
            return str(error)
        return ""

    def run(self) -> None:
        """Fit the frame in view, or all frames."""
        layer, scan = self._base(), self.scan.scan()
        if refusal := self._refusal():
            raise InputError(refusal)
        require_in_place(layer)
        settings, calibration = QuantifySettings(**self._typed()), self._calibration()
        in_view = placement.current_plane(self.viewer, layer).get("frame")
        frame = None if self.all_frames.value else in_view
        image, inputs, labels = layers.to_image(layer), self._inputs(frame), None
        signals = signals_identity(layer)
        if inputs["the tissues"] and (frame is None or not self.labels.left_out()):
            labels = placement.to_overlay(self.labels.layer, layer).copy()
        frames = None if frame is None else slice(frame, frame + 1)
        if frame is None and labels is not None and self._has_slices() and self.painted_only.value:
            frames = painted_frames(labels, image)

        def work() -> tuple[xr.Dataset, FitTable]:
            with collecting_warnings() as cautions:
                maps, rows, facts = fit_scan(scan, image, settings, labels, frames, calibration)
            columns = {str(name): values.to_numpy() for name, values in rows.items()}
            said = list(dict.fromkeys(cautions))
            return maps, FitTable(columns, signals, inputs, frame, facts, said)

        self.runner.start(work, partial(self._show, layer))

    def _show(self, source: Any, found: tuple[xr.Dataset, FitTable]) -> Iterator[None]:
        maps, table = found
        is_oxygen = "so2" in maps
        *images, outline = (oxygen_layers if is_oxygen else result_layers)(maps, source.name)
        images[-1].options["metadata"] |= table.metadata()
        new = [*images, outline] if is_oxygen else images
        for data in new:
            data.options["affine"] = placement.moved_by(source)
        shown = yield from self.show_results(new)
        if is_oxygen:  # a brush on the skin's outline would correct nothing
            self.viewer.layers.selection.active = shown[-2]
        is_covered = not source.visible and self.scan.layer != source  # as over ultrasound
        is_aside = layers.is_put_aside(source) or is_covered
        for layer in shown if is_aside else ():  # the user has turned to another scan meanwhile
            layers.put_aside(layer)
        if self.scan.layer != source:
            self.runner.say(f"{source.name} is done; choose it under Scan to see its table.")
        elif (labels := self.labels.layer) is not None and not is_aside:
            labels.contour, labels.opacity = 1, 1
            layers.bring_up(self.viewer, labels)
            if self.tools.annotator.tool is Tool.BRUSH:  # which napari puts down for a new layer
                labels.mode = "paint"
        self._refresh()
        self.scroll_to_end()

    def _oxygen_layer(self, quantity: str) -> Any:
        """The topmost of the chosen scan's layers of this quantity from Find sO₂, or None."""
        for layer in reversed(list(self.viewer.layers)):
            if layer_quantity(layer) == quantity and own_scan(layer) == own_scan(self._base()):
                step = layer_provenance(layer).estimation
                if step and step.name == "oxygenation":
                    return layer
        return None

    def _required_layer(self, quantity: str) -> Any:
        if (layer := self._oxygen_layer(quantity)) is None:
            raise InputError(f"That layer was deleted; click {_FIND_SO2} again.")
        return layer

    def show_map(self, quantity: str) -> None:
        """Bring the map of "saturation", or the "envelope", before the scan's other images."""
        layer = self._required_layer(quantity)
        layer.visible = True
        layers.uncover(self.viewer, layer)

    def toggle_skin(self) -> None:
        """Show or hide the outline of what lies under the skin."""
        layer = self._required_layer("mask")
        layer.visible = not layer.visible

    def _fit_in_view(self) -> tuple[FitTable | None, str]:
        """The scan's newest table that still holds, or else its newest and why it does not."""
        layer = self._base()
        frame = placement.current_plane(self.viewer, layer).get("frame")
        own = [
            fit
            for one in reversed(list(self.viewer.layers))
            if (fit := FitTable.in_layer(one)) and fit.signals == signals_identity(layer)
        ]
        here = [fit for fit in own if fit.frame in (None, frame)]
        changes = [fit.changed(self._inputs(fit.frame)) for fit in here]
        if [] in changes:
            return here[changes.index([])], ""
        remedy = f"Click {self._run_button.text()}."
        if here:
            return here[0], f"Out of date: {' and '.join(changes[0])} changed. {remedy}"
        if own:
            return None, f"Frame {own[0].frame} was fitted, not this one. {remedy}"
        return None, ""

    def _refresh(self) -> None:
        layer = self.scan.layer
        self._advise()
        fit, fault = (None, "") if layer is None else self._fit_in_view()
        self._views.setVisible(fit is not None and self._is_handheld())
        if self.status.text() and not fault:  # a refused export said the same
            self.jobs.say("")
        self.status.say(fault, problem=True)
        self.view.setVisible(fit is not None and bool(fit.columns))
        self.view.setEnabled(not fault)
        if fit is None:
            self.view.table = pd.DataFrame()
            self.cautions.say("")
            self.facts.clear()
            return
        image, plane = layers.to_image(layer), placement.current_plane(self.viewer, layer)
        place, labels = plane_columns(image, tuple(plane.values())), self.labels.layer
        if self._is_pooled(fit):
            repeat = frames_at(image, plane["frame"]).tolist().index(plane["frame"])
            rows = rows_at(self._pooled(fit, image), place | {"frame": repeat})
            notes = region_notes(rows, fit.cautions)
        else:
            rows = rows_at(fit.whole(), place)
            notes = list(row_notes(rows, fit.cautions))
        shown = for_the_panel(rows) if len(rows) else pd.DataFrame()
        self.view.show_table(shown, {} if labels is None else layer_tissues(labels))
        self.view.fit_rows()
        self.cautions.say("\n".join([*fit.cautions, *notes]))
        if rows.empty:
            blank = "No tissue is painted on this frame." if fit.columns else _UNPAINTED
            self.status.say(fault or blank, problem=bool(fault))
        at = f" at {place['wavelength_nm']:g} nm" if "wavelength_nm" in place else ""
        units = f"µa is in 1/mm{at}." if "mean" in fit.columns else _UNDER_SKIN
        hint = f"{_FOR_VOLUMES} " if fit.frame is not None and self._has_slices() else ""
        self.facts.setText(f"{hint}{units} {fit.facts}")

    def _pooled(self, fit: FitTable, image: xr.DataArray) -> pd.DataFrame:
        """`FitTable.pooled`, which is kept since every step of a slider asks for it."""
        if self._last_pooled is None or self._last_pooled[0] is not fit.columns:
            self._last_pooled = fit.columns, fit.pooled(image)
        return self._last_pooled[1]

    def _advise(self) -> None:
        """Say what stands in the way of a fit, or weakens it, before it is asked for."""
        layer, is_handheld = self.scan.layer, self._is_handheld()
        self._run_button.setText(_FIND_SO2 if is_handheld else _QUANTIFY)
        for field in (self.calibration, self.tools.fields.reference):
            self.form.show_row(field, not is_handheld)
        refusal = "" if layer is None else self._refusal()
        self._run_button.setEnabled(layer is not None and not refusal)
        if layer is None:
            self.advice.say(HOW_TO_OPEN)
        elif refusal:
            self.advice.say(refusal, problem=True)
        else:
            inferred = "" if self.calibration.chosen or is_handheld else _INFERRED
            left_out = "" if self.labels.layer is None else self.labels.left_out()
            self.advice.say(f"{inferred} {left_out}".strip())
        frames = 1 if layer is None else layers.to_image(layer).sizes.get("frame", 1)
        self.all_frames.native.setVisible(frames > 1)
        self._of_slices.setVisible(self._has_slices() and self.all_frames.value)

    def _table_job(self) -> Callable[[], pd.DataFrame]:
        self._refresh()
        fit, fault = self._fit_in_view()
        if fit is None or fault:
            click = self._run_button.text()
            raise InputError(fault or f"There is no table for this scan yet; click {click}.")
        if not fit.columns:
            raise InputError(_UNPAINTED)
        if self._is_pooled(fit):
            return partial(fit.pooled, layers.to_image(self._base()))
        return fit.whole

    def _output(self, path: str | Path, suffixes: tuple[str, ...]) -> Path:
        opened = (layer.metadata.get("path") for layer in self.viewer.layers)
        return check_output(path, suffixes, [*opened, *self.tools.imported])

    def export(self, path: str | Path) -> None:
        """Write the table of every fitted plane, or of the whole regions, as CSV or XLSX."""
        self._table.export(path)
