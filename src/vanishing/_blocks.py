"""Rows seen one block at a time, so that memory does not grow with their number.

Fitting functions touch data through `Rows.reduce` alone. Whatever can run a reduction (an array,
a memory map, a file, a cluster) can therefore be fitted by the same code.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from vanishing._errors import InputError
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices, Matrix

T = TypeVar("T")

_BLOCK_VALUES = 2**17
_TALL_ROWS = 2048
#: Summaries are combined in groups of these sizes, level by level, so rounding errors stay small.
_FAN_INS = 16, 16, 16, 2**31


class Block(NamedTuple):
    """Consecutive rows as a dense float64 matrix, with each row's class or group, if any."""

    X: Floats
    labels: Array | None = None
    #: How many rows each one counts as. Only sampling heeds this.
    weights: Floats | None = None
    #: Whole numbers from 0, equal in rows that are held out together. Only sampling heeds this.
    groups: Array | None = None


#: Reads one piece of a table, in blocks of any length and any numeric type.
Part: TypeAlias = Callable[[], Iterable[Block]]


@dataclass(frozen=True)
class Reduction(Generic[T]):
    """One pass over parts, any of which may be empty. So each result is a list of one or none."""

    summarise: Callable[[Block], T]
    combine: Callable[[T, T], T]
    block_rows: int

    def of_parts(self, parts: Sequence[Part]) -> list[T]:
        results = map(self.of_part, track(parts, "Reading rows", len(parts)))
        return self._combined(chain.from_iterable(results))

    def of_part(self, part: Part) -> list[T]:
        pieces = (_cut(piece, self.block_rows) for piece in part() if piece.X.shape[0])
        return self._combined(map(self.summarise, chain.from_iterable(pieces)))

    def of_array(self, whole: Block) -> list[T]:
        total = -(-whole.X.shape[0] // self.block_rows)
        blocks = track(_cut(whole, self.block_rows), "Reading rows", total)
        return self._combined(map(self.summarise, blocks))

    def merged(self, *results: list[T]) -> list[T]:
        return self._combined(chain(*results))

    def _combined(self, summaries: Iterator[T]) -> list[T]:
        def in_groups(items: Iterator[T], size: int) -> Iterator[T]:
            for total in items:
                for item in islice(items, size - 1):
                    total = self.combine(total, item)
                yield total

        return list(reduce(in_groups, _FAN_INS, summaries))


@dataclass(eq=False)
class Rows:
    """A table of numbers that can be read through any number of times."""

    #: Makes one pass, over an array, over the parts of a file, or on a cluster.
    run: Callable[[Reduction[Any]], list[Any]]
    n_columns: int
    #: The type in which the values were stored. It tells how finely they are rounded.
    dtype: np.dtype[np.generic]
    #: The columns' names, where the source has them.
    names: Sequence[str] | None = None
    has_labels: bool = False

    def reduce(
        self, summarise: Callable[[Block], T], combine: Callable[[T, T], T], *, width: int = 0
    ) -> T:
        """Summarise every block, and combine the summaries into one.

        `summarise` must accept an empty block and leave its block unchanged. `combine` must be
        associative up to rounding, and is given the earlier rows first. `width` is the number of
        values per row that `summarise` works on; blocks are sized by it.
        """
        summaries = self.run(Reduction(summarise, combine, block_rows(max(width, self.n_columns))))
        if not summaries:
            raise InputError("X has no rows. Give at least one.")
        return summaries[0]

    def map(self, change: Callable[[Block], Block], keeps_labels: bool = True) -> "Rows":
        """These rows with `change` applied to each block. It may drop rows, but no columns."""

        def run(plain: Reduction[T]) -> list[T]:
            return self.run(replace(plain, summarise=lambda block: plain.summarise(change(block))))

        return Rows(run, self.n_columns, self.dtype, self.names, self.has_labels and keeps_labels)

    def labelled(self, label: object) -> "Rows":
        """The rows that carry `label`, without it."""
        return self.map(lambda block: Block(block.X[block.labels == label]), keeps_labels=False)


class ArrayRows(Rows):
    """The rows of an array, a memory map or a CSR matrix."""

    def __init__(
        self,
        X: Matrix,
        labels: Array | None = None,
        names: Sequence[str] | None = None,
        weights: Floats | None = None,
        groups: Array | None = None,
        dtype: np.dtype[np.generic] | None = None,
    ) -> None:
        self.X, self.labels, self.weights, self.groups = X, labels, weights, groups
        run = partial(Reduction.of_array, whole=Block(X, labels, weights, groups))
        super().__init__(run, X.shape[1], dtype or X.dtype, names, labels is not None)


def _cut(piece: Block, step: int) -> Iterator[Block]:
    for part in slices(piece.X.shape[0], step):
        X = np.asarray(dense(piece.X[part]), dtype=np.float64)
        yield Block(X, *(None if each is None else each[part] for each in piece[1:]))


def block_rows(width: int) -> int:
    """Rows per block of a pass: few enough for the cache, and enough to keep BLAS busy."""
    return max(_BLOCK_VALUES // max(width, 1), _TALL_ROWS)


def slices(length: int, step: int) -> Iterator[slice]:
    """Cut ``range(length)`` into pieces of `step`. An empty range gives one empty piece."""
    return (slice(start, min(start + step, length)) for start in range(0, max(length, 1), step))


def as_selector(indices: Indices) -> slice | Indices:
    """A slice if the indices are consecutive, since a slice reads without copying."""
    start = int(indices[:1].sum())
    is_run = np.array_equal(indices, start + np.arange(len(indices)))
    return slice(start, start + len(indices)) if is_run else indices


def dense(X: Matrix) -> Array:
    """`X` as an array, whether it is sparse or not."""
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def require_finite(X: Array, *, allow_gaps: bool = False) -> None:
    """Refuse infinity, and NaN unless it stands for a gap, naming the first column with one."""
    finite = ~np.isinf(X) if allow_gaps else np.isfinite(X)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        found = "NaN" if np.isnan(X[row, column]) else "infinity"
        raise InputError(
            f"Input X contains {found} in column {column + 1} (counted from 1). "
            "Drop those rows, or fill the gaps in."
        )


@dataclass(frozen=True)
class ColumnSummary:
    count: int
    low: Floats
    high: Floats
    mean: Floats
    std: Floats

    @classmethod
    def of(cls, rows: Rows) -> "ColumnSummary":
        """Summarise `rows` in one pass. No raw value is squared, so 1e200 and 1e-200 are safe."""
        return rows.reduce(cls.of_block, cls.merged)

    @property
    def magnitude(self) -> Floats:
        return np.maximum(np.abs(self.low), np.abs(self.high))

    @property
    def order(self) -> Indices:
        """The columns sorted by these statistics, for what must not depend on the user's order."""
        span = np.where(self.std > 0, self.high / 2 - self.low / 2, 1.0)
        shape = np.round([self.std / span, (self.mean / 2 - self.low / 2) / span], 8)
        return np.lexsort([*shape, self.high, self.low])

    @classmethod
    def of_block(cls, block: Block) -> "ColumnSummary":
        count, n_columns = block.X.shape
        if count == 0:
            return cls(0, *np.zeros((4, n_columns)))
        columns = np.array(block.X.T, order="C")
        low, high = columns.min(axis=1), columns.max(axis=1)
        if not np.isfinite([low, high]).all():
            require_finite(block.X)
        middle = low / 2 + high / 2
        reach = np.where(high > low, high / 2 - low / 2, 1.0)
        columns -= middle[:, None]
        columns /= reach[:, None]
        shift = columns.mean(axis=1)
        columns -= shift[:, None]
        variance = np.einsum("ij,ij->i", columns, columns) / count
        return cls(count, low, high, middle + reach * shift, reach * np.sqrt(variance))

    def merged(self, other: "ColumnSummary") -> "ColumnSummary":
        if self.count == 0 or other.count == 0:
            return self if other.count == 0 else other
        count = self.count + other.count
        mine, theirs = self.count / count, other.count / count
        step = other.mean - self.mean
        within = np.hypot(np.sqrt(mine) * self.std, np.sqrt(theirs) * other.std)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        std = np.hypot(within, np.sqrt(mine * theirs) * step)
        return ColumnSummary(count, low, high, self.mean + theirs * step, std)
