"""What the estimators share."""

import html
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from vanishing._blocks import Rows
from vanishing._equations.listing import checker, equations
from vanishing._equations.text import as_sympy, column_names, summary
from vanishing._estimators.law import NamedLaw, laws_of
from vanishing._estimators.validation import map_rows, training_rows
from vanishing._fitting.scatter import with_scatter
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import Ideal
from vanishing._model.kinds import Model
from vanishing._model.laws import Laws
from vanishing._model.regressor import Regressor
from vanishing._typing import Array, Floats, Indices

Fitted = TypeVar("Fitted", bound=Model | Regression | Regressor)


class Estimator(BaseEstimator, Generic[Fitted]):
    """An estimator whose fitted state is one immutable model, beside its input's column names."""

    _model: Fitted
    #: How a command read the training table, if one did.
    _reading: dict[str, Any] | None = None

    @property
    def _takes_gaps(self) -> bool:
        return True

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    @property
    def _names(self) -> list[str]:
        return column_names(getattr(self, "feature_names_in_", None), self.n_features_in_)

    def _saved_params(self) -> dict[str, Any]:
        """The parameters, in a form that a model file can hold."""
        return dict(self.get_params(deep=False))

    def _summary(self) -> list[str]:
        """The fitted equations as lines of text, if there are any to show."""
        return []

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """In a notebook, show the equations under scikit-learn's own view."""
        bundle = super()._repr_mimebundle_(**kwargs)
        lines = self._summary() if self.__sklearn_is_fitted__() else []
        bundle["text/plain"] += "".join(f"\n{line}" for line in lines)
        if lines and "text/html" in bundle:
            bundle["text/html"] += "<pre>{}</pre>".format(html.escape("\n".join(lines)))
        return bundle

    @property
    def _repr_html_(self) -> Callable[[], str]:
        _ = super()._repr_html_  # Raises AttributeError if diagrams are switched off.
        return lambda: self._repr_mimebundle_()["text/html"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._takes_gaps
        return tags


class IdealEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[Ideal | Laws], ABC
):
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
        rows = training_rows(self, X)
        self._model = with_scatter(self._find_ideal(rows), rows)
        return self

    def transform(self, X: Any) -> Floats:
        """The signed value of each generator, of shape (n_rows, n_generators)."""
        return map_rows(self, X, self._fitted.values)

    def gradient(self, X: Any) -> Floats:
        """The gradient of each generator, of shape (n_rows, n_generators, n_columns)."""
        return map_rows(self, X, self._fitted.gradients)

    def distance(self, X: Any) -> Floats:
        """The distance from each row to `project`'s point, of shape (n_rows,).

        It is in the data's units, with each column divided by its `units_`. It is zero if there are
        no equations, and infinite if no real point is found that satisfies them.
        """
        return map_rows(self, X, checker(self._fitted).distance)

    def project(self, X: Any) -> Floats:
        """The nearest point that satisfies all equations, of shape (n_rows, n_columns).

        The search is local: it finds the nearest point for rows near the zero set, and a point that
        is nearer than its neighbours for others. Rows are NaN if no real point is found.
        """
        return map_rows(self, X, checker(self._fitted).project)

    def is_outlier(self, X: Any) -> Array:
        """Whether each row is too far from an equation for noise."""
        return map_rows(self, X, checker(self._fitted).is_outlier)

    def broken_equations(self, X: Any) -> Array:
        """Whether each row breaks each of the `equations`, of shape (n_rows, n_equations).

        Each equation is held to its own noise, so an exact one stays exact beside a rough one.
        """
        return map_rows(self, X, checker(self._fitted).broken)

    def equations(self, simplify: bool = True) -> list[Any]:
        """One SymPy expression for each generator, to be read as "= 0", in the columns' names.

        Parameters
        ----------
        simplify : bool, default=True
            Give only the terms and digits that the data support. If False, multiply out each
            column of `transform` as it is.
        """
        return [as_sympy(each, self._names) for each in equations(self._fitted, simplify)]

    def _summary(self) -> list[str]:
        return summary(self._fitted, self._names)

    @property
    def laws_(self) -> list[NamedLaw]:
        """Each of the `equations`, with its columns, verdict, share and RMS distance."""
        return laws_of(self._fitted, self._names)

    @property
    def degrees_(self) -> Indices:
        """The degree of each generator. They ascend, and again among approximate laws."""
        return self._fitted.degrees.copy()

    @property
    def hilbert_function_(self) -> Indices:
        """The number of non-vanishing polynomials of degree 0, 1, 2, ..."""
        return self._fitted.hilbert_function.copy()

    @property
    def units_(self) -> Floats:
        """The step along each column that counts as a distance of 1.

        All are 1, unless each column had its own `tol`, or the fit found them in unlike units.
        """
        return self._fitted.column_units.copy()

    @property
    def stop_reason_(self) -> str:
        """Why the fit went to no higher degree."""
        return self._fitted.stop_reason.value

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted.degrees)
