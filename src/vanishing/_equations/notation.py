"""A `Formula` as text in any notation, and as SymPy. A column's name is only ever text."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from vanishing._model.formula import Formula, Function

#: Each fitted constant as text, by its term and place. Only an exponent has its sign.
Numbers = dict[tuple[int, int], str]


class Notation(NamedTuple):
    times: str
    brackets: str
    #: Of a base and a whole positive exponent, and of a base and any other.
    power: str
    any_power: str
    root: str
    call: Callable[[str, str], str]
    #: Of the factors above the line, and those below.
    over: Callable[[str, list[str]], str]
    whole: Callable[[int], str] = str
    ratio: str = "{}/{}"
    real: str = "{}"


def _slash(above: str, below: list[str]) -> str:
    return f"{above}/{below[0]}" if len(below) == 1 else f"{above}/({'*'.join(below)})"


def _latex_call(name: str, argument: str) -> str:
    name = {"asin": "arcsin", "atan": "arctan", "log": "ln"}.get(name, name)
    return rf"\{name}\left({argument}\right)"


TEXT = Notation("*", "({})", "{}^{}", "{}^({})", "sqrt({})", "{}({})".format, _slash)
PYTHON = TEXT._replace(power="{}**{}", any_power="{}**({})")
C = TEXT._replace(
    power="pow({}, {})", any_power="pow({}, {})", whole="{}.0".format, ratio="{}.0/{}"
)
LATEX = Notation(
    r" \, ",
    r"\left({}\right)",
    "{}^{{{}}}",
    "{}^{{{}}}",
    r"\sqrt{{{}}}",
    _latex_call,
    lambda above, below: r"\frac{{{}}}{{{}}}".format(above, r" \, ".join(below)),
)


def as_ratio(fixed: float) -> Fraction:
    return Fraction(fixed).limit_denominator(10**4)


def written(formula: Formula, names: Sequence[str], style: Notation, numbers: Numbers) -> str:
    def total(node: int) -> str:
        text = ""
        for term in writing_order(formula, node):
            signs = (" + ", " - ") if text else ("", "-")
            text += signs[bool(formula.coefficients[term] < 0)] + product(term)
        return text

    def product(term: int) -> str:
        above, below = [], []
        if formula.is_free[term, 0]:
            above.append(style.real.format(numbers[term, 0]))
        else:
            size = abs(as_ratio(formula.coefficients[term]))
            above += [style.whole(size.numerator)] * (size.numerator != 1)
            below += [style.whole(size.denominator)] * (size.denominator != 1)
        bases = np.flatnonzero(formula.exponents[term]).tolist()
        is_alone = len(bases) == 1 and not formula.is_free[term].any()
        if is_alone and formula.coefficients[term] == formula.exponents[term, bases[0]] == 1:
            return factor(bases[0], is_bare=True)
        for base in bases:
            if formula.is_free[term, 1 + base]:
                number = style.real.format(re.sub(r"^\((.*)\)$", r"\1", numbers[term, 1 + base]))
                above.append(style.any_power.format(factor(base), number))
                continue
            exponent = as_ratio(formula.exponents[term, base])
            side = above if exponent > 0 else below
            side.append(raised(base, abs(exponent)))
        if style is LATEX and below:  # A fraction bar is bracket enough.
            for side, sign in [(above, 1), (below, -1)]:
                own = [base for base in bases if formula.exponents[term, base] == sign]
                if len(side) == len(own) == 1:
                    side[0] = factor(own[0], is_bare=True)
        text = style.times.join(above) or style.whole(1)
        return style.over(text, below) if below else text

    def raised(base: int, exponent: Fraction) -> str:
        if exponent == Fraction(1, 2):
            return style.root.format(factor(base, is_bare=True))
        if exponent.denominator > 1:
            ratio = style.ratio.format(*exponent.as_integer_ratio())
            return style.any_power.format(factor(base), ratio)
        return factor(base) if exponent == 1 else style.power.format(factor(base), exponent)

    def factor(base: int, is_bare: bool = False) -> str:
        if (node := base - formula.n_columns) < 0:
            return names[base]
        if formula.functions[node] is not Function.SUM:
            return style.call(formula.functions[node].value, total(node))
        return total(node) if is_bare else style.brackets.format(total(node))

    return total(0)


def writing_order(formula: Formula, node: int) -> list[int]:
    """The terms of a node, the simplest first. One with a plus leads, and x + K stays so."""
    exponents, span = formula.exponents, formula.spans[node]

    def rank(term: int) -> tuple[float, ...]:
        inner, own = exponents[term, formula.n_columns :], exponents[term, : formula.n_columns]
        is_offset = bool(node and formula.is_free[term, 0] and not exponents[term].any())
        return is_offset, np.abs(inner).sum(), np.abs(own).sum(), *-np.abs(own)

    terms = sorted(range(span.start, span.stop), key=rank)
    first = next((term for term in terms if formula.coefficients[term] > 0), terms[0])
    return [first, *(term for term in terms if term != first)]


def as_sympy(formula: Formula, names: Sequence[str]) -> Any:
    """With every digit of its constants, in plain symbols that have these names."""
    import sympy

    bases = dict(enumerate(map(sympy.Symbol, names)))
    for node, function in reversed(list(enumerate(formula.functions))):
        terms = []
        for row, is_free in zip(
            formula.numbers[formula.spans[node]], formula.is_free[formula.spans[node]], strict=True
        ):
            coefficient, *exponents = (
                sympy.Float(each) if is_fitted else sympy.Rational(as_ratio(each))
                for each, is_fitted in zip(row.tolist(), is_free, strict=True)
            )
            powers = (bases[base] ** each for base, each in enumerate(exponents) if each)
            terms.append(sympy.Mul(coefficient, *powers))
        total = sympy.Add(*terms)
        is_plain = function is Function.SUM
        bases[len(names) + node] = total if is_plain else getattr(sympy, function.value)(total)
    return bases[len(names)]
