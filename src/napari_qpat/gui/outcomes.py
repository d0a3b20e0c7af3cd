"""Running a piece of work on a thread, so that whatever comes of it can be shown."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError, collecting_warnings
from ..runtime.progress import Progress, Stopped, watch

_UPDATE_SECONDS = 0.1
_PREVIEW_SECONDS = 1.5
"""Drawing a result so far can take as long as a quick job, so only a slow one shows it."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What work returned or raised, and its notes on the input."""

    value: Any
    error: Exception | None
    notes: tuple[str, ...]

    @property
    def cause(self) -> str:
        """The error in words."""
        if isinstance(self.error, Stopped):
            return "It was stopped."
        if isinstance(self.error, InputError):
            return str(self.error)
        return f"{type(self.error).__name__}: {self.error}"


def attempt(
    work: Callable[[], Any],
    is_stopped: Callable[[], bool],
    show_progress: Callable[[Progress], None],
    losses: list[float] | None = None,
) -> Outcome:
    """Run work until it ends or is stopped. Its progress is shown a few times a second."""
    shown, previewed = 0.0, time.monotonic()

    def listen(progress: Progress) -> None:
        nonlocal shown, previewed
        if losses is not None and progress.loss is not None:
            losses.append(progress.loss)
        stopping = is_stopped()
        if stopping or time.monotonic() - shown > _UPDATE_SECONDS:
            if stopping or time.monotonic() - previewed > _PREVIEW_SECONDS:
                previewed = time.monotonic()
            else:
                progress = replace(progress, preview=None)
            show_progress(progress)
            shown = time.monotonic()
        if stopping:
            raise Stopped

    value: Any = None
    error: Exception | None = None
    with watch(listen), collecting_warnings() as notes:
        try:
            value = work()
        except (Stopped, InputError) as expected:
            error = expected
        except Exception as bug:
            _log.exception("A job failed")
            error = bug
    return Outcome(value, error, tuple(dict.fromkeys(notes)))
