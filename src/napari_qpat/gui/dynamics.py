"""The Dynamics panel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from ..data.quantity_names import quantity_name
from ..data.ultrasound import ULTRASOUND
from ..errors import InputError
from ..io.tables import spreadsheets
from ..measure.review import MATCH
from ..reporting.subjects import Subject
from ..settings.dynamics import DynamicsSettings
from . import layers, placement
from .forms import SettingsForm, make_field
from .layer_choices import LayerChoice
from .layer_record import is_image, layer_provenance, layer_quantity, marks_tissues, read_record
from .listener import LayerListener
from .live_panel import LivePanel
from .overlay_choice import OverlayChoice
from .ownership import require_every_slice, scan_identity
from .pixel_size import PixelSizeRow
from .plot_tab import PLOT_FILES
from .table_view import TABLE_FILES, TableView
from .tissue_tools import LABEL_CHANGES
from .widgets import ask_save, button, folded, main_button, row

if TYPE_CHECKING:
    from ..measure.dynamics.results import Dynamics

_NO_STACK = "Open a scan or a stack with several frames over time."
_DRAG = "Drag across the plot, over the time before the gas was changed or the dye was injected."
_KEPT_BYTES = 2**28
"""A lazy course up to this size is made once, however often its baseline is dragged."""
_MOST_NOTES = 3
_COLUMNS = (
    *("label", "name", "responding_share", "peak_change", "peak_change_uncertainty"),
    *("time_to_peak_s", "time_to_peak_uncertainty_s", "auc", "auc_uncertainty"),
    *("mean_change", "mean_change_uncertainty", "time_to_half_s", "baseline", "reliable_share"),
)
_LAYERS = ("response", "auc", "mean_change", "time_to_half_s", "time_to_peak_s", "peak_change")
_ERRORS = ("auc_uncertainty", "time_to_peak_uncertainty_s", "peak_change_uncertainty")


def _has_frames(layer: Any) -> bool:
    if (
        not is_image(layer)
        or layer_quantity(layer) == ULTRASOUND
        or layer_provenance(layer).dynamics
    ):
        return False
    return layers.to_image(layer).sizes.get("frame", 1) > 1


class DynamicsPanel(LivePanel):
    """The plot and table are of the position and wavelength in view; the buttons cover all."""

    key = "dynamics"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer = self.viewer
        self.image = LayerChoice(
            viewer,
            _has_frames,
            label="Frames",
            tooltip="Pressure, sO₂ or a dye's amount, over time",
        )
        self.labels = OverlayChoice(
            viewer,
            marks_tissues,
            lambda: self.image.layer,
            nothing="none: the whole image",
            prefers=lambda layer: layer.visible or layers.is_put_aside(layer),
            label="Tissues",
            tooltip="Labels, as they are painted in Measure",
        )
        self.baseline = make_field(DynamicsSettings, "baseline_s")
        self.options = SettingsForm([DynamicsSettings], skip=("baseline_s", "variable"))
        self.chart: Any = None
        """It is made when there is something to plot, since matplotlib is slow to load."""
        self.view = TableView()
        self._kept: dict[str, Any] = {}
        self._plane: Any = None
        self._drawing: Any = None
        self._plotted: Any = None
        self._lay_out()

        self._edits = LayerListener(
            self._outdated, *(one for one in LABEL_CHANGES if one != "set_data")
        )
        self._redraws = LayerListener(self._redrawn, "set_data")
        self.image.changed.connect(self._image_chosen)
        self.labels.changed.connect(self._choice_changed)
        for field in (self.baseline, self.options, self.spacing.field):
            field.changed.connect(self._outdated)
        self.viewer.dims.events.current_step.connect(self._slid)
        self.runner.failed.connect(self._failed)
        self._image_chosen()

    def _lay_out(self) -> None:
        act = self.jobs.guarded
        self.form.add_field(self.image)
        self.spacing = PixelSizeRow(self.viewer, self.form)
        self.form.add_field(self.labels)
        self._room = QWidget()
        self._room.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        QVBoxLayout(self._room).setContentsMargins(0, 0, 0, 0)
        self.form.addRow(self._room)
        self.form.add_field(self.baseline)
        self.form.addRow(folded("Options", self.options, self.keep))
        self.form.addRow(self.view)
        every = "Of every position and wavelength"
        table = act(lambda: ask_save(self, "Export", "responses.csv", TABLE_FILES, self.export))
        plot = act(lambda: ask_save(self, "Export", "responses", PLOT_FILES, self.export_plot))
        self._buttons = row(
            main_button(
                "Make maps", act(self.run), "The peak, its time and the area in each pixel"
            ),
            button("Export table…", table, every),
            button("Export plot…", plot, f"{every}, as a picture or as numbers"),
        )
        self.layout().addWidget(self.jobs)
        self.layout().addWidget(self._buttons)

    def saved_fields(self) -> dict[str, Any]:
        own = {"image": self.image, "labels": self.labels, "baseline_s": self.baseline}
        return own | {"spacing_mm": self.spacing.field, "keep": self.keep} | self.options.fields

    def settings(self) -> DynamicsSettings:
        """What is filled in."""
        return DynamicsSettings(
            baseline_s=self.baseline.value, **self.options.values(DynamicsSettings)
        )

    def _image_chosen(self) -> None:
        self._kept = {}
        self.labels.follow()
        self._choice_changed()

    def _choice_changed(self) -> None:
        self._edits.follow((self.image.layer, self.labels.layer))
        self._redraws.follow([self.labels.layer])
        self.spacing.show_for(self.image.layer)
        self._buttons.setEnabled(False)
        self.jobs.say("")
        self._outdated()

    def _slid(self, event: Any = None) -> None:
        if self._plane_in_view() != self._plane:
            self._outdated()

    def _redrawn(self, event: Any = None) -> None:
        """An undo is announced only as a redrawing, as is every step through the frames."""
        if not self._is_outdated and self._labels_state() != self._drawing:
            self._outdated()

    def _labels_state(self) -> Any:
        """It changes with the labels, and with which of their frames need review."""
        labels, image = self.labels.layer, self.image.layer
        if labels is None or image is None:
            return None
        match = read_record(labels).coords.get(MATCH)
        review = None if match is None else match.values.tobytes()
        return placement.labels_checksum(labels, image), review

    def _plane_in_view(self) -> Any:
        if (layer := self.image.layer) not in self.viewer.layers:
            return None
        wavelength = placement.current_plane(self.viewer, layer).get("wavelength")
        return placement.position_in_view(self.viewer, layer), wavelength

    def _subject(self) -> Subject:
        layer = self.image.required(_NO_STACK)
        self.spacing.apply(layer)
        subject = placement.to_subject(self.viewer, layer, self.labels.layer).frozen()
        if (anatomy := self._haemoglobin_beside(layer)) is None or isinstance(
            subject.measured, xr.Dataset
        ):
            return subject
        return replace(
            subject, measured=xr.Dataset({"estimate": subject.image, "thb": anatomy.variable})
        )

    def _haemoglobin_beside(self, layer: Any) -> xr.DataArray | None:
        """The THb that was unmixed with a map. Breaths show in that, as they do not in sO₂."""
        made = layer_provenance(layer)
        for other in filter(is_image, self.viewer.layers) if made.unmixing else ():
            is_thb = read_record(other).attrs.get("long_name") == "thb"
            if (
                is_thb
                and scan_identity(other) == scan_identity(layer)
                and layer_provenance(other).steps == made.steps
            ):
                return layers.to_image(other) if other.data.shape == layer.data.shape else None
        return None

    def _refresh(self) -> None:
        self._plane, self._drawing = self._plane_in_view(), self._labels_state()
        self._room.setVisible(self.image.layer is not None)
        if self.image.layer is None:
            self._clear_table()
            self.runner.say(_NO_STACK)
            return
        subject = self._subject().at_position().at("wavelength")
        settings, kept = self.settings(), self._kept

        def work() -> tuple[pd.DataFrame, "Dynamics | InputError | None"]:
            from ..measure.dynamics.results import measure_dynamics, plain_courses

            measured = _in_memory(subject.measured, kept)
            try:
                if settings.baseline_s is not None:
                    found = measure_dynamics(measured, settings, subject.labels, with_regions=True)
                    return found.courses, found
            except InputError as error:  # the plot is still needed, to drag a better baseline
                return plain_courses(measured, settings, subject.labels), error
            return plain_courses(measured, settings, subject.labels), None

        self.runner.start(work, lambda result: self._show(subject, settings, *result))

    def _show(
        self, subject: Subject, settings: DynamicsSettings, courses: pd.DataFrame, found: Any
    ) -> None:
        from ..reporting.figures import with_unit
        from ..reporting.signal_fit import tissue_notes

        if self.chart is None:
            from .course_chart import CourseChart

            self.chart = CourseChart()
            self.chart.dragged.connect(self._dragged)
            self._room.layout().addWidget(self.chart)
        unit = subject.image.attrs.get("units", "")
        self.chart.show_courses(
            courses, with_unit(quantity_name(subject.image) or "mean", unit), subject.tissues
        )
        self.chart.show_baseline(settings.baseline_s)
        self.chart.show()
        self._plotted = self._in_view()
        if isinstance(found, InputError):
            raise found
        if found is None:
            self._clear_table()
            self.runner.say(_DRAG)
            return
        self.view.show_table(found.table.filter(_COLUMNS), subject.tissues)
        self.view.fit_rows()
        self.view.show()
        self._buttons.setEnabled(True)
        frames = courses.drop_duplicates("frame")["spoiled"]
        said = tissue_notes(found.table)[:_MOST_NOTES]
        if frames.any():
            count = f"{frames.sum()} of {len(frames)} frames"
            said.insert(0, f"Left out for movement or a misfire (the ticks): {count}.")
        self.runner.say(" ".join(said))

    def _in_view(self) -> Any:
        return self.image.value, self._plane, self._drawing

    def _failed(self) -> None:
        """A plot of what is in view stays, to drag a baseline on. Other slices may have tissues."""
        self._clear_table()
        if self.chart is not None and self._plotted != self._in_view():
            self.chart.hide()
        self._buttons.setEnabled(self.image.layer is not None and bool(self.baseline.value))

    def _clear_table(self) -> None:
        self.view.table = pd.DataFrame()
        self.view.hide()
        self._buttons.setEnabled(False)

    def _dragged(self, start_s: float, end_s: float) -> None:
        if end_s <= start_s:  # a click
            self._outdated()
            return
        first, last = self.chart.selector.ax.get_xlim()
        decimals = max(math.ceil(-math.log10((last - first) / self.chart.width())), 0)
        if start_s < 0 <= self.chart.first_s < end_s:  # it began in the plot's margin
            start_s = 0
        self.baseline.value = f"{start_s:.{decimals}f} to {end_s:.{decimals}f}"

    def _job(self) -> Callable[[], "Dynamics"]:
        subject, settings, layer = self._subject(), self.settings(), self.image.layer
        require_every_slice(layer.name, layer.metadata)
        kept = self._kept

        def work() -> "Dynamics":
            from ..measure.dynamics.results import measure_dynamics

            measured = _in_memory(subject.measured, kept)
            return measure_dynamics(measured, settings, subject.labels, with_regions=True)

        return work

    def run(self) -> None:
        """Add the maps as layers, of which the peak's is shown."""
        job, base = self._job(), self.image.layer

        def show(found: "Dynamics") -> Iterator[None]:
            from ..measure.dynamics.results import MAPS

            names = (*_ERRORS, *_LAYERS)
            made = [
                layers.layer_data(found.maps[one], f"{base.name} {MAPS[one][1]}", base)
                for one in names
            ]
            for layer in made[:-1]:
                layer.options["visible"] = False
            *_, peak = yield from self.show_results(made)
            self._hide_colours_under(peak)
            if (labels := self.labels.layer) is not None:
                labels.contour = 1
                layers.bring_up(self.viewer, labels)
            self.jobs.say("A pixel with no peak is clear. The other maps are hidden layers.")

        self.jobs.start(job, show)

    def _hide_colours_under(self, peak: Any) -> None:
        """Another map would show through wherever there is no peak, and be read as one."""
        for other in filter(is_image, self.viewer.layers):
            is_coloured = other.colormap.name != "gray"
            if other != peak and is_coloured and scan_identity(other) == scan_identity(peak):
                other.visible = False

    def export(self, path: str | Path) -> None:
        """Write each tissue's response, as CSV or XLSX."""
        job, out = self._job(), self._output(path, spreadsheets.SUFFIXES)
        self.jobs.write(lambda: spreadsheets.export_table(job().table, out), out)

    def export_plot(self, path: str | Path) -> None:
        """Write each tissue's change over time, as a picture or as numbers."""
        from ..reporting.plots import PICTURES
        from ..reporting.responses import response_plot

        job, out = self._job(), self._output(path, PICTURES + spreadsheets.SUFFIXES)
        tissues = self._subject().tissues
        self.jobs.write(lambda: response_plot(job(), tissues).save(out), out)


def _in_memory(stack: Any, kept: dict[str, Any]) -> Any:
    """A lazy stack that is small enough, from `kept` if it was the last to be made."""
    if isinstance(stack, xr.Dataset) or not stack.chunks or stack.nbytes > _KEPT_BYTES:
        return stack
    from ..measure.dynamics.courses import loaded

    if (values := kept.get(name := stack.data.name)) is None:
        kept.clear()
        values = kept[name] = loaded(stack)
    return stack.copy(data=values)
