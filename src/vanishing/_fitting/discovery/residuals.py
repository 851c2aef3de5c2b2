"""Whether what a law leaves over is noise, and how many independent rows bear the law out."""

import numpy as np

from vanishing._fitting.discovery.estimate import Fit, Problem
from vanishing._fitting.evidence.noise import COVERED, TINY, WILD, median, quantile
from vanishing._fitting.evidence.score import SHARE, SHARP
from vanishing._fitting.evidence.table import SEARCH_ROWS, block
from vanishing._fitting.evidence.verdict import (
    FEWEST_ROWS,
    NEIGHBOUR_ROWS,
    Dependence,
    Succession,
    among_neighbours,
    in_order,
)

_STRETCHES = 3
#: Successive changes of a column are erratic if they are correlated less than this.
_ERRATIC = 0.3


def dependence(fit: Fit, context: tuple[int, ...]) -> Dependence:
    """Among neighbours along the zero set or in the `context` columns, whichever is stronger."""
    places = fit.inliers[:NEIGHBOUR_ROWS]
    # A column of few levels stays as it is, or its feet would rank ties by their residual.
    is_set = fit.table.is_setting[list(fit.columns), None] & (fit.sharpness > SHARP)
    feet = np.where(is_set, fit.patch.X[:, places], fit.feet[:, places])
    ranks = np.array([np.searchsorted(np.sort(each), each) for each in feet]) * 2 / len(places)
    # Feet that are a little off keep a trace of the noise. Blurring them by as much hides it.
    spaces = [np.random.default_rng(0).normal(ranks, np.exp(-fit.sharpness))]
    if others := [j for j in context if j not in fit.columns]:
        spaces.append(
            np.vstack([spaces[0], fit.table.ranks[block(others, fit.patch.rows[places])]])
        )
    deviations = np.clip(fit.deviations[places], -COVERED, COVERED)
    found = [among_neighbours(deviations, each, len(fit.inliers)) for each in spaces]
    return Dependence(max(each[0] for each in found), min(each[1] for each in found))


def succession(fit: Fit) -> Succession:
    X, terms = fit.table.head[list(fit.columns)], fit.form.terms
    X = X[:, np.append(True, np.diff(X).any(axis=0))]  # A repeated row is no new reading.
    gradient = terms.gradient(terms.partials(X - fit.origin[:, None]), fit.coefficients)
    floor = median(fit.residuals.rounding)
    sigmas = np.sqrt(np.maximum(fit.noise.in_value(X, gradient), floor))
    deviations = fit.values(X) / sigmas
    kept = np.flatnonzero(np.abs(deviations) < WILD)
    if len(kept) < FEWEST_ROWS or fit.levels is not None:
        return Succession(0.0, False)
    X, deviations, pulls = X[:, kept], deviations[kept], gradient[:, kept] / sigmas[kept]

    holds, lag = False, max(len(kept) // (2 * SEARCH_ROWS), 1)
    while not holds and len(kept) // lag >= FEWEST_ROWS * max(fit.n_free, WILD):
        jumps, misses = np.diff(X[:, ::lag]) * pulls[:, lag::lag], np.diff(deviations[::lag])
        # A few rows on which the law is very precise must not speak for all.
        jumps = np.clip(jumps, *np.array([-1, 1]) * quantile(np.abs(jumps).max(axis=0), 0.95))
        is_erratic = np.sum(jumps[:, 1:] * jumps[:, :-1]) < _ERRATIC * np.sum(jumps**2)
        holds, lag = is_erratic and np.sum(jumps**2) > COVERED**2 * (misses @ misses), 2 * lag
    return in_order(deviations)._replace(holds_for_jumps=bool(holds))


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
    sizes = np.abs(X - median(X)[:, None]) + TINY
    # The first ratio is 1.6 for normal columns. Along a curve the sharpness varies by up to 0.6.
    in_columns = np.log(np.min(quantile(sizes, 0.98) / quantile(sizes, 0.85)) / 1.8)
    in_law = quantile(by_row, 0.9) - median(by_row) - 0.6
    return float(np.clip(1.5 * min(in_law, 3 * in_columns), 0, 2))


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
    noise = fit.noise.in_columns(patch.X)
    ratios = []
    for stretch in np.array_split(np.argsort(along), _STRETCHES):
        weights = variance.min() / variance
        weights[stretch] = 0
        coefficients = problem.solve(weights, noise)
        gradient = fit.form.terms.gradient(problem.partials, coefficients)
        scale = np.sum(fit.residuals.gradient[:, places] ** 2, axis=0) / (
            np.sum(gradient**2, axis=0) + TINY
        )
        misses = (coefficients @ problem.values) ** 2 * scale / variance
        ratios.append(float(quantile(misses[stretch], SHARE**2)))
    return float(np.sqrt(max(ratios)))
