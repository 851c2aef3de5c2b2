"""Find the training rows that are not to be learnt from."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from vanishing._fitting.detector.cells import FEW_VALUES, knee_of
from vanishing._fitting.frame import MOST_OUTLIERS, beyond_fence
from vanishing._model.cells import symlog
from vanishing._typing import Array, Floats

#: Tukey's fence on the logarithms of the distances to neighbours, in interquartile ranges.
_ISOLATION = 2.5
#: On its column's own scale, a tail reaches this many widths of the central 80% from their middle.
_LONG_TAIL = 2.0
#: No step between a column's grades is so many times another.
_UNEVEN = 20
_N_NEIGHBOURS, _N_LANDMARKS = 10, 2000


def is_wild(X: Floats) -> Array:
    """Whether each row has a value beyond its column's fence, and not just in its long tail."""
    wild = np.zeros(len(X), bool)
    for column in X.T:
        values = column[rows := np.flatnonzero(~np.isnan(column))]
        if len(rows) and (is_beyond := beyond_fence(values)).any():
            scaled = symlog(values, knee_of(values[~is_beyond]))
            low, high = np.quantile(scaled[~is_beyond], [0.1, 0.9])
            is_far = np.abs(scaled / 2 - low / 4 - high / 4) >= _LONG_TAIL * (high / 2 - low / 2)
            wild[rows[is_beyond & is_far]] = True
    return wild if wild.mean() < 0.5 else np.zeros(len(X), bool)


def is_isolated(Z: Floats) -> Array:
    """Whether each row's neighbours are far away. Pieces fitted to such rows would hide them."""
    isolated, is_measured = _is_remote(Z), [not _is_graded(each) for each in Z.T]
    if isolated.any() and not all(is_measured):  # A rare flag or grade isolates no row.
        isolated &= _is_remote(Z[:, is_measured])
    return isolated


def _is_remote(Z: Floats) -> Array:
    if len(Z) <= 2 * _N_NEIGHBOURS or not Z.size:
        return np.zeros(len(Z), bool)
    distances = NearestNeighbors().fit(Z[:_N_LANDMARKS]).kneighbors(Z, _N_NEIGHBOURS)[0][:, -1]
    lower, upper, least = np.quantile(distances, [0.25, 0.75, 1 - MOST_OUTLIERS])
    return distances > max(upper * (upper / (lower or 1.0)) ** _ISOLATION, least)


def _is_graded(values: Floats) -> bool:
    """Whether a column holds a flag or a few grades."""
    steps = np.diff(np.unique(values))
    return len(steps) < FEW_VALUES and bool(np.all(steps < _UNEVEN * steps.min(initial=np.inf)))
