"""A number with its standard error, written as in a paper."""

from decimal import Decimal, localcontext
from typing import Any, Self

import numpy as np

from vanishing._typing import Floats

#: A smaller relative error comes from the arithmetic, and says nothing about the data.
_ARITHMETIC = Decimal("1e-11")


class Measured(Decimal):
    """Such as ``(7.3206 ± 0.0016)e-7``: the error has two digits, and the value ends with it.

    Constants that are strongly correlated get more, down to the `finest` error that each would have
    if the others were known. Otherwise rounding them one by one would give another function.
    """

    error: Decimal
    finest: Decimal

    def __new__(
        cls, value: Decimal | float, error: Decimal | float, finest: Decimal | float
    ) -> Self:
        number = super().__new__(cls, value)
        number.error, number.finest = abs(Decimal(error)), abs(Decimal(finest))
        return number

    def copy_abs(self) -> "Measured":
        return Measured(super().copy_abs(), self.error, self.finest)

    def __str__(self) -> str:
        value = Decimal(self)
        if self.error <= _ARITHMETIC * abs(value):
            return _in_digits(value, 12 if self.error < _ARITHMETIC * abs(value) / 100 else 10)
        lead = max(abs(value), self.error).adjusted()
        place = max(
            min(self.error.adjusted() - 1, (2 * self.finest or self.error).adjusted()), lead - 15
        )
        power = 0 if -4 < lead < 6 and place <= 0 else lead
        with localcontext(prec=40):
            last = Decimal(1).scaleb(place - power)
            value, error = (each.scaleb(-power).quantize(last) for each in (value, self.error))
        return f"({value:f} ± {error:f})" + f"e{power}" * bool(power)

    def __format__(self, *_: Any) -> str:
        return str(self)


def _in_digits(value: Decimal, count: int) -> str:
    digits, _, power = f"{float(value):.{count}g}".partition("e")
    return f"{digits}e{int(power)}" if power else digits


def conditional_errors(spread: Floats) -> Floats:
    """The error of each number if all the others were known, where theirs are ``spread @ u``."""
    errors = np.hypot.reduce(spread, axis=1, initial=0)
    is_free = errors > 0
    if is_free.any():
        inverse = np.linalg.pinv(spread[is_free] / errors[is_free, None], 1e-13)
        errors[is_free] /= np.maximum(np.linalg.norm(inverse, axis=0), 1)
    return errors
