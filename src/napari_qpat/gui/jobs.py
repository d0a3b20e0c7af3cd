"""Work off the window's thread, with its progress, its Stop button, its notes and its errors."""

import re
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari.utils import notifications
from qtpy.QtCore import QCoreApplication, Qt, QTimer, Signal
from qtpy.QtWidgets import QGridLayout, QProgressBar, QPushButton, QWidget

from ..errors import InputError
from ..runtime.progress import Progress, Stopped
from .outcomes import Outcome, attempt
from .widgets import Notice, button, note, text_style
from .writes import Write, writes

_SYMBOLS = ("musp", "tv", "l1", "l2")
_MOST_NOTES = 4
"""A stack may give one for each frame."""
_DONE = object()


@dataclass(frozen=True)
class _Job:
    work: Callable[[], Any]
    show: Callable[[Any], object]
    is_live: bool = False
    """Whether it only follows a slider or the brush."""
    output: Write | None = None


class Runner(QWidget):
    """Runs one job at a time. A new job stops the one before, so the latest request wins.

    Writes are no such jobs: they queue, and only their own button stops them. A plain thread is
    used because napari's workers swallow a RuntimeError, which is what torch raises, and would
    leave the panel busy for ever.
    """

    progressed = Signal(object, object)
    """A `Progress`, and its preview or None."""
    idle = Signal()
    failed = Signal()
    """A job, or a guarded action, ended in the error that is now shown."""
    _ended = Signal(object, object)

    def __init__(self, field_label: Callable[[str], str] = lambda name: "") -> None:
        """`field_label` gives a setting's label in the panel, for errors that name the setting."""
        super().__init__()
        self._field_label = field_label
        self.bar, self.stop_button, self.message = QProgressBar(), QPushButton("Stop"), note()
        self._write_bar, self.notes = QProgressBar(), Notice()
        self._cancel = button("Cancel", self._cancel_write, "Do not write this file")
        self.losses: list[float] = []
        self._thread: threading.Thread | None = None
        self._job: _Job | None = None
        self._waiting: list[_Job] = []
        self._writes: list[Write] = []
        self._stop, self._destroyed = threading.Event(), threading.Event()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self.stop_button, 0, 1)
        layout.addWidget(self._write_bar, 1, 0)
        layout.addWidget(self._cancel, 1, 1)
        layout.addWidget(self.message, 2, 0, 1, 2)
        layout.addWidget(self.notes, 3, 0, 1, 2)
        self.stop_button.clicked.connect(self.stop)
        self.progressed.connect(self._show_progress)
        writes().progressed.connect(self._show_write_progress)
        self._ended.connect(self._finish, Qt.ConnectionType.QueuedConnection)
        QCoreApplication.instance().aboutToQuit.connect(self.wait)
        self.destroyed.connect(self._destroyed.set)
        self._show_busy(False)
        self._show_writes()
        self._show_notes(())
        self.say("")

    @property
    def busy(self) -> bool:
        """Whether a job is running, or a file that was asked for here is not yet written."""
        return self._thread is not None or bool(self._writes)

    def say(self, text: str, problem: bool = False) -> None:
        """Show a message under the bar."""
        self.message.setStyleSheet(text_style("problem") if problem else "")
        self.message.setText(text)
        self.message.setVisible(bool(text))
        if problem:
            self.failed.emit()

    def _show_notes(self, notes: tuple[str, ...]) -> None:
        lines = list(notes[:_MOST_NOTES])
        if len(notes) > _MOST_NOTES:
            lines.append(f"Hover here for {len(notes) - _MOST_NOTES} more.")
        self.notes.say("\n".join(lines))
        self.notes.setToolTip("\n".join(notes[_MOST_NOTES:]))

    def _refuse(self, error: InputError) -> None:
        """Show an error, and which fields it means by names that are no ordinary words."""
        sentences = [str(error)]
        for word in dict.fromkeys(re.findall(r"\w+", str(error))):
            label = self._field_label(word)
            if label and ("_" in word or word in _SYMBOLS):
                sentences.append(f"Here {word} is “{label}”.")
        self.say(" ".join(sentences), problem=True)

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A slot that shows an `InputError` here, and ignores the signal's arguments."""

        def slot(*_: Any) -> None:
            try:
                action()
            except InputError as error:
                self._refuse(error)

        return slot

    def start(
        self, work: Callable[[], Any], show: Callable[[Any], object], queue: bool = False
    ) -> None:
        """Run `work` on a thread, then `show` its result on the window's.

        `show` may be a generator: the window answers at each of its yields. With `queue`, a
        running job may finish first, as suits a slider that is being dragged. Such work gives way
        only to more of its kind, or the slider would be left saying what no layer shows.
        """
        job = _Job(work, show, is_live=queue)
        if self._job is None:
            self._begin(job)
            return
        self._waiting = [*(one for one in self._waiting if one.is_live != queue), job]
        if not (queue or self._job.output or self._job.is_live):
            self._stop.set()

    def start_long_write(
        self, work: Callable[[], Any], show: Callable[[Any], object], path: object
    ) -> None:
        """Run a job that fills a file or folder, and takes too long to hold up other writes.

        Only Stop ends it. It outlives its panel, and quitting asks.
        """
        if self._job is not None or any(str(path) == one.path for one in writes().pending):
            raise InputError(f"{path} is still being written; wait for that, or stop it first.")

        def announce(outcome: Outcome) -> None:
            if not self._is_in_sight():
                _announce(path, outcome)

        output = Write(str(path), announce, self._stop)
        writes().hold(output)
        self._begin(_Job(work, show, output=output))

    def write(
        self, work: Callable[[], Any], path: object, show: Callable[[Any], object] | None = None
    ) -> None:
        """Queue work that writes a file, and say when it has, or why not.

        The work must hold its own copy of whatever the user can change meanwhile.
        """

        def ended(outcome: Outcome) -> None:
            if outcome.error is not None or not self._is_in_sight():
                _announce(path, outcome)  # the next click clears the panel's message
            if self._destroyed.is_set():
                return
            self._writes.remove(write)
            self._show_writes()
            self._show_notes(outcome.notes)
            self.say(_report(path, outcome), problem=outcome.error is not None)
            if outcome.error is None and show is not None:
                self.guarded(lambda: show(outcome.value))()

        write = Write(str(path), ended)
        self._writes.append(write)
        self.say("")
        self._show_writes()
        writes().add(write, work)

    def _is_in_sight(self) -> bool:
        return not self._destroyed.is_set() and self.isVisible()

    def _cancel_write(self) -> None:
        if self._writes:
            self._writes[0].stop.set()

    def later(self, action: Callable[[], Any]) -> None:
        """Run an action on the window's thread once the current event is over."""
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(self.guarded(action))
        timer.timeout.connect(timer.deleteLater)
        timer.start(0)

    def stop(self) -> None:
        """End the job at its next report of progress. What follows a slider is still done."""
        self._waiting = [job for job in self._waiting if job.is_live]
        self._stop.set()
        self.bar.setFormat("Stopping…")

    def _stop_all(self) -> None:
        self._waiting = []
        self._stop.set()

    def abandon(self) -> None:
        """End a job that nobody will see the result of. One that writes goes on."""
        if self._job is not None and self._job.output is not None:
            notifications.show_info(f"{self._job.output.path} is still being written.")
        else:
            self._stop_all()

    def wait(self) -> None:
        """Stop, and block until the job has ended."""
        self._stop_all()
        if self._thread:
            self._thread.join()

    def _begin(self, job: _Job) -> None:
        self._stop.clear()
        self._job, self.losses = job, []
        self._show_busy(not job.is_live)
        if not job.is_live:
            self.say("")
            self._show_notes(())
        self._thread = threading.Thread(target=self._run, args=(job,), daemon=True)
        self._thread.start()

    def _run(self, job: _Job) -> None:
        def is_stopped() -> bool:
            return self._stop.is_set() or (self._destroyed.is_set() and job.output is None)

        def show_progress(progress: Progress) -> None:
            preview = progress.preview() if progress.preview else None
            with suppress(RuntimeError):  # the panel was closed meanwhile
                self.progressed.emit(progress, preview)

        outcome = attempt(job.work, is_stopped, show_progress, self.losses)
        if job.output is not None:
            writes().ended.emit(job.output, outcome)
        with suppress(RuntimeError):
            self._ended.emit(outcome, job)

    def _finish(self, outcome: Outcome, job: _Job) -> None:
        self._show_notes(outcome.notes)
        if outcome.error is None:
            self._advance(self._steps(job, outcome))
            return
        if isinstance(outcome.error, Stopped):
            self.say("" if self._waiting else "Stopped.")
        elif isinstance(outcome.error, InputError):
            self._refuse(outcome.error)
        else:
            self.say(outcome.cause, problem=True)
        self._free()

    def _steps(self, job: _Job, outcome: Outcome) -> Iterator[object]:
        if isinstance(shown := job.show(outcome.value), Generator):
            yield from shown
        if outcome.notes and not (job.is_live or self._is_in_sight()):
            notifications.show_warning("\n".join(outcome.notes[:_MOST_NOTES]))

    def _advance(self, steps: Iterator[object]) -> None:
        """Take one step of showing a result, and let the window answer before the next."""
        more = False
        try:
            more = next(steps, _DONE) is not _DONE
        except InputError as error:
            self._refuse(error)
        finally:
            if more:
                self.later(lambda: self._advance(steps))
            else:
                self._free()

    def _free(self) -> None:
        self._thread = self._job = None
        self._show_busy(False)
        if self._waiting:
            self._begin(self._waiting.pop(0))
        else:
            self.idle.emit()

    def _show_progress(self, progress: Progress, _: Any) -> None:
        self.bar.setRange(0, progress.total)
        self.bar.setValue(progress.done)
        self.bar.setFormat(f"{progress.task} %p%")

    def _show_busy(self, busy: bool) -> None:
        self.bar.setRange(0, 0)
        self.bar.setVisible(busy)
        self.stop_button.setVisible(busy)

    def _show_write_progress(self, write: Write, progress: Progress) -> None:
        if write in self._writes:
            self._write_bar.setRange(0, max(progress.total, 1))
            self._write_bar.setValue(progress.done)

    def _show_writes(self) -> None:
        names = ", then ".join(Path(write.path).name for write in self._writes)
        self._write_bar.setRange(0, 1)
        self._write_bar.setValue(0)
        self._write_bar.setFormat(f"Writing {names}")
        self._write_bar.setVisible(bool(names))
        self._cancel.setVisible(bool(names))


def _report(path: object, outcome: Outcome) -> str:
    return f"Wrote {path}." if outcome.error is None else f"{path} is not written. {outcome.cause}"


def _announce(path: object, outcome: Outcome) -> None:
    """Say how a write ended in one of napari's notifications, which needs no panel."""
    show = notifications.show_info if outcome.error is None else notifications.show_error
    show(" ".join([_report(path, outcome), *outcome.notes[:_MOST_NOTES]]))
