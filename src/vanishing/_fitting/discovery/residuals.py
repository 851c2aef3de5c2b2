"""Whether what a law leaves over is noise, and how many independent rows bear the law out."""

import numpy as np

from vanishing._fitting.discovery.estimate import Fit, Problem
from vanishing._fitting.evidence.noise import TINY, WILD, quantile
from vanishing._fitting.evidence.table import block
from vanishing._fitting.evidence.verdict import (
    NEIGHBOUR_ROWS,
    Dependence,
    Succession,
    among_neighbours,
    in_order,
)
from vanishing._typing import Floats

_STRETCHES = 3
_FEWEST_JUMPS = 40


def dependence(fit: Fit, context: tuple[int, ...]) -> Dependence:
    """Among neighbours along the zero set or in the `context` columns, whichever is stronger."""
    places = fit.inliers[:NEIGHBOUR_ROWS]
    deviations = np.clip(fit.deviations[places], -3, 3)
    found = [Dependence(0.0, len(fit.inliers))]
    if len(places) >= 8 and np.mean(deviations**2) > 0.01:
        feet = _ranks(_unless_tied(fit.feet[:, places], fit.patch.X[:, places])) * 2 / len(places)
        # Feet that are a little off keep a trace of the noise. Blurring them by as much hides it.
        spaces = [np.random.default_rng(0).normal(feet, np.exp(-fit.sharpness))]
        if others := [j for j in context if j not in fit.columns]:
            ranks = fit.table.ranks[block(others, fit.patch.rows[places])]
            spaces.append(np.vstack([spaces[0], ranks]))
        found += [among_neighbours(deviations, each, len(fit.inliers)) for each in spaces]
    return Dependence(max(each[0] for each in found), min(each[1] for each in found))


def _unless_tied(feet: Floats, X: Floats) -> Floats:
    """A column of few levels stays as it is, or its feet would rank ties by their residual."""
    steps = np.diff(np.sort(X), axis=1)
    gaps = np.where(steps > 0, steps, np.inf).min(axis=1, keepdims=True)
    return np.where(np.abs(feet - X).max(axis=1, keepdims=True) < gaps / 10, X, feet)


def succession(fit: Fit) -> Succession:
    X, terms = fit.table.head[list(fit.columns)], fit.form.terms
    X = X[:, np.append(True, np.diff(X).any(axis=0))]  # A repeated row is no new reading.
    gradient = terms.gradient(terms.partials(X - fit.origin[:, None]), fit.coefficients)
    floor = quantile(fit.residuals.rounding, 0.5)
    sigmas = np.sqrt(np.maximum(fit.noise.in_value(X, gradient), floor))
    deviations = fit.values(X) / sigmas
    kept = np.flatnonzero(np.abs(deviations) < WILD)
    if len(kept) < 10 or fit.levels is not None:
        return Succession(0.0, False)
    X, deviations, pulls = X[:, kept], deviations[kept], gradient[:, kept] / sigmas[kept]

    holds, lag = False, max(len(kept) // 2000, 1)
    while not holds and len(kept) // lag >= max(_FEWEST_JUMPS, 10 * fit.n_free):
        jumps, misses = np.diff(X[:, ::lag]) * pulls[:, lag::lag], np.diff(deviations[::lag])
        # A few rows on which the law is very precise must not speak for all.
        jumps = np.clip(jumps, *np.array([-1, 1]) * quantile(np.abs(jumps).max(axis=0), 0.95))
        is_erratic = np.sum(jumps[:, 1:] * jumps[:, :-1]) < 0.3 * np.sum(jumps**2)
        holds, lag = is_erratic and np.sum(jumps**2) > 9 * (misses @ misses), 2 * lag
    return in_order(deviations)._replace(holds_for_jumps=bool(holds))


def _ranks(X: Floats) -> Floats:
    """Equal values share a rank."""
    return np.array([np.searchsorted(np.sort(each), each) for each in X])


def is_edge(fit: Fit) -> bool:
    """Whether the rows trail off to one side, as those of a solid do from its surface."""
    deviations = np.clip(fit.deviations, -4, 4)
    deviations = (deviations - deviations.mean()) / (deviations.std() + TINY)
    is_skewed = abs(np.mean(deviations**3)) > 0.5 + 4 / np.sqrt(len(deviations))
    # Wild rows are apart from the others, and a solid's are not.
    return bool(is_skewed and np.mean(np.abs(fit.deviations) > 8) < 0.3 * (1 - fit.share))


def owed_to_tails(fit: Fit) -> float:
    """How much of the sharpness the far rows bring, if all the columns are heavy-tailed.

    Far out, a heavy-tailed cloud is a few rays, and there is a plane or a cone through most.
    """
    X, by_row = fit.patch.X[:, fit.inliers], fit.residuals.sharpness(fit.variance)[fit.inliers]
    sizes = np.abs(X - quantile(X, 0.5)[:, None]) + TINY
    # The first ratio is 1.6 for normal columns. Along a curve the sharpness varies by up to 0.6.
    in_columns = np.log(np.min(quantile(sizes, 0.98) / quantile(sizes, 0.85)) / 1.8)
    in_law = quantile(by_row, 0.9) - quantile(by_row, 0.5) - 0.6
    return float(np.clip(min(in_law, 3 * in_columns), 0, 1.5))


def ties_columns(fit: Fit, sharpness: float) -> bool:
    """Whether the rows lie to both sides of it, and it has this `sharpness` without any one column.

    That one column is often near zero relates it to no other, and nor does x^2 + y^2 = 0.
    """
    effects, total = (fit.residuals.gradient * fit.patch.spread) ** 2, fit.kept.sum()
    rest = np.log1p(np.maximum(fit.residuals.chance - effects, 0) / fit.variance) @ fit.kept / 2
    is_tied = fit.levels is not None or rest.min() >= sharpness * total
    return bool(is_tied and abs(fit.deviations @ fit.kept) <= 0.7 * total)


def miss_elsewhere(fit: Fit) -> float:
    """How many times farther a stretch of the rows is from a fit to the others than from `fit`.

    Columns that drift trace a curve, and enough terms can follow any curve as far as it is seen.
    """
    places = fit.inliers
    ranks = fit.table.ranks[block(fit.columns, fit.patch.rows[places])]
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    along = np.linalg.eigh(ranks @ ranks.T)[1][:, -1] @ ranks
    patch = fit.patch.at(places)
    problem, variance = Problem(fit.table, fit.form, patch), fit.variance[places]
    noise = fit.noise.in_columns(patch.X) + 1e-30
    ratios = []
    for stretch in np.array_split(np.argsort(along), _STRETCHES):
        weights = variance.min() / variance
        weights[stretch] = 0
        coefficients = problem.solve(weights, noise / noise.max())
        gradient = fit.form.terms.gradient(problem.partials, coefficients)
        scale = np.sum(fit.residuals.gradient[:, places] ** 2, axis=0) / (
            np.sum(gradient**2, axis=0) + TINY
        )
        misses = (coefficients @ problem.values) ** 2 * scale / variance
        ratios.append(float(quantile(misses[stretch], 0.7)))
    return float(np.sqrt(max(ratios)))
