"""The rows that formulas are fitted to, and the choice of columns in a wide or gappy table."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery.paths import MAX_POWER, proposals
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.table import SEARCH_ROWS, ScaledTable
from vanishing._fitting.formulas.readings import Readings
from vanishing._model.trace import Columns
from vanishing._monomials import columns_of
from vanishing._typing import Floats, Indices

#: A formula is sought in at most this many columns.
MAX_COLUMNS = 12
#: The outline of a formula is found on so many rows.
FEW_ROWS = 250
#: The relative error of a formula's own arithmetic, which works in logarithms.
_ARITHMETIC = 3e-14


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
    def chance(self) -> Floats:
        """The variance of each target without a formula. All variances are in squared `unit`s."""
        return self.table.spread[-1, self.rows] ** 2

    @cached_property
    def floor(self) -> Floats:
        return self.floor_at(self.table.X[-1, self.rows])

    def floor_at(self, targets: Floats) -> Floats:
        """The least variance that floats can show."""
        sizes, precision = np.abs(targets), max(self.table.precision[-1] / 4, _ARITHMETIC)
        return (precision * (sizes + np.median(sizes))) ** 2 + 1e-100


def search_data(readings: Readings, table: ScaledTable) -> Data:
    """All inputs if they are few and complete. Otherwise the likeliest that leave enough rows."""
    target = table.n_columns - 1
    chosen = list(range(target))

    def n_complete(columns: list[int]) -> int:
        return int(table.complete((*columns, target)).sum())

    if target > MAX_COLUMNS or n_complete(chosen) < 0.9 * n_complete([]):
        found = proposals(table, target, (*chosen, target), 2 * MAX_POWER)
        best = max(
            found, key=lambda each: each.sharpness - len(each.form.columns) / 4, default=None
        )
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
