"""The rows of an int8 step as C reads them, and so how many bytes they take.

Each row ends in a byte for its shift, which is below 16, and two for its bias. Before that:

| form | holds | bytes for a weight |
|---|---|---|
| dense | every weight | 1 |
| pairs | two weights after each byte with the two strides that lead to their inputs | 1.5 |
| runs | up to `RUN` weights, each after its input's place in a `WINDOW` of inputs | 2 |

Pairs are the smallest form of a sparse row, and runs the quickest. A run starts with 16 times the
number of weights that it lacks. All but the last end in 16 plus the windows to move on by.
"""

from collections.abc import Callable
from enum import StrEnum

import numpy as np

from vanishing._model.circuit import Projection
from vanishing._model.fixed_point import BIAS_STEP, MAX_SHIFT, split
from vanishing._model.steps import Linear
from vanishing._typing import Array, Indices

#: What a row takes beside its weights: a shift and a bias.
ROW_BYTES = 3
#: A place is an offset in bytes, which spares a small processor a shift for each weight.
RUN, WINDOW = 14, 128
_LONGEST_STRIDE = 15


class RowForm(StrEnum):
    DENSE = "dense"
    PAIRS = "pairs"
    RUNS = "runs"


def packed(part: Projection | Linear, is_quick: bool) -> tuple[bytes, RowForm]:
    """A sparse step takes runs if it `is_quick`, and otherwise the shorter of the other forms."""
    weights, shifts = split(part.weights)
    ends = [
        bytes([shift]) + int(bias // BIAS_STEP).to_bytes(2, "little", signed=True)
        for shift, bias in zip(shifts, part.bias, strict=True)
    ]

    def table(form: RowForm) -> tuple[bytes, RowForm]:
        rows = map(_WRITERS[form], weights)
        return b"".join(row + end for row, end in zip(rows, ends, strict=True)), form

    if not (part.sparse and weights.size):
        return table(RowForm.DENSE)
    if is_quick:
        return table(RowForm.RUNS)
    return min(table(RowForm.DENSE), table(RowForm.PAIRS), key=lambda each: len(each[0]))


def packed_bytes(kept: Array, rows: Array, inputs: Array, is_quick: bool) -> Indices:
    """For each piece, the length of a sparse step when it is `packed`.

    `kept` has shape (n_pieces, n_rows, n_inputs), and is true where a weight is not zero. `rows`
    and `inputs` tell which of those each piece has.
    """
    piece, row, column = np.nonzero(kept)
    row += piece * kept.shape[1]
    places, n_rows = (np.cumsum(inputs, axis=1) - 1)[piece, column], rows.sum(axis=1)
    if is_quick:
        counts = np.zeros((rows.size, kept.shape[2] // WINDOW + 1), np.intp)
        np.add.at(counts, (row, places // WINDOW), 1)
        counts[:, 0] = np.maximum(counts[:, 0], 1)
        lengths = 2 * (counts + -(-counts // RUN)).sum(axis=1).reshape(rows.shape) - 1
        return ROW_BYTES * n_rows + np.sum(lengths * rows, axis=1) * inputs.any(axis=1)
    strides = np.where(np.diff(row, prepend=-1), places, np.diff(places, prepend=0))
    entries = np.maximum(-(-strides // _LONGEST_STRIDE), 1)
    counts = np.bincount(row, entries, rows.size).reshape(rows.shape).astype(np.intp)
    n_pairs = np.sum(np.maximum(-(-counts // 2), 1) * rows, axis=1)
    return ROW_BYTES * n_rows + np.minimum(3 * n_pairs, n_rows * inputs.sum(axis=1))


def _pairs(weights: Array) -> bytes:
    """Zero weights bridge the strides that are too long, and fill up the last pair."""
    entries, here = [], 0
    for place in np.flatnonzero(weights).tolist():
        while place - here > _LONGEST_STRIDE:
            entries.append((_LONGEST_STRIDE, 0))
            here += _LONGEST_STRIDE
        entries.append((place - here, int(weights[place]) % 256))
        here = place
    entries += [(0, 0)] * (len(entries) % 2 if entries else 2)
    pairs = zip(entries[::2], entries[1::2], strict=True)
    return b"".join(bytes([16 * a + b, u, v]) for (a, u), (b, v) in pairs)


def _runs(weights: Array) -> bytes:
    """No run is empty, so the first window may get a weight of zero."""
    is_stored = weights != 0
    is_stored[0] |= not is_stored[:WINDOW].any()
    places, data, here = np.flatnonzero(is_stored), b"", 0
    for window in np.unique(places // WINDOW).tolist():
        own = places[places // WINDOW == window]
        for run in np.split(own, range(RUN, len(own), RUN)):
            terms = np.column_stack([2 * (run % WINDOW), weights[run]]).astype(np.uint8)
            data += bytes([MAX_SHIFT + 1 + window - here, 16 * (RUN - len(run))]) + terms.tobytes()
            here = window
    return data[1:]


_WRITERS: dict[RowForm, Callable[[Array], bytes]] = {
    RowForm.DENSE: np.ndarray.tobytes,
    RowForm.PAIRS: _pairs,
    RowForm.RUNS: _runs,
}
