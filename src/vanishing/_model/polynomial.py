"""Polynomials with exact coefficients, in which the origin can be moved without losing a digit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from itertools import product
from math import comb, lcm
from typing import Any, TypeAlias

from vanishing._digits import Coefficient, as_decimal, precise, simplest
from vanishing._monomials import Monomial, column_of, has_log

#: As it is written: a Fraction is a number that the data single out, and a Decimal a measurement.
Polynomial: TypeAlias = dict[Monomial, Coefficient]
Exact: TypeAlias = dict[Monomial, Fraction]
Order: TypeAlias = Callable[[Monomial], tuple[float, ...]]

#: The bases of logarithms besides e, as in decibels and fold changes, and the logarithm of each.
BASES = {base: Decimal(base).ln(precise(0)) for base in (10, 2)}
_MAX_COMMON_DENOMINATOR = 100


def substituted(factors: Monomial, offset: Any, slope: Any) -> Iterator[tuple[Monomial, Any]]:
    """The terms of a monomial in ``offset + slope * t``, as a polynomial in t.

    `offset` and `slope` hold a number of any one type for each column.
    """
    powers = Counter(factors)
    for kept in product(*(range(power + 1) for power in powers.values())):
        weight, monomial = 1, ()
        for (column, power), k in zip(powers.items(), kept, strict=True):
            weight *= comb(power, k) * slope[column] ** k
            weight *= offset[column] ** (power - k) if k < power else 1
            monomial += (column,) * k  # type: ignore[assignment]
        yield monomial, weight


def moved(polynomial: Mapping[Monomial, Coefficient], offset: Any, slope: Any) -> Exact:
    """The same polynomial in t, where ``x = offset + slope * t``. Both hold Fractions."""
    total: Exact = defaultdict(Fraction)
    for factors, coefficient in polynomial.items():
        for monomial, weight in substituted(factors, offset, slope):
            total[monomial] += Fraction(coefficient) * weight
    return {monomial: value for monomial, value in total.items() if value}


def multiplied(polynomials: Iterable[Mapping[Monomial, Any]]) -> Exact:
    total: Exact = {(): Fraction(1)}
    for polynomial in polynomials:
        before, total = total, defaultdict(Fraction)
        for (left, a), (right, b) in product(before.items(), polynomial.items()):
            total[tuple(sorted(left + right))] += a * Fraction(b)
    return dict(total)


def from_base(terms: Polynomial, base: int) -> Polynomial:
    """With natural logarithms in place of those to this `base`, to the digits of a float."""
    divide = Context(prec=17).divide
    return {m: divide(as_decimal(c), BASES[base]) if has_log(m) else c for m, c in terms.items()}


def in_own_base(terms: Polynomial) -> tuple[Polynomial, str]:
    """The terms that `from_base` made these from, if it did, and the name of their logarithm."""
    logs = [*filter(has_log, terms)]
    for base in BASES if logs else ():
        with localcontext(precise(0)):
            values = {m: as_decimal(terms[m]) * BASES[base] for m in logs}
            own = {m: simplest(each, abs(each).scaleb(-16)) for m, each in values.items()}
        if all(isinstance(c, Fraction) or len(c.as_tuple().digits) < 9 for c in own.values()):
            return terms | own, f"log{base}"
    return terms, "log"


def writing_order(factors: Monomial) -> tuple[float, ...]:
    """Lexicographic, as SymPy prints: x^2, xy, x, y^2, y, 1."""
    return (*map(column_of, factors), float("inf"))


def highest_first(factors: Monomial) -> tuple[float, ...]:
    return (-len(factors), *factors)


def tidied(terms: Polynomial, order: Order) -> Polynomial:
    """The same equation in writing order, with a positive first term and no needless fractions."""
    ordered = sorted(terms, key=order)
    if len(ordered[0]) == max(map(len, ordered)):  # x^2 + y^2 + x reads better than x^2 + x + y^2.
        ordered.sort(key=len, reverse=True)
    multiplier = 1
    ratios = {each: value for each, value in terms.items() if isinstance(value, Fraction)}
    if len(ratios) == len(terms):
        common = lcm(*(value.denominator for each, value in ratios.items() if each))
        multiplier = common if common <= _MAX_COMMON_DENOMINATOR else 1
    multiplier *= 1 if terms[ordered[0]] > 0 else -1
    return {each: terms[each] * multiplier for each in ordered}
