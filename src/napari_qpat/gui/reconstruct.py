"""The Reconstruct panel."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from magicgui.widgets import CheckBox
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel

from ..acoustics.channels import in_ranges
from ..data.default_field import usual_grid
from ..data.grid import Grid
from ..data.history import describe_provenance, read_provenance
from ..data.images import has_spacing, pixel_size
from ..data.probe import Probe
from ..data.scan import Scan
from ..data.sides import facing_grid, is_side_unknown
from ..errors import InputError
from ..pipeline.reconstruction import (
    grid_for,
    live_image,
    run_method,
    sharpest_speeds,
    usual_method,
)
from ..pipeline.selection import only_frames, record_selection
from ..pipeline.steps import METHODS, STEPS
from ..reporting import summary
from ..runtime.progress import Progress
from ..settings.base import Settings, whole_numbers
from ..settings.field import GridSettings
from ..settings.reconstruction import DasSettings, FistaSettings
from . import hooks, layers, placement
from .calibrations import CalibrationChoice
from .curve import Curve
from .fields import Menu
from .forms import SettingsForm, make_field
from .layer_record import UNFINISHED_KEY, layer_provenance
from .live_fista import LiveFista
from .number_field import Number
from .ownership import ONE_SLICE_KEY
from .panel import Panel
from .polarity import PolarityMenu
from .probe_fields import ProbeMenu
from .scan_choice import HOW_TO_OPEN, NO_SCAN, ScanChoice, scan_in
from .scan_sketches import ScanSketches
from .sketches import Role
from .speed_slider import SpeedSlider
from .ultrasound import follow_scan
from .ultrasound_form import ultrasound_button
from .widgets import button, folded, main_button, note, row

_TAKEN_OVER = "{} now has the pixel size and the options that were filled in."
_CALIBRATION_TIP = "Reconstruct this scan with a calibration's response, delay and polarity"
_OWN_POLARITY_KEY = "qpat_own_polarity"
"""In the metadata of a scan's layer: the polarity that a calibration's has replaced."""
_Z_TIP = "Where the volume begins and ends along z. Draw the field of view for x and y"
_QUICK_VOLUME = "This layer is a quick look, with voxels of {:g} mm. Reconstruct makes the volume."
_SETTLE_MS = 20
_SKETCHED_KEY = "qpat_sketched"
"""In the metadata of a scan's layer: the summary of the sketches that it was made with."""
_PREVIEWED_KEY = "qpat_previewed"
"""In the metadata of a scan's layer: the pixel size and the options that it was made with."""


class ReconstructPanel(Panel):
    """The scan's own layer follows the settings as a DAS preview; Reconstruct adds a result."""

    key = "reconstruct"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self._unfinished: Any = None
        self._signals: Any = None
        self._array: Any = None
        self._probe: Probe | None = None
        """One that was chosen for this scan. The scan's layer may not show it yet."""
        self.scan = ScanChoice(self.viewer, self.runner)
        self.facts = note()
        self.method = Menu(
            {name: f"{name}: {STEPS[name].description}" for name in METHODS}, label="Method"
        )
        self.speed, self.sample_speed = SpeedSlider(), SpeedSlider()
        self.spacing = make_field(GridSettings, "spacing_mm")
        self.z_edges = {name: Number("mm", tooltip=_Z_TIP) for name in ("z_from_mm", "z_to_mm")}
        self.sketches = ScanSketches(self.viewer, self.scan, self)
        self.polarity = PolarityMenu()
        self.probe = ProbeMenu()
        self.calibration = CalibrationChoice(self.viewer, self.runner, "none", _CALIBRATION_TIP)
        self.options = SettingsForm(METHODS.values(), skip=("sample_speed", "outline_mm"))
        self.options.insert_before("correct_energy", self.probe)
        self.all_frames = CheckBox(text="All frames")
        self.curve = Curve("Residual")
        self.live = LiveFista(self, self._layer_for_fista, lambda: self._job(FistaSettings))
        self._preview_fields = (
            {"spacing_mm": self.spacing}
            | self.z_edges
            | {
                name: field
                for name, field in self.options.fields.items()
                if name in DasSettings.model_fields and name != "device"
            }
        )
        self._as_opened = {name: field.value for name, field in self._preview_fields.items()}
        self._lay_out()

        self._preview = act(self.preview)
        self.scan.changed.connect(self._scan_chosen)
        self.method.changed.connect(self._method_chosen)
        self.probe.native.activated.connect(act(self._probe_chosen))
        self.calibration.picked.connect(act(self._calibration_picked))
        for signal in (self.speed.valueChanged, self.sample_speed.valueChanged):
            signal.connect(self._preview)
        for field in (self.spacing, *self.z_edges.values()):
            field.changed.connect(self._preview)
        self.options.changed.connect(self._preview)
        self.polarity.changed.connect(self._preview)
        # Not at once, since saved work adds a scan first, then its sketches, then its settings.
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(act(self._preview_if_outdated))
        self.sketches.changed.connect(self._show_sample_speed)
        self.sketches.changed.connect(self._timer.start)
        self.calibration.extended.connect(self._timer.start)
        self.runner.progressed.connect(self._show_progress)
        self.viewer.dims.events.current_step.connect(self._describe)
        self._method_chosen()
        self._scan_chosen()

    def _lay_out(self) -> None:
        act = self.runner.guarded
        signals = button("Signals…", act(self.show_signals), "Sinogram, trace and spectrum")
        described = button(
            "Open with settings…",
            act(self._ask_scan_and_settings),
            "Give a file's probe, rate, start time or axes yourself",
        )
        self._array_button = button("Array…", act(self.show_array), "The elements and the volume")
        self._ultrasound_button = ultrasound_button(
            self.viewer, self.runner, lambda: self.scan.required(NO_SCAN)
        )
        focus = button(
            "Auto",
            act(self.focus),
            "Find the sharpest speed of sound; with an outline, both speeds",
        )
        field = button("Draw", act(lambda: self.draw(Role.FIELD)), "Drag a rectangle")
        outline = button(
            "Draw", act(lambda: self.draw(Role.OUTLINE)), "For a second speed of sound"
        )
        self.form.add_field(self.scan, self.scan.open_button())
        self.form.addRow(self.facts)
        self.form.addRow(row(signals, described, self._ultrasound_button, self._array_button))
        self.form.add_field(self.method)
        self.form.add_field(self.live.box)
        self.form.addRow("Sound speed (m/s)", row(self.speed, focus))
        self.form.addRow("Inside the outline", self.sample_speed)
        self.form.add_field(self.spacing)
        self.form.add_field(self.polarity)
        self.form.add_field(self.calibration)
        self.form.add_field(self.sketches.menus[Role.FIELD], field)
        self._z_row = row(*self.z_edges.values())
        self._z_row.layout().insertWidget(0, QLabel("Along z"))  # the two need the whole width
        self.form.addRow(self._z_row)
        self._outline_row = row(self.sketches.menus[Role.OUTLINE], outline)
        self.form.addRow(self.sketches.menus[Role.OUTLINE].label, self._outline_row)
        self.form.add_field(self.sketches.every_slice)
        self.form.addRow(folded("Options", self.options))
        self.foot.addRow(row(self.all_frames, self.keep))
        self.foot.addRow(main_button("Reconstruct", act(self.run)))
        self.foot.addRow(self.curve)
        self.layout().addWidget(self.live.runner)
        self.add_device_hint()

    def saved_fields(self) -> dict[str, Any]:
        """The scan's layer has the probe, a calibration's response, the speeds and the polarity."""
        return (
            {
                "scan": self.scan,
                "field": self.sketches.menus[Role.FIELD],
                "outline": self.sketches.menus[Role.OUTLINE],
                "method": self.method,
                "spacing_mm": self.spacing,
                "all_frames": self.all_frames,
                "keep": self.keep,
            }
            | self.z_edges
            | self.options.fields
        )

    def restore(self, state: Mapping[str, Any], renamed: Mapping[str, str] | None = None) -> None:
        """Where saved work does not say how a scan's layer was made, it was with these fields."""
        super().restore(state, renamed)
        if "scan" in state and (layer := self.scan.layer) is not None:
            layer.metadata.setdefault(_PREVIEWED_KEY, self._preview_values())

    def _preview_values(self) -> dict[str, Any]:
        values = {name: field.value for name, field in self._preview_fields.items()}
        return {n: v for n, v in values.items() if n not in self.z_edges or self._is_3d()}

    def _is_3d(self) -> bool:
        """Whether the chosen scan has a 3-D array."""
        return self.scan.layer is not None and not (self._probe or self.scan.scan().probe).is_planar

    def _show_rows_for_probe(self) -> None:
        self._array_button.setVisible(self._is_3d())
        self._ultrasound_button.setVisible(not self._is_3d())
        self.form.show_row(self._z_row, self._is_3d())
        self.form.show_row(self._outline_row, not self._is_3d())
        self._show_sample_speed()

    def _outline_mm(self) -> list[list[float]]:
        return [] if self._is_3d() else self.sketches.outline_mm()

    def _ask_scan_and_settings(self) -> None:
        if path := self.scan.ask_path():
            hooks.show_open_form(self.viewer, path)

    def open(self, path: str) -> None:
        """Open a file, through the form if it lacks something."""
        self.scan.open(path)

    def show_signals(self) -> Any:
        """Open the signal view, which follows the scan and the sliders."""
        from .signals import SignalWindow

        self.scan.required(NO_SCAN)
        if self._signals is None:
            self._signals = SignalWindow(self)
            self._signals.excluded.connect(
                lambda found: self.runner.guarded(lambda: self._exclude(found))()
            )
        self._signals.show()
        self._describe()
        return self._signals

    def show_array(self) -> Any:
        """Open the sketch of a 3-D array, which follows the field."""
        from .array_sketch import ArrayWindow

        self.scan.required(NO_SCAN)
        scan, grid, _ = self._job(DasSettings)
        self._array = self._array or ArrayWindow(self)
        self._array.show_array(facing_grid(scan.probe, grid), grid)
        self._array.show()
        return self._array

    def _exclude(self, channels: np.ndarray) -> None:
        field = self.options["excluded"]
        field.value = in_ranges(np.union1d(whole_numbers(field.value or ""), channels).astype(int))

    def _scan_chosen(self) -> None:
        self._probe = None
        self.runner.say("")  # it was about another scan
        self._show_rows_for_probe()
        if (layer := self.scan.layer) is not None:
            scan, made = self.scan.scan(), layer_provenance(layer).reconstruction
            self.probe.show_probe(scan.probe, layer.metadata.setdefault("probe", scan.probe))
            suggested = usual_grid(scan) if is_side_unknown(scan.probe) else scan.suggested_grid()
            self.spacing.when_blank("automatic", suggested.spacing_mm)
            for field, word, edge in zip(
                self.z_edges.values(), ("from", "to"), suggested.z_mm or (), strict=False
            ):
                field.when_blank(word, edge)
                with field.changed.blocked():
                    field.value = None
            self.all_frames.native.setVisible(scan.frames > 1)
            if self.method.value == "das":
                self.method.value = usual_method(scan)
            in_sample: Any = made and made.settings.get("sample_speed")
            for name, value in layer.metadata.get(_PREVIEWED_KEY, {}).items():
                with self._preview_fields[name].changed.blocked():
                    self._preview_fields[name].value = value
            with self.polarity.changed.blocked():
                self.polarity.value = scan.polarity
            self._show_calibration(scan.probe)
            self.speed.start_at(scan.speed_of_sound)
            self.sample_speed.start_at(in_sample or scan.speed_of_sound)
        self._describe()
        self._offer_live_fista()

    def _show_sample_speed(self) -> None:
        self.form.show_row(self.sample_speed, bool(self._outline_mm()))

    def _method_chosen(self) -> None:
        self.options.show_for(METHODS[self.method.value])
        self._offer_live_fista()

    def _layer_for_fista(self) -> Any:
        """The scan's layer, if FISTA of one plane is chosen."""
        return self.scan.layer if self.method.value == "fista" and not self._is_3d() else None

    def _offer_live_fista(self) -> None:
        for widget in (self.live.box.native, self.live.runner):
            widget.setVisible(self._layer_for_fista() is not None)
        self.live.begin_anew()

    def _probe_chosen(self) -> None:
        layer = self.scan.required(NO_SCAN)
        own = layer.metadata["probe"]
        self._probe = self.probe.ask(own) or self._probe or self.scan.scan().probe
        self.probe.show_probe(self._probe, own)
        self._show_calibration(self._probe)
        self._show_rows_for_probe()
        self.preview()

    def _show_calibration(self, probe: Probe) -> None:
        """The scan's layer holds no calibration, only the probe that one gave it."""
        own = [one for one in self.calibration.listed if one.scanner.probe == probe]
        self.calibration.chosen = own[-1] if own else None

    def _calibration_picked(self) -> None:
        chosen, self.calibration.chosen = self.calibration.chosen, None
        layer, scan = self.scan.required(NO_SCAN), self.scan.scan()
        self._show_calibration(self._probe or scan.probe)  # in case the new one is refused
        if chosen is None:
            self._probe = layer.metadata["probe"]
            polarity = layer.metadata.pop(_OWN_POLARITY_KEY, scan.polarity)
        else:
            applied = chosen.scanner.apply(scan)
            layer.metadata.setdefault(_OWN_POLARITY_KEY, scan.polarity)
            self._probe, polarity = applied.probe, applied.polarity
        self.calibration.chosen = chosen
        self.probe.show_probe(self._probe, layer.metadata["probe"])
        with self.polarity.changed.blocked():
            self.polarity.value = polarity
        self.preview()

    def _describe(self, event: Any = None) -> None:
        if (layer := self.scan.layer) is None or layer not in self.viewer.layers:
            self.facts.setText(HOW_TO_OPEN)
            return
        image, plane = layers.to_image(layer), placement.current_plane(self.viewer, layer)
        if self._signals is not None and self._signals.isVisible():
            frame = int(image["frame"][plane["frame"]]) if "frame" in plane else 0
            self._signals.show_pulse(self.scan.scan(), frame, plane.get("wavelength", 0))
        facts = describe_provenance(read_provenance(image))
        lines = [
            facts.get("probe"),
            summary.describe_plane(image.isel(plane)),
            f"Corrected for: {facts.get('corrections', 'none')}",
            facts.get("notes"),
            _QUICK_VOLUME.format(pixel_size(image)[0])
            if self._is_3d() and has_spacing(image)
            else "",
            *(menu.left_out() for menu in self.sketches.menus.values()),
        ]
        self.facts.setText("\n".join(filter(None, lines)))

    def draw(self, role: Role) -> Any:
        """Let the user draw the field as a rectangle, or the sample's outline as a polygon."""
        self.scan.required(NO_SCAN)
        return self.sketches.draw(role)

    def _job(self, step: type[Settings]) -> tuple[Scan, Grid, dict[str, Any]]:
        """The scan, grid and settings as the panel has them."""
        scan = self.scan.scan()
        if self.polarity.value != scan.polarity:
            scan = replace(scan, polarity=self.polarity.value)
        if not self.speed.shows(scan.speed_of_sound):
            scan = scan.at_speed(self.speed.value())
        if self._probe is not None and self._probe != scan.probe:
            scan = replace(scan, probe=self._probe)
        settings = self.options.values(step)
        if outline := self._outline_mm():
            if "outline_mm" not in step.model_fields:
                raise InputError(
                    "This method takes one speed of sound; set Sample's outline to none, or "
                    "choose das."
                )
            settings |= {"outline_mm": outline, "sample_speed": self.sample_speed.value()}
        typed = [field.value for field in self.z_edges.values()]
        z_mm = None
        if self._is_3d() and typed != [None, None]:
            z_mm = [
                scan.suggested_grid().edges_mm["z_mm"][end] if edge is None else edge
                for end, edge in enumerate(typed)
            ]
        checked = GridSettings(spacing_mm=self.spacing.value, z_mm=z_mm)
        grid = grid_for(scan, *self.sketches.field_mm(), checked.spacing_mm, checked.z_mm)
        return scan, grid, settings

    def _preview_if_outdated(self) -> None:
        if (layer := self.scan.layer) is not None:
            self._show_calibration(self._probe or self.scan.scan().probe)
            self._describe()
            made_with = self._as_opened | layer.metadata.get(_PREVIEWED_KEY, {})
            if any(made_with[name] != value for name, value in self._preview_values().items()):
                is_taken_over = _PREVIEWED_KEY not in layer.metadata
                self.preview(_TAKEN_OVER.format(layer.name) if is_taken_over else "")
            elif layer.metadata.get(_SKETCHED_KEY, "") != self.sketches.summary():
                self.preview()

    def preview(self, message: str = "") -> None:
        """Redraw the scan's own layer with the current settings, and then show a message."""
        if (layer := self.scan.layer) is None or self.restoring:
            return
        scan, grid, settings = self._job(DasSettings)
        marks = {
            _SKETCHED_KEY: self.sketches.summary(),
            _PREVIEWED_KEY: self._preview_values(),
            ONE_SLICE_KEY: self.sketches.only_at(),
        }

        def work() -> layers.LayerData:
            return layers.layer_data(live_image(scan, grid, **settings), layer.name, scan=scan)

        def show(data: layers.LayerData) -> None:
            data.options["metadata"] |= marks
            before = scan_in(layer)
            layers.redraw(layer, data)
            follow_scan(self.viewer, layer, before)
            if self._array is not None and self._array.isVisible() and grid.is_volume:
                self._array.show_array(facing_grid(scan.probe, grid), grid)
            self.runner.say(message)
            self._describe()
            self.live.renew()

        self.runner.start(work, show, queue=True)

    def focus(self) -> None:
        """Move the slider to the sharpest speed; with an outline, both sliders."""
        scan, grid, settings = self._job(DasSettings)
        layer = self.scan.layer
        frame = placement.current_plane(self.viewer, layer).get("frame", 0)
        frame = min(frame * DasSettings(**settings).average, scan.frames - 1)

        def show(speeds: tuple[float, float | None]) -> None:
            outside, inside = speeds
            if self.scan.layer != layer:  # the sliders are another scan's by now
                return
            if inside is not None:
                self.sample_speed.setValue(inside)
            self.speed.setValue(outside)

        self.runner.start(lambda: sharpest_speeds(scan, grid, settings, frame), show)

    def run(self) -> None:
        """Reconstruct the frame in view, or all frames, into a new layer."""
        method = self.method.value
        scan, grid, settings = self._job(METHODS[method])
        layer = self.scan.layer
        in_view = placement.current_plane(self.viewer, layer).get("frame")
        frame = None if self.all_frames.value else in_view
        if frame is None and (position := self.sketches.only_at()) is not None:
            raise InputError(
                f"The field or outline is for the slice at {position:g} mm only; tick Use on "
                "every slice, or untick All frames."
            )
        name, affine = f"{layer.name} {method}", placement.moved_by(layer)
        self._name = name

        def work() -> xr.DataArray:
            if frame is None:
                return run_method(scan, method, grid, lazy=False, **settings)
            stack = run_method(scan, method, grid, lazy=True, **settings)
            return record_selection(only_frames(stack, [frame]).compute(scheduler="synchronous"))

        self.runner.start(work, lambda image: self._show(image, name, affine))

    def _show_progress(self, progress: Progress, image: xr.DataArray | None) -> None:
        if image is None:
            return
        self.curve.show_values(self.runner.losses[-progress.done :])
        data = layers.layer_data(image, f"{self._name} (unfinished)")
        data.options["metadata"][UNFINISHED_KEY] = True
        if self._unfinished is None or self._unfinished not in self.viewer.layers:
            (self._unfinished,) = layers.add(self.viewer, [data])
        else:
            layers.redraw(self._unfinished, data)
            self._unfinished.name = data.options["name"]

    def _show(self, image: xr.DataArray, name: str, affine: np.ndarray) -> Iterator[None]:
        if self._unfinished is not None and self._unfinished in self.viewer.layers:
            self.viewer.layers.remove(self._unfinished)
            yield
        self.curve.show_values(self.runner.losses)
        data = layers.layer_data(image, name)
        data.options["affine"] = affine
        yield from self.show_results([data])
        device = describe_provenance(read_provenance(image))["device"]
        self.runner.say(f"{summary.describe_image(image)}. Made on {device}.")
