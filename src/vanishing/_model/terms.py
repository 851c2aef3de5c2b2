"""Values and gradients of a few monomials, however high their degree.

Points are stored by columns here, with shape (n_columns, n_rows): NumPy is slow along short rows.
"""

from functools import lru_cache

import numpy as np

from vanishing._monomials import Monomial, divisors
from vanishing._typing import Array, Floats, Indices


class Terms:
    """Monomials in the variables 0 to ``n_columns - 1``."""

    def __init__(self, monomials: tuple[Monomial, ...], n_columns: int) -> None:
        self.n_columns, self._factors = n_columns, _padded(list(monomials), n_columns)
        holders: list[list[tuple[int, int, Monomial]]] = [[] for _ in range(n_columns)]
        for number, monomial in enumerate(monomials):
            for column, rest in divisors(monomial).items():
                holders[column].append((number, monomial.count(column), rest))
        width = max(map(len, holders))
        entries = [each for own in holders for each in own + [(0, 0, ())] * (width - len(own))]
        numbers, powers, rests = zip(*entries, strict=True)
        #: The terms in which each column occurs, padded to one length. Padding has the power 0.
        self._holders = np.reshape(numbers, (n_columns, width))
        self._powers = np.reshape(powers, (n_columns, width, 1))
        self._rests = _padded(list(rests), n_columns)

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(monomials: tuple[Monomial, ...], n_columns: int) -> "Terms":
        return Terms(monomials, n_columns)

    def __len__(self) -> int:
        return len(self._factors)

    def values(self, Z: Floats) -> Floats:
        """Of shape (n_terms, n_rows)."""
        return _products(self._factors, Z)

    def partials(self, Z: Floats) -> Floats:
        """The terms' derivatives, in the packed form that `gradient` and `gram` take."""
        return _products(self._rests, Z).reshape(*self._holders.shape, -1) * self._powers

    def gradient(self, partials: Floats, coefficients: Floats) -> Floats:
        """Of shape (n_columns, n_rows), or (n_columns, n_polynomials, n_rows) for several."""
        if coefficients.ndim == 1:
            return (coefficients[self._holders][:, None] @ partials)[:, 0]
        return coefficients[:, self._holders].swapaxes(0, 1) @ partials

    def gram(self, partials: Floats, weights: Floats) -> Floats:
        """The inner products of the terms' gradients, with a weight for each column and row."""
        blocks = (partials * weights[:, None]) @ partials.mT
        places = self._holders[:, :, None] * len(self) + self._holders[:, None, :]
        sums: Array = np.bincount(places.ravel(), blocks.ravel(), len(self) ** 2)
        return sums.reshape(len(self), -1)


def _padded(monomials: list[Monomial], one: int) -> Indices:
    degree = max(1, *map(len, monomials))
    return np.array([each + (one,) * (degree - len(each)) for each in monomials], np.intp)


def _products(factors: Indices, Z: Floats) -> Floats:
    with_one = np.concatenate([Z, np.ones((1, Z.shape[1]))])
    products = with_one[factors[:, 0]]
    for column in factors.T[1:]:
        products *= with_one[column]
    return products
