"""Running jobs, on this computer's threads or on a Dask cluster.

Either way a job has one core, and its outcome comes back as soon as it is known.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TypeVar

from ..errors import InputError
from .jobs import Ended, Job, Workers
from .local_workers import LocalWorkers
from .progress import Progress, report_progress

T = TypeVar("T")

_JOBS_PER_CORE = 32
"""`each_result` has no more results than this in memory."""


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """The workers of the scheduler at this address; for None, this computer's threads."""
    if not scheduler:
        yield LocalWorkers()
        return
    if not find_spec("distributed"):
        raise InputError(
            'A cluster needs dask.distributed; run pip install "napari-qpat[cluster]".'
        )
    from .dask_workers import DaskWorkers

    with closing(DaskWorkers(scheduler)) as workers:
        yield workers


def outcomes(
    workers: Workers,
    jobs: Sequence[Job],
    task: str,
    *,
    done: int = 0,
    total: int | None = None,
    in_turn: bool = False,
) -> Generator[Ended, None, None]:
    """Yield each job's number with its result, or with the exception that it raised.

    Progress is reported as `task`, from `done` toward `total`. With `in_turn`, this computer
    runs one job at a time on all its cores, as suits jobs that share a GPU.
    """
    if not jobs:
        return
    if total is None:
        total = sum(job.weight for job in jobs)
    report_progress(Progress(task, done, total))
    with closing(workers.run(jobs, in_turn)) as running:
        for ended in running:
            if ended is not None:
                number, outcome = ended
                done += jobs[number].weight
                yield number, outcome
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
            indices = range(start, min(start + _JOBS_PER_CORE * workers.cores(), count))
            jobs = [Job(partial(work, index)) for index in indices]
            with closing(outcomes(workers, jobs, task, done=start, total=count)) as ended:
                for number, outcome in ended:
                    if isinstance(outcome, Exception):
                        raise outcome
                    yield indices[number], outcome
            start = indices.stop
