"""From rows to the formula of their last column."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError, warn
from vanishing._fitting.formulas import given
from vanishing._fitting.formulas.data import Data, Readings, search_data
from vanishing._fitting.formulas.finish import AS_NEAR, finished, rivals_margin, with_rivals
from vanishing._fitting.formulas.given import Request
from vanishing._fitting.formulas.score import AnyFit, scored
from vanishing._fitting.formulas.search import search
from vanishing._fitting.formulas.verdict import chosen, miss_alike
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._model.fitted_formula import Estimate, GroupedRegression, Regression
from vanishing._model.formula import Formula, Function, NamedFormula
from vanishing._model.law import LIMIT, Verdict
from vanishing._progress import track
from vanishing._typing import Array, Floats

#: Forms are sought in so many groups, so many of each are taken, and they are compared on so many.
_SEARCHED_GROUPS, _N_PROPOSED, _COMPARED_GROUPS = 4, 5, 12


def regression(rows: Rows, request: Request) -> Regression:
    """The formula of the last column, which has no gaps."""
    # The matrices are small, and threads would only wait for each other.
    # A hopeless formula may overflow on its way to being turned down.
    with borrowed_blas_threads(), np.errstate(all="ignore"):
        if request.group is None:
            return _single(rows, request)
        assert isinstance(rows, ArrayRows)
        return _grouped(rows, request, request.group)


def _single(rows: Rows, request: Request) -> Regression:
    readings = Readings.of(rows, request.target, is_given=request.text is not None)
    if request.text is not None:
        forms = given.forms_of(request, readings.X[:, :-1])
        return _fitted(forms, {"": readings}, request)[0]
    if np.ptp(targets := readings.X[:, -1]) == 0:
        is_free = np.array([[True, False]])
        flat = Formula((Function.SUM,), np.zeros(1, np.intp), targets[0] * is_free, is_free)
        estimate = Estimate(np.zeros(0, np.intp), flat, np.zeros((1, 1)), 0.0)
        n_columns = len(request.names)
        return Regression(n_columns, request.target, (estimate,), 0, Verdict.EXACT, 1, 0, 0, 0)
    return finished(_searched(readings, request.taken))


def _grouped(rows: ArrayRows, request: Request, group: str) -> GroupedRegression:
    """One form for all rows, with constants for each label."""
    labels, groups = np.unique(np.asarray(rows.labels), return_inverse=True)
    tables = {}
    for place, label in enumerate(labels.tolist()):
        own = groups == place
        table = ArrayRows(rows.X[own], weights=None if rows.weights is None else rows.weights[own])
        table.dtype, tables[f" of group {label!r}"] = rows.dtype, table
        if own.sum() < 2:
            raise InputError(f"Group {label!r} has too few rows for a formula. Leave it out.")
    if request.text is None:
        forms = _proposed(list(tables.values()), request)
    else:
        forms = given.forms_of(request, rows.X[:, :-1])
    readings = {where: Readings.of(each, request.target, True) for where, each in tables.items()}
    parts = _fitted(forms, readings, request)
    sizes, errors = np.bincount(groups), [each.best.held_out_error for each in parts]

    def pooled(errors: list[float]) -> float:
        return float(np.hypot.reduce(errors * np.sqrt(sizes / sizes.sum())))

    summed = replace(
        parts[0],
        verdict=max((each.verdict for each in parts), key=list(Verdict).index),
        share=float(np.average([each.share for each in parts], weights=sizes)),
        rms_error=pooled([each.rms_error for each in parts]),
        candidates=(replace(parts[0].best, held_out_error=pooled(errors)),),
        rivals=(),
        remarks=(),
    )
    return GroupedRegression(**vars(summed), labels=labels, parts=tuple(parts), group=group)


def _proposed(tables: list[ArrayRows], request: Request) -> list[NamedFormula]:
    """The best forms of the largest groups, each searched alone."""
    forms = {}
    varied = [each for each in tables if np.ptp(each.X[:, -1])]
    for table in sorted(varied, key=lambda each: -len(each.X))[:_SEARCHED_GROUPS]:
        fits = _searched(Readings.of(table, request.target, False), request.taken)
        ranked = sorted(fits, key=lambda each: -each.score())
        standard = [each for each in ranked if isinstance(each.formula, NamedFormula)]
        for fit in [chosen(fits)[0], *ranked[:_N_PROPOSED], *standard[:_N_PROPOSED]]:
            form = given.as_given(fit, request.taken)
            forms[form.tree] = form
    if not forms:
        raise InputError("The target is constant within each group, so it has no formula to find.")
    return list(forms.values())


def _fitted(
    forms: list[NamedFormula], groups: dict[str, Readings], request: Request
) -> list[Regression]:
    """The form that suits the groups best, fitted to each. Their keys name them in messages."""
    if unknown := set(request.start) - {name for form in forms for name in form.names}:
        raise InputError(
            f"start names {sorted(unknown)}, but the formula's constants are "
            f"{list(forms[-1].names)}. Correct the names."
        )
    forms = [form for form in forms if set(request.start) <= set(form.names)]
    close = _best_forms(forms, list(groups.values()), request) if len(forms) > 1 else forms
    parts, fits = [], []
    for where, readings in track(groups.items(), "Fitting", len(groups)):
        form, data = close[0], Data.whole(readings, close[0].used)
        if data.n_rows <= form.n_constants:
            raise InputError(
                f"The formula has {form.n_constants} constants, so it needs more than the "
                f"{data.n_rows} complete rows{where}. Put numbers in the place of some"
                f"{', or leave that group out' * bool(where)}."
            )
        if not (robust := given.robust_fit(form, data, request.start, given.THOROUGH)):
            raise InputError(
                f"No constants were found that give the formula a value at all rows{where}. Look "
                "for a division by zero, a root or logarithm of a negative number, or an exp of a "
                "far column such as a year, from which to subtract its origin. Or give a start."
            )
        model, fit = given.result(robust)
        given.warn_if_confounded(fit, where)
        if request.text is None:
            others = (given.robust_fit(each, data, {}, 1) for each in close[1:])
            model = with_rivals(model, filter(None, others), readings)
        parts.append(model)
        fits.append(fit)
    if len(fits) > 1 and miss_alike(fits):
        return [replace(part, verdict=Verdict.APPROXIMATE) for part in parts]
    return parts


def _best_forms(
    forms: list[NamedFormula], groups: list[Readings], request: Request
) -> list[NamedFormula]:
    """The one that saves most in all the groups together, and then those that come near it."""
    used = np.unique(np.concatenate([form.used for form in forms]))
    some = [Data.whole(each, used) for each in groups[:: -(-len(groups) // _COMPARED_GROUPS)]]
    scores, saved = dict.fromkeys(forms, -np.inf), dict.fromkeys(forms, -np.inf)
    for form in track(forms, "Comparing forms", len(forms)):
        fits = [fit for data in some if (fit := given.robust_fit(form, data, request.start, 2))]
        if len(fits) == len(some):
            saved[form] = sum(fit.saving * fit.data.n_rows for fit in fits)
            # The form is stated once. Further groups have like constants, which cost a third less.
            digits = np.mean([fit.length - fit.form_cost for fit in fits]) * (2 * len(fits) + 1) / 3
            scores[form] = saved[form] - float(np.mean([fit.form_cost for fit in fits]) + digits)
    best, *others = sorted(forms, key=lambda form: -scores[form])
    least = scores[best] - rivals_margin(sum(data.n_rows for data in some))
    return [best, *(f for f in others if scores[f] > least and saved[f] > saved[best] - AS_NEAR)]


def _searched(readings: Readings, taken: Collection[str]) -> list[AnyFit]:
    """The fits of a search, or of a second if the far rows break the best and keep another.

    A `ScaledTable` sets aside an input that is far from all the rest. It may be a fill value, or
    the top of a dilution series, which tells more of the formula than any other row.
    """
    best, _ = chosen(fits := search(search_data(readings), taken))
    near, columns, X = best.data, (*best.data.inputs, best.data.target), readings.X
    used = [near.inputs[j] for j in best.formula.used]
    is_aside = np.isnan(near.table.X[used].T)
    is_aside[np.isnan(X[:, columns]).any(axis=1)] = False
    is_far = np.asarray(is_aside.any(axis=1))
    if not is_far.any() or (followed := _follows(best, X, is_far)).mean() >= near.table.share:
        return fits

    table = readings.trusting(is_far)
    data = replace(near, table=table, rows=table.patch(columns).rows)
    holder = scored(best.formula, data)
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
    misses, variance = fit.misses(X[rows], fit.data.readings.weights[rows])
    return (misses**2 <= LIMIT**2 * variance) & np.isfinite(variance)
