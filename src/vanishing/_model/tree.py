"""Several circuits, of which a row runs only a few. It spends memory to save operations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from vanishing._blocks import slices
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import Finish, evaluate
from vanishing._typing import Array, Floats, Indices, Matrix

#: `evaluate`, of the kernel or of the reference.
Evaluator: TypeAlias = Callable[[Circuit, Matrix, Finish], Array]
#: The numbers of some rows, or None for all rows.
Subset: TypeAlias = Indices | None

#: Rows walk through a tree in blocks of this many values, which bounds the copies.
_BLOCK_VALUES = 2**22
#: Finding a row's lead takes two comparisons for each output.
LEAD_OPS = 2
#: No lead among int16 scores reaches this.
MAX_MARGIN = 2.0**16


@dataclass(frozen=True, eq=False)
class Tree:
    """Each row is answered by one of the `pieces`, all of which have the same outputs.

    The `tests` choose a row's first piece. Their nodes are numbered as in a heap. From node i a row
    goes to 2i + 1, or to 2i + 2 if the i-th value of `tests` is positive. The nodes beyond the
    tests are the first pieces, in order. Without tests there is one first piece.

    One more piece follows for each of the `margins`. A row goes on to it if its *lead*, its largest
    output less its second largest, is below that margin. Otherwise the row exits.
    """

    tests: Projection | None
    pieces: tuple[Circuit, ...]
    margins: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        fits = len(self.pieces) == self.n_tests + 1 + len(self.margins) > 1
        require(fits, "its tests do not fit its pieces")
        kinds = {(each.n_columns, each.n_outputs, each.dtype) for each in self.pieces}
        if (tests := self.tests) is not None:
            require(tests.weights.size and not tests.sparse, "its tests are not dense")
            kinds.add((tests.n_columns, self.n_outputs, tests.weights.dtype))
        require(len(kinds) == 1, "its pieces differ")
        is_valid = all(0 <= each <= MAX_MARGIN and self.n_outputs > 1 for each in self.margins)
        require(is_valid, "a margin is out of range")

    @property
    def n_tests(self) -> int:
        return 0 if self.tests is None else self.tests.size

    @property
    def n_columns(self) -> int:
        return self.pieces[0].n_columns

    @property
    def n_outputs(self) -> int:
        return self.pieces[0].n_outputs

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.pieces[0].dtype

    @property
    def later_pieces(self) -> tuple[Circuit, ...]:
        return self.pieces[self.n_tests + 1 :]

    @cached_property
    def stage_ops(self) -> Indices:
        """What each stage adds to a row's cost. The first is that of the dearest first piece."""
        firsts = [piece.n_ops for piece in self.pieces[: self.n_tests + 1]]
        first = np.max(firsts if self.tests is None else path_ops(self.tests) + firsts)
        ops = np.array([first, *(piece.n_ops for piece in self.later_pieces)])
        ops[:-1] += LEAD_OPS * self.n_outputs
        return ops

    @property
    def n_ops(self) -> int:
        """Those of the dearest path."""
        return int(self.stage_ops.sum())

    def astype(self, dtype: type[np.floating]) -> "Tree":
        tests = None if self.router is None else self.router.astype(dtype).projection
        return Tree(tests, tuple(piece.astype(dtype) for piece in self.pieces), self.margins)

    def pruned(self) -> "Tree":
        return replace(self, pieces=tuple(piece.pruned() for piece in self.pieces))

    @cached_property
    def router(self) -> Circuit | None:
        return None if self.tests is None else Circuit.of(self.tests)

    def walk(
        self,
        values_of: Callable[[Circuit], Floats],
        answer: Callable[[Circuit, Subset, float], Indices],
    ) -> None:
        """Call ``answer(piece, rows, margin)`` for each piece that some rows reach.

        That returns those of the rows whose lead is below the margin. `values_of` gives a
        circuit's outputs at all rows.
        """
        margins = *self.margins, 0.0
        if self.router is None:
            unsure = answer(self.pieces[0], None, margins[0])
        else:
            reached = route(values_of(self.router))
            order, ends = np.argsort(reached, kind="stable"), np.cumsum(np.bincount(reached))
            groups = zip(self.pieces, np.split(order, ends[:-1]), strict=False)
            left = (answer(piece, rows, margins[0]) for piece, rows in groups if len(rows))
            unsure = np.concatenate([order[:0], *left])
        for piece, margin in zip(self.later_pieces, margins[1:], strict=True):
            if len(unsure):
                unsure = answer(piece, unsure, margin)


def route(values: Floats) -> Indices:
    """The piece that each row reaches, from the values of all tests at it."""
    rows, n_tests = np.arange(len(values)), values.shape[1]
    nodes = np.zeros(len(values), np.intp)
    for _ in range(depths(n_tests + 1)[-1]):
        above = values[rows, np.minimum(nodes, n_tests - 1)] > 0
        nodes = np.where(nodes < n_tests, 2 * nodes + 1 + above, nodes)
    return (nodes - n_tests).astype(np.min_scalar_type(n_tests))  # A narrow type sorts faster.


def leads(values: Floats) -> Floats:
    """Each row's largest value less its second largest."""
    top = np.partition(values, -2, axis=1)
    with np.errstate(over="ignore"):
        return top[:, -1] - top[:, -2]


def depths(n_pieces: int) -> Indices:
    """How many tests lead to each piece."""
    return np.log2(np.arange(n_pieces, 2 * n_pieces)).astype(np.intp)


def path_ops(tests: Projection) -> Indices:
    """What it costs to reach each piece. A test is a product for each column, and a comparison."""
    return tests.n_ops - tests.weights.size + depths(tests.size + 1) * (len(tests.columns) + 1)


def pieces_of(circuit: Circuit | Tree) -> tuple[Circuit, ...]:
    return circuit.pieces if isinstance(circuit, Tree) else (circuit,)


def circuits_in(circuit: Circuit | Tree) -> list[Circuit]:
    """The pieces, after the router if there is one."""
    router = circuit.router if isinstance(circuit, Tree) else None
    return [each for each in (router, *pieces_of(circuit)) if each is not None]


def columns_read(circuit: Circuit | Tree) -> Indices:
    return np.unique(np.concatenate([each.projection.columns for each in circuits_in(circuit)]))


def run(
    circuit: Circuit | Tree, X: Matrix, finish: Finish = None, evaluate: Evaluator = evaluate
) -> Array:
    """`evaluate`, for a circuit or a tree of them."""
    if isinstance(circuit, Circuit):
        return evaluate(circuit, X, finish)

    def of_block(block: Matrix) -> Array:
        values = np.empty((block.shape[0], circuit.n_outputs), circuit.dtype)

        def answer(piece: Circuit, subset: Subset, margin: float) -> Indices:
            rows = np.arange(len(values)) if subset is None else subset
            values[rows] = found = evaluate(piece, block if subset is None else block[rows], None)
            return rows[leads(found) < margin] if margin else rows[:0]

        circuit.walk(lambda tests: evaluate(tests, block, None), answer)
        return values if finish is None else finish(values)

    step = max(_BLOCK_VALUES // (circuit.n_columns + circuit.n_outputs), 1)
    return np.concatenate([of_block(X[part]) for part in slices(X.shape[0], step)])
