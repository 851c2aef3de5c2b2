"""A formula's values with all its derivatives, by one pass up its nodes and one pass down.

Products are taken in logarithms, which makes all the terms of a node one matrix product. The power
of a negative base takes its sign from the nearest whole exponent, so that a fit can move it too.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vanishing._model.formula import CALCULUS, Formula, Function
from vanishing._typing import Array, Floats

#: Zero has no logarithm, so it stands as this share of its base's largest value.
_NEAR_ZERO = 1e-30


class Columns(NamedTuple):
    """Rows of shape (n_columns, n_rows), as a `Trace` reads them."""

    X: Floats
    logs: Floats
    #: For each column that has negative values, its signs.
    signs: dict[int, Floats]

    @classmethod
    def of(cls, X: Floats) -> "Columns":
        signs = {j: np.where(x < 0, -1.0, 1.0) for j, x in enumerate(X) if x.min(initial=0) < 0}
        return cls(X, np.log([_sizes(x) for x in X]).reshape(X.shape), signs)


def _sizes(values: Floats) -> Floats:
    sizes = np.abs(values)
    if not sizes.all():
        sizes[sizes == 0] = max(_NEAR_ZERO * np.nanmax(sizes), 1e-300)
    return sizes


class Trace:
    """A formula at some rows. Call it with NumPy's warnings off: it may overflow."""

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
                self.logs[n_columns + node] = np.log(_sizes(value))
                if value.min() < 0:
                    self.signs[n_columns + node] = np.where(value < 0, -1.0, 1.0)
        self.values = self.sums[0]

    def take_outer_sum(self, formula: Formula) -> None:
        """Go over to a formula that differs only in the coefficients of node 0."""
        self.formula, span = formula, formula.spans[0]
        self.values[:] = formula.coefficients[span] @ self.products[span]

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
