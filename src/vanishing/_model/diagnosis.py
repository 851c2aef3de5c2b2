"""Name the cell that makes a row an outlier: the one that, replaced, leaves the row ordinary."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vanishing._blocks import dense, slices
from vanishing._model import kernel
from vanishing._model.detector import Detector
from vanishing._model.expression import Node
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._model.mending import MARGIN, mender
from vanishing._model.parser import Comparison
from vanishing._model.tree import Evaluator
from vanishing._typing import Array, Floats, Indices, Matrix

#: Besides its expected value, a cell is tried at so many values across its column's usual range.
_N_TRIED = 17
_VALUES_AT_ONCE, _NEWTON_STEPS = 2**16, 20
#: A small miss of a law could come from any of its columns, so naming one takes odds of 20 to 1.
_BOUND_MARGIN = 6.0
#: The chi-square in favour of a cell that has the digits that are due, with the point misplaced.
_SHIFTED_POINT, _SAME_DIGITS = 20.0, 0.002


class Diagnosis(NamedTuple):
    #: Whether each column could be the one that is wrong, of shape (n_rows, n_columns).
    suspects: Array
    #: Each row's only suspect, or -1, and the value that it should have, or NaN.
    blamed: Indices
    expected: Floats


def blame(model: Detector | Laws | Ideal, X: Matrix) -> Indices:
    return diagnose(model, X).blamed


def diagnose(
    model: Detector | Laws | Ideal, X: Matrix, evaluate: Evaluator = kernel.evaluate
) -> Diagnosis:
    """Only outliers have suspects."""
    laws = mender(model.watched if isinstance(model, Detector) else model)
    if isinstance(model, Detector):
        outliers = np.flatnonzero(model.scores(X, evaluate) < model.offset)
        repairs: Callable[[Array], tuple[Array, Floats]] = partial(_repairs, model, evaluate)
    else:
        outliers, repairs = np.flatnonzero(laws.model.is_outlier(X)), laws.repairs
    found = Diagnosis(np.zeros(X.shape, bool), np.full(X.shape[0], -1), np.full(X.shape[0], np.nan))
    for part in slices(len(outliers), _VALUES_AT_ONCE // X.shape[1]):
        suspects, values = repairs(dense(X[rows := outliers[part]]))
        found.suspects[rows] = suspects
        lone, columns = np.nonzero(suspects & (suspects.sum(axis=1, keepdims=True) == 1))
        found.blamed[rows[lone]], found.expected[rows[lone]] = columns, values[lone, columns]
    return found


def _repairs(detector: Detector, evaluate: Evaluator, X: Array) -> tuple[Array, Floats]:
    """Laws and rules narrow down the suspects of a row that breaks one, and the score the rest."""
    laws = mender(detector.watched)
    suspects, values = laws.repairs(X)
    breaks_law, broken_rules = laws.model.is_outlier(X), detector.broken_rules(X)
    suspects[~breaks_law] = ~np.isnan(X[~breaks_law])
    for rule, is_broken in zip(detector.rules, broken_rules.T, strict=True):
        suspects[is_broken] &= np.isin(np.arange(X.shape[1]), rule.columns)
        for column, roots in _roots(rule.comparisons, X[is_broken].astype(np.float64)):
            values[is_broken, column] = roots

    left, guesses = _set_free(detector, X, suspects, values, evaluate)
    with np.errstate(all="ignore"):
        places = np.log10(X / values)
        is_shifted = (np.abs(places - places.round()) < _SAME_DIGITS) & (np.abs(places) > 0.5)
    left -= _SHIFTED_POINT * is_shifted
    least = left.min(axis=1, keepdims=True)
    # Where a law has several roots, the score cannot tell whether its column would do.
    is_open = np.isnan(values) & ~is_shifted.any(axis=1, keepdims=True) & breaks_law[:, None]
    by_law = suspects & ((left <= least + _BOUND_MARGIN) & (least < np.inf) | is_open)
    by_score = (left <= least + MARGIN) & (least <= -detector.offset)
    is_bound = (breaks_law | broken_rules.any(axis=1))[:, None]
    return np.where(is_bound, by_law, by_score), np.where(is_bound, values, guesses)


def _set_free(
    detector: Detector, X: Array, suspects: Array, due: Floats, evaluate: Evaluator
) -> tuple[Floats, Floats]:
    """For each suspect, the least strangeness that another value leaves, and a value that would do.

    The one that is `due` by a law, or else expected from the row, is preferred.
    """
    laws, precision = mender(detector.watched), detector.precision(X)
    guesses = X if detector.cells is None else detector.cells.expected(X)
    left, values = np.full(X.shape, np.inf), np.nan_to_num(np.where(np.isnan(due), guesses, due))
    for column, grid in enumerate(np.linspace(laws.low, laws.high, _N_TRIED).T):
        if len(rows := np.flatnonzero(suspects[:, column])):
            tried = np.column_stack([values[rows, column], np.tile(grid, (len(rows), 1))])
            trials = np.repeat(X[rows].astype(np.float64), tried.shape[1], axis=0)
            trials[:, column] = tried.ravel()
            found = detector.strangeness(trials, precision, evaluate)
            for rule in detector.rules:
                found[rule.is_broken(trials, precision)] = np.inf
            found = found.reshape(tried.shape)
            best = np.where(found[:, 0] <= -detector.offset, 0, found.argmin(axis=1))
            left[rows, column] = found.min(axis=1)
            values[rows, column] = tried[np.arange(len(rows)), best]
    return left, values


def _roots(comparisons: list[Comparison], X: Floats) -> Iterator[tuple[int, Floats]]:
    """Each column of a rule's equations, and the value near its own that keeps one, or NaN."""
    for left, _, right in (each for each in comparisons if each.relation == "="):
        miss = Node("-", (left, right))
        for column in miss.indices("column"):
            columns = list(X.T)
            with np.errstate(all="ignore"):
                for _ in range(_NEWTON_STEPS):
                    value, slopes = miss.linearised("column", columns)
                    columns[column] = columns[column] - (step := value / slopes[column])
                is_root = np.abs(step) <= 1e-9 * (np.abs(columns[column]) + np.abs(X[:, column]))
            yield column, np.where(is_root, columns[column], np.nan)
