"""How a circuit's constants are laid out in exported C, and so how many bytes they take."""

from typing import NamedTuple

import numpy as np

from vanishing._typing import Array, Floats, Indices


class SparseRows(NamedTuple):
    """The non-zero weights of a matrix, row after row."""

    #: How many each row has.
    counts: Array
    #: The column of each.
    places: Array
    values: Floats

    @classmethod
    def of(cls, weights: Floats) -> "SparseRows":
        index_type = np.min_scalar_type(weights.shape[1])
        rows, places = np.nonzero(weights)
        counts = np.bincount(rows, minlength=len(weights))
        return cls(counts.astype(index_type), places.astype(index_type), weights[rows, places])


def as_selector(indices: Indices) -> slice | Indices:
    """A slice if the indices are consecutive, since a slice reads the tape without copying it."""
    if len(indices) and np.array_equal(indices, np.arange(len(indices)) + indices[0]):
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def index_table(indices: Indices) -> Array:
    """`indices` in the narrowest type that holds them."""
    return indices.astype(np.min_scalar_type(indices.max(initial=0)))


def index_bytes(*selections: Indices) -> int:
    """Consecutive indices need no table."""
    scattered = (each for each in selections if not isinstance(as_selector(each), slice))
    return sum(index_table(each).nbytes for each in scattered)


def n_weights(weights: Floats, sparse: bool) -> int:
    """How many of the weights are stored, and multiplied."""
    return int(np.count_nonzero(weights)) if sparse else weights.size


def weight_bytes(weights: Floats, sparse: bool) -> int:
    """The bytes of the weights, of their indices, and of a bias for each row."""
    tables = SparseRows.of(weights) if sparse else [weights]
    return sum(table.nbytes for table in tables) + len(weights) * weights.itemsize
