"""Turn a candidate, an identity or a constant column into the `Law` that is printed and saved.

Column j of a table is column ``sources[j]`` of the user's.
"""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from vanishing._fitting.discovery.certificate import Identity
from vanishing._fitting.discovery.estimate import COMPUTED, NEAR_ROUNDING, Fit, Problem, uncertainty
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.rounding import Coefficients, estimates, rounded
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import SEARCH_ROWS, ScaledTable, block
from vanishing._fitting.sample import SAMPLE_ROWS
from vanishing._fitting.scatter import tails
from vanishing._linalg import EPS
from vanishing._model.law import LIMIT, Expression, Factor, Law, Noise, Verdict
from vanishing._model.polynomial import Polynomial, highest_first, tidied, writing_order
from vanishing._monomials import columns_of, renumbered
from vanishing._typing import Floats, Indices

#: Rounding may add this share to the RMS residual.
_ROUNDING_LOSS = 0.08
#: Computed data are biased, so a sum of squares that comes to 1.00001 is first tried as 1.
_COMPUTED_ATTEMPT = 4.0, 1.5
_FINAL_VALUES = 2**17


def finished(candidate: CandidateLaw, sources: Indices) -> Law:
    """Refit it on the whole sample, round it, and measure it."""
    whole = _on_all_rows(candidate.fit)
    correlation, n_rows = candidate.dependence
    fits = whole.factors or (whole,)
    parts = [Coefficients(f.table, f.form, f.origin, _unbiased(f), uncertainty(f)) for f in fits]
    widths = [_rounding_width(each, n_rows if correlation else np.inf) for each in fits]
    # Each coefficient that is rounded costs a little, so a long law is rounded with more care.
    care = min(10 / max(len(each.form) for each in fits), 1)
    attempts = [(care * each, _ROUNDING_LOSS) for each in (1, 0.25, 0.01)]
    for caution, allowed in [_COMPUTED_ATTEMPT] * bool(whole.sharpness > COMPUTED) + attempts:
        factors = [rounded(p.widened(caution * w))[0] for p, w in zip(parts, widths, strict=True)]
        if caution > 1 and not all(c in (-1, 1) for each in factors for c in each.values()):
            continue
        expression, own, fit = _as_printed(whole, factors, sources)
        if _merit(fit) > min(_merit(whole), 2 * NEAR_ROUNDING - 2) - allowed:
            break

    redundancy = candidate.dependence.redundancy(len(whole.inliers))
    widening = np.sqrt(max(redundancy, candidate.succession.redundancy))
    pairs = zip(parts, expression.factors, strict=True)
    blocks = [estimates(part.widened(widening), printed, own) for part, printed in pairs]
    measured = blocks[0]
    for each in blocks[1:]:  # The errors of a union's factors are independent.
        below = np.insert(each, [1] * (measured.shape[1] - 1), 0, axis=1)
        measured = np.vstack([np.pad(measured, ((0, 0), (0, each.shape[1] - 1))), below])
    order, kept, noise = np.searchsorted(fit.columns, own), fit.inliers, fit.noise
    noise = Noise(noise.absolute[order], noise.relative[order], noise.least_slopes[order])
    limit = LIMIT * tails(fit.deviations[kept])
    values, gradient = fit.residuals.values[kept], fit.residuals.gradient[order][:, kept]
    sizes = _sizes(fit.table, own, values, gradient)
    return Law(expression, candidate.verdict, 1.0, noise, limit=limit, estimates=measured, **sizes)


def _on_all_rows(fit: Fit) -> Fit:
    size = min(SAMPLE_ROWS, max(_FINAL_VALUES // len(fit.form), 4 * SEARCH_ROWS))
    patch = fit.table.patch(fit.columns, size)
    if len(patch.rows) <= len(fit.patch.rows):
        return fit
    problem, kept = Problem(fit.table, fit.form, patch), 1.0 * fit.keeps(patch.rows)
    whole = problem.assessed(fit.coefficients, kept, kept / fit.at(patch.rows)[1] + TINY)
    return replace(whole, factors=fit.factors) if fit.factors else problem.improved(whole)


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
    variance = fit.noise.in_value(fit.feet, fit.gradient(fit.feet))
    weights = fit.kept / np.maximum(variance, fit.residuals.rounding)
    return problem.solve(weights / weights.max(), variances, fit.coefficients)


def _as_printed(
    whole: Fit, factors: list[Polynomial], sources: Indices
) -> tuple[Expression, list[int], Fit]:
    """`_expression` of these factors, and how the rows lie about exactly that."""
    table = whole.table
    form = Form.of([*(m for each in factors for m in each), *[()] * (table.groups is not None)])
    form = Form.dense(form.columns, whole.form.degree) if len(factors) > 1 else form
    expression, own = _expression(table, sources, factors, form)
    centred = {renumbered(m, own): c for m, c in expression.centred.items()}
    coefficients = np.array([centred.get(each, 0.0) for each in form.monomials])
    problem = Problem(table, form, table.at(form.columns, whole.patch.rows))
    fit = problem.assessed(coefficients, whole.kept, whole.kept / whole.variance + TINY)
    return expression, own, fit if len(fit.inliers) else replace(fit, kept=whole.kept)


def _expression(
    table: ScaledTable, sources: Indices, factors: list[Polynomial], form: Form
) -> tuple[Expression, list[int]]:
    """In the user's columns, with the table's column for each. The `form` holds all the terms."""
    own = sorted(columns_of(form.monomials), key=sources.__getitem__)
    place = {column: number for number, column in enumerate(own)}
    order = writing_order if table.groups is None else highest_first
    written = (
        {renumbered(m, place): c for m, c in each.items() if m or table.groups is None}
        for each in factors
    )
    origins = dict(zip(form.columns, form.origin(table), strict=True))
    parts = tuple(Factor.of(tidied(each, order)) for each in written)
    origin = np.array([origins.get(j, 0.0) for j in own])
    return Expression(sources[own], parts, table.unit[own], origin), own


def _sizes(table: ScaledTable, own: list[int], values: Floats, gradient: Floats) -> dict[str, Any]:
    """The fields of a `Law` that describe its columns, and the rows that keep it."""
    return {
        "rms_value": float(np.sqrt(np.mean(values**2))),
        "slopes": np.sqrt(np.mean(gradient**2, axis=1)),
        "precision": float(table.precision[own].max()),
        "middle": table.middle[own],
        "extent": table.extent[own],
    }


def certified_law(identity: Identity, sources: Indices) -> Law:
    """Its noise is that of rounding, which is uniform, and its limit is the worst case of that."""
    expression, own = _expression(identity.table, sources, [identity.terms], identity.form)
    order = [identity.columns.index(j) for j in own]
    X = identity.table.X[block(own, identity.rows[identity.holds])]
    errors = identity.errors[order][:, identity.holds]
    # The smallest values show the fixed last place, and larger ones any limit on the digits.
    is_small = np.abs(X) <= quantile(np.abs(X), 1 - SHARE)[:, None]
    absolute = np.max(errors * is_small, axis=1) ** 2
    relative = np.max((errors**2 - absolute[:, None]) / X**2, axis=1, where=X != 0, initial=0)
    noise = Noise(absolute / 3, relative / 3, 0 * absolute)
    values, gradient = expression.linearised(X)
    worst = np.sum(np.abs(gradient) * errors, axis=0) / np.sqrt(noise.in_value(X, gradient))
    measured: Floats = np.ones((len(identity.terms), 1))
    if not identity.is_simple:
        measured = estimates(identity.fit, expression.factors[0], own)
    limit = float(np.max(worst, where=worst < np.inf, initial=1))
    sizes = _sizes(identity.table, own, values, gradient)
    return Law(expression, Verdict.EXACT, 1.0, noise, limit=limit, estimates=measured, **sizes)


def plain_law(terms: Polynomial, examples: Floats, precision: float) -> Law:
    """An exact law of a column, or of it and its copy. `examples` are its values."""
    columns = np.array(columns_of(terms))
    local = {tuple(np.searchsorted(columns, each).tolist()): terms[each] for each in terms}
    middle, ones = np.median(examples), np.ones(len(columns))
    extent = np.abs(examples - middle).mean() or abs(middle) or 1.0
    scale = 2.0 ** np.floor(np.log2(extent))
    expression = Expression(columns, (Factor.of(local),), scale * ones, 0 * ones)
    slopes = np.array([abs(expression.centred[j,]) for j in range(len(columns))])
    noise = Noise(0 * ones, 0 * ones, 0 * ones)
    middles, extents = np.outer([middle, extent], ones / scale)
    law = Law(
        expression, Verdict.EXACT, 1.0, noise, 0.0, slopes, LIMIT, precision, middles, extents
    )
    return replace(law, estimates=np.ones((len(terms), 1)))


def as_recorded(value: float, dtype: np.dtype[np.generic]) -> Fraction | Decimal:
    """The shortest number that `dtype` stores as `value`."""
    with np.errstate(over="ignore"):
        stored = np.array(value).astype(dtype if dtype.kind == "f" else float)
    number = Decimal(str(stored if stored == value else value))
    return Fraction(number) if number == number.to_integral() and abs(value) < 1 / EPS else number
