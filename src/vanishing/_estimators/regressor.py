"""The `LawRegressor` estimator."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from vanishing._equations.formulas import as_sympy
from vanishing._estimators.base import Estimator
from vanishing._estimators.law import NamedLaw, law_of
from vanishing._estimators.validation import map_rows, target_rows
from vanishing._fitting.formulas.fit import regression
from vanishing._model.regression import Estimate, Regression


@dataclass(frozen=True)
class Candidate:
    """The best formula of one length."""

    length: int
    held_out_error: float
    formula: Any


class LawRegressor(RegressorMixin, Estimator[Regression]):
    """The shortest formula that gives y from the columns of X, with errors for its constants.

    It is built of sums, products, quotients, powers, exp, log, and the trigonometric and hyperbolic
    functions. The search is bounded, has no settings, and gives the same rows the same answer.

    Attributes
    ----------
    formula_ : sympy.Expr
        y in terms of the columns, with every digit. It is what `predict` computes.
    law_ : object
        The law ``formula_ - y = 0``, as in the `laws_` of a `VCA`: with its `verdict`,
        `coefficients`, `standard_errors`, `covariance` and `solve`. y keeps its name if it is a
        pandas Series.
    candidates_ : list
        The best formula at each length, the shortest first. Each has its `length`, its `formula`,
        and the `held_out_error` of a row whose constants were fitted to the other rows.

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import LawRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 5, (200, 2))
    >>> y = 2.7 * X[:, 0] / X[:, 1] ** 2 + rng.normal(0, 0.05, 200)
    >>> regressor = LawRegressor().fit(X, y)
    >>> print(regressor.law_)
    y = (2.6978 ± 0.0034)*x1/x2^2
    >>> regressor.predict([[4, 2]]).round(1)
    array([2.7])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the formula.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            NaN stands for a gap.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            For known error bars, ``1 / error**2``. Only the ratios of the weights matter: the size
            of the noise is always measured from the residuals.
        """
        rows = target_rows(self, X, y, sample_weight)
        target = name if isinstance(name := getattr(y, "name", None), str) and name else "y"
        while target in self._names:
            target += "_"
        self._model = regression(rows, target)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The formula at each row. NaN for a gap in its columns, and outside its domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        return_std : bool, default=False
            Also return the standard deviation of a new measurement about each value. It holds the
            errors of the constants, and the noise of a row of average weight.

        Warns
        -----
        UserWarning
            If a row is outside the formula's domain.
        """
        if not return_std:
            return map_rows(self, X, self._fitted.values)
        bands = map_rows(self, X, self._fitted.bands)
        return bands[:, 0], bands[:, 2]

    @property
    def formula_(self) -> Any:
        return self._expression(self._fitted.best)

    @property
    def law_(self) -> NamedLaw:
        return law_of(self._fitted, self._names)

    @property
    def candidates_(self) -> list[Candidate]:
        return [
            Candidate(each.formula.length, each.held_out_error, self._expression(each))
            for each in self._fitted.candidates
        ]

    def _expression(self, estimate: Estimate) -> Any:
        return as_sympy(estimate, self._names)

    def _summary(self) -> list[str]:
        return [str(self.law_)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
