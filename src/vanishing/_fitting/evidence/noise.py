"""Estimate a law's noise, and which rows are wild, from its residuals.

A row's residual has the variance ``grad' Sigma grad``. How the residuals' size varies from row to
row therefore shows which columns are noisy, and whether their noise grows with the reading.
"""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import Patch
from vanishing._linalg import EPS
from vanishing._model.law import Noise
from vanishing._typing import Floats

TINY = 1e-250
#: That of rounding to a step of 1.
ROUNDING_VARIANCE = 1 / 12
#: A row that is this many standard deviations from a fit is wild.
WILD = 4
#: The nats by which noise in one column, or in proportion, must beat noise that is alike in all.
SPECIAL_NOISE = 3.0
#: With fewer rows, the sizes of the residuals say too little about single columns.
_FEWEST_FOR_COLUMNS = 30
#: The noise is widened until the share of the rows that a law needs is within this many deviations.
COVERED = 3.0
#: Proportional noise is at most this share of a term. At 100%, any term would "be zero".
_MOST_RELATIVE = 0.3
_SINGULAR, _ROUNDS = 10, 4


class Misfit(NamedTuple):
    """A polynomial at some rows."""

    values: Floats
    #: Of shape (n_columns, n_rows).
    gradient: Floats
    #: The variance that the values would have if the columns had nothing to do with each other.
    chance: Floats
    #: The least variance that the recorded digits can show.
    rounding: Floats

    @classmethod
    def of(cls, values: Floats, gradient: Floats, patch: Patch) -> "Misfit":
        squares = gradient**2
        floating = (squares * (patch.precision * np.abs(patch.X) + 64 * EPS) ** 2).sum(axis=0)
        effects = squares * patch.spread**2
        chance = effects.sum(axis=0)
        # The finest column sets the floor, since a coarser one may be exact, as a count is.
        finest = np.min(squares * patch.step**2, 0, where=effects >= 1e-4 * chance, initial=np.inf)
        return cls(values, gradient, chance, finest * ROUNDING_VARIANCE + floating + TINY)

    def variance(self, noise: Noise, X: Floats) -> Floats:
        return np.maximum(noise.in_value(X, self.gradient), self.rounding)

    def sharpness(self, variance: Floats) -> Floats:
        """For each row, the log of how many times nearer the law pins it down than chance does."""
        return np.log1p(self.chance / variance) / 2

    def likelihood(self, variance: Floats) -> Floats:
        """How many times likelier each row is under the law than by chance."""
        return np.exp(self.sharpness(variance) + (1 - self.values**2 / variance) / 2)


class NoiseScales(NamedTuple):
    """For each column of a law, what its noise might be in proportion to."""

    #: Its spread or, if the columns are known to share a unit, that unit.
    usual: Floats
    spread: Floats
    #: That of a typical value.
    size: Floats
    #: Its highest power in the law.
    power: Floats

    @classmethod
    def of(cls, patch: Patch, powers: Floats, unit: Floats | None) -> "NoiseScales":
        spread, size = (quantile(np.abs(each), SHARE) + EPS for each in (patch.spread, patch.X))
        return cls(spread if unit is None else unit.min() / unit, spread, size, powers)


def estimate_noise(
    residuals: Misfit, X: Floats, kept: Floats, n_free: int, scales: NoiseScales, share: float
) -> Noise:
    """The likeliest noise, given the probability that each row is `kept`."""
    slopes, n_kept, floor = residuals.gradient**2, max(float(kept.sum()), 1.0), residuals.rounding
    # Near a singular point the squared gradient is about this share of its usual size.
    singular = min(_SINGULAR * float(median(residuals.values**2 / (residuals.chance + TINY))), 0.05)
    least = singular * median(slopes)
    # What a unit of each source adds to each row's variance: absolute sources, then relative ones.
    sources = np.concatenate([np.maximum(slopes, least[:, None]), slopes * X**2])
    # The size at which a source would be all that its column holds.
    whole = np.concatenate([scales.spread**2, (scales.spread / scales.size) ** 2])
    most = np.concatenate([np.full(len(X), 1 / TINY), (_MOST_RELATIVE / scales.power) ** 2])
    squares = kept * residuals.values**2 * (n_kept / max(n_kept - n_free, 1))

    # The simple kinds: alike in all columns, absolute or relative, and then each source alone.
    kinds = np.vstack([np.kron(np.eye(2), np.ones(len(X))), np.eye(len(sources))])
    kinds[0, : len(X)] = scales.usual**2
    prices = np.append([0, SPECIAL_NOISE], np.full(len(sources), SPECIAL_NOISE + np.log(len(X))))
    shapes = kinds @ sources
    shapes += EPS**2 * shapes.mean(axis=1, keepdims=True) + TINY
    sizes = (1 / shapes) @ squares / n_kept
    variances = np.maximum(sizes[:, None] * shapes, floor)
    costs = (np.log(variances) @ kept + (1 / variances) @ squares) / 2 + prices
    costs[sizes > np.append([np.inf, most.min()], np.minimum(whole / _SINGULAR, most))] = np.inf
    best = np.argmin(costs if n_kept >= _FEWEST_FOR_COLUMNS else costs[:2])
    weights = sizes[best] * kinds[best]

    if n_kept >= _FEWEST_FOR_COLUMNS:
        # Every other source starts small, and grows if the rows on which it shows call for it.
        unseen = 1 / (np.max(sources * (kept / variances[best]), axis=1) + TINY)
        weights = weights + np.minimum(unseen, singular * whole) / len(sources) / _ROUNDS
        for _ in range(_ROUNDS):
            inverse = 1 / np.maximum(weights @ sources, floor)
            weights *= sources @ (squares * inverse * inverse) / (sources @ (kept * inverse) + TINY)
            weights = np.minimum(weights, most)

    variance = weights @ sources
    if quantile(residuals.values**2 / np.maximum(variance, floor), share) > COVERED**2:
        if median(variance - floor) < 0:
            weights, variance = kinds[0], shapes[0]
        weights = weights * quantile(residuals.values**2 / (variance + TINY), share) / COVERED**2
    absolute, relative = np.fmin(weights, most).reshape(2, -1)
    return Noise(absolute, relative, least)


def median(values: Floats) -> Floats:
    return quantile(values, 1 / 2)


def quantile(values: Floats, share: float) -> Floats:
    """Along the last axis. NumPy's own takes ten times as long on a short array."""
    place = min(int(share * values.shape[-1]), values.shape[-1] - 1)
    return np.partition(values, place, axis=-1)[..., place]
