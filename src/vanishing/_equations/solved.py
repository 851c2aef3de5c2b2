"""An identity as people write it, with its result alone on the left: ``total = net + tax``."""

from collections import Counter
from dataclasses import replace
from decimal import localcontext
from fractions import Fraction
from functools import reduce
from operator import and_
from typing import NamedTuple

from vanishing._digits import Coefficient, as_decimal, precise
from vanishing._equations.equation import Equation
from vanishing._model.law import Law, Verdict
from vanishing._model.polynomial import Polynomial
from vanishing._monomials import column_of, divisors

#: A quotient is written as a decimal if it has at most this many digits.
_MOST_DIGITS = 12


class Solved(NamedTuple):
    """The left side is the product of those `above` over the product of those `below`."""

    left: Polynomial
    above: list[Polynomial]
    below: list[Polynomial]


def with_result(equation: Equation, law: Law) -> Equation:
    """With the variable that an exact law was likeliest computed for, if it can be solved for one.

    That is the total of a sum, or else the column that was rounded, or else the last.
    """
    terms = equation.terms
    is_product = equation.factors or (len(terms) > 1 and set.intersection(*map(set, terms)))
    if law.verdict is not Verdict.EXACT or is_product:
        return equation
    sizes = law.noise.absolute + law.noise.relative * (law.middle**2 + law.extent**2)
    rounding = dict(zip(law.columns.tolist(), law.slopes**2 * sizes, strict=True))
    n_alike = Counter(value > 0 for monomial, value in terms.items() if monomial)

    def rank(j: int) -> tuple[float, ...]:
        own = [value for monomial, value in terms.items() if j in monomial]
        is_total = equation.degree == 1 and n_alike[own[0] > 0] == 1
        is_mean = {*map(abs, terms.values())} <= {1, abs(own[0])}
        is_short = is_mean or _over(terms, own[0]) is not None
        return j >= 0, -len(own), is_total, is_short, rounding[column_of(j)], column_of(j)

    options = {j for each in terms for j in each if all(m.count(j) <= 1 for m in terms)}
    return replace(equation, result=max(options, key=rank, default=None))


def solved(equation: Equation) -> Solved | None:
    if (result := equation.result) is None:
        return None
    varying = {monomial: value for monomial, value in equation.terms.items() if monomial}
    if equation.degree == 1 and len({*varying.values()}) == 1 and len(varying) > 1:
        return Solved(varying, [{(): -equation.terms.get((), Fraction(0))}], [])  # Shares.
    terms = equation.terms
    lead = terms[min((each for each in terms if result in each), key=len)]
    # (a + b)/3 reads better than its decimals, and 0.19*net better than 19*net/100.
    is_mean = all(abs(value) == 1 for monomial, value in terms.items() if result not in monomial)
    with localcontext(precise(1)):
        if is_mean or abs(lead) == 1 or not (scaled := _over(terms, lead)):
            scaled = {m: c if lead > 0 else -c for m, c in terms.items()}
        above = {m: -c for m, c in scaled.items() if result not in m}
    below = {divisors(m)[result]: c for m, c in scaled.items() if result in m}
    return Solved({(result,): Fraction(1)}, _factors(above), _factors(below))


def _over(terms: Polynomial, divisor: Coefficient) -> Polynomial | None:
    """The quotient, if its coefficients are short decimals."""
    with localcontext(precise(1)):
        found = {m: (as_decimal(c) / as_decimal(divisor)).normalize() for m, c in terms.items()}
    is_short = all(len(each.as_tuple().digits) <= _MOST_DIGITS for each in found.values())
    return {**found} if is_short else None


def _factors(terms: Polynomial) -> list[Polynomial]:
    """The columns that all terms share, and then the rest, with its positive terms first."""
    terms = dict(sorted(terms.items(), key=lambda term: term[1] < 0))
    if len(terms) < 2 or not (shared := reduce(and_, map(Counter, terms))):
        return [terms] * (terms != {(): 1})
    rest = {tuple((Counter(m) - shared).elements()): value for m, value in terms.items()}
    return [{tuple(shared.elements()): Fraction(1)}, rest]
