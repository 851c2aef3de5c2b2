"""Which columns depend on each other at all. An idle column then costs almost nothing."""

import numpy as np

from vanishing._blocks import slices
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import connected
from vanishing._typing import Array, Floats

_ROWS, _AT_ONCE = 3000, 256
#: With fewer rows, a missing link says nothing.
_FEWEST_ROWS = 60
#: In a table of more columns, only linked ones are regressed on the others.
_FEW_COLUMNS = 30
#: The most that are regressed of one set of linked columns.
MAX_TARGETS = 250


def linked_columns(table: ScaledTable) -> list[tuple[int, ...]]:
    """The sets of two or more columns that significant dependences connect.

    Columns are compared by the first three powers of their ranks, which see y = x^2 and y = a*b
    about the origin too, and which no tail can upset.
    """
    present = ~np.isnan(table.X[:, :_ROWS])
    if present.shape[1] < _FEWEST_ROWS:
        return [tuple(range(table.n_columns))] if table.n_columns > 1 else []
    features = np.array([_features(*each) for each in zip(table.ranks, present, strict=True)])
    flat, filled = features.reshape(-1, features.shape[2]), present.astype(np.float32)
    links = np.empty((table.n_columns,) * 2, bool)
    threshold = 2 * np.log(5 * table.n_columns**2) + 6
    for part in slices(table.n_columns, _AT_ONCE):
        sums = (features[part] @ flat.T).reshape(-1, 3, table.n_columns, 3)
        links[part] = (sums**2).max(axis=(1, 3)) > threshold * (filled[part] @ filled.T)
    return [each for each in connected(links) if len(each) > 1]


def regressed_columns(table: ScaledTable, max_linked: int | None) -> tuple[list[int], int]:
    """The columns to regress on the others, and the number of linked ones that are passed over."""
    if table.n_columns <= _FEW_COLUMNS:
        return list(range(table.n_columns)), 0
    blocks = linked_columns(table)
    usable = (each[:MAX_TARGETS] for each in blocks if len(each) <= (max_linked or np.inf))
    targets = [j for each in usable for j in each]
    return targets, sum(map(len, blocks)) - len(targets)


def _features(ranks: Floats, present: Array) -> Floats:
    """Uncorrelated functions of a column, of unit variance, and zero at its gaps."""
    ranks = ranks[: len(present)]
    powers = np.array([present, ranks, ranks * ranks, ranks * ranks * ranks])
    orthonormal, triangle = np.linalg.qr(powers.T)
    exists = np.abs(triangle.diagonal()) > 1e-6
    return (orthonormal * exists * np.sqrt(present.sum())).T[1:].astype(np.float32)
