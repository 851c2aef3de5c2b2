"""The nearest point of an ideal's zero set, and the distance to it.

Newton's method lands each point on the zero set, and the point then slides along it for as long as
that brings it nearer. Both are local, so points that start far off are tried from several sides.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate, tangent_rows
from vanishing._model.ideal import Ideal
from vanishing._typing import Array, Floats, Matrix

# Lengths here are in RMS radii of the training points.
_CONVERGED = 1e-10
_ALIGNED = 1e-6
_NEAR = 0.15
_FARTHEST_START = 1e6
_MAX_LANDING_STEPS, _MAX_SLIDES, _RESTARTS = 150, 40, 6
_ROWS_AT_ONCE = 8192


def distance(ideal: Ideal, X: Matrix) -> Floats:
    """The distance from each row to the zero set, or infinity where no real zero is found."""
    lengths = [np.hypot.reduce(move / ideal.column_units, axis=1) for _, move in _moves(ideal, X)]
    return np.nan_to_num(np.abs(np.concatenate(lengths)), nan=np.inf, posinf=np.inf)


def project(ideal: Ideal, X: Matrix) -> Floats:
    """The nearest point of the zero set to each row, or NaN where no real zero is found."""
    return np.concatenate([nearest for nearest, _ in _moves(ideal, X)])


def is_outlier(ideal: Ideal, X: Matrix) -> Array:
    """Whether each row is farther from the zero set than noise would take it."""
    return distance(ideal, X) > ideal.max_distance


def is_near(ideal: Ideal, X: Floats) -> Array:
    """Nearly the opposite of `is_outlier`, and far quicker, for a block of training rows."""
    zero_set, center, scale = _ZeroSet.of(ideal)
    near = np.empty(len(X), bool)
    for part in slices(len(X), _rows_at_once(ideal)):
        with np.errstate(all="ignore"):
            near[part] = zero_set.is_near((X[part] - center) / scale)
    return near


def recentred(circuit: Circuit, center: Floats, scale: Floats) -> Circuit:
    """The same polynomials as functions of ``(x - center) / scale``."""
    old = circuit.projection
    shift = center[old.columns] - (0.0 if old.center is None else old.center)
    weights, bias = old.weights * scale[old.columns], old.bias + old.weights @ shift
    return replace(circuit, projection=replace(old, weights=weights, bias=bias, center=None))


def _moves(ideal: Ideal, X: Matrix) -> Iterator[tuple[Floats, Floats]]:
    """Block by block, the nearest points and the steps that lead to them."""
    evaluate(ideal.circuit, X[:0])  # Refuses the wrong number of columns.
    require(ideal.scatter or not len(ideal.degrees), "it lacks the scatter that distances need")
    for part in slices(X.shape[0], _rows_at_once(ideal)):
        block = dense(X[part]).astype(np.float64)
        require_finite(block)
        if ideal.scatter is None:
            yield block, np.zeros_like(block)
            continue
        zero_set, center, scale = _ZeroSet.of(ideal)
        with np.errstate(all="ignore"):
            nearest = zero_set.nearest(np.clip((block - center) / scale, -1e150, 1e150)) * scale
            result = center + nearest, nearest - (block - center)
        yield result


def _rows_at_once(ideal: Ideal) -> int:
    return min(max(tangent_rows(ideal.circuit, ideal.circuit.n_columns), 16), _ROWS_AT_ONCE)


@dataclass(frozen=True)
class _ZeroSet:
    circuit: Circuit
    degrees: Array
    slopes: Floats
    codimension: int
    #: Fitted generators that outnumber the codimension meet only to within this distance.
    slack: float

    @classmethod
    def of(cls, ideal: Ideal) -> tuple["_ZeroSet", Floats, Floats]:
        """The zero set in the coordinates ``(x - center) / scale``, and those two."""
        scatter = ideal.scatter
        assert scatter is not None
        center, radius = scatter.moments.center, scatter.moments.radius
        scale, slack = radius * ideal.column_units, scatter.max_distance / radius
        circuit = recentred(ideal.circuit, center, scale)
        return (
            cls(circuit, ideal.degrees, scatter.slopes, scatter.codimension, slack),
            center,
            scale,
        )

    def is_near(self, points: Floats) -> Array:
        """Whether two Newton steps, from each point, stay within the slack and end on a zero."""
        values, jacobians = self._linearised(points)
        first = self._solve(jacobians, values)
        values, jacobians = self._linearised(points - first)
        short = _norms(first + self._solve(jacobians, values)) <= self.slack
        reach = np.maximum(_norms(points), 1)[:, None]
        return short & (np.abs(values) <= 2 * self.slack * reach**self.degrees).all(axis=1)

    def nearest(self, points: Floats) -> Floats:
        if self.degrees.max() == 1:
            return points - self._solve(*self._linearised(points)[::-1])
        starts = np.clip(points, -_FARTHEST_START, _FARTHEST_START)
        best = self._slide(points, self._land(starts))
        far = np.flatnonzero(~(_norms(best - points) < _NEAR))
        if len(far) == 0:
            return best
        for side in np.random.default_rng(0).normal(size=(_RESTARTS, points.shape[1])):
            gaps = np.nan_to_num(_norms(best[far] - points[far]), nan=np.inf)
            aside = starts[far] + np.minimum(gaps, 1)[:, None] * side / np.linalg.norm(side)
            found = self._slide(points[far], self._land(aside))
            nearer = _norms(found - points[far]) < gaps
            best[far[nearer]] = found[nearer]
        return best

    def _land(self, points: Floats, max_steps: int = _MAX_LANDING_STEPS) -> Floats:
        """A zero near each point, or NaN."""
        points, landed = points.copy(), np.full_like(points, np.nan)
        active = np.arange(len(points))
        for _ in range(max_steps):
            if len(active) == 0:
                break
            values, jacobians = self._linearised(points[active])
            steps = self._solve(jacobians, values)
            sizes, reach = _norms(steps), np.maximum(_norms(points[active]), 1)
            points[active] -= steps * np.minimum(reach / sizes, 1)[:, None]
            still = sizes <= _CONVERGED * reach
            zero = (np.abs(values) <= 2 * self.slack * reach[:, None] ** self.degrees).all(axis=1)
            landed[active[still & zero]] = points[active[still & zero]]
            active = active[sizes > _CONVERGED * reach]
        return landed

    def _slide(self, points: Floats, feet: Floats) -> Floats:
        """Move the `feet` along the zero set until the `points` stand straight above them."""
        active = np.flatnonzero(np.isfinite(feet[:, 0]))
        rates = np.ones(len(points))
        along = np.zeros_like(points)
        along[active] = self._along(feet[active], points[active])
        for _ in range(_MAX_SLIDES):
            gaps, left = _norms(points[active] - feet[active]), _norms(along[active])
            longest = 4 * np.maximum(_norms(feet[active]), 1)
            rates[active] = np.fmin(rates[active], longest / left)
            gains = np.sqrt(rates[active]) * left
            unsettled = (gains > _ALIGNED * gaps) & (rates[active] * left > _CONVERGED)
            active, gaps, left = active[unsettled], gaps[unsettled], left[unsettled]
            if len(active) == 0:
                break
            tried = self._land(feet[active] + rates[active, None] * along[active], 30)
            nearer = _norms(points[active] - tried) <= gaps
            rates[active[~nearer]] /= 4
            moved = active[nearer]
            feet[moved] = tried[nearer]
            remaining = self._along(feet[moved], points[moved])
            # The secant rule: the share of the way that this step covered tells the next rate.
            covered = 1 - np.einsum("ij,ij->i", remaining, along[moved]) / left[nearer] ** 2
            rates[moved] /= np.clip(covered, 0.1, 10)
            along[moved] = remaining
        return feet

    def _along(self, feet: Floats, points: Floats) -> Floats:
        """The part of the way from each foot to its point that is tangent to the zero set."""
        jacobians, ways = self._linearised(feet)[1], points - feet
        return ways - self._solve(jacobians, np.einsum("ikj,ij->ik", jacobians, ways))

    def _linearised(self, points: Floats) -> tuple[Floats, Floats]:
        circuit = self.circuit
        tape = circuit.tape(points)
        tangents = circuit.tangents(tape, circuit.projection.jacobian())[:, circuit.outputs]
        return tape[circuit.outputs].T / self.slopes, tangents.T / self.slopes[:, None]

    def _solve(self, jacobians: Floats, values: Floats) -> Floats:
        """The shortest steps that change the generators by `values`, across the zero set only."""
        if len(self.degrees) == 1:
            lengths = _norms(jacobians[:, 0])[:, None]
            return np.where(values == 0, 0, jacobians[:, 0] / lengths * (values / lengths))
        finite = np.nan_to_num(jacobians, posinf=0, neginf=0)
        left, sizes, right = np.linalg.svd(finite, full_matrices=False)
        sizes[:, self.codimension :] = 0
        # Where a part of the zero set has a higher dimension, noise alone keeps these from zero.
        if self.degrees.max() > 1:
            sizes[:, 1:] *= sizes[:, 1:] > min(self.slack, 0.1)
        inverse = np.where(sizes > _CONVERGED * sizes[:, :1], 1 / sizes, 0)
        return np.einsum("irj,ir->ij", right, inverse * np.einsum("ikr,ik->ir", left, values))


def _norms(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
