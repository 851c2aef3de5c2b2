"""Whether a formula leaves only noise, and which of many to give."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vanishing._fitting.evidence import verdict as residuals
from vanishing._fitting.evidence.noise import WILD, Misfit
from vanishing._fitting.evidence.score import (
    APPROXIMATING_ROWS,
    MAX_APPROXIMATE_TERMS,
    PRICE_OF_APPROXIMATING,
)
from vanishing._fitting.evidence.table import block
from vanishing._fitting.formulas.score import AnyFit
from vanishing._fitting.formulas.starts import plane
from vanishing._model.fitted_formula import Estimate, jacobian
from vanishing._model.formula import Formula
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: Up to this many rows are also tested for a bend, which noise shows in one table of so many.
_SHORT_TABLE, _TABLES_PER_BEND = 100, 500
#: A constant is lost if its error is so many times its size.
_LOST = 3
#: A formula that leaves this share of the target's spread must save so many nats a row on a plane.
_LOOSE, _LEAD = 1 / 3, 0.25


class Leftover:
    """A fit's residuals, put to the tests of `evidence.verdict`."""

    def __init__(self, fit: AnyFit) -> None:
        self.fit, self.inliers = fit, np.flatnonzero(fit.kept > 0.5)

    @cached_property
    def dependence(self) -> residuals.Dependence:
        """Among rows that are neighbours in the formula's columns, or in all inputs."""
        fit, data, n_rows = self.fit, self.fit.data, len(self.inliers)
        found = [residuals.Dependence(0.0, n_rows)]
        places = self.inliers[: residuals.NEIGHBOUR_ROWS]
        if n_rows >= residuals.FEWEST_ROWS and not fit.is_perfect:
            for columns in {data.inputs, tuple(data.inputs[j] for j in fit.formula.used)} - {()}:
                ranks = data.table.ranks[block(columns, data.rows[places])]
                deviations = np.clip(fit.deviations[places], -3, 3)
                found.append(residuals.among_neighbours(deviations, ranks, n_rows))
        return min(found, key=lambda each: each.n_effective)

    @cached_property
    def succession(self) -> residuals.Succession:
        """Among the first rows of the source, in their own order."""
        fit, head = self.fit, self.fit.data.readings.head
        changes = np.diff(head[:, [*fit.data.inputs, -1]], axis=0).any(axis=1)
        head = head[np.append(True, changes)]  # A repeat is no new reading.
        misses, variance = fit.misses(head)
        deviations = misses / np.sqrt(variance)
        deviations = deviations[np.abs(deviations) < WILD]
        if len(deviations) < residuals.FEWEST_ROWS or fit.is_perfect:
            return residuals.Succession(0.0, False)
        return residuals.in_order(deviations)

    @property
    def redundancy(self) -> float:
        """How many rows hold the evidence of one."""
        return max(self.dependence.redundancy(len(self.inliers)), self.succession.redundancy)

    @cached_property
    def is_rounding(self) -> bool:
        fit, data, used = self.fit, self.fit.data, self.fit.formula.used
        columns = [*(data.inputs[j] for j in used), data.target]
        if len(self.inliers) <= fit.formula.n_constants + 2 or data.table.is_setting[-1]:
            return False  # A target of a few levels has not been rounded.
        by_column = fit.formula.tree.linearised("column", data.columns.X, fit.formula.constants)[1]
        slopes = np.vstack([*(by_column[j] for j in used), -np.ones(data.n_rows)])
        slopes *= ~data.table.is_setting[columns, None]  # Nor has a column that was set.
        patch = data.table.at(tuple(columns), data.rows)
        found = Misfit.of(fit.residuals, slopes * data.table.unit[columns, None] / data.unit, patch)
        return residuals.is_rounding(found, patch.step, fit.variance, self.inliers)

    @cached_property
    def has_bend(self) -> bool:
        """Whether two more smooth terms would fit far better, as in Ramsey's RESET test."""
        fit, data, rows = self.fit, self.fit.data, self.inliers
        used, n_spare = fit.formula.used, fit.n_spare(fit.formula) - 2
        if not (len(used) and n_spare > 0 and data.n_rows <= _SHORT_TABLE):
            return False
        along = data.columns.X[used[0]] if len(used) == 1 else data.y / data.unit - fit.residuals
        levels, ranks = np.unique(along[rows], return_inverse=True)
        turns = np.arange(fit.formula.n_constants + 2)[:, None] * (ranks + 0.5) / len(levels)
        design = jacobian(fit.formula, data.columns.X)[:, rows]
        terms = np.vstack([design, np.cos(np.pi * turns)]) / np.sqrt(fit.variance[rows])
        terms = np.nan_to_num(terms / np.hypot.reduce(terms, axis=1)[:, None])
        own, smooth = np.linalg.qr(terms[: len(design)].T)[0], terms[len(design) :]
        left, smooth = (each - each @ own @ own.T for each in (fit.deviations[rows], smooth))
        _, sizes, bends = np.linalg.svd(smooth, full_matrices=False)
        explained = np.sum((bends[:2][sizes[:2] > 1e-6] @ left) ** 2) / (left @ left)
        return bool(max(1 - explained, 0) ** (n_spare / 2) < 1 / _TABLES_PER_BEND)

    @cached_property
    def verdict(self) -> Verdict:
        fit = self.fit
        if len(self.inliers) < fit.data.table.share * fit.data.n_rows:
            return Verdict.APPROXIMATE
        if fit.is_perfect:
            return Verdict.EXACT
        # A series can follow any curve until what it leaves looks like noise.
        if isinstance(formula := fit.formula, Formula):
            # A plane or a product of powers needs a constant for each column.
            n_needed = len(formula.used) if len(formula.functions) == 1 else 1
            if formula.n_constants - n_needed >= MAX_APPROXIMATE_TERMS:
                return Verdict.APPROXIMATE
        deviations = fit.deviations
        if fit.noise.counting:  # The noise of small counts is no bell.
            deviations = deviations[fit.variance >= np.median(fit.variance)]
        found = residuals.judged(
            deviations, self.dependence, self.succession, is_rounding=self.is_rounding
        )
        return Verdict.APPROXIMATE if found is Verdict.WITHIN_NOISE and self.has_bend else found


def leaves_noise(fit: AnyFit) -> bool:
    return Leftover(fit).verdict is not Verdict.APPROXIMATE


def miss_alike(fits: list[AnyFit]) -> bool:
    """Whether the groups of one form leave a pattern in common, which each may be too short for."""
    if not (fits := [fit for fit in fits if Leftover(fit).verdict is not Verdict.EXACT]):
        return False
    X = np.hstack([fit.data.columns.X[fit.formula.used][:, fit.is_inlier] for fit in fits])
    deviations = np.hstack([fit.deviations[fit.is_inlier] for fit in fits]).clip(-3, 3)
    some = np.random.default_rng(0).permutation(len(deviations))[: residuals.NEIGHBOUR_ROWS]
    ranks = np.array([np.searchsorted(np.sort(x), x) / len(x) for x in X[:, some]])
    found = residuals.among_neighbours(deviations[some], ranks.reshape(-1, len(some)), len(some))
    return found.correlation > residuals.PATTERN


def why_unproven(fit: AnyFit, estimate: Estimate) -> str:
    """Why the rows do not single out a formula that was found."""
    formula, data, rows = estimate.formula, fit.data, fit.is_inlier
    errors = np.hypot.reduce(estimate.spread, axis=1, initial=0)
    degree = formula.tree.degree("column", formula.used)
    if degree == np.inf and data.table.n_levels[-1] == 2:
        return "The target has two values, so the formula imitates a step. Use a classifier."
    if isinstance(formula, Formula) and (errors > _LOST * np.abs(formula.constants)).any():
        return "A constant is lost in its error, so the formula imitates another."
    is_loose = np.std(fit.residuals[rows]) > _LOOSE * np.std(data.y[rows] / data.unit)
    flat = plane(data) if is_loose and degree > 1 else None
    if flat and fit.saving - flat.saving < _LEAD:
        return "A line or plane fits nearly as well, so the rows show a trend and no form."
    return ""


def has_pattern_in_outliers(fit: AnyFit, sides: Floats, inputs: Sequence[int]) -> bool:
    """Whether the rows that break it are a part of the relation, and no scattered accidents.

    They are if most of their neighbours miss to the same side, as beyond a kink or under a peak.
    They also are if they hold all of the target's variation, as rare events do among zeros.

    `sides` is 1 or -1 for each row of the table that breaks it, and otherwise 0. A constant has no
    columns in which rows could be neighbours, so each of the `inputs` of the search is tried.
    """
    table, own = fit.data.table, fit.data.inputs
    if not own and fit.is_perfect:
        return bool(sides.any())
    for columns in [own] if own else [(each,) for each in inputs]:
        rows = np.flatnonzero(table.complete(columns))
        some = rows[: residuals.NEIGHBOUR_ROWS]
        if len(some) >= residuals.FEWEST_ROWS and sides[some].any():
            ranks = table.ranks[block(columns, some)]
            if residuals.among_neighbours(sides[some], ranks, len(rows)).correlation > 0.5:
                return True
    return False


def chosen(fits: list[AnyFit]) -> tuple[AnyFit, bool]:
    """The fit that saves most, and whether it is only the best short approximation."""
    left = Leftover(best := max(fits, key=AnyFit.score))
    n_rows = best.data.n_rows / left.redundancy
    if left.verdict is not Verdict.APPROXIMATE:
        return max(fits, key=lambda fit: fit.score(n_rows)), False
    n_rows = min(np.clip(n_rows, *APPROXIMATING_ROWS), best.data.n_rows)
    price = PRICE_OF_APPROXIMATING * n_rows

    def merit(fit: AnyFit) -> float:
        return fit.score(n_rows) - price * fit.formula.n_constants

    short = [fit for fit in fits if fit.formula.n_constants <= MAX_APPROXIMATE_TERMS]
    found, flat = max(short, key=merit), plane(best.data)
    # However short, an approximation must not be clearly worse than a plane.
    if flat and flat.saving - found.saving > 0.05 + 2 * flat.formula.n_constants / best.data.n_rows:
        squares = flat.residuals @ flat.residuals
        nearer = [fit for fit in short if fit.residuals @ fit.residuals < squares]
        found = max([flat, *(fit for fit in nearer if fit.saving > flat.saving)], key=merit)
    return found, True
