"""Which of the printed equations each row breaks."""

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._equations.derive import Equation
from vanishing._errors import InputError
from vanishing._model.evaluate import evaluate
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal
from vanishing._typing import Array, Matrix

_BROKEN_SIGMAS = 4


def broken(ideal: Ideal, found: list[Equation], X: Matrix) -> Array:
    """Whether each row is, to first order, too far from each of the simplified equations."""
    if ideal.scatter is None:
        return evaluate(ideal.circuit, X).astype(bool)
    moments = ideal.scatter.moments
    basis = MonomialBasis(len(moments.center), moments.degree)
    polynomials, limits = np.zeros((len(basis), len(found))), np.zeros(len(found))
    for column, each in enumerate(found):
        if each.centred is None or each.rms_distance is None:
            raise InputError("The equations are too long to check one by one. Lower max_degree.")
        polynomials[: len(each.centred), column] = each.centred
        limits[column] = _BROKEN_SIGMAS * max(each.rms_distance, ideal.scatter.noise)
    partials = [step * basis.derivative(polynomials, j) for j, step in enumerate(moments.stride)]
    result = np.empty((X.shape[0], len(found)), bool)
    for part in slices(X.shape[0], 2048):
        require_finite(block := dense(X[part]))
        with np.errstate(over="ignore"):
            values = basis.values(np.clip((block - moments.center) / moments.scale, -1e20, 1e20))
        slopes = np.sqrt(sum((values @ each) ** 2 for each in partials)) / moments.radius
        result[part] = np.abs(values @ polynomials) > limits * slopes
    return result
