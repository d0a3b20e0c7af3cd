"""The files that are being written. They belong to the application, so no panel's end ends them."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QApplication, QMainWindow, QMessageBox

from ..runtime.progress import Progress, Stopped
from .outcomes import Outcome, attempt


@dataclass(eq=False)
class Write:
    """A file or folder that is not finished."""

    path: str
    show: Callable[[Outcome], None]
    """Called on the window's thread once it has ended, however it did."""
    stop: threading.Event = field(default_factory=threading.Event)


class Writes(QObject):
    """Writes files one after another, and holds a closing window open until they are done."""

    progressed = Signal(object, object)
    """A `Write` and its `Progress`."""
    ended = Signal(object, object)
    """A `Write` and its `Outcome`, from any thread."""

    def __init__(self) -> None:
        super().__init__()
        self.pending: list[Write] = []
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._question: QMessageBox | None = None
        self._one_failed = False
        self.ended.connect(self._finish, Qt.ConnectionType.QueuedConnection)
        QApplication.instance().aboutToQuit.connect(self.wait)

    def add(self, write: Write, work: Callable[[], Any]) -> None:
        """Do some work after that which is queued."""

        def unless_stopped() -> Any:
            if write.stop.is_set():
                raise Stopped
            return work()

        def show_progress(progress: Progress) -> None:
            self.progressed.emit(write, progress)

        def run() -> None:
            self.ended.emit(write, attempt(unless_stopped, write.stop.is_set, show_progress))

        self.hold(write)
        self._queue.submit(run)

    def hold(self, write: Write) -> None:
        """Have quitting wait for work on another thread, which emits `ended`."""
        self.pending.append(write)
        for window in QApplication.topLevelWidgets():
            if isinstance(window, QMainWindow):
                window.installEventFilter(self)

    def wait(self) -> None:
        """Block until all that is queued has been written."""
        self._queue.submit(lambda: None).result()

    def _finish(self, write: Write, outcome: Outcome) -> None:
        self.pending.remove(write)
        self._one_failed |= outcome.error is not None and not write.stop.is_set()
        if self._question is not None and (self._one_failed or not self.pending):
            self._question.done(0)
        write.show(outcome)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and self.pending and not self._may_close(window):
            event.ignore()
            return True
        return False

    def _may_close(self, window: Any) -> bool:
        """Wait, unless the user decides otherwise. After a failure the window stays, to say why."""
        if self._question is not None:
            return False
        paths = "\n".join(write.path for write in self.pending)
        text = f"The window will close once this has been written:\n{paths}"
        question = QMessageBox(QMessageBox.Icon.Information, "Still writing", text, parent=window)
        stay = question.addButton("Keep the window open", QMessageBox.ButtonRole.RejectRole)
        leave = question.addButton("Stop and close", QMessageBox.ButtonRole.DestructiveRole)
        question.setDefaultButton(stay)
        self._question, self._one_failed = question, False
        question.exec()
        self._question = None
        if question.clickedButton() is leave:
            for write in self.pending:
                write.stop.set()
            return True
        return not (self.pending or self._one_failed)


@cache
def writes() -> Writes:
    """The application's one queue."""
    return Writes()
