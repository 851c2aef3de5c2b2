"""Refit the chosen formula on the whole sample, settle its numbers, and measure their errors."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from vanishing._digits import SIGNIFICANT
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.least_squares import Point, minimised
from vanishing._fitting.formulas.rewrite import customary
from vanishing._fitting.formulas.score import Fit, assessed, front
from vanishing._fitting.formulas.starts import first_fit
from vanishing._fitting.formulas.verdict import Leftover, chosen, has_pattern_in_outliers
from vanishing._model.formula import Formula, Function
from vanishing._model.law import LIMIT, Verdict
from vanishing._model.regression import Estimate, Regression
from vanishing._typing import Floats, Indices

#: A number is singled out if one as simple would lie within its error no more often than this.
_CHANCE = 0.05
#: How many times that chance is allowed for 1, since so many terms have no constant at all.
_UNITY = 2.5
_DENOMINATORS = (1, 2, 3, 4, 6, 8, 12)
#: A number that is this uncertain when set free only stands in for another constant.
_REDUNDANT = 0.3


def finished(
    fits: list[Fit], X: Floats, copies: Indices, sources: Indices, n_columns: int, target: str
) -> Regression:
    """`X` is the whole sample, whose column j is column ``sources[j]`` of the user's.

    Its row i occurs ``copies[i]`` times there.
    """
    best, is_approximate = chosen(fits)
    best = _confirmed(best, fits)
    left = Leftover(best)
    verdict = Verdict.APPROXIMATE if is_approximate else left.verdict
    fit = _on_all_rows(replace(best, formula=customary(best.point())))
    fit = _with_simple_numbers(fit, Leftover(fit).redundancy, verdict)
    winner = _estimate(fit, sources, _held_out_error(best, best), Leftover(fit).redundancy)
    rivals = _rivals(fits, best, winner, sources, left.redundancy)
    candidates = tuple(sorted([winner, *rivals], key=lambda each: each.formula.length))

    data, inputs = fit.data, list(fit.data.inputs)
    complete = ~np.isnan(X[:, inputs]).any(axis=1)
    values = fit.formula.values(X[complete][:, inputs].T) / data.unit
    misses = X[complete, -1] / data.unit - values
    # The fit merged copies into one heavier row. Here each is a reading of its own again, but
    # copies that all the rows have did not change their weights.
    weights = data.all_weights * copies.min() / copies
    variance = fit.noise.in_columns(values[None])[0] / weights[complete]
    floor = data.floor_at(X[complete, -1] / data.unit)
    keeps = misses**2 <= LIMIT**2 * np.maximum(variance, floor)
    counts = copies[complete][keeps]

    # A far target had no say in the fit, so the errors of the constants may show in its miss.
    errors = replace(winner, columns=np.array(inputs, np.intp)).errors(X[complete]) / data.unit
    sides = np.zeros(len(X))
    sides[complete] = np.where(~keeps & (np.abs(misses) > LIMIT * errors), np.sign(misses), 0)
    if has_pattern_in_outliers(fit, sides, best.data.inputs):
        verdict = Verdict.APPROXIMATE
    return Regression(
        n_columns,
        target,
        candidates,
        candidates.index(winner),
        verdict,
        float(counts.sum() / copies[complete].sum()),
        data.unit * float(np.sqrt(misses[keeps] ** 2 @ counts / max(counts.sum(), 1))),
        data.unit * float(np.sqrt(max(fit.noise.absolute[0], data.floor.max() * fit.is_perfect))),
        float(np.sqrt(fit.noise.relative[0])),
    )


def _confirmed(best: Fit, fits: list[Fit]) -> Fit:
    """It, or a shorter formula if its lead is lost among rows that the search has not seen."""
    seen = best.data
    data = replace(seen, rows=np.flatnonzero(seen.table.complete((*seen.inputs, -1))))
    if data.n_rows == seen.n_rows:
        return best
    n_rows = seen.n_rows / Leftover(best).redundancy

    def score(fit: Fit) -> float:
        start = first_fit(fit.formula, data)
        refitted = start and start.refitted(start.formula, 10)
        return replace(fit, saving=refitted.saving).score(n_rows) if refitted else -np.inf

    return max([best, *(fit for fit in front(fits) if fit.length < best.length)], key=score)


def _in_own_columns(fit: Fit) -> Fit:
    inputs = tuple(fit.data.inputs[j] for j in fit.formula.used)
    return replace(fit, formula=fit.formula.in_own_columns(), data=replace(fit.data, inputs=inputs))


def _on_all_rows(fit: Fit) -> Fit:
    fit = _in_own_columns(fit)
    data = replace(fit.data, rows=np.flatnonzero(fit.data.table.complete((*fit.data.inputs, -1))))
    data = replace(data, rows=data.rows[np.isfinite(fit.formula.values(data.columns.X))])
    return _converged(first_fit(fit.formula, data) or fit, fit.formula)


def _strictly(fit: Fit, formula: Formula) -> Point:
    """With no say for the wild rows, and a full one for the others."""
    return Point(formula, fit.data, (fit.kept > 0.5) / np.sqrt(fit.variance) / fit.data.unit)


def _converged(fit: Fit, formula: Formula) -> Fit:
    for _ in range(3):
        point = minimised(_strictly(fit, formula), 30, 1e-13)
        if not np.isfinite(point.formula.values(fit.data.columns.X)).all():
            break
        fit = assessed(point, fit.kept) or fit
        formula = fit.formula
    return fit


def _linearised(fit: Fit, formula: Formula, redundancy: float) -> tuple[Floats, Floats]:
    """The step to the best constants, and the `Estimate.spread` of their errors."""
    point = _strictly(fit, formula)
    jacobian = np.nan_to_num(point.trace.jacobian(formula.is_free) * point.roots)
    sizes = np.hypot.reduce(jacobian, axis=1)[:, None] + TINY
    axes, singular, rows = np.linalg.svd(jacobian / sizes, full_matrices=False)
    inverse = axes / np.maximum(singular, 1e-15) / sizes
    n_spare = max(int(np.count_nonzero(point.roots)) - formula.n_constants, 1)
    scale = np.sqrt(redundancy * max(point.squares, point.floor) / n_spare)
    return inverse @ (rows @ point.residuals), scale * inverse


def _with_simple_numbers(fit: Fit, redundancy: float, verdict: Verdict) -> Fit:
    """Fix just those numbers that the rows single out. A search is bolder, to keep forms short."""
    for term, place in _doubtful(fit.formula) if verdict is not Verdict.APPROXIMATE else []:
        is_free = fit.formula.is_free.copy()
        is_free[term, place] = True
        step, spread = _linearised(fit, freed := replace(fit.formula, is_free=is_free), redundancy)
        number = np.argwhere(is_free).tolist().index([term, place])
        value = freed.numbers[term, place]
        error, is_plain = np.hypot.reduce(spread[number]), place and not 2 * value % 1
        if is_plain and verdict is Verdict.EXACT:
            continue  # Only the rounding of the inputs could pull it away.
        is_off = abs(step[number]) > (SIGNIFICANT + 0.5) * error
        if error < _REDUNDANT and (is_off or not (is_plain or _is_singled_out(value, error))):
            fit = _converged(fit, freed)

    while verdict is not Verdict.APPROXIMATE and fit.formula.n_constants:
        formula, draft = fit.formula, Draft(fit.formula)
        errors = np.hypot.reduce(_linearised(fit, formula, redundancy)[1], axis=1)
        for (term, place), error in zip(np.argwhere(formula.is_free), errors, strict=True):
            if not place and (simple := _simple_ratio(formula.numbers[term, 0], error)):
                draft.numbers[term, 0], draft.is_free[term, 0] = simple, False
                break
        fit = _converged(fit, replace(formula, numbers=draft.numbers, is_free=draft.is_free))
        if fit.formula.n_constants == formula.n_constants:
            break
    return fit


def _doubtful(formula: Formula) -> list[list[int]]:
    """The places of the fixed numbers that could be fitted."""
    is_doubtful = ~formula.is_free & (formula.numbers != 0)
    is_doubtful[:, 1 + formula.n_columns :] &= formula.exponents[:, formula.n_columns :] % 0.5 != 0
    is_doubtful[:, 1:] &= np.count_nonzero(formula.exponents, axis=0) == 1
    for node, span in list(enumerate(formula.spans))[1:]:
        if formula.functions[node] is Function.SUM:
            is_doubtful[span.start + np.argmax(is_doubtful[span, 0]), 0] = False
    return np.argwhere(is_doubtful).tolist()


def _is_singled_out(value: float, error: float) -> bool:
    """There are about h^2 ratios of whole numbers up to h, and each claims 3 errors to a side."""
    ratio = Fraction(abs(value)).limit_denominator(_DENOMINATORS[-1])
    chance = 6 * error / abs(value) * max(ratio.as_integer_ratio()) ** 2
    return chance < _CHANCE * (_UNITY if ratio == 1 else 1)


def _simple_ratio(value: float, error: float) -> float | None:
    for denominator in _DENOMINATORS if abs(value) < 1e6 else ():
        ratio = round(value * denominator) / denominator
        if ratio and abs(value - ratio) < 3 * error and _is_singled_out(ratio, error):
            return ratio if denominator == 1 or abs(ratio) * denominator < 12 else None
    return None


def _held_out_error(fit: Fit, best: Fit) -> float:
    """The RMS miss of a row that is left out of the fit, to first order.

    Each row counts as the `best` fit weights it, and the result is at the size of its median row.
    """
    design = np.nan_to_num(fit.point().design[0])
    leverages = np.sum(np.linalg.qr(design.T)[0] ** 2, axis=1)
    misses = fit.residuals / np.maximum(1 - leverages, 1e-3)
    squares = np.average(misses**2 / best.variance, weights=best.kept + TINY)
    return float(np.nan_to_num(fit.data.unit * np.sqrt(squares * np.median(best.variance))))


def _estimate(fit: Fit, sources: Indices, error: float, redundancy: float) -> Estimate:
    spread = np.nan_to_num(_linearised(fit, fit.formula, redundancy)[1])
    return Estimate(sources[list(fit.data.inputs)], fit.formula, spread, error)


def _rivals(
    fits: list[Fit], best: Fit, winner: Estimate, sources: Indices, redundancy: float
) -> list[Estimate]:
    """The best of each other length, if it is nearer than all the shorter ones."""
    by_length = {fit.formula.length: fit for fit in sorted(fits, key=Fit.score)}
    found, least = [], np.inf
    for length in sorted({*by_length, winner.formula.length}):
        if length == winner.formula.length:
            least = winner.held_out_error
            if best.is_perfect:
                break
        elif by_length[length] is not best:
            error = _held_out_error(by_length[length], best)
            if error < 0.99 * least:
                fit, least = _in_own_columns(by_length[length]), error
                found.append(_estimate(fit, sources, error, redundancy))
    return found
