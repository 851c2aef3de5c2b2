"""The `LawRegressor` estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from vanishing._blocks import ArrayRows, dense
from vanishing._equations import formulas
from vanishing._equations.text import word
from vanishing._errors import InputError
from vanishing._estimators.base import Estimator
from vanishing._estimators.law import NamedLaw, law_of
from vanishing._estimators.validation import map_rows, row_groups, row_weights, target_rows
from vanishing._fitting.formulas.fit import regression
from vanishing._fitting.formulas.forms import unused
from vanishing._fitting.formulas.given import Request
from vanishing._model.fitted_formula import Estimate, GroupedRegression, Regression
from vanishing._settings import check_setting
from vanishing._typing import Array, Floats


@dataclass(frozen=True)
class Candidate:
    """The best formula of one length."""

    length: int
    held_out_error: float
    formula: Any
    #: If its constants have names, its text and their values.
    _named: tuple[str, dict[str, float]] | None = field(default=None, repr=False, compare=False)


class LawRegressor(RegressorMixin, Estimator[Regression]):
    """A formula that gives y from the columns of X, with errors for its constants.

    By default it is the shortest that the rows support: a standard form such as a decay or a peak,
    or one built of sums, products, powers, exp, log, and the trigonometric and hyperbolic
    functions. The search is bounded, and gives the same rows the same answer.

    Parameters
    ----------
    formula : str, sympy.Expr or one of `candidates_`, optional
        Fit this in place of a search: a text such as ``"vmax*conc/(km + conc)"``, in which a name
        that is no column is a constant, or the name of a standard form. A candidate's decimals are
        fitted anew.
    start : dict of str to float, optional
        Starting values for some of those constants. None are needed.

    Attributes
    ----------
    formula_ : sympy.Expr
        y in terms of the columns, with every digit. It is what `predict` computes. With groups, the
        constants stand in it by name.
    law_ : object
        The law ``formula_ - y = 0``, as in the `laws_` of a `VCA`: with its `verdict`,
        `coefficients`, `standard_errors`, `covariance` and `solve`. y keeps its name if it is a
        pandas Series.
    laws_ : dict
        After a fit with groups, the law of each group. There is then no `law_`.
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
    >>> print(LawRegressor("g*x1/x2^n").fit(X, y).law_)
    y = g*x1/x2^n
      g = 2.6966 ± 0.0052
      n = 1.9986 ± 0.0046
    """

    def __init__(self, formula: Any = None, start: Mapping[str, float] | None = None) -> None:
        self.formula = formula
        self.start = start

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Find the formula, or fit the one that was given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            NaN stands for a gap.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            For known error bars, ``1 / error**2``. Only the ratios of the weights matter: the size
            of the noise is always measured from the residuals.
        groups : array-like of shape (n_rows,), optional
            Fit one form, with constants for each group.
        """
        rows = target_rows(self, X, y, sample_weight)
        target = name if isinstance(name := getattr(y, "name", None), str) and name else "y"
        request = Request(self._names, unused(target, self._names), *self._text_and_start())
        if groups is not None:
            assert isinstance(rows, ArrayRows)
            n_rows, name = len(np.asarray(y)), getattr(groups, "name", None)
            is_used = row_weights(1 if sample_weight is None else sample_weight, n_rows) > 0
            rows.labels = _checked_groups(groups, n_rows)[is_used]
            request = request._replace(group=name if isinstance(name, str) else "")
        self._model = regression(rows, request)
        return self

    def _text_and_start(self) -> tuple[str | None, dict[str, float]]:
        formula, start = self.formula, {} if self.start is None else self.start
        is_usable = isinstance(start, Mapping) and all(
            isinstance(name, str) and isinstance(value, Real) and np.isfinite(float(value))
            for name, value in start.items()
        )
        check_setting("start", self.start, is_usable, "a dictionary from names to numbers")
        if formula is None and start:
            raise InputError("start is for the constants of a formula. Give one, or leave it out.")
        own = dict[str, float]()
        if isinstance(formula, Candidate):
            formula, own = formula._named or (formula.formula, own)
        if hasattr(formula, "free_symbols"):
            formula, own = _written(formula, self._names)
        check_setting("formula", formula, isinstance(formula, str | None), "a text or a candidate")
        return formula, own | {name: float(value) for name, value in start.items()}

    def _saved_params(self) -> dict[str, Any]:
        text, start = self._text_and_start()
        return {"formula": text, "start": start or None}

    def predict(self, X: Any, return_std: bool = False, *, groups: Any = None) -> Any:
        """The formula at each row. NaN for a gap in its columns, and outside its domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        return_std : bool, default=False
            Also return the standard deviation of a new measurement about each value. It holds the
            errors of the constants, the noise of a row of average weight, and the distance to other
            forms that fit as well. 1.96 of them make a 95% interval by Student's t.
        groups : array-like of shape (n_rows,), optional
            Needed if the fit had groups.

        Warns
        -----
        UserWarning
            If a row is outside the formula's domain.
        """
        model = self._fitted
        function = model.bands if return_std else model.values
        if groups is None and not isinstance(model, GroupedRegression):
            found = map_rows(self, X, function)
        else:
            found = function(self._rows(X, groups))
        return (found[:, 0], found[:, 2]) if return_std else found

    def _rows(self, X: Any, groups: Any) -> Floats:
        """As the model takes them, in memory."""
        model, rows = self._fitted, np.asarray(map_rows(self, X, dense), np.float64)
        if isinstance(model, GroupedRegression) == (groups is None):
            raise InputError("Give groups here if they were given to fit, and only then.")
        if not isinstance(model, GroupedRegression):
            return rows
        labels, known = _checked_groups(groups, len(rows)), model.labels
        if isinstance(labels[0], str) != isinstance(known[0], str):
            raise InputError(
                f"The fit's groups are like {known.tolist()[0]!r}, and these are like "
                f"{labels.tolist()[0]!r}. Convert them with astype."
            )
        return np.column_stack([rows, pd.Index(known).get_indexer(labels)])

    @property
    def formula_(self) -> Any:
        return self._candidate(self._fitted.best).formula

    @property
    def law_(self) -> NamedLaw:
        if isinstance(self._fitted, GroupedRegression):
            raise AttributeError("This fit has a law for each group. They are in laws_.")
        return law_of(self._fitted, self._names)

    @property
    def laws_(self) -> dict[Any, NamedLaw]:
        if not isinstance(model := self._fitted, GroupedRegression):
            raise AttributeError("This fit had no groups. Its one law is law_.")
        laws = (law_of(part, self._names) for part in model.parts)
        return dict(zip(model.labels.tolist(), laws, strict=True))

    @property
    def candidates_(self) -> list[Candidate]:
        return list(map(self._candidate, self._fitted.candidates))

    def _candidate(self, estimate: Estimate) -> Candidate:
        is_grouped = isinstance(self._fitted, GroupedRegression)
        expression = formulas.as_sympy(estimate, self._names, by_name=is_grouped)
        formula, named = estimate.formula, None
        if formula.names:
            start = dict(zip(formula.names, formula.constants.tolist(), strict=True))
            named = formulas.form(estimate, self._names), {} if is_grouped else start
        return Candidate(formula.length, estimate.held_out_error, expression, named)

    def _summary(self) -> list[str]:
        model, names = self._fitted, self._names
        if isinstance(model, GroupedRegression):
            return [formulas.equation(model, names), *formulas.details(model, names)]
        return [str(self.law_)]


def _checked_groups(groups: Any, n_rows: int) -> Array:
    labels = row_groups(groups, n_rows)
    if labels.dtype == object and len({isinstance(each, str) for each in labels}) > 1:
        raise InputError("groups mixes text with other values. Convert them with astype(str).")
    return labels


def _written(expression: Any, names: list[str]) -> tuple[str, dict[str, float]]:
    """A SymPy formula as text, and its start. Unless it names constants, its decimals are those."""
    import sympy

    columns = {each: sympy.Symbol(word(each.name)) for each in expression.free_symbols}
    decimals, start = {}, dict[str, float]()
    if {each.name for each in columns} <= set(names):
        by_size: dict[float, str] = {}
        for number in (each for each in sympy.preorder_traversal(expression) if each.is_Float):
            size = abs(float(number))
            name = by_size.setdefault(size, unused(f"c{len(by_size) + 1}", names))
            decimals[number], start[name] = sympy.Symbol(name) * (-1 if number < 0 else 1), size
    return str(expression.xreplace(columns | decimals)), start
