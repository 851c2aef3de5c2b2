"""A sparse model while it is being taught: one network, or several behind a tree of tests."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from vanishing._fitting.classifier.lessons import TEMPERATURE, Lessons
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.routing import balanced_tests, n_tested, reached
from vanishing._fitting.classifier.shapes import Sizes
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.layers import Dense, chained, forward, piece, side_by_side
from vanishing._fitting.training.losses import CrossEntropy, calibration, probabilities
from vanishing._fitting.training.pruning import Limits, pruned_layers
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.tree import Tree, path_ops
from vanishing._typing import Floats, Indices

_EPOCHS = 260
#: A student that starts from its teacher has less to unlearn than one that starts afresh.
_FRESH_RATE, _WARM_RATE = 0.025, 0.012
#: Training stops at this many rows, or this many multiply-adds in its forward passes.
_MAX_ROWS, _MAX_WORK = 6e6, 1.2e11
_FEWEST_STEPS, _SMALLEST_BATCH = 1000, 48
#: So many lessons tell how near a student is to its teacher.
_EXAM_ROWS = 8000
#: The tests of a tree are drawn from this many lessons for each piece.
_ROWS_PER_PIECE = 500
#: The weight in the loss of the polynomials' mean absolute value on their own class.
_VANISHING = 0.008


@dataclass(frozen=True)
class Student:
    """Its layers have a leading axis of pieces, and give the scores over `TEMPERATURE`."""

    lessons: Lessons
    layers: list[Dense]
    owners: Indices
    #: The shape that it started with, unless it started as its teacher.
    fresh: Sizes | None
    #: A row for each test of a tree: its weights and then its bias. One piece needs none.
    tests: Floats
    #: What it was last pruned to.
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def starting_as(cls, network: Network, lessons: Lessons, fresh: Sizes | None) -> Self:
        first, *middle, head = network.layers
        first = replace(first, weights=lessons.on_inputs(first.weights))
        head = Dense(head.weights / TEMPERATURE, head.bias / TEMPERATURE)
        layers = [layer.repeated(1) for layer in [first, *middle, head]]
        no_tests = np.zeros((0, lessons.n_columns + 1), np.float32)
        return cls(lessons, layers, network.owners, fresh, no_tests)

    @property
    def n_pieces(self) -> int:
        return len(self.tests) + 1

    def routed(self, n_pieces: int, budget: Budget) -> Self:
        """At most so many copies of this student, behind tests of the best columns."""
        if n_pieces == 1:
            return self
        lessons = self.lessons
        inputs, scores = lessons.draw(_ROWS_PER_PIECE * n_pieces)
        places = lessons.best_inputs(n_tested(n_pieces, budget, lessons.ops_per_column))
        known = lessons.inputs[:, places]
        found = balanced_tests(inputs[:, places], scores.argmax(axis=0), known, n_pieces)
        if found is None:
            return self.routed(n_pieces // 2, budget)
        tests = np.zeros((n_pieces - 1, lessons.n_columns + 1), np.float32)
        tests[:, [*places, -1]] = found
        return replace(
            self, layers=[each.repeated(n_pieces) for each in piece(self.layers, 0)], tests=tests
        )

    def trained(self, budget: Budget, effort: float = 1.0) -> "Student":
        return trained_together([self], budget, effort)[0]

    def calibrated(self, most: float) -> Self:
        """With its scores times `most` or less: it may be less right than the teacher it copies."""
        examples, (*front, head) = self.lessons.examples, self.layers
        scores = self.scores(self.lessons.inputs).T.astype(np.float64)
        factor = min(calibration(scores, examples.prior_shift, examples.y, examples.weights), most)
        head = replace(head, weights=factor * head.weights, bias=factor * head.bias)
        return replace(self, layers=[*front, head])

    def scores(self, inputs: Floats) -> Floats:
        """A column of class scores for each row of `inputs`."""
        pieces = reached(inputs, self.tests)
        scores = np.empty((self.lessons.examples.n_classes, len(inputs)), np.float32)
        for number in np.unique(pieces):
            own = pieces == number
            scores[:, own] = TEMPERATURE * forward(piece(self.layers, number), inputs[own].T)
        return scores

    def costs(self) -> tuple[int, int]:
        """Its operations, and a bound on its bytes."""
        masks = [layer.weights != 0 for layer in self.layers]
        ops, n_bytes = self._limits(self.budget).costs(self.layers, masks)
        router_ops, router_bytes = self._router_costs(self.budget)
        return int(ops.max()) + router_ops, int(n_bytes.sum()) + router_bytes

    def regret(self) -> float:
        """Its half Brier score less the teacher's, if the teacher's probabilities were true."""
        inputs, scores = self.lessons.draw(_EXAM_ROWS)
        misses = probabilities(self.scores(inputs)) - probabilities(scores)
        return float(np.mean(np.sum(misses**2, axis=0))) / 2

    def circuit(self) -> Circuit | Tree:
        """The class scores as a function of raw rows, without what the cuts have left unused."""
        pieces = []
        for number in range(self.n_pieces):
            *front, head = (layer.in_double() for layer in piece(self.layers, number))
            bias = TEMPERATURE * head.bias + self.lessons.examples.prior_shift
            layers = [*front, Dense(TEMPERATURE * head.weights, bias)]
            first = replace(self.lessons.projection(front[0].weights, front[0].bias), sparse=True)
            pieces.append(chained(Circuit.of(first), layers, sparse=True).pruned())
        return Tree(self._router(), tuple(pieces)) if len(self.tests) else pieces[0]

    def kept_owners(self) -> Indices:
        """The owners of the polynomials that are in `circuit`."""
        return self.owners[np.nonzero(self.layers[-1].weights.any(axis=1))[1]]

    def _router(self) -> Projection:
        tests = self.tests.astype(np.float64)
        return self.lessons.projection(tests[:, :-1], tests[:, -1]).restricted(
            np.arange(len(tests))
        )

    def _limits(self, budget: Budget) -> Limits:
        # In int8, the quantizer of a tree lists its columns apart from the pieces' own lists.
        extra = 2 * (budget.is_int8 and self.n_pieces > 1)
        budget = replace(budget, entry_bytes=budget.entry_bytes + extra)
        return Limits(budget, self.lessons.ops_per_column)

    def _router_costs(self, budget: Budget) -> tuple[int, int]:
        if self.n_pieces == 1:
            return 0, 0
        router, budget = self._router(), self._limits(budget).budget
        n_bytes = budget.dense_bytes(router.weights.size, router.size)
        n_bytes += len(router.columns) * budget.column_bytes(self.lessons.ops_per_column)
        return int(path_ops(router).max()), n_bytes


def trained_together(students: list[Student], budget: Budget, effort: float) -> list[Student]:
    """Students of one shape, each pruned to `budget`, in `effort` times the full training.

    Every piece gets the share that the dearest router and the most pieces among them leave.
    """
    first = students[0]
    examples, n_pieces = first.lessons.examples, max(each.n_pieces for each in students)
    size = int(np.clip(2 ** round(np.log2(len(examples) / 40)), 64, 256))
    size = max(size // n_pieces, _SMALLEST_BATCH)
    n_weights = sum(layer.weights[0].size for layer in first.layers)
    n_rows = min(_EPOCHS * len(examples), _MAX_ROWS, _MAX_WORK / n_weights)
    n_steps = int(max(effort * n_rows / size / n_pieces, effort**0.5 * _FEWEST_STEPS))
    ops, n_bytes = np.max([each._router_costs(budget) for each in students], axis=0).tolist()
    share = replace(budget, ops=budget.ops - ops, bytes=(budget.bytes - n_bytes) / n_pieces)
    batches = map(_joined, *(each.lessons.batches(size, n_steps, each.tests) for each in students))
    loss = CrossEntropy(first.owners, _VANISHING * examples.n_classes / len(first.owners))
    start = side_by_side([each.layers for each in students])
    rate = _FRESH_RATE if first.fresh else _WARM_RATE
    layers = pruned_layers(start, loss, batches, first._limits(share), n_steps, rate)
    ends = np.cumsum([each.n_pieces for each in students])
    return [
        replace(each, layers=piece(layers, slice(end - each.n_pieces, end)), budget=budget)
        for each, end in zip(students, ends, strict=True)
    ]


def _joined(*batches: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    inputs, targets = zip(*batches, strict=True)
    return (np.concatenate(inputs), np.concatenate(targets)) if batches[1:] else batches[0]
