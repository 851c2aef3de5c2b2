"""Several circuits behind a tree of linear tests. It spends memory to save operations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from vanishing._blocks import slices
from vanishing._model import kernel
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit, Projection
from vanishing._typing import Array, Floats, Indices, Matrix

#: `evaluate`, of the kernel or of the reference.
Evaluator: TypeAlias = Callable[[Circuit, Matrix, Callable[[Floats], Array] | None], Array]

#: Rows are sorted by piece in blocks of this many values, which bounds the copies.
_BLOCK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Tree:
    """Each row is given to one of the `pieces`, all of which have the same outputs.

    The nodes are numbered as in a heap. From node i a row goes to 2i + 1, or to 2i + 2 if the i-th
    value of `tests` is positive. The nodes beyond the tests are the pieces, in order.
    """

    tests: Projection
    pieces: tuple[Circuit, ...]

    def __post_init__(self) -> None:
        require(len(self.pieces) == self.tests.size + 1 > 1, "its tests do not fit its pieces")
        require(self.tests.weights.size and not self.tests.sparse, "its tests are not dense")
        kinds = {(each.n_columns, each.n_outputs, each.dtype) for each in self.pieces}
        require(kinds == {(self.n_columns, self.n_outputs, self.dtype)}, "its pieces differ")

    @property
    def n_columns(self) -> int:
        return self.tests.n_columns

    @property
    def n_outputs(self) -> int:
        return self.pieces[0].n_outputs

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.tests.weights.dtype

    @property
    def n_ops(self) -> int:
        """Those of the dearest path."""
        return int(max(path_ops(self.tests) + [piece.n_ops for piece in self.pieces]))

    @property
    def n_bytes(self) -> int:
        return self.tests.n_bytes + sum(piece.n_bytes for piece in self.pieces)

    def astype(self, dtype: type[np.floating]) -> "Tree":
        pieces = tuple(piece.astype(dtype) for piece in self.pieces)
        return Tree(self._all_tests.astype(dtype).projection, pieces)

    def pruned(self) -> "Tree":
        return replace(self, pieces=tuple(piece.pruned() for piece in self.pieces))

    @cached_property
    def _all_tests(self) -> Circuit:
        return Circuit.of(self.tests)

    def apply(
        self, X: Matrix, evaluate: Evaluator, of_piece: Callable[[Circuit, Matrix], Array]
    ) -> Array:
        """``of_piece(piece, rows)`` for the rows of each piece, in the order of `X`."""
        example = of_piece(self.pieces[0], X[:0])
        result = np.empty((X.shape[0], *example.shape[1:]), example.dtype)
        for part in slices(X.shape[0], max(_BLOCK_VALUES // self.n_columns, 1)):
            block = X[part]
            reached = evaluate(self._all_tests, block, route)
            order = np.argsort(reached, kind="stable")
            ends = np.cumsum(np.bincount(reached))
            for piece, rows in zip(self.pieces, np.split(order, ends[:-1]), strict=False):
                if len(rows):
                    result[part][rows] = of_piece(piece, block[rows])
        return result


def route(values: Floats) -> Indices:
    """The piece that each row reaches, from the values of all tests at it."""
    rows, n_tests = np.arange(len(values)), values.shape[1]
    nodes = np.zeros(len(values), np.intp)
    for _ in range(depths(n_tests + 1)[-1]):
        above = values[rows, np.minimum(nodes, n_tests - 1)] > 0
        nodes = np.where(nodes < n_tests, 2 * nodes + 1 + above, nodes)
    return (nodes - n_tests).astype(np.min_scalar_type(n_tests))  # A narrow type sorts faster.


def depths(n_pieces: int) -> Indices:
    """How many tests lead to each piece."""
    return np.log2(np.arange(n_pieces, 2 * n_pieces)).astype(np.intp)


def path_ops(tests: Projection) -> Indices:
    """What it costs to reach each piece. A test is a product for each column, and a comparison."""
    return tests.n_ops - tests.weights.size + depths(tests.size + 1) * (len(tests.columns) + 1)


def pieces_of(circuit: Circuit | Tree) -> tuple[Circuit, ...]:
    return circuit.pieces if isinstance(circuit, Tree) else (circuit,)


def run(
    circuit: Circuit | Tree,
    X: Matrix,
    finish: Callable[[Floats], Array] | None = None,
    evaluate: Evaluator = kernel.evaluate,
) -> Array:
    """`evaluate`, for a circuit or a tree of them."""
    if isinstance(circuit, Tree):
        return circuit.apply(X, evaluate, lambda piece, rows: evaluate(piece, rows, finish))
    return evaluate(circuit, X, finish)


def projections_of(circuit: Circuit | Tree) -> list[Projection]:
    """Every part that reads the columns."""
    tests = [circuit.tests] if isinstance(circuit, Tree) else []
    return [*tests, *(piece.projection for piece in pieces_of(circuit))]
