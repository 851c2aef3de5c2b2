"""Fix just those numbers that the rows single out. A search is bolder, to keep forms short."""

from dataclasses import replace
from decimal import Decimal
from typing import cast

import numpy as np

from vanishing._digits import SIGNIFICANT
from vanishing._fitting.evidence.rounding import written
from vanishing._fitting.formulas.refit import converged, linearised
from vanishing._fitting.formulas.score import AnyFit
from vanishing._model.formula import Formula, Function
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: A fixed number has no error, so it must stand out even at this many times the one that it had.
_CAUTION = 10
#: A number that is this uncertain when set free only stands in for another constant.
_REDUNDANT = 0.3
#: A wrong rounding would bias a constant that is correlated with it more than this.
_CORRELATED = 0.5


def with_simple_numbers(fit: AnyFit, redundancy: float, verdict: Verdict) -> AnyFit:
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
        is_simple = is_plain or _simple_numbers(freed, found.spread)[k] == value
        if found.errors[k] < _REDUNDANT and (is_off or not is_simple):
            fit = converged(fit, freed)
            formula = cast(Formula, fit.formula)

    simple = _simple_numbers(formula, linearised(fit, formula, redundancy).spread)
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


def _simple_numbers(formula: Formula, spread: Floats) -> Floats:
    """For each constant the whole number or small ratio that it is, or NaN."""
    errors = np.hypot.reduce(spread, axis=1, initial=0)
    simple = np.array(list(map(_simple, formula.constants.tolist(), errors.tolist())))
    directions = spread / errors[:, None]
    biases = (np.abs(directions @ directions.T) > _CORRELATED) @ np.isnan(simple)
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
