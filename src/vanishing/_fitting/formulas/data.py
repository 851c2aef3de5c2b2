"""The rows that formulas are fitted to, and the choice of columns in a wide or gappy table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery.paths import MAX_POWER, proposals
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.table import SEARCH_ROWS, Table
from vanishing._model.trace import Columns
from vanishing._typing import Floats, Indices

#: A formula is sought in at most this many columns.
MAX_COLUMNS = 12
#: The relative error of a formula's own arithmetic, which works in logarithms.
_ARITHMETIC = 3e-14


@dataclass(frozen=True, eq=False)
class Data:
    """Rows of a table whose last column is the target, complete in it and in some `inputs`."""

    table: Table
    inputs: tuple[int, ...]
    rows: Indices
    #: For every row of the table, in inverse proportion to its variance. They average 1.
    all_weights: Floats

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def target(self) -> int:
        return self.table.n_columns - 1

    @cached_property
    def columns(self) -> Columns:
        """In the user's units, in which a coefficient may be 1."""
        inputs = list(self.inputs)
        return Columns.of(self.table.X[inputs][:, self.rows] * self.table.unit[inputs, None])

    @property
    def unit(self) -> float:
        return float(self.table.unit[-1])

    @cached_property
    def y(self) -> Floats:
        return self.table.X[-1, self.rows] * self.unit

    @cached_property
    def weights(self) -> Floats:
        return self.all_weights[self.rows]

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


def search_data(table: Table, weights: Floats) -> Data:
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
        chosen = [j for j in best.form.columns if j != target] if best else []
        enough = min(n_complete(chosen) / 3, SEARCH_ROWS)
        for column in _by_relevance(table):
            has_room = len(chosen) < MAX_COLUMNS and column not in chosen
            if has_room and n_complete([*chosen, column]) >= enough:
                chosen.append(column)
    inputs = tuple(sorted(chosen))
    return Data(table, inputs, table.patch((*inputs, target)).rows, weights)


def _by_relevance(table: Table) -> list[int]:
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
