"""The formula of one column, with the errors of its constants, its noise and its rivals."""

from dataclasses import dataclass

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._errors import warn
from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.formula import Formula
from vanishing._model.law import Verdict
from vanishing._model.trace import Columns, Trace
from vanishing._typing import Floats, Indices, Matrix

_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Estimate:
    """A formula in some of a table's columns, with fitted constants."""

    columns: Indices
    formula: Formula
    #: The constants' error is ``spread @ u``, for a standard normal u.
    spread: Floats
    held_out_error: float

    def __post_init__(self) -> None:
        check_indices("columns", self.columns)
        self.formula.check(len(self.columns))
        check_floats("spread", self.spread, (self.formula.n_constants,) * 2)
        require(0 <= self.held_out_error < np.inf, "a formula's error is impossible")

    @property
    def standard_errors(self) -> Floats:
        return np.hypot.reduce(self.spread, axis=1, initial=0)

    def errors_at(self, own: Floats) -> Floats:
        """The standard error of its value, at rows of shape (len(columns), n_rows)."""
        errors = np.empty(own.shape[1])
        with np.errstate(all="ignore"):
            for part in slices(len(errors), _ROWS_AT_ONCE):
                trace = Trace(self.formula, Columns.of(own[:, part]))
                changes = self.spread.T @ np.nan_to_num(trace.jacobian(self.formula.is_free))
                errors[part] = np.hypot.reduce(changes, initial=0)
        return errors


@dataclass(frozen=True, eq=False)
class Regression:
    n_columns: int
    #: The name of the column that it gives.
    target: str
    #: The best formula of each length, the shortest first, and the place of the one that it uses.
    candidates: tuple[Estimate, ...]
    choice: int
    verdict: Verdict
    #: Of the rows that are complete in its columns, the share that keep it, and their RMS error.
    share: float
    rms_error: float
    #: A row where the formula gives f has the noise ``hypot(absolute, relative * f)``.
    absolute: float
    relative: float

    def __post_init__(self) -> None:
        require(0 <= self.choice < len(self.candidates), "it has no formula")
        for each in self.candidates:
            check_indices("columns", each.columns, below=self.n_columns)
        sizes = np.array([self.share, self.rms_error, self.absolute, self.relative], float)
        require(np.isfinite(sizes).all() and sizes.min() >= 0, "its noise is impossible")
        require(self.share <= 1, "its share of the rows is impossible")

    @property
    def best(self) -> Estimate:
        return self.candidates[self.choice]

    def values(self, X: Matrix) -> Floats:
        """NaN for a row with a gap, and with a warning for one outside the formula's domain."""
        own = self._own(X)
        values, has_gap = self.best.formula.values(own), np.isnan(own).any(axis=0)
        if not (is_defined := np.isfinite(values) | has_gap).all():
            warn(
                "Some rows are outside the formula's domain, as where it would divide by zero or "
                "take the root of a negative number. Their predictions are NaN."
            )
        return np.where(is_defined & ~has_gap, values, np.nan)

    def bands(self, X: Matrix) -> Floats:
        """For each row its value, that value's standard error, and the deviation of a new row."""
        values = self.values(X)
        errors, is_defined = values.copy(), ~np.isnan(values)
        errors[is_defined] = self.best.errors_at(self._own(X)[:, is_defined])
        return np.column_stack([values, errors, np.hypot(errors, self.noise(values))])

    def noise(self, values: Floats) -> Floats:
        """Of a row of average weight, where the formula gives these values."""
        return np.hypot(self.absolute, self.relative * values)

    def _own(self, X: Matrix) -> Floats:
        own = np.asarray(dense(X[:, self.best.columns]), np.float64)
        require_finite(own, allow_gaps=True)
        return own.T
