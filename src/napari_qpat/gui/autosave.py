"""Saving and reopening the work, and keeping labels safe in between."""

from datetime import datetime
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMessageBox, QWidget

from ..errors import InputError
from ..io.workspace import SUFFIX, write_workspace
from ..io.writing import check_output
from . import layers, workspace
from .jobs import Runner
from .layer_record import is_labels
from .listener import LayerListener
from .recovery import left_behind, new_recovery_file
from .saved_panels import capture_panels
from .widgets import FormLayout, ask_open, ask_save, button, note, row
from .writes import writes

_AUTOSAVE_MS = 1000
_FILES = f"Saved work (*{SUFFIX})"


class Autosave(QWidget):
    """Saves labels a second after each edit, and offers back those of an earlier session.

    They are kept until the work is saved or the offer is declined, however the viewer ended.
    """

    def __init__(self, viewer: Any, jobs: Runner) -> None:
        super().__init__()
        self._viewer, self._jobs = viewer, jobs
        self.runner, self.file = Runner(), new_recovery_file()
        self._superseded: list[Path] = []
        self._name, self._edits = f"work{SUFFIX}", 0
        self._text = note()
        self.offer = row(
            self._text,
            button("Restore", jobs.guarded(self.restore), "Add them as layers"),
            button("Discard", jobs.guarded(self.discard), "Delete them"),
        )
        FormLayout(self).addRow(self.offer)
        self.layout().addRow(self.runner)
        self._timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_MS)
        self._timer.timeout.connect(self.autosave)
        self._listener = LayerListener(self._edited, "paint", "data", "features", "set_data")
        self._unsaved: list[Any] = []
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.events.removed.connect(self._follow)
        self._follow()
        self._show_offer()
        jobs.later(self._finish_opening)

    def buttons(self) -> list[QWidget]:
        """Save work and Open work."""
        save = self._jobs.guarded(self._ask_save)
        reopen = self._jobs.guarded(lambda: ask_open(self, "Open", _FILES, self.reopen))
        return [
            button("Save work…", save, "Every layer and setting, in one file"),
            button("Open work…", reopen, "Add the layers of saved work"),
        ]

    def _capture(self) -> tuple[dict[str, Any], list[str]]:
        saved, left_out = workspace.capture_workspace(
            self._viewer.layers, capture_panels(self._viewer)
        )
        if not saved["layers"]:
            raise InputError("There is nothing to save yet; open a scan or an image first.")
        return saved, left_out

    def _ask_save(self) -> None:
        _, left_out = self._capture()
        if left_out:
            question = "\n".join(["Saved work cannot hold:", *left_out, "", "Save the rest?"])
            if QMessageBox.question(self, "Save work", question) != QMessageBox.StandardButton.Yes:
                return
        ask_save(self, "Save", self._name, _FILES, self.save)

    def save(self, path: str | Path) -> None:
        """Write every layer, and what is filled in in the panels, as they are now."""
        out, (saved, left_out), edits = check_output(path, (SUFFIX,)), self._capture(), self._edits
        unsaved = list(self._unsaved)

        def show(_: None) -> None:
            self._name = str(out)
            if edits == self._edits and unsaved == self._unsaved:
                self._timer.stop()
                self._unsaved = []
                self.runner.start(lambda: self.file.unlink(missing_ok=True), _ignore, queue=True)
            if left_out:
                self._jobs.say(f"Wrote {out}. It cannot hold {'; '.join(left_out)}.", problem=True)

        self._jobs.write(lambda: write_workspace(saved, out), out, show)

    def reopen(self, path: str | Path) -> None:
        """Add the layers of saved work, and fill the panels in as they were."""
        self._name, queue = str(path), writes()

        def work() -> list[layers.LayerData]:
            queue.wait()  # it may have been saved a moment ago
            return workspace.read_workspace_layers(path)

        self._jobs.start(work, self._add)

    def _add(self, found: list[layers.LayerData]) -> list[Any]:
        added = layers.add(self._viewer, found)
        self._finish_opening()
        self._viewer.fit_to_view()
        return added

    def _inserted(self, event: Any) -> None:
        self._follow()
        if workspace.AFTER in event.value.metadata:
            self._jobs.later(self._finish_opening)

    def _finish_opening(self) -> None:
        workspace.finish_opening(self._viewer)

    def _follow(self, event: Any = None) -> None:
        self._listener.follow(filter(is_labels, self._viewer.layers))

    def _edited(self, event: Any) -> None:
        # An undo is announced only as set_data, as is a mere change of view.
        if event.type == "set_data" and event.source not in self._unsaved:
            return
        if event.source not in self._unsaved:
            self._unsaved.append(event.source)
        if event.type != "set_data":
            self._edits += 1
        if not self._timer.isActive():
            self._timer.start()

    def autosave(self) -> None:
        """Write the labels that were edited since the work was saved."""
        edited = [layer for layer in self._unsaved if layer in self._viewer.layers]
        self._unsaved = edited or self._unsaved  # a closing viewer has no layers left
        (saved, _), superseded = workspace.capture_workspace(self._unsaved), list(self._superseded)

        def write() -> None:
            write_workspace(saved, self.file)
            for path in superseded:
                path.unlink(missing_ok=True)

        if self._unsaved:
            self.runner.start(write, lambda _: self.runner.say(""), queue=True)

    def hideEvent(self, event: Any) -> None:
        pending = self._timer.isActive() or self.runner.busy
        if pending and self._unsaved and not self.window().isVisible():  # the viewer is closing
            self._timer.stop()
            self.runner.wait()
            saved, _ = workspace.capture_workspace(self._unsaved)
            self.runner.guarded(lambda: write_workspace(saved, self.file))()

    def _show_offer(self) -> None:
        self._offered = next((one for one in left_behind() if one not in self._superseded), None)
        self.offer.setVisible(self._offered is not None)
        if self._offered:
            when = datetime.fromtimestamp(self._offered.stat().st_mtime)
            self._text.setText(f"Labels painted on {when:%d %b at %H:%M} were not saved.")

    def restore(self) -> None:
        """Add the labels that are on offer. Their file goes once they are safe in this one's."""
        if (path := self._offered) is None:
            return

        def show(found: list[layers.LayerData]) -> None:
            self._unsaved += self._add(found)
            self._superseded.append(path)
            self.autosave()
            self._show_offer()

        self._jobs.start(lambda: workspace.read_workspace_layers(path), show)

    def discard(self) -> None:
        """Delete the labels that are on offer."""
        if self._offered:
            self._offered.unlink(missing_ok=True)
        self._show_offer()


def _ignore(_: object) -> None:
    """For a job with nothing to show."""
