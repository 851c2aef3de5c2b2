"""``tol="auto"``: survey a bounded sample, and then fit the generators that it shows."""

from dataclasses import replace

import numpy as np

from vanishing._blocks import ArrayRows, Block, ColumnSummary, Rows
from vanishing._errors import warn
from vanishing._fitting.discovery.survey import ROWS_PER_TERM
from vanishing._fitting.discovery.units import Reading, best_reading
from vanishing._fitting.frame import Frame
from vanishing._fitting.sample import Sample
from vanishing._fitting.vca.cuts import Counts
from vanishing._fitting.vca.fit import fit_vca
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._linalg import leverages
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal, Spectrum, StopReason
from vanishing._monomials import n_monomials

SURVEY_ROWS = 2000


def discover_ideal(
    rows: Rows,
    columns: ColumnSummary,
    drawn: Sample,
    max_degree: int | None,
    normalization: Normalization = "gradient",
) -> Ideal:
    """The generators of the shape that `rows` lie on. `drawn` is a sample of them."""
    size = max(SURVEY_ROWS, (ROWS_PER_TERM + 1) * n_monomials(rows.n_columns, 2))
    reading = _reading_of_most(Block(drawn.X, drawn.labels), size, rows.dtype, max_degree)
    found, units = reading.survey, reading.units
    dtype, n_rows = rows.dtype, columns.count
    if reading.degree > 2 and normalization == "gradient" and len(drawn.X) >= 2 * SURVEY_ROWS:
        # Above degree 2 a pass needs every row's gradients, which costs ten times the reading.
        rows = ArrayRows(drawn.X)
        columns = ColumnSummary.of(rows)
    frame = Frame.in_units(columns, dtype, units if normalization == "gradient" else None)
    # Passes over all rows end with the last generator. The sample speaks for higher degrees.
    last = reading.degree
    if normalization == "paper":
        last = len(found.counts)
    ideal = fit_vca(rows, frame, Counts(found.counts), last, normalization)
    if normalization == "gradient" and last and _is_spoilt(ideal, reading):
        return fit_vca(rows, frame, Counts((0,)), 1)
    beyond = [Spectrum(each.levels * reading.radius, 0) for each in found.ideal.spectra[last:]]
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
        units=None if (units == 1).all() else units,
    )


def _reading_of_most(
    block: Block, size: int, dtype: np.dtype[np.generic], max_degree: int | None
) -> Reading:
    """Read the first rows, without any that the generators would be bent to pass through.

    A circle and one stray point are the zero set of two cubics, which describe the sample only.
    Nor is an inexact equation believed if it goes with those rows, as in a heavy-tailed cloud.
    """
    X, groups = block.X[:size], None if block.labels is None else block.labels[:size]
    reading = best_reading(X, dtype, max_degree, groups)
    for _ in range(2):
        degree = reading.degree
        share = n_monomials(X.shape[1], degree) / len(X)
        if degree < 2 or share > 1 / ROWS_PER_TERM or share * len(X) > 500:
            break
        columns = ColumnSummary.of(ArrayRows(X))
        points = (X - columns.mean) / np.where(columns.std > 0, columns.std, 1)
        kept = leverages(MonomialBasis(X.shape[1], degree).values(points)) < 0.65 + share
        if kept.all():
            break
        X, groups = X[kept], None if groups is None else groups[kept]
        again = best_reading(X, dtype, max_degree, groups)
        if not again.count and reading.spreads:
            return again
        lowest = (each.survey.ideal.degrees.min(initial=degree + 1) for each in (again, reading))
        if not np.less(*lowest):
            break
        reading = again
    return reading


def _is_spoilt(ideal: Ideal, reading: Reading) -> bool:
    """Whether rows that the survey did not use break its equations. Warns if they do."""
    found = reading.survey.ideal
    surveyed, fitted = (
        max(each.levels[: each.n_vanishing].max(initial=0) for each in fit.spectra)
        for fit in (found, ideal)
    )
    if fitted <= max(2 * surveyed, 1e-4) * reading.radius:
        return False
    warn(
        "A few rows lie far from equations that the others satisfy, so no equation holds for all. "
        "Set robust=True (--robust on the command line) to leave them out."
    )
    return True
