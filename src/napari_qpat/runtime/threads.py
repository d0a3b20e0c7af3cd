"""How many cores a piece of work may use, and a loop that uses them all."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from ..errors import InputError
from .progress import watch

T = TypeVar("T")
Result = TypeVar("Result")


class _ThisThread(threading.local):
    has_one_core = False
    shares_cores = False


_this_thread = _ThisThread()


@cache
def _all_cores() -> int:
    from dask.system import CPU_COUNT  # allows for affinity and container quotas

    wanted = os.environ.get("QPAT_THREADS", "").strip()
    if not wanted:
        return CPU_COUNT
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(
            f"The environment variable QPAT_THREADS is {wanted!r}; set it to a number of cores, "
            "or remove it to use them all."
        )
    return int(wanted)


def cores() -> int:
    """How many cores the calling thread may use."""
    return 1 if _this_thread.has_one_core else _all_cores()


@contextmanager
def one_core() -> Iterator[None]:
    """Keep the block on the calling thread, because the other cores have work of their own."""
    before = _this_thread.has_one_core
    _this_thread.has_one_core = True
    try:
        yield
    finally:
        _this_thread.has_one_core = before


_blas_lock = threading.Lock()


@cache
def _blas() -> Any:
    """Kept, since finding the libraries takes as long as a small job."""
    import scipy.linalg  # noqa: F401  (loads numpy's BLAS and scipy's, so both can be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit each BLAS that is not limited yet, for the block.

    The block must begin and end on one thread: threadpoolctl lets no other lift OpenBLAS's limit.
    """
    blas = _blas()
    with ExitStack() as undo:
        with _blas_lock:
            unlimited = [one["filepath"] for one in blas.info() if one["num_threads"] > 1]
            undo.enter_context(blas.select(filepath=unlimited).limit(limits=1))
        yield


class _ProcessLimits:
    """The limits on torch and Dask hold for a whole process, so the last job to end lifts them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._undo = ExitStack()
        self._jobs = 0
        self.torch_in_use = False

    def begin_job(self) -> None:
        import dask

        with self._lock:
            if not self._jobs:
                self._undo.enter_context(dask.config.set(scheduler="synchronous"))
            self._jobs += 1

    def limit_torch(self) -> None:
        import torch

        with self._lock:
            threads = torch.get_num_threads()
            if threads > 1:
                self._undo.callback(torch.set_num_threads, threads)
                torch.set_num_threads(1)

    def end_job(self) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._undo.close()


_limits = _ProcessLimits()


@contextmanager
def sharing_cores() -> Iterator[None]:
    """`one_core`, which also keeps BLAS, torch and lazy arrays on the calling thread."""
    before = _this_thread.shares_cores
    _limits.begin_job()
    _this_thread.shares_cores = True
    try:
        if _limits.torch_in_use:
            _limits.limit_torch()
        with one_core(), one_blas_thread():
            yield
    finally:
        _this_thread.shares_cores = before
        _limits.end_job()


def register_torch() -> None:
    """Have `sharing_cores` limit torch too, from now on. `device.choose_device` calls this.

    torch takes seconds to import, so it is left alone until some work needs it.
    """
    _limits.torch_in_use = True
    if _this_thread.shares_cores:
        _limits.limit_torch()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits no threads."""
    return ThreadPoolExecutor(_all_cores(), thread_name_prefix="qpat")


def parallel_for(work: Callable[[T], object], parts: Iterable[T]) -> None:
    """Call `work` on each part, on as many cores as there are. It should release the GIL.

    The calling thread takes parts too, so loops may nest, and a busy pool delays nothing.

    No library was as fast. On two cores a loop over 11 empty parts took 0.06 ms, against 0.2 ms
    with `ThreadPoolExecutor.map` and 0.8 ms with `dask.threaded.get`. With those, one frame of
    delay and sum took 5% and 18% longer. numba's ``parallel=True`` is unsafe here: its fallback
    thread layer aborts the process when two threads call kernels at once, as a panel and a
    slider do.
    """
    parts = list(parts)
    if len(parts) == 1:
        work(parts[0])
        return
    waiting = iter(parts)

    def take_parts() -> None:
        try:
            with one_core():
                for part in waiting:
                    work(part)
        finally:
            list(waiting)  # after a stop or an error, the other threads begin nothing more

    def help_out() -> None:
        with watch(None):  # a listener hears only its own thread
            take_parts()

    # In the caller's context, so that whoever collects its warnings gets those of every part.
    threads = min(cores(), len(parts))
    others = [_pool(os.getpid()).submit(copy_context().run, help_out) for _ in range(threads - 1)]
    try:
        take_parts()
    finally:
        for other in others:
            if not other.cancel():
                other.result()


def parallel_map(work: Callable[[T], Result], parts: Iterable[T]) -> list[Result]:
    """`parallel_for`, with the results in the order of the parts."""
    parts = list(parts)
    results: dict[int, Result] = {}
    parallel_for(lambda index: results.update({index: work(parts[index])}), range(len(parts)))
    return [results[index] for index in range(len(parts))]


def read_ahead(read: Callable[[T], Result], parts: Sequence[T]) -> Generator[Result, None, None]:
    """Yield `read` of each part, while another thread is reading the next one."""
    if len(parts) < 2:
        yield from map(read, parts)
        return
    as_the_caller = one_core if cores() == 1 else nullcontext

    def read_part(part: T) -> Result:
        with as_the_caller():
            return read(part)

    with ThreadPoolExecutor(1, thread_name_prefix="qpat-reader") as reader:
        coming = reader.submit(copy_context().run, read_part, parts[0])
        for part in parts[1:]:
            ready, coming = coming.result(), reader.submit(copy_context().run, read_part, part)
            yield ready
        yield coming.result()


def slices(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into runs of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
