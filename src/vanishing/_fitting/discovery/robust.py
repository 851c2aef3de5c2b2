"""Fit the rows that lie on a shape, when up to a tenth of them lie anywhere.

A row that breaks an equation is one of the few on which that polynomial is large, so it has high
leverage among the monomials. Peeling such rows off needs no idea of the shape. The fit to what is
left then takes back every row that it explains.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from vanishing._blocks import ArrayRows, Block, ColumnSummary, Rows
from vanishing._errors import FitWarning
from vanishing._fitting.discovery.automatic import SURVEY_ROWS
from vanishing._fitting.discovery.scatter import draw
from vanishing._linalg import leverages
from vanishing._model.expansion import MonomialBasis
from vanishing._model.geometry import ZeroSet
from vanishing._model.ideal import Ideal
from vanishing._monomials import n_monomials
from vanishing._typing import Array, Floats

_PEELED, _PEELS = 0.16, 8
#: The least share of the rows that a shape must hold on the way, and in the end.
_FEWEST_INLIERS, _FEWEST_IN_THE_END = 0.8, 0.87
_MAX_REFITS, _MAX_DEGREE, _MAX_MONOMIALS = 4, 4, 250


def without_outliers(rows: Rows, fit: Callable[[Rows], Ideal]) -> Rows:
    """The rows near the best shape that `fit` finds in most of them, or else all rows."""
    drawn = draw(rows, ColumnSummary.of(rows))
    X, seen = drawn.X[:SURVEY_ROWS], set[bytes]()

    def refined(kept: Array) -> Iterator[tuple[float, Ideal]]:
        for refit in range(_MAX_REFITS):
            if kept.tobytes() in seen:
                return
            seen.add(kept.tobytes())
            ideal = fit(ArrayRows(X[kept].astype(rows.dtype)))
            if ideal.scatter is None:
                return
            before, kept = kept, ZeroSet.of(ideal).holds(X)
            if kept.mean() < _FEWEST_INLIERS:
                return
            if np.mean(before != kept) < 0.005 or refit == _MAX_REFITS - 1:
                if kept.mean() >= _FEWEST_IN_THE_END:
                    yield _description_length(ideal, X, kept), ideal
                return

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # The final fit gives those that matter.
        found = [each for start in _starts(X) for each in refined(start)]
    if not found:
        return rows
    return rows.map(partial(_inliers, ZeroSet.of(min(found, key=lambda each: each[0])[1])))


def _starts(X: Floats) -> Iterator[Array]:
    """All rows, and then those of low leverage at each degree."""
    yield np.ones(len(X), bool)
    centred = X - np.median(X, axis=0)
    reach = np.quantile(np.abs(centred), 0.8, axis=0)
    reach = np.where(reach > 0, reach, np.abs(centred).max(axis=0))
    points = np.clip(centred / np.where(reach > 0, reach, 1), -20, 20)
    for degree in range(1, _MAX_DEGREE + 1):
        if n_monomials(X.shape[1], degree) > min(
            len(X) / 5, _MAX_MONOMIALS if degree > 1 else 2000
        ):
            return
        yield _peeled(MonomialBasis(X.shape[1], degree).values(points))


def _peeled(values: Floats) -> Array:
    """Remove rows a few at a time, since one outlier can hide another."""
    kept = np.ones(len(values), bool)
    for _ in range(_PEELS):
        pulls = leverages(values[kept])
        kept[kept] = pulls <= np.quantile(pulls, 1 - _PEELED / _PEELS)
    return kept


def _description_length(ideal: Ideal, X: Floats, kept: Array) -> float:
    """Nats per row beside a shapeless cloud: each inlier saves where the equations pin it down."""
    assert ideal.scatter is not None
    # A column that is mostly one value earns nothing by calling its other values outliers.
    n_flattened = np.sum((np.ptp(X[kept], axis=0) == 0) & (np.ptp(X, axis=0) > 0))
    codimension = ideal.scatter.codimension - n_flattened
    saving = codimension * np.log(ideal.max_distance / ideal.scatter.moments.radius)
    n_coefficients = sum(ideal.hilbert_function[: degree + 1].sum() for degree in ideal.degrees)
    return float(kept.mean() * saving + 4 * (1 - kept.mean()) + 3 * n_coefficients / len(X))


def _inliers(zero_set: ZeroSet, block: Block) -> Block:
    kept = zero_set.holds(block.X)
    return Block(block.X[kept], None if block.labels is None else block.labels[kept])
