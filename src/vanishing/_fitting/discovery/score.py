"""A fit as a candidate for a law: what it saves by `evidence.score`, and what it leaves over.

With a law, a row is placed along the zero set, and across it only to within the noise. If the zero
set has several sheets, the row also pays for saying which it lies on.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery import correlations, folds, residuals, vetoes
from vanishing._fitting.discovery.estimate import COMPUTED, NEAR_ROUNDING, SLACK, Fit
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence import score
from vanishing._fitting.evidence.noise import TINY, Misfit
from vanishing._fitting.evidence.score import SHARP, constant_cost, discerning_rows
from vanishing._fitting.evidence.verdict import Dependence, Succession, is_rounding, judged
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: Coefficients whose sizes differ by less than this share, over the number of terms, are equal.
_EQUAL = 0.02
#: A stretch of residuals that are alike looks like this many independent rows.
_ROWS_PER_STRETCH = 3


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

    def cost(self, n_rows: float = score.MOST_ROWS) -> float:
        """The nats that state the law, with constants as precise as this many rows make them."""
        return self.form_cost + (self.fit.n_free + self.n_constants) / 2 * constant_cost(n_rows)

    @cached_property
    def n_sheets(self) -> float:
        return 1.0 if self.form.degree == 1 else folds.count_sheets(self.fit)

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
        return self.fit.sharpness - correlations.sharpness_in_fewer_columns(self.fit)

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
        return residuals.dependence(self.fit, self.context)

    @cached_property
    def succession(self) -> Succession:
        return residuals.succession(self.fit)

    @property
    def drifts(self) -> bool:
        table = self.fit.table
        return table.is_serial[list(self.fit.columns)].sum() > 1 and table.groups is None

    @cached_property
    def is_exact(self) -> bool:
        fit = self.fit
        # A column of a few even steps was set or counted, and not rounded.
        step = fit.patch.step * ~fit.table.is_setting[list(fit.columns), None]
        return self._is_arithmetic or is_rounding(fit.residuals, step, fit.variance, fit.inliers)

    @cached_property
    def leaves_noise(self) -> bool:
        fit = self.fit
        if fit.sharpness > COMPUTED and self.n_constants <= 1:
            return True
        found = judged(fit.deviations, self.dependence, self.succession, is_rounding=self.is_exact)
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
        if longer.n_constants > shorter.n_constants + 2 and shorter.fit.share >= score.SHARE:
            # Bending to pass through the few rows that break a law makes no better law.
            gains *= shorter.fit.keeps(rows)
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
