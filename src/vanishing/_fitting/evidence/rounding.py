"""Write a measured number with only the digits that its error supports."""

from decimal import Decimal
from fractions import Fraction

from vanishing._digits import SIGNIFICANT, Coefficient, as_decimal, simplest

#: A ratio with a larger denominator than this looks exact, and so needs digits to spare.
_SMALL_DENOMINATOR, _DIGITS_TO_SPARE = 12, Decimal("1e-5")
#: A number is singled out if one as simple would lie within the error no more often than this.
_CHANCE = Decimal("0.3")


def written(value: Decimal, error: Decimal, ratios: bool) -> tuple[Coefficient, bool]:
    """`value` as it is to be written, and whether that is a simple number that the rows single out.

    Beside measured coefficients there are no `ratios`, which would claim more than is known.
    """
    spare = min(int((_DIGITS_TO_SPARE / error).sqrt()), 1000)
    number = simplest(value, error, max(_SMALL_DENOMINATOR, spare) if ratios else 1)
    if isinstance(number, Fraction) and (number.denominator > 1 or not number):
        return number, True
    _, digits, place = as_decimal(number).normalize().as_tuple()
    if 2 * Decimal(SIGNIFICANT) * error <= _CHANCE * Decimal(1).scaleb(int(place)):
        return number, len(digits) <= 3
    if isinstance(number, Fraction) and (abs(number) < 100 or error < _CHANCE / 4):
        return number, abs(number) < 3
    # As in a paper, the last digit is the error's first, or its second if the first is small.
    return value.quantize(Decimal(1).scaleb((error / 2).adjusted())).normalize(), False
