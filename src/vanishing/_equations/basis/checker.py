"""Hold rows against a basis's equations: how far off each is, and which equations it breaks.

Among the fitted rows, the generators and the printed equations agree to within the noise, and the
generators are the more precise. Beyond those rows the generators drift, on terms that could not be
told from zero. So wherever the two part, the printed equations rule.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from vanishing._equations.basis.derive import are_short, equations
from vanishing._errors import InputError
from vanishing._model.checks import require
from vanishing._model.evaluate import by_block
from vanishing._model.expansion import MonomialBasis
from vanishing._model.geometry import Findings, ZeroSet, norms
from vanishing._model.ideal import Ideal, Scatter
from vanishing._typing import Array, Floats, Matrix

#: A row breaks an equation if it is this many times the equation's own noise away from it.
_SIGMAS = 4.5
#: Where a gradient is below this share of its RMS, a first-order distance overstates the true one.
_LEAST_SLOPE = 0.5


class Checker:
    """The row-by-row methods of `Laws`, for a basis."""

    def __init__(self, ideal: Ideal) -> None:
        self._ideal, self.n_checked = ideal, 0
        if (scatter := ideal.scatter) is None:
            require(not len(ideal.degrees), "it lacks the scatter that distances need")
            return
        center, self._radius = scatter.moments.center, scatter.moments.radius
        scale, self._slack = self._radius * ideal.column_units, scatter.max_distance / self._radius
        generators = ideal.circuit.recentred(center, scale), ideal.degrees, scatter.slopes
        self._fitted = ZeroSet(center, scale, *generators, scatter.codimension, self._slack)
        if are_short(ideal):
            with suppress(InputError):  # They cannot be simplified, as `equations` will tell.
                self._take_equations(scatter)

    def project(self, X: Matrix) -> Floats:
        if self._ideal.scatter is None:
            return by_block(self._ideal.circuit, X, lambda block: block.astype(np.float64))
        feet = self._by_block(X, lambda _, points: self._feet(points))
        return self._fitted.center + self._fitted.scale * feet

    def distance(self, X: Matrix) -> Floats:
        return self.findings(X).distance

    def is_outlier(self, X: Matrix) -> Array:
        return self.findings(X).is_outlier

    def broken(self, X: Matrix) -> Array:
        if self.n_checked < len(self._ideal.degrees):
            raise InputError(
                "The equations are too long to check one by one. Use is_outlier, or fit fewer "
                "columns or a lower max_degree."
            )
        return self._by_block(X, self._broken) if self.n_checked else self.findings(X).broken

    def findings(self, X: Matrix) -> Findings:
        """An outlier is too far from the zero set, or from one equation, for noise."""

        def of_block(block: Array, points: Floats) -> Floats:
            distance = self._fitted.distances(block, points, self._feet(points))
            is_far = distance > self._slack + self._rounding(block, points)
            broken = [self._broken(block, points)] if self.n_checked else []
            return np.column_stack([distance * self._radius, is_far, *broken])

        if self._ideal.scatter is None:
            found = by_block(self._ideal.circuit, X, lambda block: np.zeros((len(block), 2)))
        else:
            found = self._by_block(X, of_block)
        return Findings(found[:, 0].copy(), found[:, 1:].sum(axis=1) > 0, found[:, 2:] > 0)

    def _take_equations(self, scatter: Scatter) -> None:
        moments, found = scatter.moments, equations(self._ideal)
        basis = MonomialBasis(len(moments.center), moments.degree)
        polynomials = np.zeros((len(found), len(basis)))
        for row, each in zip(polynomials, found, strict=True):
            row[: len(np.asarray(each.centred))] = each.centred
        circuit, self.n_checked = basis.circuit(polynomials, moments.stride), len(found)
        self._printed = replace(self._fitted, circuit=circuit, slopes=np.ones(len(found)))
        levels = np.linalg.norm(polynomials @ moments.factor.T, axis=1)
        # What an exact equation leaves is the rounding of its digits, which is not bell-shaped.
        levels = np.maximum(levels, np.clip(20 * levels, 1e-10, 1e-6))
        self._limits = _SIGMAS * scatter.tails * levels
        # Distances may be from the printed equations, so their noise counts too.
        self._slack *= np.max(levels * moments.radius / scatter.noise, initial=1)

    def _by_block(self, X: Matrix, function: Callable[[Array, Floats], Array]) -> Array:
        points, step = self._fitted.points, self._fitted.rows_at_once
        with np.errstate(all="ignore"):
            return by_block(self._ideal.circuit, X, lambda rows: function(rows, points(rows)), step)

    def _broken(self, block: Array, points: Floats) -> Array:
        limits = self._limits + self._rounding(block, points)[:, None]
        return _exceeds(self._printed, points, limits, _LEAST_SLOPE)

    def _rounding(self, block: Array, points: Floats) -> Floats:
        """An exact equation must allow for the rounding of new rows, which may be float32."""
        precision = 4 * max(np.finfo(np.result_type(block.dtype, np.float32)).eps, 1e-13)
        return precision * norms(points + self._fitted.center / self._fitted.scale)

    def _feet(self, points: Floats) -> Floats:
        feet = self._fitted.nearest(points)
        noise = np.full((len(points), 1), self._fitted.slack / 4)
        if self.n_checked and (apart := _exceeds(self._printed, feet, noise, 1).any(axis=1)).any():
            others = self._printed.nearest(points[apart])
            feet[apart] = np.where(np.isnan(others), feet[apart], others)
        return feet


def _exceeds(zero_set: ZeroSet, points: Floats, limits: Floats, least_slope: float) -> Array:
    """Whether each first-order distance is over its limit, or NaN. Few points need a gradient."""
    exceeds = ~(np.abs(zero_set.values(points)) <= least_slope * limits)
    if len(rows := np.flatnonzero(exceeds.any(axis=1))):
        values, jacobians = zero_set.linearised(points[rows])
        distances = np.abs(values) / np.maximum(np.linalg.norm(jacobians, axis=2), least_slope)
        exceeds[rows] = ~(distances <= limits[rows])
    return exceeds
