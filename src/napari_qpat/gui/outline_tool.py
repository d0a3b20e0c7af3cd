"""The tool Outline: one click for each organ, and further clicks to correct it."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from napari.components.overlays import ZoomOverlay
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from ..data.tissues import Tissue, tissue_name
from ..errors import InputError
from ..measure.segmentation import with_region
from ..outlining.model_files import DamagedModel
from . import placement
from .jobs import Runner
from .layer_choices import LayerChoice
from .listener import LayerListener
from .model_offer import ModelOffer
from .mouse import LEFT_BUTTON, ONLY_SLICES, RIGHT_BUTTON, is_click, pixel_under
from .sliders import shows_slices
from .tissue_fields import NO_LABELS
from .tissue_layers import layer_tissues, update_tissues
from .widgets import FormLayout

Place = tuple[float, float]
HINT = "Click an organ, or drag a box round it. Shift-click adds, and right-click removes."
_AT_REST_MS = 300
"""A plane is encoded once the sliders have stood still for this long."""
_OUTLINES_KEPT = 50
_BOX = "qpat_box"
"""The name of the overlay that shows a box while it is dragged."""


@dataclass(frozen=True)
class Gesture:
    """The arguments of `outline_region`, in the rows and columns of the labels."""

    include: tuple[Place, ...] = ()
    exclude: tuple[Place, ...] = ()
    box: tuple[Place, Place] | None = None

    def then(self, further: "Gesture") -> "Gesture":
        """With further points."""
        return replace(
            self, include=self.include + further.include, exclude=self.exclude + further.exclude
        )


@dataclass(frozen=True)
class _Outline:
    """A region that the tool drew, and what a correction of it has to know."""

    plane: tuple[int, ...]
    label: int
    gesture: Gesture
    before: np.ndarray = field(repr=False)
    """The plane's labels without it."""
    pixels: np.ndarray | None = field(default=None, repr=False)
    """Where its label lay afterwards. An undo, or the brush, changes that."""


class OutlineTool(QWidget):
    """Encodes the plane in view ahead of a click, and answers clicks in their order.

    `picture` takes a labels layer, and gives the work that makes the plane in view on its pixels.
    `mark` is `Annotator.mark`.
    """

    def __init__(
        self,
        viewer: Any,
        labels: LayerChoice,
        picture: Callable[[Any], Callable[[], np.ndarray]],
        mark: Callable[..., None],
    ) -> None:
        super().__init__()
        self._viewer, self._labels, self._picture, self._mark = viewer, labels, picture, mark
        self.runner = Runner()
        self.offer = ModelOffer(self.runner)
        layout = FormLayout(self)
        layout.addRow(self.offer)
        layout.addRow(self.runner)
        self._layer: Any = None
        self._outlines: deque[_Outline] = deque(maxlen=_OUTLINES_KEPT)
        self._waiting: deque[Callable[[], None]] = deque()
        self._is_encoding = self._goes_on = False
        self._timer = QTimer(self, singleShot=True, interval=_AT_REST_MS)
        self._timer.timeout.connect(self._next)
        self._is_outdated = False
        self._images = LayerListener(self.outdated, "data")
        self._selection = LayerListener(self._tissue_chosen, "selected_label")
        viewer.dims.events.current_step.connect(self.outdated)
        viewer.dims.events.ndisplay.connect(self._share_mouse)
        self.offer.found.connect(self.outdated)
        self.runner.idle.connect(self._next)
        self.runner.stop_button.clicked.connect(self._waiting.clear)
        self.hide()

    def take_up(self) -> None:
        """Make ready for clicks on the chosen labels."""
        self._layer = self._labels.required(NO_LABELS)
        self._share_mouse()
        self._selection.follow([self._layer])
        self._images.follow(one for one in self._viewer.layers if one != self._layer)
        self.offer.look()
        self.show()
        self.outdated()

    def _share_mouse(self, event: Any = None) -> None:
        """A drag draws a box, except in the 3-D view, which it turns."""
        if self._layer is not None:
            self._layer.mouse_pan = self._viewer.dims.ndisplay == 3

    def put_down(self) -> None:
        """Give the mouse back, and forget the outlines."""
        if self._layer is not None and self._layer.mode == "pan_zoom":
            self._layer.mouse_pan = True
        self._layer, self._goes_on = None, False
        self._outlines.clear()
        self._waiting.clear()
        self._images.follow([])
        self.hide()

    def outdated(self, event: Any = None) -> None:
        """Another picture may be in view. This only saves time: each click looks at it afresh."""
        if self._layer is not None:
            self._is_outdated = True
            self._timer.start()
            if self._is_encoding and not self._waiting:
                self.runner.stop()

    def _tissue_chosen(self, event: Any = None) -> None:
        self._goes_on = False

    def _next(self) -> None:
        if self.runner.busy:
            return
        self._is_encoding = False
        if self._layer is None or self.offer.folder is None:
            return
        if self._is_outdated and (self._waiting or not self._timer.isActive()):
            self._is_outdated = False
            self.runner.guarded(self._encode)()
        while self._waiting and not self.runner.busy:
            self.runner.guarded(self._waiting.popleft())()

    def _encode(self) -> None:
        picture, folder = self._picture(self._layer), self.offer.folder

        def work() -> DamagedModel | None:
            from ..outlining.region import encode

            try:
                encode(picture(), folder)
            except DamagedModel as error:
                return error
            return None

        def show(damage: DamagedModel | None) -> None:
            if damage is not None:
                self.offer.folder = None
                self.offer.show()
                raise damage
            self.runner.say(HINT)

        self._is_encoding = True
        self.runner.start(work, show)

    def pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        """napari's callback for a press of the mouse, and the drag that may follow."""
        layer, start, pressed = self._layer, np.array(event.pos), event.button
        if layer is None or viewer.layers.selection.active != layer:
            return
        if not shows_slices(viewer):
            self.runner.say(ONLY_SLICES)
            return
        first, keys = pixel_under(layer, event), {key.name for key in event.modifiers}
        if "Alt" in keys:  # napari's own way to zoom
            return
        if _BOX not in viewer.canvas.overlays:
            viewer.canvas.overlays[_BOX] = ZoomOverlay()
        band = viewer.canvas.overlays[_BOX]
        yield
        while event.type == "mouse_move":
            band.visible = pressed == LEFT_BUTTON
            band.position = (start[::-1], event.pos[::-1])
            yield
        band.visible = False
        if not is_click(start, event):
            if pressed == LEFT_BUTTON:
                self.outline(Gesture(box=(first, pixel_under(layer, event))))
        elif pressed == RIGHT_BUTTON or keys & {"Control", "Meta"}:
            self.outline(Gesture(exclude=(first,)), corrects=True)
        elif pressed == LEFT_BUTTON:
            self.outline(Gesture(include=(first,)), corrects="Shift" in keys)

    def outline(self, gesture: Gesture, corrects: bool = False) -> None:
        """Outline a new region in the plane in view, or correct the chosen tissue's last one."""
        if (layer := self._layer) is None or self.offer.folder is None:
            return

        def queue() -> None:
            plane, picture = placement.plane_to_mark(self._viewer, layer), self._picture(layer)
            self._waiting.append(partial(self._start, plane, picture, gesture, corrects))

        self.runner.guarded(queue)()
        self._next()

    def _start(
        self,
        plane: tuple[int, ...],
        picture: Callable[[], np.ndarray],
        gesture: Gesture,
        corrects: bool,
    ) -> None:
        layer, folder = self._layer, self.offer.folder
        outline = self._planned(plane, gesture, corrects)

        def work() -> np.ndarray:
            from ..outlining.region import outline_region

            return outline_region(picture(), **vars(outline.gesture), model=folder).values

        self.runner.start(work, partial(self._draw, layer, outline), queue=True)

    def _planned(self, plane: tuple[int, ...], gesture: Gesture, corrects: bool) -> _Outline:
        """A click inside the last outline tries it again, and one beyond starts the next tissue."""
        now, label = np.array(self._layer.data[plane]), int(self._layer.selected_label)
        for last in reversed(self._outlines):
            if (last.plane, last.label) == (plane, label) and (last.pixels == (now == label)).all():
                without = np.where(now == label, last.before, now)
                if corrects:
                    return _Outline(plane, label, last.gesture.then(gesture), without)
                if _is_on(gesture, (now == label) & (last.before != label)):
                    return _Outline(plane, label, gesture, without)
                if self._goes_on:
                    label = 0
                break
        if gesture.exclude:
            raise InputError("There is no outline to remove from; click an organ first.")
        return _Outline(plane, label or _unused_label(self._layer), gesture, now)

    def _draw(self, layer: Any, outline: _Outline, region: np.ndarray) -> None:
        if layer != self._layer:  # the tool was put down meanwhile
            return
        now, label = np.array(layer.data[outline.plane]), outline.label
        without = np.where(now == label, outline.before, now)
        if layer.preserve_labels:
            region = region & (without == 0)
        wanted = with_region(without, region, label)
        self._mark(layer, outline.plane, wanted != now, wanted[wanted != now])
        self._outlines.append(replace(outline, pixels=wanted == label))
        if label != layer.selected_label:
            update_tissues(layer, {label: layer_tissues(layer).get(label, Tissue())})
            layer.selected_label = label
        self._goes_on = True
        name = tissue_name(label, layer_tissues(layer))
        self.runner.say(f"Outlined {name}. Shift-click adds, and right-click removes.")


def _unused_label(layer: Any) -> int:
    """The next tissue that is named and not yet drawn, or else a new one."""
    highest, tissues = int(np.max(layer.data)), layer_tissues(layer)
    return min((label for label in tissues if label > highest), default=highest + 1)


def _is_on(gesture: Gesture, region: np.ndarray) -> bool:
    """Whether a click, or the middle of a box, lies in a region."""
    places = gesture.box or gesture.include
    place = np.clip(np.mean(places, 0).round().astype(int), 0, np.subtract(region.shape, 1))
    return bool(region[tuple(place)])
