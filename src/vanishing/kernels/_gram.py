"""Gram matrices."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from vanishing._errors import InputError
from vanishing._linalg import EPS
from vanishing._settings import check_setting
from vanishing._typing import Floats
from vanishing.kernels._kernel import Kernel, as_matrix

_GAMMA_ROWS = 1000
#: A semidefinite matrix's entries may be off by this many roundings.
_ROUNDINGS = 16


def gram(
    X: Any,
    Y: Any = None,
    kernel: str = "gaussian",
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    norm: int = 2,
) -> Floats:
    """The kernel's value for each row of `X` with each row of `Y`.

    ==========  ================================
    linear      ``u.v``
    polynomial  ``(gamma u.v + coef0) ** degree``
    paraboloid  ``u.v + |u|^2 |v|^2``
    gaussian    ``exp(-gamma |u - v|^2)``
    laplacian   ``exp(-gamma |u - v|)``
    sigmoid     ``tanh(gamma u.v + coef0)``
    ==========  ================================

    Distances keep their accuracy however far the rows are from the origin.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
    Y : array-like or sparse matrix of shape (n_other_rows, n_columns), default=None
        None stands for `X`, and gives an exactly symmetric result.
    kernel : str, default="gaussian"
        A name from the table. scikit-learn's "rbf" and "poly" are understood too.
    gamma : float or None, default=None
        None is 1 for the polynomial kernel, and ``1 / n_columns`` for the others.
    degree : int, default=3
    coef0 : float, default=1.0
    norm : {1, 2}, default=2
        The Laplacian kernel's distance. scikit-learn uses 1.

    Returns
    -------
    ndarray of float64, of shape (n_rows, n_other_rows)

    Examples
    --------
    >>> from vanishing.kernels import gram
    >>> gram([[1e9], [1e9 + 1]], gamma=1).round(4)
    array([[1.    , 0.3679],
           [0.3679, 1.    ]])
    """
    symmetric = Y is None or Y is X
    X = as_matrix(X, "X")
    Y = X if symmetric else as_matrix(Y, "Y")
    if X.shape[1] != Y.shape[1]:
        raise InputError(
            f"X has {X.shape[1]} columns and Y has {Y.shape[1]}. Give both the same columns."
        )
    return Kernel.of(X.shape[1], kernel, gamma, degree, coef0, norm).gram(X, Y)


def center(K: Any, train: Any = None) -> Floats:
    """The Gram matrix that results when the embedded training rows are moved to mean zero.

    Parameters
    ----------
    K : array-like of shape (n_rows, n_training_rows)
    train : array-like of shape (n_training_rows, n_training_rows), default=None
        The training rows' own Gram matrix, not centred. None stands for `K`.

    Returns
    -------
    ndarray of shape (n_rows, n_training_rows)

    Examples
    --------
    >>> from vanishing.kernels import center, gram
    >>> center(gram([[1.0], [3.0]], kernel="linear"))
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    K = as_matrix(K, "K")
    own = K if train is None else as_matrix(train, "train")
    if own.shape != (K.shape[1], K.shape[1]):
        raise InputError(
            f"K has {K.shape[1]} columns, so the training rows' Gram matrix must be square and of "
            f"that size, not of shape {own.shape}. Give it as train."
        )
    centered = K - own.mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    return (centered + centered.T) / 2 if train is None and np.array_equal(K, K.T) else centered


def is_psd(K: Any) -> bool:
    """Whether `K` is symmetric and positive semidefinite, up to the rounding of its type.

    Parameters
    ----------
    K : array-like of shape (n_rows, n_rows)

    Examples
    --------
    >>> from vanishing.kernels import gram, is_psd
    >>> is_psd(gram([[0], [1], [3], [-1]], kernel="sigmoid", gamma=1, coef0=-1))
    False
    """
    matrix, stored = as_matrix(K, "K"), np.asarray(K).dtype
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"K must be square, not of shape {matrix.shape}. Use gram(X), without Y.")
    if not matrix.any():
        return True
    matrix = matrix / np.abs(matrix).max()
    # float64 matrices come from longer computations than their last rounding tells of.
    rounding = float(np.finfo(stored).eps) if stored in (np.float16, np.float32) else 256 * EPS
    slack = _ROUNDINGS * rounding * float(np.linalg.norm(matrix))
    if np.abs(matrix - matrix.T).max() > slack:
        return False
    matrix[np.diag_indices_from(matrix)] += slack
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def estimate_gamma(X: Any, kernel: str = "gaussian", *, norm: int = 2) -> float:
    """The gamma at which the median pair of distinct rows has a kernel value of ``1 / e``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        Of more than 1000 distinct rows, 1000 are used, whatever their order.
    kernel : {"gaussian", "laplacian"}, default="gaussian"
    norm : {1, 2}, default=2
        The Laplacian kernel's distance.

    Examples
    --------
    >>> from vanishing.kernels import estimate_gamma
    >>> estimate_gamma([[0.0], [1.0], [3.0]])
    0.25
    """
    X = np.unique(as_matrix(X, "X"), axis=0)
    function = Kernel.of(X.shape[1], kernel, norm=norm)
    wanted = "'gaussian' or 'laplacian' to estimate gamma"
    check_setting("kernel", kernel, function.is_radial, wanted)
    if len(X) < 2:
        raise InputError("X has only 1 sample that is distinct, and estimating gamma needs 2.")
    sample = X[np.random.default_rng(0).permutation(len(X))[:_GAMMA_ROWS]]
    median = float(np.median(pdist(sample, function.metric)))
    if not np.finfo(np.float64).tiny < median < np.inf:
        raise InputError("The distances between rows are out of float64's range. Rescale the data.")
    return 1 / median
