"""Propose short forms in a wide table, by stepwise regression of each column on the others.

It is done three times: on the columns, which finds sums; on their squares too, which finds spheres
and the like; and on their logarithms, in which a product of any powers is a sum.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.table import Table
from vanishing._monomials import Monomial
from vanishing._typing import Array, Floats

#: The most columns on one side of a sum, and of a product.
MAX_SUMMANDS, MAX_FACTORS = 10, 5
MAX_POWER = 12
_ROWS, _ROUNDS = 600, 21
#: Every part of an exact sum of up to this many terms is tried, on this many rows.
_MOST_SPLIT, _SPLIT_ROWS = 16, 40
#: A path is worth a proper fit once it is this sharp.
PROMISING = np.log(2.5)


class Proposal(NamedTuple):
    #: The log of how many times nearer than chance the regression comes.
    sharpness: float
    form: Form


class _Step(NamedTuple):
    sharpness: float
    chosen: list[int]
    coefficients: Floats
    #: The inputs and the target at the rows that were used, times their weights.
    weighted: Floats


def proposals(table: Table, target: int, columns: tuple[int, ...], degree: int) -> list[Proposal]:
    """Forms of at most `degree` that relate `target` to a few of the other `columns`."""
    rows = np.flatnonzero(table.complete((target,)))[:_ROWS]
    others = [j for j in columns if j != target]
    _, X, spread, *_ = table.at((target, *others), rows)
    centred = X - table.middle[[target, *others], None]
    linear: list[Monomial] = [(j,) for j in (target, *others)]
    found = [
        Proposal(step.sharpness, Form.of([(), linear[0], *(linear[k] for k in step.chosen)]))
        for step in _paths(centred, spread, MAX_SUMMANDS, table.share)
    ]
    if degree < 2:
        return found

    terms = [(j, j) for (j,) in linear] + linear
    spreads = np.concatenate([2 * np.abs(centred) * spread + spread**2, spread])
    for step in _paths(
        np.concatenate([centred**2, centred]), spreads, MAX_SUMMANDS, table.share, 1
    ):
        chosen = [terms[k] for k in [0, *step.chosen]]
        form = Form.of([(), *chosen, *(each[:1] for each in chosen)])
        # The square of a column nearly follows the square of any column that it follows.
        if step.sharpness > max((each.sharpness for each in found), default=0):
            found.append(Proposal(step.sharpness, form))

    sizes = np.where(X != 0, np.abs(X), np.nan)
    for step in _paths(np.log(sizes), np.minimum(spread / sizes, 1.5), MAX_FACTORS, table.share):
        chosen_columns = [linear[k][0] for k in [0, *step.chosen]]
        if (product := _product(step, chosen_columns)) and product.degree <= degree:
            found.append(Proposal(step.sharpness, product))
    return found


def _paths(A: Floats, spread: Floats, length: int, share: float, width: int = 2) -> Iterator[_Step]:
    """The promising steps of the paths that begin with each of the `width` best inputs for A[0]."""
    if not (start := _regression(A, spread, [], share)):
        return
    seen: set[frozenset[int]] = set()
    together, sharpness = _all_at_once(A, spread, share) if width > 1 else ([], 0.0)
    is_promising = 0 < len(together) <= length and sharpness > 3 * PROMISING
    if is_promising and (found := _regression(A, spread, together, share)):
        yield found[0]._replace(sharpness=sharpness)
    for first in _next_inputs(A, [], *start[1:])[:width]:
        steps, chosen = [start[0]], [first]
        while frozenset(chosen) not in seen and (found := _regression(A, spread, chosen, share)):
            seen.add(frozenset(chosen))
            steps.append(found[0])
            stalls = len(steps) > 3 and steps[-1].sharpness < steps[-4].sharpness + 0.15
            if len(chosen) == length or stalls or steps[-1].sharpness > 25:
                break
            chosen = chosen + _next_inputs(A, chosen, *found[1:])[:1]
        # A step ends a law if it gained much, and the next gains less.
        jumps = np.diff([each.sharpness for each in steps], append=-np.inf)
        for step, jump, after in zip(steps[1:], jumps, jumps[1:], strict=False):
            if step.sharpness > PROMISING and jump > max(after, 0.2):
                yield step


def _all_at_once(A: Floats, spread: Floats, share: float) -> tuple[list[int], float]:
    """The inputs left by a regression on all that shrinks its coefficients, and its sharpness.

    That finds a sum whose terms cancel, where no one of them says much before the others are in.
    """
    gaps = np.isnan(A)
    fullest = np.argsort(gaps[1:].sum(axis=1), kind="stable") + 1
    n_rows = np.sum(~np.logical_or.accumulate(gaps[fullest] | gaps[0]), axis=1)
    inputs = fullest[n_rows >= np.maximum(A.shape[1] / 2, 2 * np.arange(2, len(A) + 1))]
    if len(inputs) < 3:
        return [], 0.0
    used = ~gaps[[0, *inputs]].any(axis=0)
    sizes = quantile(spread[[0, *inputs]][:, used], 0.9)[:, None] + 1e-3
    y, *_ = scaled = A[[0, *inputs]][:, used] / sizes
    design = np.vstack([np.ones(len(y)), scaled[1:]])
    row_sizes = np.mean((spread[[0, *inputs]][:, used] / sizes) ** 2, axis=0) + 0.01
    weights, ridge = 1 / row_sizes, np.full(len(design), 1e-3)
    for count in range(_ROUNDS):
        weighted = design * weights
        coefficients = np.linalg.solve(weighted @ design.T + np.diag(ridge), weighted @ y)
        squares = (y - coefficients @ design) ** 2
        level = max(float(quantile(squares / row_sizes, share - 0.2)), 1e-7)
        weights = 1 / (squares / level + row_sizes)
        # First as the lasso does, whose optimum is unique, and then more harshly. At the end wild
        # rows have no say, or a second law that they also break would be drawn in to mend them.
        harshness = 0.5 if count < _ROUNDS / 3 else 1
        weights *= (squares < 100 * level * row_sizes) | (count < _ROUNDS * 2 / 3)
        ridge = np.maximum(10 * level / (coefficients**2 + level / 100) ** harshness, 1e-9)
    left = np.flatnonzero(coefficients[1:] ** 2 > 10 * level)
    if 3 < len(left) <= _MOST_SPLIT and level < 1e-5:
        terms = coefficients[1:, None] * design[1:, :_SPLIT_ROWS]
        left = left[
            _shortest_part(y[:_SPLIT_ROWS], terms[left], level * row_sizes[:_SPLIT_ROWS], share)
        ]
    return inputs[left].tolist(), -np.log(level) / 2


def _shortest_part(y: Floats, terms: Floats, variances: Floats, share: float) -> Array:
    """Which `terms` are enough to add up to `y` on most rows, up to a constant.

    Two sums that fail on the same rows can make up for each other there, and are then found as one.
    """
    misses, sizes = y[None].astype(np.float32), np.zeros(1, int)
    for term in terms.astype(np.float32):
        misses, sizes = np.vstack([misses, misses - term]), np.append(sizes, sizes + 1)
    misses -= quantile(misses, 0.5)[:, None]
    enough = np.mean(misses**2 < 30 * variances, axis=1) >= share - 0.15
    best = np.argmin(np.where(enough, sizes, len(terms) + 1)) if enough.any() else len(sizes) - 1
    return best >> np.arange(len(terms)) & 1 == 1


def _next_inputs(A: Floats, chosen: list[int], residual: Floats, weights: Floats) -> list[int]:
    """The inputs that would lower the residual by more than chance, the best first."""
    used = weights > 0
    span = np.vstack([np.ones(used.sum()), A[chosen][:, used]])
    saved, counts = gains(residual[used], span, A[:, used], weights[used])
    saved[0] = 0
    significant = saved * counts > np.log(len(A)) + 3
    return [int(k) for k in np.argsort(-saved * np.sqrt(counts))[:3] if significant[k]]


def _regression(
    A: Floats, spread: Floats, chosen: list[int], share: float
) -> tuple[_Step, Floats, Floats] | None:
    """A[0] on the `chosen` rows of A with Cauchy weights: the step, residual and weights."""
    used: Array = np.isnan(A[[0, *chosen]]).sum(axis=0) == 0
    if used.sum() < len(chosen) + 4:
        return None
    design = np.vstack([np.ones(used.sum()), A[[*chosen, 0]][:, used]])
    spreads = spread[[*chosen, 0]][:, used] ** 2
    spreads += 0.01 * quantile(spreads, 0.75)[:, None] + 1e-12
    weights = 1 / np.sum(spreads / spreads.mean(axis=1, keepdims=True), axis=0)
    for _ in range(4):
        gram = (design * weights) @ design[:-1].T
        ridge = np.diag(1e-14 * gram.diagonal() + TINY)
        coefficients = np.linalg.solve(gram[:-1] + ridge, gram[-1])
        residual = design[-1] - coefficients @ design[:-1]
        chance = np.append(coefficients[1:], 1) ** 2 @ spreads
        level = max(float(quantile(residual**2 / chance, share - 0.1)), 1e-26)
        weights = 1 / (residual**2 + 2 * level * chance)
    by_row = np.zeros((2, len(used)))
    by_row[:, used] = residual, weights
    step = _Step(-np.log(level) / 2, chosen, coefficients[1:], design * np.sqrt(weights))
    return step, by_row[0], by_row[1]


def _product(step: _Step, columns: list[int]) -> Form | None:
    """The two terms whose whole powers, for their size, best match a regression in logarithms."""
    real = np.append(1, -step.coefficients)
    powers = np.round(np.outer(np.arange(1, MAX_POWER + 1), real / np.abs(real).max()))
    constant, logs = step.weighted[0], np.roll(step.weighted[1:], 1, axis=0)
    logs = logs - np.outer(logs @ constant / (constant @ constant), constant)
    misses = np.sum((powers @ logs) ** 2, axis=1) / (powers**2 @ np.sum(logs**2, axis=1) + TINY)
    best = powers[np.argmin(np.log(misses + 1e-24) / 2 + 0.15 * np.log(np.abs(powers).sum(axis=1)))]
    if np.count_nonzero(best) < 2:
        return None
    whole = best.astype(int) // np.gcd.reduce(best.astype(int))
    return Form.of(
        tuple(np.repeat(columns, np.maximum(side, 0)).tolist()) for side in (whole, -whole)
    )
