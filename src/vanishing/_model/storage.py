"""The constant tables of exported C, and so the bytes that a model takes.

The exporter defines the very tables that are listed here, and a model's size is their sum. A fit
plans with the bounds beside them, since it has no weights yet.

A row of an int8 step ends in a byte for its shift, which is below 16, and two for its bias. Before:

| form | holds | bytes for a weight |
|---|---|---|
| dense | every weight | 1 |
| pairs | two weights after each byte with the two strides that lead to their inputs | 1.5 |
| runs | up to `RUN` weights, each after its input's place in a `WINDOW` of inputs | 2 |

Pairs are the smallest form of a sparse row, and runs the quickest. A run starts with 16 times the
number of weights that it lacks. All but the last end in 16 plus the windows to move on by.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vanishing._blocks import as_selector
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.encoding import Encoding
from vanishing._model.fixed_point import BIAS_STEP, MAX_SHIFT, split
from vanishing._model.quantizer import CONSTANTS, Quantizer
from vanishing._model.steps import Linear, Products, Step
from vanishing._model.tree import Tree, circuits_in
from vanishing._typing import Array, Indices

#: Consecutive indices are a slice, and one number for all is an int. Neither takes any bytes.
Table: TypeAlias = Array | slice | int
#: Tables by their roles.
Tables: TypeAlias = dict[str, Table]

#: What a row takes beside its weights: a shift and a bias.
ROW_BYTES = 3
#: A place is an offset in bytes, which spares a small processor a shift for each weight.
RUN, WINDOW = 14, 128
_LONGEST_STRIDE = 15


@dataclass(frozen=True, kw_only=True)
class Storage:
    """The form in which a model keeps its weights."""

    dtype: type[np.floating] = np.float32
    #: Whether the weights are int8, which leaves `dtype` without effect.
    is_int8: bool = False
    #: Whether int8 weights take their quickest form, rather than the smallest.
    is_quick: bool = False
    #: For a plan: what each column that is read costs in the tables before the circuit.
    entry_bytes: int = 0

    def weight_tables(self, sums: Projection | Linear) -> dict[str, Array]:
        """In int8 there is one, whose role is its form."""
        if self.is_int8:
            forms = ["runs"] if self.is_quick else ["dense", "pairs"]
            forms = forms if sums.sparse and sums.weights.size else ["dense"]
            return min(({form: _packed(sums, form)} for form in forms), key=total_bytes)
        weights, bias = sums.weights, sums.bias.astype(sums.weights.dtype)
        bias = sums.rounded()[1] if isinstance(sums, Projection) else bias
        if not sums.sparse:
            return {"weights": weights.T, "bias": bias}
        index_type, (rows, places) = np.min_scalar_type(weights.shape[1]), np.nonzero(weights)
        counts = np.bincount(rows, minlength=len(weights))
        indices = {"counts": counts.astype(index_type), "places": places.astype(index_type)}
        return indices | {"weights": weights[rows, places], "bias": bias}

    def n_bytes(self, circuit: Circuit | Tree) -> int:
        total = 0
        for each in circuits_in(circuit):
            total += total_bytes({"outputs": index_table(each.outputs)})
            for part in each.parts:
                total += total_bytes(input_tables(part))
                if isinstance(part, Projection | Linear):
                    total += total_bytes(self.weight_tables(part))
        return total

    @property
    def itemsize(self) -> int:
        return 1 if self.is_int8 else np.dtype(self.dtype).itemsize

    def column_bytes(self, ops_per_column: int) -> int:
        """A bound for each column that is read: its index, and its constants."""
        return self.entry_bytes + (0 if self.is_int8 else 2 + self.itemsize * ops_per_column)

    def input_bytes(self, n_columns: int, ops_per_column: int, n_monomials: int) -> int:
        """A bound for the columns and the monomials that a dense model reads."""
        total = n_columns * self.column_bytes(ops_per_column)
        if self.is_int8:  # A monomial has two indices for its factors, and one that gathers it.
            return total + 5 * n_monomials
        return total - 2 * (n_columns == 1)  # One column needs no index.

    def dense_bytes(self, n_weights: int, n_rows: int) -> int:
        return self.itemsize * n_weights + n_rows * (ROW_BYTES if self.is_int8 else self.itemsize)

    def sparse_bytes(self, kept: Array, rows: Array, inputs: Array) -> Indices:
        """A bound for one step of each piece, which is exact in int8.

        `kept` has shape (n_pieces, n_rows, n_inputs), and is true where a weight is not zero.
        `rows` and `inputs` tell which of those each piece has.
        """
        if not self.is_int8:
            n_constants = np.count_nonzero(kept, axis=(1, 2)) + rows.sum(axis=1)
            return n_constants * (self.itemsize + 1 + (inputs.sum(axis=1) > 255))
        piece, row, column = np.nonzero(kept)
        row += piece * kept.shape[1]
        places, n_rows = (np.cumsum(inputs, axis=1) - 1)[piece, column], rows.sum(axis=1)
        if self.is_quick:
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


def total_bytes(tables: Mapping[str, Table]) -> int:
    return sum(table.nbytes for table in tables.values() if isinstance(table, np.ndarray))


def index_table(indices: Indices) -> Table:
    """`indices` in the narrowest type that holds them."""
    run = as_selector(indices)
    return run if isinstance(run, slice) else run.astype(np.min_scalar_type(run.max()))


def input_tables(part: Projection | Step) -> Tables:
    if isinstance(part, Products):
        return {"left": index_table(part.left), "right": index_table(part.right)}
    if not isinstance(part, Projection):
        return {"inputs": index_table(part.inputs)}
    tables: Tables = {"inputs": index_table(part.columns), **part.rounded()[0]}
    if part.logged is not None and part.logged.any():
        tables["logged"] = _shared(part.logged, np.uint8)
    return tables


def quantizer_tables(quantizer: Quantizer) -> Tables:
    tables = {key: _shared(getattr(quantizer, key), kind) for key, (kind, _) in CONSTANTS.items()}
    return tables | {"column": index_table(quantizer.columns)}


def quantizer_bytes(quantizer: Quantizer) -> int:
    """A bound on what each of its columns costs, whichever of them are kept."""
    tables = quantizer_tables(quantizer) | {"column": 0}
    return _index_bytes(quantizer) + total_bytes(tables) // len(quantizer.columns)


def encoding_tables(encoding: Encoding, is_int8: bool) -> Tables:
    values = encoding.values.astype(np.int16) if is_int8 else encoding.values
    matches = encoding.matches.astype(np.uint8)
    return {"source": index_table(encoding.columns), "value": values, "match": matches}


def feature_bytes(encoding: Encoding, is_int8: bool) -> int:
    """A bound on what a feature costs beyond what is planned for any column.

    That is its match. In int8 it is also its value and its index, and the quantizer's constants
    for a column, none of which it can share with the categories.
    """
    constants = sum(np.dtype(kind).itemsize for kind, _ in CONSTANTS.values())
    return 3 + 2 * _index_bytes(encoding) + constants if is_int8 else 1


def _index_bytes(reader: Quantizer | Encoding) -> int:
    return np.min_scalar_type(reader.n_columns - 1).itemsize


def _shared(values: Array, kind: type[np.integer]) -> Table:
    return values.astype(kind) if len(np.unique(values)) > 1 else int(values[:1].sum())


def _packed(sums: Projection | Linear, form: str) -> Array:
    write = {"pairs": _pairs, "runs": _runs}.get(form, lambda row: row.tobytes())
    rows = zip(*split(sums.weights), (sums.bias // BIAS_STEP).astype(int), strict=True)
    data = b"".join(write(row) + struct.pack("<Bh", shift, bias) for row, shift, bias in rows)
    return np.frombuffer(data, np.uint8)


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
