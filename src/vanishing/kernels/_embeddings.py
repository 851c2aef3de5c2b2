"""Explicit embeddings, whose dot products are a kernel's values."""

from math import comb
from typing import Any

import numpy as np

from vanishing._blocks import slices
from vanishing._settings import check_setting, is_count
from vanishing._typing import Floats
from vanishing.kernels._kernel import Kernel, as_matrix, lifted, require_no_overflow, require_room

_BLOCK_VALUES = 2**22


def embed(
    X: Any,
    kernel: str = "polynomial",
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    max_bytes: float = 1e9,
) -> Floats:
    """The rows in the space where their dot products equal `gram` with the same settings.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
    kernel : {"polynomial", "paraboloid", "linear"}, default="polynomial"
        "paraboloid" appends each row's squared length. "polynomial" gives the weighted monomials
        of one degree in ``(sqrt(coef0), sqrt(gamma) u)``: the pure powers, and then the others in
        lexicographic order. A `coef0` of 0 is left out.
    gamma, degree, coef0
        As for `gram`. `coef0` may not be negative.
    max_bytes : float, default=1e9
        A larger result is refused before any of it is allocated.

    Returns
    -------
    ndarray of shape (n_rows, embedding_size(n_columns, ...))

    Examples
    --------
    >>> from vanishing.kernels import embed
    >>> embed([[1, 2]], "paraboloid")
    array([[1., 2., 5.]])
    >>> embed([[1, 2]], degree=2, coef0=0).round(3)
    array([[1.   , 4.   , 2.828]])
    """
    X = as_matrix(X, "X")
    function = Kernel.of(X.shape[1], kernel, gamma, degree, coef0)
    size = embedding_size(X.shape[1], kernel, degree=degree, coef0=coef0)
    require_room(f"The embedding has {len(X):,} rows of {size:,} values", len(X) * size, max_bytes)
    embedded = np.empty((len(X), size))
    for part in slices(len(X), max(_BLOCK_VALUES // size, 1)):
        with np.errstate(over="ignore", invalid="ignore"):
            embedded[part] = _embedded(X[part], function)
        require_no_overflow(embedded[part], function)
    return embedded


def embedding_size(
    n_columns: int, kernel: str = "polynomial", *, degree: int = 3, coef0: float = 1.0
) -> int:
    """The number of columns that `embed` gives for `n_columns`, with the same settings.

    Examples
    --------
    >>> from vanishing.kernels import embedding_size
    >>> embedding_size(784, degree=5)
    2515874132157
    """
    check_setting("n_columns", n_columns, is_count(n_columns), "1, 2, ...")
    function = Kernel.of(n_columns, kernel, degree=degree, coef0=coef0)
    finite = function.name in ("polynomial", "paraboloid", "linear")
    wanted = "'polynomial', 'paraboloid' or 'linear' to have a finite embedding"
    check_setting("kernel", kernel, finite, wanted)
    check_setting("coef0", coef0, function.is_always_psd, "0 or more to have a real embedding")
    if function.name == "polynomial":
        return comb(int(n_columns) + (function.coef0 > 0) + function.degree - 1, function.degree)
    return int(n_columns) + (function.name == "paraboloid")


def _embedded(X: Floats, kernel: Kernel) -> Floats:
    if kernel.name != "polynomial":
        return lifted(X) if kernel.name == "paraboloid" else X
    Z = np.sqrt(kernel.gamma) * X
    if kernel.coef0 > 0:
        Z = np.column_stack([np.full(len(X), np.sqrt(kernel.coef0)), Z])
    return _symmetric_power(Z, kernel.degree)


def _symmetric_power(Z: Floats, degree: int) -> Floats:
    """Every monomial of `degree`, times the square root of its multinomial coefficient."""
    n = Z.shape[1]
    # Each monomial is extended by its last variable and by every later one.
    values, last, power_of_last = Z, np.arange(n), np.ones(n, dtype=int)
    for d in range(2, degree + 1):
        counts = n - last
        parents = np.repeat(np.arange(len(last)), counts)
        steps = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        last = last[parents] + steps
        power_of_last = np.where(steps == 0, power_of_last[parents] + 1, 1)
        values = values[:, parents] * Z[:, last] * np.sqrt(d / power_of_last)
    return values[:, np.argsort(power_of_last < degree, kind="stable")]
