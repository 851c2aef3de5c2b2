"""A point cloud that is flat along one axis, such as a floor at z = 3.

The score is blind to units, so to it that column is as wide as any. Only a unit that all the
columns share shows that it is thin, and the columns must then look like coordinates.
"""

import numpy as np

from vanishing._fitting.discovery import moves
from vanishing._fitting.discovery.estimate import estimate
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.score import Candidate
from vanishing._fitting.evidence.table import Table
from vanishing._typing import Floats

_MAX_COLUMNS, _FEWEST_ROWS = 4, 30
#: The wide columns are within the first ratio of each other, and the second times the thin one.
_ALIKE, _THIN = 4, 10
_SAME_NOISE = 1.3


def flat(table: Table, laws: list[Candidate]) -> list[Candidate]:
    """The plane of a thin column that looks like the noise of the `laws`, if there is one."""
    if not 3 <= table.n_columns <= _MAX_COLUMNS or table.X.shape[1] < _FEWEST_ROWS:
        return []
    extent = table.extent * (table.unit / table.unit.max())
    thin, *wide = np.argsort(extent).tolist()
    are_coordinates = extent[wide].max() <= _ALIKE * extent[wide].min()
    if table.is_serial[thin] or not are_coordinates or extent[thin] * _THIN > extent[wide].min():
        return []
    kurtoses, chance = [_kurtosis(each) for each in table.X], 12 / np.sqrt(table.X.shape[1])
    if abs(kurtoses[thin] - 3) > 0.2 + chance or max(kurtoses[j] for j in wide) > 2.8 - chance / 2:
        return []
    for law in laws:
        if (
            thin in law.fit.columns
            or not 1 / _SAME_NOISE < law.fit.distance / extent[thin] < _SAME_NOISE
        ):
            return []
    fit = estimate(table, Form.of([(), (thin,)]))
    if fit is None:
        return []
    for form in moves.grown(fit, (), 1)[:1]:
        fit = estimate(table, form, fit) or fit
    return [Candidate(fit, tuple(range(table.n_columns)))]


def _kurtosis(column: Floats) -> float:
    centred = column - np.nanmean(column)
    return float(np.nanmean(centred**4) / np.nanmean(centred**2) ** 2)
