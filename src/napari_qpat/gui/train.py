"""The Train panel."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..learning.card import SUFFIX, Card, shipped_models
from ..runtime.progress import Progress
from ..settings.panels import TrainingFiles
from ..settings.training import TrainSettings
from .curve import Curve
from .fields import Menu
from .forms import SettingsForm, make_field
from .infer import InferPanel, trained_models
from .panel import Panel, open_panels
from .widgets import ask_open, button, folded, main_button, note

_HOW_TO_GET_A_SET = (
    "Make a training set in a shell: qpat simulate gives simulated examples, and qpat pairs takes "
    "your images with their photographs."
)


class TrainPanel(Panel):
    """Trains or fine-tunes a model. After Stop, Train goes on from where it was."""

    key = "train"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        act = self.runner.guarded
        self.data, self.out = make_field(TrainingFiles, "data"), make_field(TrainingFiles, "out")
        start = TrainSettings.model_fields["start"]
        self.start = Menu(
            shipped_models(),
            "nothing",
            value="visibility",
            label=start.title,
            tooltip=start.description,
        )
        self.options = SettingsForm([TrainSettings], skip=("start",))
        self.curve, self.scores = Curve("Loss"), note()

        self.form.addRow(note(_HOW_TO_GET_A_SET))
        self.form.add_field(self.data)
        self.form.add_field(self.start, button("Choose…", act(self._ask_start)))
        self.form.add_field(self.out)
        self.form.addRow(folded("Options", self.options))
        self.foot.addRow(main_button("Train", act(self.run)))
        self.foot.addRow(self.curve)
        self.foot.addRow(self.scores)
        self.add_device_hint()
        self.runner.progressed.connect(self._show_progress)

    def saved_fields(self) -> dict[str, Any]:
        return {"data": self.data, "out": self.out, "start": self.start} | self.options.fields

    def _ask_start(self) -> None:
        ask_open(self, "A model", f"Models (*{SUFFIX})", self.start.offer)

    def run(self) -> None:
        """Start, or go on."""
        data, out = self.data.value, self.out.value
        if not (data and out):
            raise InputError("Choose a training set, and a file for the model.")
        if self.runner.busy:
            raise InputError("Training is running; stop it first.")
        if not Path(out).suffix:  # not every file dialog adds it
            out = self.out.value = out + SUFFIX
        settings = self.options.values(TrainSettings) | {"start": self.start.value}
        self.scores.clear()

        def work() -> Card:
            from ..learning.training import train

            return train(data, out, **settings)

        self.runner.start_long_write(work, lambda card: self._show(card, out), out)

    def _show_progress(self, progress: Progress, _: Any) -> None:
        self.curve.show_values(self.runner.losses)

    def _show(self, card: Card, out: str) -> None:
        self.curve.show_values(self.runner.losses)
        self.scores.setText("\n".join(f"{name}: {text}" for name, text in card.progress().items()))
        trained_models.append(out)
        if infer := open_panels(self.viewer).get(InferPanel.key):
            infer.model.offer(out)
        self.runner.say(f"Wrote {out}, which Infer now lists.")
