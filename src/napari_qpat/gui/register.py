"""The Register panel."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from napari.layers import Image

from ..data.images import as_image, pixels_to_mm
from ..errors import InputError
from ..io.images.photos import SUFFIXES, read_photo
from ..settings.panels import PhotographSettings
from . import layers, placement
from .forms import make_field
from .layer_choices import LayerChoice
from .layer_record import KEY, LayerRecord, is_image, layer_quantity
from .ownership import Position, is_among, scan_identity
from .panel import Panel
from .widgets import ask_open, ask_save, button, main_button, note, row

_TRANSFORMS = "Transforms (*.json)"
_HOW_TO_START = "Type the size of the photograph's pixels, then open it."


def photo_layer(
    picture: np.ndarray, name: str, spacing_mm: float, corner: Any = (0, 0)
) -> layers.LayerData:
    """A photograph as a layer in mm."""
    placed = {"scale": [spacing_mm] * 2, "translate": corner, "units": "mm"}
    record = LayerRecord(("y", "x"), {}, {"quantity": "photograph"})
    options = {"name": name, "rgb": picture.ndim == 3, "metadata": {KEY: record}}
    return layers.LayerData(picture, options | placed, "image")


def _is_photo(layer: Any) -> bool:
    return (
        isinstance(layer, Image)
        and layer.ndim == 2
        and layer_quantity(layer) in (None, "photograph")
    )


class RegisterPanel(Panel):
    """Moves a photograph's layer onto an image, by search or through clicked pairs of points."""

    key = "register"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.match: Any = None
        self._points: Any = None
        self._matched_on: tuple[str, Position] | None = None
        self.image = LayerChoice(
            self.viewer,
            lambda one: (
                is_image(one) and layer_quantity(one) not in (None, "photograph", "ultrasound")
            ),
            label="Image",
        )
        self.photo = LayerChoice(self.viewer, _is_photo, label="Photograph")
        self.spacing = make_field(PhotographSettings, "spacing_mm")
        self.score = note()

        self._lay_out()
        self.photo.changed.connect(self._photo_chosen)
        self._photo_chosen()

    def _lay_out(self) -> None:
        act = self.runner.guarded
        save = act(
            lambda: ask_save(self, "Save the transform", "transform.json", _TRANSFORMS, self.save)
        )
        load = act(lambda: ask_open(self, "Load a transform", _TRANSFORMS, self.load))
        self._need_photo = [
            button("Match by hand", act(self.click_pairs), "Click pairs of points that match"),
            main_button("Register", act(self.run), "Move the photograph onto the image"),
            button("Load transform…", load, "Place the photograph as on an earlier day"),
        ]
        self._need_match = [
            button("Save transform…", save),
            button("Add as truth", act(self.add_truth), "Its ink, for Measure to score against"),
        ]
        self.form.add_field(self.image)
        self.form.add_field(self.spacing)
        self.form.add_field(self.photo, button("Open…", act(self._ask_photo)))
        self.form.addRow(row(*self._need_photo[:2]))
        self.form.addRow(self.score)
        self.form.addRow(row(*self._need_photo[2:], *self._need_match))

    def _enable_buttons(self) -> None:
        for one in self._need_photo:
            one.setEnabled(self.photo.layer is not None)
        for one in self._need_match:
            one.setEnabled(self.match is not None)

    def saved_fields(self) -> dict[str, Any]:
        return {"image": self.image, "photograph": self.photo, "spacing_mm": self.spacing}

    def _photo_chosen(self) -> None:
        self.match, layer = None, self.photo.layer
        self.score.setText(_HOW_TO_START if layer is None else "")
        self._enable_buttons()
        if layer is not None and layer.units[-1].is_compatible_with("mm"):
            pixel_area = abs(np.linalg.det(placement.pixels_to_world(layer)))
            self.spacing.value = f"{np.sqrt(pixel_area):.3g}"

    def _rough_spacing(self) -> float:
        if not (spacing := PhotographSettings(spacing_mm=self.spacing.value).spacing_mm):
            raise InputError("Type the photograph's rough pixel size first.")
        return spacing

    def _ask_photo(self) -> None:
        self._rough_spacing()
        ask_open(
            self,
            "Open a photograph",
            f"Pictures ({' '.join(f'*{s}' for s in SUFFIXES)})",
            self.open_photo,
        )

    def open_photo(self, path: str) -> None:
        """Add a photograph, upright, to the right of what is shown."""
        spacing = self._rough_spacing()
        right_edge = np.nan_to_num(self.viewer.layers.extent.world[1][-1])
        corner = (0, right_edge)
        self.runner.start(
            lambda: photo_layer(read_photo(path), Path(path).stem, spacing, corner),
            lambda data: (layers.add(self.viewer, [data]), self.viewer.fit_to_view()),
        )

    def click_pairs(self) -> Any:
        """Add a points layer. Each pair is clicked on the photograph, then on the image."""
        if self._points not in self.viewer.layers:
            self._points = self.viewer.add_points(name="pairs", ndim=2, units="mm", size=0.15)
        self._points.mode = "add"
        self.score.setText(
            "Click a feature on the photograph, then on the image. After three pairs or more, "
            "click Register."
        )
        return self._points

    def _chosen_layers(self) -> tuple[Any, Any]:
        base = self.image.required("Open an image first.")
        return base, self.photo.required("Open a photograph first.")

    def _inputs(self) -> tuple[Any, Any, xr.DataArray, xr.DataArray]:
        """The two layers, the photograph as an image, and the plane in view."""
        base, photo = self._chosen_layers()
        plane = layers.to_image(base).isel(placement.current_plane(self.viewer, base))
        return base, photo, as_image(np.asarray(photo.data), self._rough_spacing()), plane

    def run(self) -> None:
        """Search, or fit and refine the clicked pairs."""
        base, photo, picture, plane = self._inputs()
        points = None
        if self._points in self.viewer.layers and len(clicks := self._points.data):
            clicked = [placement.world_mm(self._points, point) for point in clicks]
            on_image = np.array(
                [placement.pixel_at(base, point) for point in clicked[1::2]]
            ).reshape(-1, 2)
            points = (
                [placement.pixel_at(photo, point) for point in clicked[::2]],
                np.c_[on_image, np.ones(len(on_image))] @ pixels_to_mm(plane)[:2].T,
            )

        def work() -> Any:
            from ..registration.match import register

            return register(picture, plane.compute(scheduler="synchronous"), points=points)

        self.runner.start(work, lambda match: self._show(match, base, photo, points is not None))

    def _show(self, match: Any, base: Any, photo: Any, by_hand: bool) -> None:
        verdict = "a match" if match.matched else "no match"
        self.score.setText(f"Score {match.score:.2f} of 1 on {base.name}: {verdict}.")
        if not (match.matched or by_hand):
            return
        to_mm = pixels_to_mm(layers.to_image(base))
        photo.scale, photo.translate, photo.rotate, photo.units = (1, 1), (0, 0), 0, "mm"
        photo.affine = placement.pixels_to_world(base) @ np.linalg.solve(to_mm, match.matrix)
        photo.opacity, photo.visible, self.match = 0.5, True, match
        self._enable_buttons()
        self._matched_on = scan_identity(base), placement.position_in_view(self.viewer, base)
        self.viewer.layers.move(self.viewer.layers.index(photo), len(self.viewer.layers))
        if self._points in self.viewer.layers:
            self.viewer.layers.remove(self._points)  # they lie where the photograph was

    def _required_match(self) -> Any:
        if self.match is None:
            raise InputError("Register the photograph first.")
        return self.match

    def save(self, path: str) -> None:
        """Write the transform."""
        match = self._required_match()
        self.runner.write(lambda: match.save(path), path)

    def load(self, path: str) -> None:
        """Apply a saved transform to the chosen photograph."""
        from ..registration.match import Match

        base, photo = self._chosen_layers()
        self._show(Match.load(path), base, photo, by_hand=True)

    def add_truth(self) -> None:
        """Add the photograph's ink, on the image's pixels."""
        from ..registration.match import Photograph

        match = self._required_match()
        base, photo, picture, plane = self._inputs()
        scan, position = self._matched_on or ("", None)
        in_view = placement.position_in_view(self.viewer, base)
        if scan != scan_identity(base) or not is_among(in_view, [position]):
            raise InputError(
                f"{photo.name} was registered on another scan or slice; click Register, or load "
                "its transform, to use it here."
            )
        self.runner.start(
            lambda: Photograph.from_image(picture).warp_to(plane, match),
            lambda truth: self.show_results(
                [layers.layer_data(truth, f"{photo.name} truth", base)]
            ),
        )
