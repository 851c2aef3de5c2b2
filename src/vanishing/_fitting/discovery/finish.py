"""Turn a chosen candidate into a `Law`: refit it on the whole sample, round it, and measure it."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vanishing._fitting.discovery.errors import estimates, side_by_side
from vanishing._fitting.discovery.estimate import Fit, Problem, is_near, uncertainty
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.rounding import rounded
from vanishing._fitting.discovery.score import COMPUTED, Candidate
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.table import SEARCH_ROWS
from vanishing._fitting.sample import SAMPLE_ROWS
from vanishing._fitting.scatter import tails
from vanishing._model.law import LIMIT, Expression, Factor, Law, Verdict
from vanishing._model.noise import Noise
from vanishing._model.polynomial import Polynomial, highest_first, tidied, writing_order
from vanishing._typing import Floats, Indices

#: Rounding may add this share to the RMS residual.
_ROUNDING_LOSS = 0.08
#: Computed data are biased, so a sum of squares that comes to 1.00001 is first tried as 1.
_COMPUTED_ATTEMPT = 4.0, 1.5
#: Beyond this sharpness, what changes is the arithmetic and not the law.
_MOST_MERIT = 22
_FINAL_VALUES = 2**17


def finished(candidate: Candidate, sources: Indices) -> Law:
    """The law of `candidate`. Column j of its table is column ``sources[j]`` of the user's."""
    whole = _on_all_rows(candidate.fit)
    correlation, n_rows = candidate.dependence
    parts = [_Part.of(each, n_rows if correlation else np.inf) for each in whole.factors or [whole]]
    for caution, allowed in _attempts(whole):
        factors = [rounded(fit, mean, caution * spread) for fit, mean, spread in parts]
        if caution > 1 and not all(c in (-1, 1) for each in factors for c in each.values()):
            continue
        expression, fit, order = _as_printed(whole, factors, sources)
        if _merit(fit) > min(_merit(whole), _MOST_MERIT) - allowed:
            break

    redundancy = candidate.dependence.redundancy(len(whole.inliers))
    widening = np.sqrt(max(redundancy, candidate.succession.redundancy))
    is_exact, places = candidate.verdict is Verdict.EXACT, np.array(fit.columns)[order]
    blocks = [
        estimates(part.fit, part.mean, widening, printed, places, is_exact=is_exact)
        for part, printed in zip(parts, expression.factors, strict=True)
    ]
    table, own, kept = fit.table, list(fit.columns), fit.inliers
    return Law(
        expression,
        candidate.verdict,
        fit.share,
        Noise(fit.noise.absolute[order], fit.noise.relative[order], fit.noise.least_slopes[order]),
        float(np.sqrt(np.mean(fit.residuals.values[kept] ** 2))),
        np.sqrt(np.mean(fit.residuals.gradient[:, kept] ** 2, axis=1))[order],
        LIMIT * tails(fit.deviations[kept]),
        float(fit.patch.precision.max()),
        table.middle[own][order],
        table.extent[own][order],
        estimates=side_by_side(blocks),
    )


def identity(terms: Polynomial, examples: Floats, precision: float) -> Law:
    """An exact law of a column, or of it and its copy. `examples` are its values."""
    columns = np.array(sorted(set().union(*terms)))
    local = {tuple(np.searchsorted(columns, each).tolist()): terms[each] for each in terms}
    middle, ones = np.median(examples), np.ones(len(columns))
    extent = np.abs(examples - middle).mean() or abs(middle) or 1.0
    scale = 2.0 ** np.floor(np.log2(extent))
    expression = Expression(columns, (Factor.of(local),), scale * ones, 0 * ones)
    slopes = np.array([abs(expression.centred[j,]) for j in range(len(columns))])
    noise, place = Noise(0 * ones, 0 * ones, 0 * ones), np.outer([middle, extent], ones / scale)
    law = Law(expression, Verdict.EXACT, 1.0, noise, 0.0, slopes, LIMIT, precision, *place)
    return replace(law, estimates=np.ones((len(terms), 1)))


def as_recorded(value: float, dtype: np.dtype[np.generic]) -> Fraction | Decimal:
    """The shortest number that `dtype` stores as `value`."""
    with np.errstate(over="ignore"):
        stored = np.array(value).astype(dtype if dtype.kind == "f" else float)
    number = Decimal(str(stored if stored == value else value))
    return Fraction(number) if number == number.to_integral() and abs(number) < 1e15 else number


def _on_all_rows(fit: Fit) -> Fit:
    size = min(SAMPLE_ROWS, max(_FINAL_VALUES // len(fit.form), 4 * SEARCH_ROWS))
    patch = fit.table.patch(fit.columns, size)
    if len(patch.rows) <= len(fit.patch.rows):
        return fit
    found, variance = fit.at(patch.rows)
    problem, kept = Problem(fit.table, fit.form, patch), 1.0 * is_near(found, variance)
    whole = problem.assessed(fit.coefficients, kept, kept / variance + TINY)
    return replace(whole, factors=fit.factors) if fit.factors else problem.improved(whole)


def _attempts(fit: Fit) -> list[tuple[float, float]]:
    """Multiples of the standard errors to round by, each with the sharpness that may be lost."""
    # Each coefficient that is rounded costs a little, so a long law is rounded with more care.
    care = min(10 / max(len(each.form) for each in fit.factors or [fit]), 1)
    attempts = [(care * each, _ROUNDING_LOSS) for each in (1, 0.25, 0.01)]
    return [_COMPUTED_ATTEMPT] * bool(fit.sharpness > COMPUTED) + attempts


def _merit(fit: Fit) -> float:
    return fit.sharpness + fit.share


class _Part(NamedTuple):
    """One factor of a law, with the `mean` and `spread` of its coefficients."""

    fit: Fit
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, fit: Fit, n_independent: float) -> "_Part":
        n_rows, size = len(fit.inliers), np.sqrt(np.mean(fit.deviations[fit.inliers] ** 2))
        # The error as a share of the noise. Many rows do not average out an imperfect model of it.
        chance = 1.1 / np.sqrt(min(n_rows, max(n_independent, 100)))
        share = np.hypot(chance, np.exp(-fit.sharpness) / 2)
        if fit.sharpness > COMPUTED + 1:  # Such errors are often smooth.
            share = max(share, 0.2)
        return cls(fit, _unbiased(fit), uncertainty(fit) * np.sqrt(n_rows) * share * max(size, 0.3))


def _unbiased(fit: Fit) -> Floats:
    """The coefficients, less the bias that makes a noisy circle look too large."""
    if fit.form.degree == 1 or fit.sharpness > COMPUTED:
        return fit.coefficients
    problem, terms = Problem(fit.table, fit.form, fit.patch), fit.form.terms
    variances = fit.noise.in_columns(fit.feet) + 1e-30
    # Noise of variance v adds v/2 times the second derivative to the mean of each term.
    centred, values = fit.patch.X - fit.origin[:, None], problem.values
    for place, column in enumerate(fit.columns):
        if any(each.count(column) > 1 for each in fit.form.monomials):
            step = np.eye(len(centred))[:, [place]] * np.sqrt(variances[place])
            bent = terms.values(centred + step) + terms.values(centred - step) - 2 * values
            problem.values = problem.values - bent / 2
    # Weights that followed the noise would bias it again.
    gradient = terms.gradient(terms.partials(fit.feet - fit.origin[:, None]), fit.coefficients)
    weights = fit.kept / np.maximum(fit.noise.in_value(fit.feet, gradient), fit.residuals.rounding)
    return problem.solve(weights / weights.max(), variances / variances.max(), fit.coefficients)


def _as_printed(
    whole: Fit, factors: list[Polynomial], sources: Indices
) -> tuple[Expression, Fit, Indices]:
    """The expression, how the rows lie about exactly that, and its columns' places in that fit."""
    table, is_conserved = whole.table, whole.levels is not None
    columns = sorted(set().union(*(monomial for each in factors for monomial in each)))
    order = np.argsort(sources[columns])
    place = {columns[k]: number for number, k in enumerate(order)}
    written = []
    for terms in factors:
        local = {tuple(sorted(place[j] for j in each)): terms[each] for each in terms}
        if is_conserved:
            local.pop((), None)
        written.append(Factor.of(tidied(local, highest_first if is_conserved else writing_order)))

    form = Form.of([*factors[0], *[()] * is_conserved])
    form = Form.dense(columns, whole.form.degree) if len(factors) > 1 else form
    parts = sources[columns][order], tuple(written), table.unit[columns][order]
    expression = Expression(*parts, form.origin(table)[order])
    local_terms = (tuple(sorted(place[j] for j in each)) for each in form.monomials)
    coefficients = np.array([expression.centred.get(each, 0.0) for each in local_terms])
    problem = Problem(table, form, table.at(form.columns, whole.patch.rows))
    weights = whole.kept / whole.variance + TINY
    fit = problem.assessed(coefficients, whole.kept, weights)
    return expression, fit if len(fit.inliers) else replace(fit, kept=whole.kept), order
