"""What a set of laws says of the whole table: its units, VCA's spectra and the Hilbert function."""

from math import comb

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.discovery.search import DEFAULT_DEGREE
from vanishing._fitting.frame import Frame, beyond_fence, own_units
from vanishing._fitting.vca.fit import fit_vca
from vanishing._model.ideal import Spectrum
from vanishing._model.law import Law
from vanishing._model.laws import whereabouts
from vanishing._monomials import n_monomials
from vanishing._typing import Floats, Indices

#: Columns whose extents are within this ratio are taken to share their unit.
_SAME_UNIT = 8
_SPECTRUM_ROWS, _SPECTRUM_TERMS = 500, 250


def column_units(laws: list[Law], n_columns: int) -> Floats:
    """The step along each column that counts as a distance of 1."""
    _, extent = whereabouts([law for law in laws if len(law.columns) > 1], n_columns)
    return np.maximum(own_units(extent, _SAME_UNIT), 1e-150)


def spectra(
    laws: list[Law], X: Floats, dtype: np.dtype[np.generic], units: Floats
) -> tuple[Spectrum, ...]:
    """VCA on the laws' columns and the rows of `X` that keep them, cut where the laws are."""
    used = sorted(set().union(*(law.columns.tolist() for law in laws))) or list(range(X.shape[1]))
    X = X[: 4 * _SPECTRUM_ROWS]
    usable = (np.abs(X[:, used]) < 1e300).all(axis=1)
    for law in laws:
        usable &= ~law.is_broken(X)
    degrees = [law.expression.degree for law in laws]
    wanted = range(min(max(degrees, default=2), DEFAULT_DEGREE) + 1)
    top = max(each for each in wanted if n_monomials(len(used), each) <= _SPECTRUM_TERMS)
    if usable.sum() < 2 or not top:
        return ()
    rows = ArrayRows(X[usable][:_SPECTRUM_ROWS, used])
    frame = Frame.in_units(ColumnSummary.of(rows), dtype, units[used])
    return fit_vca(rows, frame, lambda degree, _: degrees.count(degree), top, warns=False).spectra


def hilbert_function(laws: list[Law], n_columns: int, max_degree: int) -> Indices:
    """The number of polynomials of each degree that the laws leave free.

    Each independent law of degree d multiplies the Hilbert series by 1 - t^d. Dependent ones have
    relations from their next degree on, so the count ends with theirs.
    """
    degrees = [law.expression.degree for law in laws]
    dependent = [law.expression.degree for law in laws if not law.is_independent]
    top = min(dependent, default=max([max_degree, *degrees]))
    counts = [comb(n_columns - 1 + degree, degree) for degree in range(top + 1)]
    for degree in degrees:
        counts = [
            each - (counts[k - degree] if k >= degree else 0) for k, each in enumerate(counts)
        ]
    end = next((k for k, each in enumerate(counts) if not 0 < each < 2**63), len(counts))
    return np.array(counts[:end], np.int64)


def bounds(X: Floats) -> Floats:
    """The range of each column but for fill values and the outermost hundredth. Zero if empty."""

    def usual_range(values: Floats) -> Floats:
        return np.quantile(values[~beyond_fence(values)], [0.01, 0.99], method="nearest")

    present = (column[~np.isnan(column)] for column in X.T)
    return np.array([usual_range(each if len(each) else np.zeros(1)) for each in present]).T
