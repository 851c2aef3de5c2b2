"""The sample of a table that a formula is fitted to, with its weights and its copies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import InputError
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._typing import Array, Floats, Indices

#: A formula that is given is fitted to this many values of a table, which is all of most tables.
_MOST_VALUES = 2**21
#: A table has replicates if its inputs have fewer distinct settings than this share of its rows.
_REPLICATED = 0.75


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
            counted = draw_with_head(unweighted, grouped=False, size=len(X)).sample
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
