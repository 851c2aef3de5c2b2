"""Take repeated rows apart again, where new rows will repeat them too.

Merged into one row with a weight, all copies are held out together. That is right for a table that
was pasted twice. With counts or categories it makes learning seem useless, and even harmful where
the same values occur in two classes: each is then predicted from the other alone.
"""

from dataclasses import replace

import numpy as np

from vanishing._fitting.training.examples import Examples
from vanishing._model.encoding import Categories
from vanishing._typing import Array, Floats

#: Numbers with no more values than this repeat as categories do.
_MOST_GRADES = 20
#: Copies fill a table up to so many rows, and add so many for each row that two classes share.
_FEWEST_ROWS, _ROWS_PER_SHARED = 4000, 4


def with_copies_apart(raw: Examples, categories: Categories | None, seed: int) -> Examples:
    """`raw` with the rows that repeat by nature as several rows, in a random order."""
    copies = raw.copies
    if copies.max() == 1:
        return raw
    is_shared = _is_shared(raw.Z)
    room = max(_FEWEST_ROWS - len(raw), _ROWS_PER_SHARED * int(is_shared.sum()))
    spare = (copies - 1) * (is_shared | _is_graded(raw.Z, categories))
    counts = 1 + (spare * min(room / max(spare.sum(), 1), 1)).astype(np.intp)
    if counts.max() == 1:
        return raw
    rows = np.repeat(np.arange(len(raw)), counts)
    turns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shares = (copies[rows] + turns) // counts[rows]  # These add up to each row's copies.
    order = np.random.default_rng(seed).permutation(len(rows))
    rows, shares = rows[order], shares[order]
    weights = raw.weights[rows] / copies[rows] * shares
    return replace(raw[rows], weights=weights, repeats=shares, class_factors=raw.class_factors)


def _is_shared(Z: Floats) -> Array:
    """Whether each row equals another. After merging, that one is of another class."""
    as_bytes = np.ascontiguousarray(Z).view(np.dtype((np.void, Z[0].nbytes)))[:, 0]
    _, places, counts = np.unique(as_bytes, return_inverse=True, return_counts=True)
    return counts[places] > 1


def _is_graded(Z: Floats, categories: Categories | None) -> bool:
    columns = zip(Z.T, categories or (None,) * Z.shape[1], strict=True)
    return all(names is not None or len(np.unique(x)) <= _MOST_GRADES for x, names in columns)
