"""From the fits of a search to the result: the winner on all rows, with its errors and rivals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from vanishing._errors import warn
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.data import Readings, n_settings
from vanishing._fitting.formulas.least_squares import Point
from vanishing._fitting.formulas.refit import converged, linearised, on_all_rows
from vanishing._fitting.formulas.rewrite import customary
from vanishing._fitting.formulas.score import AnyFit, front, scored
from vanishing._fitting.formulas.simple_numbers import with_simple_numbers
from vanishing._fitting.formulas.verdict import (
    Leftover,
    chosen,
    has_pattern_in_outliers,
)
from vanishing._model.fitted_formula import BAND, Estimate, Regression
from vanishing._model.formula import Formula
from vanishing._model.law import LIMIT, Verdict
from vanishing._typing import Floats

#: A rival saves at most this many nats less than the winner on the rows.
AS_NEAR = 4.0
_MOST_RIVALS, _PROBED_ROWS = 6, 200
#: A rival parts from the winner by at least this share of the span of the winner's values.
_DISAGREEMENT = 0.03
#: A formula is tested if it has at least this many more rows than constants.
_FEWEST_SPARE = 4
#: The further below this many rows, the more of the target's spread it must also account for.
_FEW_ROWS = 20


def finished(fits: list[AnyFit], readings: Readings) -> Regression:
    fits = [fit for fit in fits if _is_defined(fit)]
    best, is_approximate = chosen(fits)
    best = best if is_approximate else _confirmed(best, fits)
    left = Leftover(best)
    verdict, fit = Verdict.APPROXIMATE if is_approximate else left.verdict, best
    if isinstance(best.formula, Formula):
        fit = replace(best, formula=customary(Point(best.formula, best.data, best.roots)))
    fit = on_all_rows(fit) or fit
    fit = converged(fit, fit.formula)
    fit = with_simple_numbers(fit, Leftover(fit).redundancy, verdict)
    model = concluded(fit, readings, verdict, Leftover(fit).redundancy, best.data.inputs)

    if (n_aside := int(np.sum(~fit.is_inlier))) and fit.data.n_rows < _FEW_ROWS:
        remark = f"{n_aside} of {fit.data.n_rows} rows were set aside, and count in no error here."
        model = replace(model, remarks=(*model.remarks, remark))

    winner = replace(model.best, held_out_error=_held_out_error(best, best))
    others = _other_lengths(fits, best, winner, readings, left.redundancy)
    candidates = tuple(sorted([winner, *others], key=lambda each: each.formula.length))
    model = replace(model, candidates=candidates, choice=candidates.index(winner))
    n_rows = best.data.n_rows / left.redundancy
    close = [
        each
        for each in fits
        if each.score(n_rows) > best.score(n_rows) - rivals_margin(best.data.n_rows)
        and n_rows * (best.saving - each.saving) < AS_NEAR
    ]
    if verdict is Verdict.WITHIN_NOISE or not is_approximate:
        model = with_rivals(model, sorted(close, key=lambda each: -each.score(n_rows)), readings)
    return model


def concluded(
    fit: AnyFit, readings: Readings, verdict: Verdict, redundancy: float, inputs: Sequence[int]
) -> Regression:
    """The result of one fit to all the rows. Its outliers may lie together in any of `inputs`."""
    data, X, copies = fit.data, readings.X, readings.copies
    winner = _estimate(fit, readings, _held_out_error(fit, fit), redundancy)
    own = replace(winner, columns=np.array(data.inputs, np.intp)[fit.formula.used])
    complete = ~np.isnan(X[:, own.columns]).any(axis=1)
    values = own.values(X[complete]) / data.unit
    misses = X[complete, -1] / data.unit - values
    # The fit merged copies into one heavier row. Here each is a reading of its own again.
    variance = fit.noise.variance(values) * (copies / readings.weights)[complete]
    keeps = misses**2 <= LIMIT**2 * np.maximum(variance, data.floor_at(X[complete, -1] / data.unit))
    if not data.is_robust:
        keeps = np.isin(np.flatnonzero(complete), data.rows)
    counts = copies[complete][keeps]

    # A far target did not count in the fit, so the errors of the constants may show in its miss.
    is_clear = np.abs(misses) > LIMIT * own.errors(X[complete]) / data.unit
    sides = np.zeros(len(X))
    sides[complete] = np.where(~keeps & is_clear, np.sign(misses), 0)
    untested = _why_untested(fit, n_settings(X[complete][:, own.columns]), readings)
    if untested or has_pattern_in_outliers(fit, sides, inputs):
        verdict = Verdict.APPROXIMATE
    return Regression(
        *(int(readings.sources[-1]), readings.target, (winner,), 0, verdict),
        share=float(counts.sum() / copies[complete].sum()),
        rms_error=data.unit * float(np.sqrt(misses[keeps] ** 2 @ counts / max(counts.sum(), 1))),
        absolute=data.unit
        * float(np.sqrt(max(fit.noise.absolute, data.floor.max() * fit.is_perfect))),
        relative=float(np.sqrt(fit.noise.relative)),
        counting=data.unit * fit.noise.counting,
        student=float(stdtrit(fit.n_spare(fit.formula), 0.975) / ndtri(0.975)),
        remarks=(untested,) if untested else (),
    )


def _why_untested(fit: AnyFit, n_distinct: int, readings: Readings) -> str:
    """Replicates measure the noise. Only more settings than constants can test a form."""
    n_constants, n_rows, is_flat = (
        fit.formula.n_constants,
        fit.data.n_rows,
        not len(fit.formula.used),
    )
    if not is_flat and n_distinct <= n_constants:
        warn(
            f"The formula's inputs have only {n_distinct} distinct settings. Do not trust it "
            "between or beyond them: measure at more settings."
        )
        return f"Any formula with {n_constants} constants would fit {n_distinct} settings as well."
    saving = 0 if is_flat else max(fit.saving, 0)
    if len(readings.sources) > 1 and saving < 1.5 * (1 - n_rows / _FEW_ROWS):
        return (
            f"{n_rows} rows are too few to tell whether so wide a scatter is noise. Measure more."
        )
    if fit.n_spare(fit.formula) < (2 if fit.is_perfect else _FEWEST_SPARE):
        return (
            f"{n_rows} rows are too few to test a formula with {n_constants} "
            f"constant{'s' * (n_constants != 1)}. Many others would fit as well. Measure more."
        )
    return ""


def rivals_margin(n_rows: int) -> float:
    """The nats by which a rival's score may trail. Few rows often hide a term that is real."""
    return min(max(400 / n_rows, 3), 12)


def with_rivals(model: Regression, close: Sequence[AnyFit], readings: Readings) -> Regression:
    """With those of some fits that leave its bands, among the rows or half their range beyond."""
    X = readings.X[:, :-1]
    X, low, high = X[:_PROBED_ROWS], np.fmin.reduce(X), np.fmax.reduce(X)
    beyond = np.vstack([X, low, high]) * 2 - (low + high) / 2
    # A column that keeps to one side of zero is not expected to cross it.
    beyond = np.clip(
        beyond, np.where(low < 0, -np.inf, low / 2), np.where(high > 0, np.inf, high / 2)
    )
    probes = np.zeros((2 * len(X) + 2, model.n_columns))
    probes[:, readings.sources[:-1]] = np.vstack([(X + np.roll(X, 1, axis=0)) / 2, beyond])
    values = model.best.values(probes)
    if not (is_defined := np.isfinite(values)).any():
        return model
    least = _DISAGREEMENT * np.ptp(values[: len(X)][is_defined[: len(X)]])
    probes, values = probes[is_defined], values[is_defined]
    for fit in close:
        rival = _estimate(fit, readings, 0.0, 1.0)
        apart = np.abs(rival.values(probes) - values)
        # At a probe or two, it may only have come near a pole.
        if np.mean(apart > np.maximum(1.1 * BAND * model.bands(probes)[:, 2], least)) > 0.02:
            model = replace(model, rivals=(*model.rivals, rival))
        if len(model.rivals) == _MOST_RIVALS:
            break
    return model


def _is_defined(fit: AnyFit) -> bool:
    """On all of the table's rows that have its columns, of which the search saw only some."""
    data = fit.data.in_columns(fit.formula.used)
    rows = np.flatnonzero(data.table.complete(data.inputs))
    if len(rows) == data.n_rows:
        return True
    return bool(
        np.isfinite(fit.formula.in_own_columns().values(data.seen(data.readings.X[rows]))).all()
    )


def _confirmed(best: AnyFit, fits: list[AnyFit]) -> AnyFit:
    """It, or a shorter formula if its lead is lost among rows that the search has not seen."""
    rows = np.flatnonzero(best.data.table.complete((*best.data.inputs, -1)))
    if len(rows) == best.data.n_rows:
        return best
    n_rows = best.data.n_rows / Leftover(best).redundancy

    def score(fit: AnyFit) -> float:
        data = replace(fit.data, rows=rows)
        start = scored(fit.formula, fit.formula.values(data.columns.X), data)
        refitted = start and converged(start, start.formula, thorough=False)
        return replace(fit, saving=refitted.saving).score(n_rows) if refitted else -np.inf

    return max([best, *(fit for fit in front(fits) if fit.length < best.length)], key=score)


def _held_out_error(fit: AnyFit, best: AnyFit) -> float:
    """The RMS miss of a row that is left out of the fit, to first order.

    Each row counts as the `best` fit weights it, and the result is at the size of its median row.
    """
    misses = fit.residuals / np.maximum(1 - linearised(fit, fit.formula).leverages, 1e-3)
    squares = np.average(misses**2 / best.variance, weights=best.kept + TINY)
    return float(np.nan_to_num(fit.data.unit * np.sqrt(squares * np.median(best.variance))))


def _estimate(fit: AnyFit, readings: Readings, error: float, redundancy: float) -> Estimate:
    """In the user's columns."""
    fit = replace(fit, formula=fit.unshifted, data=fit.data.unshifted())
    columns = readings.sources[list(fit.data.inputs)][fit.formula.used]
    spread: Floats = linearised(fit, fit.formula, redundancy).spread
    return Estimate(columns, fit.formula.in_own_columns(), spread, error)


def _other_lengths(
    fits: list[AnyFit], best: AnyFit, winner: Estimate, readings: Readings, redundancy: float
) -> list[Estimate]:
    """The best of each other length, if it is nearer than all the shorter ones."""
    by_length = {fit.unshifted.length: fit for fit in sorted(fits, key=lambda each: each.score())}
    found, least = [], np.inf
    for length in sorted({*by_length, winner.formula.length}):
        if length == winner.formula.length:
            least = winner.held_out_error
            if best.is_perfect:
                break
        elif by_length[length] is not best:
            error = _held_out_error(by_length[length], best)
            if error < 0.99 * least:
                found.append(_estimate(by_length[length], readings, least := error, redundancy))
    return found
