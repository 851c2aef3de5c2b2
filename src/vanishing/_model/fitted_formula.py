"""The formula of one column, with the errors of its constants, its noise and its rivals."""

from dataclasses import dataclass

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._errors import warn
from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.formula import Formula, NamedFormula
from vanishing._model.law import Verdict
from vanishing._typing import Array, Floats, Indices, Matrix

AnyFormula = Formula | NamedFormula
#: The half-width of a 95% band, in standard deviations.
BAND = 1.96
_ROWS_AT_ONCE = 2**14


def jacobian(formula: AnyFormula, X: Floats) -> Floats:
    """The derivative by each constant, at rows of shape (n_columns, n_rows)."""
    found = np.zeros((formula.n_constants, X.shape[1]))
    for index, slope in formula.tree.linearised("constant", X, formula.constants)[1].items():
        found[index] = slope
    return found


@dataclass(frozen=True, eq=False)
class Estimate:
    """A formula in some of a table's columns, with fitted constants."""

    columns: Indices
    formula: AnyFormula
    #: The constants' error is ``spread @ u``, for a standard normal u.
    spread: Floats
    held_out_error: float

    def __post_init__(self) -> None:
        check_indices("columns", self.columns)
        self.formula.check(len(self.columns))
        check_floats("spread", self.spread, (self.formula.n_constants,) * 2)
        require(0 <= self.held_out_error < np.inf, "a formula's error is impossible")

    def values(self, X: Floats) -> Floats:
        """At rows of the table."""
        return self.formula.values(X.T[self.columns])

    def errors(self, X: Floats) -> Floats:
        """The standard errors of those values."""
        errors = np.empty(len(X))
        with np.errstate(all="ignore"):
            for part in slices(len(X), _ROWS_AT_ONCE):
                changes = self.spread.T @ jacobian(self.formula, X[part].T[self.columns])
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
    #: Where the formula gives f, a row has the variance absolute^2 + counting f + (relative f)^2.
    absolute: float
    relative: float
    counting: float = 0.0
    #: Student's 95% quantile over the normal one, for the rows that measured the noise.
    student: float = 1.0
    #: Other forms that fit as well, and part from it between or beyond the rows.
    rivals: tuple[Estimate, ...] = ()
    #: What a reader of the formula must know, in whole sentences.
    remarks: tuple[str, ...] = ()
    #: A standard form as the search wrote it, in terms that give the keys of its constants.
    twin: Estimate | None = None

    def __post_init__(self) -> None:
        require(0 <= self.choice < len(self.candidates), "it has no formula")
        for each in filter(None, [*self.candidates, *self.rivals, self.twin]):
            check_indices("columns", each.columns, below=self.n_columns)
        noise = self.absolute, self.relative, self.counting, self.student
        sizes = np.array([self.share, self.rms_error, *noise], float)
        require(np.isfinite(sizes).all() and sizes.min() >= 0, "its noise is impossible")
        require(self.share <= 1, "its share of the rows is impossible")

    @property
    def best(self) -> Estimate:
        return self.candidates[self.choice]

    def values(self, X: Matrix) -> Floats:
        """NaN for a row with a gap, and with a warning for one outside the formula's domain."""
        own = np.asarray(dense(X[:, self.best.columns]), np.float64)
        require_finite(own, allow_gaps=True)
        values, has_gap = self.best.formula.values(own.T), np.isnan(own).any(axis=1)
        if not (is_defined := np.isfinite(values) | has_gap).all():
            warn(
                "Some rows are outside the formula's domain, as where it would divide by zero or "
                "take the root of a negative number. Their predictions are NaN."
            )
        return np.where(is_defined & ~has_gap, values, np.nan)

    def bands(self, X: Matrix) -> Floats:
        """For each row its value, that value's error, and the deviation of a new row.

        `BAND` of either make Student's 95% interval, widened to hold the rivals.
        """
        values, rows = self.values(X), np.asarray(dense(X), np.float64)
        errors, apart = self.student * self.best.errors(rows), 0 * values
        for rival in self.rivals:
            distances = np.abs(rival.values(rows) - values)
            apart = np.maximum(apart, np.where(np.isfinite(distances), distances, 0))
        errors = np.hypot(errors, apart / BAND)
        deviations = np.hypot(errors, self.student * self.noise(values))
        return np.column_stack([values, errors, deviations])

    def noise(self, values: Floats) -> Floats:
        """Of a row of average weight, where the formula gives these values."""
        counted = np.sqrt(self.counting * np.abs(values))
        return np.hypot(np.hypot(self.absolute, counted), self.relative * values)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedRegression(Regression):
    """One form, with constants for each group. Its other fields sum up the `parts`.

    Its rows have one more column, which holds the place of their group among the `labels`.
    """

    labels: Array
    parts: tuple[Regression, ...]
    #: The column that held the groups, as the command line names it. Empty if it is not known.
    group: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.labels.shape == (len(self.parts),) != (0,), "its groups lack their labels")
        require(len(set(self.labels.tolist())) == len(self.parts), "two groups share a label")
        forms = {
            (each.n_columns, each.best.formula.tree, *each.best.columns.tolist())
            for each in (self, *self.parts)
        }
        is_named = isinstance(self.best.formula, NamedFormula)
        require(is_named and len(forms) == 1, "its groups differ in their form")

    @property
    def by_label(self) -> dict[str, Regression]:
        return dict(zip(map(str, self.labels.tolist()), self.parts, strict=True))

    def values(self, X: Matrix) -> Floats:
        return self.bands(X)[:, 0]

    def bands(self, X: Matrix) -> Floats:
        rows, bands = np.asarray(dense(X), np.float64), np.full((X.shape[0], 3), np.nan)
        if (rows[:, -1] < 0).any():
            warn("Some rows are of a group that the fit did not have. Their predictions are NaN.")
        for place, part in enumerate(self.parts):
            bands[rows[:, -1] == place] = part.bands(rows[rows[:, -1] == place, :-1])
        return bands
