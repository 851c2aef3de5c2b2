"""One tile of a Gram matrix at a time, small enough to stay in the cache from start to finish."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from vanishing._typing import Floats
from vanishing.kernels._kernel import Kernel

#: Fills an array with the values between some rows of X and some rows of Y.
Tiles: TypeAlias = Callable[[slice, slice, Floats], None]

#: ``|u|^2 + |v|^2 - 2 u.v`` keeps 12 digits down to this fraction of ``|u|^2 + |v|^2``.
_CANCELLATION = 1e-3


def tiles(X: Floats, Y: Floats, kernel: Kernel) -> Tiles:
    """Prepare to evaluate `kernel` between the rows of `X` and those of `Y`."""
    if kernel.is_radial:
        return _radial(X, Y, kernel)
    if kernel.name == "paraboloid":
        X, Y = lifted(X), lifted(Y)

    def tile(rows: slice, columns: slice, out: Floats) -> None:
        if kernel.name in ("linear", "paraboloid"):
            np.matmul(X[rows], Y[columns].T, out=out)
            return
        values = X[rows] @ Y[columns].T
        values *= kernel.gamma
        values += kernel.coef0
        if kernel.name == "sigmoid":
            np.tanh(values, out=out)
        else:
            out[:] = _power(values, kernel.degree)

    return tile


def lifted(X: Floats) -> Floats:
    """Each row followed by its squared length."""
    return np.column_stack([X, np.einsum("ij,ij->i", X, X)])


def _radial(X: Floats, Y: Floats, kernel: Kernel) -> Tiles:
    # Scaling by a power of two is exact. With gamma near 1, a square that overflows or underflows
    # belongs to a kernel value of 0 or 1 anyway.
    power = 2 if kernel.name == "gaussian" else 1
    exponent = int(np.frexp(kernel.gamma)[1]) // power
    X, Y = np.ldexp(X, exponent), np.ldexp(Y, exponent)
    gamma = np.ldexp(kernel.gamma, -exponent * power)
    squares = None if kernel.metric == "cityblock" else _squared_distances(X, Y)

    def tile(rows: slice, columns: slice, out: Floats) -> None:
        values = squares(rows, columns) if squares else cdist(X[rows], Y[columns], kernel.metric)
        if kernel.metric == "euclidean":
            np.sqrt(values, out=values)
        values *= -gamma
        np.exp(values, out=out)

    return tile


def _squared_distances(X: Floats, Y: Floats) -> Callable[[slice, slice], Floats]:
    """By one matrix product about the mean, and again from differences wherever that cancels."""
    mean = Y.mean(axis=0)
    left, right = lifted(X - mean), lifted(Y - mean)
    left_doubt, right_doubt = _CANCELLATION * left[:, -1], _CANCELLATION * right[:, -1]
    left = np.column_stack([left, np.ones(len(X))])
    right = np.column_stack([-2 * right[:, :-1], np.ones(len(Y)), right[:, -1]])

    def tile(rows: slice, columns: slice) -> Floats:
        squares = left[rows] @ right[columns].T
        if squares.min() > left_doubt[rows].max() + right_doubt[columns].max():
            return squares
        # Negated, so that a NaN from overflow is in doubt too.
        i, j = np.nonzero(~(squares > left_doubt[rows, None] + right_doubt[columns]))
        if len(i) > 4 * len(squares):
            return cdist(X[rows], Y[columns], "sqeuclidean")
        differences = X[rows][i] - Y[columns][j]
        squares[i, j] = np.einsum("ij,ij->i", differences, differences)
        return squares

    return tile


def _power(base: Floats, exponent: int) -> Floats:
    """By repeated squaring: ``**`` calls the C library's `pow`, which is many times slower."""
    result = base.copy()
    for bit in f"{exponent:b}"[1:]:
        result *= result
        if bit == "1":
            result *= base
    return result
