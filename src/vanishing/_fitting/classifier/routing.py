"""A balanced tree of linear tests, each of which parts the classes that reach it."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from vanishing._fitting.training.budget import Budget
from vanishing._model.tree import depths, route
from vanishing._typing import Floats, Indices

_MAX_PIECES = 64
#: The tests on a row's path may take this share of the operations.
_TEST_SHARE = 0.15
_RIDGE = 0.01
#: Inputs are near 1 in size, so this is far above float32's rounding.
_LEAST_GAP = 1e-4
_SIDES = np.less_equal, np.greater


def most_pieces(budget: Budget, ops_per_column: int) -> int:
    """How many pieces the bytes would hold if each took all the operations."""
    if max(budget.ops, budget.bytes) == np.inf or not budget.may_route:
        return 1
    count = min(int(replace(budget, ops=np.inf).sparse_ops / budget.ops), _MAX_PIECES)
    while count > 1 and n_tested(count, budget, ops_per_column) < 1:
        count //= 2
    return max(count, 1)


def n_tested(n_pieces: int, budget: Budget, ops_per_column: int) -> int:
    """How many columns the tests can read."""
    depth = depths(n_pieces)[-1]
    return int((_TEST_SHARE * budget.ops - depth) / (depth + ops_per_column))


def reached(inputs: Floats, tests: Floats) -> Indices:
    """The piece that each row goes to."""
    return route(inputs @ tests[:, :-1].T + tests[:, -1])


def balanced_tests(inputs: Floats, y: Indices, known: Floats, n_pieces: int) -> Floats | None:
    """The weights and then the bias of each test of a `Tree`. Its pieces share the rows equally.

    Each cut lies halfway between two `known` rows: where columns are whole numbers, a cut through
    one would leave its side to rounding. None if those rows are too alike to reach every piece.
    """
    n_tests = n_pieces - 1
    n_below = np.ones(n_tests + n_pieces)
    for node in reversed(range(n_tests)):
        n_below[node] = n_below[2 * node + 1] + n_below[2 * node + 2]
    tests = np.zeros((n_tests, inputs.shape[1] + 1), np.float32)
    members = [(np.arange(len(y)), known)]
    for node in range(n_tests):
        rows, known = members[node]
        direction = _leading_discriminant(inputs[rows], y[rows])
        values, known_values = inputs[rows] @ direction, known @ direction
        ordered = np.sort(known_values)
        cuts = (ordered[1:] + ordered[:-1])[np.diff(ordered) > _LEAST_GAP] / 2
        if not len(cuts := cuts[(values.min() < cuts) & (cuts < values.max())]):
            return None
        even = np.quantile(values, n_below[2 * node + 1] / n_below[node])
        cut = cuts[np.abs(cuts - even).argmin()]
        tests[node] = np.append(direction, -cut)
        members += [(rows[side(values, cut)], known[side(known_values, cut)]) for side in _SIDES]
    return tests


def _leading_discriminant(inputs: Floats, y: Indices) -> Floats:
    """Fisher's: the unit vector along which the classes' means hold the most of the variance."""
    centred = inputs - inputs.mean(axis=0, dtype=np.float64)
    counts = np.bincount(y)
    sums = np.array([np.bincount(y, column) for column in centred.T])[:, counts > 0]
    total = centred.T @ centred
    total += (_RIDGE * total.diagonal().mean() or 1.0) * np.eye(len(total))
    direction = eigh(sums / counts[counts > 0] @ sums.T, total)[1][:, -1]
    return direction / np.linalg.norm(direction)
