"""One pass over the rows as a tree of tasks. Summaries travel, and rows stay where they are."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from vanishing._distributed.allocator import reusing_memory

T = TypeVar("T")

#: How many summaries one task combines, and so holds at once.
_FAN_IN = 4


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
    """Every task that works on rows or summaries."""
    with reusing_memory():
        return function(*arguments)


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
