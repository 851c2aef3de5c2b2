"""A circuit as two flat streams, which the kernel reads from start to end for each block of rows.

The kernel's tape starts with the columns in use, and the circuit's values follow. `words` holds

- about how many turns the inner loops take for a block, over which its prefetching is spread;
- the number of columns in use, and each one's place in a row;
- for each step: its `Operation`, where its values go, a count, and then its operands;
- `Operation.END`, the number of outputs, and each one's place.

`numbers` holds the biases and weights in the order of their use. Places on the tape are offsets in
values, and one value of the circuit takes as many of those as there are rows in a block.

In integer arithmetic a term of a sum has two places, and its number is their two int16 weights. The
shift and the bias come after the terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fixed_point import split
from vanishing._model.fusion import fused_steps
from vanishing._model.quantizer import Quantizer
from vanishing._model.steps import Absolute, Linear, Logarithm, Minimum, Products
from vanishing._typing import Array, Floats, Indices

#: Rows of these types are read as they are.
INPUT_TYPES = frozenset(map(np.dtype, (np.float32, np.float64, np.uint8, np.int16)))
CACHE_LINE = 64
#: Columns are gathered from this many rows at once. More would evict each other from the cache.
GATHERED_ROWS = 8

_Sums: TypeAlias = Projection | Linear


class Operation(IntEnum):
    END = 0
    #: An `Activation`. Then for each value, the number of its terms and their places.
    SPARSE = 1
    #: The same for each group of values, which share their terms and so each load of one.
    DENSE = 2
    #: Two places for each value.
    PRODUCTS = 3
    #: One place for each value.
    ABSOLUTE = 4
    #: The places of which one value is the least.
    MINIMUM = 5
    #: One place for each value.
    LOGARITHM = 6


class Layout(NamedTuple):
    """What one pass of the kernel works on."""

    n_rows: int
    #: How many values of a dense step are summed at once.
    group: int

    @classmethod
    def for_batches(cls, dtype: np.dtype[np.generic]) -> "Layout":
        """Six sums of 64 bytes fill most of AVX2's registers: of one value, or of a group."""
        return cls(n_rows=6 * 64 // dtype.itemsize, group=6)


ONE_ROW = Layout(n_rows=1, group=32)


class Flavour(NamedTuple):
    """What a kernel is specialised for. Nothing here depends on a circuit's size or weights."""

    #: int32 stands for integer arithmetic.
    sum_type: np.dtype[np.generic]
    input_type: np.dtype[np.generic]
    layout: Layout
    has_entry: bool
    has_logarithms: bool
    #: Whether to write the index of each row's largest output, rather than the outputs.
    is_argmax: bool
    #: Whether to fetch the next block of rows from memory during the work on this one.
    prefetches: bool


@dataclass(frozen=True)
class Code:
    """Private copies of a circuit's contents, every place in which is known to be in bounds."""

    words: Array
    numbers: Array
    #: The constants that take each column in use to the tape, if any. The last is 1 for a log.
    entry: Array
    tape_size: int

    @classmethod
    def of(cls, circuit: Circuit, layout: Layout, quantizer: Quantizer | None = None) -> "Code":
        first = circuit.projection
        columns, n_used = first.columns.copy(), len(first.columns)
        check_indices("columns", columns, below=circuit.n_columns)
        # The last group of a dense step is filled up with zero weights, and writes past its end.
        tape_size = (n_used + circuit.size + layout.group) * layout.n_rows
        require(tape_size < 2**31, "it has too many values")
        n_turns = 1 + circuit.n_ops + n_used * layout.n_rows // GATHERED_ROWS
        words: list[Indices | list[int]] = [[n_turns, n_used], columns]
        numbers: list[Array] = [np.zeros(0, circuit.dtype if quantizer is None else np.int32)]
        groups_of = _groups if quantizer is None else _integer_groups

        def places(values: Indices, start: int) -> Indices:
            """Where `values` are on the tape. All must have been written before `start`."""
            check_indices("inputs", slots := n_used + values.astype(np.int64), below=n_used + start)
            return slots * layout.n_rows

        for step, activation, start in fused_steps(circuit):
            target = (n_used + start) * layout.n_rows
            require(start + step.size <= circuit.size, "a step does not fit its tape")
            match step:
                case Products():
                    pairs = np.column_stack([step.left, step.right]).ravel()
                    words += [[Operation.PRODUCTS, target, step.size], places(pairs, start)]
                case Absolute():
                    words += [[Operation.ABSOLUTE, target, step.size], places(step.inputs, start)]
                case Logarithm():
                    words += [[Operation.LOGARITHM, target, step.size], places(step.inputs, start)]
                case Minimum():
                    count = len(step.inputs)
                    words += [[Operation.MINIMUM, target, count], places(step.inputs, start)]
                case _:
                    # The projection's inputs are the columns, which come just before value 0.
                    inputs = np.arange(-n_used, 0) if isinstance(step, Projection) else step.inputs
                    groups = list(groups_of(step, inputs, 1 if step.sparse else layout.group))
                    operation = Operation.SPARSE if step.sparse else Operation.DENSE
                    words.append([operation, target, len(groups), activation])
                    for terms, constants in groups:
                        words += [[len(terms)], places(terms.ravel(), start)]
                        numbers.append(constants)
        words += [[Operation.END, circuit.n_outputs], places(circuit.outputs, circuit.size)]
        entry = _centring(first) if quantizer is None else _quantizing(quantizer, columns)
        return cls(
            np.concatenate(words).astype(np.int32), np.concatenate(numbers), entry, tape_size
        )


def _centring(first: Projection) -> Floats:
    """Each column's center, its limit and whether it is logged, or nothing if it needs none."""
    if first.center is None and first.limit is None:
        return np.zeros((0, 3))
    entry = np.empty((len(first.columns), 3))
    entry[:, 0] = 0 if first.center is None else first.center
    entry[:, 1] = np.inf if first.limit is None else first.limit
    entry[:, 2] = 0 if first.logged is None else first.logged
    return entry


def _quantizing(quantizer: Quantizer, columns: Indices) -> Array:
    """Each column's scale as the bits of a float32, its offset, limits and `logged`."""
    used = quantizer.restricted(columns)
    scales = (2.0**used.exponents).astype(np.float32).view(np.int32)
    return np.column_stack([scales, used.offsets, used.low, used.high, used.logged]).astype(
        np.int32
    )


def _groups(sums: _Sums, inputs: Indices, size: int) -> Iterator[tuple[Indices, Floats]]:
    """For each `size` values: their inputs, and their biases followed by each input's weights."""
    table = np.column_stack([sums.bias, sums.weights])
    table = np.pad(table, [(0, -len(table) % size), (0, 0)])
    for group in table.reshape(-1, size, len(inputs) + 1):
        used = group[:, 1:].any(axis=0)
        yield inputs[used], group[:, np.append(True, used)].T.ravel()


def _integer_groups(sums: _Sums, inputs: Indices, size: int) -> Iterator[tuple[Indices, Array]]:
    """For each `size` values: their inputs in pairs, each pair's weights, and shifts and biases."""
    table = np.column_stack([*split(sums.weights), sums.bias]).astype(np.int32)
    table = np.pad(table, [(0, -len(table) % size), (0, 0)])
    for group in table.reshape(-1, size, len(inputs) + 2):
        used = np.flatnonzero(group[:, :-2].any(axis=0))
        weights = np.zeros((size, len(used) + len(used) % 2), np.int16)
        weights[:, : len(used)] = group[:, used]
        pairs = np.resize(inputs[used], (weights.shape[1] // 2, 2))
        yield pairs, np.hstack([weights.view(np.int32), group[:, -2:]]).T.ravel()
