"""The Reconstruct panel."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from napari.layers import Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget
from superqt import QLabeledDoubleSlider

from ..acoustics.channels import in_ranges
from ..data.grid import Grid
from ..data.probe import Probe
from ..data.scan import Scan
from ..errors import InputError
from ..io.probes import PRESETS, read_probe
from ..pipeline.reconstruction import apply_focus, grid_for, run_method
from ..pipeline.selection import only_frames
from ..pipeline.steps import METHODS
from ..reporting import summary
from ..runtime.progress import Progress
from ..settings.answers import Unanswered
from ..settings.base import Settings, whole_numbers
from ..settings.reconstruction import DasSettings
from . import hooks, layers, placement
from .choices import LayerChoice
from .curve import Curve
from .forms import SettingsForm
from .panel import Panel
from .widgets import NumberEdit, button, choice, form, note, row

_SLIDER_RANGE = (1380.0, 1680.0)
_OWN_PROBE, _PROBE_FILE = "from the scan", "from a file…"


class ReconstructPanel(Panel):
    """The scan's own layer follows the settings as a DAS preview; Reconstruct adds a result."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self._shapes: dict[str, Any] = {}
        self._growing: Any = None
        self._signals: Any = None
        self.scan = LayerChoice(self.viewer, _scan_of)
        self.facts = note()
        self.method = choice(METHODS)
        self.speed, self.sample_speed = _slider(), _slider()
        self.spacing = NumberEdit("The pixel size")
        self.probe = choice([_OWN_PROBE, *(probe.name for probe in PRESETS.values()), _PROBE_FILE])
        self.options = SettingsForm(METHODS.values(), skip=("sample_speed", "outline_mm"))
        self.whole = QCheckBox("All frames")
        self.curve = Curve("Residual")

        self.form.addRow("Scan", row(self.scan, button("Open…", act(self._open))))
        self.form.addRow(self.facts)
        signals = button("Signals…", act(self.show_signals), "Sinogram, trace and spectrum")
        described = button(
            "Open with settings…",
            act(lambda: self._open(ask=True)),
            "Give a file's probe, rate, start time or axes yourself",
        )
        self.form.addRow(row(signals, described))
        self.form.addRow("Method", self.method)
        self.form.addRow(
            "Speed (m/s)", row(self.speed, button("Auto", act(self.focus), "Find the sharpest"))
        )
        self.form.addRow("In the sample", self.sample_speed)
        self.form.addRow("Pixel size (mm)", self.spacing)
        field = button("Draw field", act(lambda: self.draw("field")), "Drag a rectangle")
        outline = button(
            "Draw outline", act(lambda: self.draw("outline")), "For a second speed of sound"
        )
        self.form.addRow(row(field, outline))
        more = QWidget()
        form(more).addRow("Probe", self.probe)
        more.layout().addRow(self.options)
        self.add_section("Options", more)
        self.form.addRow(row(self.whole, self.keep))
        self.form.addRow(button("Reconstruct", act(self.run)))
        self.form.addRow(self.curve)
        self.add_device_hint()

        self._preview = act(self.preview)
        self.scan.changed.connect(self._scan_chosen)
        self.method.currentTextChanged.connect(self._method_chosen)
        self.probe.activated.connect(act(self._probe_chosen))
        sliders = (self.speed.valueChanged, self.sample_speed.valueChanged)
        for signal in (*sliders, self.options.changed, self.spacing.editingFinished):
            signal.connect(self._preview)
        self.runner.progressed.connect(self._show_progress)
        self.viewer.dims.events.current_step.connect(self._describe)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        self._method_chosen()
        self._scan_chosen()

    def _open(self, ask: bool = False) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Open a scan (for iThera, its .msot)")
        if path:
            hooks.ask(self.viewer, path) if ask else self.open(path)

    def open(self, path: str) -> None:
        """Open a file, through the form if it lacks something."""

        def work() -> list[layers.LayerData]:
            with suppress(Unanswered):
                return hooks.read_layers(path)
            return []

        def show(new: list[layers.LayerData]) -> None:
            layers.add(self.viewer, new) if new else hooks.ask(self.viewer, path)

        self.runner.start(work, show)

    def show_signals(self) -> Any:
        """Open the signal view, which follows the scan and the sliders."""
        from .signals import SignalWindow

        self.scan.required("Open a scan first.")
        if self._signals is None:
            self._signals = SignalWindow(self)
            self._signals.excluded.connect(
                lambda found: self.runner.guarded(lambda: self._exclude(found))()
            )
        self._signals.show()
        self._describe()
        return self._signals

    def _exclude(self, channels: np.ndarray) -> None:
        field = self.options.fields["excluded"]
        field.setText(in_ranges(np.union1d(whole_numbers(field.text()), channels).astype(int)))
        self._preview()

    def _scan_chosen(self) -> None:
        self.show_row(self.sample_speed, bool(self._corners("outline")))
        if scan := self.scan.layer and _scan_of(self.scan.layer):
            self._file_probe = self.scan.layer.metadata.setdefault("probe", scan.probe)
            self.probe.setCurrentText(_OWN_PROBE if scan.probe == self._file_probe else _PROBE_FILE)
            self.spacing.setPlaceholderText(f"{scan.suggested_grid().spacing_mm:g}")
            for slider in (self.speed, self.sample_speed):
                _set_quietly(slider, scan.speed_of_sound)
        self._describe()

    def _method_chosen(self) -> None:
        self.options.show_for(METHODS[self.method.currentText()])

    def _probe_chosen(self) -> None:
        name = self.probe.currentText()
        if name == _PROBE_FILE:
            name, _ = QFileDialog.getOpenFileName(self, "A probe file or a table of positions")
        if name and self.scan.layer:
            self.preview(self._file_probe if name == _OWN_PROBE else read_probe(name))

    def _describe(self, event: Any = None) -> None:
        if (layer := self.scan.layer) is None or layer not in self.viewer.layers:
            self.facts.setText("Drop a scan on the window, or open a sample from the File menu.")
            return
        image, plane = layers.to_image(layer), placement.current_plane(self.viewer, layer)
        if self._signals is not None and self._signals.isVisible():
            frame = int(image["frame"][plane["frame"]]) if "frame" in plane else 0
            self._signals.show_pulse(_scan_of(layer), frame, plane.get("wavelength", 0))
        lines = [
            image.attrs["probe"],
            summary.describe_plane(image.isel(plane)),
            f"Corrected for: {image.attrs['corrections']}",
            image.attrs.get("notes"),
        ]
        self.facts.setText("\n".join(filter(None, lines)))

    def draw(self, what: str) -> Any:
        """Let the user draw the "field" as a rectangle, or the sample's "outline" as a polygon."""
        self.scan.required("Open a scan first.")
        if what not in self._shapes:
            self._shapes[what] = layers.add_sketch(self.viewer, what, "select")
            self._shapes[what].events.data.connect(self._shapes_changed)
        self.viewer.layers.selection.active = self._shapes[what]
        self._shapes[what].mode = "add_rectangle" if what == "field" else "add_polygon"
        return self._shapes[what]

    def _shapes_changed(self, event: Any) -> None:
        if getattr(event, "action", "removed") in ("added", "changed", "removed"):
            self.show_row(self.sample_speed, bool(self._corners("outline")))
            self._preview()

    def _layer_removed(self, event: Any) -> None:
        if isinstance(event.value, Shapes) and event.value in self._shapes.values():
            self._shapes = {what: one for what, one in self._shapes.items() if one != event.value}
            self._shapes_changed(None)

    def _corners(self, what: str) -> list[list[float]]:
        """The (x, y) corners of the shape that was drawn last."""
        layer = self._shapes.get(what)
        if layer is None or not layer.data or len(layer.data[-1]) < 3:
            return []
        return [list(layer.data_to_world(corner))[::-1] for corner in layer.data[-1]]

    def _job(
        self, step: type[Settings], probe: Probe | None = None
    ) -> tuple[Scan, Grid, dict[str, Any]]:
        """The scan, grid and settings as the panel has them."""
        scan = _scan_of(self.scan.required("Open a scan first."))
        if abs(self.speed.value() - scan.speed_of_sound) > 0.051:
            scan = scan.at_speed(self.speed.value())
        scan = replace(scan, probe=probe) if probe else scan
        field = [(min(axis), max(axis)) for axis in np.transpose(self._corners("field"))]
        x_mm, y_mm = field or (None, None)
        settings = self.options.values(step)
        if outline := self._corners("outline"):
            if "outline_mm" not in step.model_fields:
                raise InputError(
                    "This method knows one speed of sound; delete the outline, or use das."
                )
            settings |= {"outline_mm": outline, "sample_speed": self.sample_speed.value()}
        return scan, grid_for(scan, x_mm, y_mm, self.spacing.value()), settings

    def preview(self, probe: Probe | None = None) -> None:
        """Redraw the scan's own layer with the current settings."""
        if (layer := self.scan.layer) is None:
            return
        scan, grid, settings = self._job(DasSettings, probe)

        def work() -> layers.LayerData:
            image = run_method(scan, "das", grid, lazy=True, **settings | {"device": "cpu"})
            return layers.layer_data(image, layer.name, scan=scan)

        def show(data: layers.LayerData) -> None:
            layers.redraw(layer, data)
            self.runner.say("")
            self._describe()

        self.runner.start(work, show, queue=True)

    def focus(self) -> None:
        """Move the slider to the sharpest speed; with an outline, the sample's slider."""
        scan, grid, settings = self._job(DasSettings)
        frame = placement.current_plane(self.viewer, self.scan.layer).get("frame", 0)
        pulse = scan.single(min(frame * int(settings.get("average", 1)), scan.frames - 1))

        def show(found: tuple[Scan, dict[str, Any]]) -> None:
            if "outline_mm" in settings:
                self.sample_speed.setValue(found[1]["sample_speed"])
            else:
                self.speed.setValue(found[0].speed_of_sound)

        self.runner.start(lambda: apply_focus(pulse, grid, settings), show)

    def run(self) -> None:
        """Reconstruct the frame in view, or all frames, into a new layer."""
        method = self.method.currentText()
        scan, grid, settings = self._job(METHODS[method])
        self._name, self._growing = f"{self.scan.layer.name} {method}", None
        frame = placement.current_plane(self.viewer, self.scan.layer).get("frame")
        whole = self.whole.isChecked() or frame is None

        def work() -> xr.DataArray:
            image = run_method(scan, method, grid, lazy=not whole, **settings)
            return (
                image
                if whole
                else only_frames(image, [frame or 0]).compute(scheduler="synchronous")
            )

        self.runner.start(work, self._show)

    def _show_progress(self, progress: Progress, image: xr.DataArray | None) -> None:
        if image is None:
            return
        self.curve.show_values(self.runner.losses[-progress.done :])
        data = layers.layer_data(image, f"{self._name} (unfinished)")
        if self._growing is None:
            (self._growing,) = layers.add(self.viewer, [data])
        else:
            layers.redraw(self._growing, data)

    def _show(self, image: xr.DataArray) -> Iterator[None]:
        if self._growing is not None and self._growing in self.viewer.layers:
            self.viewer.layers.remove(self._growing)
            yield
        self.curve.show_values(self.runner.losses)
        yield from self.show_results([layers.layer_data(image, self._name)])
        self.runner.say(f"{summary.describe_image(image)}. Made on {image.attrs['device']}.")


def _scan_of(layer: Any) -> Any:
    return getattr(layers.about(layer), "scan", None)


def _slider() -> QLabeledDoubleSlider:
    slider = QLabeledDoubleSlider(Qt.Orientation.Horizontal)
    slider.setDecimals(1)
    slider.setRange(*_SLIDER_RANGE)
    return slider


def _set_quietly(slider: QLabeledDoubleSlider, speed: float) -> None:
    slider.blockSignals(True)
    slider.setRange(min(_SLIDER_RANGE[0], speed - 50), max(_SLIDER_RANGE[1], speed + 50))
    slider.setValue(speed)
    slider.blockSignals(False)
