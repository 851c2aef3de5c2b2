"""What keeps a noisy fit with a good score from being a law, each with the case that needs it.

``benchmarks/vetoes.py`` switches each off in turn. One that changes no result does not belong here.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from vanishing._fitting.discovery.estimate import COMPUTED, NEAR_ROUNDING, Fit, Problem
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import TINY, median, quantile
from vanishing._fitting.evidence.score import MAX_APPROXIMATE_TERMS, MOST_ROWS, SHARE, SHARP
from vanishing._fitting.evidence.table import Patch, block
from vanishing._fitting.evidence.verdict import PATTERN, is_hollow, is_skewed
from vanishing._linalg import triangular_factor
from vanishing._model.law import Verdict
from vanishing._monomials import n_monomials
from vanishing._typing import Array, Floats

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
#: All over a cloud of any size, a polynomial's gradient changes by more than this across the noise.
_BLURRED, _BLURRED_ROWS = 0.39, 200
#: A zero set with more sheets than this is no graph of a function.
_CLOSED = 1.5
#: The share of a graph's rows that may lie where its fitted surface folds over.
_FOLDED = 0.02
#: A polynomial nearly fits if it comes within this share of the spread.
_NEARLY = 0.018
#: Only degrees with up to this many terms are tried for that.
_MOST_TERMS = 125
#: A law this sharp is firm even if its noise is skewed, as a delay is.
_VERY_TIGHT = np.log(200)
_ROWS_PER_CONSTANT, _ROWS_OF_A_GRAPH = 4, 60
#: Fewer constants than this bend too little to pass for a curve that they are not.
_FEWEST_CONSTANTS = 3
#: Under more noise than this leaves, any gentle curve has rivals, and they say nothing.
_PRECISE = np.log(18)
#: The chi-square by which a rival may fall short by chance.
_CHANCE = 8.0
_STRETCHES, _FOLDS, _REFINEMENTS, _MAX_RIVAL_COLUMNS = 3, 4, 16, 4


def folds_through_a_cloud(law: "CandidateLaw") -> bool:
    """A cloud of any kind: a polynomial is small all over it by winding to and fro."""
    fit, places = law.fit, law.fit.inliers[:_BLURRED_ROWS]
    if law.form.degree == 1:
        return False
    X, gradient = fit.patch.X[:, places], fit.residuals.gradient[:, places]
    signs = np.random.default_rng(0).choice([-1, 1], X.shape)
    # Whole numbers that keep a law exactly are not blurred by their steps.
    variance = fit.variance[places] * min(2 * np.mean(fit.deviations[places] ** 2), 1)

    def blur(spread: Floats, noise: Floats | None = None) -> float:
        """The median sees the core of a heavy-tailed cloud, and the RMS its tails."""
        slopes = np.sum((gradient * spread) ** 2, axis=0) + TINY
        if noise is None:
            noise = spread * np.sqrt(np.minimum(variance / slopes, 1))
        change = fit.gradient(X + signs * noise) - gradient
        shares = np.minimum(np.sum((change * spread) ** 2, axis=0) / slopes, 1)
        return float(np.sqrt(max(median(shares), shares.mean() / 1.5)))

    # The noise may follow the local spreads or be even, and a fold shows either way. The fitted
    # noise is asked too: it can grow in one column until it reaches a second sheet.
    local, even = fit.patch.spread[:, places], fit.table.extent[list(fit.columns), None]
    fitted = blur(local, np.sqrt(fit.noise.in_columns(X))) / 2
    return max(min(blur(local), blur(even)), fitted) > _BLURRED * fit.share


def owes_it_to_few_rows(law: "CandidateLaw") -> bool:
    """A heavy-tailed cloud: far out it is a few rays, and some plane or cone runs through most."""
    fit = law.fit
    X, by_row = fit.patch.X[:, fit.inliers], fit.residuals.sharpness(fit.variance)[fit.inliers]
    sizes = np.abs(X - median(X)[:, None]) + TINY
    # The first ratio is 1.6 for normal columns. Along a curve the sharpness varies by up to 0.6.
    in_columns = np.log(np.min(quantile(sizes, 0.98) / quantile(sizes, 0.85)) / 1.8)
    in_law = quantile(by_row, 0.9) - median(by_row) - 0.6
    saved = law.saving + fit.share * np.log(law.n_sheets) + 1 - fit.table.share
    return bool(saved < SHARP + np.clip(1.5 * min(in_law, 3 * in_columns), 0, 2))


def follows_a_drift(law: "CandidateLaw") -> bool:
    """Random walks: they trace a curve, and some polynomial follows any curve for a while."""
    fit = law.fit
    if not law.drifts or law.succession.holds_for_jumps or fit.factors:
        return False
    is_plain = law.n_constants <= len(fit.columns) and fit.sharpness > TIGHT + 1
    if not (is_plain or (law.leaves_noise and not law.dependence.correlation)):
        return True
    # It must stay sharp on a stretch that it was not fitted to, and about as near as it was.
    patch, variance = fit.patch.at(fit.inliers), fit.variance[fit.inliers]
    ranks = fit.table.ranks[block(fit.columns, patch.rows)]
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    along = np.linalg.eigh(ranks @ ranks.T)[1][:, -1] @ ranks
    stretches = along.argsort().argsort() * _STRETCHES // len(along)
    weights, noise = variance.min() / variance, fit.noise.in_columns(patch.X)
    misses = _held_out(fit, patch, stretches, weights, noise, 1.0)
    misses *= np.sum(fit.gradient(patch.X) ** 2, axis=0) / variance
    allowed = max(min(fit.sharpness - SHARP, 1), fit.sharpness - NEAR_ROUNDING)
    worst = max(float(quantile(misses[stretches == k], SHARE**2)) for k in {*stretches})
    return bool(np.log(worst) / 2 > allowed)


def _held_out(
    fit: Fit, patch: Patch, folds: Array, weights: Floats, noise: Floats, unit: Floats | float
) -> Floats:
    """Each row's squared distance from a fit of the same form to the other folds."""
    problem, misses = Problem(fit.table, fit.form, patch), np.zeros(len(weights))
    for fold in range(folds.max() + 1):
        coefficients = problem.solve(weights * (folds != fold), noise)
        gradient = fit.form.terms.gradient(problem.partials, coefficients) * unit
        squares = (coefficients @ problem.values) ** 2 / (np.sum(gradient**2, axis=0) + TINY)
        misses = np.where(folds == fold, squares, misses)
    return misses


def is_the_edge_of_a_solid(law: "CandidateLaw") -> bool:
    """A ball in nine columns: most rows are near its surface, but all the others are inside."""
    fit = law.fit
    if fit.sharpness >= TIGHT or law.dependence.correlation > PATTERN or law.is_exact:
        return False
    # Wild rows are apart from the others, and a solid's are not.
    trails_off = np.mean(np.abs(fit.deviations) > 8) < 0.3 * (1 - fit.share)
    return bool(trails_off and is_skewed(fit.deviations))


def misses_to_one_side(law: "CandidateLaw") -> bool:
    """A day's closing price and its lowest: they are close, but their gap is a quantity itself."""
    is_loose = law.fit.sharpness < _VERY_TIGHT and not law.is_exact
    return is_loose and is_skewed(law.fit.deviations[law.fit.inliers])


def fails_where_a_column_varies(law: "CandidateLaw") -> bool:
    """a = b unless a flag is set: a term in the flag takes in a few of the other rows by chance."""
    fit = law.fit
    is_unusual = median(fit.patch.X)[:, None] != fit.patch.X
    return bool(np.any(2 * is_unusual @ fit.kept < fit.share * is_unusual.sum(axis=1)))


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
    sharpness = fit.sharpness
    if law.form.degree == 1:
        # Among columns that span decades, even a loose ratio is sharp by their local spreads.
        slopes = np.linalg.norm(fit.residuals.gradient[:, fit.inliers], axis=1)
        spread = np.linalg.norm(slopes * fit.table.extent[list(fit.columns)])
        misses = np.linalg.norm(fit.residuals.values[fit.inliers])
        sharpness = min(sharpness, np.log(spread / misses))
    if law.is_short and min(sharpness - TIGHT, law.margin - SHARP) > 2 * price:
        return False
    if law.form.degree == 1 or law.margin < LEAD + price:
        return True
    return min(_lead_over_stand_ins(fit), TIGHT) < LEAD + price


def _lead_over_stand_ins(fit: Fit) -> float:
    """The log of how many times nearer its terms come to held-out rows than to stand-ins for them.

    Those have the same values in each column and the same rank correlations, and nothing else in
    common with the rows: they are drawn from a Gaussian copula.
    """

    def miss(patch: Patch) -> float:
        chance = np.sum((fit.gradient(patch.X) * patch.spread) ** 2, axis=0) + TINY
        folds = np.arange(len(chance)) % _FOLDS
        weights, spread = 1 / (chance + median(chance)), patch.spread
        return float(median(_held_out(fit, patch, folds, weights, spread**2, spread))) + TINY

    real, rng = fit.patch.at(fit.inliers[:MOST_ROWS]), np.random.default_rng(0)
    order = np.argsort(real.X)
    scores = np.sort(rng.normal(size=real.X.shape)).mean(axis=0)[np.argsort(order)]
    drawn = triangular_factor(scores.T).T @ rng.normal(size=scores.shape)
    places = np.take_along_axis(order, np.argsort(np.argsort(drawn)), axis=1)
    X, spread = (np.take_along_axis(each, places, axis=1) for each in (real.X, real.spread))
    return float(np.log(miss(real._replace(X=X, spread=spread)) / miss(real)) / 2)


def has_too_few_rows(law: "CandidateLaw") -> bool:
    """Fifteen heights and weights: with a few constants, many curves pass through few rows."""
    is_graph = law.form.degree > 1 and law.n_sheets <= _CLOSED
    n_rows = len(law.fit.inliers)
    is_few = n_rows < max(law.n_constants * _ROWS_PER_CONSTANT, is_graph * _ROWS_OF_A_GRAPH)
    is_beyond_doubt = law.fit.sharpness >= NEAR_ROUNDING and law.is_exact
    return is_few and law.n_constants > 1 and not is_beyond_doubt


def stands_in_for_a_power(law: "CandidateLaw") -> bool:
    """A potential temperature: a long polynomial follows a monotone function to the last digit."""
    slopes = law.fit.residuals.gradient[:, law.fit.inliers]
    is_monotone = ((slopes > 0).all(axis=1) | (slopes < 0).all(axis=1)).all()
    is_nearly_flat = law.fit.sharpness - law.margin > TIGHT
    is_plain = law.is_short and law.n_constants <= _FEWEST_CONSTANTS
    if is_plain or law.form.degree == 1 or law.form.is_round or law.fit.factors:
        return False
    return is_nearly_flat or bool(is_monotone and law.is_alone)


def stands_in_for_a_response(law: "CandidateLaw") -> bool:
    """y = b*sin(a), or a loan's instalment: a ratio of polynomials follows any smooth function.

    Such a surface has one sheet over its inputs. Quadrics are spared, as scans of pipes and domes.
    """
    fit = law.fit
    if not (law.is_alone and len(fit.columns) > 2 and law.form.degree > 2 and _is_pliable(law)):
        return False
    rising = np.mean(fit.residuals.gradient[:, fit.inliers] > 0, axis=1)
    return bool(np.minimum(rising, 1 - rising).min() <= _FOLDED)


def continues_a_series(law: "CandidateLaw") -> bool:
    """A helix: each degree comes nearer than the last, until one is lost in the noise."""
    fit, lower = law.fit, range(1, law.form.degree)
    if not _is_pliable(law):
        return False
    degree = max((d for d in lower if n_monomials(len(fit.columns), d) <= _MOST_TERMS), default=1)
    patch = fit.patch.at(fit.inliers[:MOST_ROWS])
    problem = Problem(fit.table, Form.dense(fit.columns, degree), patch)
    best = problem.solve(np.ones(len(patch.rows)), patch.spread**2)
    chance = problem.form.terms.gradient(problem.partials, best) * patch.spread
    return bool(np.linalg.norm(best @ problem.values) < _NEARLY * np.linalg.norm(chance))


def _is_pliable(law: "CandidateLaw") -> bool:
    """Whether it has constants enough to bend to the rows, and no column to give as a formula."""
    fit, form = law.fit, law.form
    if form.degree == 1 or form.is_round or fit.factors or fit.sharpness > NEAR_ROUNDING:
        return False
    uses = ([each for each in form.monomials if j in each] for j in fit.columns)
    is_solvable = any(len(own) == 1 and (law.is_short or len(own[0]) == 1) for own in uses)
    return not is_solvable and form.n_free >= _FEWEST_CONSTANTS and law.n_constants > 1


def stands_in_for_a_wave(law: "CandidateLaw") -> bool:
    """A sine or an exponential: it fits as well as the polynomial, with no more constants."""
    fit = law.fit
    is_surface = law.is_alone and not fit.factors and fit.sharpness < NEAR_ROUNDING + COMPUTED
    is_closed = law.form.is_round and law.n_sheets > _CLOSED
    can_bend = law.form.degree > 1 and law.n_constants >= _FEWEST_CONSTANTS
    is_testable = fit.sharpness >= _PRECISE and len(fit.columns) <= _MAX_RIVAL_COLUMNS
    if is_closed or not (is_surface and can_bend and is_testable):
        return False
    limit = np.sum(fit.deviations[fit.inliers[:MOST_ROWS]] ** 2) + _CHANCE
    measured = np.flatnonzero(~fit.table.is_setting[list(fit.columns)]).tolist()
    return any(each <= limit for j in measured for each in _rivals(fit, j, law.n_constants))


def _rivals(fit: Fit, place: int, n_constants: int) -> Iterator[float]:
    """The chi-square of each other kind of function for the column in this `place`."""
    rows, column = fit.inliers[:MOST_ROWS], fit.columns[place]
    y, X = fit.patch.X[place, rows], np.delete(fit.patch.X[:, rows], place, axis=0)
    weights = np.abs(fit.residuals.gradient[place, rows]) / np.sqrt(fit.variance[rows])
    logs = np.array([np.log(np.abs(x)) if x.min() * x.max() > 0 else x for x in X])
    inputs = [2 * (Z.T - Z.min(axis=1)) / (np.ptp(Z, axis=1) + TINY) - 1 for Z in (X, logs)]
    # If the law is a polynomial for y, that is no rival.
    is_explicit = all(each == (column,) for each in fit.form.monomials if column in each)
    degree = max(d for d in range(n_constants) if n_monomials(len(X), d) <= n_constants) or 1
    series = [Form.dense(range(len(X)), degree).terms.values(Z.T).T for Z in inputs]
    for terms in series[is_explicit : 1 + bool((logs != X).any())]:
        yield float(_misfit(y, terms, weights))
    for terms in series if y.min() * y.max() > 0 else ():
        yield float(_misfit(np.log(np.abs(y)), terms, weights * np.abs(y)))
    if len(X) == 1:
        yield _best_rate(y, inputs[0].T, weights, np.linspace(-8, 8, 24), [np.exp])
        # A slow wave is a parabola, and with its four constants no rival to one.
        if n_constants > _FEWEST_CONSTANTS or not is_explicit:
            yield _best_rate(y, inputs[0].T, weights, np.linspace(0.6, 12, 24), [np.sin, np.cos])


def _misfit(y: Floats, terms: Floats, weights: Floats) -> Floats:
    """The chi-square of a regression on the columns of `terms`, which may be a stack."""
    spans = np.linalg.qr(terms * weights[:, None])[0]
    return np.sum((y * weights - (spans @ (y * weights @ spans)[..., None])[..., 0]) ** 2, axis=-1)


def _best_rate(
    y: Floats, x: Floats, weights: Floats, rates: Floats, waves: list[np.ufunc]
) -> float:
    """The least chi-square of a constant plus multiples of ``wave(rate * x)``."""
    for count in range(_REFINEMENTS):
        terms = [np.ones((len(rates), len(y))), *(wave(rates[:, None] * x) for wave in waves)]
        best = int(np.argmin(misfits := _misfit(y, np.stack(terms, axis=2), weights)))
        if count and misfits.max() < 1.5 * misfits[best]:
            break
        rates = np.linspace(rates[max(best - 1, 0)], rates[min(best + 1, len(rates) - 1)], 9)
    return float(misfits[best])


#: The search builds on no fit that one of these turns down.
OF_SHARPNESS: list[Veto] = [owes_it_to_few_rows, folds_through_a_cloud]
#: These make a law approximate, and count when two forms are compared.
OF_FORM: list[Veto] = [
    stands_in_for_a_power,
    stands_in_for_a_response,
    continues_a_series,
    stands_in_for_a_wave,
]
#: These make it approximate too.
OF_FIRMNESS: list[Veto] = [has_too_few_rows, misses_to_one_side, is_a_correlation]
#: These keep it from being reported.
OF_REPORTING: list[Veto] = [
    follows_a_drift,
    is_the_edge_of_a_solid,
    fails_where_a_column_varies,
    runs_between_two_sheets,
    is_a_loose_approximation,
]
