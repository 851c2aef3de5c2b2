"""``tol="auto"``: survey a bounded sample, and then fit what was found there on all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from vanishing._blocks import ArrayRows, Block, ColumnSummary, Rows
from vanishing._errors import warn
from vanishing._fitting.evidence import kurtosis
from vanishing._fitting.expansion import MonomialBasis, n_monomials
from vanishing._fitting.frame import Frame
from vanishing._fitting.sample import Sample
from vanishing._fitting.spectrum import Normalization
from vanishing._fitting.survey import ROWS_PER_TERM, Survey, survey
from vanishing._fitting.tolerance import Counts
from vanishing._fitting.vca import fit_vca
from vanishing._linalg import leverages
from vanishing._model.evaluate import gradient
from vanishing._model.ideal import Ideal, Spectrum, StopReason
from vanishing._typing import Array, Floats

SURVEY_ROWS = 2000
#: Columns whose spreads are within this ratio are taken to share their unit.
_SAME_UNIT = 2.5
#: Noise estimates within this ratio are taken for one.
_SAME_NOISE = 1.6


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
    frame = Frame.in_units(columns, rows.dtype, units if normalization == "gradient" else None)
    # Passes over all rows end with the last generator. The sample speaks for higher degrees.
    last = int(found.ideal.degrees.max(initial=0))
    if normalization == "paper":
        last = len(found.counts)
    ideal = fit_vca(rows, frame, Counts(found.counts), last, normalization)
    if normalization == "gradient" and last and _is_spoilt(ideal, reading):
        return fit_vca(rows, frame, Counts((0,)), 1)
    beyond = [Spectrum(each.levels * reading.radius, 0) for each in found.ideal.spectra[last:]]
    reason = found.ideal.stop_reason
    if reason is StopReason.TOO_FEW_ROWS and drawn.repeats[:size].sum() < columns.count:
        reason = StopReason.SIZE_LIMIT
    return replace(
        ideal,
        hilbert_function=np.append(
            ideal.hilbert_function, found.ideal.hilbert_function[last + 1 :]
        ),
        spectra=(*ideal.spectra, *beyond),
        stop_reason=reason,
        units=None if (units == 1).all() else units,
    )


@dataclass(frozen=True)
class _Reading:
    """A survey under one assumption about the columns' units."""

    survey: Survey
    #: The relative size of the noise in each column.
    units: Floats
    radius: float

    @property
    def count(self) -> int:
        return len(self.survey.ideal.degrees)

    @property
    def has_one_noise(self) -> bool:
        """Whether several equations agree on the noise, which wrong units would not let them."""
        spreads = self.survey.spreads
        return len(spreads) > 1 and max(spreads) <= _SAME_NOISE * min(spreads)


def _reading_of_most(
    block: Block, size: int, dtype: np.dtype[np.generic], max_degree: int | None
) -> _Reading:
    """Read the first rows, without any that the generators would be bent to pass through.

    A circle and one stray point are the zero set of two cubics, which describe the sample only.
    """
    X, groups = block.X[:size], None if block.labels is None else block.labels[:size]
    reading = _best_reading(X, dtype, max_degree, groups)
    for _ in range(2):
        degree = int(reading.survey.ideal.degrees.max(initial=0))
        share = n_monomials(X.shape[1], degree) / len(X)
        if degree < 2 or share > 1 / ROWS_PER_TERM or share * len(X) > 500:
            break
        columns = ColumnSummary.of(ArrayRows(X))
        points = (X - columns.mean) / np.where(columns.std > 0, columns.std, 1)
        kept = leverages(MonomialBasis(X.shape[1], degree).values(points)) < 0.65 + share
        if kept.all():
            break
        X, groups = X[kept], None if groups is None else groups[kept]
        again = _best_reading(X, dtype, max_degree, groups)
        lowest = (each.survey.ideal.degrees.min(initial=degree + 1) for each in (again, reading))
        if not np.less(*lowest):
            break
        reading = again
    return reading


def _best_reading(
    X: Floats, dtype: np.dtype[np.generic], max_degree: int | None, groups: Array | None
) -> _Reading:
    """Columns of unlike spread may differ in their units, or the shape may be flat. Try both."""
    columns = ColumnSummary.of(ArrayRows(X))

    def read(units: Floats) -> _Reading:
        frame = Frame.in_units(columns, dtype, units)
        points = (X - columns.mean) / frame.scale
        order = np.lexsort([columns.high, columns.low])  # Not the user's, which must not matter.
        found = survey(points[:, order], frame.rounding, max_degree, groups)
        # Distances are given in the unit of the widest column that the equations involve.
        shares = np.abs(gradient(found.ideal.circuit, points[:16, order])).sum(axis=0)
        involved = order[(shares >= 0.2 * shares.max(axis=1, keepdims=True)).any(axis=0)]
        unit = units[involved].max() if len(involved) else 1.0
        return _Reading(found, units / unit, frame.unit * unit)

    shared, units = read(np.ones(X.shape[1])), own_units(columns.std)
    if (units == 1).all():
        return shared
    own = read(units)
    noise = max(shared.survey.spreads, default=1e-12) * shared.radius
    thin = (columns.std > 0) & (columns.std < 2 * noise)
    if shared.count and thin.any():
        # "This column is constant" may only mean that its unit is large.
        believed = shared.has_one_noise or (not own.count and _is_flat(X, columns, thin))
        return shared if believed else own
    if not (shared.count and own.count):
        return own if own.count else shared
    more = own.count > shared.count and own.has_one_noise
    allowance = -0.03 if more else 0.06
    return own if shared.survey.unevenness > own.survey.unevenness + allowance else shared


def own_units(std: Floats, ratio: float = _SAME_UNIT) -> Floats:
    """Each column's spread relative to the widest, with one value for those within `ratio`."""
    units, left = np.ones(len(std)), std > 0
    while left.any():
        widest = std[left].max()
        alike = left & (std >= widest / ratio)
        units[alike], left = widest / std.max(), left & ~alike
    return units


def _is_flat(X: Floats, columns: ColumnSummary, thin: Array) -> bool:
    """Whether the `thin` columns look like noise about a constant, beside columns of one unit."""
    wide = ~thin & (columns.std > 0)
    if not wide.any() or columns.std[wide].max() > 2 * _SAME_UNIT * columns.std[wide].min():
        return False
    standard = (X - columns.mean) / np.where(columns.std > 0, columns.std, 1)
    bell = np.array([abs(kurtosis(each) - 3) < 0.2 + 12 / len(X) ** 0.5 for each in standard.T])
    return bool(bell[thin].all() and (wide.sum() > 1 or not bell[wide].any()))


def _is_spoilt(ideal: Ideal, reading: _Reading) -> bool:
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
