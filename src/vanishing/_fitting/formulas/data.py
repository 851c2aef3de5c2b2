"""The sample that formulas are fitted to, and the choice of columns in a wide or gappy table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import InputError
from vanishing._fitting.discovery.paths import MAX_POWER, proposals
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.noise import ROUNDING_VARIANCE
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import SEARCH_ROWS, ScaledTable
from vanishing._monomials import columns_of
from vanishing._typing import Array, Floats, Indices

#: A formula that is given is fitted to this many values of a table, which is all of most tables.
_MOST_VALUES = 2**21
#: A table has replicates if its inputs have fewer distinct settings than this share of its rows.
_REPLICATED = 0.75
#: A formula is sought in at most this many columns.
MAX_COLUMNS = 12
#: The outline of a formula is found on so many rows.
FEW_ROWS = 250
#: The relative error of a formula's own arithmetic, which works in logarithms.
_ARITHMETIC = 3e-14
#: Zero has no logarithm, so it stands as this share of its base's largest value.
_NEAR_ZERO = 1e-30


@dataclass(frozen=True, eq=False)
class Readings:
    """Rows in a random order, of shape (n_rows, n_columns). The last column is the target."""

    X: Floats
    #: The first rows of the source, in their own order.
    head: Floats
    dtype: np.dtype[np.generic]
    #: The user's column that each one is. The target comes after the last of the user's.
    sources: Indices
    target: str
    #: In inverse proportion to each row's variance. They average 1.
    weights: Floats
    #: How many equal rows each one stands for.
    copies: Indices
    #: Whether equal rows stand apart, each as a reading of its own.
    has_replicates: bool
    #: Whether the user gave weights, and whether the rows are only some of those given.
    is_weighted: bool
    is_partial: bool

    @classmethod
    def of(cls, rows: Rows, target: str, is_given: bool) -> "Readings":
        """Every column for a formula that `is_given`, and otherwise the inputs that vary.

        Among replicates, equal rows are readings that happen to agree. Elsewhere they are one
        reading that was copied, and only add to its weight.
        """
        size = max(_MOST_VALUES // rows.n_columns, 4096)
        drawn, head, _ = draw_with_head(rows, grouped=False, size=size if is_given else None)
        X, weights, counted = drawn.X, drawn.repeats, drawn
        if is_weighted := weights.dtype.kind == "f":
            unweighted = rows.map(lambda block: block._replace(weights=None))
            counted = draw_with_head(unweighted, grouped=False, size=len(X))[0]
        if (copies := counted.repeats).sum() < 2:
            raise InputError("A formula cannot be fitted to 1 sample. Give more rows.")
        is_partial = bool(counted.weights.sum() > copies.sum() + 0.5)
        copies = copies // np.gcd.reduce(copies)  # Repeating a whole table adds nothing.
        is_replicated = is_given or n_settings(X[:, :-1]) < _REPLICATED * len(X)
        if has_replicates := bool(is_replicated and len(X) < copies.sum() <= size):
            order = np.random.default_rng(0).permutation(np.repeat(range(len(X)), copies))
            X, weights, copies = X[order], (weights / copies)[order], np.ones_like(order)
        is_kept = is_given | (np.fmax.reduce(X) > np.fmin.reduce(X))
        sources = np.flatnonzero(np.append(is_kept[:-1], True))
        return cls(
            *(X[:, sources], head[:, sources], rows.dtype, sources, target),
            *(weights / weights.mean(), copies, has_replicates, is_weighted, is_partial),
        )

    @cached_property
    def table(self) -> ScaledTable:
        """In which far values are gaps."""
        return self.trusting(False)

    @cached_property
    def trusting_table(self) -> ScaledTable:
        has_far = (np.isnan(self.table.X.T) != np.isnan(self.X)).any()
        return self.trusting(True) if has_far else self.table

    def trusting(self, is_trusted: Array | bool) -> ScaledTable:
        """The table in which these rows keep their far values."""
        # A table describes only columns that vary, so a ramp stands in for any other.
        is_flat = ~(np.fmax.reduce(self.X) > np.fmin.reduce(self.X))
        sizes = np.nan_to_num(np.abs(np.fmax.reduce(self.X)))
        ramps = np.linspace(1, 2, len(self.X))[:, None] * np.where(sizes > 0, sizes, 1)
        table = ScaledTable.of(
            np.where(is_flat, ramps, self.X), self.head, self.dtype, SHARE, is_trusted
        )
        table.X[is_flat] = (self.X / table.unit).T[is_flat]
        table.ranks[is_flat] = table.step[is_flat] = 0
        return table


def n_settings(inputs: Floats) -> int:
    """The distinct rows, among which a gap is a value like any other."""
    return len(np.unique(np.fmin(inputs, np.inf), axis=0))


class Columns(NamedTuple):
    """Rows of shape (n_columns, n_rows), as a `Trace` reads them."""

    X: Floats
    logs: Floats
    #: For each column that has negative values, its signs.
    signs: dict[int, Floats]

    @classmethod
    def of(cls, X: Floats) -> "Columns":
        signs = {j: np.where(x < 0, -1.0, 1.0) for j, x in enumerate(X) if x.min(initial=0) < 0}
        return cls(X, np.log([magnitudes(x) for x in X]).reshape(X.shape), signs)


def magnitudes(values: Floats) -> Floats:
    sizes = np.abs(values)
    if not sizes.all():
        sizes[sizes == 0] = max(_NEAR_ZERO * np.nanmax(sizes), 1e-300)
    return sizes


@dataclass(frozen=True, eq=False)
class Data:
    """Rows of a table whose last column is the target, complete in it and in some `inputs`."""

    readings: Readings
    table: ScaledTable
    inputs: tuple[int, ...]
    rows: Indices
    #: The columns of the table that a formula sees as ``sign * (x - origin)``, with those two.
    shifts: dict[int, tuple[float, float]] = field(default_factory=dict)
    #: Whether rows may be outliers, and whether the noise is taken to be alike in all rows.
    is_robust: bool = True
    is_even: bool = False

    @classmethod
    def whole(cls, readings: Readings, used: Indices) -> "Data":
        """All inputs, and all rows that have the `used` ones, however far their values lie."""
        table = readings.trusting_table
        rows = np.flatnonzero(table.complete((*used.tolist(), -1)))
        return cls(readings, table, tuple(range(table.n_columns - 1)), rows)

    def with_all_rows(self) -> "Data":
        return replace(self, rows=np.flatnonzero(self.table.complete((*self.inputs, -1))))

    def in_columns(self, used: Indices) -> "Data":
        return replace(self, inputs=tuple(self.inputs[j] for j in used))

    def unshifted(self) -> "Data":
        return replace(self, shifts={}) if self.shifts else self

    def seen(self, X: Floats) -> Floats:
        """The inputs as a formula sees them, from rows of shape (n_rows, table.n_columns)."""
        signs, origins = np.reshape([self.shifts.get(j, (1, 0)) for j in self.inputs], (-1, 2)).T
        return np.ascontiguousarray((signs * (X[:, list(self.inputs)] - origins)).T)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def has_origin(self) -> bool:
        return any(origin for _, origin in self.shifts.values())

    @property
    def target(self) -> int:
        return self.table.n_columns - 1

    @cached_property
    def columns(self) -> Columns:
        """In the user's units, in which a coefficient may be 1."""
        return Columns.of(self.seen(self.readings.X[self.rows]))

    @property
    def unit(self) -> float:
        return float(self.table.unit[-1])

    @cached_property
    def y(self) -> Floats:
        return self.table.X[-1, self.rows] * self.unit

    @cached_property
    def weights(self) -> Floats:
        return self.readings.weights[self.rows]

    @cached_property
    def holds_counts(self) -> bool:
        """Whether the target may be a count of events, whose variance is its mean."""
        is_whole = self.y.min() >= 0 and not (self.y % 1).any()
        return bool(is_whole and self.y.max() > 1 and not self.readings.is_weighted)

    @cached_property
    def rounding(self) -> float:
        """The variance that the target's finest recorded digit leaves."""
        return float(self.table.step[-1, self.rows].min()) ** 2 * ROUNDING_VARIANCE

    @cached_property
    def floor(self) -> Floats:
        return self.floor_at(self.table.X[-1, self.rows])

    def floor_at(self, targets: Floats) -> Floats:
        """The least variance that floats can show. All variances are in squared `unit`s."""
        sizes, precision = np.abs(targets), max(self.table.precision[-1] / 4, _ARITHMETIC)
        return (precision * (sizes + np.median(sizes))) ** 2 + 1e-100


def search_data(readings: Readings) -> Data:
    """All inputs if they are few and complete. Otherwise the likeliest that leave enough rows."""
    table, target = readings.table, len(readings.sources) - 1
    chosen = list(range(target))

    def n_complete(columns: list[int]) -> int:
        return int(table.complete((*columns, target)).sum())

    if target > MAX_COLUMNS or n_complete(chosen) < 0.9 * n_complete([]):
        found = proposals(table, target, (*chosen, target), 2 * MAX_POWER)
        best = max(found, key=lambda law: law.sharpness - len(law.form.columns) / 4, default=None)
        chosen = [j for j in columns_of(best.form.monomials) if j != target] if best else []
        enough = min(n_complete(chosen) / 3, SEARCH_ROWS)
        for column in by_relevance(table):
            has_room = len(chosen) < MAX_COLUMNS and column not in chosen
            if has_room and n_complete([*chosen, column]) >= enough:
                chosen.append(column)
    inputs = tuple(sorted(chosen))
    complete = np.flatnonzero(table.complete((*inputs, target)))
    rows = complete if readings.has_replicates else table.patch((*inputs, target)).rows
    # A few values that are zero or negative rule out many formulas, so the search must see them.
    X = table.X[list(inputs)][:, complete]
    edges = [
        complete[np.argmin(x)] for x in (*X, *np.abs(X)) if len(rows) > FEW_ROWS and x.min() <= 0
    ]
    rows = np.array(list(dict.fromkeys([*edges, *rows[:SEARCH_ROWS]])), np.intp)
    return Data(readings, table, inputs, rows[:SEARCH_ROWS])


def by_relevance(table: ScaledTable) -> list[int]:
    """The inputs, by how much each one's rank tells of the target's rank or of its size."""
    rows = np.flatnonzero(table.complete((table.n_columns - 1,)))[: 2 * SEARCH_ROWS]
    ranks = np.where(np.isnan(table.X[:, rows]), np.nan, table.ranks[:, rows])
    ones = np.ones(len(rows))
    saved = (
        np.prod(gains(ranks[-1] ** power, ones[None], np.cos(k * np.arccos(ranks[:-1])), ones), 0)
        for power in (1, 2)
        for k in (1, 2, 3)
    )
    return np.argsort(-sum(saved), kind="stable").tolist()
