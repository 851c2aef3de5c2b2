"""The sample that laws are sought in, with what its columns say of themselves.

Arrays have shape (n_columns, n_rows), and each column is divided by a power of two near its spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vanishing._digits import precise
from vanishing._fitting.frame import precision_of
from vanishing._linalg import EPS
from vanishing._typing import Array, Floats, Indices

#: Laws are chosen on this many rows. Their coefficients then come from the whole sample.
SEARCH_ROWS = 1000
#: The length of the interval that has the entropy of a standard normal variable.
_NORMAL_WIDTH = 4.13
#: A column's local spread is measured over this share of the rows to either side.
_WINDOW = 0.125
#: A value that fills this share of a column, such as zero, is no surprise however exact it is.
_COMMON = 0.2
#: Clumps are thinned on a grid with this many cells along each column.
_CELLS = 24
_DIGIT_ROWS = 200
#: The relative rounding error of a float32, and the digits that it takes to write one.
SINGLE, SINGLE_DIGITS = float(np.finfo(np.float32).eps), 9


def block(columns: Sequence[int], rows: Indices) -> tuple[Indices, Indices]:
    """The index of some rows of some columns, in any of a table's arrays."""
    return np.array(columns)[:, None], rows


class Patch(NamedTuple):
    """Some rows of some columns."""

    rows: Indices
    X: Floats
    spread: Floats
    step: Floats
    #: Of shape (n_columns, 1).
    precision: Floats

    def at(self, places: Indices) -> "Patch":
        X, spread, step = (each[:, places] for each in (self.X, self.spread, self.step))
        return Patch(self.rows[places], X, spread, step, self.precision)


@dataclass(frozen=True, eq=False)
class ScaledTable:
    """Distinct rows in a random order."""

    #: NaN for gaps, and also for fill values, and others that lie as far from all the rest.
    X: Floats
    #: What each column was divided by.
    unit: Floats
    #: The spread of the column about each value: small where values are dense, large in a tail.
    spread: Floats
    #: One in the last recorded digit of each value.
    step: Floats
    #: Each value's rank, from -1 to 1, and 0 for a gap.
    ranks: Floats
    cells: Array
    #: Equal for equal values.
    codes: Array
    #: Whether a column holds a few evenly spaced values, as one that is set and not measured does.
    is_setting: Array
    #: The first rows of the source, in their own order.
    head: Floats
    #: The relative rounding error of the type in which each column was stored.
    precision: Floats
    #: The least share of the rows that must keep a law.
    share: float
    #: If given, each row's group. A polynomial then need only be constant within each.
    groups: Indices | None = None
    _patches: dict[tuple[tuple[int, ...], int], Patch] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        X: Floats,
        head: Floats,
        dtype: np.dtype[np.generic],
        share: float,
        is_trusted: Array | bool = False,
    ) -> "ScaledTable":
        """From a sample of shape (n_rows, n_columns), none of whose columns is constant.

        A value that `is_trusted`, which broadcasts to ``X.T``, is kept however far it lies.
        """
        columns = map(_described, X.T, np.broadcast_to(is_trusted, X.T.shape))
        described = map(np.array, zip(*columns, strict=True))
        tame, unit, spread, step, ranks, cells, codes, is_setting, own = described
        with np.errstate(over="ignore"):
            # A table's type may be that of only some columns, and the others then do not fit it.
            stored = X.astype(dtype) if dtype.kind == "f" else X
            fits = np.sum(np.abs(stored - X) > 0, axis=0) == 0
            precision = np.maximum(np.where(fits, precision_of(dtype), EPS), own)
            head = np.clip(head / unit, -1e20, 1e20).T
        return cls(
            tame, unit, spread, step, ranks, cells, codes, is_setting, head, precision, share
        )

    @property
    def n_columns(self) -> int:
        return len(self.X)

    @cached_property
    def middle(self) -> Floats:
        """A typical value of each column."""
        return np.array([np.median(each[~np.isnan(each)][:SEARCH_ROWS]) for each in self.X])

    @cached_property
    def extent(self) -> Floats:
        """The RMS distance of each column from its middle."""
        return np.sqrt(np.nanmean((self.X - self.middle[:, None]) ** 2, axis=1))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return np.nanmin(self.X, axis=1), np.nanmax(self.X, axis=1)

    @cached_property
    def n_levels(self) -> Array:
        """The number of distinct values in each column."""
        return self.codes.max(axis=1) + 1

    @cached_property
    def is_one_signed(self) -> Array:
        """Whether each column keeps to one side of zero, but for noise. It is then no factor."""
        positive, negative = np.sum(self.X > 0, axis=1), np.sum(self.X < 0, axis=1)
        return np.minimum(positive, negative) <= 0.15 * (positive + negative)

    @cached_property
    def is_serial(self) -> Array:
        """Whether each column changes little from one row to the next, as in a log."""
        steps = np.abs(np.diff(self.head[:, : 2 * SEARCH_ROWS]))
        return np.sum(steps < self.extent[:, None] / 4, axis=1) > 0.8 * np.sum(steps >= 0, axis=1)

    @cached_property
    def with_logs(self) -> "ScaledTable":
        """With the values and digits of the logarithm of each column j's size, as column ~j."""
        sizes = np.where(self.X != 0, np.abs(self.X), np.nan)[::-1]
        return replace(
            self,
            X=np.vstack([self.X, np.log(sizes) + np.log(self.unit[::-1, None])]),
            unit=np.append(self.unit, np.ones(self.n_columns)),
            step=np.vstack([self.step, self.step[::-1] / sizes]),
        )

    def complete(self, columns: tuple[int, ...]) -> Array:
        """Whether each row has a usable value in all these columns."""
        return np.isnan(self.X[list(columns)]).sum(axis=0) == 0

    def distinct(self, columns: tuple[int, ...], rows: Indices) -> Indices:
        """The places among `rows` of those that differ in these columns from all before them."""
        return np.sort(np.unique(_keys(self.codes[block(columns, rows)]), return_index=True)[1])

    def at(self, columns: tuple[int, ...], rows: Indices) -> Patch:
        X, spread, step = (each[block(columns, rows)] for each in (self.X, self.spread, self.step))
        return Patch(rows, X, spread, step, self.precision[list(columns), None])

    def patch(self, columns: tuple[int, ...], size: int = SEARCH_ROWS) -> Patch:
        """Up to `size` rows that are complete and distinct in these columns, clumps thinned out."""
        if (columns, size) not in self._patches:
            rows = np.flatnonzero(self.complete(columns))[: 4 * size]
            rows = rows[self.distinct(columns, rows)]
            kept = _thinned(_keys(self.cells[block(columns, rows)]))
            self._patches[columns, size] = self.at(columns, rows[kept][:size])
        return self._patches[columns, size]


def _keys(codes: Array) -> Array:
    """One number for each row, which is equal for rows with equal codes."""
    return np.frombuffer(np.random.default_rng(0).bytes(8 * len(codes)), np.uint64) @ codes


def _thinned(cells: Array) -> Array:
    """Which rows to keep, so that no cell holds a large part of them and many times the average."""
    order = np.argsort(cells, kind="stable")
    _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    turns = np.empty(len(cells), np.intp)
    turns[order] = np.arange(len(cells)) - np.repeat(firsts, counts)
    most = float(len(cells))
    for _ in range(4):
        most = np.minimum(counts, most).sum() * max(8 / max(len(counts), 1), 1 / _CELLS)
    return turns < most


def _described(
    column: Floats, is_trusted: Array
) -> tuple[Floats, float, Floats, Floats, Floats, Array, Array, bool, float]:
    """One column's part of each of a `ScaledTable`'s arrays."""
    low, high = _body(np.unique(column[~np.isnan(column)]))
    present = (low <= column) & (column <= high) | is_trusted & ~np.isnan(column)
    values, codes, counts = np.unique(column[present], return_inverse=True, return_counts=True)
    steps, precision = recorded_digits(values, column[present][:_DIGIT_ROWS])
    unit = 2.0 ** np.floor(np.log2(np.ptp(values[[len(values) // 8, ~(len(values) // 8)]] / 2)))
    values, steps = values / unit, steps / unit

    # The two widest gaps are capped, so that clusters and far values do not inflate the spread.
    gaps = np.diff(values)
    widest = 3 * np.sort(gaps)[-3:][0]
    places = np.concatenate([[0], np.cumsum(np.minimum(gaps, widest))])
    shares = counts / counts.sum()
    ranks = np.cumsum(shares) - shares / 2
    window = np.maximum(np.minimum(0.6 * np.minimum(ranks, 1 - ranks), _WINDOW), 3 / counts.sum())
    below, above = np.maximum(ranks - window, ranks[0]), np.minimum(ranks + window, ranks[-1])
    spreads = np.interp(above, ranks, places) - np.interp(below, ranks, places)
    spreads /= (above - below) * _NORMAL_WIDTH
    is_common = (shares > _COMMON) & (counts > 2)
    spreads = np.where(is_common, np.minimum(spreads, steps / (shares * _NORMAL_WIDTH)), spreads)
    first, last = places[[len(places) // 100, ~(len(places) // 100)]]
    cells = np.clip((places - first) / (last - first) * _CELLS, -1, _CELLS) + 1

    def by_row(by_value: Array, gap: float) -> Array:
        result = np.full(len(column), gap, by_value.dtype)
        result[present] = by_value[codes]
        return result

    multiples = gaps / gaps.min()
    is_even = np.abs(multiples - multiples.round()).max() < 1e-3
    is_setting = is_even and multiples.sum() < 100
    if is_even and not is_setting:  # A change of unit hides the last digit, but not the spacing.
        steps = np.maximum(steps, gaps.min())
    return (
        by_row(values, np.nan),
        float(unit),
        by_row(spreads, np.nan),
        by_row(steps, np.nan),
        by_row(2 * ranks - 1, 0),
        by_row(cells.astype(np.uint64), 0),
        by_row(np.arange(len(values), dtype=np.uint64), 0),
        bool(is_setting),
        precision,
    )


def _body(values: Floats) -> tuple[float, float]:
    """The range of the sorted distinct values, without any that a gulf parts from the majority."""
    low, high = len(values) // 5, len(values) - 1 - len(values) // 5
    if len(values) < 8:
        return values[0], values[-1]
    halves = values / 2
    gaps = np.diff(halves) / 5
    above = np.flatnonzero(gaps[high:] > halves[high:-1] - halves[low])
    below = np.flatnonzero(gaps[:low] > halves[high] - halves[1 : low + 1])
    return values[below.max(initial=-1) + 1], values[high + above[0] if len(above) else -1]


def recorded_digits(values: Floats, examples: Floats) -> tuple[Floats, float]:
    """One in the last digit of each value, and the precision of the type that they once had.

    A value is taken to be rounded as finely as most `examples` are, unless it shows otherwise.
    """
    examples = np.append(examples, values[np.argsort(np.abs(values))[-_DIGIT_ROWS // 10 :]])
    examples = examples[examples != 0]
    digits, places = _written(examples)
    with np.errstate(all="ignore"):
        single = examples.astype(np.float32)
        is_same = np.abs(single - examples) <= 10.0 ** (digits + places - digits.max() + 2)
        was_single = digits.max() > SINGLE_DIGITS + 2 and is_same.all()
        if was_single:
            digits, places = _written(single.astype(str).astype(float))
        first = np.floor(np.log10(np.abs(values))) + 1
        tenth = len(places) // 10
        finest = 10.0 ** np.maximum(first - digits.max(), places.min())
        in_largest = digits[digits + places >= np.sort(digits + places)[~tenth]].max()
        usual = 10.0 ** np.maximum(first - in_largest, np.sort(places)[tenth])
        is_usual = np.abs(values - usual * np.round(values / usual)) < finest / 2
    return np.where(is_usual, usual, finest), SINGLE if was_single else EPS


def _written(values: Floats) -> Array:
    """The number of digits in each value, and the place of its last."""
    numbers = [Decimal(f"{each:.14e}") for each in values.tolist()]
    parts = (each.normalize(precise(0)).as_tuple() for each in numbers)
    return np.transpose([(len(each.digits), int(each.exponent)) for each in parts])
