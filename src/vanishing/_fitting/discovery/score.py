"""The one score: the description length that a law saves, in nats.

Without a law, each column's value is stated to within its local spread. With one, a row is placed
along the zero set, and across it only to within the noise. So a row saves the log of that ratio,
less the log of the number of sheets that it might lie on, and a wild row pays for being named. The
law itself costs its terms and its constants.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.discovery import folds, residuals
from vanishing._fitting.discovery.estimate import Fit
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.smooth import has_smooth_rival
from vanishing._fitting.evidence.noise import TINY, Residuals
from vanishing._fitting.evidence.score import (
    APPROXIMATING_ROWS,
    MAX_APPROXIMATE_TERMS,
    MOST_ROWS,
    PRICE_OF_APPROXIMATING,
    constant_cost,
    discerning_rows,
    savings,
)
from vanishing._fitting.evidence.verdict import (
    PATTERN,
    Dependence,
    Succession,
    is_hollow,
    is_rounding,
    judged,
)
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: A law pins its rows down this many times better than chance. Less is a mere correlation.
SHARP = np.log(4.5)
#: The least that a law saves on an average row. Folding through a cloud saves nothing.
_LEAST_SAVING = 0.55
#: The nats that a law must save in all, beyond its cost.
_LEAST_EVIDENCE = 4
#: The most `blur` at a low saving and at a high one. More is a polynomial folding through a cloud.
_BLURRED = 0.3, 0.39
#: An approximation must be this sharp.
_SHARP_APPROXIMATION = np.log(6.5)
#: Errors this far below the spread come from a computation, and need not look like noise.
COMPUTED = np.log(3000)
#: Past this sharpness, more terms would only be fitting the errors of some computation.
NEAR_ROUNDING = 1.5 * COMPUTED
#: The sharpness that a law may lose on a stretch of a log, when it is fitted without that stretch.
_ELSEWHERE = np.log(3)
#: No approximation that the search can reach is this sharp. Only arithmetic errs so little.
_ARITHMETIC = 2 * NEAR_ROUNDING
#: A stretch of residuals that are alike looks like this many independent rows.
_ROWS_PER_STRETCH = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fit, with the evidence for it."""

    fit: Fit
    #: The columns that depend on its own.
    context: tuple[int, ...]
    #: False for one of several laws of a shape. On a curve, any column is a function of another.
    is_alone: bool = True

    @property
    def form(self) -> Form:
        return self.fit.form

    @cached_property
    def n_constants(self) -> int:
        """The numbers to be stated. Coefficients of one size, as in a sum, count as one."""
        fit, form = self.fit, self.form
        if fit.factors:
            return fit.n_free
        units = np.log(fit.table.unit)
        sizes = np.log(np.abs(form.about_zero(fit.origin) @ fit.coefficients) + TINY)
        sizes = np.sort(sizes - [units[list(each)].sum() for each in form.monomials])
        tolerance = np.clip(np.exp(-fit.sharpness), 1e-6, 0.02 / len(form))
        return min(int(np.sum(np.diff(sizes) > tolerance)), form.n_free)

    @cached_property
    def form_cost(self) -> float:
        """The nats that state the terms."""
        fit = self.fit
        cost = sum(each.form.cost(fit.table) for each in fit.factors or [fit])
        if fit.form.is_round:
            # A sphere is cheap only if it is of the size of the rows. A far centre takes digits.
            extent = fit.table.extent[list(fit.columns)]
            bend = np.abs(fit.coefficients[-1]) * extent[-1] ** 2
            slope = np.sqrt(np.mean(extent**2 @ fit.residuals.gradient**2))
            cost += len(extent) * max(np.log(slope / (bend + TINY) / 20), 0)
        return cost

    def cost(self, n_rows: float = MOST_ROWS) -> float:
        """The nats that state the law, with constants as precise as this many rows make them."""
        return self.form_cost + (self.fit.n_free + self.n_constants) / 2 * constant_cost(n_rows)

    @cached_property
    def n_sheets(self) -> float:
        return 1.0 if self.form.degree == 1 else folds.count_sheets(self.fit)

    def savings(self, found: Residuals, variance: Floats) -> Floats:
        """What each of some rows saves."""
        return savings(found.likelihood(variance) / self.n_sheets, self.fit.share)

    @cached_property
    def saving(self) -> float:
        """What an average row saves."""
        return float(self.savings(self.fit.residuals, self.fit.variance).mean())

    @cached_property
    def dependence(self) -> Dependence:
        if self.fit.sharpness > _ARITHMETIC:
            return Dependence(0.0, len(self.fit.inliers))
        return residuals.dependence(self.fit, self.context)

    @cached_property
    def is_exact(self) -> bool:
        fit = self.fit
        parts = fit.residuals, fit.patch.step, fit.variance, fit.inliers
        return fit.sharpness > _ARITHMETIC or is_rounding(*parts)

    @cached_property
    def succession(self) -> Succession:
        return residuals.succession(self.fit)

    @cached_property
    def is_sharp(self) -> bool:
        """Whether enough rows lie near enough to it, in a way that no cloud does."""
        fit, table = self.fit, self.fit.table
        holds = fit.share >= table.share - 0.1 and len(fit.inliers) > fit.n_free + 1
        if not (holds and fit.sharpness >= SHARP and self.saving >= _LEAST_SAVING):
            return False
        # Setting rows aside sharpens any cloud, and so do the far rows of a heavy-tailed one.
        least = SHARP - 0.75 * (1 - table.share) + 1.5 * residuals.owed_to_tails(fit)
        if self.saving + fit.share * np.log(self.n_sheets) < least:
            return False
        most = np.interp(self.saving, [2 * _LEAST_SAVING, SHARP], _BLURRED) * fit.share
        return bool(folds.blur(fit) <= most) and residuals.ties_columns(fit, SHARP / 2)

    @cached_property
    def leaves_noise(self) -> bool:
        fit = self.fit
        if fit.sharpness > COMPUTED and self.n_constants <= 1:
            return True
        found = judged(fit.deviations, self.dependence, self.succession, is_rounding=self.is_exact)
        return found is not Verdict.APPROXIMATE

    @cached_property
    def verdict(self) -> Verdict:
        fit = self.fit
        is_surface = self.is_alone and not fit.factors and fit.sharpness < _ARITHMETIC
        if not self.leaves_noise or (is_surface and has_smooth_rival(fit, self.n_constants)):
            return Verdict.APPROXIMATE
        return Verdict.EXACT if self.is_exact else Verdict.WITHIN_NOISE

    @cached_property
    def is_law(self) -> bool:
        """Whether it is sharp, saves more than it costs, and holds beyond the rows that set it."""
        if not (self.is_sharp and self._pays() and self._outlasts_drift()):
            return False
        fit = self.fit
        if fit.sharpness - self.flattery < SHARP - 0.25:
            return False
        is_blunt = fit.sharpness < 2 * SHARP and self.dependence.correlation <= PATTERN
        if is_blunt and residuals.is_edge(fit) and not self.is_exact:
            return False
        if self.verdict is not Verdict.APPROXIMATE:
            return True
        if not self.leaves_noise and is_hollow(fit.deviations):
            return False
        # Among many related columns, or at a high degree, some approximation can always be found.
        least = _SHARP_APPROXIMATION + np.log(len(self.context) / 2) / 5
        if fit.factors:
            return bool(fit.sharpness >= least)
        least += np.log(max(self.form.degree / 2, 1)) / 2
        return len(self.form) <= MAX_APPROXIMATE_TERMS and bool(fit.sharpness >= least)

    @property
    def _drifts(self) -> bool:
        table = self.fit.table
        return table.is_serial[list(self.fit.columns)].sum() > 1 and table.groups is None

    def _pays(self) -> bool:
        correlation, n_rows = self.dependence
        if correlation > PATTERN and not (self._drifts and self.succession.holds_for_jumps):
            n_rows /= _ROWS_PER_STRETCH
        # Any k rows can be met by k constants, so those rows save nothing.
        n_free = self.fit.n_free
        saved = (n_rows - n_free) * (self.saving - self.flattery)
        return saved > self.form_cost + n_free + _LEAST_EVIDENCE

    @property
    def flattery(self) -> float:
        """How much sharper the best of its polynomials looks on a cloud's rows than it is.

        That is the lower edge of the Marchenko-Pastur law, less what the noise allows for already.
        """
        if np.mean(self.fit.deviations[self.fit.inliers] ** 2) < 1e-6:
            return 0.0  # Its sharpness is that of the recorded digits, and it has some to spare.
        ratio = self.fit.n_free / len(self.fit.inliers)
        return float(np.log1p(-ratio) / 2 - np.log1p(-np.sqrt(ratio)))

    def _outlasts_drift(self) -> bool:
        """Columns that drift trace a curve, and some polynomial follows any curve for a while."""
        fit = self.fit
        if not self._drifts or self.succession.holds_for_jumps:
            return True
        is_plain = fit.n_free <= 3 and fit.sharpness > 2 * SHARP + 1
        is_computed = fit.sharpness > COMPUTED and self.n_constants <= 1
        if not (is_plain or is_computed or (self.leaves_noise and not self.dependence.correlation)):
            return False
        # It must stay sharp on a stretch that it was not fitted to, and about as near as it was.
        spare = fit.sharpness - SHARP
        allowed = max(min(spare, _ELSEWHERE), fit.sharpness - NEAR_ROUNDING)
        return bool(fit.factors) or np.log(residuals.miss_elsewhere(fit)) < allowed

    def advantage(self, rival: "Candidate") -> float:
        """The nats by which this describes the rows that both cover more briefly than `rival`."""
        longer, shorter = sorted([self, rival], key=Candidate.cost, reverse=True)
        rows = longer.fit.patch.rows
        gains = self.savings(*self.fit.at(rows)) - rival.savings(*rival.fit.at(rows))
        if longer.n_constants >= shorter.n_constants + 3 and shorter.fit.share >= 0.8:
            # Bending to pass through the few rows that break a law makes no better law.
            gains *= shorter.fit.keeps(rows)
        if np.isnan(gains).all():
            return 0.0
        gain = float(np.nanmean(gains))
        gain += _bending(rival.form, self.form) - _bending(self.form, rival.form)
        n_rows, sign = discerning_rows(len(rows)), 1 if longer is self else -1
        if sign * gain * len(rows) < longer.form_cost - shorter.form_cost > 0:
            # The longer one loses however its rows are counted.
            return n_rows * gain - (self.cost(n_rows) - rival.cost(n_rows))
        # What the longer one leaves over is the noise against which its gain is judged.
        n_rows = longer.dependence.n_effective
        if longer.verdict is Verdict.APPROXIMATE or shorter.fit.sharpness > NEAR_ROUNDING:
            n_rows = np.clip(n_rows, *APPROXIMATING_ROWS)
            gain -= PRICE_OF_APPROXIMATING * (self.n_constants - rival.n_constants)
        elif shorter.leaves_noise:
            n_rows = discerning_rows(n_rows)
        return n_rows * gain - (self.cost(n_rows) - rival.cost(n_rows))


def _bending(form: Form, rival: Form) -> float:
    """What a form must save on every row for a higher degree than its rival's, unless it is short.

    Real errors are partly smooth, so bending a little more always gains a little.
    """
    is_short = len(form) < len(rival) and len(form) <= min(max(len(rival) / 2, rival.degree + 1), 4)
    return (
        0.0 if is_short or len(form) == 2 else max(float(np.log(form.degree / rival.degree)), 0) / 2
    )
