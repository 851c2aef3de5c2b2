"""Share blocks of rows out among threads.

BLAS threads only the matrix products, and small ones poorly. Giving each core whole blocks also
runs the casts, products and absolute values in parallel, each in its own cache.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_blas_lock = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def borrowed_blas_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it had, for the caller to use instead.

    The limit is process-wide, so one caller holds it at a time. Others are given one thread.
    """
    if not _blas_lock.acquire(blocking=False):
        yield 1
        return
    try:
        n_threads = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield n_threads
    finally:
        _blas_lock.release()


def share_out(tasks: Iterable[T], new_worker: Callable[[], Callable[[T], None]]) -> None:
    """Do each task once, on as many threads as BLAS may use. Each thread makes its own worker."""
    remaining = iter(list(tasks))

    def drain() -> None:
        work = new_worker()
        try:
            for task in remaining:
                work(task)
        finally:
            for _ in remaining:  # After an error or Ctrl-C, leave the other threads nothing to do.
                pass

    with borrowed_blas_threads() as n_threads, ThreadPoolExecutor(n_threads) as pool:
        helpers = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for helper in helpers:
            helper.result()
