"""Rows with an input far from all the rest, which a `ScaledTable` sets aside.

Such a value may be a fill value or a slip of the pen. It may also be the top of a dilution series,
and then it tells more of the formula than any other row. Only a fit can tell which.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from vanishing._errors import warn
from vanishing._fitting.formulas.score import AnyFit, scored
from vanishing._fitting.formulas.search import search
from vanishing._fitting.formulas.verdict import chosen
from vanishing._model.formula import Formula
from vanishing._model.law import LIMIT
from vanishing._typing import Array, Floats


def with_far_rows(fits: list[AnyFit], taken: Collection[str]) -> list[AnyFit]:
    """These fits, or those of a new search if the far rows break the best and keep another."""
    best, _ = chosen(fits)
    near, columns, X = best.data, (*best.data.inputs, best.data.target), best.data.readings.X
    used = [near.inputs[j] for j in best.formula.used]
    is_aside = np.isnan(near.table.X[used].T)
    is_aside[np.isnan(X[:, columns]).any(axis=1)] = False
    is_far = np.asarray(is_aside.any(axis=1))
    if not is_far.any() or (followed := _follows(best, X, is_far)).mean() >= near.table.share:
        return fits

    table = near.readings.trusting(is_far)
    data = replace(near, table=table, rows=table.patch(columns).rows)
    holder = scored(best.formula, best.formula.values(data.columns.X), data)
    if is_far[data.rows].any() and holder:
        others = [holder, *search(data.unshifted(), taken)]
        rival, _ = chosen(others)
        gained = _follows(rival, X, is_far) & ~followed
        # One more constant can meet any one value, so that is no evidence for it.
        n_values = len(np.unique(X[is_far][gained][:, used][is_aside[is_far][gained]]))
        if n_values > max(_n_numbers(rival) - _n_numbers(best), 0):
            return others
    warn(
        "Some rows have an input far from all the others, and do not follow the formula. They were "
        "taken for faults and left out. If they are real readings, it does not hold out there."
    )
    return fits


def _n_numbers(fit: AnyFit) -> int:
    """Its constants, and the coefficients that were rounded to simple numbers."""
    if not isinstance(fit.formula, Formula):
        return fit.formula.n_constants
    is_rounded = ~fit.formula.is_free[:, 0] & (np.abs(fit.formula.coefficients) != 1)
    return fit.formula.n_constants + int(is_rounded.sum())


def _follows(fit: AnyFit, X: Floats, rows: Array) -> Array:
    """Whether each of these rows of the sample lies within the noise of the formula."""
    data = fit.data
    values = fit.formula.values(data.seen(X[rows])) / data.unit
    targets = X[rows, -1] / data.unit
    variance = fit.noise.variance(values) / data.readings.weights[rows]
    deviations = (targets - values) / np.sqrt(np.maximum(variance, data.floor_at(targets)))
    return (np.abs(deviations) <= LIMIT) & np.isfinite(variance)
