"""What `laws_` and `law_` hold: a law in the names of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from vanishing._equations import constants, formulas, text
from vanishing._equations.listing import equations
from vanishing._equations.notation import LATEX
from vanishing._errors import InputError
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import Ideal
from vanishing._model.law import Verdict
from vanishing._model.laws import Laws
from vanishing._typing import Floats


@dataclass(frozen=True)
class NamedLaw:
    """One equation that the rows satisfy, and how well.

    `print` shows it with the standard errors of its constants, and so does a notebook, in LaTeX.

    Attributes
    ----------
    expression : sympy.Expr
        To be read as "= 0".
    columns : list of str
        The names of the columns that it uses.
    verdict : {"exact", "within_noise", "approximate"}
        Whether it leaves only the rounding of the recorded digits, or noise, or a pattern.
    share : float or None
        Of the rows that are complete in its columns, the fraction that keep it. None for a model
        that does not record it: one with a given `tol`, `AVI`, `OAVI`, or from format version 1.
    rms_distance : float or None
        Of the rows that keep it, to first order, with each column in its own unit. For a
        `LawRegressor` it is measured along the target alone.
    coefficients : dict of str to float
        The constants before rounding, each called after its term.
    standard_errors : dict of str to float
        With the same keys. The error is 0 where a value is fixed.
    covariance : ndarray of shape (n_constants, n_constants)
        In the order of those keys.
    """

    expression: Any
    columns: list[str]
    verdict: str
    share: float | None
    rms_distance: float | None
    _text: str = field(repr=False, compare=False)
    _latex: str = field(repr=False, compare=False)
    #: Called on first use, since a basis may have hundreds of long equations.
    _measure: Callable[[], constants.Constants] = field(repr=False, compare=False)
    #: The lines under the equation.
    _details: str = field(default="", repr=False, compare=False)

    @cached_property
    def _constants(self) -> constants.Constants:
        return self._measure()

    @property
    def coefficients(self) -> dict[str, float]:
        return self._constants.by_name

    @property
    def standard_errors(self) -> dict[str, float]:
        return self._constants.errors_by_name

    @property
    def covariance(self) -> Floats:
        return self._constants.spread @ self._constants.spread.T

    def solve(self, column: str) -> list[Any]:
        """The real branches of one column, as SymPy expressions in the others.

        A branch may be real for only some of their values. Of a wave, one period is given.

        Raises
        ------
        ValueError
            If the law does not use the column, or cannot be solved for it in closed form.
        """
        import sympy

        from vanishing._equations.solve import branches

        if str(column) not in self.columns:
            raise InputError(f"The law does not use {column!r}. Choose one of {self.columns}.")
        return branches(self.expression, sympy.Symbol(str(column)))

    def __str__(self) -> str:
        return self._text + " (approximate)" * (self.verdict == Verdict.APPROXIMATE) + self._details

    def _repr_latex_(self) -> str:
        return f"${self._latex}$"


def laws_of(model: Ideal | Laws, names: Sequence[str]) -> list[NamedLaw]:
    return [
        NamedLaw(
            text.as_sympy(each, names),
            [names[column] for column in each.columns],
            each.verdict.value,
            each.share,
            each.rms_distance,
            f"{text.as_text(text.unrounded(each) or each, names)} = 0",
            text.stated(text.unrounded(each) or each, names, LATEX),
            partial(constants.of_equation, each, model, names),
        )
        for each in equations(model)
    ]


def law_of(model: Regression, names: Sequence[str]) -> NamedLaw:
    import sympy

    own = formulas.own_names(model.best, names)
    return NamedLaw(
        formulas.as_sympy(model.best, names) - sympy.Symbol(model.target),
        [*own, model.target],
        model.verdict.value,
        model.share,
        model.rms_error,
        formulas.equation(model, names),
        formulas.latex_equation(model, names),
        partial(constants.of_regression, model, names),
        "".join(f"\n{line}" for line in formulas.details(model, names)),
    )
