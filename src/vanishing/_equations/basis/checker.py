"""Hold rows against a basis's equations: how far off each is, and which equations it breaks.

Among the fitted rows, the generators and the printed equations agree to within the noise, and the
generators are the more precise. Beyond those rows the generators drift, on terms that could not be
told from zero. So wherever the two part, the printed equations rule.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._equations.basis.derive import are_short, equations
from vanishing._errors import InputError
from vanishing._model.checks import require
from vanishing._model.evaluate import require_columns
from vanishing._model.expansion import MonomialBasis
from vanishing._model.geometry import Findings, ZeroSet, norms
from vanishing._model.ideal import Ideal
from vanishing._typing import Array, Floats, Matrix

#: A row breaks an equation if it is this many times the equation's own noise away from it.
_SIGMAS = 4.5
#: Where a gradient is below this share of its RMS, a first-order distance overstates the true one.
_LEAST_SLOPE = 0.5


@dataclass(frozen=True, eq=False)
class Checker:
    """The row-by-row methods of a model with equations."""

    ideal: Ideal
    #: None if there are no equations.
    fitted: ZeroSet | None = None
    #: None also if they are too long to be read.
    printed: ZeroSet | None = None
    #: The RMS distance of the fitted rows from each printed equation, in radii.
    levels: Floats | None = None

    @staticmethod
    def of(ideal: Ideal) -> "Checker":
        if not len(ideal.degrees):
            return Checker(ideal)
        require(ideal.scatter, "it lacks the scatter that distances need")
        fitted = ZeroSet.of(ideal)
        if are_short(ideal):
            with suppress(InputError):  # They cannot be simplified, as `equations` will tell.
                return Checker(ideal, fitted, *_printed(ideal, fitted))
        return Checker(ideal, fitted)

    @property
    def n_checked(self) -> int:
        """The number of equations that rows are held against one by one."""
        return 0 if self.levels is None else len(self.levels)

    def project(self, X: Matrix) -> Floats:
        """The nearest point of the zero set to each row, or NaN where no real zero is found."""
        if (fitted := self.fitted) is None:
            return self._by_block(X, lambda block: [block.astype(np.float64)])[0]
        return self._by_block(
            X, lambda block: [fitted.center + fitted.scale * self._feet(fitted.points(block))]
        )[0]

    def distance(self, X: Matrix) -> Floats:
        """The distance to that point, or infinity."""
        return self.findings(X).distance

    def is_outlier(self, X: Matrix) -> Array:
        """Whether each row is too far from the zero set, or from one equation, for noise."""
        return self.findings(X).is_outlier

    def broken(self, X: Matrix) -> Array:
        """Whether each row breaks each equation."""
        if self.n_checked < len(self.ideal.degrees):
            raise InputError(
                "The equations are too long to check one by one. Use is_outlier, or fit fewer "
                "columns or a lower max_degree."
            )
        return self._by_block(X, lambda block: [self._broken(block)])[0]

    def findings(self, X: Matrix) -> Findings:
        return Findings(*self._by_block(X, self._findings))

    def _by_block(self, X: Matrix, function: Callable[[Array], Sequence[Array]]) -> list[Array]:
        require_columns(self.ideal.circuit, X)
        results = []
        for part in slices(X.shape[0], self.fitted.rows_at_once if self.fitted else 2**14):
            require_finite(block := dense(X[part]))
            with np.errstate(all="ignore"):
                results.append(function(block))
        return [np.concatenate(each) for each in zip(*results, strict=True)]

    def _findings(self, block: Array) -> Findings:
        fitted, scatter = self.fitted, self.ideal.scatter
        if fitted is None or scatter is None:
            return Findings(np.zeros(len(block)), np.zeros(len(block), bool), self._broken(block))
        points = fitted.points(block)
        distance = fitted.distances(block, points, self._feet(points))
        slack, rounding = fitted.slack, _rounding(fitted, points, block.dtype)
        if self.levels is not None:
            # Distances may be from the printed equations, so their noise counts too.
            slack *= np.max(self.levels * scatter.moments.radius / scatter.noise, initial=1)
        broken = self._too_far(points, rounding)
        is_outlier = (distance > slack + rounding) | broken.any(axis=1)
        return Findings(distance * scatter.moments.radius, is_outlier, broken)

    def _broken(self, block: Array) -> Array:
        if self.fitted is None:
            return np.zeros((len(block), 0), bool)
        points = self.fitted.points(block)
        return self._too_far(points, _rounding(self.fitted, points, block.dtype))

    def _too_far(self, points: Floats, rounding: Floats) -> Array:
        """From each printed equation. This needs no search for the nearest point."""
        if self.printed is None or self.levels is None or self.ideal.scatter is None:
            return np.zeros((len(points), 0), bool)
        limits = _SIGMAS * self.ideal.scatter.tails * self.levels + rounding[:, None]
        return _exceeds(self.printed, points, limits, _LEAST_SLOPE)

    def _feet(self, points: Floats) -> Floats:
        assert self.fitted is not None
        feet = self.fitted.nearest(points)
        if self.printed is not None:
            noise = np.full((len(feet), 1), self.fitted.slack / 4)
            if len(apart := np.flatnonzero(_exceeds(self.printed, feet, noise, 1).any(axis=1))):
                others = self.printed.nearest(points[apart])
                feet[apart] = np.where(np.isnan(others), feet[apart], others)
        return feet


def _printed(ideal: Ideal, fitted: ZeroSet) -> tuple[ZeroSet, Floats]:
    """The zero set of the simplified equations, and the level of each."""
    assert ideal.scatter is not None
    moments, found = ideal.scatter.moments, equations(ideal)
    basis = MonomialBasis(len(moments.center), moments.degree)
    polynomials = np.zeros((len(found), len(basis)))
    for row, each in zip(polynomials, found, strict=True):
        assert each.centred is not None
        row[: len(each.centred)] = each.centred
    circuit = basis.circuit(polynomials, moments.stride)
    printed = replace(fitted, circuit=circuit, slopes=np.ones(len(found)))
    levels = np.linalg.norm(polynomials @ moments.factor.T, axis=1)
    # What an exact equation leaves is the rounding of its digits, which is far from bell-shaped.
    return printed, np.maximum(levels, np.clip(20 * levels, 1e-10, 1e-6))


def _rounding(zero_set: ZeroSet, points: Floats, dtype: np.dtype[np.generic]) -> Floats:
    """An exact equation must allow for the rounding of new rows, which may be float32."""
    precision = 4 * max(np.finfo(np.result_type(dtype, np.float32)).eps, 1e-13)
    return precision * norms(points + zero_set.center / zero_set.scale)


def _exceeds(zero_set: ZeroSet, points: Floats, limits: Floats, least_slope: float) -> Array:
    """Whether each first-order distance is over its limit, or NaN. Few points need a gradient."""
    exceeds = ~(np.abs(zero_set.values(points)) <= least_slope * limits)
    if len(rows := np.flatnonzero(exceeds.any(axis=1))):
        values, jacobians = zero_set.linearised(points[rows])
        distances = np.abs(values) / np.maximum(np.linalg.norm(jacobians, axis=2), least_slope)
        exceeds[rows] = ~(distances <= limits[rows])
    return exceeds
