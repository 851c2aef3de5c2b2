"""Section 3 of Livni et al.: vanishing polynomials as the null space of the monomials' values."""

from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.polynomial.polynomial import polyvander

from vanishing._errors import InputError
from vanishing._linalg import EPS, padded_square, triangular_factor
from vanishing._monomials import n_monomials, up_to_degree
from vanishing._settings import check_setting, is_count
from vanishing._typing import Floats, Indices
from vanishing.kernels._kernel import as_matrix, require_room

#: How many matrices of the size of the monomials' values, or of its square, the SVD holds at once.
_COPIES = 6


def monomial_null_space(X: Any, degree: int, *, max_bytes: float = 1e9) -> tuple[Indices, Floats]:
    """A basis of all polynomials up to `degree` that vanish on the rows, up to rounding.

    This is the approach that Livni et al. call simple but impractical. It forms every monomial,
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
    check_setting("degree", degree, is_count(degree), "1, 2, ...")
    n_rows, n_columns = points.shape
    size = n_monomials(n_columns, degree)
    what = f"The matrix has {n_rows:,} rows of {size:,} monomials"
    require_room(what, _COPIES * max(n_rows, size) * size, max_bytes)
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
