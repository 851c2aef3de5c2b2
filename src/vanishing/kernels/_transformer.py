"""The `GramTransformer` estimator."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from vanishing._blocks import dense
from vanishing._errors import warn
from vanishing._settings import check_setting, is_word
from vanishing._typing import Floats
from vanishing.kernels._gram import estimate_gamma, is_psd
from vanishing.kernels._kernel import Kernel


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
        self._kernel = Kernel.of(X.shape[1], self.kernel, gamma, self.degree, self.coef0, self.norm)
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
