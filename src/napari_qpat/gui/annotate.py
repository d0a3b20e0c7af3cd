"""The tools that mark tissues."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QButtonGroup, QCheckBox, QDockWidget, QPushButton, QWidget

from ..data.overlays import warp_to
from ..data.positions import frames_at, frames_by_position
from ..measure.review import MATCH
from ..outlining.model_files import INSTALL, require_extra
from ..settings.panels import SeedSettings
from . import layers, placement
from .forms import SettingsForm
from .jobs import Runner
from .layer_choices import LayerChoice
from .layer_record import read_record
from .listener import LayerListener
from .mouse import LEFT_BUTTON, ONLY_SLICES, is_click, pixel_under
from .outline_tool import OutlineTool
from .ownership import own_scan
from .panel import open_panels
from .sketches import Role, find_sketch, new_sketch, start_drawing
from .sliders import show_slices, shows_slices
from .tissue_fields import NO_LABELS
from .ultrasound import find_layer
from .widgets import FormLayout, button, row


class Tool(Enum):
    """What the mouse does, with its button's text and tooltip."""

    OUTLINE = (
        "Outline",
        f"Click an organ, and a neural network outlines it. It needs: {INSTALL}",
    )
    BRUSH = "Brush", "Paint the tissue. The brush's size and the eraser are in the layer controls."
    SHAPE = "Shape", "Drag an ellipse, or take the rectangle or polygon from the layer controls."
    SEED = "Seed", "Click in the tissue, and the region grows to its edges."


class Annotator(QWidget):
    """Edits the chosen labels. Each edit can be undone with napari's undo."""

    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        labels: LayerChoice,
        base: Callable[[], Any],
    ) -> None:
        """`base` gives the image layer to draw on, in mm."""
        super().__init__()
        self._viewer, self._runner, self._labels, self._base = viewer, runner, labels, base
        act = runner.guarded
        self.tool: Tool | None = None
        self._dock: QDockWidget | None = None
        self.seed_options = SettingsForm([SeedSettings])
        self.outliner = OutlineTool(viewer, labels, self._picture, self.mark)
        self._buttons: dict[Tool, QPushButton] = {}
        self._group = QButtonGroup(self)
        for tool in Tool:
            text, tip = tool.value
            self._buttons[tool] = button(text, act(partial(self.use, tool)), tip)
            self._buttons[tool].setCheckable(True)
            self._group.addButton(self._buttons[tool])
        complete = button(
            "Complete",
            act(self.complete),
            "From a stroke in each tissue, label the rest of this frame",
        )
        self._to_frames = button(
            "Copy to the frames at this position",
            act(self.copy_to_frames),
            "Give them this frame's labels in place of their own",
        )
        self.by_ultrasound = QCheckBox(
            "Outline, Seed and Complete follow the ultrasound", checked=True
        )
        self.by_ultrasound.setToolTip("Otherwise they follow the chosen image")
        self.by_ultrasound.toggled.connect(self.outliner.outdated)
        layout = FormLayout(self)
        layout.addRow(row(*self._buttons.values(), complete))
        layout.addRow(self.outliner)
        layout.addRow(self.seed_options)
        layout.addRow(self.by_ultrasound)
        layout.addRow(self._to_frames)

        self._modes = LayerListener(self._mode_changed, "mode")
        labels.changed.connect(self._labels_chosen)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self._offer_ultrasound)
        self._labels_chosen()

    def _labels_chosen(self) -> None:
        layer = self._labels.layer
        self.setEnabled(layer is not None)
        slices = [] if layer is None else frames_by_position(layers.to_image(layer))
        has_followed = layer is not None and MATCH in read_record(layer).coords
        self._to_frames.setVisible(any(len(frames) > 1 for frames in slices) and not has_followed)
        self._modes.follow([layer])
        self._show_tool(None)
        self._offer_ultrasound()

    def _ultrasound(self) -> Any:
        """The layer of ultrasound beneath the labels, or None."""
        layer = self._labels.layer
        return None if layer is None else find_layer(self._viewer.layers, own_scan(layer))

    def _offer_ultrasound(self, event: Any = None) -> None:
        self.by_ultrasound.setVisible(self._ultrasound() is not None)

    def use(self, tool: Tool) -> None:
        """Put a tool under the mouse."""
        layer = self._labels.required(NO_LABELS)
        if tool is Tool.OUTLINE:
            self._show_tool(self.tool)  # its button stays up if this is refused
            require_extra()
        if (sketch := find_sketch(self._viewer, Role.TISSUE_SHAPE)) is not None:
            self._viewer.layers.remove(sketch)
        if tool is not Tool.BRUSH:  # which paints in any view
            show_slices(self._viewer)
        layers.bring_up(self._viewer, layer)
        layer.mode = "paint" if tool is Tool.BRUSH else "pan_zoom"
        for panel in open_panels(self._viewer).values():  # a click is for one panel's tool
            for annotator in panel.findChildren(Annotator):
                annotator._let_go()
        self._show_tool(tool)
        if tool is Tool.SHAPE:
            sketch = new_sketch(self._viewer, Role.TISSUE_SHAPE)
            start_drawing(self._viewer, sketch).events.data.connect(self._sketched)

    def _show_tool(self, tool: Tool | None) -> None:
        self.tool = tool
        self._group.setExclusive(False)
        for one, its_button in self._buttons.items():
            its_button.setChecked(one is tool)
        self._group.setExclusive(True)
        self.seed_options.setVisible(tool is Tool.SEED)
        callbacks = self._viewer.mouse_drag_callbacks
        for one, callback in ((Tool.SEED, self._clicked), (Tool.OUTLINE, self.outliner.pressed)):
            if callback in callbacks:
                callbacks.remove(callback)
            if one is tool:
                callbacks.append(callback)
        if tool is Tool.OUTLINE:
            self.outliner.take_up()
        else:
            self.outliner.put_down()

    def _mode_changed(self, event: Any) -> None:
        if event.mode != "pan_zoom":  # which holding the space bar gives, for a moment
            self._show_tool(Tool.BRUSH if event.mode == "paint" else None)

    def showEvent(self, event: Any) -> None:
        """A tab that goes behind another gets no `hideEvent`, but its dock says so."""
        dock = self.parentWidget()
        while dock is not None and not isinstance(dock, QDockWidget):
            dock = dock.parentWidget()
        if dock is not None and dock is not self._dock:
            self._dock = dock
            dock.visibilityChanged.connect(self._dock_shown)

    def _dock_shown(self, is_shown: bool) -> None:
        if not is_shown:
            self._let_go()

    def hideEvent(self, event: Any) -> None:
        self._let_go()

    def _let_go(self) -> None:
        if self.tool in (Tool.SEED, Tool.OUTLINE):  # clicks are for another panel now
            self._show_tool(None)

    def _sketched(self, event: Any) -> None:
        if event.action == "added":  # napari is still finishing the shape
            self._runner.later(self._fill_sketch)

    def _fill_sketch(self) -> None:
        from ..measure.segmentation import shape_region

        layer = self._labels.required(NO_LABELS)
        if (sketch := find_sketch(self._viewer, Role.TISSUE_SHAPE)) is None:
            return
        shapes = list(zip(sketch.data, sketch.shape_type, strict=True))
        sketch.data = []  # or one that is refused here would be marked with the next
        plane = placement.plane_to_mark(self._viewer, layer)
        for corners, kind in shapes:
            if kind not in ("line", "path"):
                pixels = [
                    placement.pixel_at(layer, placement.world_mm(sketch, one)) for one in corners
                ]
                region = shape_region(pixels, kind, layer.data.shape[-2:])
                self.mark(layer, plane, region, layer.selected_label)

    def _clicked(self, viewer: Any, event: Any) -> Iterator[None]:
        start, pressed = np.array(event.pos), event.button
        yield
        while event.type == "mouse_move":
            yield
        layer = self._labels.layer
        is_active = layer is not None and viewer.layers.selection.active == layer
        if is_active and pressed == LEFT_BUTTON and is_click(start, event):
            if shows_slices(viewer):
                self._runner.guarded(partial(self.grow, pixel_under(layer, event)))()
            else:
                self._runner.say(ONLY_SLICES)

    def _picture(self, layer: Any) -> Callable[[], np.ndarray]:
        """The work that gives the plane in view, on the pixels of a labels layer."""
        source = (self._ultrasound() if self.by_ultrasound.isChecked() else None) or self._base()
        placement.require_in_view(self._viewer, source)
        whole = placement.to_subject(self._viewer, source)
        subject = whole.at(*whole.view)
        grid = layers.to_image(layer)
        matrix = placement.pixels_between(layer, source)
        return lambda: warp_to(subject.loaded().image, grid, matrix).values

    def grow(self, seed: tuple[int, int]) -> None:
        """Mark the region round one ``(row, column)`` of the labels."""
        layer = self._labels.required(NO_LABELS)
        tolerance = SeedSettings(**self.seed_options.values(SeedSettings)).tolerance_percent / 100
        picture, plane = self._picture(layer), placement.plane_to_mark(self._viewer, layer)
        label = layer.selected_label

        def work() -> np.ndarray:
            from ..measure.segmentation import grow_region

            return grow_region(picture(), seed, tolerance)

        self._runner.start(work, lambda region: self.mark(layer, plane, region, label))

    def complete(self) -> None:
        """Label the rest of the frame in view from the strokes in it."""
        layer = self._labels.required(NO_LABELS)
        picture, plane = self._picture(layer), placement.plane_to_mark(self._viewer, layer)
        scribbles = np.array(layer.data[plane])

        def work() -> np.ndarray:
            from ..measure.segmentation import complete_labels

            return complete_labels(picture(), scribbles)

        def show(found: np.ndarray) -> None:
            blank = (layer.data[plane] == 0) & (found != 0)  # the user may have painted on
            self.mark(layer, plane, blank, found[blank])
            self._runner.say("Where it went wrong: undo, add a stroke there, and complete again.")

        self._runner.start(work, show)

    def mark(self, layer: Any, plane: tuple[int, ...], region: np.ndarray, values: Any) -> None:
        """Label a region of one plane, as an edit that can be undone."""
        if layer.preserve_labels and np.ndim(values) == 0:
            region = region & (layer.data[plane] == 0)
        rows, columns = np.nonzero(region)
        if len(rows):
            in_plane = [np.full(len(rows), index) for index in plane]
            layer.data_setitem((*in_plane, rows, columns), values)

    def copy_to_frames(self) -> None:
        """Give the frames at the position in view this frame's labels."""
        layer = self._labels.required(NO_LABELS)
        placement.require_in_view(self._viewer, layer)
        frame = placement.current_plane(self._viewer, layer)["frame"]
        image, labels = layers.to_image(self._base()), layers.to_image(layer)
        frames = frames_at(image if image.sizes.get("frame") == len(labels) else labels, frame)
        values = labels.values.copy()
        values[frames] = values[frame]
        layers.edit_labels(layer, values)
        self._runner.say(f"{len(frames)} frame(s) at this position have these labels.")
