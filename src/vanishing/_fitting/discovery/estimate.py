"""Fit the coefficients of a form, with errors in all columns and some rows wild.

Each round estimates the noise and which rows keep the law, and then minimises the ratio of the
weighted squared values to their expected size. That is VCA's own eigenproblem with gradient
normalisation, in the metric of the noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import (
    COVERED,
    TINY,
    WILD,
    Misfit,
    NoiseScales,
    estimate_noise,
    quantile,
)
from vanishing._fitting.evidence.score import MOST_ROWS, probability_kept, share_of
from vanishing._fitting.evidence.table import SEARCH_ROWS, Patch, ScaledTable
from vanishing._fitting.evidence.verdict import FEWEST_ROWS
from vanishing._linalg import EPS, inverse_factor, leverages
from vanishing._model.law import Noise
from vanishing._typing import Array, Floats, Indices

#: A fit that stays blunter than this is given up. A sharper one may be a few terms from a law.
PROMISING = np.log(3)
#: Errors this far below the spread come from a computation, and need not look like noise.
COMPUTED = np.log(3000)
#: Past this sharpness, more terms would only be fitting the errors of some computation.
NEAR_ROUNDING = 1.5 * COMPUTED
_MAX_ROUNDS, _SETTLED, _PASSES = 12, 0.015, 3
#: Forms with up to this many free coefficients also start from fits through that many rows.
_MOST_DRAWN = 10
#: A sample may hold this much smaller a share of a law's rows than the table does.
SLACK = 0.05


@dataclass(frozen=True, eq=False)
class Fit:
    """A form with its coefficients about `origin`, and how the rows of `patch` lie about it."""

    table: ScaledTable
    form: Form
    origin: Floats
    coefficients: Floats
    #: With groups, the polynomial's value in each.
    levels: Floats | None
    noise: Noise
    patch: Patch
    residuals: Misfit
    variance: Floats
    #: The probability that each row keeps the law.
    kept: Floats
    #: For a union, the fit of each part.
    factors: tuple["Fit", ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return self.form.columns

    @property
    def n_free(self) -> int:
        return sum(each.n_free for each in self.factors) or self.form.n_free

    @cached_property
    def share(self) -> float:
        return share_of(self.kept)

    @cached_property
    def sharpness(self) -> float:
        """The log of how many times nearer than chance the law pins down the rows that keep it."""
        return float(self.kept @ self.residuals.sharpness(self.variance) / (self.kept.sum() + EPS))

    @cached_property
    def deviations(self) -> Floats:
        """Each row's residual over its standard deviation."""
        return self.residuals.values / np.sqrt(self.variance)

    @cached_property
    def inliers(self) -> Indices:
        """The rows that keep the law, by their places in `patch`."""
        return np.flatnonzero(self.kept.round())

    @cached_property
    def feet(self) -> Floats:
        """Where on the zero set each row likeliest came from, to first order."""
        X, gradient = self.patch.X, self.residuals.gradient
        pulls = (self.noise.in_columns(X) + TINY) * gradient
        along = np.maximum(np.sum(pulls * gradient, axis=0), self.noise.in_value(X, gradient) / 2)
        return X - pulls * (self.residuals.values / np.maximum(along, TINY))

    def keeps(self, rows: Indices) -> Array:
        """Whether each of some rows of the table is near it. False for one with a gap."""
        found, variance = self.at(rows)
        return found.values**2 <= WILD**2 * variance

    def values(self, X: Floats) -> Floats:
        return self.coefficients @ self.form.terms.values(X - self.origin[:, None])

    def gradient(self, X: Floats) -> Floats:
        terms = self.form.terms
        return terms.gradient(terms.partials(X - self.origin[:, None]), self.coefficients)

    def at(self, rows: Indices) -> tuple[Misfit, Floats]:
        """The residuals and their variance at other rows of the table. NaN where one has a gap."""
        values = self.values((patch := self.table.at(self.columns, rows)).X)
        if self.levels is not None and self.table.groups is not None:
            values -= self.levels[self.table.groups[rows]]
        found = Misfit.of(values, self.gradient(patch.X), patch)
        return found, found.variance(self.noise, patch.X)


class Problem:
    """A form's terms at the rows of a patch."""

    def __init__(
        self, table: ScaledTable, form: Form, patch: Patch, share: float | None = None
    ) -> None:
        self.table, self.form, self.patch = table, form, patch
        self.share = table.share - SLACK if share is None else share
        self.origin, self.basis = form.origin(table), form.basis(table)
        centred = patch.X - self.origin[:, None]
        self.values, self.partials = form.terms.values(centred), form.terms.partials(centred)
        self.groups = None if table.groups is None else table.groups[patch.rows]
        self.n_free = form.n_free + (0 if self.groups is None else len(np.unique(self.groups)))
        unit = table.unit[list(form.columns)] if form.is_round else None
        self.scales = NoiseScales.of(patch, form.powers, unit)

    def solve(self, weights: Floats, variances: Floats, near: Floats | None = None) -> Floats:
        """The coefficients of least weighted value, for a given variance in each column and row.

        Where several laws fit alike, the one `near` stays, since the weights suit only that one.
        """
        weighted = self.basis.T @ (self.within_groups(self.values, weights) * np.sqrt(weights))
        whitening = self.basis @ inverse_factor(weighted.T)
        variances = variances / (variances.max() + TINY) + EPS**2
        expected = self.form.terms.gram(self.partials, weights * variances)
        whitening /= np.abs(whitening).max()
        if near is None:
            best = whitening @ np.linalg.eigh(whitening.T @ expected @ whitening)[1][:, -1]
        else:
            best, step = near, whitening @ (whitening.T @ expected)
            for _ in range(_PASSES):
                best = step @ best
                best /= np.abs(best).max() + TINY
        largest = best[np.argmax(np.abs(best))]
        return best / largest if 0 < abs(largest) < np.inf else np.ones(len(best))

    def within_groups(self, values: Floats, weights: Floats) -> Floats:
        """The terms about their mean in each group. The constant stays, and so gets no weight."""
        if self.groups is None:
            return values
        means = np.array([self._means(each, weights)[self.groups] for each in values])
        return values - means * np.array(list(map(bool, self.form.monomials)))[:, None]

    def _means(self, values: Floats, weights: Floats) -> Floats:
        assert self.groups is not None
        assert self.table.groups is not None
        length = int(self.table.groups.max()) + 1
        totals = np.bincount(self.groups, weights, length)
        return np.bincount(self.groups, weights * values, length) / (totals + TINY)

    def assessed(self, coefficients: Floats, kept: Floats | None, weights: Floats) -> Fit:
        """These coefficients with their noise, given which rows kept the last ones."""
        values, levels, X = coefficients @ self.values, None, self.patch.X
        if self.groups is not None:
            levels = self._means(values, weights)
            values = values - levels[self.groups]
        gradient = self.form.terms.gradient(self.partials, coefficients)
        residuals = Misfit.of(values, gradient, self.patch)
        if len(values) < FEWEST_ROWS:  # Among so few, none can be told to be wild.
            kept = np.ones(len(values))
        elif kept is None:
            misses = values**2 / (residuals.chance + residuals.rounding)
            near = values**2 <= WILD**2 * residuals.rounding
            kept = 1.0 * (near | (misses <= 2 * COVERED * quantile(misses, self.share - 2 * SLACK)))
        noise = estimate_noise(residuals, X, kept, self.n_free, self.scales, self.share)
        variance = residuals.variance(noise, X)
        kept = probability_kept(residuals.likelihood(variance), share_of(kept))
        parts = self.origin, coefficients, levels, noise, self.patch, residuals, variance
        return Fit(self.table, self.form, *parts, kept)

    def improved(self, fit: Fit) -> Fit:
        weights = (fit.kept + EPS) / fit.variance
        weights /= weights.max()
        solved = self.solve(weights, fit.noise.in_columns(self.patch.X), fit.coefficients)
        return self.assessed(solved, fit.kept, weights)

    def converged(self, fit: Fit) -> Fit:
        for _ in range(_MAX_ROUNDS):
            before, fit = fit, self.improved(fit)
            change = abs(fit.sharpness - before.sharpness) + 2 * abs(fit.share - before.share)
            if change < _SETTLED or fit.sharpness + _PASSES * change < PROMISING:
                break
        return fit

    def fresh_start(self) -> Fit:
        """The best of a fit to all rows, to those of low leverage, and to a few at a time."""
        everywhere = np.ones(self.values.shape[1])
        noise = np.broadcast_to(self.scales.spread[:, None] ** 2, self.patch.X.shape)
        starts = [self.solve(everywhere, noise)]
        if self.groups is None:
            starts += [self.solve(self._central_rows(), noise), *self._through_few_rows()]
            rows = np.s_[..., :MOST_ROWS]
            gradients = self.form.terms.gradient(self.partials[rows], np.array(starts))
            chance = np.einsum("jsi,ji->si", gradients**2, self.patch.spread[rows] ** 2)
            misses = (np.array(starts) @ self.values[rows]) ** 2 / (chance + TINY)
            starts = [starts[np.argmin(quantile(misses, self.share - SLACK))]]
        return self.assessed(starts[0], None, everywhere)

    def start_from(self, other: Fit) -> Fit:
        """A first fit to the rows that keep an `other` law, weighted as that one weights them."""
        residuals, variance = other.at(self.patch.rows)
        kept = residuals.values**2 <= WILD**2 * variance
        if kept.sum() <= self.n_free:
            return self.fresh_start()
        weights = np.where(kept, np.nanmin(variance) / variance, 0)
        return self.assessed(self.solve(weights, self.patch.spread**2), None, weights)

    def _central_rows(self) -> Floats:
        """Peel off rows of high leverage a few at a time, since one outlier can hide another."""
        kept = np.ones(self.values.shape[1], bool)
        values = self.values.T / (np.abs(self.values).mean(axis=1) + TINY)
        for _ in range(_PASSES if kept.sum() > _PASSES * self.n_free else 0):
            pulls = leverages(values[kept])
            kept[kept] = pulls <= quantile(pulls, self.share ** (1 / _PASSES))
        return kept.astype(float)

    def _through_few_rows(self) -> Floats:
        n_free, n_rows = self.form.n_free, self.values.shape[1]
        if not 0 < n_free <= min(_MOST_DRAWN, n_rows / _PASSES):
            return np.zeros((0, len(self.form)))
        count = int(min(_MOST_DRAWN / self.share**n_free, SEARCH_ROWS))
        rows = np.random.default_rng(0).integers(n_rows, size=(count, n_free))
        values = (self.basis.T @ self.values)[:, rows].swapaxes(0, 1)
        return np.linalg.qr(values, mode="complete")[0][:, :, -1] @ self.basis.T


def estimate(table: ScaledTable, form: Form, start: Fit | None = None) -> Fit | None:
    """The fit of `form`, from a `start` that describes the same rows. None if they are too few."""
    patch = table.patch(form.columns, SEARCH_ROWS)
    if len(patch.rows) <= form.n_free + 1:
        return None
    problem = Problem(table, form, patch)
    if len(patch.rows) <= problem.n_free:
        return None
    if start is None:
        return problem.converged(problem.fresh_start())
    # On rows that are known to be sound, a first fit is near enough to the last to be judged.
    first = problem.start_from(start)
    return first if first.sharpness < PROMISING else problem.converged(first)


def uncertainty(fit: Fit) -> Floats:
    """A matrix S such that the coefficients' error is ``S @ u``, for a standard normal u.

    The scale of the coefficients is arbitrary, so the error is that of a fixed RMS gradient.
    """
    problem, terms = Problem(fit.table, fit.form, fit.patch), fit.form.terms
    weights = fit.kept / fit.variance
    at_feet = problem.within_groups(terms.values(fit.feet - fit.origin[:, None]), weights)
    design = (at_feet * np.sqrt(weights)).T @ problem.basis
    slopes = terms.gram(problem.partials, weights / weights.max() * fit.patch.spread**2)
    sizes = np.linalg.norm(design, axis=0) + np.sqrt(TINY)
    scale = slopes @ fit.coefficients @ problem.basis / sizes
    across = np.linalg.qr(scale[:, None] / np.abs(scale).max(), mode="complete")[0][:, 1:]
    return problem.basis / sizes @ across @ inverse_factor(design / sizes @ across)
