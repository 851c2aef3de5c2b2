"""The errors of an equation's coefficients, for a model that stores moments and no estimates."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from vanishing._digits import as_decimal, precise
from vanishing._equations.basis.regression import Measure
from vanishing._equations.equation import Equation
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._typing import Floats


def estimates_from_moments(equation: Equation, model: Ideal | Laws) -> Floats:
    """As in `Law.estimates`: the printed values, with the errors of a least-squares fit.

    The errors are NaN if the model has no moments of this degree.
    """
    ones, terms = np.ones((len(equation.terms), 1)), equation.terms
    if not isinstance(model, Ideal) or model.scatter is None or equation.centred is None:
        n_terms = sum(map(len, equation.factors or [terms]))
        return np.tile([1, np.nan], (n_terms, 1))
    moments = model.scatter.moments
    with localcontext(precise(equation.degree)):
        measure = Measure(moments, equation.degree)
        parts = np.full((len(measure.basis), len(terms)), Decimal(0))
        for place, (monomial, value) in enumerate(terms.items()):
            for number, weight in measure.in_z[measure.basis.numbers[monomial]].items():
                parts[number, place] = as_decimal(value) * weight
        parts /= np.abs(parts).max()
        residual = np.linalg.norm(measure.factor @ parts.sum(axis=1).astype(float))
    ranks = [(not m, abs(c) != 1, not isinstance(c, Fraction), -len(m)) for m, c in terms.items()]
    lead = ranks.index(min(ranks))
    design = np.delete(measure.factor @ parts.astype(float), lead, axis=1)
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    spread = np.linalg.pinv(design / sizes, 1e-15) / sizes[:, None]
    spread *= residual / np.sqrt(max(moments.n_rows - len(sizes), 1))
    return np.hstack([ones, np.insert(spread, lead, 0, axis=0)])
