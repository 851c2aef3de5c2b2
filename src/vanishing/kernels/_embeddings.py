"""Explicit embeddings, whose dot products are a kernel's values, and the null space of one."""

from decimal import Decimal
from math import comb
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.polynomial.polynomial import polyvander

from vanishing._blocks import slices
from vanishing._errors import InputError
from vanishing._linalg import EPS, padded_square, triangular_factor
from vanishing._monomials import n_monomials, up_to_degree
from vanishing._settings import check_count, check_setting, is_size
from vanishing._typing import Floats, Indices
from vanishing.kernels._kernel import Kernel, as_matrix, lifted, require_no_overflow

_BLOCK_VALUES = 2**22
#: How many matrices of the size of the monomials' values, or of its square, the SVD holds at once.
_COPIES = 6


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
    function = Kernel(X.shape[1], kernel, gamma, degree, coef0)
    size = embedding_size(X.shape[1], kernel, degree=degree, coef0=coef0)
    _require_room(f"The embedding has {len(X):,} rows of {size:,} values", len(X) * size, max_bytes)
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
    check_count("n_columns", n_columns)
    function = Kernel(n_columns, kernel, degree=degree, coef0=coef0)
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


def monomial_null_space(X: Any, degree: int, *, max_bytes: float = 1e9) -> tuple[Indices, Floats]:
    """A basis of all polynomials up to `degree` that vanish on the rows, up to rounding.

    Section 3 of Livni et al. calls this approach simple but impractical. It forms every monomial,
    and its result includes all multiples of the generators that `VCA` finds.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
    degree : int
    max_bytes : float, default=1e9
        A larger computation is refused before any of it is allocated.

    Returns
    -------
    powers : ndarray of shape (n_monomials, n_columns)
        The exponents of each monomial, in ascending DegRevLex order.
    coefficients : ndarray of shape (n_polynomials, n_monomials)
        One polynomial in each row, scaled so that its largest coefficient is 1.

    Examples
    --------
    >>> from vanishing.kernels import monomial_null_space
    >>> powers, coefficients = monomial_null_space([[1], [2]], degree=2)
    >>> powers.ravel(), coefficients.round(3)
    (array([0, 1, 2]), array([[-0.667,  1.   , -0.333]]))
    """
    points, stored = as_matrix(X, "X"), np.asarray(X).dtype
    check_count("degree", degree)
    n_rows, n_columns = points.shape
    size = n_monomials(n_columns, degree)
    what = f"The matrix has {n_rows:,} rows of {size:,} monomials"
    _require_room(what, _COPIES * max(n_rows, size) * size, max_bytes)
    monomials = up_to_degree(n_columns, degree)
    powers = np.array([np.bincount(np.array(t, dtype=int), minlength=n_columns) for t in monomials])

    rounding = 4 * degree * (float(np.finfo(stored).eps) if stored == np.float32 else 16 * EPS)
    reach = np.where(points.any(axis=0), np.abs(points).max(axis=0), 1.0)
    null = _null_space(polyvander(points / reach, degree), powers, rounding)
    with np.errstate(all="ignore"):
        coefficients = null / np.prod(reach**powers, axis=1)
        coefficients /= np.take_along_axis(coefficients, np.abs(coefficients).argmax(1)[:, None], 1)
    if len(null) != _nullity(points, powers, rounding) or not np.isfinite(coefficients).all():
        raise InputError(
            f"Rounding errors swamp the monomials of degree {degree} on these rows. "
            "Centre and scale the data, lower the degree, or use VCA."
        )
    return powers, coefficients


def _nullity(X: Floats, powers: Indices, rounding: float) -> int:
    """The dimension of the null space, found in a far better basis: Chebyshev's, on the range."""
    low, high = X.min(axis=0), X.max(axis=0)
    reach = np.where(high > low, high / 2 - low / 2, np.inf)
    tables = chebvander((X - (low / 2 + high / 2)) / reach, int(powers.max()))
    return len(_null_space(tables, powers, rounding * np.max(np.abs(X) / reach, initial=1)))


def _null_space(tables: Floats, powers: Indices, rounding: float) -> Floats:
    """``tables[row, column, power]`` holds the factors from which the matrix is multiplied out."""
    values = np.ones((len(tables), len(powers)))
    for column, exponents in enumerate(powers.T):
        values *= tables[:, column, exponents]
    _, singular_values, rotation = np.linalg.svd(padded_square(triangular_factor(values)))
    return rotation[singular_values <= rounding * singular_values[0]]


def _require_room(what: str, n_values: int, max_bytes: float) -> None:
    check_setting("max_bytes", max_bytes, is_size(max_bytes), "a number of bytes")
    if 8 * n_values > max_bytes:
        gigabytes = Decimal(8 * n_values) / 10**9  # A count of monomials can overflow a float.
        raise InputError(
            f"{what}, which needs {gigabytes:.3g} GB where the limit is {max_bytes / 1e9:.3g} GB. "
            "Lower the degree, or raise max_bytes."
        )
