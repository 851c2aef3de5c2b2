"""The monomials of one degree beside O, measured in one pass, and what it means to vanish."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from vanishing._blocks import ColumnSummary, Rows
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.candidates import factor_of, terms_at
from vanishing._linalg import EPS, triangular_factor
from vanishing._model.circuit import Circuit
from vanishing._monomials import Monomial, divisors
from vanishing._typing import Floats, Indices

#: The rounding error in a polynomial's value, relative to the size of its terms.
_CANCELLATION = 256 * EPS


class Combinations(NamedTuple):
    """The number of each one's leading term, and the coefficients as columns."""

    leading: Indices
    coefficients: Floats


class TermFactors(NamedTuple):
    """Monomials as the columns of two small matrices.

    The polynomial with coefficients c has an RMS value of ``norm(values @ c)`` on the rows, and an
    RMS gradient of ``norm(gradients @ c)`` in the frame.
    """

    monomials: Sequence[Monomial]
    #: Upper triangular or trapezoidal.
    values: Floats
    gradients: Floats

    def followed_by(
        self, monomials: Sequence[Monomial], circuit: Circuit, rows: Rows, n_rows: int
    ) -> "TermFactors":
        """Measure the next degree's `monomials`: the constant, and the outputs of `circuit`."""
        gradients = triangular_factor(self._gradients_of(monomials))
        factor = factor_of(rows, partial(terms_at, circuit), circuit.size)
        return TermFactors(monomials, factor / np.sqrt(n_rows), gradients)

    def first(self, count: int) -> "TermFactors":
        monomials, values, gradients = self
        return TermFactors(monomials[:count], values[:count, :count], gradients[:, :count])

    def _gradients_of(self, monomials: Sequence[Monomial]) -> Floats:
        """Each partial derivative is a multiple of one of these terms, so no row is read."""
        place = {monomial: k for k, monomial in enumerate(self.monomials)}
        derivatives = defaultdict(list)
        for k, monomial in enumerate(monomials):
            for i, divisor in divisors(monomial).items():
                derivatives[i].append((k, place[divisor], monomial.count(i)))
        pieces: list[Floats] = []
        for entries in derivatives.values():
            columns, sources, powers = np.transpose(entries)
            factor = triangular_factor(self.values[:, sources] * powers)
            pieces.append(np.zeros((len(factor), len(monomials))))
            pieces[-1][:, columns] = factor
            if sum(map(len, pieces)) > 2 * len(monomials):
                pieces = [triangular_factor(np.vstack(pieces))]
        return np.vstack(pieces)


@dataclass(frozen=True)
class Tolerance:
    """A polynomial vanishes if its RMS value is within `tol` times its size, or within rounding."""

    frame: Frame
    tol: float
    #: What measures that size: the RMS gradient, all coefficients, or the leading one alone.
    size: Literal["gradient", "coefficients", "leading"]
    #: The step along each column that counts as a distance of 1. None stands for all ones.
    units: Floats | None = None

    @classmethod
    def distance(
        cls, columns: ColumnSummary, dtype: np.dtype[Any], tol: float, units: Floats | None = None
    ) -> "Tolerance":
        """VCA's tolerance: the RMS first-order distance from the rows to a zero set."""
        steps = 1.0 if units is None else units
        frame = Frame.of(columns, dtype, tol * steps)
        unit = float((frame.scale / steps)[np.argmax(columns.std)])
        return cls(replace(frame, unit=unit), tol, "gradient", units)

    @property
    def in_frame(self) -> float:
        """`tol` for coordinates of radius 1, where a larger one than 1e8 would change nothing."""
        return min(self.tol / self.frame.unit if self.size == "gradient" else self.tol, 1e8)

    def allowance(self, terms: TermFactors) -> Floats:
        """The square A for which c vanishes if ``norm(values @ c) <= norm(A @ c)``.

        That leaves out the share of a leading coefficient, which is `per_leading`.
        """
        per_gradient = max(self.frame.rounding, self.in_frame if self.size == "gradient" else 0)
        per_term = _CANCELLATION * np.linalg.norm(terms.values, axis=0)
        per_term += self.in_frame if self.size == "coefficients" else 0
        return triangular_factor(np.vstack([per_gradient * terms.gradients, np.diag(per_term)]))

    @property
    def per_leading(self) -> float:
        return self.in_frame if self.size == "leading" else 0.0

    def normalized(self, terms: TermFactors, polynomials: Combinations) -> Floats:
        """Scaled to size 1, with positive leading coefficients. RMS values are then levels."""
        leading, coefficients = polynomials
        first = coefficients[leading, np.arange(len(leading))]
        if self.size == "leading":
            return coefficients / first
        if self.size == "coefficients":
            sizes = np.linalg.norm(coefficients, axis=0)
        else:
            sizes = np.linalg.norm(terms.gradients @ coefficients, axis=0) / self.frame.unit
        return coefficients / np.copysign(sizes, first)
