"""Find which columns depend on each other at all. An idle column then costs almost nothing."""

from collections.abc import Sequence

import numpy as np

from vanishing._blocks import slices
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import connected
from vanishing._typing import Array, Floats

_ROWS, _AT_ONCE = 3000, 256
#: With fewer rows, a missing link says nothing.
_FEWEST_ROWS = 60


def linked_columns(table: ScaledTable, among: Sequence[int] = ()) -> list[tuple[int, ...]]:
    """The sets of two or more columns that significant dependences connect.

    Columns are compared by the first three powers of their ranks, which see y = x^2 and y = a*b
    about the origin too, and which no tail can upset.
    """
    columns = list(among or range(table.n_columns))
    present, count = ~np.isnan(table.X[columns, :_ROWS]), len(columns)
    if present.shape[1] < _FEWEST_ROWS:
        return [tuple(columns)] if count > 1 else []
    features = np.array([*map(_features, table.ranks[columns, :_ROWS], present)])
    flat, filled = features.reshape(-1, features.shape[2]), present.astype(np.float32)
    links, threshold = np.empty((count, count), bool), 2 * np.log(5 * count**2) + 6
    for part in slices(count, _AT_ONCE):
        sums = (features[part] @ flat.T).reshape(-1, 3, count, 3)
        links[part] = (sums**2).max(axis=(1, 3)) > threshold * (filled[part] @ filled.T)
    return [tuple(columns[k] for k in each) for each in connected(links) if len(each) > 1]


def _features(ranks: Floats, present: Array) -> Floats:
    """Uncorrelated functions of a column, of unit variance, and zero at its gaps."""
    powers = np.array([present, ranks, ranks * ranks, ranks * ranks * ranks])
    orthonormal, triangle = np.linalg.qr(powers.T)
    exists = np.abs(triangle.diagonal()) > 1e-6
    return (orthonormal * exists * np.sqrt(present.sum())).T[1:].astype(np.float32)
