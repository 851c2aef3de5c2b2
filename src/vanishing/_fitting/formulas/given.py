"""Fit a formula that the user gives: by plain least squares, unless the rows plainly forbid it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from vanishing._errors import InputError, warn
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.finish import concluded
from vanishing._fitting.formulas.forms import FAMILIES, called, unused
from vanishing._fitting.formulas.moves import with_free_coefficients
from vanishing._fitting.formulas.refit import least_squares, linearised, settled_on
from vanishing._fitting.formulas.score import AnyFit
from vanishing._fitting.formulas.verdict import Leftover, has_pattern_in_outliers, leaves_noise
from vanishing._model.fitted_formula import Regression, jacobian
from vanishing._model.formula import Formula, NamedFormula
from vanishing._model.law import Verdict
from vanishing._model.parser import parse_formula
from vanishing._typing import Floats, Indices

#: The rounds of guesses for a formula that is given.
THOROUGH = 8
#: Normal noise would give one table in this many a row that is set aside.
_TABLES_PER_OUTLIER = 10_000
#: Rows are reweighted if plain least squares wastes this many nats on each, and this many in all.
_UNEVEN, _UNEVEN_IN_ALL = 0.5, 20
#: Constants are not told apart if they are lost in their errors, and this closely correlated.
_ENTANGLED = 0.99


class Request(NamedTuple):
    """What is asked of a table: the names of its inputs and target, and perhaps a formula."""

    names: Sequence[str]
    target: str
    #: A formula, or the name of a standard form.
    text: str | None = None
    start: Mapping[str, float] = {}
    #: If each label of the rows gets constants of its own, the name of their column, or "".
    group: str | None = None

    @property
    def taken(self) -> list[str]:
        return [*self.names, self.target]


def forms_of(request: Request, X: Floats) -> list[NamedFormula]:
    """The formula that a text spells out, or the standard forms of that name in each column."""
    names, target, text = request.names, request.target, request.text or ""
    if text not in names and (variants := called(text)):
        forms = [
            variant.formula(column, x, request.taken)
            for column, x in enumerate(X.T)
            for variant in variants
            if np.fmax.reduce(x) > np.fmin.reduce(x)
        ]
        if not forms:
            raise InputError(f"No column varies, so {text!r} cannot be fitted. Give one that does.")
        return forms
    tree, constants = parse_formula(text, names, target)
    if "column" not in tree.kinds and len(names) == 1 and "x" in constants:
        tree, constants = parse_formula(text, ["x"], target)
    if target in constants:
        raise InputError(f"The formula gives {target!r}, so it cannot use it. Solve for it first.")
    if "column" not in tree.kinds and not request.start:
        raise InputError(
            f"The formula {text!r} uses none of the columns {list(names)[:12]}, and is none of the "
            f"standard forms: {', '.join(each.name for each in FAMILIES)}. Check the spelling."
        )
    return [NamedFormula.of(tree, constants, np.ones(len(constants)))]


def as_given(fit: AnyFit, taken: Sequence[str]) -> NamedFormula:
    """A formula that the search found, in the user's columns and with a name for each constant."""
    formula = fit.unshifted
    if isinstance(formula, Formula):
        formula = with_free_coefficients(formula)
        names = [unused(f"c{k + 1}", taken) for k in range(formula.n_constants)]
        formula = NamedFormula.of(formula.tree, names, formula.constants)
    return formula.renumbered(fit.data.readings.sources[list(fit.data.inputs)].tolist().__getitem__)


def robust_fit(
    form: NamedFormula, data: Data, start: Mapping[str, float], rounds: int
) -> AnyFit | None:
    """From least squares on all rows, or on those with no far value, whichever ends better."""
    roots = np.sqrt(data.weights) / data.unit
    is_near = data.readings.table.complete((*form.used.tolist(), -1))[data.rows]
    weightings = [roots] if is_near.all() else [roots, roots * is_near]
    found = [least_squares(form, data, each, start, rounds) for each in weightings]
    if start and not any(fit and not _confounded(fit) for fit in found):
        # From a poor start, constants can run off to infinity together.
        found.append(robust_fit(form, data, {}, rounds))
    return max(filter(None, found), key=lambda fit: fit.saving, default=None)


def result(robust: AnyFit) -> tuple[Regression, AnyFit]:
    """From a fit that was free to reweight rows and set them aside, with what it really needs."""
    data, readings, outliers = robust.data, robust.data.readings, _outliers(robust)
    rows = np.setdiff1d(data.rows, outliers)
    even = settled_on(robust.formula, replace(data, rows=rows, is_robust=False, is_even=True))
    assert even
    uneven = settled_on(even.formula, replace(even.data, is_even=readings.is_weighted))
    assert uneven
    gain = uneven.saving - even.saving
    is_uneven = gain > max(_UNEVEN, _UNEVEN_IN_ALL / len(rows)) and leaves_noise(uneven)
    fit = uneven if is_uneven else even

    # Noise that merely grows somewhat with the target is no pattern.
    verdict = min(Leftover(fit).verdict, Leftover(uneven).verdict, key=list(Verdict).index)
    model = concluded(fit, verdict)
    remarks = list(model.remarks)
    if n_wild := len(outliers):
        remarks.append(f"{n_wild:,} of {data.n_rows:,} rows are outliers, and were set aside.")
    if is_uneven:
        remarks.append("The noise grows with the target, so the rows were weighted to match.")
    if readings.is_partial:
        remarks.append(f"It was fitted to a random sample of {data.n_rows:,} rows.")
    return replace(model, remarks=tuple(remarks)), fit


def _outliers(fit: AnyFit) -> Indices:
    """The rows that Student's t rejects, unless they lie together: then the formula is at fault."""
    data, formula = fit.data, fit.formula
    changes = linearised(fit, formula).spread.T @ jacobian(formula, data.columns.X) / data.unit
    # The rows may well not be reweighted, so none is held to less than the usual noise.
    variance = np.maximum(fit.variance, np.median(fit.variance * data.weights) / data.weights)
    deviations = fit.residuals / np.sqrt(variance + np.sum(changes**2, axis=0))
    limit = -stdtrit(fit.n_spare(formula), 0.5 / _TABLES_PER_OUTLIER / data.n_rows)
    is_wild = (np.abs(deviations) > limit) & (fit.kept < 0.5)
    if np.sum(deviations[is_wild] ** 2) < data.n_rows:  # They weigh less than the others' noise.
        return data.rows[:0]
    sides = np.zeros(data.table.X.shape[1])
    sides[data.rows] = np.sign(deviations) * is_wild
    own = replace(fit, data=data.in_columns(formula.used))
    return data.rows[is_wild & (not has_pattern_in_outliers(own, sides, ()))]


def _confounded(fit: AnyFit) -> list[str]:
    """The constants that the rows cannot tell apart."""
    formula = fit.formula
    assert isinstance(formula, NamedFormula)
    found = linearised(fit, formula)
    is_vague = found.errors > np.abs(formula.constants)
    n_partners = np.sum((found.correlations > _ENTANGLED) & is_vague, axis=1)
    is_named = found.is_confounded | (is_vague & (n_partners > 1))
    return [formula.names[k] for k in np.flatnonzero(is_named)]


def warn_if_confounded(fit: AnyFit, where: str) -> None:
    if names := _confounded(fit):
        problem = f"tell {', '.join(names[:-1])} and {names[-1]} apart"
        warn(
            f"The rows{where} cannot {problem if names[1:] else f'measure {names[0]}'}, so do not "
            "rely on the values. Put a number in the place of one constant, check that the "
            "columns' names are spelled right, or measure over a wider range."
        )
