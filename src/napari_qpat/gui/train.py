"""The Train panel."""

from typing import Any

from qtpy.QtWidgets import QLineEdit

from ..errors import InputError
from ..learning.card import SUFFIX, Card, shipped_models
from ..runtime.progress import Progress
from ..settings.training import TrainSettings
from .curve import Curve
from .forms import SettingsForm
from .infer import offered
from .panel import Panel, panels_of
from .widgets import ask_open, ask_save, button, choice, note, row

_NOTHING = "nothing"
_MODELS = f"Models (*{SUFFIX})"


class TrainPanel(Panel):
    """Trains or fine-tunes a model. After Stop, Train goes on from where it was."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.data, self.out = QLineEdit(), QLineEdit()
        self.data.setPlaceholderText("from qpat pairs or qpat simulate")
        self.start = choice([*shipped_models(), _NOTHING])
        self.start.setCurrentText("visibility")
        self.options = SettingsForm([TrainSettings], skip=("start",))
        self.curve, self.scores = Curve("Loss"), note()

        def browse(ask: Any, *arguments: Any) -> Any:
            return button("Choose…", act(lambda: ask(self, *arguments)))

        self.form.addRow(
            "Training set",
            row(
                self.data,
                browse(ask_open, "A training set", "Sets (*.h5 *.hdf5)", self.data.setText),
            ),
        )
        self.form.addRow(
            "Start from", row(self.start, browse(ask_open, "A model", _MODELS, self._start_from))
        )
        self.form.addRow(
            "Model file",
            row(
                self.out,
                browse(ask_save, "The new model", f"model{SUFFIX}", _MODELS, self.out.setText),
            ),
        )
        self.add_section("Options", self.options)
        self.form.addRow(button("Train", act(self.run)))
        self.form.addRow(self.curve)
        self.form.addRow(self.scores)
        self.add_device_hint()
        self.runner.progressed.connect(self._show_progress)

    def _start_from(self, path: str) -> None:
        self.start.addItem(path)
        self.start.setCurrentText(path)

    def run(self) -> None:
        """Start, or go on."""
        data, out, start = (
            self.data.text().strip(),
            self.out.text().strip(),
            self.start.currentText(),
        )
        if not (data and out):
            raise InputError("Choose a training set, and a file for the model.")
        if self.runner.busy:
            raise InputError("Training is running; stop it first.")
        settings = self.options.values(TrainSettings) | {
            "start": None if start == _NOTHING else start
        }
        self.scores.clear()

        def work() -> Card:
            from ..learning.training import train

            return train(data, out, **settings)

        self.runner.start(work, lambda card: self._show(card, out))

    def _show_progress(self, progress: Progress, _: Any) -> None:
        self.curve.show_values(self.runner.losses)

    def _show(self, card: Card, out: str) -> None:
        self.curve.show_values(self.runner.losses)
        self.scores.setText("\n".join(f"{name}: {text}" for name, text in card.progress().items()))
        offered.append(out)
        if infer := panels_of(self.viewer).get("InferPanel"):
            infer.offer(out)
        self.runner.say(f"Wrote {out}, which Infer now lists.")
