"""From the fits of a search to the result: the winner on all rows, with its errors and rivals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import cast

import numpy as np
from scipy.special import ndtri, stdtrit

from vanishing._digits import SIGNIFICANT
from vanishing._errors import warn
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.rounding import written
from vanishing._fitting.formulas.data import Readings, n_settings
from vanishing._fitting.formulas.least_squares import Point
from vanishing._fitting.formulas.moves import with_free_coefficients
from vanishing._fitting.formulas.refit import Linearised, converged, linearised, settled_on
from vanishing._fitting.formulas.score import AnyFit, front
from vanishing._fitting.formulas.simplify import customary
from vanishing._fitting.formulas.verdict import (
    Leftover,
    chosen,
    has_pattern_in_outliers,
    why_unproven,
)
from vanishing._model.fitted_formula import BAND, Estimate, Regression
from vanishing._model.formula import Formula, Function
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
#: Two fits are one function if no row tells them apart by this share of its noise.
_SAME = 0.02
#: A fixed number has no error, so it must stand out even at this many times the one that it had.
_CAUTION = 10
#: A number that is this uncertain when set free only stands in for another constant.
_REDUNDANT = 0.3
#: A wrong rounding would bias a constant that is correlated with it more than this.
_CORRELATED = 0.5


def finished(fits: list[AnyFit]) -> Regression:
    fits = [fit for fit in fits if _is_defined(fit)]
    best, is_approximate = chosen(fits)
    best = best if is_approximate else _confirmed(best, fits)
    left = Leftover(best)
    verdict = Verdict.APPROXIMATE if is_approximate else left.verdict
    fit = _on_all_rows(best)
    fit = _with_simple_numbers(fit, Leftover(fit).redundancy, verdict)
    redundancy = Leftover(fit).redundancy
    model = concluded(fit, verdict, redundancy, best.data.inputs)

    if (n_aside := int(np.sum(~fit.is_inlier))) and fit.data.n_rows < _FEW_ROWS:
        remark = f"{n_aside} of {fit.data.n_rows} rows were set aside, and count in no error here."
        model = replace(model, remarks=(*model.remarks, remark))

    if model.verdict is not Verdict.APPROXIMATE and (remark := why_unproven(fit, model.best)):
        model = replace(model, verdict=Verdict.APPROXIMATE, remarks=(*model.remarks, remark))
    winner = replace(model.best, held_out_error=_held_out_error(best, best))
    others = _other_lengths(fits, best, winner, left.redundancy)
    candidates = tuple(sorted([winner, *others], key=lambda each: each.formula.length))
    model = replace(model, candidates=candidates, choice=candidates.index(winner))
    if fit.formula.title and (twin := _twin(fit, fits)):
        model = replace(model, twin=_estimate(twin, winner.held_out_error, redundancy))
    if is_approximate:
        return model
    n_rows = best.data.n_rows / left.redundancy
    close = [
        each
        for each in sorted(fits, key=lambda each: -each.score(n_rows))
        if each.score(n_rows) > best.score(n_rows) - rivals_margin(best.data.n_rows)
        and n_rows * (best.saving - each.saving) < AS_NEAR
    ]
    return with_rivals(model, close, fit.data.readings)


def _on_all_rows(fit: AnyFit) -> AnyFit:
    """Written as is customary, in its own columns, and fitted to every row that has them."""
    formula = fit.formula
    if isinstance(formula, Formula):
        formula = customary(Point(formula, fit.data, fit.roots))
    own = fit.data.in_columns(formula.used).with_all_rows()
    return settled_on(formula.in_own_columns(), own) or converged(fit, formula)


def _twin(standard: AnyFit, fits: list[AnyFit]) -> AnyFit | None:
    """The best formula that the search put together, if it is the same function as this form."""
    built = [each for each in fits if not (each.formula.title or each.data.has_origin)]
    if not built or (fit := _on_all_rows(chosen(built)[0])).data.inputs != standard.data.inputs:
        return None
    if fit.formula.n_constants < standard.formula.n_constants:
        fit = converged(fit, with_free_coefficients(cast(Formula, fit.formula)))
    apart = np.abs(fit.residuals - standard.residuals)
    return fit if (apart < _SAME * np.sqrt(standard.variance) + 1e-9).all() else None


def concluded(
    fit: AnyFit, verdict: Verdict, redundancy: float = 1.0, inputs: Sequence[int] = ()
) -> Regression:
    """The result of one fit to all the rows. Its outliers may lie together in any of `inputs`."""
    data, readings = fit.data, fit.data.readings
    X, copies = readings.X, readings.copies
    winner = _estimate(fit, _held_out_error(fit, fit), redundancy)
    own = replace(winner, columns=np.array(data.inputs, np.intp)[fit.formula.used])
    complete = ~np.isnan(X[:, own.columns]).any(axis=1)
    # The fit merged copies into one heavier row. Here each is a reading of its own again.
    misses, variance = fit.misses(X[complete], (readings.weights / copies)[complete])
    keeps = misses**2 <= LIMIT**2 * variance
    if not data.is_robust:
        keeps = np.isin(np.flatnonzero(complete), data.rows)
    counts = copies[complete][keeps]

    # A far target did not count in the fit, so the errors of the constants may show in its miss.
    is_clear = np.abs(misses) > LIMIT * own.errors(X[complete]) / data.unit
    sides = np.zeros(len(X))
    sides[complete] = np.where(~keeps & is_clear, np.sign(misses), 0)
    untested = _why_untested(fit, n_settings(X[complete][:, own.columns]))
    if untested or has_pattern_in_outliers(fit, sides, inputs):
        verdict = Verdict.APPROXIMATE
    absolute = max(fit.noise.absolute, data.floor.max() * fit.is_perfect)
    return Regression(
        *(int(readings.sources[-1]), readings.target, (winner,), 0, verdict),
        share=float(counts.sum() / copies[complete].sum()),
        rms_error=data.unit * float(np.sqrt(misses[keeps] ** 2 @ counts / max(counts.sum(), 1))),
        absolute=data.unit * float(np.sqrt(absolute)),
        relative=float(np.sqrt(fit.noise.relative)),
        counting=data.unit * fit.noise.counting,
        student=float(stdtrit(fit.n_spare(fit.formula), 0.975) / ndtri(0.975)),
        remarks=(untested,) if untested else (),
    )


def _why_untested(fit: AnyFit, n_distinct: int) -> str:
    """Replicates measure the noise. Only more settings than constants can test a form."""
    n_constants, n_rows = fit.formula.n_constants, fit.data.n_rows
    is_flat = not len(fit.formula.used)
    if not is_flat and n_distinct <= n_constants:
        warn(
            f"The formula's inputs have only {n_distinct} distinct settings. Do not trust it "
            "between or beyond them: measure at more settings."
        )
        return f"Any formula with {n_constants} constants would fit {n_distinct} settings as well."
    saving = 0 if is_flat else max(fit.saving, 0)
    if fit.data.target > 0 and saving < 1.5 * (1 - n_rows / _FEW_ROWS):
        doubt = "whether so wide a scatter is noise"
        return f"{n_rows} rows are too few to tell {doubt}. Measure more."
    if fit.n_spare(fit.formula) < (2 if fit.is_perfect else _FEWEST_SPARE):
        return (
            f"{n_rows} rows are too few to test a formula with {n_constants} "
            f"constant{'s' * (n_constants != 1)}. Many others would fit as well. Measure more."
        )
    return ""


def rivals_margin(n_rows: int) -> float:
    """The nats by which a rival's score may trail. Few rows often hide a term that is real."""
    return min(max(400 / n_rows, 3), 12)


def with_rivals(model: Regression, close: Iterable[AnyFit], readings: Readings) -> Regression:
    """With those of some fits that leave its bands, among the rows or half their range beyond."""
    X = readings.X[:, :-1]
    X, low, high = X[:_PROBED_ROWS], np.fmin.reduce(X), np.fmax.reduce(X)
    beyond = np.vstack([X, low, high]) * 2 - (low + high) / 2
    # A column that keeps to one side of zero is not expected to cross it.
    beyond = beyond.clip(np.where(low < 0, -np.inf, low / 2), np.where(high > 0, np.inf, high / 2))
    probes = np.zeros((2 * len(X) + 2, model.n_columns))
    probes[:, readings.sources[:-1]] = np.vstack([(X + np.roll(X, 1, axis=0)) / 2, beyond])
    values = model.best.values(probes)
    if not (is_defined := np.isfinite(values)).any():
        return model
    least = _DISAGREEMENT * np.ptp(values[: len(X)][is_defined[: len(X)]])
    probes, values = probes[is_defined], values[is_defined]
    for fit in close:
        rival = _estimate(fit, 0.0, 1.0)
        apart = np.abs(rival.values(probes) - values)
        # At a probe or two, it may only have come near a pole.
        if np.mean(apart > np.maximum(1.1 * BAND * model.bands(probes)[:, 2], least)) > 0.02:
            model = replace(model, rivals=(*model.rivals, rival))
        if len(model.rivals) == _MOST_RIVALS:
            break
    return model


def _is_defined(fit: AnyFit) -> bool:
    """On all of the table's rows that have its columns, of which the search saw only some."""
    data = fit.data.in_columns(fit.formula.used).with_all_rows()
    is_seen = data.n_rows == fit.data.n_rows
    return is_seen or bool(np.isfinite(fit.formula.in_own_columns().values(data.columns.X)).all())


def _confirmed(best: AnyFit, fits: list[AnyFit]) -> AnyFit:
    """It, or a shorter formula if its lead is lost among rows that the search has not seen."""
    if best.data.with_all_rows().n_rows == best.data.n_rows:
        return best
    n_rows = best.data.n_rows / Leftover(best).redundancy

    def score(fit: AnyFit) -> float:
        refitted = settled_on(fit.formula, fit.data.with_all_rows(), thorough=False)
        return replace(fit, saving=refitted.saving).score(n_rows) if refitted else -np.inf

    return max([best, *(fit for fit in front(fits) if fit.length < best.length)], key=score)


def _held_out_error(fit: AnyFit, best: AnyFit) -> float:
    """The RMS miss of a row that is left out of the fit, to first order.

    Each row counts as the `best` fit weights it, and the result is at the size of its median row.
    """
    misses = fit.residuals / np.maximum(1 - linearised(fit, fit.formula).leverages, 1e-3)
    squares = np.average(misses**2 / best.variance, weights=best.kept + TINY)
    return float(np.nan_to_num(fit.data.unit * np.sqrt(squares * np.median(best.variance))))


def _estimate(fit: AnyFit, error: float, redundancy: float) -> Estimate:
    """In the user's columns."""
    fit = replace(fit, formula=fit.unshifted, data=fit.data.unshifted())
    columns = fit.data.readings.sources[list(fit.data.inputs)][fit.formula.used]
    spread: Floats = linearised(fit, fit.formula, redundancy).spread
    return Estimate(columns, fit.formula.in_own_columns(), spread, error)


def _other_lengths(
    fits: list[AnyFit], best: AnyFit, winner: Estimate, redundancy: float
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
                found.append(_estimate(by_length[length], least := error, redundancy))
    return found


def _with_simple_numbers(fit: AnyFit, redundancy: float, verdict: Verdict) -> AnyFit:
    """Fix just the numbers that the rows single out. A search is bolder, to keep forms short."""
    if verdict is Verdict.APPROXIMATE or not isinstance(formula := fit.formula, Formula):
        return fit
    for term, place in _doubtful(formula):
        is_free, value = formula.is_free.copy(), formula.numbers[term, place]
        is_free[term, place], is_plain = True, place and not 2 * value % 1
        if is_plain and verdict is Verdict.EXACT:
            continue  # Only the rounding of the inputs could pull it away.
        found = linearised(fit, freed := replace(formula, is_free=is_free), redundancy)
        k = np.argwhere(is_free).tolist().index([term, place])
        is_off = abs(found.step[k]) > (SIGNIFICANT + 0.5) * found.errors[k]
        is_simple = is_plain or _simple_numbers(freed, found)[k] == value
        if found.errors[k] < _REDUNDANT and (is_off or not is_simple):
            fit = converged(fit, freed)
            formula = cast(Formula, fit.formula)

    simple = _simple_numbers(formula, linearised(fit, formula, redundancy))
    is_fixed = ~np.isnan(simple) & (formula.is_free.nonzero()[1] == 0)
    formula = formula.with_constants(np.where(is_fixed, simple, formula.constants))
    is_free = formula.is_free.copy()
    is_free[formula.is_free] = ~is_fixed
    return converged(fit, replace(formula, is_free=is_free)) if is_fixed.any() else fit


def _doubtful(formula: Formula) -> list[list[int]]:
    """The places of the fixed numbers that could be fitted."""
    is_doubtful = ~formula.is_free & (formula.numbers != 0)
    is_doubtful[:, 1 + formula.n_columns :] &= formula.exponents[:, formula.n_columns :] % 0.5 != 0
    is_doubtful[:, 1:] &= np.count_nonzero(formula.exponents, axis=0) == 1
    for node, span in list(enumerate(formula.spans))[1:]:
        if formula.functions[node] is Function.SUM:
            is_doubtful[span.start + np.argmax(is_doubtful[span, 0]), 0] = False
    return np.argwhere(is_doubtful).tolist()


def _simple_numbers(formula: Formula, found: Linearised) -> Floats:
    """For each constant the whole number or small ratio that it is, or NaN."""
    errors = found.errors
    simple = np.array(list(map(_simple, formula.constants.tolist(), errors.tolist())))
    biases = (found.correlations > _CORRELATED) @ np.isnan(simple)
    # So many terms have no coefficient at all that a 1 is seldom chance.
    is_sure = (np.abs(simple) == 1) | (errors < 1e-5 * np.abs(simple))
    return np.where(biases & ~is_sure, np.nan, simple)


def _simple(value: float, error: float) -> float:
    if not (0 < error < abs(value) < 1e6):
        return np.nan
    least = Decimal(max(error, 1e-14 * abs(value)))
    number, is_simple = written(Decimal(value), _CAUTION * least, ratios=True)
    above, below = number.as_integer_ratio()
    is_small = below == 1 or (abs(above) < 12 and below in (2, 3, 4, 6, 8, 12))
    is_near = abs(value - above / below) < 3 * least
    return above / below if is_simple and is_small and is_near else np.nan
