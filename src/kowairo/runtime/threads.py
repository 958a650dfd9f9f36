"""The threads that kowairo works on."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from itertools import batched
from threading import Lock
from typing import Any

import numpy  # noqa: F401  (loads the BLAS library whose thread limit is followed)
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(os.process_cpu_count(), thread_name_prefix="kowairo")


class _Limit:
    """How many `serial_blas` blocks are open, and what the first of them changed."""

    lock = Lock()
    depth = 0
    threads = 1
    limiter: Any = None


def thread_count() -> int:
    """As many threads as BLAS may use, so `OMP_NUM_THREADS` and threadpoolctl limit us too."""
    if _Limit.depth:
        return _Limit.threads
    limits = [library.num_threads for library in _blas().lib_controllers]
    return min(limits, default=os.process_cpu_count() or 1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread: its own threads would spin on the cores that ours need.

    The limit is the whole process's, so never yield within it: see `serially`.
    """
    with _Limit.lock:
        if not _Limit.depth:
            _Limit.threads = thread_count()
            _Limit.limiter = _blas().limit(limits=1)
        _Limit.depth += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.depth -= 1
            if not _Limit.depth:
                _Limit.limiter.restore_original_limits()


def serially[Item](items: Generator[Item]) -> Iterator[Item]:
    """Each is made under `serial_blas`. Between them, the caller's BLAS has its threads."""
    with closing(items):
        while True:
            with serial_blas():
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item


def in_waves[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Map `work` over items of equal cost, `threads` at a time, the caller's being one of them."""
    for wave in batched(items, threads, strict=False):
        others = [_pool(os.getpid()).submit(work, item) for item in wave[1:]]
        yield work(wave[0])
        for other in others:
            yield other.result()
