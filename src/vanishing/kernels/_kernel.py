"""A kernel function with checked parameters, and the checks of data that go with it."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import check_array

from vanishing._blocks import dense, slices
from vanishing._errors import InputError
from vanishing._settings import check_count, check_setting, is_count, is_size, is_word
from vanishing._typing import Floats

_NAMES = ("linear", "polynomial", "paraboloid", "gaussian", "laplacian", "sigmoid")
_SCIKIT_LEARN_NAMES = {"poly": "polynomial", "rbf": "gaussian"}
#: A tile stays in the cache. At a power of two, its rows would collide there as it is mirrored.
_TILE = 400
#: ``|u|^2 + |v|^2 - 2 u.v`` keeps 12 digits down to this fraction of ``|u|^2 + |v|^2``.
_CANCELLATION = 1e-3


class Kernel:
    """A kernel function, from the user's settings. Each uses only some of them."""

    def __init__(
        self,
        n_columns: int,
        kernel: str,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        norm: int = 2,
    ) -> None:
        known = is_word(kernel, *_NAMES, *_SCIKIT_LEARN_NAMES)
        check_setting("kernel", kernel, known, f"one of {', '.join(map(repr, _NAMES))}")
        self.name = name = _SCIKIT_LEARN_NAMES.get(kernel, kernel)
        if gamma is None:
            gamma = 1.0 if name == "polynomial" else 1 / n_columns
        check_setting("gamma", gamma, is_size(gamma) and gamma > 0, "None or a number > 0")
        check_count("degree", degree)
        finite = isinstance(coef0, Real) and is_size(abs(float(coef0)))
        check_setting("coef0", coef0, finite, "a finite number")
        check_setting("norm", norm, is_count(norm) and norm <= 2, "1 or 2")
        self.gamma, self.degree, self.coef0 = float(gamma), int(degree), float(coef0)
        distance = "euclidean" if norm == 2 else "cityblock"
        #: If it is ``exp(-gamma * d)``, SciPy's name for the distance d.
        self.metric = {"gaussian": "sqeuclidean", "laplacian": distance}.get(name)
        self.is_always_psd = name != "sigmoid" and (name != "polynomial" or self.coef0 >= 0)

    def gram(self, X: Floats, Y: Floats) -> Floats:
        """Its values, tile by tile. If `Y` is `X`, half are computed and the rest mirrored."""
        K = np.empty((len(X), len(Y)))
        for rows in slices(len(X), _TILE):
            for columns in slices(rows.stop if Y is X else len(Y), _TILE):
                with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                    values = self._values(X[rows], Y[columns])
                require_no_overflow(values, self)
                if Y is X and rows == columns:
                    values = np.where(np.tri(len(values), dtype=bool), values, values.T)
                elif Y is X:
                    K[columns, rows] = values.T
                K[rows, columns] = values
        return K

    def _values(self, U: Floats, V: Floats) -> Floats:
        if self.name in ("linear", "paraboloid"):
            return U @ V.T if self.name == "linear" else lifted(U) @ lifted(V).T
        if self.metric is None:
            values: Floats = U @ V.T
            values *= self.gamma
            values += self.coef0
            return np.tanh(values) if self.name == "sigmoid" else _power(values, self.degree)
        # Scaling by a power of two is exact. With gamma near 1, a square that overflows or
        # underflows belongs to a kernel value of 0 or 1 anyway.
        power = 2 if self.name == "gaussian" else 1
        exponent = (int(np.frexp(self.gamma)[1]) - 1) // power
        U, V = U * 2.0**exponent, V * 2.0**exponent
        is_city = self.metric == "cityblock"
        values = cdist(U, V, "cityblock") if is_city else _squared_distances(U, V)
        if self.metric == "euclidean":
            np.sqrt(values, out=values)
        values *= -np.ldexp(self.gamma, -exponent * power)
        return np.exp(values, out=values)


def lifted(X: Floats) -> Floats:
    """Each row followed by its squared length."""
    return np.column_stack([X, np.einsum("ij,ij->i", X, X)])


def _squared_distances(U: Floats, V: Floats) -> Floats:
    """By one matrix product about the mean, and again from differences wherever that cancels."""
    mean = V.mean(axis=0)
    left, right = lifted(U - mean), lifted(V - mean)
    left_doubt, right_doubt = _CANCELLATION * left[:, -1:], _CANCELLATION * right[:, -1]
    right = np.column_stack([-2 * right[:, :-1], np.ones(len(V)), right[:, -1]])
    squares = np.column_stack([left, np.ones(len(U))]) @ right.T
    if squares.min() > left_doubt.max() + right_doubt.max():
        return squares
    # Negated, so that a NaN from overflow is in doubt too.
    i, j = np.nonzero(~(squares > left_doubt + right_doubt))
    if len(i) > 4 * len(U):
        return cdist(U, V, "sqeuclidean")
    squares[i, j] = np.sum((U[i] - V[j]) ** 2, axis=1)
    return squares


def _power(base: Floats, exponent: int) -> Floats:
    """By repeated squaring: ``**`` calls the C library's `pow`, which is many times slower."""
    result = base.copy()
    for bit in f"{exponent:b}"[1:]:
        result *= result
        if bit == "1":
            result *= base
    return result


def as_matrix(X: Any, name: str) -> Floats:
    return dense(check_array(X, accept_sparse="csr", dtype=np.float64, order="C", input_name=name))


def require_no_overflow(values: Floats, kernel: Kernel) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"The {kernel.name} kernel overflows on these rows. "
            "Scale the data down, or lower gamma or degree."
        )
