"""What each of thousands of changes would save, to first order, with all constants refitted.

This is `evidence.regression.gains` for a library that is used many times with different factors.
Those go into the few vectors of the fit, so that a library is only ever read, in single precision.
"""

from functools import cache, cached_property
from math import gcd

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.cost import exponent_costs
from vanishing._fitting.formulas.data import Columns
from vanishing._fitting.formulas.draft import Powers, powers_of
from vanishing._typing import Floats

#: In single precision, less than this share of a squared length is rounding.
_RESOLVED = 3e-6
#: How many products are tried in the columns that a formula uses, and in all the columns.
_N_OWN, _N_ANY, _N_ARGUMENTS = 1500, 500, 400
_EXPONENTS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 0.5, -0.5])
#: A smooth function of an argument is taken as this many cosines of its rank.
_HARMONICS = 7

#: A sum of products, each with its coefficient.
Argument = tuple[tuple[float, Powers], ...]


class Library:
    """Functions at the rows, each scaled to a size of about 1, in float32."""

    def __init__(self, values: Floats) -> None:
        self.values, self.squares = values, np.maximum(np.abs(values), 1e-9) ** 2


class Screen:
    """The residuals of a fit, and the directions in which its constants can move."""

    def __init__(self, design: Floats, residuals: Floats, roots: Floats) -> None:
        design = np.nan_to_num(design)
        squares, axes = np.linalg.eigh(design @ design.T)
        basis = (axes / np.sqrt(np.abs(squares) + TINY)).T[squares > 1e-12] @ design
        residuals = residuals - basis @ residuals @ basis
        self.roots, self.size = roots, float(np.linalg.norm(residuals)) + TINY
        self._vectors = np.vstack([residuals / self.size, basis])

    def gains(self, library: Library, factor: Floats) -> tuple[Floats, Floats]:
        """The nats that adding ``c * factor * function`` would save, and c, for each function."""
        vectors, weights, scale = self._weighted(factor)
        products, squares = library.values @ vectors.T, library.squares @ weights
        shared, along = products[:, 0].astype(float), products[:, 1:]
        own = np.maximum(squares - np.einsum("ij,ij->i", along, along), _RESOLVED * squares) + 1e-30
        return self._nats(shared**2 / own), shared / own * (self.size / scale)

    def smooth_gains(self, cosines: Floats, factor: Floats) -> Floats:
        """The same for series in cos(k t). `cosines` has twice their terms, for each of many t."""
        vectors, weights, _ = self._weighted(factor)
        n_terms, n_series, n_rows = len(cosines) // 2, *cosines.shape[1:]
        products = cosines[:n_terms].reshape(-1, n_rows) @ vectors.T
        products = products.reshape(n_terms, n_series, -1).swapaxes(0, 1).astype(float)
        # A product of two cosines is the mean of two others, so one sum for each gives the Gram.
        sums = (cosines.reshape(-1, n_rows) @ weights).reshape(-1, n_series)
        sums, k = np.vstack([np.full(n_series, weights.sum()), sums]).T, np.arange(1, n_terms + 1)
        grams = (sums[:, k + k[:, None]] + sums[:, np.abs(k - k[:, None])]) / 2
        shared, along = products[..., :1], products[..., 1:]
        grams = grams - along @ along.mT + 10 * _RESOLVED * weights.sum() * np.eye(n_terms)
        return self._nats((shared.mT @ np.linalg.solve(grams, shared))[:, 0, 0])

    def _weighted(self, factor: Floats) -> tuple[Floats, Floats, float]:
        weighted = np.nan_to_num(factor * self.roots, posinf=0, neginf=0)
        weighted /= (scale := float(np.abs(weighted).max()) + TINY)
        weighted[np.abs(weighted) < 1e-9] = 1e-9  # Subnormal numbers are slow.
        return (self._vectors * weighted).astype("f"), (weighted**2).astype("f"), scale

    def _nats(self, shares: Floats) -> Floats:
        return -len(self.roots) / 2 * np.log1p(-np.clip(np.nan_to_num(shares), 0, 1 - 1e-6))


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
    """Short power products, as terms to add and as arguments for functions.

    There are many in the `used` columns, and the shortest in all columns.
    """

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
