"""Progress and stopping, the same for a panel, the command line and a script.

Long work calls `report_progress`. Whoever started the work listens with `watch`, and stops it by
raising `Stopped` from the listener.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


class Stopped(Exception):
    """Raised by a listener to end the work that it watches. See `watch`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((100, 32, 800)), qpat.Probe.arc(32, 15), sampling_rate_mhz=40)
    >>> def stop_at_once(progress):
    ...     raise qpat.Stopped
    >>> try:
    ...     with qpat.watch(stop_at_once):
    ...         qpat.das(scan)
    ... except qpat.Stopped:
    ...     print("stopped")
    stopped
    """


@dataclass(frozen=True)
class Progress:
    """How far a task has come."""

    task: str
    done: int
    total: int
    loss: float | None = None
    """What an iterative task is lowering, such as its residual."""
    preview: Callable[[], Any] | None = None
    """Returns the result so far. Call it from the listener, before the work goes on."""


Listener = Callable[[Progress], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watch(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the work inside a ``with`` block to a function.

    Parameters
    ----------
    listener
        Called with each report, which has the name of its `task`, and the counts `done` and
        `total`. Iterative work adds its `loss`, and `preview`, a function that returns the result
        so far. Raise `Stopped` to end the work. None silences an outer listener.

    Returns
    -------
    context manager
        It holds for the calling thread only.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((32, 800)), qpat.Probe.arc(32, 15), sampling_rate_mhz=40)
    >>> with qpat.watch(lambda progress: print(progress.task, progress.done, progress.total)):
    ...     image = qpat.das(scan)
    Reconstructing 0 1
    Reconstructing 1 1
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(progress: Progress) -> None:
    """Tell the listener, if there is one. This is where work can be stopped."""
    if listener := _listener.get():
        listener(progress)


def track(task: str, items: Sequence[T]) -> Iterator[T]:
    """Yield `items`, reporting before each one and after the last."""
    for done, item in enumerate(items):
        report_progress(Progress(task, done, len(items)))
        yield item
    report_progress(Progress(task, len(items), len(items)))
