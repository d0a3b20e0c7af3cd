"""Asking the user before the model that outlines regions is downloaded."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from ..outlining import model_files
from ..outlining.model_files import MODEL_MB, MODEL_NAME
from .jobs import Runner
from .widgets import FormLayout, button, note, row

_OFFER = (
    f"Outline needs the model {MODEL_NAME} ({MODEL_MB} MB, Apache 2.0 licence), once, from "
    "huggingface.co. It runs on this computer, and no image leaves it."
)


class ModelOffer(QWidget):
    """In sight only while there is no model. Nothing but its button starts a download."""

    found = Signal()

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner
        self.folder: Path | None = None
        tip = f"A folder with the model's {' and '.join(model_files.FILES)}"
        layout = FormLayout(self)
        layout.addRow(note(_OFFER))
        layout.addRow(
            row(
                button("Download", runner.guarded(self._download), "Into Hugging Face's cache"),
                button("Use a folder…", runner.guarded(self._ask_folder), tip),
            )
        )
        self.hide()

    def look(self) -> None:
        """Find the model on this computer, or else make the offer."""
        self.folder = model_files.chosen_folder() or model_files.downloaded_folder()
        self.setVisible(self.folder is None)

    def _download(self) -> None:
        def take(folder: Path) -> None:
            model_files.choose_folder(None)
            self._take(folder)

        self._runner.start(model_files.download_model, take)

    def _ask_folder(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(self, "The model's folder"):
            model_files.choose_folder(chosen)
            self._take(model_files.checked_folder(chosen))

    def _take(self, folder: Path) -> None:
        self.folder = folder
        self.hide()
        self.found.emit()
