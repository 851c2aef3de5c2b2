"""Let a worker reuse its blocks' memory while it runs one of our tasks.

Dask starts workers with ``MALLOC_TRIM_THRESHOLD_`` set, so that freed memory goes straight back to
the system. With it, glibc maps every array above 128 kB afresh, and faulting those pages in takes
several times as long as the arithmetic on them. A fit of 3 million rows of 8 columns costs a worker
3.5 CPU seconds with this module, and 11 to 15 without it.
"""

import ctypes
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: Where glibc's own adjustment of the two thresholds ends, when it is not switched off.
_RELAXED = {_M_TRIM_THRESHOLD: 2**26, _M_MMAP_THRESHOLD: 2**25}
_DEFAULT_MMAP_THRESHOLD = 2**17

_lock = threading.Lock()
_n_tasks = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Relax the thresholds, and put the worker's own back when its last such task ends."""
    _count_task(+1)
    try:
        yield
    finally:
        _count_task(-1)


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
