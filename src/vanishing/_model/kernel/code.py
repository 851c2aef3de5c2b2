"""A circuit as two flat streams, which the kernel reads from start to end for each block of rows.

The kernel's tape starts with the columns in use, and the circuit's values follow. `words` holds

- about how many turns the inner loops take for a block, over which its prefetching is spread;
- the number of columns in use, and each one's place in a row;
- the number of steps, and for each its `Operation`, its `Activation`, a count, and so many items;
- the number of outputs, and each one's place.

An item is the place of its result, and then the places of two operands or, for a sum, the number of
its terms and their places. Places on the tape are offsets in values, and one value of the circuit
takes as many of those as there are rows in a block.

`numbers` holds each sum's bias and weights. In integers a sum starts at 0, a term has two places
and one number with their two int16 weights, and the shift and the bias come last.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fixed_point import split
from vanishing._model.quantizer import Quantizer
from vanishing._model.steps import Linear, Minimum
from vanishing._typing import Array, Indices

CACHE_LINE = 64
#: Columns are gathered from this many rows at once. More would evict each other from the cache.
GATHERED_ROWS = 8
#: A sparse item is one sum. A dense one is a group, whose sums share each load of a term.
Operation = IntEnum("Operation", "SPARSE DENSE PRODUCTS ABSOLUTE LOGARITHM MINIMUM")


class Layout(NamedTuple):
    """The rows of one pass of the kernel, and how many values of a dense step it sums at once."""

    n_rows: int
    group: int


#: Six sums of 64 bytes fill most of AVX2's registers: of one value, or of a group.
BATCH, DOUBLE_BATCH, ONE_ROW = Layout(96, 6), Layout(48, 6), Layout(1, 32)


class Flavour(NamedTuple):
    """What a kernel is specialised for. Nothing here depends on a circuit's size or weights."""

    #: int32 stands for integer arithmetic.
    sum_type: str
    input_type: np.dtype[np.generic]
    layout: Layout
    has_entry: bool
    has_logarithms: bool
    #: Whether to write the index of each row's largest output, rather than the outputs.
    is_argmax: bool
    #: Whether to fetch the next block of rows from memory during the work on this one.
    prefetches: bool


class Code(NamedTuple):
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
        steps = [*circuit.fused_parts()]
        words: list[Indices | list[int]] = [[n_turns, n_used], columns, [len(steps)]]
        numbers = [np.zeros(0, circuit.dtype if quantizer is None else np.int32)]

        def places(values: Indices, end: int) -> Indices:
            """Where `values` are on the tape. All must come before `end`."""
            check_indices("inputs", slots := n_used + values.astype(np.int64), below=n_used + end)
            return slots * layout.n_rows

        for step, activation, start in steps:
            targets = places(start + np.arange(step.size), circuit.size)
            if isinstance(step, Projection | Linear):
                # The projection's inputs are the columns, which come just before value 0.
                inputs = np.arange(-n_used, 0) if isinstance(step, Projection) else step.inputs
                size = 1 if step.sparse else layout.group
                kind = Operation.SPARSE if step.sparse else Operation.DENSE
                words.append([kind, activation, len(targets[::size])])
                groups = _groups(step, inputs, size, is_whole=quantizer is not None)
                for target, (terms, constants) in zip(targets[::size], groups, strict=True):
                    words += [[target, len(terms)], places(terms.ravel(), start)]
                    numbers.append(constants.T.ravel())
            elif step.size:
                operands = places(step.inputs, start)
                if isinstance(step, Minimum):  # Each input in turn meets the least so far.
                    targets = np.resize(targets, len(operands))
                    operands = np.concatenate([operands[:1], targets[1:], operands])
                items = np.vstack([targets, np.resize(operands, (2, len(targets)))]).T.ravel()
                words += [[Operation[type(step).__name__.upper()], activation, len(targets)], items]
        words += [[circuit.n_outputs], places(circuit.outputs, circuit.size)]
        streams = np.concatenate(words).astype(np.int32), np.concatenate(numbers)
        return cls(*streams, _entry(first, quantizer), tape_size)


def _entry(first: Projection, quantizer: Quantizer | None) -> Array:
    """Each column's center and limit, or its scale's bits, offset and limits. Then its `logged`."""
    if quantizer is not None:
        used = quantizer.restricted(first.columns)
        scales = (2.0**used.exponents).astype(np.float32).view(np.int32)
        table = np.column_stack([scales, used.offsets, used.low, used.high, used.logged])
        return table.astype(np.int32)
    entry = np.empty((len(first.columns), 3))
    entry[:, 0] = 0 if first.center is None else first.center
    entry[:, 1] = np.inf if first.limit is None else first.limit
    entry[:, 2] = 0 if first.logged is None else first.logged
    return entry[:0] if first.center is None and first.limit is None else entry


def _groups(
    sums: Projection | Linear, inputs: Indices, size: int, is_whole: bool
) -> Iterator[tuple[Indices, Array]]:
    """For each `size` sums, the inputs of their terms and a row of numbers for each sum."""
    table = np.column_stack([*(split(sums.weights) if is_whole else [sums.weights]), sums.bias])
    table = np.pad(table, [(0, -len(table) % size), (0, 0)])
    for group in table.reshape(-1, size, table.shape[1]):
        used = np.flatnonzero(group[:, : len(inputs)].any(axis=0))
        if not is_whole:
            yield inputs[used], group[:, [-1, *used]]
            continue
        pairs = np.resize(inputs[used], ((len(used) + 1) // 2, 2))
        weights = np.zeros((size, 2 + pairs.size), np.int16)
        weights[:, 2 : 2 + len(used)] = group[:, used]
        yield pairs, np.hstack([weights.view(np.int32), group[:, -2:].astype(np.int32)])
