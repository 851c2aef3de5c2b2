"""Tell a law from a correlation. Real columns are related, so some polynomial always fits them."""

import numpy as np

from vanishing._fitting.discovery.estimate import Fit, Problem
from vanishing._fitting.evidence.noise import TINY, median
from vanishing._fitting.evidence.score import MOST_ROWS
from vanishing._fitting.evidence.table import Patch
from vanishing._linalg import triangular_factor
from vanishing._typing import Floats

_FOLDS = 4


def sharpness_in_fewer_columns(fit: Fit) -> float:
    """That of the best plane through its rows, or their logarithms, with one column left out.

    A plane without a minor column is nearly the same plane, so it has to lose its chief one.
    """
    places = fit.inliers[:MOST_ROWS]
    patch = fit.patch.at(places)
    effects = median(np.abs(fit.residuals.gradient[:, places] * patch.spread))
    left_out = [np.argmax(effects)] if fit.form.degree == 1 else range(len(effects))
    spaces, best = [(patch.X, patch.spread)], 0.0
    if (patch.X > 0).all():
        spaces.append((np.log(patch.X), patch.spread / patch.X))
    for X, spread in spaces if len(patch.X) > 2 else ():
        weights = 1 / np.sqrt(np.sum((spread / median(spread)[:, None]) ** 2, axis=0))
        centred = X - np.average(X, axis=1, weights=weights**2, keepdims=True)
        sizes = np.linalg.norm(centred * weights, axis=1, keepdims=True) + TINY
        centred, spread = centred / sizes, spread / sizes
        others = np.array([np.delete(np.arange(len(X)), j) for j in left_out])
        gram = (centred * weights**2) @ centred.T
        normals = np.zeros((len(others), len(X)))
        thinnest = np.linalg.eigh(gram[others[:, :, None], others[:, None]])[1][:, :, 0]
        np.put_along_axis(normals, others, thinnest, axis=1)
        # The median of the squares of normal noise is about half of its variance.
        levels = 2 * median((normals @ centred) ** 2 / (normals**2 @ spread**2 + TINY))
        best = max(best, float(-np.log(levels.min() + TINY) / 2))
    return best


def lead_over_stand_ins(fit: Fit) -> float:
    """The log of how many times nearer its terms come to held-out rows than to stand-ins for them.

    Those have the same values in each column and the same rank correlations, and nothing else in
    common with the rows: they are drawn from a Gaussian copula.
    """
    real, rng = fit.patch.at(fit.inliers[:MOST_ROWS]), np.random.default_rng(0)
    order = np.argsort(real.X)
    normal = np.sort(rng.normal(size=real.X.shape)).mean(axis=0)
    scores = normal[np.argsort(order)]
    drawn = triangular_factor(scores.T).T @ rng.normal(size=scores.shape)
    places = np.take_along_axis(order, np.argsort(np.argsort(drawn)), axis=1)
    X, spread = (np.take_along_axis(each, places, axis=1) for each in (real.X, real.spread))
    stand_ins = real._replace(X=X, spread=spread)
    return float(np.log(_held_out_miss(fit, stand_ins) / _held_out_miss(fit, real)) / 2)


def _held_out_miss(fit: Fit, patch: Patch) -> float:
    """The median squared distance of a row from a fit to the other folds, in local spreads."""
    problem = Problem(fit.table, fit.form, patch)

    def chance(coefficients: Floats) -> Floats:
        gradient = fit.form.terms.gradient(problem.partials, coefficients)
        return np.sum((gradient * patch.spread) ** 2, axis=0) + TINY

    variances = chance(fit.coefficients)
    weights, misses = 1 / (variances + median(variances)), np.zeros(len(variances))
    for fold in range(_FOLDS):
        is_out = np.arange(len(misses)) % _FOLDS == fold
        coefficients = problem.solve(weights * ~is_out, patch.spread**2)
        misses[is_out] = ((coefficients @ problem.values) ** 2 / chance(coefficients))[is_out]
    return float(median(misses)) + TINY
