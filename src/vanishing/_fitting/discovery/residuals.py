"""Whether what a law leaves over is noise, and how many independent rows bear the law out."""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.discovery.estimate import WILD, Fit, Problem
from vanishing._fitting.discovery.noise import TINY, Residuals, quantile
from vanishing._fitting.discovery.table import block
from vanishing._model.law import LIMIT
from vanishing._typing import Floats, Indices

NEIGHBOUR_ROWS, _MOST_NEIGHBOURS, _STRETCHES = 400, 512, 3
_FEWEST_JUMPS = 40


class Dependence(NamedTuple):
    """How alike the residuals of neighbouring rows are."""

    #: Between a row and its nearest neighbours. Zero unless it is more than chance.
    correlation: float
    #: The number of independent rows that would hold as much evidence.
    n_effective: float

    def redundancy(self, n_rows: int) -> float:
        """How many of `n_rows` rows hold the evidence of one, if it was measured on the first."""
        n_measured = min(n_rows, NEIGHBOUR_ROWS)
        return (
            1 + (n_measured / self.n_effective - 1) * n_rows / n_measured if self.correlation else 1
        )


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


def among_neighbours(deviations: Floats, points: Floats, n_rows: int) -> Dependence:
    """Bartlett's sum of correlations, over ever farther neighbours, until they fade."""
    points = points.astype(np.float32)
    squares = np.sum(points**2, axis=0)
    apart = np.abs(-2 * points.T @ points + squares + squares[:, None])
    np.fill_diagonal(apart, np.inf)
    # Sorting values is several times as fast as sorting indices, so each carries its row's number.
    keys = np.sort(apart.view(np.int32) & -_MOST_NEIGHBOURS | np.arange(len(apart), dtype=np.int32))
    neighbours = keys[:, : len(apart) // 2] & _MOST_NEIGHBOURS - 1
    deviations = deviations / np.linalg.norm(deviations)
    nearest = float(np.mean(deviations @ deviations[neighbours[:, :4]]))
    if nearest < 2.5 * np.sqrt(2 / (4 * len(apart))):
        return Dependence(0.0, n_rows)
    correlations, total, start = deviations @ deviations.take(neighbours), 1.0, 0
    while len(ring := correlations[start : 2 * start + 2]) and ring.mean() > 0:
        total, start = total + float(ring.sum()), 2 * start + 2
    return Dependence(nearest, len(apart) / total)


class Succession(NamedTuple):
    """What consecutive rows of the source show."""

    #: Between their residuals. Zero unless it is more than chance.
    correlation: float
    #: Whether the law also holds for the changes over some number of rows, and those are erratic.
    #: Columns that only drift alike cannot do that.
    holds_for_jumps: bool
    #: How many consecutive rows hold the evidence of one.
    redundancy: float = 1.0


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


def in_order(deviations: Floats) -> Succession:
    """The correlation of consecutive deviations, and Bartlett's sum of those at all lags."""
    n_rows, squares = len(deviations), deviations @ deviations + len(deviations) / 100
    power = np.abs(np.fft.rfft(deviations, 2 * n_rows)) ** 2
    correlations = np.fft.irfft(power)[1:n_rows] / squares
    if not correlations[0] > 3 / np.sqrt(n_rows):
        return Succession(0.0, False)
    total = 1 + 2 * correlations[: np.argmax(np.append(correlations, 0) <= 0)].sum()
    # A fit takes up the slowest drift, which cuts that sum short. The first lag suffers less.
    first = min(correlations[0] + (2 + 4 * correlations[0]) / n_rows, 1 - 2 / n_rows)
    return Succession(float(correlations[0]), False, float(max(total, (1 + first) / (1 - first))))


def _ranks(X: Floats) -> Floats:
    """Equal values share a rank."""
    return np.array([np.searchsorted(np.sort(each), each) for each in X])


def is_peaked(deviations: Floats) -> bool:
    """Whether many rows keep the law far better than the others do, which noise would not allow."""
    middle, high, slack = _quantiles(deviations, 0.5, 0.85)
    return high > 3.2 * slack * middle  # It is 2.1 for normal noise.


def is_hollow(deviations: Floats) -> bool:
    """Whether the rows all miss by about as much, as they do a law that runs between two sheets."""
    low, middle, slack = _quantiles(deviations, 0.2, 0.5)
    return low > 0.55 * slack * middle  # It is 0.38 for normal noise.


def _quantiles(deviations: Floats, lower: float, upper: float) -> tuple[float, float, float]:
    """Two quantiles of the deviations' sizes, and how far chance may move their ratio."""
    sizes = np.abs(deviations[np.abs(deviations) < LIMIT])
    return float(quantile(sizes, lower)), float(quantile(sizes, upper)), 1 + 3 / len(sizes) ** 0.5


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


def is_rounding(residuals: Residuals, step: Floats, variance: Floats, places: Indices) -> bool:
    """Whether the last recorded digits account for the residuals at these `places`.

    A column whose rounding would show as more than the residuals hold is exact, as a count is.
    """
    sizes = np.abs(residuals.values[places])
    steps = np.abs(residuals.gradient * step)[:, places]
    weights = 1 / variance[places]
    is_rounded = steps**2 @ weights / 12 <= 2 * (sizes**2 @ weights)
    bound = steps[is_rounded].sum(axis=0) / 2 + np.sqrt(residuals.rounding[places])
    explained = np.sum(steps[is_rounded] ** 2, axis=0) / 12 + residuals.rounding[places]
    # The fitted coefficients are off by a little too, so a few rows may pass the bound.
    return bool(np.mean(sizes <= 1.1 * bound) > 0.97 and np.mean(sizes**2 / explained) < 1.5)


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
