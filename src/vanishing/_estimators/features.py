"""The `VCAFeatures` estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from vanishing._errors import warn
from vanishing._estimators.base import Estimator, IdealEstimator
from vanishing._estimators.validation import labelled_training_rows, map_rows
from vanishing._fitting.generators import all_quadrics, fit_class_ideals
from vanishing._model.ideal import ClassIdeals
from vanishing._settings import check_setting
from vanishing._typing import Array, Floats, Indices


class VCAFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[ClassIdeals]):
    """The absolute values of each class's vanishing polynomials: equation (1) of Livni et al.

    Parameters
    ----------
    estimator : VCA, AVI, OAVI or None, default=None
        Finds the polynomials of one class. None needs no tolerance: it takes every component of
        degree 2 on the class's 16 widest directions, and the other directions as they are.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    feature_classes_ : ndarray of shape (n_features_out,)
        The class on which each feature is small.
    degrees_ : ndarray of shape (n_features_out,)
        The degree of each feature's polynomial.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from vanishing import VCA, VCAFeatures
    >>> X, y = make_circles(200, noise=0.01, random_state=0)
    >>> VCAFeatures(VCA(tol=0.02, max_degree=2)).fit(X, y).transform(X).shape
    (200, 2)
    """

    _takes_gaps = False

    def __init__(self, estimator: IdealEstimator | None = None) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        """Find the polynomials of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        """
        method = self.estimator
        known = method is None or isinstance(method, IdealEstimator)
        check_setting("estimator", method, known, "a VCA, an AVI, an OAVI or None")
        if method is not None:
            method._check_settings()
        rows = labelled_training_rows(self, X, y)
        self._model = fit_class_ideals(rows, all_quadrics if method is None else method._find_ideal)
        if len(empty := np.setdiff1d(self.classes_, self.feature_classes_)):
            warn(
                f"No polynomial vanishes on these classes, so they have no features: "
                f"{empty.tolist()}. Give the estimator a larger tol, or use estimator=None."
            )
        return self

    def transform(self, X: Any) -> Floats:
        """The features, class by class, of shape (n_rows, n_features_out)."""
        return map_rows(self, X, self._fitted.features)

    @property
    def classes_(self) -> Array:
        return self._fitted.classes.copy()

    @property
    def feature_classes_(self) -> Array:
        return np.repeat(self.classes_, [len(ideal.degrees) for ideal in self._fitted.ideals])

    @property
    def degrees_(self) -> Indices:
        return np.concatenate([ideal.degrees for ideal in self._fitted.ideals])

    @property
    def _n_features_out(self) -> int:
        return len(self.degrees_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
