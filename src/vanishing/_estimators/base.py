"""What the estimators share."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from vanishing._blocks import Rows
from vanishing._estimators.validation import map_rows, training_rows
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.ideal import Ideal
from vanishing._typing import Floats, Indices

Model = TypeVar("Model")


class Estimator(BaseEstimator, Generic[Model]):
    """An estimator whose fitted state is one immutable model, beside its input's column names."""

    _model: Model

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class IdealEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[Ideal], ABC):
    """A method that finds the generators of the points' vanishing ideal."""

    @abstractmethod
    def _check_settings(self) -> None:
        """Refuse settings that cannot be used."""

    @abstractmethod
    def _find_ideal(self, rows: Rows) -> Ideal:
        """Fit `rows`, leaving the estimator as it is."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the generators.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : ignored
        """
        self._check_settings()
        self._model = self._find_ideal(training_rows(self, X))
        return self

    def transform(self, X: Any) -> Floats:
        """The signed value of each generator, of shape (n_rows, n_generators)."""
        return map_rows(self, X, partial(evaluate, self._fitted.circuit))

    def gradient(self, X: Any) -> Floats:
        """The gradient of each generator, of shape (n_rows, n_generators, n_columns)."""
        return map_rows(self, X, partial(gradient, self._fitted.circuit))

    @property
    def degrees_(self) -> Indices:
        """The degree of each generator, ascending."""
        return self._fitted.degrees.copy()

    @property
    def hilbert_function_(self) -> Indices:
        """The number of non-vanishing polynomials of degree 0, 1, 2, ..."""
        return self._fitted.hilbert_function.copy()

    @property
    def stop_reason_(self) -> str:
        """Why the fit went to no higher degree."""
        return self._fitted.stop_reason.value

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted.degrees)
