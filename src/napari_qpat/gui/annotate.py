"""The tools that mark tissues, and the fields that name them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QButtonGroup, QColorDialog, QLineEdit, QPushButton, QSpinBox, QWidget

from ..data.images import has_spacing, quantity_attrs
from ..data.overlays import align_to, warp_to
from ..data.positions import frames_at
from ..data.tissues import Tissue, tissue_colour, tissue_name
from ..errors import InputError
from ..io.images.choosing import read_one_image
from ..io.tables.absorption import read_tissues
from ..measure.frames import shows_one_slice
from ..measure.table import plane_columns
from ..reporting.subjects import Subject
from ..runtime.limits import require_memory
from . import layers, placement
from .choices import Following, LayerChoice
from .jobs import Runner
from .widgets import NumberEdit, button, choice, form, row, tipped

_TOOLS = {
    "Brush": "Paint the tissue. The brush's size and the eraser are in the layer controls.",
    "Shape": "Drag an ellipse, or take the rectangle or polygon from the layer controls.",
    "Seed": "Click in the tissue, and the region grows to its edges.",
}
_TABLES = (".csv", ".tsv", ".txt")
_NO_LABELS = "Click New to make labels first."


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
        self._sketch: Any = None
        act = runner.guarded
        self.tissue = tipped(choice(), "The tissue that the tools mark")
        self.colour = button("", act(self._ask_colour), "The tissue's colour")
        self.colour.setFixedWidth(26)
        self.name = tipped(QLineEdit(placeholderText="name"), "The tissue's name")
        self.reference = NumberEdit("The reference µa", "known µa (1/mm)")
        self.reference.setToolTip("If you know it: µa in 1/mm, at the wavelength in view")
        self.tolerance = QSpinBox(minimum=1, maximum=200, value=25, prefix="± ", suffix=" %")
        self.tolerance.setToolTip("How far a pixel may differ from the seed")
        self.tools = {name: tipped(QPushButton(name), tip) for name, tip in _TOOLS.items()}
        self._group = QButtonGroup(self)
        for name, tool in self.tools.items():
            tool.setCheckable(True)
            tool.clicked.connect(act(lambda name=name: self.use(name)))  # type: ignore[misc]
            self._group.addButton(tool)
        complete = "From a stroke in each tissue, label the rest of this frame"
        self._to_frames = button(
            "Copy to the frames at this position",
            act(self.copy_to_frames),
            "Give them this frame's labels in place of their own",
        )
        layout = form(self)
        layout.addRow(row(self.tissue, button("Add", act(self.add_tissue), "Start another tissue")))
        layout.addRow(row(self.colour, self.name, self.reference))
        layout.addRow(row(*self.tools.values(), button("Complete", act(self.complete), complete)))
        layout.addRow(self.tolerance)
        layout.addRow(self._to_frames)

        self.tissue.activated.connect(lambda: self.select(self.tissue.currentData()))
        self.name.editingFinished.connect(act(self._named))
        self.reference.editingFinished.connect(act(self._referred))
        self._following = Following(self._show_tissue, "selected_label", "features")
        self._modes = Following(self._mode_changed, "mode")
        labels.changed.connect(self._labels_chosen)
        self._labels_chosen()

    def new_labels(self, per_frame: bool | None = None) -> Any:
        """Add empty labels that lie on the image, ready for the brush.

        By default each frame has its own only if the frames show different slices.
        """
        base = self._base()
        image = layers.to_image(base).isel(wavelength=0, missing_dims="ignore", drop=True)
        if shows_one_slice(image) if per_frame is None else not per_frame:
            image = image.isel(frame=0, missing_dims="ignore", drop=True)
        require_memory(4 * image.size, "A drawing for each frame", "use fewer frames")
        blank = xr.DataArray(np.zeros(image.shape, np.uint16), image.coords, image.dims)
        return self._add(
            layers.layer_data(blank.assign_attrs(quantity_attrs("labels")), "tissues", base)
        )

    def load(self, path: str | Path) -> None:
        """Import a mask or a scan's regions as new labels, or a table of tissues into these."""
        if Path(path).suffix.lower() in _TABLES:
            layer = self._labels.required(_NO_LABELS)
            self._runner.start(lambda: read_tissues(path), lambda new: self._change(layer, new))
            return
        base = self._base()
        image = layers.to_image(base)

        def work() -> xr.DataArray:
            mask = read_one_image(path, ["labels", "mask"])
            if not np.array_equal(mask, np.round(np.nan_to_num(mask))) or mask.min() < 0:
                raise InputError(f"{path} is not a mask; give an image of whole numbers.")
            align_to(mask[(0,) * (mask.ndim - 2)].reset_coords(drop=True), image, str(path))
            return mask.assign_attrs(quantity_attrs("labels"))

        def show(mask: xr.DataArray) -> None:
            like = None if has_spacing(mask) else base
            placed = mask if like is None else mask.assign_coords(y=image["y"], x=image["x"])
            self._add(layers.layer_data(placed, Path(path).name.partition(".")[0], like))

        self._runner.start(work, show)

    def _add(self, data: layers.LayerData) -> Any:
        (layer,) = layers.add(self._viewer, [data])
        self._labels.layer = layer
        self.use("Brush")
        return layer

    def select(self, label: int) -> None:
        """Make a tissue the one that the tools mark."""
        if (layer := self._labels.layer) is not None:
            layer.selected_label = label

    def add_tissue(self) -> None:
        """Go on to a label that is not in use, and ask for its name."""
        layer = self._labels.required(_NO_LABELS)
        label = max(int(np.max(layer.data)), *layers.tissues_in(layer), 0) + 1
        self._change(layer, {label: Tissue()})
        self.select(label)
        self.name.setFocus()

    def _change(self, layer: Any, tissues: dict[int, Tissue]) -> None:
        layers.set_tissues(layer, {**layers.tissues_in(layer), **tissues})

    def _edit(self, **values: Any) -> None:
        layer = self._labels.required(_NO_LABELS)
        old = layers.tissues_in(layer).get(layer.selected_label, Tissue())
        if (new := Tissue(**old.model_dump() | values)) != old and layer.selected_label:
            self._change(layer, {layer.selected_label: new})

    def _named(self) -> None:
        self._edit(name=self.name.text().strip())

    def _referred(self) -> None:
        if self.reference.isModified():
            self.reference.setModified(False)
            value, place = self.reference.value(), plane_columns(self._subject().at().image, ())
            self._edit(reference=value, reference_nm=value and place.get("wavelength_nm"))

    def _ask_colour(self) -> None:
        layer = self._labels.required(_NO_LABELS)
        now = QColor(tissue_colour(layer.selected_label, layers.tissues_in(layer)))
        if (picked := QColorDialog.getColor(now, self)).isValid():
            self._edit(colour=picked.name())

    def _labels_chosen(self) -> None:
        layer = self._labels.layer
        self.setEnabled(layer is not None)
        self._to_frames.setVisible(bool(layer and layers.to_image(layer).sizes.get("frame", 1) > 1))
        for following in (self._following, self._modes):
            following.follow([layer])
        self._show_tool(None)
        self._show_tissue()

    def _show_tissue(self, event: Any = None) -> None:
        layer = self._labels.layer
        tissues, label = (layers.tissues_in(layer), layer.selected_label) if layer else ({}, 1)
        self.tissue.clear()
        for one in sorted({label, *tissues}):
            self.tissue.addItem(
                f"{one}: {tissue_name(one, tissues)}" if one else "0: no tissue", one
            )
        self.tissue.setCurrentIndex(self.tissue.findData(label))
        tissue = tissues.get(label, Tissue())
        self.name.setText(tissue.name)
        self.reference.setText(f"{tissue.reference:g}" if tissue.reference else "")
        self.colour.setStyleSheet(f"background: {tissue_colour(label, tissues)}")

    def use(self, tool: str) -> None:
        """Put the Brush, the Shape or the Seed under the mouse."""
        layer = self._labels.required(_NO_LABELS)
        self._remove_sketch()
        layers.bring_up(self._viewer, layer)
        layer.mode = "paint" if tool == "Brush" else "pan_zoom"
        self._show_tool(tool)
        if tool == "Shape":
            self._sketch = layers.add_sketch(self._viewer, "shape", "add_ellipse")
            self._sketch.events.data.connect(self._sketched)

    def _show_tool(self, tool: str | None) -> None:
        self._group.setExclusive(False)
        for name, one in self.tools.items():
            one.setChecked(name == tool)
        self._group.setExclusive(True)
        self.tolerance.setVisible(tool == "Seed")
        callbacks = self._viewer.mouse_drag_callbacks
        if self._clicked in callbacks:
            callbacks.remove(self._clicked)
        if tool == "Seed":
            callbacks.append(self._clicked)

    def _mode_changed(self, event: Any) -> None:
        if event.mode != "pan_zoom":  # which holding the space bar gives, for a moment
            self._show_tool("Brush" if event.mode == "paint" else None)

    def hideEvent(self, event: Any) -> None:
        if self.tools["Seed"].isChecked():  # clicks are for another panel now
            self._show_tool(None)

    def _remove_sketch(self) -> None:
        if self._sketch is not None and self._sketch in self._viewer.layers:
            self._viewer.layers.remove(self._sketch)
        self._sketch = None

    def _sketched(self, event: Any) -> None:
        if event.action == "added":  # napari is still finishing the shape
            self._runner.later(self._fill_sketch)

    def _fill_sketch(self) -> None:
        from ..measure.segmentation import shape_region

        layer, sketch = self._labels.required(_NO_LABELS), self._sketch
        plane = placement.plane_index(self._viewer, layer)
        for corners, kind in zip(sketch.data, sketch.shape_type, strict=True) if sketch else ():
            if kind not in ("line", "path"):
                pixels = [
                    placement.pixel_at(layer, placement.world_mm(sketch, one)) for one in corners
                ]
                region = shape_region(pixels, kind, layer.data.shape[-2:])
                self._mark(layer, plane, region, layer.selected_label)
        if sketch:
            sketch.data = []

    def _clicked(self, viewer: Any, event: Any) -> Iterator[None]:
        start, position, button = np.array(event.pos), event.position, event.button
        yield
        while event.type == "mouse_move":
            yield
        layer = self._labels.layer
        still = abs(np.array(event.pos) - start).max() < 4  # a drag moves the view
        if still and button == 1 and layer and viewer.layers.selection.active == layer:
            row, column = np.round(layer.world_to_data(position)[-2:]).astype(int).tolist()
            self._runner.guarded(lambda: self.grow((row, column)))()

    def _subject(self) -> Subject:
        return placement.to_subject(self._viewer, self._base())

    def _picture(self, layer: Any) -> Callable[[], np.ndarray]:
        """The work that gives the plane in view, on the pixels of a labels layer."""
        subject, grid = self._subject().at(), layers.to_image(layer)
        matrix = placement.pixels_between(layer, self._base())
        return lambda: warp_to(subject.loaded().image, grid, matrix).values

    def grow(self, seed: tuple[int, int]) -> None:
        """Mark the region round one ``(row, column)`` of the labels."""
        layer, tolerance = self._labels.required(_NO_LABELS), self.tolerance.value() / 100
        picture, plane = self._picture(layer), placement.plane_index(self._viewer, layer)
        label = layer.selected_label

        def work() -> np.ndarray:
            from ..measure.segmentation import grow_region

            return grow_region(picture(), seed, tolerance)

        self._runner.start(work, lambda region: self._mark(layer, plane, region, label))

    def complete(self) -> None:
        """Label the rest of the frame in view from the strokes in it."""
        layer = self._labels.required(_NO_LABELS)
        picture, plane = self._picture(layer), placement.plane_index(self._viewer, layer)
        scribbles = np.array(layer.data[plane])

        def work() -> np.ndarray:
            from ..measure.segmentation import complete_labels

            return complete_labels(picture(), scribbles)

        def show(found: np.ndarray) -> None:
            blank = (layer.data[plane] == 0) & (found != 0)  # the user may have painted on
            self._mark(layer, plane, blank, found[blank])
            self._runner.say("Where it went wrong: undo, add a stroke there, and complete again.")

        self._runner.start(work, show)

    def _mark(self, layer: Any, plane: tuple[int, ...], region: np.ndarray, values: Any) -> None:
        if layer.preserve_labels and np.ndim(values) == 0:
            region = region & (layer.data[plane] == 0)
        rows, columns = np.nonzero(region)
        if len(rows):
            layer.data_setitem((*(np.full(len(rows), i) for i in plane), rows, columns), values)

    def copy_to_frames(self) -> None:
        """Give the frames at the position in view this frame's labels."""
        layer = self._labels.required(_NO_LABELS)
        frame = placement.plane_index(self._viewer, layer)[0]
        image = layers.to_image(self._base())
        stack = image if image.sizes.get("frame") == len(layer.data) else layers.to_image(layer)
        frames, drawn = frames_at(stack, frame), layer.data[frame]
        require_memory(
            48 * len(frames) * np.count_nonzero(drawn), "Copying", "make one drawing for all frames"
        )
        among, *within = np.nonzero(layer.data[frames] != drawn)
        if len(among):
            layer.data_setitem((frames[among], *within), drawn[tuple(within)])
        self._runner.say(f"{len(frames)} frame(s) at this position have these labels.")
