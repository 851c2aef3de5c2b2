"""Find the training rows that are not to be learnt from."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from vanishing._fitting.fences import MOST_OUTLIERS, beyond_fence
from vanishing._typing import Array, Floats

#: Tukey's fence on the logarithms of the distances to neighbours, in interquartile ranges.
_ISOLATION = 2.5
_N_NEIGHBOURS, _N_LANDMARKS = 10, 2000


def is_wild(X: Floats) -> Array:
    """Whether each row has a value beyond its column's fence."""
    wild = np.any([beyond_fence(values) for values in X.T], axis=0)
    return wild if wild.mean() < 0.5 else np.zeros(len(X), bool)


def is_isolated(X: Floats) -> Array:
    """Whether each row's neighbours are far away. Pieces fitted to such rows would hide them."""
    if len(X) <= 2 * _N_NEIGHBOURS:
        return np.zeros(len(X), bool)
    ranges = np.ptp(X, axis=0)
    Z = (X - X.mean(axis=0)) / np.where(ranges > 0, ranges, 1)
    distances = NearestNeighbors().fit(Z[:_N_LANDMARKS]).kneighbors(Z, _N_NEIGHBOURS)[0][:, -1]
    lower, upper, least = np.quantile(distances, [0.25, 0.75, 1 - MOST_OUTLIERS])
    return distances > max(upper * (upper / (lower or 1.0)) ** _ISOLATION, least)
