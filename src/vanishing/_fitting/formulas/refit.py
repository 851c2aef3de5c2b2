"""Fit the constants of any formula in full, with its noise, and measure their errors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas.curves import Curve
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.forms import in_usual_order
from vanishing._fitting.formulas.least_squares import SETTLED, Point, minimised
from vanishing._fitting.formulas.score import AnyFit, scored
from vanishing._model.fitted_formula import AnyFormula, jacobian
from vanishing._model.formula import Formula, NamedFormula
from vanishing._typing import Array, Floats

#: Constants cannot be told apart if a joint change has this little of the effect of each alone.
_SINGULAR = 1e-8


class Linearised(NamedTuple):
    #: To the best constants.
    step: Floats
    #: Their error is ``spread @ u``, for a standard normal u.
    spread: Floats
    errors: Floats
    #: Which constants can change together with no effect on the fit.
    is_confounded: Array
    #: How far the fit follows each row.
    leverages: Floats

    @property
    def correlations(self) -> Floats:
        """Between the constants, without their signs."""
        directions = self.spread / self.errors[:, None]
        return np.abs(directions @ directions.T)


def _roots(fit: AnyFit) -> Floats:
    """Outliers get weight 0, and the other rows their full weight."""
    return fit.is_inlier / np.sqrt(fit.variance) / fit.data.unit


def converged(fit: AnyFit, formula: AnyFormula, thorough: bool = True) -> AnyFit:
    """A formula fitted in turn with its noise, beginning with the noise of `fit`."""
    data = fit.data
    for _ in range(3):
        roots, settled = _roots(fit), 1e-13 if thorough else SETTLED
        if isinstance(formula, Formula):
            formula = minimised(Point(formula, data, roots), 30, settled).formula
        else:
            curve = Curve(formula, data.columns.X, data.y, roots)
            formula = in_usual_order(curve.polished(300 if thorough else 10, settled))
        fit = scored(formula, data, fit.kept) or fit
        formula, new = fit.formula, _roots(fit)
        if np.allclose(new * roots.max(), roots * new.max(), 1e-9, 0):
            break
    return fit


def least_squares(
    form: NamedFormula, data: Data, roots: Floats, start: Mapping[str, float], rounds: int
) -> AnyFit | None:
    """The best minimum that is found for these roots of weights, then refitted with its noise."""
    rows = roots > 0
    curve = Curve(form, data.columns.X[:, rows], data.y[rows], roots[rows])
    formula = curve.minimum(start, rounds) if form.n_constants else form
    return settled_on(formula, data, thorough=False) if formula else None


def settled_on(formula: AnyFormula, data: Data, thorough: bool = True) -> AnyFit | None:
    """At the minimum that is nearest to its constants. None if it has no value at some row."""
    fit = scored(formula, data)
    return fit and converged(fit, formula, thorough)


def linearised(fit: AnyFit, formula: AnyFormula, redundancy: float = 1.0) -> Linearised:
    """A formula about its constants, with the rows weighted as in `fit`."""
    data, roots = fit.data, _roots(fit)
    misses = np.nan_to_num((data.y - formula.values(data.columns.X)) * roots)
    design = np.nan_to_num(jacobian(formula, data.columns.X) * roots)
    sizes = np.hypot.reduce(design, axis=1)[:, None]
    sizes[sizes == 0] = 1
    axes, singular, rows = np.linalg.svd(design / sizes, full_matrices=False)
    inverse = axes / np.maximum(singular, 1e-13) / sizes
    squares = max(misses @ misses, data.floor @ (data.unit * roots) ** 2)
    spread = np.nan_to_num(np.sqrt(redundancy * squares / fit.n_spare(formula)) * inverse)
    return Linearised(
        inverse @ (rows @ misses),
        spread,
        np.hypot.reduce(spread, axis=1, initial=0),
        (np.abs(axes[:, singular < _SINGULAR]) > 0.01).any(axis=1),
        np.sum(rows[singular >= 1e-13] ** 2, axis=0),
    )
