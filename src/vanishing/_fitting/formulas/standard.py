"""Fit the standard forms to one column, as rivals of what the search puts together."""

from collections.abc import Collection

import numpy as np

from vanishing._fitting.formulas.data import by_relevance
from vanishing._fitting.formulas.forms import FAMILIES, VARIANTS, StandardForm, is_positive
from vanishing._fitting.formulas.refit import least_squares, linearised
from vanishing._fitting.formulas.score import AnyFit, Fit
from vanishing._fitting.formulas.verdict import leaves_noise
from vanishing._model.formula import NamedFormula

#: With more rows than this, a formula that needs several columns does so beyond doubt.
_FEW_ROWS = 60
#: Of each family, so many variants are tried with one more part.
_N_EXTENDED = 2
#: Once a form leaves only noise, only those within this many nats of it are.
_PROMISING = 12


def standard_fits(best: Fit, taken: Collection[str]) -> list[AnyFit]:
    """In the column of the search's `best` formula, unless that needs others or is beyond doubt."""
    data, used = best.data.unshifted(), best.formula.used.tolist()
    # Every standard form has two constants or more, and a line through few rows may hide a bend.
    is_ample = best.is_perfect or data.n_rows > (_FEW_ROWS if used else _FEW_ROWS / 4)
    is_settled = is_ample and best.formula.n_constants < 2 and best.kept.min() > 0.5
    is_settled = is_settled and leaves_noise(best)
    if not data.inputs or is_settled or (len(used) > 1 and data.n_rows > _FEW_ROWS):
        return []
    if len(used) != 1:
        inputs = (data.inputs.index(j) for j in by_relevance(data.table) if j in data.inputs)
        used = [next(j for j in inputs if j in used or not used)]
    x = data.columns.X[used[0]]
    # What a poor formula takes for outliers may be a peak.
    roots = best.roots if leaves_noise(best) else np.sqrt(data.weights) / data.unit
    found: dict[StandardForm, AnyFit] = {}

    def attempt(variant: StandardForm, rounds: int) -> None:
        form = variant.formula(used[0], x, taken)
        has_room = form.n_constants < min(len(np.unique(x)), data.n_rows // 2 + 2)
        if has_room and (variant.family.takes_negative_x or x.min() >= 0):
            fit = least_squares(form, data, roots, {}, rounds)
            if fit and _is_determined(fit):
                found[variant] = fit

    for variant in VARIANTS.values():
        if variant.n_parts == 1:
            attempt(variant, 1)
    for n_parts in (1, 2) if found else ():
        ranked = sorted(found, key=lambda each: -found[each].score())
        is_enough, least = leaves_noise(top := found[ranked[0]]), top.score() - _PROMISING
        for family in (each for each in FAMILIES if each.plural):
            for variant in [each for each in ranked if each.family is family][:_N_EXTENDED]:
                # Any one exponential is far from a sum of several, however well that would fit.
                is_open = not is_enough or family.plural == "exponentials"
                if variant.n_parts == n_parts and (is_open or found[variant].score() > least):
                    attempt(variant._replace(n_parts=n_parts + 1), 2 * n_parts if is_open else 1)
    return list(found.values())


def _is_determined(fit: AnyFit) -> bool:
    """Whether the rows measure its rates and widths. If not, a part only meets a row or two."""
    formula = fit.formula
    assert isinstance(formula, NamedFormula)
    found = linearised(fit, formula)
    is_vague = (found.errors > formula.constants) & list(map(is_positive, formula.names))
    return not (is_vague.any() or found.is_confounded.any())
