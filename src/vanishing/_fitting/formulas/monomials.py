"""The short power products of some columns, as terms to add and as arguments for functions."""

from functools import cache, cached_property
from math import gcd

import numpy as np

from vanishing._fitting.formulas.cost import exponent_costs
from vanishing._fitting.formulas.draft import Powers, powers_of
from vanishing._fitting.formulas.screening import Library, Screen
from vanishing._model.trace import Columns
from vanishing._typing import Floats

#: How many products are tried in the columns that a formula uses, and in all the columns.
_N_OWN, _N_ANY, _N_ARGUMENTS = 1500, 500, 400
_EXPONENTS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 0.5, -0.5])
#: A smooth function of an argument is taken as this many cosines of its rank.
_HARMONICS = 7

#: A sum of products, each with its coefficient.
Argument = tuple[tuple[float, Powers], ...]


@cache
def _cheapest(n_columns: int, count: int) -> Floats:
    rows = np.zeros((1, 0))
    for _ in range(n_columns):
        last = np.tile(_EXPONENTS, len(rows))
        rows = np.column_stack([np.repeat(rows, len(_EXPONENTS), axis=0), last])
        costs = (exponent_costs(rows, 1) + 0.7 * (np.abs(rows) % 1 > 0)).sum(axis=1)
        rows = rows[np.argsort(costs.round(6), kind="stable")[:count]]
    return rows


class Monomials:
    """Many products in the `used` columns, and the shortest in all columns."""

    def __init__(self, columns: Columns, used: tuple[int, ...]) -> None:
        self.columns, n_columns = columns, len(columns.X)
        own = np.zeros((len(short := _cheapest(len(used), _N_OWN)), n_columns))
        own[:, list(used)] = short
        rows, first = np.unique(
            np.vstack([own, _cheapest(n_columns, _N_ANY)]) + 0.0, axis=0, return_index=True
        )
        low, high = columns.X.min(axis=1), columns.X.max(axis=1)
        is_undefined = ((low < 0) & (rows % 1 > 0)) | ((columns.X == 0).any(axis=1) & (rows < 0))
        ranks = np.where(first < len(own), first, (first - len(own)) * _N_OWN / _N_ANY)
        order = np.argsort(ranks, kind="stable")
        self.exponents = rows[order][~is_undefined[order].any(axis=1)]
        self.costs = exponent_costs(self.exponents, n_columns).sum(axis=1)
        self._sizes = np.maximum(high, -low)

        logs = self.exponents @ columns.logs
        #: What each product was divided by.
        self.scales = np.exp(top := logs.max(axis=1))
        values = np.exp(np.maximum(logs - top[:, None], -30), dtype=np.float32)
        for column, signs in columns.signs.items():
            values[self.exponents[:, column] % 2 == 1] *= signs
        self.library = Library(values)

    @cached_property
    def _arguments(self) -> tuple[list[Argument], Floats]:
        """Products that are no powers of each other, and differences of columns of like size."""
        rows, X = self.exponents, self.columns.X
        chosen: dict[tuple[int, ...], int] = {}
        for number, row in enumerate(rows.tolist()):
            whole = [int(each) for each in row]
            if whole == row and gcd(*whole) == 1 and len(chosen) < _N_ARGUMENTS:
                chosen.setdefault(max(tuple(whole), tuple(-each for each in whole)), number)
        arguments: list[Argument] = [((1.0, powers_of(rows[k])),) for k in chosen.values()]
        values = list(self.library.values[list(chosen.values())])
        for i, j in zip(*np.triu_indices(len(X), 1), strict=True):
            if 0.1 < self._sizes[i] / self._sizes[j] < 10:
                arguments.append(((1.0, {int(i): 1.0}), (-1.0, {int(j): 1.0})))
                values.append(((X[i] - X[j]) / self._sizes[i]).astype(np.float32))
        order = np.argsort(values, axis=1)
        angles = np.empty(order.shape, np.float32)
        np.put_along_axis(angles, order, np.linspace(0, np.pi, X.shape[1]), axis=1)
        multiples = np.arange(1, 2 * _HARMONICS + 1, dtype=np.float32)[:, None, None]
        return arguments, np.cos(multiples * angles)

    def arguments(self, screen: Screen, factor: Floats, count: int) -> list[tuple[float, Argument]]:
        """Those of which some smooth function, times `factor`, would save most, with the nats."""
        arguments, cosines = self._arguments
        saved = screen.smooth_gains(cosines, factor)
        lengths = np.array([sum(len(powers) for _, powers in each) for each in arguments])
        best = np.argsort(2 * lengths - saved, kind="stable")[:count]
        return [(float(saved[k]), arguments[k]) for k in best]
