"""The simplest number that a measurement allows."""

from decimal import Context, Decimal
from fractions import Fraction
from typing import TypeAlias

#: A Fraction is a whole number or ratio that the data single out. A Decimal is a measurement.
Coefficient: TypeAlias = Fraction | Decimal

#: A value within this many standard errors of another cannot be told from it.
SIGNIFICANT = 3.5
#: A simple number is accepted only if one as simple would fit by chance less often than this.
_CHANCE = Decimal("0.2")
_MAX_INTEGER = 10**30


def simplest(value: Decimal, error: Decimal, max_denominator: int = 1000) -> Coefficient:
    """An integer, small fraction or short decimal near `value`, or else its supported digits."""
    slack = Decimal(SIGNIFICANT) * error
    if abs(value) <= slack:
        return Fraction(0)
    if abs(value - round(value)) <= slack <= Decimal("0.5") and abs(value) < _MAX_INTEGER:
        return Fraction(round(value))
    decimal = _shortest_decimal(value, error)
    largest = min(int((_CHANCE / (2 * slack)).sqrt()), max_denominator) if slack < 1 else 0
    if largest > 1 and abs(value) < _MAX_INTEGER:
        for limit in sorted({min(largest, each) for each in (4, 12, 100, largest)}):
            ratio = Fraction(value).limit_denominator(limit)
            if abs(ratio - Fraction(value)) <= Fraction(slack):
                return decimal if ratio == decimal and ratio.denominator > 8 else ratio
    return decimal


def as_decimal(value: Coefficient) -> Decimal:
    """`value` to the current precision."""
    return Decimal(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def _shortest_decimal(value: Decimal, error: Decimal) -> Decimal:
    slack, last = Decimal(SIGNIFICANT) * error, (2 * error).adjusted()
    for place in range(value.adjusted(), last, -1):
        unit = Decimal(1).scaleb(place)
        if 2 * slack <= _CHANCE * unit and abs(value - value.quantize(unit)) <= slack:
            return value.quantize(unit).normalize()
    return value.quantize(Decimal(1).scaleb(last)).normalize()


def precise(degree: int) -> Context:
    """Enough digits for the terms of a polynomial as far from the origin as floats allow."""
    return Context(prec=60 + 17 * degree)
