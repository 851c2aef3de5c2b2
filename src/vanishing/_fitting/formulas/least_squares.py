"""Fit a formula's constants by Levenberg-Marquardt, for given weights.

Changing an exponent rescales its term, often by decades. So each exponent moves about the middle
of its base, with the coefficient following, which straightens the valley that the steps descend.
For the same reason the outermost coefficients are solved for after each step, as in variable
projection.
"""

from functools import cached_property

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.data import Data
from vanishing._model.formula import Formula
from vanishing._model.trace import Trace
from vanishing._typing import Floats

#: A fit ends when a step would take less than this share from the sum of squares.
SETTLED = 1e-4
_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e3


class Point:
    """A formula with its residuals, each times the root of its weight.

    If `solved`, the coefficients of its outermost sum are first replaced by the best ones.
    """

    def __init__(self, formula: Formula, data: Data, roots: Floats, solved: bool = False) -> None:
        self.formula, self.data, self.roots = formula, data, roots
        self.trace = Trace(formula, data.columns)
        if solved:
            self._solve_outer_sum()
        self.residuals = (data.y - self.trace.values) * roots
        squares = float(self.residuals @ self.residuals)
        self.squares = squares + TINY if squares < np.inf else np.inf

    @property
    def floor(self) -> float:
        """The least `squares` that floats can show."""
        return float(self.data.floor @ (self.data.unit * self.roots) ** 2)

    @cached_property
    def centres(self) -> Floats:
        """For each term, the logarithms of the bases where it bears most on the result."""
        trace = self.trace
        pulls = np.abs(trace.products * trace.slopes[self.formula.owners] * self.roots)
        centres = pulls @ trace.logs.T / (pulls.sum(axis=1, keepdims=True) + TINY)
        return centres * self.formula.is_free[:, :1]

    @cached_property
    def design(self) -> tuple[Floats, Floats]:
        """The weighted Jacobian with rows of length 1, and the lengths that they had."""
        is_free = self.formula.is_free
        jacobian = self.trace.jacobian(is_free, self.centres if is_free[:, 1:].any() else None)
        jacobian *= self.roots
        sizes = np.sqrt(np.einsum("ij,ij->i", jacobian, jacobian)) + 1e-150
        jacobian /= sizes[:, None]
        return jacobian, sizes

    def curvature(self, variance: float) -> Floats:
        """The design's Gram matrix, with a prior that holds an exponent within about 1."""
        design, sizes = self.design
        is_exponent = self.formula.is_free.nonzero()[1] > 0
        return design @ design.T + np.diag(np.minimum(is_exponent * variance / sizes**2, 1e12))

    def moved(self, step: Floats) -> Formula:
        change = np.zeros_like(self.formula.numbers)
        change[self.formula.is_free] = step
        numbers = self.formula.numbers + change
        if change[:, 1:].any():
            numbers[:, 0] *= np.exp(-np.einsum("ij,ij->i", change[:, 1:], self.centres))
        return self.formula.with_numbers(numbers)

    def _solve_outer_sum(self) -> None:
        formula, trace = self.formula, self.trace
        terms = formula.is_free[formula.spans[0], 0].nonzero()[0]
        design = trace.products[terms] * self.roots
        sizes = np.abs(design).max(axis=1) + TINY
        design /= sizes[:, None]
        gram = design @ design.T
        gram += np.diag(1e-13 + _LEAST_DAMPING * gram.diagonal())  # Two terms may be alike.
        if len(terms) and np.isfinite(gram).all():
            numbers, misses = formula.numbers.copy(), (self.data.y - trace.values) * self.roots
            numbers[terms, 0] += np.linalg.solve(gram, design @ misses) / sizes
            self.formula = formula.with_numbers(numbers)
            trace.take_outer_sum(self.formula)


def minimised(point: Point, max_steps: float, settled: float = SETTLED) -> Point:
    damping, n_rows = 1e-5, len(point.roots)
    if point.squares == np.inf or not point.formula.n_constants:
        return point
    is_bent = len(point.formula.functions) > 1
    floor = point.floor / 100
    while max_steps > 0:
        (design, sizes), gram = point.design, point.curvature(point.squares / n_rows)
        slope, identity = design @ point.residuals, np.eye(len(sizes))
        if not np.isfinite(gram).all() or point.squares < floor:
            break
        is_retry = False
        while damping < _MOST_DAMPING:
            step = np.linalg.solve(gram + damping * identity, slope)
            if step @ slope < settled * point.squares:
                if is_retry or damping <= _LEAST_DAMPING:
                    return point
                # It may be the damping that holds it back.
                damping, is_retry = _LEAST_DAMPING, True
                continue
            trial = Point(point.moved(step / sizes), point.data, point.roots, solved=is_bent)
            if trial.squares < point.squares:
                # A fit that is closing in on exact data is not held up.
                is_closing = trial.squares < point.squares / 5
                damping = max(damping / (300 if is_closing else 15), _LEAST_DAMPING)
                point, max_steps = trial, max_steps - (0.2 if is_closing else 1)
                break
            damping, is_retry = max(damping * 30, 1e-8), True
        else:
            break
    return point
