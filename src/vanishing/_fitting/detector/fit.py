"""Fit a detector: screen the rows, measure each by a fit without it, and set the threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows
from vanishing._errors import InputError, warn
from vanishing._fitting.detector.cells import filled, fit_scales
from vanishing._fitting.detector.circuits import Join, Measures, Plan
from vanishing._fitting.detector.drift import warn_of_drift
from vanishing._fitting.detector.laws import n_terms, omissions
from vanishing._fitting.detector.rules import recorded_bits, unrounded, with_rounding
from vanishing._fitting.detector.screening import is_isolated, is_wild
from vanishing._fitting.detector.threshold import USUAL_SHARE, threshold, warn_of_outliers
from vanishing._fitting.discovery.fit import discover
from vanishing._fitting.sample import SAMPLE_ROWS, Sample, sample
from vanishing._model.constraints import of_law
from vanishing._model.detector import Detector
from vanishing._model.laws import Laws
from vanishing._model.threads import borrowed_blas_threads
from vanishing._progress import track
from vanishing._typing import Array, Floats

#: A fold holds out a fifth of the rows, or less where a few rows more would change the fit.
_FEWEST_FOLDS, _MOST_FOLDS, _FOLDED_ROWS = 5, 20, 6000
#: Under a budget, the laws may take this share of it.
_LAWS_SHARE = 1 / 3
#: The search for laws takes minutes among more columns that depend on each other.
_MAX_LINKED = 100
#: A row that misses a noisy law by so many times its limit is as plainly faulty as a fill value.
_GROSS_MISS = 5
#: A circuit is calibrated on the rows of its own kind, complete or not, if there are so many.
_ENOUGH_ROWS = 50
#: Floors under the rare distance and cell of each circuit, for rows that hardly vary.
_LEAST_RARE = np.array([[1.0, 1.0], [0.05, 1.0]])
_SINGLE_PRECISION_RANGE = 1e25


def fit_detector(
    rows: Rows,
    names: Sequence[str],
    contamination: float | None,
    max_degree: int | None,
    max_ops: int | None,
    rule_texts: Sequence[str],
) -> Detector:
    """A detector that flags this share of new rows. With `max_ops` it is in single precision."""
    dtype = np.float64 if max_ops is None else np.float32
    precision = float(np.finfo(np.float32 if rows.dtype == np.float32 else dtype).eps)
    rules = tuple(unrounded(text, names) for text in rule_texts)
    drawn, n_rows = _drawn(rows, names)
    X, wild = drawn.X, is_wild(drawn.X)
    ranges = _ranges(X[~wild])
    rules = tuple(with_rounding(rule, X, rows.dtype, precision) for rule in rules)
    of_rules = [each for rule in rules for each in rule.constraints]
    ops = (max_ops or np.inf) - sum(each.n_ops for each in of_rules)
    if (spare := ops - Plan.least_ops(rows.n_columns)) < 0:
        raise InputError(
            f"max_ops={max_ops} is too small for any detector on {rows.n_columns} columns"
            f"{' with these rules' * bool(rules)}. The least that would do is "
            f"{(max_ops or 0) - spare:.0f}."
        )
    if max_ops is not None:
        _require_single_precision(X[~wild], ranges, names)

    found = _discovered(rows, max_degree)
    of_laws = [of_law(law, is_cheap=max_ops is not None) for law in found.laws]
    costs = [each.n_ops for each in of_laws]
    share = contamination or USUAL_SHARE
    reasons = omissions(found.laws, costs, min(_LAWS_SHARE * ops, spare), X, share)
    is_broken, misses = np.zeros(len(X), bool), np.zeros(len(X))
    for law, constraint, reason in zip(found.laws, of_laws, reasons, strict=True):
        if reason:
            continue
        ops -= constraint.n_ops
        if constraint.is_exact:
            is_broken |= constraint.ratios(X, precision) > 1
        else:  # New rows miss a fitted law by more than its own do.
            misses = np.maximum(
                misses, constraint.ratios(X, precision) / (1 - n_terms(law) / len(X))
            )
    for constraint in of_rules:
        is_broken |= constraint.ratios(X, precision) > 1

    with borrowed_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
        scales = fit_scales(X[~wild], ranges)
        whole = np.where(np.isnan(X), scales.usual, X)
        whole[~wild] = filled(X[~wild], scales)
        is_ordinary = _is_ordinary(scales.apply(whole), wild, is_broken | (misses > 1))
        scales = fit_scales(whole[is_ordinary], ranges)
        plan = Plan.within(ops, int(is_ordinary.sum()), scales)
        measures = Measures.fitted(whole[is_ordinary], plan, ranges)
        seen = measures.values(X, whole)
        unseen = seen.copy()
        unseen[:, is_ordinary] = _out_of_sample(X[is_ordinary], whole[is_ordinary], plan, ranges)
        warn_of_drift(rows, n_rows, scales, ranges, names)

        has_gap = np.isnan(X).sum(axis=1) > 0
        level, joins = _joins(unseen[:, is_ordinary], has_gap[is_ordinary])

        def strangeness_of(values: Floats) -> Floats:
            joined = np.where(has_gap, joins[1].values(values[1]), joins[0].values(values[0]))
            return np.nan_to_num(np.maximum(joined, level * misses**2), nan=np.finfo(float).max)

        strangeness, worst_seen = strangeness_of(unseen), float(strangeness_of(seen).max())
    is_faulty = wild | is_broken | (misses > _GROSS_MISS) & ~is_ordinary
    worst_seen = np.inf if is_broken.any() else worst_seen
    limit = threshold(strangeness, drawn.repeats, is_faulty, contamination, worst_seen)
    if contamination is not None:
        strangeness[is_broken] = np.maximum(strangeness[is_broken], 2 * limit + 1)
        warn_of_outliers(strangeness, drawn.repeats, is_ordinary, limit, contamination)

    circuit, gap_circuit = (
        join.after(each).pruned().astype(dtype)
        for join, each in zip(joins, (measures.of_whole, measures.of_partial), strict=True)
    )
    # The margin keeps a row that ties with the threshold on the same side in any arithmetic.
    offset = -(limit + 1e-4 * (1 + limit))
    detector = Detector(
        circuit, offset, found, True, measures.cells, gap_circuit, reasons, level, rules
    )
    bits = recorded_bits(detector.constraints, X[~wild], rows.dtype)
    if max_ops is not None and (coarse := np.flatnonzero((bits > 24) & (bits < 53))).size:
        warn(
            "With max_ops the detector computes in float32, which cannot hold the digits of "
            f"{[names[each] for each in coarse.tolist()]}. Their identities and rules will miss "
            "small faults. Subtract an origin from them, or leave max_ops out."
        )
    return replace(detector, n_bits=int(bits.max()))


def _drawn(rows: Rows, names: Sequence[str]) -> tuple[Sample, int]:
    """A sample of the rows that have any value, and the number of all rows."""
    columns = ColumnSummary.of(rows.map(lambda block: Block(np.nan_to_num(block.X))))
    present = rows.map(lambda block: Block(block.X[~np.isnan(block.X).all(axis=1)]))
    size = int(np.clip(2**17 // rows.n_columns, 4096, SAMPLE_ROWS))
    drawn = sample(present, size, columns=columns, allow_gaps=True)
    if empty := [names[each] for each in np.flatnonzero(np.isnan(drawn.X).all(axis=0)).tolist()]:
        raise InputError(f"Input X has only NaN in these columns: {empty}. Leave them out.")
    return drawn, columns.count


def _discovered(rows: Rows, max_degree: int | None) -> Laws:
    found = discover(rows, max_degree, max_linked=_MAX_LINKED)
    if found.scope.n_passed_over:
        warn(
            f"{found.scope.n_passed_over} columns depend on each other, and the detector looks for "
            f"laws among {_MAX_LINKED} at most. It still scores them. To have their laws watched "
            "and named, fit it on fewer columns, or use VCA."
        )
    return found


def _is_ordinary(Z: Floats, wild: Array, breaks_law: Array) -> Array:
    kept = ~wild & ~breaks_law
    kept = kept if kept.mean() > 0.5 else ~wild
    kept[kept] = ~is_isolated(Z[kept])
    return kept


def _out_of_sample(X: Floats, whole: Floats, plan: Plan, ranges: Floats) -> Floats:
    """Each row's `Measures.values` under a fit without it. `whole` is `X` with its gaps filled."""
    if len(X) == 1:
        return np.zeros(1)
    n_folds = min(int(np.clip(_FOLDED_ROWS // len(X), _FEWEST_FOLDS, _MOST_FOLDS)), len(X))
    folds, parts = np.arange(len(X)) % n_folds, []
    for fold in track(range(n_folds), "Setting the threshold", n_folds):
        measures = Measures.fitted(whole[folds != fold], plan, ranges)
        parts.append(measures.values(X[folds == fold], whole[folds == fold]))
    return np.concatenate(parts, axis=1)[:, np.argsort(np.argsort(folds, kind="stable"))]


def _joins(values: Floats, has_gap: Array) -> tuple[float, list[Join]]:
    """The distance that one complete row in 100 exceeds, and what takes every measure to that."""
    rare = [
        np.quantile(each[own] if own.sum() >= _ENOUGH_ROWS else each, 1 - USUAL_SHARE, axis=0)
        for each, own in zip(values, (~has_gap, has_gap), strict=True)
    ]
    rare = np.maximum(rare, _LEAST_RARE[:, : values.shape[2]])
    return float(rare[0, 0]), [Join.of(each, rare[0, 0]) for each in rare]


def _ranges(X: Floats) -> Floats:
    """Each column's. A constant one is given its own size or, if it is zero, a typical range."""
    low, high = np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)])
    typical = np.median((high - low)[high > low]) if (high > low).any() else 1.0
    return np.where(high > low, high - low, np.where(high != 0, np.abs(high), typical))


def _require_single_precision(X: Floats, ranges: Floats, names: Sequence[str]) -> None:
    sizes = np.maximum(np.fmax.reduce(np.abs(X)), 1 / ranges)
    if beyond := [names[each] for each in np.flatnonzero(sizes > _SINGLE_PRECISION_RANGE).tolist()]:
        raise InputError(
            f"With max_ops the detector computes in float32, and these columns are too large or "
            f"too small for that: {beyond}. Rescale them, or leave max_ops out."
        )
