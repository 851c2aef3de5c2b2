"""Tell a law from a polynomial that only follows some smooth function.

With a few measured constants, a polynomial comes within the noise of an exponential, a logarithm or
a wave. The sign of that is a function of another kind that fits as well with no more constants.
"""

from collections.abc import Iterator

import numpy as np

from vanishing._fitting.discovery.estimate import Fit
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.score import MOST_ROWS
from vanishing._monomials import n_monomials
from vanishing._typing import Floats

_MAX_COLUMNS, _MAX_TERMS = 4, 60
_REFINEMENTS = 16
#: Fewer constants than this bend too little to pass for a curve that they are not.
FEWEST_CONSTANTS = 3
#: Under more noise than this leaves, any gentle curve has rivals, and they say nothing.
_PRECISE = np.log(18)
#: The chi-square by which a rival may fall short by chance.
_CHANCE = 8.0


def has_smooth_rival(fit: Fit, n_constants: int) -> bool:
    """Whether one column is as well described as a series, or a wave, in the others."""
    if fit.form.degree < 2 or n_constants < FEWEST_CONSTANTS:
        return False
    if fit.sharpness < _PRECISE:
        return False
    if len(fit.columns) > _MAX_COLUMNS:
        return False
    places = fit.inliers[:MOST_ROWS]
    X, slopes = fit.patch.X[:, places], fit.residuals.gradient[:, places]
    limit = np.sum(fit.deviations[places] ** 2) + _CHANCE
    for place, column in enumerate(fit.columns):
        if fit.table.is_setting[column]:
            continue
        y, others = X[place], np.delete(X, place, axis=0)
        weights = np.abs(slopes[place]) / np.sqrt(fit.variance[places])
        is_explicit = all(each == (column,) for each in fit.form.monomials if column in each)
        for misfit in _misfits(y, others, weights, n_constants, is_explicit):
            if misfit <= limit:
                return True
    return False


def _misfits(
    y: Floats, X: Floats, weights: Floats, n_constants: int, is_explicit: bool
) -> Iterator[float]:
    """The chi-square of each rival. If the law is a polynomial for y, that is no rival."""
    logs = np.array([np.log(np.abs(each)) if _has_one_sign(each) else each for each in X])
    inputs = [X, logs] if (logs != X).any() else [X]
    for each in inputs[is_explicit:]:
        yield _series(y, each, weights, n_constants)
    if _has_one_sign(y):
        for each in inputs:
            yield _series(np.log(np.abs(y)), each, weights * np.abs(y), n_constants)
    if len(X) == 1:
        x = _standardised(X)[0]
        yield _best_rate(y, x, weights, np.linspace(-8, 8, 24), is_wave=False)
        # A slow wave is a parabola, and with its four constants no rival to one.
        if n_constants > FEWEST_CONSTANTS or not is_explicit:
            yield _best_rate(y, x, weights, np.linspace(0.6, 12, 24), is_wave=True)


def _has_one_sign(column: Floats) -> bool:
    return bool(column.min() > 0 or column.max() < 0)


def _standardised(X: Floats) -> Floats:
    low, high = X.min(axis=1, keepdims=True), X.max(axis=1, keepdims=True)
    return (2 * X - low - high) / (high - low + TINY)


def _series(y: Floats, X: Floats, weights: Floats, n_terms: int) -> float:
    """The chi-square that is left by the `n_terms` monomials that each take the most from it."""
    degrees = (d for d in range(1, n_terms) if n_monomials(len(X), d) <= _MAX_TERMS)
    terms = Form.dense(range(len(X)), max(degrees)).terms.values(_standardised(X)) * weights
    left, sizes = y * weights, np.sum(terms**2, axis=1)
    for count in range(min(n_terms, len(terms))):
        gains = (terms @ left) ** 2 / (np.sum(terms**2, axis=1) + 1e-20 * sizes + TINY)
        best = terms[np.argmax(gains) if count else 0]
        best = best / (np.linalg.norm(best) + TINY)
        left, terms = left - best * (best @ left), terms - np.outer(terms @ best, best)
    return float(left @ left)


def _best_rate(y: Floats, x: Floats, weights: Floats, rates: Floats, *, is_wave: bool) -> float:
    """The least chi-square of ``a + b exp(c x)``, or of a sine wave, for c within these `rates`."""
    least = np.inf
    for count in range(_REFINEMENTS):
        phases = rates[:, None] * x
        shapes = [np.sin(phases), np.cos(phases)] if is_wave else [np.exp(phases)]
        spans = np.linalg.qr(np.stack([phases**0, *shapes], axis=2) * weights[:, None])[0]
        left = y * weights - (spans @ (y * weights @ spans)[..., None])[..., 0]
        misfits = np.sum(left**2, axis=1)
        best, least = int(np.argmin(misfits)), min(least, float(misfits.min()))
        if count and misfits.max() < 1.5 * least:
            break
        rates = np.linspace(rates[max(best - 1, 0)], rates[min(best + 1, len(rates) - 1)], 8)
    return least
