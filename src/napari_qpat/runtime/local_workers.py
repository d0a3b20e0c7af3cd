"""Jobs on this computer's threads."""

import heapq
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext
from graphlib import TopologicalSorter
from typing import Any

from .jobs import Ended, Job
from .progress import Progress, Stopped, watch
from .threads import cores, one_blas_thread, sharing_cores

_WAIT_SECONDS = 0.2
"""The longest that a request to stop goes unnoticed."""
_SUBMITTED_PER_THREAD = 2
"""One job runs and one waits, so that no thread idles while the caller handles a result."""


class LocalWorkers:
    """See `jobs.Workers`.

    Of the jobs that are ready the earliest goes first, so a study's scans are finished in turn.
    """

    def cores(self) -> int:
        return cores()

    def run(self, jobs: Sequence[Job], in_turn: bool) -> Generator[Ended | None, None, None]:
        # Fewer jobs than cores end sooner one after another, each on all the cores.
        independent = sum(not job.after for job in jobs)
        side_by_side = not in_turn and independent >= cores()
        threads = cores() if side_by_side else 1
        order = TopologicalSorter({number: job.after for number, job in enumerate(jobs)})
        order.prepare()
        ready: list[int] = []
        submitted: dict[Future[Any], int] = {}
        failures: dict[int, Exception] = {}
        stop = threading.Event()
        with ExitStack() as on_leaving:
            if side_by_side:  # held here, so that no job's end lifts it from the others
                on_leaving.enter_context(one_blas_thread())
            pool = on_leaving.enter_context(ThreadPoolExecutor(threads, "qpat-job"))
            on_leaving.callback(stop.set)
            while order.is_active():
                for number in order.get_ready():
                    heapq.heappush(ready, number)
                while ready and len(submitted) < _SUBMITTED_PER_THREAD * threads:
                    number = heapq.heappop(ready)
                    job = jobs[number]
                    failed = [failures[earlier] for earlier in job.after if earlier in failures]
                    submitted[pool.submit(_run_job, job, failed, side_by_side, stop)] = number
                ended, _ = wait(submitted, _WAIT_SECONDS, FIRST_COMPLETED)
                if not ended:
                    yield None
                for future in sorted(ended, key=submitted.__getitem__):
                    number, outcome = submitted.pop(future), future.result()
                    if isinstance(outcome, Exception):
                        failures[number] = outcome
                    order.done(number)
                    yield number, outcome


def _run_job(
    job: Job, failed_before: list[Exception], side_by_side: bool, stop: threading.Event
) -> Any:
    """A job's result or its exception. `stop` ends it at its next report of progress."""
    if stop.is_set():
        raise Stopped
    if failed_before:
        return failed_before[0]

    def stop_if_asked(_: Progress) -> None:
        if stop.is_set():
            raise Stopped

    try:
        with sharing_cores() if side_by_side else nullcontext(), watch(stop_if_asked):
            return job.call()
    except Stopped:
        raise
    except Exception as error:
        return error
