"""Whether residuals are rounding, noise or a pattern, and how many independent rows they hold."""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.evidence.noise import ROUNDING_VARIANCE, TINY, Misfit, quantile
from vanishing._model.law import LIMIT, Verdict
from vanishing._typing import Floats, Indices

NEIGHBOUR_ROWS, _MOST_NEIGHBOURS = 400, 512
#: Fewer rows than this show no pattern.
FEWEST_ROWS = 10
#: Neighbours whose residuals are correlated this much show that more than noise is left.
PATTERN = 0.15
#: Residuals that repeat within so many rows, as by the quarter or the hour, are a pattern too.
_LONGEST_SEASON = 24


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


class Succession(NamedTuple):
    """What consecutive rows of the source show."""

    #: Between their residuals, or those a season apart. Zero unless it is more than chance.
    correlation: float
    #: Whether the law also holds for the changes over some number of rows, and those are erratic.
    #: Columns that only drift alike cannot do that.
    holds_for_jumps: bool
    #: How many consecutive rows hold the evidence of one.
    redundancy: float = 1.0


def judged(
    deviations: Floats, dependence: Dependence, succession: Succession, *, is_rounding: bool
) -> Verdict:
    """The verdict on residuals, which are given in standard deviations."""
    if dependence.correlation > PATTERN:
        return Verdict.APPROXIMATE
    if is_rounding:
        return Verdict.EXACT
    is_bell = not (is_peaked(deviations) or is_hollow(deviations))
    is_noise = is_bell and succession.correlation <= PATTERN
    return Verdict.WITHIN_NOISE if is_noise else Verdict.APPROXIMATE


def among_neighbours(deviations: Floats, points: Floats, n_rows: int) -> Dependence:
    """Bartlett's sum of correlations, over ever farther neighbours, until they fade."""
    if len(deviations) < FEWEST_ROWS or deviations @ deviations < 1:
        return Dependence(0.0, n_rows)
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


def in_order(deviations: Floats) -> Succession:
    """The correlation of consecutive deviations, and Bartlett's sum of those at all lags."""
    n_rows, squares = len(deviations), deviations @ deviations + len(deviations) / 100
    power = np.abs(np.fft.rfft(deviations, 2 * n_rows)) ** 2
    correlations = np.fft.irfft(power)[1:n_rows] / squares
    season = float(correlations[:_LONGEST_SEASON].max())
    season *= bool(season - max(correlations[0], 0) > LIMIT / np.sqrt(n_rows))
    if not correlations[0] > 3 / np.sqrt(n_rows):
        return Succession(season, False)
    total = 1 + 2 * correlations[: np.argmax(np.append(correlations, 0) <= 0)].sum()
    # A fit takes up the slowest drift, which cuts that sum short. The first lag suffers less.
    first = min(correlations[0] + (2 + 4 * correlations[0]) / n_rows, 1 - 2 / n_rows)
    redundancy = float(max(total, (1 + first) / (1 - first)))
    return Succession(float(max(correlations[0], season)), False, redundancy)


def is_peaked(deviations: Floats) -> bool:
    """Whether many rows keep the law far better than the others do, which noise would not allow."""
    middle, high, slack = _quantiles(deviations, 0.5, 0.85)
    return high > 3.2 * slack * middle  # It is 2.1 for normal noise.


def is_hollow(deviations: Floats) -> bool:
    """Whether the rows all miss by about as much, as they do a law that runs between two sheets."""
    low, middle, slack = _quantiles(deviations, 0.2, 0.5)
    return low > 0.55 * slack * middle  # It is 0.38 for normal noise.


def is_skewed(deviations: Floats) -> bool:
    """Whether the rows trail off to one side, by more than chance and a mild curvature explain."""
    clipped = np.clip(deviations, -4, 4)
    skewness = np.mean((clipped - clipped.mean()) ** 3) / (clipped.std() ** 3 + TINY)
    return bool(abs(skewness) > 0.5 + 4 / np.sqrt(len(clipped)))


def _quantiles(deviations: Floats, lower: float, upper: float) -> tuple[float, float, float]:
    """Two quantiles of the deviations' sizes, and how far chance may move their ratio."""
    sizes = np.abs(deviations[np.abs(deviations) < LIMIT])
    return float(quantile(sizes, lower)), float(quantile(sizes, upper)), 1 + 3 / len(sizes) ** 0.5


def is_rounding(residuals: Misfit, step: Floats, variance: Floats, places: Indices) -> bool:
    """Whether the last recorded digits account for the residuals at these `places`.

    A column whose rounding would show as more than the residuals hold is exact, as a count is.
    """
    sizes = np.abs(residuals.values[places])
    steps = np.abs(residuals.gradient * step)[:, places]
    weights = 1 / variance[places]
    is_rounded = steps**2 @ weights * ROUNDING_VARIANCE <= 2 * (sizes**2 @ weights)
    bound = steps[is_rounded].sum(axis=0) / 2 + np.sqrt(residuals.rounding[places])
    explained = (
        np.sum(steps[is_rounded] ** 2, axis=0) * ROUNDING_VARIANCE + residuals.rounding[places]
    )
    # The fitted coefficients are off by a little too, so a few rows may pass the bound.
    return bool(np.mean(sizes <= 1.1 * bound) > 0.97 and np.mean(sizes**2 / explained) < 1.5)
