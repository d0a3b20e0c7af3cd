"""The Measure panel."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QTabWidget

from ..data.overlays import align_to
from ..data.tissues import tissue_name
from ..data.volumes import is_volume
from ..errors import InputError, collecting_warnings, warn
from ..io.writing import check_output
from ..measure.table import LEAST_OXYGEN_SHARE, PLACE_COLUMNS, result_variables
from ..measure.truths import is_comparable
from ..reporting.subjects import Subject, join_tables, mean_errors
from ..reporting.whole_subjects import as_volume, by_slice, has_slices
from ..runtime.device import describe_device
from ..settings.unmixing import UnmixSettings
from . import layers, placement
from .annotate import Tool
from .autosave import Autosave
from .fit_table import findings_of, region_notes
from .jobs import Runner
from .layer_choices import LayerChecks, LayerChoice
from .layer_record import has_depth, is_image, is_photoacoustic, read_record
from .layer_roles import is_subject, is_truth
from .listener import LayerListener
from .overlay_choice import OverlayChoice
from .ownership import require_every_slice, scan_identity
from .panel import Panel, dock_panel
from .pixel_size import PixelSizeRow
from .plot_tab import PlotTab
from .results import unmixed_layers
from .table_tab import TableTab
from .table_view import TableExport, TableView
from .tissue_tools import LABEL_CHANGES, TissueTools
from .ultrasound import ultrasound_under
from .ultrasound_form import ultrasound_button
from .unmix_tab import UnmixTab
from .widgets import ask_save, button, row

_SETTLE_MS = 10
_MOST_NAMED = 5
"""Tissues in a message. The table shows them all."""
_HAZE_MHZ = 1.0
"""Lower sound lays a haze over an envelope."""
_NO_IMAGE = "Open a scan or an image first."
_NO_REGIONS = "Draw a tissue on a few slices, and click Fill between slices."
_VOLUMES = "Volumes"


class MeasurePanel(Panel):
    """The tab in front follows the brush, for the plane in view; an export covers every plane.

    `runner` does that live work. What the user asks for runs on `jobs`, so no stroke stops it.
    """

    key = "measure"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer, self.jobs = self.viewer, Runner(self.field_label)
        self.image = LayerChoice(
            viewer,
            is_image,
            prefers=partial(is_subject, viewer),
            label="Image",
            tooltip="What to measure",
        )
        self.also = LayerChecks(viewer, is_image, "More layers")
        self.also.setToolTip("More layers to measure")
        self.tools = TissueTools(viewer, self.jobs, self.image, self._base, "Tissues")
        self.labels, self.tissues = self.tools.labels, self.tools.fields
        self.annotator = self.tools.annotator
        self.truth = OverlayChoice(
            viewer,
            is_photoacoustic,
            lambda: self.image.layer,
            prefers=partial(is_truth, viewer),
            label="Score against",
            tooltip="True values to score against",
        )
        for overlay in (self.labels, self.truth):
            overlay.claim_new_layers_first()
        self._scan: str | None = None
        self.image.changed.connect(self._image_chosen)
        self.autosave = Autosave(viewer, self.jobs)
        self._table = TableExport(self.jobs, self._table_job, self._output)
        self.table_tab = TableTab(self.runner, self._table.buttons("tissues.csv"))
        self.view = self.table_tab.view
        self.whole = TableExport(self.jobs, self._volumes_job, self._output)
        self.volumes_tab = TableTab(self.runner, self.whole.buttons("volumes.csv"))
        self.unmixed = TableExport(self.jobs, self._unmixing_job, self._output)
        self.unmixing = UnmixTab(
            self.jobs.guarded(self.unmix), self.keep, self.unmixed.buttons("so2.csv")
        )
        self.plots = PlotTab(
            self.viewer, self.jobs, self.image, self.subjects, self.unmixing.settings, self._output
        )
        self._lay_out()

        # Labels announce some changes before they are made, so the table waits a moment.
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self.runner.guarded(self._refresh))
        self._edits = LayerListener(self._outdated, *LABEL_CHANGES)
        self._selection = LayerListener(self._mark_selected, "selected_label")
        for one in (self.image, self.also, self.labels, self.truth):
            one.changed.connect(self._choice_changed)
        for signal in (self.plots.outdated, self.unmixing.outdated, self.tabs.currentChanged):
            signal.connect(self._outdated)
        for view in self._views():
            view.picked.connect(self._pick)
        self.unmixing.wants_quantify.connect(self.jobs.guarded(self._go_to_quantify))
        self.unmixing.wants_envelope.connect(self.jobs.guarded(self._use_envelope))
        self.runner.failed.connect(self._clear)
        self.spacing.field.changed.connect(self._outdated)
        self.viewer.dims.events.current_step.connect(self._outdated)
        self._image_chosen()
        self._choice_changed()

    def _lay_out(self) -> None:
        act = self.jobs.guarded
        report = act(lambda: ask_save(self, "Report", "report.html", "HTML (*.html)", self.report))
        self.tabs = QTabWidget()
        for tab, name in (
            (self.table_tab, "Table"),
            (self.volumes_tab, _VOLUMES),
            (self.plots, "Plots"),
            (self.unmixing, "Unmix"),
        ):
            self.tabs.addTab(tab, name)

        self.form.addRow(self.autosave)
        self.form.add_field(self.image, self.also)
        self.spacing = PixelSizeRow(self.viewer, self.form)
        self.form.add_field(self.truth)
        self.tools.add_to(self.form)
        self.form.addRow(self.tabs)
        tip = "Images, tables, plots and methods of the frame in view, in one HTML file"
        self.layout().addWidget(self.jobs)
        ultrasound = ultrasound_button(self.viewer, self.jobs, self._base)
        self.layout().addWidget(
            row(ultrasound, button("Report…", report, tip), *self.autosave.buttons())
        )

    def saved_fields(self) -> dict[str, Any]:
        """A tissue's name and reference µa are not among them, since its layer holds those."""
        own = {
            "image": self.image,
            "also": self.also,
            "labels": self.labels,
            "truth": self.truth,
            "spacing_mm": self.spacing.field,
            "tissue": self.tissues.tissue,
            "plot": self.plots.kind,
            "absorbers": self.unmixing.absorbers,
            "unmix_whole": self.unmixing.whole,
            "keep": self.keep,
        }
        return own | self.annotator.seed_options.fields | self.unmixing.options.fields

    def _views(self) -> tuple[TableView, ...]:
        return self.view, self.volumes_tab.view, self.unmixing.view

    def _outdated(self, event: Any = None) -> None:
        self.table_tab.mark_outdated()
        if not self._timer.isActive():  # not restarted, so the table moves during a long stroke
            self._timer.start()

    def _image_chosen(self) -> None:
        self.labels.follow()
        self.truth.follow()
        if (layer := self.image.layer) is not None and scan_identity(layer) != self._scan:
            self._scan = scan_identity(layer)
            self.also.layers = [one for one in self.also.layers if scan_identity(one) == self._scan]

    def _choice_changed(self) -> None:
        chosen = (self.image.layer, self.labels.layer, self.truth.layer, *self.also.layers)
        self._edits.follow(chosen)
        self._selection.follow([self.labels.layer])
        self.jobs.say("")
        self._outdated()

    def _pick(self, label: int) -> None:
        self.tissues.select(label)
        if (layer := self.labels.layer) and self.annotator.tool is not Tool.SHAPE:
            layers.bring_up(self.viewer, layer)

    def _mark_selected(self, event: Any = None) -> None:
        if (layer := self.labels.layer) is not None:
            for view in self._views():
                view.mark(layer.selected_label)

    def _base(self) -> Any:
        layer = self.image.required(_NO_IMAGE)
        self.spacing.apply(layer)
        self._image_chosen()
        return layer

    def _require_every_slice(self) -> None:
        for layer in (self._base(), *self.also.layers):
            require_every_slice(layer.name, layer.metadata)

    def subjects(self, freeze: bool = True) -> list[Subject]:
        """The chosen layers, each with the labels and, if it is of its kind, the truth."""
        base, truth, found = self._base(), self.truth.layer, []
        for layer in [base, *(one for one in self.also.layers if one != base)]:
            self.spacing.apply(layer)
            scored = truth not in (None, layer) and is_comparable(
                *map(layers.to_image, (layer, truth))
            )
            found.append(
                placement.to_subject(
                    self.viewer, layer, self.labels.layer, truth if scored else None
                )
            )
        return [one.frozen() for one in found] if freeze else found

    def _refresh(self) -> None:
        layer = self.image.layer
        self.spacing.show_for(layer)
        self._offer_volumes(layer is not None and has_slices(layers.to_image(layer)))
        if layer is None:
            self.unmixing.advise(None)
            self._clear()
            self.runner.say(_NO_IMAGE)
        elif self.tabs.currentWidget() is self.plots:
            self.runner.say("")
            self.plots.refresh()
        elif self.tabs.currentWidget() is self.unmixing:
            self._unmix_in_view()
        elif self.tabs.currentWidget() is self.volumes_tab:
            self._measure_volumes()
        else:
            self.table_tab.measure(self.subjects(freeze=False), _plane_in_view, self._show_planes)

    def _offer_volumes(self, offered: bool) -> None:
        if not offered and self.tabs.currentWidget() is self.volumes_tab:
            self.tabs.setCurrentWidget(self.table_tab)
        self.tabs.setTabVisible(self.tabs.indexOf(self.volumes_tab), offered)

    def _offers_volumes(self) -> bool:
        return self.tabs.isTabVisible(self.tabs.indexOf(self.volumes_tab))

    def _show_planes(self, table: pd.DataFrame, first: Subject) -> None:
        self._show(self.view, table, first)
        self.runner.say(self._comment(table, first))

    def _measure_volumes(self) -> None:
        if self.labels.layer is None:  # or all of a long scan would be reconstructed unasked
            self.volumes_tab.view.table = pd.DataFrame()
            self.runner.say(self.labels.left_out() or f"Click New. {_NO_REGIONS}")
            return
        self._require_every_slice()
        subjects = self._with_slices(freeze=False)
        self.volumes_tab.measure(subjects, _volume_in_view, self._show_volumes)

    def _with_slices(self, freeze: bool) -> list[Subject]:
        return [one for one in self.subjects(freeze) if has_slices(one.image)]

    def _show_volumes(self, table: pd.DataFrame, first: Subject) -> None:
        self._show(self.volumes_tab.view, table.drop(columns="note"), first)
        notes = [_NO_REGIONS] if table.empty else region_notes(table)
        self.runner.say(" ".join(filter(None, [_unit_of(first), mean_errors(table), *notes])))

    def _unmixes_whole(self, subject: Subject) -> bool:
        is_asked = self.unmixing.whole.value and has_slices(subject.image)
        return is_asked or is_volume(subject.image)

    def _unmix_in_view(self) -> None:
        subject, settings = self.subjects(freeze=False)[0], self.unmixing.settings()
        is_whole = self._unmixes_whole(subject)
        self.unmixing.advise(subject.image)
        if is_whole:
            self._require_every_slice()

        def work() -> pd.DataFrame:
            part = as_volume(subject, in_view=True) if is_whole else subject.at("frame")
            return _unmixed_quietly(part.frozen(), settings)

        self.runner.start(work, lambda table: self._show_unmixed(table, subject), queue=True)

    def _show(self, view: TableView, table: pd.DataFrame, subject: Subject) -> None:
        tissues = None if subject.labels is None else subject.tissues
        view.show_table(table.drop(columns=list(PLACE_COLUMNS), errors="ignore"), tissues)
        self._mark_selected()

    def _comment(self, table: pd.DataFrame, first: Subject) -> str:
        truth, parts = self.truth.layer, [_unit_of(first), mean_errors(table)]
        is_too_sparse = (table["mean"].isna() & (table["reliable_share"] > 0)).any()
        if first.image.attrs.get("quantity") == "saturation" and is_too_sparse:
            parts[0] += f" A tissue needs values in {LEAST_OXYGEN_SHARE:.0%} of its pixels."
        if truth not in (None, self.image.layer) and first.truth is None:
            parts.append(f"It is not scored, since {truth.name} is in another unit.")
        parts += [*self._other_frames(), self.labels.left_out(), self.truth.left_out()]
        parts += [*self._misses(table, first), self._turned_away(first)]
        if self.labels.layer is None:
            parts.append("Click New to mark tissues.")
        elif table.empty and not self.labels.left_out():
            parts.append("Mark a tissue on the image.")
        elif self._offers_volumes() and {"z", "position"} & set(first.image.coords):
            z_mm = float(first.image["z" if "z" in first.image.coords else "position"])
            parts.append(f"This is the slice at {z_mm:g} mm; {_VOLUMES} has whole regions.")
        return " ".join(filter(None, parts))

    def _other_frames(self) -> Iterator[str]:
        """A result for one frame is measured wherever the slider is, though it shows only there."""
        for layer in dict.fromkeys([self.image.layer, *self.also.layers]):
            if layer is None or layer.ndim < 4:
                continue
            image, at = layers.to_image(layer), placement.current_plane(self.viewer, layer)
            is_elsewhere = "frame" in at and not placement.is_in_view(
                self.viewer, layer, "z", "frame"
            )
            if is_elsewhere and (has_depth(layer) or image.sizes["frame"] == 1):
                frame = int(image["frame"][at["frame"]])
                yield f"{layer.name} is of frame {frame}, which is not the one in view."

    def _turned_away(self, first: Subject) -> str:
        """Name the tissues that a layer's transform has taken off the image."""
        layer = self.labels.layer
        if None in (layer, self.image.layer) or first.labels is None or self.labels.left_out():
            return ""
        if not placement.is_displaced(layer, self.image.layer):
            return ""
        drawn = layer.data[placement.plane_index(self.viewer, layer)]
        lost = np.setdiff1d(drawn[drawn != 0], first.labels.values)[:_MOST_NAMED]
        return " ".join(f"{tissue_name(one, first.tissues)} lies off the image." for one in lost)

    def _misses(self, table: pd.DataFrame, first: Subject) -> list[str]:
        """Name each tissue that has no pixel with a value."""
        if "layer" in table:
            table = table[table["layer"] == first.name]
        blank = table["label"][table["reliable_share"] == 0].tolist()
        if not blank or first.labels is None:
            return []
        mask = result_variables(first.measured).get("mask")
        regions = align_to(first.labels, first.image, "labels")
        on_sample = blank if mask is None else np.unique(regions[mask.values != 0])
        return [
            f"{tissue_name(label, first.tissues)} "
            + ("has no reliable pixel." if label in on_sample else "lies outside the sample.")
            for label in blank[:_MOST_NAMED]
        ]

    def _show_unmixed(self, table: pd.DataFrame, subject: Subject) -> None:
        self._show(self.unmixing.view, table, subject)
        if subject.image.attrs.get("quantity") in ("pressure", "envelope"):
            self.runner.say("Not corrected for fluence, so sO₂ is biased at depth.")
        else:
            self.runner.say("")

    def _scan_layer(self) -> Any:
        """The layer that holds the signals behind the chosen image."""
        base = self._base()
        for layer in (base, *self.viewer.layers):
            if read_record(layer).scan and scan_identity(layer) == scan_identity(base):
                return layer
        raise InputError(f"That needs the signals behind {base.name}; open its scan.")

    def _go_to_quantify(self) -> None:
        layer = self._scan_layer()
        dock_panel(self.viewer, "Quantify").scan.layer = layer

    def _use_envelope(self) -> None:
        layer = self._scan_layer()
        reconstruct = dock_panel(self.viewer, "Reconstruct", in_front=False)
        reconstruct.scan.layer = self.image.layer = layer
        reconstruct.method.value, reconstruct.options["output"].value = "das", "envelope"
        low = reconstruct.options["low_mhz"]
        low.value = low.value or _HAZE_MHZ

    def _clear(self) -> None:
        for view in self._views():
            view.table = pd.DataFrame()
        self.plots.picture.clear()

    def _output(self, path: str | Path, suffixes: tuple[str, ...]) -> Path:
        opened = (layer.metadata.get("path") for layer in self.viewer.layers)
        return check_output(
            path, suffixes, [*opened, *self.tools.imported, self.unmixing.options["spectra"].value]
        )

    def _table_job(self) -> Callable[[], pd.DataFrame]:
        self._require_every_slice()
        subjects = self.subjects()
        return lambda: join_tables(subjects, lambda one: by_slice(one).table())

    def _volumes_job(self) -> Callable[[], pd.DataFrame]:
        self._require_every_slice()
        self.labels.required(f"Click New. {_NO_REGIONS}")
        if not (subjects := self._with_slices(freeze=True)):
            raise InputError("Choose a volume, or a scan at several positions.")
        return lambda: join_tables(subjects, lambda one: as_volume(one).table())

    def _unmixing_job(self) -> Callable[[], pd.DataFrame]:
        self._require_every_slice()
        subject, settings = self.subjects()[0], self.unmixing.settings()
        is_whole = self._unmixes_whole(subject)
        return lambda: (as_volume(subject) if is_whole else subject).unmixed(settings)

    def new_labels(self, per_frame: bool | None = None) -> Any:
        """Add empty labels that lie on the chosen image, ready for the brush."""
        return self.tools.new_labels(per_frame)

    def load(self, path: str | Path) -> None:
        """Import a mask, a scan's regions, or a table of tissues."""
        self.tools.load(path)

    def copy(self) -> None:
        """Put the table of every plane on the clipboard, with its header."""
        self._table.copy()

    def export(self, path: str | Path) -> None:
        """Write the table of every plane, as CSV or XLSX."""
        self._table.export(path)

    def unmix(self) -> None:
        """Add maps of sO₂ and of each absorber."""
        self._require_every_slice()
        base, settings = self._base(), self.unmixing.settings()
        measured = layers.to_measured(base)

        def work() -> xr.Dataset:
            from ..quantification.unmixing import unmix

            return unmix(measured, **settings.model_dump())

        def show(maps: xr.Dataset) -> Iterator[None]:
            yield from self.show_results(unmixed_layers(maps, base))
            if (labels := self.labels.layer) is not None:
                labels.contour = 1
                layers.bring_up(self.viewer, labels)
            self.jobs.say(f"Made on {describe_device('cpu')}. The other maps are hidden layers.")

        self.jobs.start(work, show)

    def report(self, path: str | Path) -> None:
        """Write the report. It has a fit's sO₂, and that of the Unmix tab if that has a table."""
        self._require_every_slice()
        subjects, line, out = self.subjects(), self.plots.line_mm(), self._output(path, (".html",))
        subjects[0] = replace(subjects[0], ultrasound=ultrasound_under(self.viewer, self._base()))
        spectral = subjects[0].image.sizes.get("wavelength", 1) > 1
        unmixing = self.unmixing.settings() if spectral and len(self.unmixing.view.table) else None

        if isinstance(result := subjects[0].measured, xr.Dataset):
            findings = findings_of(result)
            oxygen = findings.oxygen() if findings.has_oxygen else None
            subjects[0] = replace(subjects[0], oxygen=oxygen)

        def work() -> None:
            from ..reporting.report import write_report

            write_report(subjects, out, line, unmixing)

        self.jobs.write(work, out)


def _plane_in_view(subject: Subject) -> Subject:
    return subject.at(*subject.view)


def _volume_in_view(subject: Subject) -> Subject:
    return as_volume(subject.at("wavelength"), in_view=True)


def _unit_of(subject: Subject) -> str:
    if subject.image.attrs.get("quantity") == "saturation":
        return f"{subject.name} runs from 0 to 1."
    unit = subject.image.attrs.get("units")
    return f"{subject.name} is in {unit.rstrip('.')}." if unit else ""


def _unmixed_quietly(subject: Subject, settings: UnmixSettings) -> pd.DataFrame:
    """What the table's own notes say is not announced again at every stroke."""
    with collecting_warnings() as said:
        table = subject.unmixed(settings)
    for text in said:
        if text not in set(table.get("note", ())):
            warn(text)
    return table
