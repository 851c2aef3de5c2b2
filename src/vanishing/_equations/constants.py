"""The constants of any equation or formula by name, with their errors."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from vanishing._digits import as_decimal
from vanishing._equations.basis.derive import estimates_from_moments
from vanishing._equations.equation import Equation
from vanishing._equations.formulas import own_names
from vanishing._equations.text import as_text, word
from vanishing._model.fitted_formula import Estimate, Regression
from vanishing._model.formula import Formula, Function, NamedFormula, as_ratio
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._typing import Floats


class _Aliased(dict[str, float]):
    """A dictionary that also answers to some keys which it does not list."""

    aliases: dict[str, float]

    def __missing__(self, key: str) -> float:
        return self.aliases[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self.aliases

    def get(self, key: str, default: Any = None) -> Any:
        return (self.aliases | self).get(key, default)


class Constants(NamedTuple):
    keys: list[str]
    values: Floats
    #: Their error is ``spread @ u``, for a standard normal u.
    spread: Floats
    #: The same constants as a standard form names them.
    named: "Constants | None" = None

    @property
    def by_name(self) -> dict[str, float]:
        return self._table(self.values, self.named and self.named.by_name)

    @property
    def errors_by_name(self) -> dict[str, float]:
        errors = np.hypot.reduce(self.spread, axis=1, initial=0)
        return self._table(errors, self.named and self.named.errors_by_name)

    def _table(self, values: Floats, aliases: dict[str, float] | None) -> dict[str, float]:
        table = dict(zip(self.keys, values.tolist(), strict=True))
        if aliases:
            table = _Aliased(table)
            table.aliases = aliases
        return table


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


def of_regression(model: Regression, names: Sequence[str]) -> Constants:
    """After their terms if the search gave it any, since programs rely on those keys."""
    own = _of_formula(model.best, names)
    return _of_formula(model.twin, names)._replace(named=own) if model.twin else own


def listed(model: Regression, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """The values and the errors under all their keys, for a file."""
    both = [_of_formula(each, names) for each in (model.twin, model.best) if each]
    return {
        "coefficients": both[0].by_name | both[-1].by_name,
        "standard_errors": both[0].errors_by_name | both[-1].errors_by_name,
    }


def _of_formula(estimate: Estimate, names: Sequence[str]) -> Constants:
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
