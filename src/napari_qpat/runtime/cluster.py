"""Jobs on Dask: on this computer's threads, or on the workers of a ``dask.distributed`` cluster.

Either way a job has one core, and its outcome comes back as soon as it is known.
"""

import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar
from uuid import uuid4

from ..errors import InputError, InputWarning, warn
from .progress import Progress, Stopped, report_progress, watch
from .threads import confine_libraries, cores, sharing_cores

T = TypeVar("T")
Arrivals = SimpleQueue[tuple[int, Callable[[], Any]]]
"""The number of each job that has ended, with a function that fetches its outcome."""

_JOBS_PER_CORE = 32
"""`each_result` has no more results than this in memory."""
_TICK_SECONDS = 0.2
_CONNECT_SECONDS = 10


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

    def running(
        self, jobs: Sequence[Job], ended: Arrivals, in_turn: bool
    ) -> AbstractContextManager[None]:
        """Run the jobs during the block, and give up those that are left at its end."""


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """The workers of the scheduler at this address; for None, this computer's threads."""
    if not scheduler:
        yield _Threads()
        return
    if not find_spec("distributed"):
        raise InputError(
            'A cluster needs dask.distributed; run pip install "napari-qpat[cluster]".'
        )
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}); give the address that it "
            "printed, as in tcp://head-node:8786."
        ) from error
    with closing(client):
        yield _Cluster(client, scheduler)


def outcomes(
    workers: Workers,
    jobs: Sequence[Job],
    task: str,
    *,
    done: int = 0,
    total: int | None = None,
    in_turn: bool = False,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each job's number with its result, or with the exception that it raised.

    Progress is reported as `task`, from `done` toward `total`. With `in_turn`, this computer
    runs one job at a time on all its cores, as suits jobs that share a GPU.
    """
    if not jobs:
        return
    total = sum(job.weight for job in jobs) if total is None else total
    ended: Arrivals = SimpleQueue()
    left = len(jobs)
    with workers.running(jobs, ended, in_turn):
        while left:
            report_progress(Progress(task, done, total))
            try:
                number, fetch = ended.get(timeout=_TICK_SECONDS)
            except Empty:
                continue
            left, done = left - 1, done + jobs[number].weight
            yield number, fetch()
    report_progress(Progress(task, done, total))


def each_result(
    work: Callable[[int], T], count: int, task: str, scheduler: str | None = None
) -> Iterator[tuple[int, T]]:
    """Yield ``(index, work(index))`` for each index below `count`, in the order of finishing.

    `work` must be picklable. Progress is reported as `task`, and an error in `work` is raised.
    """
    with workers_at(scheduler) as workers:
        start = 0
        while start < count:
            wave = range(start, min(start + _JOBS_PER_CORE * workers.cores(), count))
            jobs = [Job(partial(work, index)) for index in wave]
            with closing(outcomes(workers, jobs, task, done=start, total=count)) as ended:
                for number, outcome in ended:
                    if isinstance(outcome, Exception):
                        raise outcome
                    yield wave[number], outcome
            start = wave.stop


def _graph(jobs: Sequence[Job], runner: Callable[[int, Job], Callable[..., Any]]) -> list[Any]:
    """A Dask task for each job. It is passed the results of the jobs that it comes after."""
    from dask import delayed

    tasks: list[Any] = []
    run = uuid4().hex
    for number, job in enumerate(jobs):
        task = delayed(runner(number, job), name="qpat", pure=False)
        # Of tasks that are equally ready, Dask begins with the one whose key sorts last.
        key = f"qpat-{run}{len(jobs) - number:09}"
        tasks.append(task(*(tasks[earlier] for earlier in job.after), dask_key_name=key))
    return tasks


class _Threads:
    def cores(self) -> int:
        return cores()

    @contextmanager
    def running(self, jobs: Sequence[Job], ended: Arrivals, in_turn: bool) -> Iterator[None]:
        import dask

        stop = threading.Event()
        in_turn = in_turn or sum(not job.after for job in jobs) < cores()
        share: Callable[[], Any] = nullcontext if in_turn else sharing_cores

        def listen(_: Progress | None) -> None:
            if stop.is_set():
                raise Stopped
            confine_libraries()

        def run(number: int, job: Job, *earlier: Exception | None) -> Exception | None:
            outcome = next(filter(None, earlier), None)
            try:
                with share(), watch(listen):
                    listen(None)
                    outcome = outcome or job.call()
            except Stopped:
                raise
            except Exception as error:
                outcome = error
            ended.put((number, lambda: outcome))
            return outcome if isinstance(outcome, Exception) else None

        def give_up(computing: Future[Any]) -> None:
            if computing.exception():  # Dask's own, since jobs hand theirs over
                ended.put((0, computing.result))

        tasks = _graph(jobs, lambda number, job: partial(run, number, job))
        pool = ThreadPoolExecutor(1 if in_turn else cores(), "qpat-job")
        with pool, ThreadPoolExecutor(1) as driver:
            computing = driver.submit(dask.compute, *tasks, scheduler="threads", pool=pool)
            computing.add_done_callback(give_up)
            try:
                yield
            finally:
                stop.set()


@dataclass(frozen=True)
class _Cluster:
    client: Any
    address: str

    def cores(self) -> int:
        while not (count := sum(self.client.nthreads().values())):
            report_progress(Progress("Waiting for workers", 0, 0))
            time.sleep(_TICK_SECONDS)
        return count

    @contextmanager
    def running(self, jobs: Sequence[Job], ended: Arrivals, in_turn: bool) -> Iterator[None]:
        self.cores()
        tasks = _graph(jobs, lambda _, job: partial(_on_worker, job.call))
        futures = dict(enumerate(self.client.compute(tasks, optimize_graph=False)))

        def announce(number: int, _: Any) -> None:
            ended.put((number, lambda: self._outcome(futures.pop(number))))

        for number in range(len(jobs)):
            futures[number].add_done_callback(partial(announce, number))
        try:
            yield
        finally:
            for future in futures.values():
                future.release()

    def _outcome(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            result, notes = future.result()
        except CancelledError as error:
            raise InputError(
                f"The scheduler at {self.address} was lost; start it, and run the command again."
            ) from error
        except KilledWorker:
            return InputError(
                "Every worker that tried this died, most likely for lack of memory; "
                "give the workers more, and run the command again."
            )
        except Exception as error:
            return error
        finally:
            future.release()
        for note in notes:
            warn(note)
        return result


_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def _on_worker(call: Callable[[], T], *earlier: object) -> tuple[T, list[str]]:
    """A job's result, and its warnings, which would otherwise stay in the worker's log."""
    _collect_notes()
    notes: list[str] = []
    _notes.set(notes)
    try:
        with sharing_cores(), watch(lambda _: confine_libraries()):
            return call(), notes
    finally:
        _notes.set(None)


@cache
def _collect_notes() -> None:
    show = warnings.showwarning

    def collect(message: Warning | str, *where: Any, **more: Any) -> None:
        if isinstance(message, InputWarning) and (notes := _notes.get()) is not None:
            notes.append(str(message))
        else:
            show(message, *where, **more)

    warnings.simplefilter("always", InputWarning)
    warnings.showwarning = collect
