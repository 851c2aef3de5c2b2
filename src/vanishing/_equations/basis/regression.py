"""Fit one equation to stored moments, with as few terms and digits as they allow.

The work is done in the moments' centred coordinates z, where it is well conditioned. The user's
coefficients are settled one at a time, and each choice is followed by a refit of the others.
"""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vanishing._digits import SIGNIFICANT, as_decimal, simplest
from vanishing._linalg import EPS, impose, inverse_triangular
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Moments
from vanishing._model.polynomial import Polynomial, substituted
from vanishing._typing import Array, Floats, Indices

#: Errors this small come from a computation. They are often smooth, and then do not average out.
_NUMERICAL = 1e-4
#: Residuals are larger where a polynomial is steep, which least-squares errors do not allow for.
_UNEVEN = 1.25
#: Where the leading term is nearly redundant, as on a short arc, each step only doubles its share.
_MAX_STEPS = 40


@dataclass
class Measure:
    """Sizes of polynomials in z, and their translation from and to the user's coordinates x."""

    moments: Moments
    degree: int
    unevenness: float = 1.0
    #: A level that a short form need not beat: that of the model's only generator.
    good_enough: float = 0.0

    def __post_init__(self) -> None:
        #: Noise that is largest on the farthest rows makes terms up to this much less certain.
        self.doubt = max(self.unevenness**0.75 / _UNEVEN, 1.0)
        self.basis = MonomialBasis(len(self.moments.center), self.degree)
        self.factor = self.moments.factor[: len(self.basis), : len(self.basis)]
        self.center, self.scale = decimals(self.moments.center), decimals(self.moments.scale)

    @cached_property
    def gradients(self) -> Floats:
        """The Gram matrix of the monomials' gradients."""
        return self.basis.gradient_gram(self.factor, self.moments.stride)

    @cached_property
    def roundings(self) -> Floats:
        """The Gram matrix of the errors that rounding the input leaves in the monomials."""
        return self.basis.gradient_gram(self.factor, self.moments.rounding)

    @cached_property
    def in_z(self) -> list[dict[int, Decimal]]:
        """Each monomial in x as coefficients on the monomials in z."""
        return self._table(self.center, self.scale)

    @cached_property
    def to_x(self) -> Floats:
        """Maps coefficients in z to those in x, each scaled so that the diagonal is 1."""
        table = self._table(-self.center / self.scale, 1 / self.scale)
        to_x = np.zeros((len(table), len(table)))
        for number, weights in enumerate(table):
            for lower, weight in weights.items():
                to_x[lower, number] = weight / table[lower][lower]
        return to_x

    def slope(self, polynomial: Floats) -> float:
        """The RMS change of a polynomial in z over a step of one radius."""
        return max(float(polynomial @ self.gradients @ polynomial), 1e-300) ** 0.5

    def exactly(self, terms: Polynomial) -> Array:
        """A polynomial in x as Decimal coefficients in z."""
        total = np.full(len(self.basis), Decimal(0))
        for factors, coefficient in terms.items():
            for number, weight in self.in_z[self.basis.numbers[factors]].items():
                total[number] += as_decimal(coefficient) * weight
        return total

    def centred(self, terms: Polynomial) -> Floats:
        """The same in floats, scaled so that the largest is 1 in size."""
        return ((total := self.exactly(terms)) / (np.abs(total).max() or 1)).astype(float)

    def _table(self, offset: Floats, slope: Floats) -> list[dict[int, Decimal]]:
        numbers = self.basis.numbers
        rows = (substituted(factors, offset, slope) for factors in self.basis.factors)
        return [{numbers[lower]: Decimal(weight) for lower, weight in row} for row in rows]


def decimals(values: Floats) -> Array:
    return np.array([Decimal(value) for value in values])


class MomentFit:
    """Fits equations that have one leading monomial and any of the `others`.

    `residuals` maps coefficients to a vector whose norm is the RMS value that is to be small.
    """

    def __init__(self, measure: Measure, residuals: Floats, others: Indices) -> None:
        self.measure, self.others = measure, others
        self.residuals = residuals[:, : len(measure.basis)]
        # Moving the origin brings in a monomial's divisors. Cancel those that may not appear.
        self._terms = np.eye(len(measure.basis))
        barred = np.setdiff1d(np.arange(len(measure.basis.raised)), others)
        in_x = measure.to_x[barred]
        self._terms[barred] -= inverse_triangular(in_x[:, barred]) @ in_x
        self._terms[barred, barred] = 1  # One of them may still lead.
        self._span, triangle = np.linalg.qr(self.residuals @ self._terms[:, others])
        # In these coordinates both the values and the gradients of the others are orthogonal.
        whitening = self._terms[:, others] @ inverse_triangular(triangle)
        self._steepness, rotation = np.linalg.eigh(whitening.T @ measure.gradients @ whitening)
        self._span, self._whitening = self._span @ rotation, whitening @ rotation

    def among(self, others: Indices) -> "MomentFit":
        return MomentFit(self.measure, self.residuals, others)

    def level(self, polynomial: Floats) -> float:
        """The RMS value over the RMS gradient, as a share of the radius."""
        return float(np.linalg.norm(self.residuals @ polynomial)) / self.measure.slope(polynomial)

    def rms_distance(self, polynomial: Floats) -> float:
        """The RMS value over the RMS gradient in x, where each column keeps its own unit."""
        measure, least = self.measure, self.measure.moments.scale.min()
        partials = (measure.basis.derivative(polynomial, j) for j in range(len(measure.scale)))
        slopes = np.array([np.linalg.norm(measure.factor @ each) for each in partials])
        slope = np.hypot.reduce(slopes * (least / measure.moments.scale))
        return float(np.linalg.norm(self.residuals @ polynomial) / max(slope, 1e-300) * least)

    def level_of(self, terms: Polynomial) -> float:
        return self.level(self.measure.centred(terms))

    def explained(self, polynomial: Floats, least_level: float) -> float:
        """The share of its mean square that polynomials of at least this level could take away."""
        values = self.residuals @ polynomial
        along = values @ self._span[:, self._steepness * least_level**2 <= 1]
        return float(along @ along / (values @ values))

    def equation(self, leading: int) -> Polynomial:
        """The simplest polynomial in x with this leading monomial that fits the moments."""
        fitted = self._nearest(leading)
        estimate = self._estimate(fitted)
        allowed = self.level(fitted) + np.sqrt(len(self.others)) * SIGNIFICANT * estimate.error
        # Where rounding or a poor pivot spoils a bolder attempt, fall back on a more careful one.
        for attempt in (estimate.sparse(self.measure, self.others), estimate):
            terms = attempt.rounded(self.measure, leading, self.others)
            if self.level_of(terms) <= allowed:
                return terms
        unbiased = _Estimate(fitted, estimate.spread / 1000, estimate.error)
        return unbiased.rounded(self.measure, leading, self.others)

    def _nearest(self, leading: int) -> Floats:
        """Minimise the level rather than the value, which least squares would shrink instead."""
        polynomial = first = self._terms[:, leading]
        values = self._span.T @ (self.residuals @ first)
        slopes = self._whitening.T @ (self.measure.gradients @ first)
        squared_level, ceiling = 0.0, 0.9999 / self._steepness.max(initial=EPS)
        for _ in range(_MAX_STEPS):
            solution = (squared_level * slopes - values) / (1 - squared_level * self._steepness)
            polynomial = first + self._whitening @ solution
            before, squared_level = squared_level, min(self.level(polynomial) ** 2, ceiling)
            if abs(squared_level - before) <= 1e-10 * before:
                break
        return polynomial

    def _estimate(self, fitted: Floats) -> "_Estimate":
        measure, moments, level = self.measure, self.measure.moments, self.level(fitted)
        # Noise of variance v turns g into g - v/2 laplacian(g): a noisy circle looks too large.
        bias = np.zeros_like(fitted)
        for column, stride in enumerate(moments.stride):
            twice = measure.basis.derivative(measure.basis.derivative(fitted, column), column)
            bias += (level * stride) ** 2 / 2 * self._terms[:, self.others] @ twice[self.others]
        # That holds for equal noise in all columns. The second term allows for other kinds.
        share = np.hypot(_UNEVEN / np.sqrt(moments.n_rows), min(level, 0.1) / 2)
        if level < _NUMERICAL:
            share = max(share, 0.5)
        rounding = np.sqrt(abs(fitted @ measure.roundings @ fitted))
        error = max(share * float(np.linalg.norm(self.residuals @ fitted)), rounding / 4, 8 * EPS)
        signal = np.maximum(1 - level**2 * self._steepness, 0.01)
        spread = error * self._whitening / signal
        return _Estimate(fitted + bias, spread, (error + abs(bias[0])) / measure.slope(fitted))


class _Estimate(NamedTuple):
    """The coefficients in z are ``mean + spread @ u``, for a standard normal u."""

    mean: Floats
    spread: Floats
    #: What one standard error adds to the level.
    error: float
    #: Monomials in x whose coefficients are known to be zero.
    dropped: frozenset[int] = frozenset()

    def sparse(self, measure: Measure, others: Indices) -> "_Estimate":
        """Drop the terms in x that cannot be told from zero, the least significant first."""
        state = np.column_stack([self.mean, self.spread])
        with np.errstate(all="ignore"):
            in_x = measure.to_x[others] @ state
            degrees = np.array([len(measure.basis.factors[number]) for number in others])
            kept = np.ones(len(others), bool)
            while True:
                scores = np.abs(in_x[:, 0]) / np.linalg.norm(in_x[:, 1:], axis=1)
                doubtful = np.flatnonzero(kept & (scores < SIGNIFICANT * measure.doubt))
                if len(doubtful) == 0:
                    break
                # Either of two terms may stand in for the other. Then the simpler one should stay.
                chosen = doubtful[np.argmin(scores[doubtful] - degrees[doubtful])]
                kept[chosen], constraint = False, in_x[chosen].copy()
                impose(state, constraint)
                impose(in_x, constraint)
        return _Estimate(state[:, 0], state[:, 1:], self.error, frozenset(others[~kept].tolist()))

    def rounded(self, measure: Measure, leading: int, others: Indices) -> Polynomial:
        """Round the coefficients in x from the top degree down.

        In that order each depends on one coefficient in z and on those already settled, whose
        share is known exactly. So no digits are lost, however far away the origin is.
        """
        state = np.column_stack([self.mean, self.spread])
        unit = measure.in_z[leading][leading]
        settled = np.full(len(state), Decimal(0))
        terms: Polynomial = {}
        for number in [leading, *others[::-1].tolist()]:
            if number in self.dropped:
                continue
            own = measure.in_z[number][number]
            value = (Decimal(state[number, 0]) * unit - settled[number]) / own
            error = max(np.linalg.norm(state[number, 1:]), 4 * EPS * abs(state[number, 0]), 1e-30)
            coefficient = simplest(value, Decimal(float(error)) * unit / own)
            if state[number, 1:].any():
                miss = float((value - as_decimal(coefficient)) * own / unit)
                impose(state, np.concatenate([[miss], state[number, 1:]]))
            if coefficient:
                terms[measure.basis.factors[number]] = coefficient
                for lower, weight in measure.in_z[number].items():
                    settled[lower] += as_decimal(coefficient) * weight
        return terms
