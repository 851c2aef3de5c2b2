"""What keeps a noisy fit with a good score from being a law, each with the case that needs it.

``benchmarks/vetoes.py`` switches each off in turn. One that changes no result does not belong here.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from vanishing._fitting.discovery import correlations, folds, residuals
from vanishing._fitting.discovery.estimate import COMPUTED, NEAR_ROUNDING
from vanishing._fitting.discovery.smooth import FEWEST_CONSTANTS, has_smooth_rival
from vanishing._fitting.evidence.score import MAX_APPROXIMATE_TERMS, SHARP
from vanishing._fitting.evidence.verdict import PATTERN, is_hollow
from vanishing._model.law import Verdict

if TYPE_CHECKING:
    from vanishing._fitting.discovery.score import CandidateLaw

Veto: TypeAlias = Callable[["CandidateLaw"], bool]

#: A short law is tight if it is this sharp, and `SHARP` beyond any correlation in fewer columns.
TIGHT = np.log(20)
#: Any other firm law is this far beyond those, and beyond the stand-ins for its rows.
LEAD = np.log(2.5)
#: A form that is less far beyond those has columns that it does not need.
NEEDED = LEAD / 2
#: An approximation in two columns is this sharp.
_SHARP_APPROXIMATION = np.log(6.5)
#: All over a cloud, a polynomial's gradient changes by more than this across the noise.
_BLURRED = 0.39
#: A zero set with more sheets than this is no graph of a function.
_CLOSED = 1.5
_ROWS_PER_CONSTANT, _ROWS_OF_A_GRAPH = 4, 60


def folds_through_a_cloud(law: "CandidateLaw") -> bool:
    """A cloud of any kind: a polynomial is small all over it by winding to and fro."""
    return folds.blur(law.fit) > _BLURRED * law.fit.share


def owes_it_to_few_rows(law: "CandidateLaw") -> bool:
    """A heavy-tailed cloud: it looks thin along its rays, or with its far rows set aside."""
    fit = law.fit
    saved = law.saving + fit.share * np.log(law.n_sheets) + 1 - fit.table.share
    return bool(saved < SHARP + residuals.owed_to_tails(fit))


def rests_on_one_column(law: "CandidateLaw") -> bool:
    """A column that is mostly near zero: that relates it to no other."""
    fit = law.fit
    effects = (fit.residuals.gradient * fit.patch.spread) ** 2
    rest = np.log1p(np.maximum(fit.residuals.chance - effects, 0) / fit.variance) @ fit.kept
    return fit.levels is None and bool(rest.min() < SHARP * fit.kept.sum())


def follows_a_drift(law: "CandidateLaw") -> bool:
    """Random walks: they trace a curve, and some polynomial follows any curve for a while."""
    fit = law.fit
    if not law.drifts or law.succession.holds_for_jumps or fit.factors:
        return False
    is_plain = law.n_constants <= len(fit.columns) and fit.sharpness > TIGHT + 1
    if not (is_plain or (law.leaves_noise and not law.dependence.correlation)):
        return True
    # It must stay sharp on a stretch that it was not fitted to, and about as near as it was.
    allowed = max(min(fit.sharpness - SHARP, 1), fit.sharpness - NEAR_ROUNDING)
    return bool(np.log(residuals.miss_elsewhere(fit)) > allowed)


def is_the_edge_of_a_solid(law: "CandidateLaw") -> bool:
    """A ball in nine columns: most rows are near its surface, but all the others are inside."""
    is_blunt = law.fit.sharpness < TIGHT and law.dependence.correlation <= PATTERN
    return is_blunt and not law.is_exact and residuals.is_edge(law.fit)


def runs_between_two_sheets(law: "CandidateLaw") -> bool:
    """Two circles that are close together: one between them misses every row alike."""
    return not law.leaves_noise and is_hollow(law.fit.deviations)


def is_a_loose_approximation(law: "CandidateLaw") -> bool:
    """Most published tables: among many related columns some approximation can always be found."""
    fit = law.fit
    if law.verdict is not Verdict.APPROXIMATE:
        return False
    is_short = bool(fit.factors) or len(law.form) <= MAX_APPROXIMATE_TERMS
    if not is_short or law.margin < NEEDED or (stands_in_for_a_power(law) and not law.is_short):
        return True
    if law.form.degree == 1 and law.leaves_noise:
        return False
    choices = len(law.context) / 2 * (1 if fit.factors else max(law.form.degree / 2, 1) ** 2)
    return bool(fit.sharpness < _SHARP_APPROXIMATION + np.log(choices) / 4)


def is_a_correlation(law: "CandidateLaw") -> bool:
    """Batting figures, or prices in successive years: related columns keep near many surfaces."""
    fit, n_rows = law.fit, law.dependence.n_effective
    if fit.levels is not None:
        return False
    # Its terms were chosen on these rows, so each row pays its share of their cost.
    price = law.cost(n_rows) / n_rows * (law.is_alone or law.form.degree == 1)
    if law.is_short and min(fit.sharpness - TIGHT, law.margin - SHARP) > 2 * price:
        return False
    if law.form.degree == 1 or law.margin < LEAD + price:
        return True
    return min(correlations.lead_over_stand_ins(fit), TIGHT) < LEAD + price


def has_too_few_rows(law: "CandidateLaw") -> bool:
    """Fifteen heights and weights: with a few constants, many curves pass through few rows."""
    is_graph = law.form.degree > 1 and law.n_sheets <= _CLOSED
    n_rows = len(law.fit.inliers)
    is_few = n_rows < law.n_constants * _ROWS_PER_CONSTANT or (
        is_graph and n_rows < _ROWS_OF_A_GRAPH
    )
    return is_few and law.n_constants > 1 and law.fit.sharpness < NEAR_ROUNDING


def stands_in_for_a_power(law: "CandidateLaw") -> bool:
    """A potential temperature: a long polynomial follows a monotone function to the last digit."""
    slopes = law.fit.residuals.gradient[:, law.fit.inliers]
    is_monotone = ((slopes > 0).all(axis=1) | (slopes < 0).all(axis=1)).all()
    is_nearly_flat = law.fit.sharpness - law.margin > TIGHT
    is_plain = law.is_short and law.n_constants <= FEWEST_CONSTANTS
    if is_plain or law.form.degree == 1 or law.form.is_round or law.fit.factors:
        return False
    return is_nearly_flat or bool(is_monotone and law.is_alone)


def stands_in_for_a_wave(law: "CandidateLaw") -> bool:
    """A sine or an exponential: it fits as well as the polynomial, with no more constants."""
    fit = law.fit
    is_surface = law.is_alone and not fit.factors and fit.sharpness < NEAR_ROUNDING + COMPUTED
    is_closed = law.form.is_round and law.n_sheets > _CLOSED
    return is_surface and not is_closed and has_smooth_rival(fit, law.n_constants)


#: The search builds on no fit that one of these turns down.
OF_SHARPNESS: list[Veto] = [owes_it_to_few_rows, folds_through_a_cloud, rests_on_one_column]
#: These make a law approximate, and count when two forms are compared.
OF_FORM: list[Veto] = [stands_in_for_a_power, stands_in_for_a_wave]
#: These make it approximate too.
OF_FIRMNESS: list[Veto] = [has_too_few_rows, is_a_correlation]
#: These keep it from being reported.
OF_REPORTING: list[Veto] = [
    follows_a_drift,
    is_the_edge_of_a_solid,
    runs_between_two_sheets,
    is_a_loose_approximation,
]
