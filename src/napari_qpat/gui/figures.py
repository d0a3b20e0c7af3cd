"""The Figures panel: a figure or a movie of some layers, and their methods."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtWidgets import QApplication, QPlainTextEdit, QTabWidget, QVBoxLayout, QWidget

from ..reporting.subjects import Subject
from ..settings.figures import FigureSettings, MovieSettings
from . import layers, placement
from .forms import SettingsForm
from .layer_choices import LayerChecks, LayerChoice
from .layer_record import is_image, is_photoacoustic, marks_tissues
from .listener import LayerListener
from .live_panel import LivePanel
from .overlay_choice import OverlayChoice
from .ownership import layer_positions, own_scan, scan_identity, serves
from .picture import Picture, rendered
from .pixel_size import PixelSizeRow
from .tissue_tools import LABEL_CHANGES
from .ultrasound import find_layer, ultrasound_under
from .widgets import ask_save, folded, main_button, note

if TYPE_CHECKING:
    from ..reporting.pictures.tiles import Shown

_NO_IMAGE = "Open a scan or an image first."
_FIGURE_FILES = "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)"
_MOVIE_FILES = "MP4 (*.mp4);;GIF (*.gif)"
_OF_LAYERS = ("limits", "colormap")
"""Settings that each layer's own controls give."""
_LOOK_CHANGES = ("contrast_limits", "colormap", "gamma", "opacity", "name")


class FiguresPanel(LivePanel):
    """The tab in front follows the layers: their colours, their names and the plane in view."""

    key = "figures"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer = self.viewer
        self.image = LayerChoice(
            viewer,
            is_image,
            prefers=lambda layer: layer.visible and is_photoacoustic(layer),
            label="Image",
            tooltip="The first picture. Its title and its colours are those of its layer",
        )
        self.also = LayerChecks(viewer, is_image, "Add more")
        self.also.setToolTip("Layers to show beside it, in the order in which they are ticked")
        self.labels = OverlayChoice(
            viewer,
            marks_tissues,
            lambda: self.image.layer,
            prefers=lambda layer: layer.visible,
            label="Outlines",
            tooltip="The tissues to outline. Another scan's picture gets that scan's own",
        )
        self.figure_options = SettingsForm([FigureSettings], skip=_OF_LAYERS)
        self.movie_options = SettingsForm(
            [MovieSettings], skip=(*_OF_LAYERS, "frame", "wavelength_nm")
        )
        self.preview, self.methods = Picture(), QPlainTextEdit(readOnly=True)
        self._lay_out()

        self._edits = LayerListener(self._outdated, *LABEL_CHANGES)
        self._looks = LayerListener(self._outdated, *_LOOK_CHANGES)
        self.image.changed.connect(self.labels.follow)
        for one in (self.image, self.also, self.labels):
            one.changed.connect(self._choice_changed)
        for signal in (
            self.figure_options.changed,
            self.spacing.field.changed,
            self.tabs.currentChanged,
        ):
            signal.connect(self._outdated)
        self.viewer.dims.events.current_step.connect(self._outdated)
        self.runner.failed.connect(self.preview.clear)
        self._choice_changed()

    def _lay_out(self) -> None:
        act = self.jobs.guarded
        self.form.add_field(self.image, self.also)
        self.spacing = PixelSizeRow(self.viewer, self.form)
        self.form.add_field(self.labels)
        figure = main_button("Export figure…", act(self._ask_figure), "As PDF, SVG or PNG")
        movie = main_button("Export movie…", act(self._ask_movie), "As MP4 or GIF")
        copy = main_button("Copy the methods", act(self.copy_methods), "To paste into a paper")
        about = note(
            "It plays the position and wavelength in view, in the layers' colours. "
            "Each frame stays until the next was taken."
        )
        self.tabs = QTabWidget()
        for name, parts in {
            "Figure": (
                self.preview,
                folded("Frames, crop, size and text", self.figure_options),
                figure,
            ),
            "Movie": (about, self.movie_options, movie),
            "Methods": (self.methods, copy),
        }.items():
            layout = QVBoxLayout(tab := QWidget())
            layout.setContentsMargins(0, 4, 0, 0)
            for part in parts:
                layout.addWidget(part, part in (self.preview, self.methods))
            layout.addStretch(0)
            self.tabs.addTab(tab, name)
        self.form.addRow(self.tabs)
        self.layout().addWidget(self.jobs)

    def saved_fields(self) -> dict[str, Any]:
        own = {"image": self.image, "also": self.also, "labels": self.labels}
        movie = {
            f"movie_{name}" if name in self.figure_options.fields else name: field
            for name, field in self.movie_options.fields.items()
        }
        return own | {"spacing_mm": self.spacing.field} | self.figure_options.fields | movie

    def _choice_changed(self) -> None:
        images = (self.image.layer, *self.also.layers)
        self._edits.follow((*images, self.labels.layer))
        self._looks.follow(images)
        self.spacing.show_for(self.image.layer)
        self.tabs.setEnabled(self.image.layer is not None)
        self.jobs.say("")
        self._outdated()

    def _layers(self) -> list[Any]:
        first = self.image.required(_NO_IMAGE)
        return [first, *(one for one in self.also.layers if one != first)]

    def _labels_for(self, layer: Any) -> Any:
        """The chosen labels if they are for this layer's scan, or else its own newest."""
        chosen, scan = self.labels.layer, scan_identity(layer)
        if chosen is None or serves(chosen, scan, layer_positions(layer)):
            return chosen
        own = [one for one in self.viewer.layers if marks_tissues(one) and own_scan(one) == scan]
        return next(
            (one for one in reversed(own) if serves(one, scan, layer_positions(layer))), None
        )

    def _subject(self, layer: Any) -> Subject:
        self.spacing.apply(layer)
        subject = placement.to_subject(self.viewer, layer, self._labels_for(layer)).frozen()
        beneath = find_layer(self.viewer.layers, scan_identity(layer))
        if beneath is None or not (beneath.visible or layers.is_put_aside(beneath)):
            return subject
        return replace(subject, ultrasound=ultrasound_under(self.viewer, layer))

    def shown(self) -> list["Shown"]:
        """The chosen layers, each with its outlines, its ultrasound and its colours."""
        from matplotlib.colors import ListedColormap

        from ..reporting.pictures.tiles import Look, Shown

        found = []
        for layer in self._layers():
            subject = self._subject(layer)
            colours = ListedColormap(layer.colormap.map(np.linspace(0, 1, 256)))
            opacity = 1 if subject.ultrasound is None else layer.opacity
            found.append(
                Shown(subject, Look(colours, tuple(layer.contrast_limits), layer.gamma, opacity))
            )
        return found

    def figure_settings(self) -> FigureSettings:
        """What is filled in for a figure."""
        return FigureSettings(**self.figure_options.values(FigureSettings))

    def movie_settings(self) -> MovieSettings:
        """What is filled in for a movie."""
        return MovieSettings(**self.movie_options.values(MovieSettings))

    def _refresh(self) -> None:
        self.runner.say("" if self.image.layer is not None else _NO_IMAGE)
        if self.image.layer is None:
            self.preview.clear()
            self.methods.clear()
        elif self.tabs.currentWidget() is self.methods.parent():
            self._show_methods()
        elif self.tabs.currentWidget() is self.preview.parent():
            self._draw()

    def _draw(self) -> None:
        shown, settings = self.shown(), self.figure_settings()
        width_px = 2 * max(self.preview.width(), self.sizeHint().width())  # sharp on any screen

        def work() -> np.ndarray:
            from ..reporting.pictures.still import draw_still

            figure = draw_still(shown, settings)
            return rendered(figure, width_px / figure.get_figwidth())

        self.runner.start(work, self.preview.show_pixels, queue=True)

    def _show_methods(self) -> str:
        from ..reporting.methods import methods_text, things_to_check

        subjects = [self._subject(layer) for layer in self._layers()]
        self.methods.setPlainText(text := methods_text(subjects))
        self.runner.say(" ".join(things_to_check(subjects)))
        return text

    def copy_methods(self) -> None:
        """Put the methods of the chosen layers on the clipboard."""
        QApplication.clipboard().setText(self._show_methods())
        self.jobs.say("Copied. Add what no file records: the animals, the laser and the protocol.")

    def _ask_figure(self) -> None:
        self.shown(), self.figure_settings()  # which refuse before the dialog
        ask_save(self, "Export the figure", "figure.pdf", _FIGURE_FILES, self.export_figure)

    def export_figure(self, path: str | Path) -> None:
        """Write the figure as PDF, SVG or PNG."""
        from ..reporting.pictures.paper import SUFFIXES
        from ..reporting.pictures.still import save_still

        shown, settings, out = self.shown(), self.figure_settings(), self._output(path, SUFFIXES)
        self.jobs.write(lambda: save_still(shown, out, settings), out)

    def _ask_movie(self) -> None:
        from ..reporting.pictures.movie import plan_movie

        plan_movie(self.shown(), self.movie_settings())  # which refuses before the dialog
        ask_save(self, "Export the movie", "movie.mp4", _MOVIE_FILES, self.export_movie)

    def export_movie(self, path: str | Path) -> None:
        """Write the movie as MP4 or GIF."""
        from ..reporting.pictures.movie import WRITERS, save_movie

        shown, settings = self.shown(), self.movie_settings()
        out = self._output(path, tuple(WRITERS))
        self.jobs.write(lambda: save_movie(shown, out, settings), out)
