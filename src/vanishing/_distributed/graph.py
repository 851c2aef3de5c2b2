"""One pass over the rows as a tree of tasks. Summaries travel, and rows stay where they are."""

import ctypes
import platform
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: How many summaries one task combines, and so holds at once.
_FAN_IN = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: Where glibc's own adjustment of the two thresholds ends, when it is not switched off.
_RELAXED = {_M_TRIM_THRESHOLD: 2**26, _M_MMAP_THRESHOLD: 2**25}
_DEFAULT_MMAP_THRESHOLD = 2**17

_lock = threading.Lock()
_n_tasks = 0


def reduction_tree(
    summarise: Callable[..., T], merge: Callable[..., T], sources: Iterable[tuple[Any, ...]]
) -> tuple[list[Any], Any]:
    """The delayed ``summarise(*source)`` of each source, and the delayed merger of them all.

    The tree's shape is fixed, so the result does not depend on which task ends first, nor on which
    are run again after a worker dies.
    """
    from dask import delayed

    summarise, merge = constant(summarise), constant(merge)
    level = leaves = [delayed(call)(summarise, *source) for source in sources]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [delayed(call)(merge, *group) for group in groups]
    return leaves, level[0] if level else constant([])


def call(function: Callable[..., T], *arguments: Any) -> T:
    """Every task that works on rows or summaries. While any runs, the worker reuses its memory.

    Dask starts workers with ``MALLOC_TRIM_THRESHOLD_`` set. With it, glibc maps every array above
    128 kB afresh, and faulting those pages in makes a fit three or four times as slow.
    """
    _count_task(+1)
    try:
        return function(*arguments)
    finally:
        _count_task(-1)


def constant(value: object) -> Any:
    """`value` as one node of a graph, which Dask neither looks into nor sends twice to a worker."""
    from dask import delayed

    return delayed(value, traverse=False, pure=False)


@contextmanager
def sending_models() -> Iterator[None]:
    """Keep Dask from taking a model of some megabytes for data put into the graph by mistake."""
    # Not by dask.config.set, whose end would drop the defaults of a module imported meanwhile.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _count_task(change: int) -> None:
    global _n_tasks
    if own := _workers_thresholds():
        with _lock:
            _n_tasks += change
            for option, value in (_RELAXED if _n_tasks else own).items():
                ctypes.CDLL(None).mallopt(option, value)


@cache
def _workers_thresholds() -> dict[int, int]:
    """The thresholds that this process started with, if they are of the slow kind."""
    found: dict[bytes, bytes] = {}
    # Not os.environ: Dask also sets the variable in the parent, too late for it to count there.
    with suppress(OSError):
        start = b"\0" + Path("/proc/self/environ").read_bytes()
        found = dict(re.findall(rb"\0MALLOC_(TRIM|MMAP)_THRESHOLD_=(\d+)", start))
    if list(found) != [b"TRIM"] or platform.libc_ver()[0] != "glibc":
        return {}
    return {_M_TRIM_THRESHOLD: int(found[b"TRIM"]), _M_MMAP_THRESHOLD: _DEFAULT_MMAP_THRESHOLD}
