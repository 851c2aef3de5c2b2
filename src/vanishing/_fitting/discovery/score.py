"""A fit as a candidate for a law: what it saves by `evidence.score`, and what it leaves over.

With a law, a row is placed along the zero set, and across it only to within the noise. If the zero
set has several sheets, the row also pays for saying which it lies on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery import vetoes
from vanishing._fitting.discovery.estimate import COMPUTED, NEAR_ROUNDING, SLACK, Fit
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence import score
from vanishing._fitting.evidence import verdict as tests
from vanishing._fitting.evidence.noise import COVERED, TINY, WILD, Misfit, median, quantile
from vanishing._fitting.evidence.score import MOST_ROWS, SHARP, constant_cost, discerning_rows
from vanishing._fitting.evidence.table import SEARCH_ROWS, block
from vanishing._fitting.evidence.verdict import Dependence, Succession
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: Coefficients whose sizes differ by less than this share, over the number of terms, are equal.
_EQUAL = 0.02
#: A stretch of residuals that are alike looks like this many independent rows.
_ROWS_PER_STRETCH = 3
#: Successive changes of a column are erratic if they are correlated less than this.
_ERRATIC = 0.3
_CROSSED_ROWS = 48
#: No noise leaves half of the rows within this share of its standard deviation.
_SPIKE = 0.02


@dataclass(frozen=True, eq=False)
class CandidateLaw:
    """A fit, with the evidence for it."""

    fit: Fit
    #: The columns that depend on its own.
    context: tuple[int, ...]
    #: False for one of several laws of a shape. On a curve, any column is a function of another.
    is_alone: bool = True

    @property
    def form(self) -> Form:
        return self.fit.form

    @property
    def is_short(self) -> bool:
        return len(self.form) <= len(self.fit.columns) + 2 or self.form.is_round

    @cached_property
    def n_constants(self) -> int:
        """The numbers to be stated. Those that differ by a sign or a power of ten count as one."""
        fit, form = self.fit, self.form
        if fit.factors:
            return fit.n_free
        units = np.log10(fit.table.unit)
        sizes = np.log10(np.abs(form.about_zero(fit.origin) @ fit.coefficients) + TINY)
        sizes = np.sort((sizes - [units[list(each)].sum() for each in form.monomials]) % 1)
        tolerance = min(np.exp(-min(fit.sharpness, NEAR_ROUNDING)), _EQUAL / len(form))
        n_sizes = np.sum(np.diff(sizes, append=sizes[0] + 1) > tolerance / 2)
        return min(int(n_sizes) - 1, form.n_free)

    @cached_property
    def form_cost(self) -> float:
        """The nats that state the terms."""
        return sum(each.form.cost(self.fit.table) for each in self.fit.factors or [self.fit])

    def cost(self, n_rows: float = MOST_ROWS) -> float:
        """The nats that state the law, with constants as precise as this many rows make them."""
        return self.form_cost + (self.fit.n_free + self.n_constants) / 2 * constant_cost(n_rows)

    @cached_property
    def n_sheets(self) -> float:
        return 1.0 if self.form.degree == 1 else _count_sheets(self.fit)

    def savings(self, found: Misfit, variance: Floats) -> Floats:
        """What each of some rows saves."""
        return score.savings(found.likelihood(variance) / self.n_sheets, self.fit.share)

    @cached_property
    def saving(self) -> float:
        """What an average row saves."""
        return float(self.savings(self.fit.residuals, self.fit.variance).mean())

    @cached_property
    def margin(self) -> float:
        """How much sharper it is than the best correlation in fewer columns."""
        return self.fit.sharpness - _sharpness_in_fewer_columns(self.fit)

    @cached_property
    def selection_bias(self) -> float:
        """How much sharper the best of its polynomials looks on a cloud's rows than it is.

        That is the lower edge of the Marchenko-Pastur law, less what the noise allows for already.
        """
        ratio = self.fit.n_free / len(self.fit.inliers)
        return float(np.log1p(-ratio) / 2 - np.log1p(-np.sqrt(ratio)))

    @cached_property
    def _is_arithmetic(self) -> bool:
        """Whether it is sharper than any approximation that the search can reach."""
        return self.fit.sharpness > 2 * NEAR_ROUNDING

    @cached_property
    def dependence(self) -> Dependence:
        if self._is_arithmetic:
            return Dependence(0.0, len(self.fit.inliers))
        return _dependence(self.fit, self.context)

    @cached_property
    def succession(self) -> Succession:
        return _succession(self.fit)

    @property
    def drifts(self) -> bool:
        table = self.fit.table
        return table.is_serial[list(self.fit.columns)].sum() > 1 and table.groups is None

    @cached_property
    def is_exact(self) -> bool:
        fit = self.fit
        # A column of a few even steps was set or counted, and not rounded.
        step = fit.patch.step * ~fit.table.is_setting[list(fit.columns), None]
        return self._is_arithmetic or tests.is_rounding(
            fit.residuals, step, fit.variance, fit.inliers
        )

    @cached_property
    def leaves_noise(self) -> bool:
        fit = self.fit
        if median(np.abs(fit.deviations)) < _SPIKE and not self.is_exact:
            return False  # Most rows keep a simpler law exactly, and this bends towards the rest.
        if fit.sharpness > COMPUTED and self.n_constants <= 1:
            return True
        found = tests.judged(
            fit.deviations, self.dependence, self.succession, is_rounding=self.is_exact
        )
        return found is not Verdict.APPROXIMATE

    def _passes(self, checks: list[vetoes.Veto]) -> bool:
        return not any(each(self) for each in checks)

    @cached_property
    def is_sharp(self) -> bool:
        """Whether enough rows lie near enough to it, in a way that no cloud does."""
        fit = self.fit
        holds = fit.share >= fit.table.share - 2 * SLACK and len(fit.inliers) > fit.n_free + 1
        return holds and fit.sharpness >= SHARP and self._passes(vetoes.OF_SHARPNESS)

    @cached_property
    def has_its_form(self) -> bool:
        """Whether it leaves only noise, and stands in for no other kind of function."""
        return self.leaves_noise and self._passes(vetoes.OF_FORM)

    @cached_property
    def verdict(self) -> Verdict:
        if not (self.has_its_form and self._passes(vetoes.OF_FIRMNESS)):
            return Verdict.APPROXIMATE
        return Verdict.EXACT if self.is_exact else Verdict.WITHIN_NOISE

    @cached_property
    def is_law(self) -> bool:
        """Whether it is sharp, saves more than it costs, and is worth reporting."""
        if not self.is_sharp:
            return False
        correlation, n_rows = self.dependence
        if correlation and not (self.drifts and self.succession.holds_for_jumps):
            n_rows /= _ROWS_PER_STRETCH
        # Any k rows can be met by k constants, so those rows save nothing.
        saved = (n_rows - self.fit.n_free) * (self.saving - self.selection_bias)
        pays = saved > self.form_cost + self.fit.n_free and n_rows > self.fit.n_free
        return pays and self._passes(vetoes.OF_REPORTING)

    def advantage(self, rival: "CandidateLaw") -> float:
        """The nats by which this describes the rows that both cover more briefly than `rival`."""
        longer, shorter = sorted([self, rival], key=CandidateLaw.cost, reverse=True)
        rows = longer.fit.patch.rows
        gains = self.savings(*self.fit.at(rows)) - rival.savings(*rival.fit.at(rows))
        if np.isnan(gains).all():
            return 0.0
        gain = float(np.nanmean(gains))
        gain += _bending(rival.form, self.form) - _bending(self.form, rival.form)
        n_rows, sign = discerning_rows(len(rows)), 1 if longer is self else -1
        # The costly tests are needless if the longer one loses however its rows are counted.
        if not sign * gain * len(rows) < longer.form_cost - shorter.form_cost > 0:
            # What the longer one leaves over is the noise against which its gain is judged.
            n_rows = longer.dependence.n_effective
            if not longer.has_its_form or shorter.fit.sharpness > NEAR_ROUNDING:
                n_rows = np.clip(n_rows, *score.APPROXIMATING_ROWS)
                gain -= score.PRICE_OF_APPROXIMATING * (self.n_constants - rival.n_constants)
            elif shorter.leaves_noise:
                n_rows = discerning_rows(n_rows)
        return n_rows * gain - (self.cost(n_rows) - rival.cost(n_rows))


def _bending(form: Form, rival: Form) -> float:
    """What a form must save on every row for a higher degree than its rival's, unless it is short.

    Real errors are partly smooth, so bending a little more always gains a little.
    """
    is_short = len(form) == 2 or len(form) < len(rival) > len(form.columns) + 1 >= len(form)
    return 0.0 if is_short else max(float(np.log(form.degree / rival.degree)), 0) / 2


def _sharpness_in_fewer_columns(fit: Fit) -> float:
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


def _count_sheets(fit: Fit) -> float:
    """How often a line across the zero set meets it within the table's range: a geometric mean."""
    places, table, own = fit.inliers[:_CROSSED_ROWS], fit.table, list(fit.columns)
    if not len(places):
        return 1.0
    extent, (low, high) = table.extent[own, None, None], (each[own] for each in table.bounds)
    normals = fit.residuals.gradient[:, places, None] * extent
    normals /= np.sqrt(np.sum(normals**2, axis=0)) + TINY
    points = fit.feet[:, places, None] + extent * normals * np.linspace(-5, 5, 40)
    # A column of one sign stays so: the negative root of y^2 = x is no rival to the positive one.
    margin = (high - low) / 5
    side = np.sign(table.middle[own]) * table.is_one_signed[own]
    low = np.where(side > 0, np.maximum(low - margin, 0), low - margin)
    high = np.where(side < 0, np.minimum(high + margin, 0), high + margin)
    inside = np.sum((points < low[:, None, None]) | (points > high[:, None, None]), axis=0) == 0
    values = fit.values(points.reshape(len(own), -1)).reshape(inside.shape)
    if fit.levels is not None and table.groups is not None:
        values -= fit.levels[table.groups[fit.patch.rows[places]], None]
    crossings = np.sum(np.diff(values > 0) & inside[:, 1:] & inside[:, :-1], axis=1)
    return float(np.exp(np.log(np.maximum(crossings, 1)).mean()))


def _dependence(fit: Fit, context: tuple[int, ...]) -> Dependence:
    """Among neighbours along the zero set or in the `context` columns, whichever is stronger."""
    places = fit.inliers[: tests.NEIGHBOUR_ROWS]
    # A column of few levels stays as it is, or its feet would rank ties by their residual.
    is_set = fit.table.is_setting[list(fit.columns), None] & (fit.sharpness > SHARP)
    feet = np.where(is_set, fit.patch.X[:, places], fit.feet[:, places])
    ranks = np.array([np.searchsorted(np.sort(each), each) for each in feet]) * 2 / len(places)
    # Feet that are a little off keep a trace of the noise. Blurring them by as much hides it.
    spaces = [np.random.default_rng(0).normal(ranks, np.exp(-fit.sharpness))]
    if others := [j for j in context if j not in fit.columns]:
        beside = fit.table.ranks[block(others, fit.patch.rows[places])]
        spaces.append(np.vstack([spaces[0], beside]))
    deviations = np.clip(fit.deviations[places], -COVERED, COVERED)
    found = [tests.among_neighbours(deviations, each, len(fit.inliers)) for each in spaces]
    return Dependence(max(each[0] for each in found), min(each[1] for each in found))


def _succession(fit: Fit) -> Succession:
    X = fit.table.head[list(fit.columns)]
    X = X[:, np.append(True, np.diff(X).any(axis=0))]  # A repeated row is no new reading.
    gradient, floor = fit.gradient(X), median(fit.residuals.rounding)
    sigmas = np.sqrt(np.maximum(fit.noise.in_value(X, gradient), floor))
    deviations = fit.values(X) / sigmas
    kept = np.flatnonzero(np.abs(deviations) < WILD)
    if len(kept) < tests.FEWEST_ROWS or fit.levels is not None:
        return Succession(0.0, False)
    X, deviations, pulls = X[:, kept], deviations[kept], gradient[:, kept] / sigmas[kept]

    holds, lag = False, max(len(kept) // (2 * SEARCH_ROWS), 1)
    while not holds and len(kept) // lag >= tests.FEWEST_ROWS * max(fit.n_free, WILD):
        jumps, misses = np.diff(X[:, ::lag]) * pulls[:, lag::lag], np.diff(deviations[::lag])
        # A few rows on which the law is very precise must not speak for all.
        jumps = np.clip(jumps, *np.array([-1, 1]) * quantile(np.abs(jumps).max(axis=0), 0.95))
        is_erratic = np.sum(jumps[:, 1:] * jumps[:, :-1]) < _ERRATIC * np.sum(jumps**2)
        holds, lag = is_erratic and np.sum(jumps**2) > COVERED**2 * (misses @ misses), 2 * lag
    return tests.in_order(deviations)._replace(holds_for_jumps=bool(holds))
