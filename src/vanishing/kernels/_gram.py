"""Gram matrices."""

from typing import Any, Literal, Self

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from vanishing._blocks import dense
from vanishing._errors import InputError, warn
from vanishing._linalg import EPS
from vanishing._settings import check_setting, is_word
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
    return Kernel(X.shape[1], kernel, gamma, degree, coef0, norm).gram(X, Y)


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
    function = Kernel(X.shape[1], kernel, norm=norm)
    wanted = "'gaussian' or 'laplacian' to estimate gamma"
    check_setting("kernel", kernel, bool(function.metric), wanted)
    if len(X) < 2:
        raise InputError("X has only 1 sample that is distinct, and estimating gamma needs 2.")
    sample = X[np.random.default_rng(0).permutation(len(X))[:_GAMMA_ROWS]]
    median = float(np.median(pdist(sample, function.metric)))
    if not np.finfo(np.float64).tiny < median < np.inf:
        raise InputError("The distances between rows are out of float64's range. Rescale the data.")
    return 1 / median


class GramTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Replace each row by its kernel values with the training rows.

    Follow it by an estimator with ``kernel="precomputed"``, such as `SVC` or `KernelPCA`.
    Fitting warns if the training rows' Gram matrix is not positive semidefinite.

    Parameters
    ----------
    kernel, degree, coef0, norm
        As for `gram`.
    gamma : float, "median" or None, default=None
        As for `gram`. "median" applies `estimate_gamma` to the training rows.

    Attributes
    ----------
    X_fit_ : ndarray of shape (n_training_rows, n_columns)
    gamma_ : float
        The gamma in use.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from vanishing.kernels import GramTransformer
    >>> X, y = make_circles(factor=0.5, random_state=0)
    >>> model = make_pipeline(GramTransformer("laplacian"), SVC(kernel="precomputed"))
    >>> model.fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        *,
        gamma: float | Literal["median"] | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        norm: int = 2,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.norm = norm

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the training rows, of shape (n_training_rows, n_columns)."""
        self._keep(X)
        if not self._kernel.is_always_psd:
            self._training_gram()
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit, and give the symmetric Gram matrix, of shape (n_training_rows, n_training_rows)."""
        self._keep(X)
        return self._training_gram()

    def transform(self, X: Any) -> Floats:
        """The kernel's values, of shape (n_rows, n_training_rows)."""
        check_is_fitted(self, "X_fit_")
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return self._kernel.gram(dense(X), self.X_fit_)

    def _keep(self, X: Any) -> None:
        X = dense(validate_data(self, X, accept_sparse="csr", dtype=np.float64, copy=True))
        gamma = self.gamma
        if isinstance(gamma, str):
            check_setting("gamma", gamma, is_word(gamma, "median"), "None, 'median' or a number")
            gamma = estimate_gamma(X, self.kernel, norm=self.norm)
        self._kernel = Kernel(X.shape[1], self.kernel, gamma, self.degree, self.coef0, self.norm)
        self.X_fit_, self.gamma_, self._n_features_out = X, self._kernel.gamma, len(X)

    def _training_gram(self) -> Floats:
        K = self._kernel.gram(self.X_fit_, self.X_fit_)
        if not (self._kernel.is_always_psd or is_psd(K)):
            warn(
                f"The {self._kernel.name} kernel's Gram matrix is not positive semidefinite on "
                "these rows, so no embedding has it as its dot products: SVC may miss its optimum "
                "and KernelPCA may fail. Change gamma or coef0, or use another kernel."
            )
        return K

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
