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
    """Raised by a listener to end the work that it watches."""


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
    """Send the progress of the work inside the block to `listener`; None silences it."""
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
