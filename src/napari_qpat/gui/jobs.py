"""Work off the window's thread, with its progress, its Stop button and its errors."""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QCoreApplication, Qt, QTimer, Signal
from qtpy.QtWidgets import QGridLayout, QProgressBar, QPushButton, QWidget

from ..errors import InputError
from ..runtime.progress import Progress, Stopped, watch
from .widgets import note

_UPDATE_SECONDS = 0.1
_PROBLEM_COLOUR = "#ff9d8a"
_SYMBOLS = ("musp", "tv", "l1", "l2")
_DONE = object()
_log = logging.getLogger(__name__)


class Runner(QWidget):
    """Runs one job at a time. A new job stops the one before, so the latest request wins.

    A plain thread is used because napari's workers swallow a RuntimeError, which is what torch
    raises, and would leave the panel busy for ever.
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
        self.losses: list[float] = []
        self._thread: threading.Thread | None = None
        self._waiting: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._stop = threading.Event()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self.stop_button, 0, 1)
        layout.addWidget(self.message, 1, 0, 1, 2)
        self.stop_button.clicked.connect(self.stop)
        self.progressed.connect(self._show_progress)
        self._ended.connect(self._finish, Qt.ConnectionType.QueuedConnection)
        QCoreApplication.instance().aboutToQuit.connect(self.wait)
        self.destroyed.connect(self._stop.set)
        self._show_busy(False)
        self.say("")

    @property
    def busy(self) -> bool:
        """Whether a job is running."""
        return self._thread is not None

    def say(self, text: str, problem: bool = False) -> None:
        """Show a message under the bar."""
        self.message.setStyleSheet(f"color: {_PROBLEM_COLOUR}" if problem else "")
        self.message.setText(text)
        self.message.setVisible(bool(text))
        if problem:
            self.failed.emit()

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
        running job may finish first, as suits a slider that is being dragged.
        """
        if self.busy:
            self._waiting = work, show
            if not queue:
                self._stop.set()
            return
        self._stop.clear()
        self.losses = []
        self._show_busy(not queue)
        if not queue:
            self.say("")
        self._thread = threading.Thread(target=self._run, args=(work, show), daemon=True)
        self._thread.start()

    def write(self, work: Callable[[], Any], path: object) -> None:
        """Run work that writes a file, and say so when it has."""
        self.start(work, lambda _: self.say(f"Wrote {path}."))

    def later(self, action: Callable[[], Any]) -> None:
        """Run an action on the window's thread once the current event is over."""
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(self.guarded(action))
        timer.timeout.connect(timer.deleteLater)
        timer.start(0)

    def stop(self) -> None:
        """End the job at its next report of progress."""
        self._waiting = None
        self._stop.set()

    def wait(self) -> None:
        """Stop, and block until the job has ended."""
        self.stop()
        if self._thread:
            self._thread.join()

    def _run(self, work: Callable[[], Any], show: Callable[[Any], object]) -> None:
        shown = 0.0

        def listen(progress: Progress) -> None:
            nonlocal shown
            if progress.loss is not None:
                self.losses.append(progress.loss)
            stopping = self._stop.is_set()
            if stopping or time.monotonic() - shown > _UPDATE_SECONDS:
                self.progressed.emit(progress, progress.preview() if progress.preview else None)
                shown = time.monotonic()
            if stopping:
                raise Stopped

        try:
            with watch(listen):
                outcome = work()
        except Exception as error:
            outcome = error
        with suppress(RuntimeError):  # the panel was closed meanwhile
            self._ended.emit(outcome, show)

    def _finish(self, outcome: Any, show: Callable[[Any], object]) -> None:
        if isinstance(outcome, Stopped):
            self.say("" if self._waiting else "Stopped.")
        elif isinstance(outcome, InputError):
            self._refuse(outcome)
        elif isinstance(outcome, Exception):
            _log.error("A job failed", exc_info=outcome)
            self.say(f"{type(outcome).__name__}: {outcome}", problem=True)
        else:
            self._advance(_steps(show, outcome))
            return
        self._free()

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
        self._thread, waiting, self._waiting = None, self._waiting, None
        self._show_busy(False)
        if waiting:
            self.start(*waiting, queue=not self._stop.is_set())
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


def _steps(show: Callable[[Any], object], outcome: Any) -> Iterator[object]:
    if isinstance(shown := show(outcome), Generator):
        yield from shown
