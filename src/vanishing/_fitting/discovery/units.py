"""Columns of unlike spread may differ in their units, or the shape may be flat. Survey both."""

from dataclasses import dataclass

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.discovery.evidence import column_noise, kurtosis, unevenness
from vanishing._fitting.discovery.survey import Survey, survey
from vanishing._fitting.frame import Frame
from vanishing._model.evaluate import gradient
from vanishing._typing import Array, Floats

#: Columns whose spreads are within this ratio are taken to share their unit.
_SAME_UNIT = 2.5
#: Noise estimates within this ratio are taken for one.
_SAME_NOISE = 1.6
#: Past this ratio of spreads it is one shared unit that needs the evidence.
_UNLIKE = 0.02


@dataclass(frozen=True)
class ScaledSurvey:
    """A survey under one assumption about the columns' units."""

    survey: Survey
    #: The rows that were surveyed.
    X: Floats
    #: The relative size of the noise in each column.
    units: Floats
    radius: float

    @property
    def stored_units(self) -> Floats | None:
        """As an `Ideal` holds them."""
        return None if (self.units == 1).all() else self.units

    @property
    def count(self) -> int:
        return len(self.survey.ideal.degrees)

    @property
    def degree(self) -> int:
        return int(self.survey.ideal.degrees.max(initial=0))

    @property
    def spreads(self) -> list[float]:
        return [each.spread for each in self.survey.evidence]

    @property
    def has_one_noise(self) -> bool:
        """Whether several equations agree on the noise, which wrong units would not let them."""
        return len(self.spreads) > 1 and max(self.spreads) <= _SAME_NOISE * min(self.spreads)

    @property
    def planes_match_the_rest(self) -> bool:
        """Whether the linear equations have very nearly the noise of the others."""
        first, *higher = (each.levels[: each.n_vanishing] for each in self.survey.ideal.spectra)
        linear, rest = first[first > 1e-12], np.concatenate([np.zeros(0), *higher])
        if not (len(linear) and len(rest) and self.has_one_noise):
            return False
        return bool(0.8 < np.median(linear) / np.median(rest) < 1.25)

    @property
    def unevenness(self) -> float:
        return float(np.mean([unevenness(each.distances) for each in self.survey.evidence] or [1]))


def survey_in_best_units(
    X: Floats, dtype: np.dtype[np.generic], max_degree: int | None, groups: Array | None
) -> ScaledSurvey:
    """The survey of the distinct rows `X` in the units that the evidence favours."""
    columns = ColumnSummary.of(ArrayRows(X))
    order = columns.order

    def read(units: Floats) -> ScaledSurvey:
        frame = Frame.in_units(columns, dtype, units)
        points = ((X - columns.mean) / frame.scale)[:, order]
        found = survey(points, frame.rounding, max_degree, groups)
        # Distances are given in the unit of the widest column that the equations involve.
        shares = np.abs(gradient(found.ideal.circuit, points[:16])).sum(axis=0)
        involved = order[(shares >= 0.2 * shares.max(axis=1, keepdims=True)).any(axis=0)]
        unit = units[involved].max() if len(involved) else 1.0
        return ScaledSurvey(found, X, units / unit, frame.unit * unit)

    shared, units = read(np.ones(X.shape[1])), own_units(columns.std)
    if (units == 1).all():
        return shared
    own = read(units)
    if _is_believable(shared, own, X, columns):
        return shared
    if own.spreads and X.shape[1] > 2:
        # Spreads are a rough guide to the noise. The equations found so far are a better one.
        noise = column_noise(own.survey.evidence)[np.argsort(order)]
        if noise.max() > _SAME_NOISE * noise.min():
            again = read(own.units * noise)
            own = again if again.count > own.count and again.degree <= own.degree else own
    return own


def _is_believable(
    shared: ScaledSurvey, own: ScaledSurvey, X: Floats, columns: ColumnSummary
) -> bool:
    """Whether one unit for all columns explains the rows as well as their `own` do."""
    noise = max(shared.spreads, default=1e-12) * shared.radius
    thin = (columns.std > 0) & (columns.std < 2 * noise)
    if shared.count and thin.any():
        # "This column is constant" may only mean that its unit is large.
        corroborated = shared.degree >= max(own.degree, 2) and shared.planes_match_the_rest
        return corroborated or (not own.count and _is_flat(X, columns, thin))
    if not (shared.count and own.count):
        return not own.count
    if own.count > shared.count and own.degree <= shared.degree and own.units.min() < 0.1:
        return False
    if own.units.min() < _UNLIKE and own.spreads:
        return shared.degree >= own.degree and shared.unevenness < own.unevenness - 0.06
    allowance = -0.03 if own.count > shared.count and own.has_one_noise else 0.06
    return shared.unevenness <= own.unevenness + allowance


def own_units(std: Floats, ratio: float = _SAME_UNIT) -> Floats:
    """Each column's spread relative to the widest, with one value for those within `ratio`."""
    units, left = np.ones(len(std)), std > 0
    while left.any():
        widest = std[left].max()
        alike = left & (std >= widest / ratio)
        units[alike], left = widest / std.max(), left & ~alike
    return units


def _is_flat(X: Floats, columns: ColumnSummary, thin: Array) -> bool:
    """Whether the `thin` columns look like noise about a constant, beside columns of one unit.

    Bell-shaped wide columns could be the same noise in other units, so they must agree closely.
    """
    wide = ~thin & (columns.std > 0)
    if not wide.any() or columns.std[thin].max() > _SAME_NOISE * columns.std[thin].min():
        return False
    standard = (X - columns.mean) / np.where(columns.std > 0, columns.std, 1)
    bell = np.array([abs(kurtosis(each) - 3) < 0.2 + 12 / len(X) ** 0.5 for each in standard.T])
    spread = columns.std[wide].max() / columns.std[wide].min()
    if bell[wide].any():
        return bool(bell[thin].all() and wide.sum() > 1 and spread < _SAME_NOISE)
    light = all(kurtosis(each) < 3 for each in standard.T[wide])
    return bool(bell[thin].all() and light and spread < 2 * _SAME_UNIT)
