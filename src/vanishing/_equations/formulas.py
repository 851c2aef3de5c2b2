"""A fitted formula as it is printed: in its columns' names, with the errors of its constants."""

from collections.abc import Sequence

import numpy as np

from vanishing._equations import notation
from vanishing._equations.measured import Measured, conditional_errors
from vanishing._equations.text import latex_name, latex_number, word
from vanishing._model.formula import Formula
from vanishing._model.law import Verdict
from vanishing._model.regression import Estimate, Regression


def own_names(estimate: Estimate, names: Sequence[str]) -> list[str]:
    return [names[column] for column in estimate.columns]


def as_text(estimate: Estimate, names: Sequence[str], errors: bool = True) -> str:
    """The right side, with constants rounded to their errors."""
    words = list(map(word, own_names(estimate, names)))
    numbers = _measured(estimate)
    if not errors:
        numbers = {place: _without_error(each) for place, each in numbers.items()}
    return notation.written(estimate.formula, words, notation.TEXT, numbers)


def as_latex(estimate: Estimate, names: Sequence[str]) -> str:
    words = list(map(latex_name, own_names(estimate, names)))
    numbers = {place: latex_number(each) for place, each in _measured(estimate).items()}
    return notation.written(estimate.formula, words, notation.LATEX, numbers)


def in_full(formula: Formula, words: Sequence[str], style: notation.Notation) -> str:
    """With every digit."""
    numbers = {place: repr(value) for place, value in _unsigned(formula).items()}
    return notation.written(formula, words, style, numbers)


def equation(model: Regression, names: Sequence[str]) -> str:
    return f"{word(model.target)} = {as_text(model.best, names)}"


def latex_equation(model: Regression, names: Sequence[str], mark: str = "") -> str:
    """`mark` stands before the sign, to align it."""
    sign = r"\approx" if model.verdict is Verdict.APPROXIMATE else "="
    return f"{latex_name(model.target)} {mark}{sign} {as_latex(model.best, names)}"


def _unsigned(formula: Formula) -> dict[tuple[int, int], float]:
    """Each constant by its term and place. A coefficient's sign is written before its term."""
    places = map(tuple, np.argwhere(formula.is_free).tolist())
    values = formula.constants.tolist()
    return {(t, p): each if p else abs(each) for (t, p), each in zip(places, values, strict=True)}


def _measured(estimate: Estimate) -> dict[tuple[int, int], str]:
    errors = zip(estimate.standard_errors, conditional_errors(estimate.spread), strict=True)
    values = _unsigned(estimate.formula)
    return {at: str(Measured(values[at], *each)) for at, each in zip(values, errors, strict=True)}


def _without_error(text: str) -> str:
    value, _, rest = text.lstrip("(").partition(" ")
    return value + rest.partition(")")[2]
