"""Jobs on the workers of a ``dask.distributed`` cluster."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from dask import delayed
from distributed import Client, KilledWorker, as_completed

from ..errors import InputError, collecting_warnings, warn
from .jobs import Ended, Job
from .progress import Progress, report_progress
from .threads import sharing_cores

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WAIT_SECONDS = 0.05
"""Between looks for workers, or for jobs that have ended. The workers go on meanwhile."""


class DaskWorkers:
    """See `jobs.Workers`. Close it to leave the cluster."""

    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}); give the address that it "
                "printed, as in tcp://head-node:8786."
            ) from error

    def close(self) -> None:
        self._client.close()

    def cores(self) -> int:
        """The cluster's threads, once it has any."""
        while not (count := sum(self._client.nthreads().values())):
            report_progress(Progress("Waiting for workers", 0, 0))
            time.sleep(_WAIT_SECONDS)
        return count

    def run(self, jobs: Sequence[Job], in_turn: bool) -> Generator[Ended | None, None, None]:
        """`in_turn` concerns this computer only: a cluster gives each GPU a worker of its own."""
        self.cores()
        futures = self._client.compute(_tasks(jobs), optimize_graph=False)
        numbers = {future: number for number, future in enumerate(futures)}
        completed = as_completed(futures, loop=self._client.loop)
        try:
            while numbers:
                if completed.has_ready():
                    future = next(completed)
                    yield numbers.pop(future), self._fetch(future)
                else:
                    time.sleep(_WAIT_SECONDS)
                    yield None
        finally:
            for future in numbers:
                future.release()

    def _fetch(self, future: Any) -> Any:
        """A job's result or its exception. Its warnings are raised here."""
        try:
            result, messages = future.result()
        except CancelledError as error:
            raise InputError(
                f"The scheduler at {self._address} was lost; start it, and run this again."
            ) from error
        except KilledWorker:
            return InputError(
                "Every worker that tried this died, most likely for lack of memory; "
                "give the workers more, and run this again."
            )
        except Exception as error:
            return error
        finally:
            future.release()
        for message in messages:
            warn(message)
        return result


def _tasks(jobs: Sequence[Job]) -> list[Any]:
    """A Dask task for each job, which depends on the tasks of the jobs that it comes after."""
    tasks: list[Any] = []
    run = uuid4().hex
    for number, job in enumerate(jobs):
        task = delayed(partial(_run_job, job.call), name="qpat", pure=False)
        # Of tasks that are equally ready, Dask begins with the one whose key sorts last.
        key = f"qpat-{run}{len(jobs) - number:09}"
        earlier_tasks = [tasks[earlier] for earlier in job.after]
        tasks.append(task(*earlier_tasks, dask_key_name=key))
    return tasks


def _run_job(call: Callable[[], T], *earlier_results: object) -> tuple[T, list[str]]:
    """A job's result, and its warnings, which would otherwise stay in the worker's log."""
    with sharing_cores(), collecting_warnings() as messages:
        return call(), messages
