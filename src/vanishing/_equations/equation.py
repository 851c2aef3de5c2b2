"""An equation in the user's columns and units, whatever kind of model it came from.

An identity is printed as people write it, with its result alone on the left: ``total = net + tax``.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import localcontext
from fractions import Fraction
from functools import reduce
from operator import and_
from typing import TypeAlias

import numpy as np

from vanishing._digits import Coefficient, as_decimal, precise
from vanishing._model.law import Law, Verdict
from vanishing._model.polynomial import Polynomial
from vanishing._monomials import column_of, columns_of, divisors, has_log
from vanishing._typing import Floats

Product: TypeAlias = Sequence[Polynomial]

#: A quotient is written as a decimal if it has at most this many digits.
_MOST_DIGITS = 12


@dataclass(frozen=True, eq=False)
class Equation:
    """A polynomial, with its terms in the order in which they are written."""

    terms: Polynomial
    #: The RMS first-order distance of the training rows from exactly these terms, in data units.
    rms_distance: float | None = None
    #: The same polynomial on the monomials of its moments, changing by 1 over a radius on average.
    centred: Floats | None = None
    #: For a union, the polynomials whose product it is written as.
    factors: tuple[Polynomial, ...] = ()
    verdict: Verdict = Verdict.WITHIN_NOISE
    #: Of the training rows that are complete in its columns, those that keep it. None if unknown.
    share: float | None = None
    #: Those of its `Law`, if it has one.
    estimates: Floats | None = None
    spread_left: float | None = None
    #: For an identity, the variable that it is solved for when it is printed.
    result: int | None = None

    @property
    def parts(self) -> tuple[Polynomial, ...]:
        """The polynomials whose product it is written as, which is one unless it is a union."""
        return self.factors or (self.terms,)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def has_logs(self) -> bool:
        return any(map(has_log, self.terms))

    @property
    def columns(self) -> list[int]:
        return columns_of(self.terms)


def result_of(terms: Polynomial, law: Law) -> int | None:
    """The variable that an exact law was likeliest computed for, if it can be solved for one.

    That is the total of a sum, or else the column that was rounded, or else the last. A product
    with a flag is never solved for a factor.
    """
    if law.verdict is not Verdict.EXACT or (len(terms) > 1 and set.intersection(*map(set, terms))):
        return None
    sizes = law.noise.absolute + law.noise.relative * (law.middle**2 + law.extent**2)
    rounding = dict(zip(law.columns.tolist(), law.slopes**2 * sizes, strict=True))
    n_alike = Counter(value > 0 for monomial, value in terms.items() if monomial)
    middles, extents = (each * law.expression.scale for each in (law.middle, law.extent))
    flags = set(law.columns[np.isin(middles, (0, 0.5, 1)) & (extents < 1)].tolist())

    def rank(j: int) -> tuple[float, ...]:
        own = [value for monomial, value in terms.items() if j in monomial]
        is_total = law.expression.degree == 1 and n_alike[own[0] > 0] == 1
        is_mean = {*map(abs, terms.values())} <= {1, abs(own[0])}
        is_short = is_mean or _over(terms, own[0]) is not None
        is_factor = len(own) == 1 and any(j in m and m[1:] and flags & {*m} for m in terms)
        form = j >= 0, not is_factor, -len(own), is_total, is_short
        return *form, rounding[column_of(j)], column_of(j)

    options = {j for each in terms for j in each if all(m.count(j) <= 1 for m in terms)}
    return max(options, key=rank, default=None)


def sides(equation: Equation) -> tuple[Product, Product, Product]:
    """The left side, and the numerator and the denominator of the right."""
    if (result := equation.result) is None:
        return equation.parts, [{}], []
    varying = {monomial: value for monomial, value in equation.terms.items() if monomial}
    if equation.degree == 1 and len({*varying.values()}) == 1 and len(varying) > 1:
        return [varying], [{(): -equation.terms.get((), Fraction(0))}], []  # Shares.
    terms = equation.terms
    lead = terms[min((each for each in terms if result in each), key=len)]
    # (a + b)/3 reads better than its decimals, and 0.19*net better than 19*net/100.
    is_mean = all(abs(value) == 1 for monomial, value in terms.items() if result not in monomial)
    with localcontext(precise(1)):
        if is_mean or abs(lead) == 1 or not (scaled := _over(terms, lead)):
            scaled = {m: c if lead > 0 else -c for m, c in terms.items()}
        above = {m: -c for m, c in scaled.items() if result not in m}
    below = {divisors(m)[result]: c for m, c in scaled.items() if result in m}
    if quotient := _quotient(above, below):  # c = min(a, b) is not b = c*(a - c)/(a - c).
        rest = {monomial: -value for monomial, value in quotient.items()}
        return [*_factors(below), {(result,): Fraction(1)} | rest], [{}], []
    return [{(result,): Fraction(1)}], _factors(above), _factors(below)


def _quotient(above: Polynomial, below: Polynomial) -> Polynomial | None:
    """The one term that turns the sum `below` into `above`, if there is one."""
    if not len(above) == len(below) > 1:
        return None
    *shared, rest = _factors(above)
    if rest.keys() != below.keys():
        return None
    ratios = {Fraction(rest[each]) / Fraction(below[each]) for each in below}
    return {min(shared[0]) if shared else (): ratios.pop()} if len(ratios) == 1 else None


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
