"""``tol="auto"``: survey a bounded sample, and then fit the generators that it shows."""

from dataclasses import replace

import numpy as np

from vanishing._blocks import ArrayRows, Block, ColumnSummary, Rows
from vanishing._errors import warn
from vanishing._fitting.discovery.power_law import as_power_law
from vanishing._fitting.discovery.survey import ROWS_PER_TERM
from vanishing._fitting.discovery.units import ScaledSurvey, survey_in_best_units
from vanishing._fitting.frame import Frame
from vanishing._fitting.sample import Sample
from vanishing._fitting.vca.cuts import Counts
from vanishing._fitting.vca.fit import fit_vca
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._linalg import leverages
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal, Spectrum, StopReason
from vanishing._monomials import n_monomials

SURVEY_ROWS = 2000
_CHECKED_ROWS = 500


def discover_ideal(
    rows: Rows,
    columns: ColumnSummary,
    drawn: Sample,
    max_degree: int | None,
    normalization: Normalization = "gradient",
) -> Ideal:
    """The generators of the shape that `rows` lie on. `drawn` is a sample of them."""
    size = max(SURVEY_ROWS, (ROWS_PER_TERM + 1) * n_monomials(rows.n_columns, 2))
    best = _survey_of_most(Block(drawn.X, drawn.labels), size, rows.dtype, max_degree)
    found, units = best.survey, best.units
    dtype, n_rows = rows.dtype, columns.count
    may_be_a_law = normalization == "gradient" and drawn.labels is None
    if may_be_a_law and (law := as_power_law(best, drawn.X, max_degree)):
        return law
    if best.degree > 2 and normalization == "gradient" and len(drawn.X) >= 2 * SURVEY_ROWS:
        # Above degree 2 a pass needs every row's gradients, which costs ten times the reading.
        rows = ArrayRows(drawn.X)
        columns = ColumnSummary.of(rows)
    frame = Frame.in_units(columns, dtype, units if normalization == "gradient" else None)
    # Passes over all rows end with the last generator. The sample speaks for higher degrees.
    last = best.degree
    if normalization == "paper":
        last = len(found.counts)
    ideal = fit_vca(rows, frame, Counts(found.counts), last, normalization)
    if normalization == "gradient" and last and _is_spoilt(ideal, best):
        return replace(fit_vca(rows, frame, Counts((0,)), 1), stop_reason=StopReason.OUTLIERS)
    beyond = [Spectrum(each.levels * best.radius, 0) for each in found.ideal.spectra[last:]]
    reason = found.ideal.stop_reason
    if reason is StopReason.TOO_FEW_ROWS and drawn.repeats[:size].sum() < n_rows:
        reason = StopReason.SIZE_LIMIT
    if reason is StopReason.SIZE_LIMIT and len(found.counts) < 2:
        warn(
            "Only linear equations were sought: there are too many columns for the automatic "
            "search to reach degree 2. Select fewer columns, give tol, or set max_degree=1."
        )
    return replace(
        ideal,
        hilbert_function=np.append(
            ideal.hilbert_function, found.ideal.hilbert_function[last + 1 :]
        ),
        spectra=(*ideal.spectra, *beyond),
        stop_reason=reason,
        units=best.stored_units,
    )


def _survey_of_most(
    block: Block, size: int, dtype: np.dtype[np.generic], max_degree: int | None
) -> ScaledSurvey:
    """Survey the first rows, without any that the generators would be bent to pass through.

    A circle and one stray point are the zero set of two cubics, which describe the sample only.
    Nor is an inexact equation believed if it goes with those rows, as in a heavy-tailed cloud.
    """
    X, groups = block.X[:size], None if block.labels is None else block.labels[:size]
    best = survey_in_best_units(X, dtype, max_degree, groups)
    for _ in range(2):
        degree = best.degree
        share = n_monomials(X.shape[1], degree) / len(X)
        if degree < 2 or share > 1 / ROWS_PER_TERM or share * len(X) > 500:
            break
        columns = ColumnSummary.of(ArrayRows(X))
        points = (X - columns.mean) / np.where(columns.std > 0, columns.std, 1)
        kept = leverages(MonomialBasis(X.shape[1], degree).values(points)) < 0.65 + share
        # Rare values in a column that is otherwise constant are its news, and no fault.
        if kept.all() or (np.ptp(X[kept], axis=0) == 0)[columns.std > 0].any():
            break
        X, groups = X[kept], None if groups is None else groups[kept]
        again = survey_in_best_units(X, dtype, max_degree, groups)
        if not again.count and best.spreads:
            return again
        before, after = (each.survey.ideal.degrees.tolist() for each in (best, again))
        if not after or (after != before and after[0] >= before[0]):
            break
        best = again
    return best


def _is_spoilt(ideal: Ideal, best: ScaledSurvey) -> bool:
    """Whether rows that the survey did not use break its equations. Warns if they do."""
    surveyed, fitted = (fit.levels.max(initial=0) for fit in (best.survey.ideal, ideal))
    # A generator that is bent through a far row is so steep there that its level hides the harm.
    X = best.X[:_CHECKED_ROWS]
    slopes = np.hypot.reduce(np.hypot.reduce(gradient(ideal.circuit, X) * best.units, axis=2))
    bent = np.hypot.reduce(evaluate(ideal.circuit, X), axis=0) / np.maximum(slopes, 1e-300)
    if max(fitted, bent.max()) <= max(2 * surveyed, 1e-4) * best.radius:
        return False
    warn(
        "A few rows lie far from equations that the others satisfy, so no equation holds for all. "
        "Set robust=True (--robust on the command line) to leave them out."
    )
    return True
