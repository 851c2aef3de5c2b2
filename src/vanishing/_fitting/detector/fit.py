"""Fit a detector: screen the rows, cover them with pieces, add the laws, and set the threshold."""

from collections.abc import Sequence

import numpy as np

from vanishing._blocks import ColumnSummary, Rows
from vanishing._errors import InputError, warn
from vanishing._fitting.detector.drift import warn_of_drift
from vanishing._fitting.detector.laws import (
    affordable,
    optimism,
    side_by_side,
    squared_misses,
    trusted,
)
from vanishing._fitting.detector.pieces import Pieces, Size
from vanishing._fitting.detector.screening import is_isolated, is_wild
from vanishing._fitting.detector.threshold import USUAL_SHARE, threshold, warn_of_outliers
from vanishing._fitting.discovery.fit import discover
from vanishing._fitting.sample import draw
from vanishing._model.detector import Detector
from vanishing._model.evaluate import evaluate
from vanishing._model.law import LIMIT, Law
from vanishing._model.steps import Linear
from vanishing._model.threads import borrowed_blas_threads
from vanishing._progress import track
from vanishing._typing import Array, Floats

#: A fold holds out a fifth of the rows, or less where a few rows more would change the fit.
_FEWEST_FOLDS, _MOST_FOLDS, _FOLDED_ROWS = 5, 25, 10_000
#: Under a budget, the laws may take this share of it.
_LAWS_SHARE = 1 / 3
#: The search for laws takes minutes among more columns that depend on each other.
_MAX_LINKED = 100
#: A row that misses a law by so many deviations is as plainly faulty as one with a fill value.
_GROSS_MISS = 5 * LIMIT
_SINGLE_PRECISION_RANGE = 1e25


def fit_detector(
    rows: Rows,
    names: Sequence[str],
    contamination: float | None,
    max_degree: int | None,
    max_ops: int | None,
) -> Detector:
    """A detector that flags this share of new rows. With `max_ops` it is in single precision."""
    n_columns, budget = rows.n_columns, max_ops or np.inf
    dtype = np.float64 if max_ops is None else np.float32
    if budget < (least := Size(1, 1).n_ops(n_columns) + 1):
        raise InputError(
            f"max_ops={max_ops} is too small for any detector on {n_columns} columns. "
            f"The least that would do is {least}."
        )
    columns = ColumnSummary.of(rows)
    drawn, found = draw(rows, columns), discover(rows, max_degree, max_linked=_MAX_LINKED)
    if found.scope.n_passed_over:
        warn(
            f"{found.scope.n_passed_over} columns depend on each other, and the detector looks for "
            f"laws among {_MAX_LINKED} at most. It still scores them. To have their laws watched "
            "and named, fit it on fewer columns, or use VCA."
        )
    X, wild = drawn.X, is_wild(drawn.X)
    ranges = _ranges(X[~wild])
    if max_ops is not None:
        _require_single_precision(X[~wild], ranges, names)

    laws = trusted(found.laws, X, contamination or USUAL_SHARE)
    is_ordinary = _is_ordinary(X, wild, laws)
    laws = affordable(laws, min(_LAWS_SHARE * budget, budget - least), n_columns)
    misses = squared_misses(laws, n_columns, float(np.finfo(dtype).eps))
    ops_left = budget - misses.n_ops - misses.n_outputs - 1
    size = Size.within(ops_left, int(is_ordinary.sum()), n_columns)
    with borrowed_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
        pieces = Pieces.fitted(X[is_ordinary], size, ranges)
        seen = pieces.strangeness(X)
        strangeness = seen.copy()
        strangeness[is_ordinary] = _out_of_sample(X[is_ordinary], size, ranges)
        warn_of_drift(rows, columns.count, ranges, names)

        # A row that breaks a law is to be as strange as the pieces find one row in a hundred.
        usual, rare = np.quantile(strangeness[is_ordinary], [0.5, 1 - USUAL_SHARE])
        weight = max((rare - usual) / LIMIT**2, 1.0)
        squares = evaluate(misses, X)
        worst_seen = float(np.max(seen + weight * squares.sum(axis=1)))
        strangeness += weight * np.sum(squares * optimism(laws, X, is_ordinary), axis=1)
    strangeness = np.nan_to_num(strangeness.clip(min=0), nan=np.finfo(np.float64).max)
    is_faulty = wild | (squares > _GROSS_MISS**2).any(axis=1) & ~is_ordinary
    limit = threshold(strangeness, drawn.repeats, is_faulty, contamination, worst_seen)
    if contamination is not None:
        warn_of_outliers(strangeness, drawn.repeats, is_ordinary, limit, contamination)

    circuit = side_by_side(pieces.circuit(), misses)
    weights = np.ones((1, circuit.n_outputs))
    weights[0, circuit.n_outputs - misses.n_outputs :] = weight
    circuit = circuit.then(Linear(circuit.outputs, weights, np.zeros(1)))
    # The margin keeps a row that ties with the threshold on the same side in any arithmetic.
    offset = -(limit + 1e-4 * (1 + limit))
    return Detector(circuit.pruned().astype(dtype), offset, found, is_summed=True)


def _is_ordinary(X: Floats, wild: Array, laws: list[Law]) -> Array:
    kept = ~wild
    keeps_laws = ~np.any([wild, *(law.is_broken(X) for law in laws)], axis=0)
    if keeps_laws.mean() > 0.5:
        kept = keeps_laws
    kept[kept] = ~is_isolated(X[kept])
    return kept


def _out_of_sample(X: Floats, size: Size, ranges: Floats) -> Floats:
    """Each row's strangeness under pieces that were fitted without it."""
    if len(X) == 1:
        return np.zeros(1)
    n_folds = min(int(np.clip(_FOLDED_ROWS // len(X), _FEWEST_FOLDS, _MOST_FOLDS)), len(X))
    folds, strangeness = np.arange(len(X)) % n_folds, np.empty(len(X))
    for fold in track(range(n_folds), "Setting the threshold", n_folds):
        pieces = Pieces.fitted(X[folds != fold], size, ranges)
        strangeness[folds == fold] = pieces.strangeness(X[folds == fold])
    return strangeness


def _ranges(X: Floats) -> Floats:
    """Each column's. A constant one is given its own size or, if it is zero, a typical range."""
    ranges = np.ptp(X, axis=0)
    typical = np.median(ranges[ranges > 0]) if ranges.any() else 1.0
    return np.where(ranges > 0, ranges, np.where(X[0] != 0, np.abs(X[0]), typical))


def _require_single_precision(X: Floats, ranges: Floats, names: Sequence[str]) -> None:
    sizes = np.maximum(np.abs(X).max(axis=0), 1 / ranges)
    if beyond := [names[each] for each in np.flatnonzero(sizes > _SINGLE_PRECISION_RANGE).tolist()]:
        raise InputError(
            f"With max_ops the detector computes in float32, and these columns are too large or "
            f"too small for that: {beyond}. Rescale them, or leave max_ops out."
        )
