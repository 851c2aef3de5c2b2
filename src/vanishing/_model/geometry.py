"""The nearest point of an ideal's zero set.

A point near it is settled by a few steps of Gauss-Newton. Any other is landed on the zero set by
Newton's method, and then slides along it for as long as that brings it nearer. All of these are
local, so points that start far off are tried from several sides.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import tangent_rows
from vanishing._model.steps import Linear
from vanishing._typing import Array, Floats

# Lengths here are in RMS radii of the training points.
_CONVERGED = 1e-10
#: After a step this short, a point is off the zero set by about its square.
_SETTLED = 1e-5
_ALIGNED = 1e-6
_NEAR = 0.15
_FARTHEST_START = 1e6
_MAX_SETTLING_STEPS, _MAX_LANDING_STEPS, _MAX_SLIDES, _RESTARTS = 8, 150, 40, 6
_ROWS_AT_ONCE = 8192


class Findings(NamedTuple):
    distance: Floats
    is_outlier: Array
    #: One column for each equation, or none if the equations are too long to check.
    broken: Array


@dataclass(frozen=True, eq=False)
class ZeroSet:
    """Where an ideal's generators vanish, in coordinates ``(x - center) / scale`` of radius 1."""

    center: Floats
    scale: Floats
    #: The generators in those coordinates.
    circuit: Circuit
    degrees: Array
    #: The RMS gradient of each.
    slopes: Floats
    codimension: int
    #: Fitted generators that outnumber the codimension meet only to within this distance.
    slack: float

    @property
    def rows_at_once(self) -> int:
        return min(max(tangent_rows(self.circuit, len(self.center)), 16), _ROWS_AT_ONCE)

    def points(self, X: Floats) -> Floats:
        """`X` in these coordinates, stored by columns, since NumPy is slow along short rows."""
        points = np.subtract(X, self.center, order="F")
        points /= self.scale
        return np.clip(points, -1e150, 1e150, out=points)

    def nearest(self, points: Floats) -> Floats:
        """The nearest zero to each point, or NaN where no real one is found."""
        if all(isinstance(step, Linear) for step in self.circuit.steps):
            return points - self._solve(*self.linearised(points))
        feet = self._settle(points)
        if len(left := np.flatnonzero(np.isnan(feet[:, 0]))):
            feet[left] = self._search(points[left])
        return feet

    def distances(self, X: Array, points: Floats, feet: Floats) -> Floats:
        """From the rows `X`, which are at these `points`, to their `feet`. Infinite for none."""
        distance = np.fmin(norms(feet - points), np.inf)
        if len(huge := np.flatnonzero(np.abs(points).max(axis=1) >= 1e150)):
            distance[huge] = np.hypot.reduce((X[huge] - self.center) / self.scale, axis=1)
        return distance

    def values(self, points: Floats) -> Floats:
        """The generators over their slopes, of shape (n_points, n_generators)."""
        return self.circuit.tape(points)[self.circuit.outputs].T / self.slopes

    def linearised(self, points: Floats) -> tuple[Floats, Floats]:
        """The `values`, and their gradients of shape (n_points, n_generators, n_columns)."""
        circuit, tape = self.circuit, self.circuit.tape(points)
        tangents = circuit.tangents(tape, circuit.projection.jacobian())[:, circuit.outputs]
        return tape[circuit.outputs].T / self.slopes, tangents.T / self.slopes[:, None]

    def _settle(self, points: Floats) -> Floats:
        """Project again and again on the latest tangent space. NaN unless that soon ends nearby."""
        settled = np.full_like(points, np.nan)
        active, feet = np.arange(len(points)), points
        for count in range(1, _MAX_SETTLING_STEPS + 1):
            values, jacobians = self.linearised(feet)
            tangent = values + np.einsum("ikj,ij->ik", jacobians, points - feet)
            ways = self._solve(tangent, jacobians)
            before, feet = feet, points - ways
            moving = norms(feet - before) > _SETTLED
            # Setting a few points aside would cost more than another step with them.
            if 2 * moving.sum() > len(moving) and count < _MAX_SETTLING_STEPS:
                continue
            near = norms(ways) < _NEAR
            done = near & ~moving & (np.abs(values) <= 2 * self.slack + _SETTLED).all(axis=1)
            settled[active[done]] = feet[done]
            going = np.flatnonzero(near & moving)
            active, points, feet = active[going], points[going], feet[going]
            if len(active) == 0:
                break
        return settled

    def _search(self, points: Floats) -> Floats:
        starts = np.clip(points, -_FARTHEST_START, _FARTHEST_START)
        best = self._slide(points, self._land(starts))
        far = np.flatnonzero(~(norms(best - points) < _NEAR))
        if len(far) == 0:
            return best
        for side in np.random.default_rng(0).normal(size=(_RESTARTS, points.shape[1])):
            gaps = np.nan_to_num(norms(best[far] - points[far]), nan=np.inf)
            aside = starts[far] + np.minimum(gaps, 1)[:, None] * side / np.linalg.norm(side)
            found = self._slide(points[far], self._land(aside))
            nearer = norms(found - points[far]) < gaps
            best[far[nearer]] = found[nearer]
        return best

    def _land(self, points: Floats, max_steps: int = _MAX_LANDING_STEPS) -> Floats:
        """A zero near each point, or NaN."""
        points, landed = points.copy(), np.full_like(points, np.nan)
        active = np.arange(len(points))
        for _ in range(max_steps):
            if len(active) == 0:
                break
            values, jacobians = self.linearised(points[active])
            steps = self._solve(values, jacobians)
            sizes, reach = norms(steps), np.maximum(norms(points[active]), 1)
            are_zero = np.abs(values) <= 2 * self.slack * reach[:, None] ** self.degrees
            done = active[(sizes <= _CONVERGED * reach) & are_zero.all(axis=1)]
            points[active] -= steps * np.minimum(reach / sizes, 1)[:, None]
            landed[done] = points[done]
            active = active[sizes > _CONVERGED * reach]
        return landed

    def _slide(self, points: Floats, feet: Floats) -> Floats:
        """Move the `feet` along the zero set until the `points` stand straight above them."""
        active = np.flatnonzero(np.isfinite(feet[:, 0]))
        rates, along = np.ones(len(points)), np.zeros_like(points)
        along[active] = self._along(feet[active], points[active])
        for _ in range(_MAX_SLIDES):
            gaps, left = norms(points[active] - feet[active]), norms(along[active])
            longest = 4 * np.maximum(norms(feet[active]), 1)
            rates[active] = np.fmin(rates[active], longest / left)
            gains = np.sqrt(rates[active]) * left
            unsettled = (gains > _ALIGNED * gaps) & (rates[active] * left > _CONVERGED)
            active, gaps, left = active[unsettled], gaps[unsettled], left[unsettled]
            if len(active) == 0:
                break
            tried = self._land(feet[active] + rates[active, None] * along[active], 30)
            nearer = norms(points[active] - tried) <= gaps
            rates[active[~nearer]] /= 4
            moved = active[nearer]
            feet[moved] = tried[nearer]
            remaining = self._along(feet[moved], points[moved])
            # The secant rule: the share of the way that this step covered tells the next rate.
            covered = 1 - _dots(remaining, along[moved]) / left[nearer] ** 2
            rates[moved] /= np.clip(covered, 0.1, 10)
            along[moved] = remaining
        return feet

    def _along(self, feet: Floats, points: Floats) -> Floats:
        """The part of the way from each foot to its point that is tangent to the zero set."""
        jacobians, ways = self.linearised(feet)[1], points - feet
        return ways - self._solve(np.einsum("ikj,ij->ik", jacobians, ways), jacobians)

    def _solve(self, values: Floats, jacobians: Floats) -> Floats:
        """The shortest steps that change the generators by `values`, across the zero set only."""
        if len(self.degrees) > self.codimension:
            return self._solve_by_svd(values, jacobians)
        steps, least = _solve_by_gram_schmidt(values, jacobians)
        if len(self.degrees) == 1:
            return np.where(values == 0, 0, steps)
        if len(doubtful := np.flatnonzero(~(least > 0.3))):
            steps[doubtful] = self._solve_by_svd(values[doubtful], jacobians[doubtful])
        return steps

    def _solve_by_svd(self, values: Floats, jacobians: Floats) -> Floats:
        finite = np.nan_to_num(jacobians, posinf=0, neginf=0)
        left, sizes, right = np.linalg.svd(finite, full_matrices=False)
        sizes[:, self.codimension :] = 0
        # Where a part of the zero set has a higher dimension, noise alone keeps these from zero.
        if self.degrees.max() > 1:
            sizes[:, 1:] *= sizes[:, 1:] > min(self.slack, 0.1)
        inverse = np.where(sizes > _CONVERGED * sizes[:, :1], 1 / sizes, 0)
        return np.einsum("irj,ir->ij", right, inverse * np.einsum("ikr,ik->ir", left, values))


def _solve_by_gram_schmidt(values: Floats, jacobians: Floats) -> tuple[Floats, Floats]:
    """The steps for independent gradients, and the least that one adds to those before it.

    It runs along all points at once, where LAPACK takes microseconds for each.
    """
    steps, least = np.zeros_like(jacobians[:, 0]), np.full(len(values), np.inf)
    normals: list[Floats] = []
    for value, gradient in zip(values.T, jacobians.swapaxes(0, 1), strict=True):
        normal = gradient
        for earlier in normals:
            normal = normal - earlier * _dots(earlier, normal)[:, None]
        length = norms(normal)
        remaining = value - _dots(gradient, steps) if normals else value
        normals.append(normal / length[:, None])
        steps += normals[-1] * (remaining / length)[:, None]
        np.minimum(least, length, out=least)
    return steps, least


def norms(vectors: Floats) -> Floats:
    return np.sqrt(_dots(vectors, vectors))


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)
