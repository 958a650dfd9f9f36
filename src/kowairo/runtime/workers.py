"""Where jobs run: here, on this machine's other cores, or on a Dask cluster."""

import signal
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from typing import Any, Protocol

from kowairo.errors import WorkerError
from kowairo.runtime.threads import in_waves, serial_blas, serially, thread_count

_TRIAL_SECONDS = 0.3
_WORTH_PROCESSES = 3.0  # seconds of work left; starting them takes about one
_WORTH_SHARING = 8  # jobs
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Pool(Protocol):
    @property
    def size(self) -> int:
        """The jobs that it runs at once."""

    def lent(self) -> AbstractContextManager[Executor]:
        """If the block fails, the jobs that it has submitted are given up."""


class Cluster(Pool, Protocol):
    def shared(self, value: object) -> Any:
        """What stands for the value in a job, so that it is sent once and not with each."""


cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_in_job = ContextVar("in_job", default=False)


def spread[Job, Result](
    work: Callable[[Job], Iterable[Result]],
    jobs: Iterable[Job],
    *,
    stays: Callable[[Job], bool] = lambda job: False,
) -> Iterator[Result]:
    """The results of all the jobs, in order, for work that holds Python's lock.

    Without a `cluster`, work starts here, and moves to one process a core once it shows itself
    long enough. A job that `stays` is always done here, where its results need not all be held
    at once. Jobs must not rely on the working directory.
    """
    return serially(_spread(work, jobs, stays))


def _spread[Job, Result](
    work: Callable[[Job], Iterable[Result]], jobs: Iterable[Job], stays: Callable[[Job], bool]
) -> Generator[Result]:
    began, cores, remaining = time.monotonic(), thread_count(), iter(jobs)
    if pool := cluster.get():
        many = isinstance(jobs, Sized) and sum(not stays(job) for job in jobs) >= _WORTH_SHARING
        yield from _on(pool, work, remaining, stays, pool.shared(work) if many else None)
        return
    for done, job in enumerate(remaining):
        spent = time.monotonic() - began
        left = len(jobs) - done if isinstance(jobs, Sized) else 2 * done
        long = done and spent > max(_TRIAL_SECONDS, _WORTH_PROCESSES * done / left)
        if long and min(cores, left) > 1 and not _is_worker():
            yield from _on(_Processes(cores), work, chain([job], remaining), stays)
            return
        yield from work(job)


def _is_worker() -> bool:
    """Ours, or one of the caller's `multiprocessing.Pool`, which may start no process."""
    from multiprocessing import current_process

    return _in_job.get() or current_process().daemon


def alongside[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """The same, for work that frees the lock: on threads, unless there is a `cluster`."""
    if pool := cluster.get():
        return _on(pool, partial(_single, work), jobs, lambda job: False)
    return in_waves(work, jobs, own_cores())


def own_cores() -> int:
    """Those that the caller may fill with threads. A job has one, since others run beside it."""
    return 1 if _in_job.get() else thread_count()


def ahead[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """As `alongside`, but the work goes on while the caller makes jobs and uses results."""
    if _in_job.get() or not (cluster.get() or thread_count() > 1):
        return map(work, jobs)
    pool = cluster.get() or _Threads(thread_count())
    return _on(pool, partial(_single, work), jobs, lambda job: False)


def _on[Job, Result](
    pool: Pool,
    work: Callable[[Job], Iterable[Result]],
    jobs: Iterable[Job],
    stays: Callable[[Job], bool],
    shared: Any = None,
) -> Iterator[Result]:
    running: deque[Callable[[], Iterable[Result]]] = deque()
    with pool.lent() as executor:
        for job in jobs:
            if stays(job):
                running.append(partial(work, job))
            else:
                future: Future[list[Result]] = executor.submit(_listed, shared or work, job)
                running.append(future.result)
            if len(running) > 2 * pool.size:
                yield from running.popleft()()
        while running:
            yield from running.popleft()()


def _listed[Job, Result](work: Callable[[Job], Iterable[Result]], job: Job) -> list[Result]:
    token = _in_job.set(True)
    try:
        with serial_blas():
            return list(work(job))
    finally:
        _in_job.reset(token)


def _single[Job, Result](work: Callable[[Job], Result], job: Job) -> list[Result]:
    return [work(job)]


class _Threads:
    def __init__(self, size: int) -> None:
        self.size = size

    @contextmanager
    def lent(self) -> Iterator[Executor]:
        executor = ThreadPoolExecutor(self.size, "kowairo")
        try:
            yield executor
        finally:
            executor.shutdown(cancel_futures=True)


class _Processes:
    """loky's processes, unlike the standard library's, do not run the user's script again."""

    _borrowers = 0  # loops that are under way, which share the processes

    def __init__(self, size: int) -> None:
        self.size = size

    @contextmanager
    def lent(self) -> Iterator[Executor]:
        from loky import BrokenProcessPool, get_reusable_executor

        # An idle worker may retire just as a job comes. loky starts another, and loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")
        executor: Any = get_reusable_executor(
            self.size,
            env=dict.fromkeys(_THREAD_LIMITS, "1"),
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is the caller's to handle
        )
        _Processes._borrowers += 1
        try:
            yield executor if sys.platform == "win32" else _Shielded(executor)
        except BrokenProcessPool:
            raise WorkerError("A worker process was killed, perhaps for want of memory.") from None
        except BaseException:
            if _Processes._borrowers == 1:
                executor.shutdown(wait=False, kill_workers=True)
            raise
        finally:
            _Processes._borrowers -= 1


class _Shielded(Executor):
    """A submission may start processes. They inherit a blocked Ctrl-C, since their initializer
    runs only after their imports."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, work: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.submit(work, *arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
