"""From rows to the formula of their last column."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np

from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError
from vanishing._fitting.formulas import given
from vanishing._fitting.formulas.data import Data, search_data
from vanishing._fitting.formulas.far import with_far_rows
from vanishing._fitting.formulas.finish import AS_NEAR, finished, rivals_margin, with_rivals
from vanishing._fitting.formulas.given import Request
from vanishing._fitting.formulas.readings import Readings
from vanishing._fitting.formulas.score import AnyFit
from vanishing._fitting.formulas.search import search
from vanishing._fitting.formulas.verdict import chosen
from vanishing._model.fitted_formula import Estimate, GroupedRegression, Regression
from vanishing._model.formula import Formula, Function
from vanishing._model.law import Verdict
from vanishing._model.named_formula import NamedFormula
from vanishing._model.threads import borrowed_blas_threads
from vanishing._progress import track

#: Forms are sought in so many groups, so many of each are taken, and they are compared on so many.
_SEARCHED_GROUPS, _N_PROPOSED, _COMPARED_GROUPS = 4, 5, 12


@contextmanager
def _quietly() -> Iterator[None]:
    # The matrices are small, and threads would only wait for each other.
    # A hopeless formula may overflow on its way to being turned down.
    with borrowed_blas_threads(), np.errstate(all="ignore"):
        yield


@_quietly()
def regression(rows: Rows, request: Request) -> Regression:
    """The formula of the last column, which has no gaps."""
    readings = Readings.of(rows, request.target, is_given=request.text is not None)
    if request.text is not None:
        forms = given.forms_of(request, readings.X[:, :-1])
        return _fitted(forms, {"": readings}, request)[0]
    if np.ptp(targets := readings.X[:, -1]) == 0:
        is_free = np.array([[True, False]])
        flat = Formula((Function.SUM,), np.zeros(1, np.intp), targets[0] * is_free, is_free)
        estimate = Estimate(np.zeros(0, np.intp), flat, np.zeros((1, 1)), 0.0)
        return Regression(
            len(request.names), request.target, (estimate,), 0, Verdict.EXACT, 1, 0, 0, 0
        )
    return finished(_searched(readings, request), readings)


@_quietly()
def grouped_regression(rows: ArrayRows, request: Request, group: str) -> GroupedRegression:
    """One form for all rows, with constants for each label. `group` names the labels' column."""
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

    summed: dict[str, Any] = {
        each.name: getattr(parts[0], each.name) for each in fields(Regression)
    } | {
        "verdict": max((each.verdict for each in parts), key=list(Verdict).index),
        "share": float(np.average([each.share for each in parts], weights=sizes)),
        "rms_error": pooled([each.rms_error for each in parts]),
        "candidates": (replace(parts[0].best, held_out_error=pooled(errors)),),
        "rivals": (),
        "remarks": (),
    }
    return GroupedRegression(**summed, labels=labels, parts=tuple(parts), group=group)


def _searched(readings: Readings, request: Request) -> list[AnyFit]:
    fits = search(search_data(readings, readings.table), request.taken)
    return with_far_rows(fits, request.taken)


def _proposed(tables: list[ArrayRows], request: Request) -> list[NamedFormula]:
    """The best forms of the largest groups, each searched alone."""
    forms = {}
    varied = [each for each in tables if np.ptp(each.X[:, -1])]
    for table in sorted(varied, key=lambda each: -len(each.X))[:_SEARCHED_GROUPS]:
        fits = _searched(readings := Readings.of(table, request.target, False), request)
        ranked = sorted(fits, key=lambda each: -each.score())
        standard = [each for each in ranked if isinstance(each.formula, NamedFormula)]
        for fit in [chosen(fits)[0], *ranked[:_N_PROPOSED], *standard[:_N_PROPOSED]]:
            form = given.as_given(fit, readings, request.taken)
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
    parts = []
    for where, readings in track(groups.items(), "Fitting", len(groups)):
        form, data = close[0], Data.whole(readings, close[0].used)
        if data.n_rows <= form.n_constants:
            raise InputError(
                f"The formula has {form.n_constants} constants, so it needs more than the "
                f"{data.n_rows} complete rows{where}. Put numbers in the place of some."
            )
        if not (robust := given.robust_fit(form, data, request.start, given.THOROUGH)):
            raise InputError(
                f"No constants were found that give the formula a value at all rows{where}. Look "
                "for a division by zero, a root or logarithm of a negative number, or an exp of a "
                "far column such as a year, from which to subtract its origin. Or give a start."
            )
        model, fit = given.result(robust, readings)
        given.warn_if_confounded(fit, where)
        if request.text is None:
            others = (given.robust_fit(each, data, {}, 1) for each in close[1:])
            model = with_rivals(model, list(filter(None, others)), readings)
        parts.append(model)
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
