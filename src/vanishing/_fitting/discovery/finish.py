"""Turn a chosen candidate into a `Law`: refit it on the whole sample, round it, and measure it."""

from dataclasses import replace

import numpy as np

from vanishing._fitting.discovery.errors import estimates, side_by_side
from vanishing._fitting.discovery.estimate import (
    COMPUTED,
    NEAR_ROUNDING,
    Fit,
    Problem,
    is_near,
    uncertainty,
)
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.rounding import Coefficients, rounded
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.statement import Statement
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.table import SEARCH_ROWS
from vanishing._fitting.sample import SAMPLE_ROWS
from vanishing._fitting.scatter import tails
from vanishing._model.law import LIMIT, Law, Noise
from vanishing._model.polynomial import Polynomial
from vanishing._monomials import renumbered
from vanishing._typing import Floats, Indices

#: Rounding may add this share to the RMS residual.
_ROUNDING_LOSS = 0.08
#: Computed data are biased, so a sum of squares that comes to 1.00001 is first tried as 1.
_COMPUTED_ATTEMPT = 4.0, 1.5
_FINAL_VALUES = 2**17


def finished(candidate: CandidateLaw, sources: Indices) -> Law:
    """The law of `candidate`. Column j of its table is column ``sources[j]`` of the user's."""
    whole = _on_all_rows(candidate.fit)
    correlation, n_rows = candidate.dependence
    fits = whole.factors or (whole,)
    parts = [Coefficients(f.table, f.form, f.origin, _unbiased(f), uncertainty(f)) for f in fits]
    widths = [_rounding_width(each, n_rows if correlation else np.inf) for each in fits]
    for caution, allowed in _attempts(whole):
        factors = [rounded(p.widened(caution * w))[0] for p, w in zip(parts, widths, strict=True)]
        if caution > 1 and not all(c in (-1, 1) for each in factors for c in each.values()):
            continue
        statement, fit = _as_printed(whole, factors, sources)
        if _merit(fit) > min(_merit(whole), 2 * NEAR_ROUNDING - 2) - allowed:
            break

    redundancy = candidate.dependence.redundancy(len(whole.inliers))
    widening = np.sqrt(max(redundancy, candidate.succession.redundancy))
    blocks = [
        estimates(part.widened(widening), printed, statement.own)
        for part, printed in zip(parts, statement.expression.factors, strict=True)
    ]
    order, kept, noise = np.searchsorted(fit.columns, statement.own), fit.inliers, fit.noise
    return statement.law(
        candidate.verdict,
        fit.residuals.values[kept],
        fit.residuals.gradient[order][:, kept],
        Noise(noise.absolute[order], noise.relative[order], noise.least_slopes[order]),
        LIMIT * tails(fit.deviations[kept]),
        side_by_side(blocks),
    )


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


def _rounding_width(fit: Fit, n_independent: float) -> float:
    """What the errors are multiplied by, since many rows do not average out a flaw of the model."""
    n_rows, size = len(fit.inliers), np.sqrt(np.mean(fit.deviations[fit.inliers] ** 2))
    chance = 1.1 / np.sqrt(min(n_rows, max(n_independent, 100)))
    share = np.hypot(chance, np.exp(-fit.sharpness) / 2)
    if fit.sharpness > COMPUTED + 1:  # Such errors are often smooth.
        share = max(share, 0.2)
    return float(np.sqrt(n_rows) * share * max(size, 0.3))


def _unbiased(fit: Fit) -> Floats:
    """The coefficients, less the bias that makes a noisy circle look too large."""
    if fit.form.degree == 1 or fit.sharpness > COMPUTED:
        return fit.coefficients
    problem, terms = Problem(fit.table, fit.form, fit.patch), fit.form.terms
    variances = fit.noise.in_columns(fit.feet)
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
    return problem.solve(weights / weights.max(), variances, fit.coefficients)


def _as_printed(whole: Fit, factors: list[Polynomial], sources: Indices) -> tuple[Statement, Fit]:
    """The statement of these factors, and how the rows lie about exactly that."""
    table = whole.table
    form = Form.of([*(m for each in factors for m in each), *[()] * (table.groups is not None)])
    form = Form.dense(form.columns, whole.form.degree) if len(factors) > 1 else form
    statement = Statement.of(table, sources, factors, form)
    centred = {renumbered(m, statement.own): c for m, c in statement.expression.centred.items()}
    coefficients = np.array([centred.get(each, 0.0) for each in form.monomials])
    problem = Problem(table, form, table.at(form.columns, whole.patch.rows))
    fit = problem.assessed(coefficients, whole.kept, whole.kept / whole.variance + TINY)
    return statement, fit if len(fit.inliers) else replace(fit, kept=whole.kept)
