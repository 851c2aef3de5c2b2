"""Fit a formula's constants by Levenberg-Marquardt, for given weights.

Changing an exponent rescales its term, often by decades. So each exponent moves about the middle
of its base, with the coefficient following, which straightens the valley that the steps descend.
For the same reason the outermost coefficients are solved for after each step, as in variable
projection.
"""

from functools import cached_property

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.data import Columns, Data, magnitudes
from vanishing._model.formula import CALCULUS, Formula, Function
from vanishing._typing import Array, Floats

#: A fit ends when a step would take less than this share from the sum of squares.
SETTLED = 1e-4
_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e3


class Trace:
    """A formula's values with all its derivatives, by one pass up its nodes and one pass down.

    Products are taken in logarithms, which makes all the terms of a node one matrix product. The
    power of a negative base takes its sign from the nearest whole exponent, so that a fit can move
    it too. Call it with NumPy's warnings off: it may overflow.
    """

    def __init__(self, formula: Formula, columns: Columns) -> None:
        self.formula, (n_columns, n_rows) = formula, columns.X.shape
        #: The log of each base's size, and the signs of those that have negative values.
        self.logs = np.concatenate([columns.logs, np.zeros((len(formula.functions), n_rows))])
        self.signs = dict(columns.signs)
        #: Each term without its coefficient, and each node's sum of terms.
        self.products = np.empty((len(formula.owners), n_rows))
        self.sums = np.empty((len(formula.functions), n_rows))
        for node in reversed(range(len(formula.functions))):
            span, function = formula.spans[node], formula.functions[node]
            self.products[span] = self.powers(formula.exponents[span])
            total = self.sums[node] = formula.coefficients[span] @ self.products[span]
            if function is Function.EXP:
                self.logs[n_columns + node] = total
            elif node:
                value = CALCULUS[function].function(total)
                self.logs[n_columns + node] = np.log(magnitudes(value))
                if value.min() < 0:
                    self.signs[n_columns + node] = np.where(value < 0, -1.0, 1.0)
        self.values = self.sums[0]

    def powers(self, exponents: Floats) -> Floats:
        """The product of the bases for each row of `exponents`."""
        products = np.exp(exponents @ self.logs)
        for base, signs in self.signs.items():
            products[np.rint(exponents[:, base]) % 2 == 1] *= signs
        return products

    @cached_property
    def slopes(self) -> Floats:
        """The derivative of the result by each node's sum."""
        formula, slopes = self.formula, np.ones_like(self.sums)
        for node, function in list(enumerate(formula.functions))[1:]:
            base = formula.n_columns + node
            slopes[node] = self._by_log(base, slopes)
            if function is not Function.EXP:
                (slope,), inverse = CALCULUS[function].slopes, self._inverse(base)
                slopes[node] *= slope(1 / inverse, self.sums[node]) * inverse
        return slopes

    def gradient(self) -> Floats:
        """The derivative of the result by each column."""
        columns = range(self.formula.n_columns)
        found = [self._by_log(j, self.slopes) * self._inverse(j) for j in columns]
        return np.reshape(found, (len(columns), len(self.values)))

    def jacobian(self, is_free: Array, centres: Floats | None = None) -> Floats:
        """The derivative by each number that `is_free`, with the logarithms about `centres`."""
        terms, places = np.nonzero(is_free)
        jacobian = (self.products * self.slopes[self.formula.owners])[terms]
        if len(powers := np.flatnonzero(places)):
            terms, bases = terms[powers], places[powers] - 1
            logs = self.logs[bases]
            if centres is not None:
                logs -= centres[terms, bases][:, None]
            logs *= self.formula.coefficients[terms, None]
            jacobian[powers] *= logs
        return jacobian

    def _by_log(self, base: int, slopes: Floats) -> Floats:
        formula = self.formula
        users = np.flatnonzero(formula.exponents[:, base])
        weights = formula.coefficients[users] * formula.exponents[users, base]
        return weights @ (self.products[users] * slopes[formula.owners[users]])

    def _inverse(self, base: int) -> Floats:
        return np.exp(-self.logs[base]) * self.signs.get(base, 1.0)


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
            self.formula = trace.formula = formula.with_numbers(numbers)
            trace.values[:] = numbers[formula.spans[0], 0] @ trace.products[formula.spans[0]]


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
