"""Propose short forms in a wide table, by stepwise regression of each column on the others.

It is done three times: on the columns, which finds sums; on their logarithms, in which a product
of any powers is a sum; and on the columns with their logarithms and products. Spheres are proposed
apart, since no two of a sphere's columns need say much about each other.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import TINY, median, quantile
from vanishing._fitting.evidence.regression import cauchy_regression, gains
from vanishing._fitting.evidence.score import MOST_ROWS, SHARP, constant_cost
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import EPS, impose, inverse_factor
from vanishing._monomials import Monomial, column_of, columns_of, has_log, renumbered
from vanishing._typing import Floats, Indices

#: The most terms on one side of a sum, and on one side of any other form.
MAX_SUMMANDS, MAX_FACTORS = 12, 5
MAX_POWER = 12
MAX_DEGREE = MAX_POWER * MAX_FACTORS
#: A step that gains less sharpness than this is no sign of a law.
_STRIDE = 0.15
#: The extents of a sphere's columns are within this ratio.
_ALIKE = 10
#: Each column is tried with the next few in extent, in sets of up to 4, and as many are proposed.
_COMPANIONS, _MAX_COLUMNS = 6, 4
_ROUNDS = 4


class Proposal(NamedTuple):
    #: The log of how many times nearer the regression comes than a constant does.
    sharpness: float
    form: Form
    #: The term that was regressed on the others.
    target: Monomial
    #: The sharpness that its last term added.
    gain: float = np.inf


class _Step(NamedTuple):
    sharpness: float
    terms: list[Monomial]
    slopes: Floats
    #: Those of the path's rows that have all the terms. The rest is given at these.
    places: Indices
    #: Of the terms, and last of the target.
    values: Floats
    residual: Floats
    weights: Floats
    gain: float = 0.0

    @property
    def standardised(self) -> Floats:
        """The values about their means, times the roots of the weights."""
        means = self.values @ self.weights / self.weights.sum()
        return (self.values - means[:, None]) * np.sqrt(self.weights)


def proposals(
    table: ScaledTable, target: int, columns: tuple[int, ...], degree: int
) -> list[Proposal]:
    """Forms of at most `degree` that relate `target` to a few of the other `columns`."""
    rows, others = _varied_rows(table, target), [j for j in columns if j != target]
    singles: list[Monomial] = [(j,) for j in others]
    logs: list[Monomial] = [(~j,) for j in others]
    linear = _Path(table, target, rows)
    steps = [*linear.ends(lambda _: singles, MAX_SUMMANDS), *linear.backwards(singles)]
    found = list[Proposal]()
    if degree > 1:
        in_logs = _Path(table, ~target, rows).ends(lambda _: logs, MAX_FACTORS)
        found += [each for step in in_logs for each in _products(step, target, degree)]
        found += _interactions(table, target, others)
        sets = [others]
        if in_logs and in_logs[-1].sharpness > 2 * SHARP:
            # A product can pass for a sum of products, whose path other columns lead astray.
            sets.append(columns_of(in_logs[-1].terms))
        for own in sets:
            steps += linear.ends(partial(_offered, table, target, own, degree), MAX_FACTORS + 1)
    return found + [_as_proposal(each, target) for each in steps]


def _interactions(table: ScaledTable, target: int, others: list[int]) -> list[Proposal]:
    """A flag as the product of two that are set wherever it is. Either may fit most rows alone."""
    is_flag, is_set = table.n_levels == 2, np.abs(table.X[target]) > 0
    factors = [j for j in others if is_flag[[j, target]].all() and table.X[j, is_set].all()]
    pairs = combinations(factors[:MAX_FACTORS], 2)
    return [Proposal(0, Form.of([(target,), pair]), (target,), 0) for pair in pairs]


def _offered(
    table: ScaledTable, target: int, others: list[int], degree: int, chosen: list[Monomial]
) -> list[Monomial]:
    """Columns, their logarithms and squares, and their products with what is in the sum already."""
    factors: set[Monomial] = {(), (target,), *((j,) for each in chosen for j in each if j >= 0)}
    factors |= {(j,) for j in others if len(others) <= MAX_SUMMANDS}
    factors |= {each for each in chosen if len(each) == 2 < degree and target not in each}
    terms = {tuple(sorted((*each, j))) for each in factors for j in others}
    # The target times a flag that is set wherever it is not 0 would be the target itself.
    terms -= {tuple(sorted((target, j))) for j in others if table.n_levels[j] == 2}
    terms |= {(j, j) for j in others} | {(~j,) for j in others if table.bounds[0][j] > 0}
    return sorted(terms, key=lambda each: (len(each), has_log(each), each))


def among(found: list[Proposal], columns: tuple[int, ...]) -> list[Proposal]:
    """Those that are tight or whose last term matters, for a table of just these `columns`."""
    places = {column: number for number, column in enumerate(columns)}
    return [
        each._replace(form=Form.of(renumbered(m, places) for m in each.form.monomials))
        for each in found
        if places.keys() >= {*each.form.columns}
        and (each.gain > 3 * _STRIDE or each.sharpness > 2 * SHARP)
    ]


def _as_proposal(step: _Step, target: int) -> Proposal:
    return Proposal(step.sharpness, Form.of([(), (target,), *step.terms]), (target,), step.gain)


def _varied_rows(table: ScaledTable, target: int) -> Indices:
    """Rows of which few have the target's commonest value, or a constant would fit most of them."""
    rows = np.flatnonzero(table.complete((target,)))
    codes = table.codes[target, rows].astype(np.intp)
    is_usual = codes == np.argmax(np.bincount(codes))
    most = max(min(np.sum(~is_usual), MOST_ROWS) / 2, 2 * MAX_SUMMANDS)
    return rows[~is_usual | (np.cumsum(is_usual) <= most)][:MOST_ROWS]


class _Path:
    """Forward selection, in which a term leaves again once later ones have made it idle."""

    def __init__(self, table: ScaledTable, target: int, rows: Indices) -> None:
        self._table, self._target = table, target
        self._X, self._floor = table.with_logs.X[:, rows], table.with_logs.step[target, rows] ** 2

    def ends(self, offered: Callable[[list[Monomial]], list[Monomial]], length: int) -> list[_Step]:
        """The steps that may end a law: the last, and any that gains more than the next one."""
        steps, step = list[_Step](), self._fitted([])
        while step and all({*step.terms} != {*each.terms} for each in steps):
            steps.append(step)
            is_exact = step.weights @ step.residual**2 < 1
            if is_exact or len(step.terms) == length or len(steps) > 2 * length:
                break
            step = self._next(step, offered(step.terms))
        jumps = np.diff([each.sharpness for each in steps], append=-np.inf)
        return [
            step._replace(gain=jump)
            for step, jump, after in zip(steps[1:], jumps, jumps[1:], strict=False)
            if step is steps[-1] or jump > max(after, _STRIDE)
        ]

    def backwards(self, terms: list[Monomial]) -> list[_Step]:
        """What is left of a regression on all terms. Of those that cancel, none gains by itself."""
        terms = [each for each in terms if np.isfinite(self._values(each)).all()]
        step = self._pruned(terms) if 2 < len(terms) < len(self._floor) / 2 else None
        while step and step.sharpness > 3 * SHARP and MAX_SUMMANDS < len(step.terms) < len(terms):
            # In an exact sum of many columns, errors of arithmetic make idle ones significant.
            terms, (_, spread) = step.terms, row_sizes(step.values)
            is_felt = np.abs(step.slopes) * spread[:-1] > spread[-1] / np.exp(3 * SHARP)
            step = self._pruned([*compress(terms, is_felt)])
        return [step] if step and 2 < len(step.terms) <= MAX_SUMMANDS else []

    def _values(self, term: Monomial) -> Floats:
        if self._target in term:
            # Times the target, a column that hardly varies would be as good as the target itself.
            other = sum(term) - self._target
            return self._X[self._target] * (self._X[other] - self._table.middle[other])
        return self._X[term[0]] * self._values(term[1:]) if term[1:] else self._X[term[0]]

    def _next(self, step: _Step, offered: list[Monomial]) -> _Step | None:
        values = np.array([*map(self._values, offered)]).reshape(len(offered), len(self._floor))
        span = np.vstack([np.ones(len(step.places)), step.values[:-1]])
        term = best_term(offered, values[:, step.places], step.residual, span, step.weights)
        return self._pruned([*step.terms, term]) if term else None

    def _pruned(self, terms: list[Monomial]) -> _Step | None:
        if not (longer := self._fitted(terms)):
            return None
        size = np.sqrt((longer.weights @ longer.residual**2 + 1) / len(longer.places))
        state = np.column_stack([longer.slopes, size * inverse_factor(longer.standardised[:-1].T)])
        needed = [longer.terms[k] for k in significant(state, len(longer.places))]
        return longer if needed == longer.terms else self._fitted(needed)

    def _fitted(self, terms: list[Monomial]) -> _Step | None:
        values = np.vstack([*map(self._values, terms), self._X[self._target]])
        places = np.flatnonzero(np.isfinite(values).all(axis=0))
        if len(places) <= len(values):
            return None
        values = values[:, places]
        X, y, (variances, spread) = values[:-1], values[-1], row_sizes(values)
        solved, weights, level = cauchy_regression(
            X, y, variances * spread[-1] ** 2, self._table.share, self._floor[places]
        )
        residual = y - solved[:-1] @ X - solved[-1]
        return _Step(-np.log(level) / 2, terms, solved[:-1], places, values, residual, weights)


def best_term(
    terms: list[Monomial], values: Floats, residual: Floats, span: Floats, weights: Floats
) -> Monomial | None:
    """The one that would add most to a regression on `span`, if that pays for naming it."""
    if not terms:
        return None
    # The span holds a constant, which a column of Unix times would otherwise pass for.
    values = values - np.fmin.reduce(values, axis=1, keepdims=True)
    saved, counts = gains(residual, span, values, weights)
    net = saved * counts - np.log(len(terms)) * np.array([*map(len, terms)])
    best = int(np.argmax(net / np.sqrt(counts + 1)))
    return terms[best] if net[best] > 0 else None


def significant(state: Floats, n_rows: int) -> list[int]:
    """Set the least significant of the coefficients ``[mean, *spread]`` to zero, again and again.

    Returns the places of those that are left, which are refitted in place.
    """
    left = list(range(len(state)))
    while left:
        scores = state[left, 0] ** 2 / (np.sum(state[left, 1:] ** 2, axis=1) + TINY)
        if not scores.min() <= 2 * constant_cost(n_rows):
            break
        impose(state, state[left.pop(int(np.argmin(scores)))].copy())
    return left


def row_sizes(values: Floats) -> tuple[Floats, Floats]:
    """How far out each row is in some terms, as a variance, and the spread of each term."""
    away = np.abs(values - median(values)[:, None])
    # The median of the distances that are not zero, since a flag or a fee mostly has one value.
    middle = -1 - np.count_nonzero(away, axis=1) // 2
    spread = np.sort(away)[np.arange(len(values)), middle] + EPS**2
    return 1 + np.mean((away / spread[:, None]) ** 2, axis=0), spread


def _products(step: _Step, target: int, degree: int) -> Iterator[Proposal]:
    """The two terms whose whole powers, for their size, best match a regression in logarithms.

    The regression itself is proposed too, if it is clearly nearer.
    """
    real, logs = np.append(-step.slopes, 1), step.standardised
    powers = np.round(np.outer(np.arange(1, MAX_POWER + 1), real / np.abs(real).max()))
    powers = np.vstack([powers, real])
    misses = np.sum((powers @ logs) ** 2, axis=1) / (powers**2 @ np.sum(logs**2, axis=1) + TINY)
    costs = np.log(misses + EPS) / 2 + _STRIDE * np.log(np.abs(powers).sum(axis=1))
    best = np.argmin(costs[:-1])
    if misses[best] > 2 * misses[-1] + EPS:
        yield _as_proposal(step, ~target)
    whole = powers[best].astype(int)
    whole //= np.gcd.reduce(whole)
    columns = [*(column_of(j) for (j,) in step.terms), target]
    sides = [tuple(sorted(np.repeat(columns, np.maximum(k, 0)).tolist())) for k in (whole, -whole)]
    if np.count_nonzero(whole) > 1 and max(map(len, sides)) <= degree:
        yield Proposal(step.sharpness, Form.of(sides), sides[0] or sides[1], step.gain)


def are_alike(table: ScaledTable, columns: tuple[int, ...]) -> bool:
    """Whether these columns could be in one unit, without which a sphere means nothing."""
    return bool(np.ptp(_log_extents(table)[list(columns)]) < np.log(_ALIKE))


def _log_extents(table: ScaledTable) -> Floats:
    return np.log(table.extent) + np.log(table.unit)


def spheres(table: ScaledTable, columns: tuple[int, ...]) -> list[Proposal]:
    """The sets of a few of these columns that lie nearest to a sphere, as a sensor's axes do."""
    extent = _log_extents(table)
    ascending, found = sorted(columns, key=extent.__getitem__), list[Proposal]()
    for size in range(1, _MAX_COLUMNS):
        sets = [
            (first, *rest)
            for place, first in enumerate(ascending)
            for rest in combinations(ascending[place + 1 :][:_COMPANIONS], size)
            if extent[rest[-1]] - extent[first] < np.log(_ALIKE)
        ]
        levels = _sphere_sharpness(table, np.array(sets)).tolist() if sets else []
        found += [Proposal(a, Form.sphere(b), ()) for a, b in zip(levels, sets, strict=True)]
    return sorted(found, key=lambda each: -each.sharpness)[:_COMPANIONS]


def _sphere_sharpness(table: ScaledTable, sets: Indices) -> Floats:
    """Regress each set's sum of squares on its columns, with Cauchy weights."""
    units = (table.unit[sets] / table.unit[sets[:, :1]])[..., None]
    X = (table.X[:, : MOST_ROWS // 2] - table.middle[:, None])[sets] * units
    present = np.isnan(X).sum(axis=1) == 0
    X, spread = np.nan_to_num(X), np.nan_to_num(table.spread[:, : MOST_ROWS // 2][sets]) * units
    design, squares = np.concatenate([X, present[:, None]], axis=1), np.sum(X**2, axis=1)
    weights = 1.0 * present
    for _ in range(_ROUNDS):
        weighted = design * weights[:, None]
        gram = weighted @ design.mT + np.sqrt(EPS) * np.eye(design.shape[1])
        coefficients = np.linalg.solve(gram, weighted @ squares[..., None])
        residuals = squares - (coefficients.mT @ design)[:, 0]
        chance = np.sum(((2 * X - coefficients[:, :-1]) * spread) ** 2, axis=1) + TINY
        misses = np.where(present, residuals**2 / chance, np.inf)
        level = quantile(misses, table.share**2 * present.mean()) + EPS
        weights = present / (1 + np.where(present, misses, 0) / level[:, None])
    # A sphere that is far larger than the rows is a plane, which is proposed as one.
    centres = np.sum(coefficients[:, :-1, 0] ** 2, axis=1) / 4
    is_bent = centres < _ALIKE**2 * squares.mean(axis=1)
    return np.where(is_bent, -np.log(level) / 2, 0)
