"""Fit a detector: screen the rows, measure each by a fit without it, and set the threshold."""

from collections.abc import Sequence

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows
from vanishing._errors import InputError, warn
from vanishing._fitting.detector.calibration import calibrated
from vanishing._fitting.detector.cells import filled, fit_scales
from vanishing._fitting.detector.circuits import Plan
from vanishing._fitting.detector.constraints import fit_rule, omissions, recorded_bits
from vanishing._fitting.detector.screening import is_isolated, is_wild
from vanishing._fitting.detector.threshold import (
    USUAL_SHARE,
    threshold,
    warn_of_drift,
    warn_of_outliers,
)
from vanishing._fitting.discovery.fit import discover
from vanishing._fitting.frame import MOST_OUTLIERS
from vanishing._fitting.sample import SAMPLE_ROWS, Sample, sample
from vanishing._limits import SINGLE_PRECISION_RANGE
from vanishing._model.constraints import Constraint, of_law
from vanishing._model.detector import Detector
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._model.laws import Laws
from vanishing._typing import Array, Floats

#: Under a budget, the laws may take this share of it.
_LAWS_SHARE = 1 / 3
#: The search for laws takes minutes among more columns that depend on each other.
_MAX_LINKED = 100
#: A row that misses a noisy law by so many times its limit is as plainly faulty as a fill value.
_GROSS_MISS = 5
#: Fewer rows show nothing of how rows vary, so where there are rules, those decide.
_FEWEST_ROWS, _OUT_OF_REACH = 3, 1e20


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
    drawn, n_rows = _drawn(rows, names)
    X, wild = drawn.X, is_wild(drawn.X)
    ranges = _ranges(X[~wild])
    rules = tuple(fit_rule(text, names, X, precision) for text in rule_texts)
    constraints = [each for rule in rules for each in rule.constraints]
    ops_for_laws = np.inf if max_ops is None else _ops_for_laws(max_ops, constraints, len(names))
    if max_ops is not None:
        _require_single_precision(X[~wild], ranges, names)

    found = _discovered(rows, max_degree)
    of_laws = [of_law(law, is_cheap=max_ops is not None) for law in found.laws]
    reasons = omissions(found.laws, of_laws, ops_for_laws, X, contamination or USUAL_SHARE)
    constraints += [each for each, reason in zip(of_laws, reasons, strict=True) if not reason]
    is_broken, misses = _breaches(constraints, X, precision)
    bits = recorded_bits(constraints, X[~wild], rows.dtype)
    if max_ops is not None:
        _warn_of_lost_digits(bits, names)

    ops = (max_ops or np.inf) - sum(each.n_ops for each in constraints)
    with borrowed_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
        scales = fit_scales(X[~wild], ranges)
        whole = np.where(np.isnan(X), scales.usual, X)
        whole[~wild] = filled(X[~wild], scales)
        is_ordinary = _is_ordinary(
            scales.apply(whole), drawn.repeats, wild, is_broken | (misses > 1)
        )
        fit = calibrated(X, whole, drawn.repeats * is_ordinary, ops, ranges)
        warn_of_drift(rows, n_rows, fit.cells.scales, ranges, names)

    seen, unseen = np.maximum([fit.seen, fit.unseen], fit.level * misses**2)
    is_faulty = wild | is_broken | (misses > _GROSS_MISS) & ~is_ordinary
    worst_seen = np.inf if is_broken.any() else float(seen.max())
    limit = threshold(unseen, drawn.repeats, is_faulty, contamination, worst_seen, is_ordinary)
    if rules and n_rows < _FEWEST_ROWS:
        limit = _OUT_OF_REACH
    if contamination is not None:
        unseen[is_broken] = np.maximum(unseen[is_broken], 2 * limit + 1)
        warn_of_outliers(unseen, drawn.repeats, is_ordinary, limit, contamination)
    return Detector(
        fit.circuits[0].astype(dtype),
        # The margin keeps a row that ties with the threshold on the same side in any arithmetic.
        offset=-(limit + 1e-4 * (1 + limit)),
        ideal=found,
        is_summed=True,
        cells=fit.cells,
        gap_circuit=fit.circuits[1].astype(dtype),
        omissions=reasons,
        noisy_level=fit.level,
        rules=rules,
        n_bits=int(bits.max()),
    )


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


def _is_ordinary(Z: Floats, repeats: Array, wild: Array, breaks_law: Array) -> Array:
    kept = ~wild & ~breaks_law
    kept = kept if kept.mean() > 0.5 else ~wild
    kept[kept] = ~is_isolated(Z[kept]) | (repeats[kept] > MOST_OUTLIERS * repeats.sum())
    return kept


def _ops_for_laws(max_ops: int, of_rules: list[Constraint], n_columns: int) -> float:
    least = Plan.least_ops(n_columns) + sum(each.n_ops for each in of_rules)
    if max_ops < least:
        raise InputError(
            f"max_ops={max_ops} is too small for any detector on {n_columns} columns"
            f"{' with these rules' * bool(of_rules)}. The least that would do is {least}."
        )
    return min(_LAWS_SHARE * max_ops, max_ops - least)


def _breaches(constraints: list[Constraint], X: Floats, precision: float) -> tuple[Array, Floats]:
    """Whether each row breaks an exact constraint, and its worst ratio among the noisy ones."""
    worst = np.zeros((2, len(X)))
    for each in constraints:
        worst[int(each.is_exact)] = np.maximum(worst[int(each.is_exact)], each.ratios(X, precision))
    return worst[1] > 1, worst[0]


def _ranges(X: Floats) -> Floats:
    """Each column's. A constant one is given its own size or, if it is zero, a typical range."""
    low, high = np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)])
    typical = np.median((high - low)[high > low]) if (high > low).any() else 1.0
    return np.where(high > low, high - low, np.where(high != 0, np.abs(high), typical))


def _require_single_precision(X: Floats, ranges: Floats, names: Sequence[str]) -> None:
    sizes = np.maximum(np.fmax.reduce(np.abs(X)), 1 / ranges)
    if beyond := [names[each] for each in np.flatnonzero(sizes > SINGLE_PRECISION_RANGE).tolist()]:
        raise InputError(
            f"With max_ops the detector computes in float32, and these columns are too large or "
            f"too small for that: {beyond}. Rescale them, or leave max_ops out."
        )


def _warn_of_lost_digits(bits: Floats, names: Sequence[str]) -> None:
    """Values that were never rounded are left out: no type would hold all their digits."""
    if coarse := [names[each] for each in np.flatnonzero((bits > 24) & (bits < 53)).tolist()]:
        warn(
            f"With max_ops the detector computes in float32, which cannot hold the digits of "
            f"{coarse}. Their identities and rules will miss small faults. Subtract an origin "
            "from them, or leave max_ops out."
        )
