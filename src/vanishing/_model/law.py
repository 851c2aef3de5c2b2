"""One law: its polynomial exactly as it is printed, and how near to it the rows keep."""

import re
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from functools import cached_property

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.polynomial import Polynomial, moved, multiplied
from vanishing._model.terms import Terms
from vanishing._monomials import Monomial, columns_of
from vanishing._typing import Array, Floats, Indices

#: Normal noise passes this many standard deviations in one row of 150,000.
LIMIT = 4.5
_NUMBER = re.compile(r"-?\d{1,999}(/[1-9]\d{0,999}|(\.\d{1,999})?E[-+]\d{1,5})?")
#: Bounds on the work that a model file can ask for.
_MAX_DEGREE, _MAX_EXPANDED = 80, 10**6
#: An exact law allows for this many roundings of a value, and this share of its column's extent.
ROUNDINGS, FINEST = 4, 1e-10


@dataclass(frozen=True, eq=False)
class Noise:
    """Column j has the variance ``absolute[j] + relative[j] * x[j]**2``."""

    absolute: Floats
    relative: Floats
    #: Where a squared derivative is below this, as at a crossing, second-order errors take over.
    least_slopes: Floats

    def in_columns(self, X: Floats) -> Floats:
        """The variance of each value in `X`, which has shape (n_columns, n_rows)."""
        return self.absolute[:, None] + self.relative[:, None] * X**2

    def in_value(self, X: Floats, gradient: Floats) -> Floats:
        """The variance of a polynomial that has this gradient at each row."""
        slopes = np.maximum(gradient**2, self.least_slopes[:, None])
        return self.absolute @ slopes + self.relative @ (gradient * X) ** 2


class Verdict(StrEnum):
    """What a law leaves over, from the best to the worst."""

    #: No more than the rounding of the recorded digits.
    EXACT = "exact"
    WITHIN_NOISE = "within_noise"
    #: A pattern, or else another kind of function fits as well.
    APPROXIMATE = "approximate"


@dataclass(frozen=True, eq=False)
class Factor:
    """A polynomial as a model file holds it, with its terms in writing order."""

    #: Each term's columns, by their places among the law's own: x0 * x2**2 is (0, 2, 2).
    #: The logarithm of column j is ~j.
    monomials: tuple[tuple[int, ...], ...]
    #: A whole number or ratio such as -3/2, or a measurement with an exponent such as 4.905E+0.
    coefficients: tuple[str, ...]

    def __post_init__(self) -> None:
        distinct = {tuple(sorted(each)) for each in self.monomials} & set(self.monomials)
        require(len(distinct) == len(self.monomials) == len(self.coefficients), "its terms clash")
        require(all(map(_NUMBER.fullmatch, self.coefficients)), "a coefficient is not a number")
        require(any(self.monomials) and all(self.polynomial.values()), "a law has no terms")

    @classmethod
    def of(cls, polynomial: Polynomial) -> "Factor":
        values = polynomial.values()
        written = (f"{each:E}" if isinstance(each, Decimal) else str(each) for each in values)
        return cls(tuple(polynomial), tuple(written))

    @cached_property
    def polynomial(self) -> Polynomial:
        values = (Decimal(each) if "E" in each else Fraction(each) for each in self.coefficients)
        return dict(zip(self.monomials, values, strict=True))


@dataclass(frozen=True, eq=False)
class Expression:
    """A product of polynomials, which is computed in the coordinates ``x / scale - origin``.

    A logarithm is that of x itself.
    """

    columns: Indices
    #: Several only for a union of shapes.
    factors: tuple[Factor, ...]
    scale: Floats
    origin: Floats

    def __post_init__(self) -> None:
        check_indices("columns", self.columns)
        for name in ("scale", "origin"):
            check_floats(name, getattr(self, name), self.columns.shape)
        require((self.scale > 0).all() and (np.diff(self.columns) > 0).all(), "a law has no scale")
        monomials = [each for factor in self.factors for each in factor.monomials]
        used = columns_of(monomials)
        require(used and used == [*range(len(self.columns))], "a law's terms miss its columns")
        work = np.prod([sum(map(self._n_divisors, each.monomials)) for each in self.factors])
        require(self.degree <= _MAX_DEGREE and work <= _MAX_EXPANDED, "a law is too large")

    @property
    def degree(self) -> int:
        return sum(max(map(len, each.monomials)) for each in self.factors)

    @cached_property
    def logged(self) -> list[int]:
        """The places of the columns whose logarithm it takes."""
        monomials = (each for factor in self.factors for each in factor.monomials)
        return sorted({~j for each in monomials for j in each if j < 0})

    @cached_property
    def _centred(self) -> tuple[dict[Monomial, float], Fraction]:
        scale = [Fraction(each) for each in self.scale.tolist()]
        offset = [a * Fraction(b) for a, b in zip(scale, self.origin.tolist(), strict=True)]
        offset, scale = offset + [Fraction(0)] * len(scale), scale + [Fraction(1)] * len(scale)
        exact = multiplied(moved(each.polynomial, offset, scale) for each in self.factors)
        largest = max(map(abs, exact.values()))
        return {monomial: float(value / largest) for monomial, value in exact.items()}, largest

    @property
    def centred(self) -> dict[Monomial, float]:
        """The terms in those coordinates, divided by `size`, which makes the largest 1."""
        return self._centred[0]

    @property
    def size(self) -> Fraction:
        return self._centred[1]

    def scaled(self, X: Array) -> Floats:
        """The own columns of some rows over their scale, of shape (n_columns, n_rows)."""
        return X.T[self.columns] / self.scale[:, None]

    def linearised(self, scaled: Floats) -> tuple[Floats, Floats]:
        """The values and the gradient of `centred` at `scaled` rows.

        The value is not finite where a logarithm is not defined.
        """
        logged, n_columns = self.logged, len(self.columns)
        Z = np.vstack(
            [scaled - self.origin[:, None], np.log(scaled[logged] * self.scale[logged, None])]
        )
        places = {~j: n_columns + number for number, j in enumerate(logged)}
        terms = Terms.of(tuple(tuple(places.get(j, j) for j in m) for m in self.centred), len(Z))
        coefficients = np.array([*self.centred.values()])
        gradient = terms.gradient(terms.partials(Z), coefficients)
        gradient[logged] += gradient[n_columns:] / scaled[logged]
        return coefficients @ terms.values(Z), gradient[:n_columns]

    def _n_divisors(self, monomial: Monomial) -> float:
        moved = (j for j in set(monomial) if j >= 0 and self.origin[j])
        return float(np.prod([monomial.count(j) + 1.0 for j in moved]))


@dataclass(frozen=True, eq=False)
class Law:
    """An expression that is zero on the rows, or constant within each group of them."""

    expression: Expression
    verdict: Verdict
    #: Of the rows that are complete in its columns, the share that keep it.
    share: float
    #: This, `rms_value` and `slopes` are those of the centred expression, in the scaled columns.
    noise: Noise
    #: The RMS value, and the RMS of each derivative, on the rows that keep it.
    rms_value: float
    slopes: Floats
    #: A row breaks the law if its value is more than this many standard deviations.
    limit: float
    #: The relative rounding error of the type in which the fitted rows were stored.
    precision: float
    #: A typical value of each scaled column, and the RMS distance from it.
    middle: Floats
    extent: Floats
    #: False if other laws imply it, apart from stray parts of their zero set.
    is_independent: bool = True
    #: A row for each term, factor by factor: its unrounded coefficient, and then how that moves
    #: with each of some standard normal errors. All are multiples of the printed coefficient.
    estimates: Floats | None = None

    def __post_init__(self) -> None:
        if self.estimates is not None:
            n_terms = sum(len(each.monomials) for each in self.expression.factors)
            check_floats("estimates", self.estimates, (n_terms, None))
            require(self.estimates.size, "a law's estimates are empty")
        for name in ("slopes", "middle", "extent"):
            check_floats(name, getattr(self, name), self.columns.shape)
        for part in (self.noise.absolute, self.noise.relative, self.noise.least_slopes):
            check_floats("noise", part, self.columns.shape)
            require((part >= 0).all(), "a law's noise is negative")
        sizes = np.array([self.share, self.rms_value, self.limit, self.precision], float)
        require(np.isfinite(sizes).all() and (sizes >= 0).all(), "a law's sizes are impossible")
        require(self.share <= 1 and (self.extent > 0).all(), "a law's rows are impossible")
        require(0 < self.slope(np.ones(len(self.columns))) < np.inf, "a law has no gradient")

    @property
    def columns(self) -> Indices:
        return self.expression.columns

    def slope(self, units: Floats) -> float:
        """The RMS gradient, where a step of `units` along each own column counts as 1."""
        return float(np.hypot.reduce(self.slopes * (units / self.expression.scale)))

    @property
    def rms_distance(self) -> float:
        """The RMS value over the RMS gradient, with each column in its own unit."""
        return self.rms_value / self.slope(np.ones(len(self.columns)))

    @property
    def spread_left(self) -> float:
        """The RMS distance as a share of the columns' spread, whatever their units."""
        return self.rms_value / float(np.hypot.reduce(self.slopes * self.extent))

    def is_broken(self, X: Array) -> Array:
        """Whether each row is too far off for noise. False where it has a gap in these columns."""
        with np.errstate(all="ignore"):
            values, _, allowed = self.linearised(X, X.dtype)
            holds = (np.abs(values) <= allowed) & (allowed < np.inf)
        return ~holds & ~np.isnan(X.T[self.columns]).any(axis=0)

    def linearised(self, X: Array, dtype: np.dtype[np.generic]) -> tuple[Floats, Floats, Floats]:
        """The centred expression's values and gradient, and the largest values that keep the law.

        `dtype` is the type in which the rows were stored.
        """
        precision = max(self.precision, float(np.finfo(np.result_type(dtype, np.float32)).eps))
        scaled = self.expression.scaled(X)
        values, gradient = self.expression.linearised(scaled)
        errors = ROUNDINGS * precision * np.abs(scaled) + FINEST * self.extent[:, None]
        allowed = self.limit * np.sqrt(self.noise.in_value(scaled, gradient))
        return values, gradient, allowed + np.sum(np.abs(gradient) * errors, axis=0)
