"""The constant tables of exported C, and so the bytes that a model takes.

The exporter defines the very tables that are listed here, and a model's size is their sum. A fit
plans with the bounds beside them, since it has no weights yet.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.encoding import Encoding
from vanishing._model.packing import ROW_BYTES, packed, packed_bytes
from vanishing._model.quantizer import CONSTANTS, Quantizer
from vanishing._model.steps import Linear, Products, Step, as_selector
from vanishing._model.tree import Tree, circuits_in
from vanishing._typing import Array, Indices

#: Consecutive indices are a slice, and one number for all is an int. Neither takes any bytes.
Table: TypeAlias = Array | slice | int
#: Tables by their roles.
Tables: TypeAlias = dict[str, Table]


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
        """In int8 there is one, whose role is its `RowForm`."""
        if self.is_int8:
            data, form = packed(sums, self.is_quick)
            return {form: np.frombuffer(data, np.uint8)}
        weights = sums.weights
        bias = (
            sums.rounded_bias if isinstance(sums, Projection) else sums.bias.astype(weights.dtype)
        )
        if not sums.sparse:
            return {"weights": weights.T, "bias": bias}
        index_type, (rows, places) = np.min_scalar_type(weights.shape[1]), np.nonzero(weights)
        return {
            "counts": np.bincount(rows, minlength=len(weights)).astype(index_type),
            "places": places.astype(index_type),
            "weights": weights[rows, places],
            "bias": bias,
        }

    def n_bytes(self, circuit: Circuit | Tree) -> int:
        tables: list[Table] = []
        for each in circuits_in(circuit):
            tables.append(index_table(each.outputs))
            for part in each.parts:
                tables += input_tables(part).values()
                if isinstance(part, Projection | Linear):
                    tables += self.weight_tables(part).values()
        return total_bytes(*tables)

    @property
    def itemsize(self) -> int:
        """The bytes of one weight."""
        return 1 if self.is_int8 else np.dtype(self.dtype).itemsize

    def column_bytes(self, ops_per_column: int) -> int:
        """A bound for each column that is read: its index, and its constants."""
        return self.entry_bytes + (0 if self.is_int8 else 2 + self.itemsize * ops_per_column)

    def dense_bytes(self, n_weights: int, n_rows: int) -> int:
        return self.itemsize * n_weights + n_rows * (ROW_BYTES if self.is_int8 else self.itemsize)

    def sparse_bytes(self, kept: Array, rows: Array, inputs: Array) -> Indices:
        """A bound for one step of each piece. The arguments are those of `packed_bytes`."""
        if self.is_int8:
            return packed_bytes(kept, rows, inputs, self.is_quick)
        n_constants = np.count_nonzero(kept, axis=(1, 2)) + rows.sum(axis=1)
        return n_constants * (self.itemsize + 1 + (inputs.sum(axis=1) > 255))


def total_bytes(*tables: Table) -> int:
    return sum(table.nbytes for table in tables if isinstance(table, np.ndarray))


def index_table(indices: Indices) -> Table:
    """`indices` in the narrowest type that holds them."""
    run = as_selector(indices)
    return run if isinstance(run, slice) else run.astype(np.min_scalar_type(run.max()))


def input_tables(part: Projection | Step) -> Tables:
    """Those that say what a part of a circuit reads."""
    if isinstance(part, Products):
        return {"left": index_table(part.left), "right": index_table(part.right)}
    if not isinstance(part, Projection):
        return {"inputs": index_table(part.inputs)}
    tables: Tables = {"inputs": index_table(part.columns), **part.rounded_entry}
    if part.logged is not None and part.logged.any():
        tables["logged"] = _shared(part.logged, np.uint8)
    return tables


def quantizer_tables(quantizer: Quantizer) -> Tables:
    tables = {
        name: _shared(getattr(quantizer, name), kind) for name, (kind, _) in CONSTANTS.items()
    }
    return tables | {"column": index_table(quantizer.columns)}


def quantizer_bytes(quantizer: Quantizer) -> int:
    """A bound on what each of its columns costs, whichever of them are kept."""
    tables = quantizer_tables(quantizer) | {"column": 0}
    return _index_bytes(quantizer) + total_bytes(*tables.values()) // len(quantizer.columns)


def encoding_tables(encoding: Encoding, is_int8: bool) -> Tables:
    return {
        "source": index_table(encoding.columns),
        "value": encoding.values.astype(np.int16) if is_int8 else encoding.values,
        "match": encoding.matches.astype(np.uint8),
    }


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
