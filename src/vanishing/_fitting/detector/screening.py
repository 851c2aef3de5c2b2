"""Find the training rows that are not to be learnt from."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from vanishing._typing import Array, Floats

#: Outliers are at most a tenth of the rows. What more than this share have in common is ordinary.
MOST_OUTLIERS = 0.12
#: How far the fence stands from the central 80% of a column's values, in widths of that range.
_FENCE = 20
#: Tukey's fence on the logarithms of the distances to neighbours, in interquartile ranges.
_ISOLATION = 2.5
_N_NEIGHBOURS, _N_LANDMARKS = 10, 2000


def is_wild(X: Floats) -> Array:
    """Whether each row has a value so far out that it would set its column's scale, as -999 may.

    The fence is drawn round the distinct values, so a column that is mostly zero keeps the others.
    """
    wild = np.zeros(len(X), bool)
    for values in X.T:
        distinct = np.unique(values)
        low, high = (
            np.quantile(distinct, 0.1, method="higher"),
            np.quantile(distinct, 0.9, method="lower"),
        )
        outside = np.abs(values / 2 - low / 4 - high / 4) > (_FENCE + 0.5) * (high / 2 - low / 2)
        if low < high and outside.mean() <= MOST_OUTLIERS:
            wild |= outside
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
