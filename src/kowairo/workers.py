"""Jobs on other processes, for work that holds Python's lock too much to gain from threads."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future
from itertools import chain
from typing import TypeVar

from kowairo.threads import serial_blas, thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")

_TRIAL_SECONDS = 0.3
_WORTH_PROCESSES = 3.0  # seconds of work left; starting them takes about one
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def spread(
    work: Callable[[Job], Iterable[Result]],
    jobs: Iterable[Job],
    *,
    stays: Callable[[Job], bool] = lambda job: False,
) -> Iterator[Result]:
    """The results of all the jobs, in order.

    Work starts here, and moves to one process a core once it shows itself long enough. A job
    that `stays` is always done here, where its results need not all be held at once.
    """
    began, cores, remaining = time.monotonic(), thread_count(), iter(jobs)
    with serial_blas():
        for done, job in enumerate(remaining):
            spent, left = (
                time.monotonic() - began,
                len(jobs) - done if isinstance(jobs, Sized) else 2 * done,
            )
            if (
                min(cores, left) > 1
                and done
                and spent > max(_TRIAL_SECONDS, _WORTH_PROCESSES * done / left)
            ):
                yield from _on(_processes(cores), 2 * cores, work, chain([job], remaining), stays)
                return
            yield from work(job)


def _on(
    executor: Executor,
    ahead: int,
    work: Callable[[Job], Iterable[Result]],
    jobs: Iterable[Job],
    stays: Callable[[Job], bool],
) -> Iterator[Result]:
    running: deque[tuple[Job, Future[list[Result]] | None]] = deque()

    folder = os.getcwd()  # noqa: PTH109

    def oldest() -> Iterable[Result]:
        job, future = running.popleft()
        return work(job) if future is None else future.result()

    try:
        for job in jobs:
            running.append(
                (job, None if stays(job) else executor.submit(_listed, folder, work, job))
            )
            if len(running) > ahead:
                yield from oldest()
        while running:
            yield from oldest()
    finally:
        if running:
            executor.shutdown(wait=False, kill_workers=True)  # type: ignore[call-arg]


def _listed(folder: str, work: Callable[[Job], Iterable[Result]], job: Job) -> list[Result]:
    os.chdir(folder)  # a process outlives its job, and the caller may have moved since
    return list(work(job))


def _processes(count: int) -> Executor:
    """loky's processes, unlike the standard library's, do not run the user's script again."""
    from loky import get_reusable_executor

    return get_reusable_executor(
        count,
        env=dict.fromkeys(_THREAD_LIMITS, "1"),
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is the caller's to handle
    )
