"""An equation in the user's columns and units, whatever kind of model it came from."""

from dataclasses import dataclass

from vanishing._model.law import Verdict
from vanishing._model.polynomial import Polynomial
from vanishing._monomials import columns_of
from vanishing._typing import Floats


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
        return any(j < 0 for each in self.terms for j in each)

    @property
    def columns(self) -> list[int]:
        return columns_of(self.terms)
