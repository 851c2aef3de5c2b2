"""The constants of any equation or formula by name, with their errors."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vanishing._digits import as_decimal
from vanishing._equations.basis.errors import estimates_from_moments
from vanishing._equations.equation import Equation
from vanishing._equations.formulas import own_names
from vanishing._equations.text import as_text, word
from vanishing._model.fitted_formula import Estimate
from vanishing._model.formula import Formula, Function, NamedFormula, as_ratio
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._typing import Floats


class Constants(NamedTuple):
    keys: list[str]
    values: Floats
    #: Their error is ``spread @ u``, for a standard normal u.
    spread: Floats

    @property
    def by_name(self) -> dict[str, float]:
        return dict(zip(self.keys, self.values.tolist(), strict=True))

    @property
    def errors_by_name(self) -> dict[str, float]:
        errors = np.hypot.reduce(self.spread, axis=1, initial=0)
        return dict(zip(self.keys, errors.tolist(), strict=True))


def of_equation(equation: Equation, model: Ideal | Laws, names: Sequence[str]) -> Constants:
    """Each is called after its term. In a union, the factors are numbered."""
    keys, printed = [], []
    for number, terms in enumerate(equation.parts, 1):
        suffix = f" in factor {number}" * bool(equation.factors)
        keys += [as_text(Equation({each: Fraction(1)}), names) + suffix for each in terms]
        printed += [float(as_decimal(each)) for each in terms.values()]
    estimates = equation.estimates
    if estimates is None:
        estimates = estimates_from_moments(equation, model)
    with np.errstate(all="ignore"):
        estimates = estimates * np.array(printed)[:, None]
    return Constants(keys, estimates[:, 0], estimates[:, 1:])


def of_formula(estimate: Estimate, names: Sequence[str]) -> Constants:
    """Such as "x^2", "t in exp" and "power of x". An inner coefficient of 1 or -1 is left out."""
    formula, words = estimate.formula, list(map(word, own_names(estimate, names)))
    if isinstance(formula, NamedFormula):
        return Constants(list(formula.names), formula.constants, estimate.spread)
    words += [f"{each.value}(...)".removeprefix("sum") for each in formula.functions]
    spread = np.zeros((*formula.numbers.shape, formula.n_constants))
    spread[formula.is_free] = estimate.spread
    keys, places = [], []
    for node, function in enumerate(formula.functions):
        where = f" in {'(...)' if function is Function.SUM else function.value}" * bool(node)
        for term in formula.writing_order(node):
            if not node or formula.is_free[term, 0] or abs(formula.coefficients[term]) != 1:
                keys.append(_product(formula, term, words) + where)
                places.append((term, 0))
            for base in np.flatnonzero(formula.is_free[term, 1:]).tolist():
                keys.append(f"power of {words[base]}{where}")
                places.append((term, 1 + base))
    at = tuple(np.transpose(places))
    return Constants(_distinct(keys), formula.numbers[at], spread[at])


def _product(formula: Formula, term: int, words: list[str]) -> str:
    above, below = list[str](), list[str]()
    for base in np.flatnonzero(formula.exponents[term]).tolist():
        size = abs(exponent := as_ratio(formula.exponents[term, base]))
        if formula.is_free[term, 1 + base]:
            above.append(f"{words[base]}^p")
        else:
            power = f"^({size})" if size.denominator > 1 else f"^{size}" * (size != 1)
            (above if exponent > 0 else below).append(words[base] + power)
    return "/".join(["*".join(above) or "1", *below])


def _distinct(keys: Iterable[str]) -> list[str]:
    found: list[str] = []
    for key in keys:
        options = (f"{key} #{count}" if count > 1 else key for count in range(1, len(found) + 2))
        found.append(next(each for each in options if each not in found))
    return found
