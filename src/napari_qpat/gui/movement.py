"""The row for an animal that moves: labels that follow it, their review, and still images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from qtpy.QtWidgets import QMenu, QToolButton, QWidget

from ..data.positions import frames_by_position
from ..data.snapshot import plane_checksum
from ..data.volumes import is_volume
from ..errors import InputError, collecting_warnings, warn
from ..measure.review import DRAWN, DRAWN_IN, MATCH, needs_review, review_note
from . import layers, placement
from .depth import EVERY_STEP
from .jobs import Runner
from .layer_choices import LayerChoice
from .layer_record import (
    is_photoacoustic,
    layer_axes,
    layer_provenance,
    marks_tissues,
    read_record,
    update_attrs,
    update_record,
)
from .listener import LayerListener
from .ownership import own_scan, require_every_slice, scan_identity
from .stacked_frames import StackedFrames
from .tissue_fields import NO_LABELS
from .widgets import FormLayout, Notice, button, row

_AS_FOLLOWED = "as_followed"
"""An attribute of labels that followed the animal: each plane's checksum before any correction."""
_STILL = {"mean": "Mean of the still frames", "stillest": "Stillest frame"}


class MovementTools(QWidget):
    """Each button is in sight only where it has work to do.

    `base` gives the layer that is chosen in `image`, in mm, and `add` shows new labels on it.
    """

    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        image: LayerChoice,
        labels: LayerChoice,
        base: Callable[[], Any],
        add: Callable[[layers.LayerData, Any], Any],
    ) -> None:
        super().__init__()
        self._viewer, self._runner, self._base, self._add = viewer, runner, base, add
        self._image, self._labels = image, labels
        act = runner.guarded
        tip = "Move the labels with the animal, from the drawn frames to all the others"
        self._follow = button("Follow the animal", act(self.follow), tip)
        self.earlier = _menu_button(
            "From an earlier visit", "Start from the labels of an earlier scan"
        )
        self.earlier.menu().aboutToShow.connect(self._list_visits)
        self.still = _menu_button("Still image", "Add an image without breathing or other movement")
        for keep, text in _STILL.items():
            self.still.menu().addAction(text, act(partial(self.add_still, keep)))
        self.notice = Notice()
        self._next = button("Next", act(self.show_next), "Go to the next frame that needs review")
        tip = "The labels of the frame in view are right, as they are now"
        self._accept = button("Accept", act(self.accept), tip)
        self._buttons = row(self._follow, self.earlier, self.still)
        self._review = row(self.notice, self._next, self._accept)
        layout = FormLayout(self)
        layout.addRow(self._buttons)
        layout.addRow(self._review)

        self._edits = LayerListener(self._edited, "paint")
        events = viewer.layers.events
        for event in (image.changed, labels.changed, events.inserted, events.removed):
            event.connect(self._update)
        viewer.dims.events.current_step.connect(self._show_review)
        self._update()

    def _update(self, event: Any = None) -> None:
        image = self._image.layer
        sizes = {} if image is None else layers.to_image(image).sizes
        frames = sizes.get("frame", 1)
        wanted = {
            self._follow: frames * sizes.get("z", 1) > 1 and self._labels.layer is not None,
            self.earlier: bool(self._visits()),
            self.still: frames > 1,
        }
        for one, is_wanted in wanted.items():
            one.setVisible(is_wanted)
        self._buttons.setVisible(any(wanted.values()))
        self._edits.follow([self._labels.layer])
        self._show_review()

    def _show_review(self, event: Any = None) -> None:
        layer, text = self._labels.layer, ""
        if layer in self._viewer.layers and MATCH in read_record(layer).coords:
            labels = layers.to_image(layer)
            is_poor = needs_review(labels)[self._in_view(layer)]
            text = review_note(labels)
            if is_poor and labels.ndim > 2:
                text = f"Check this frame. {text}"
            self._accept.setEnabled(bool(is_poor))
            self._next.setVisible(labels.ndim > 2)
            self.notice.say(text, problem=bool(is_poor))
        self._review.setVisible(bool(text))
        self.setVisible(bool(text) or self._buttons.isVisibleTo(self))

    def _in_view(self, layer: Any) -> int:
        """The number of the plane in view, among all those of some labels."""
        index = tuple(placement.current_plane(self._viewer, layer).values())
        return int(np.ravel_multi_index(index, layers.to_image(layer).shape[:-2])) if index else 0

    def _edited(self, event: Any) -> None:
        layer, base = self._labels.layer, self._image.layer
        if base is None or "frame" not in (in_view := placement.current_plane(self._viewer, base)):
            return
        number = str(layers.to_image(base)["frame"].values[in_view["frame"]])
        earlier = read_record(layer).attrs.get(DRAWN_IN, "").split()
        update_attrs(layer, {DRAWN_IN: " ".join(dict.fromkeys([number, *earlier]))})

    def _go_to(self, layer: Any, number: int) -> None:
        """Move the sliders to a plane of a layer. That of the wavelength stays."""
        image = layers.to_image(layer).isel(wavelength=0, missing_dims="ignore")
        at = dict(zip(image.dims, np.unravel_index(number, image.shape[:-2]), strict=False))
        record = read_record(layer)
        if record.frame_table is not None:
            at["z"], at["frame"] = np.argwhere(record.frame_table == at["frame"])[0]
        axes = layer_axes(record, layer.ndim)
        point = layer.data_to_world([at.get(axis, 0) for axis in axes])
        for axis in map(axes.index, at):
            self._viewer.dims.set_point(axis - layer.ndim, point[axis])

    def show_next(self) -> None:
        """Go to the next frame that needs review, or round to the first."""
        layer = self._labels.required(NO_LABELS)
        if len(poor := np.flatnonzero(needs_review(layers.to_image(layer)))):
            self._go_to(layer, poor[np.argmax(poor > self._in_view(layer))])

    def accept(self) -> None:
        """Take the frame in view for drawn, so that it is not flagged and others may follow it."""
        layer = self._labels.required(NO_LABELS)
        coords = read_record(layer).coords
        match = coords[MATCH].copy(deep=True)
        match.values.flat[self._in_view(layer)] = DRAWN
        update_record(layer, coords=coords | {MATCH: match})
        layer.refresh()  # at which tables are made again, and the work is saved
        self._show_review()

    def follow(self) -> None:
        """Give every frame labels that have moved with the animal, as a new layer."""
        layer, base = self._labels.required(NO_LABELS), self._whole_base()
        labels = placement.to_overlay(layer, base).copy()
        if MATCH in labels.coords and labels.ndim > 2:
            labels = self._with_corrections(layer, labels)
        self._start(labels, base, layer, frame=self._drawn_in(labels, base))

    def _drawn_in(self, labels: xr.DataArray, base: Any) -> int | None:
        """A single drawing that does not say its frame is taken to fit the one in view."""
        is_unstated = labels.ndim == 2 and not {DRAWN_IN, "frame"} & {*labels.attrs, *labels.coords}
        if not is_unstated or is_volume(layers.to_image(base)):
            return None
        return placement.current_plane(self._viewer, base).get("frame")

    def _with_corrections(self, layer: Any, labels: xr.DataArray) -> xr.DataArray:
        """A frame that was corrected counts as drawn, unless it still awaits review."""
        before = labels.attrs.get(_AS_FOLLOWED, "").split()
        now = _checksums(layers.to_image(layer))
        if len(before) != len(now) or labels[MATCH].size != len(now):
            return labels
        is_corrected = np.array(before) != now
        if len(unaccepted := np.flatnonzero(is_corrected & needs_review(labels))):
            self._go_to(layer, unaccepted[0])
            raise InputError("Your corrections of this frame would be lost; accept it first.")
        match = labels[MATCH].variable
        corrected = np.where(is_corrected.reshape(match.shape), DRAWN, match)
        return labels.assign_coords({MATCH: match.copy(data=corrected)})

    def _visits(self) -> list[tuple[Any, Any]]:
        """The labels of other scans, newest first, each with an image that they lie on."""
        if self._image.layer is None:
            return []
        here, every = scan_identity(self._image.layer), list(self._viewer.layers)
        images = sorted(filter(is_photoacoustic, every), key=_is_estimate)
        pairs = (
            (one, next((im for im in images if scan_identity(im) == own_scan(one)), None))
            for one in filter(marks_tissues, reversed(every))
            if own_scan(one) not in ("", here)
        )
        return [(labels, image) for labels, image in pairs if image is not None]

    def _list_visits(self) -> None:
        menu = self.earlier.menu()
        menu.clear()
        for labels, image in self._visits():
            text = f"{labels.name}, on {image.name}".replace("&", "&&")
            menu.addAction(text, self._runner.guarded(partial(self.start_from, labels, image)))

    def start_from(self, labels: Any, drawn_on: Any) -> None:
        """Lay the labels of an earlier visit's image on the chosen image."""
        drawing = placement.to_overlay(labels, drawn_on).copy()
        frame, earlier = self._drawn_in(drawing, drawn_on), layers.to_image(drawn_on)
        self._start(drawing, self._whole_base(), None, frame=frame, drawn_on=earlier)

    def _whole_base(self) -> Any:
        base = self._base()
        require_every_slice(base.name, base.metadata)
        return base

    def _start(self, labels: xr.DataArray, base: Any, replaced: Any, **source: Any) -> None:
        image = layers.to_image(base)

        def work() -> xr.DataArray:
            from ..registration.following import follow_labels

            with collecting_warnings() as notes:
                followed = follow_labels(labels, image, **source)
            for note in dict.fromkeys(notes):
                if note != review_note(followed):  # which has a notice that lasts
                    warn(note)
            return followed

        def show(followed: xr.DataArray) -> None:
            if replaced in self._viewer.layers:
                replaced.visible = False
            attrs = labels.attrs | followed.attrs | {_AS_FOLLOWED: " ".join(_checksums(followed))}
            data = layers.layer_data(
                followed.astype(np.promote_types(followed.dtype, np.uint16)).assign_attrs(attrs),
                "followed tissues",
                base,
            )
            self._add(data, base)
            drawn = int((followed[MATCH] == DRAWN).sum())
            moved = f"The labels follow the animal in {followed[MATCH].size - drawn} frame(s)"
            self._runner.say(f"{moved}. The worst match is {followed[MATCH].min().item():.2f}.")

        self._runner.start(work, show)

    def add_still(self, keep: Any) -> None:
        """Add the stillest frame at each position, or the mean of the still ones."""
        from ..measure.still import describe_still, still_image

        base = self._whole_base()
        if _is_estimate(base):
            raise InputError(f"{base.name} is an estimate; choose the image that it was made from.")
        image = layers.to_image(base)

        def show(still: xr.DataArray) -> None:
            shown = still.isel(frame=0) if len(frames_by_position(image)) == 1 else still
            data = layers.layer_data(shown, f"{base.name} {keep}", base)
            if isinstance(data.array, StackedFrames):  # it stands for all the repeats
                data.options["scale"][1] = EVERY_STEP
            layers.add(self._viewer, [data])
            if shown.ndim < image.ndim and not is_volume(image) and base in self._viewer.layers:
                # Labels for each frame are measured on it as they are in the stillest.
                self._go_to(base, int(np.argmax(image["frame"].values == still["frame"].item())))
            if (labels := self._labels.layer) is not None:
                layers.bring_up(self._viewer, labels)
            self._runner.say(f"Added {describe_still(still)}.")

        self._runner.start(partial(still_image, image, keep), show)


def _is_estimate(layer: Any) -> bool:
    provenance = layer_provenance(layer)
    return bool(provenance.estimation or provenance.unmixing)


def _checksums(labels: xr.DataArray) -> list[str]:
    return [plane_checksum(plane) for plane in labels.values.reshape(-1, *labels.shape[-2:])]


def _menu_button(text: str, tip: str) -> QToolButton:
    made = QToolButton(text=text, toolTip=tip)
    made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setMenu(QMenu(made))
    return made
