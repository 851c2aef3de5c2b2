"""Share blocks of rows out among threads.

BLAS threads only the matrix products, and small ones poorly. Giving each core whole blocks also
runs the casts, products and absolute values in parallel, each in its own cache.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from vanishing._blocks import slices
from vanishing._typing import Array, Matrix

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


def in_threads(function: Callable[[Matrix], Array], X: Matrix, step: int, n_first: int) -> Array:
    """`function` of each `step` rows, on as many threads as BLAS may use.

    A trial on the first few rows tells the result's type, and prepares what the threads will need.
    """
    if X.shape[0] <= step:
        return np.ascontiguousarray(function(X))
    example = function(X[:n_first])
    result = np.empty((X.shape[0], *example.shape[1:]), example.dtype)

    def work(part: slice) -> None:
        result[part] = function(X[part])

    with borrowed_blas_threads() as n_threads, ThreadPoolExecutor(n_threads) as pool:
        list((pool.map if n_threads > 1 else map)(work, slices(X.shape[0], step)))
    return result
