"""What a job is, and what is asked of the workers that run it."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Ended = tuple[int, Any]
"""A job's number, with its result or the exception that it raised."""


@dataclass(frozen=True)
class Job:
    """A piece of work. On a cluster it may run twice, if its worker dies."""

    call: Callable[[], Any]
    """Picklable, as is its result."""
    after: Sequence[int] = ()
    """The numbers of earlier jobs that must succeed first; if one fails, so does this."""
    weight: int = 1
    """Its share of the progress."""


class Workers(Protocol):
    """Where jobs run."""

    def cores(self) -> int:
        """How many jobs can run at once."""

    def run(self, jobs: Sequence[Job], in_turn: bool) -> Generator[Ended | None, None, None]:
        """Yield each job as it ends. Closing the generator gives up those that are left.

        While none ends it yields None a few times a second, so that the caller can be stopped.
        """
