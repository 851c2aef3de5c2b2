"""Disturbed rows without end, each with a teacher's probabilities.

Training rows show a small model too little of where the classes meet. A large model can label any
number of points there (Bucilua, Caruana and Niculescu-Mizil, 2006; Hinton, Vinyals and Dean, 2015).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.routing import reached
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.losses import probabilities
from vanishing._model.circuit import Projection
from vanishing._model.evaluate import evaluate
from vanishing._typing import Array, Floats, Indices

#: Students learn the teacher's scores divided by this, which tells more of the runners-up.
TEMPERATURE = 1.3
#: The RMS length of a student's inputs, which suits the learning rate.
_RADIUS = 4.0
#: A row steps towards a neighbour by a share of the way in this range.
_NEAR = (-0.3, 0.6)
#: Then half of the rows step towards any row, and the others towards or from a second neighbour.
_FAR, _SECOND = (0.0, 0.3), (-0.3, 0.3)
_CHUNK_ROWS, _CHUNK_VALUES = 2**16, 2**23
#: Making a row costs more than learning from it, so each is used this often.
_REUSES = 6
#: This share of the lessons that are not wanted is given all the same.
_UNWANTED = 0.03


class Focus(NamedTuple):
    """Narrows the lessons of one stage of a model with exits."""

    #: Which training rows no lesson is made from.
    held_out: Array | None = None
    #: Which lessons matter, given the share of each training row in each of them.
    is_wanted: Callable[[Array], Array] | None = None
    #: Scales the steps towards any row.
    reach: float = 1.0


class Lessons:
    """For a student whose *inputs* are the best `n_columns` columns, centred and scaled.

    The teacher's scores must be calibrated. Like them, the lessons lack the `prior_shift`.
    """

    def __init__(
        self, embedding: Embedding, teacher: Network, n_columns: int, seed: int, focus: Focus
    ) -> None:
        self._focus = focus
        self.n_columns, self.ops_per_column = n_columns, embedding.problem.ops_per_column
        #: The training rows, in the coordinates that the teacher reads.
        self.examples = embedding.seen_through(teacher.shape.n_columns)
        self.embedding, self._rng = embedding, np.random.default_rng(seed)
        self._teacher = teacher.circuit().astype(
            np.float64 if teacher.shape.uses_monomials else np.float32
        )
        self._columns = embedding.best_columns(n_columns)
        #: The student's inputs at the training rows.
        self.inputs = embedding.column_values(self._columns)
        radius = float(np.sqrt(np.mean(self.inputs**2) * n_columns)) or 1.0
        self._scale = min(_RADIUS, n_columns**0.5) / radius
        self.inputs *= self._scale

    def best_inputs(self, count: int) -> Indices:
        """The places among the inputs of at most `count` of the best columns."""
        best = self.embedding.best_columns(min(count, self.n_columns))
        return np.searchsorted(self._columns, best)

    def on_inputs(self, weights: Floats) -> Floats:
        """Weights on the embedding's coordinates, as weights on the inputs."""
        return self.embedding.on_columns(self.n_columns, weights) / self._scale

    def projection(self, weights: Floats, bias: Floats) -> Projection:
        """``weights @ inputs + bias`` as a function of a raw row."""
        return self.embedding.column_projection(self._columns, self._scale * weights, bias)

    def draw(self, n_rows: int) -> tuple[Floats, Floats]:
        """The student's inputs at new rows, and a column of the teacher's scores for each."""
        mixing = self._mixing(n_rows) if self._focus.is_wanted is None else self._wanted(n_rows)
        scores = evaluate(self._teacher, (mixing @ self.examples.Z)[:, : self._teacher.n_columns])
        return mixing @ self.inputs, scores.T.astype(np.float32, copy=False)

    def _wanted(self, n_rows: int) -> csr_array:
        assert self._focus.is_wanted is not None
        parts: list[csr_array] = []
        while sum(part.shape[0] for part in parts) < n_rows:
            mixing = self._mixing(count := n_rows // 4 + 1)
            parts.append(
                mixing[self._focus.is_wanted(mixing) | (self._rng.random(count) < _UNWANTED)]
            )
        return vstack(parts)[:n_rows]

    def _mixing(self, n_rows: int) -> csr_array:
        """The share of each training row in each new one."""
        examples, rng, held_out = self.examples, self._rng, self._focus.held_out
        attention, nearest = examples.attention, self.embedding.examples.nearest
        if held_out is not None:
            attention = attention * ~held_out / attention[~held_out].sum()
            nearest = np.where(held_out[nearest], np.arange(len(nearest))[:, None], nearest)
        rows, others = rng.choice(len(examples), (2, n_rows), p=attention)
        first, second = nearest[rows, rng.integers(nearest.shape[1], size=(2, n_rows))]
        is_far = rng.random(n_rows) < 0.5
        near = rng.uniform(*_NEAR, n_rows)
        far = self._focus.reach * rng.uniform(*_FAR, n_rows)
        step = np.where(is_far, far, rng.uniform(*_SECOND, n_rows))
        shares = np.column_stack([1 - near - step, near, step]).astype(np.float32)
        ends = np.column_stack([rows, first, np.where(is_far, others, second)])
        starts = np.arange(0, ends.size + 1, 3)
        return csr_array((shares.ravel(), ends.ravel(), starts), (n_rows, len(examples)))

    def batches(self, size: int, n_steps: int, tests: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Inputs and targets of shape (n_pieces, n_values, size), each piece's from its own rows.

        `tests` has the weights and then the bias of each test of a tree, and may have no rows.
        """
        n_pieces = len(tests) + 1
        n_rows = min(_CHUNK_ROWS, _CHUNK_VALUES // max(self.n_columns, self.examples.n_classes))
        n_batches = -(-min(n_rows, n_steps * size * n_pieces // _REUSES) // (size * n_pieces))
        while True:
            inputs, scores = self.draw(n_batches * size * n_pieces)
            pieces = reached(inputs, tests)
            members = [np.flatnonzero(pieces == piece) for piece in range(n_pieces)]
            # The pieces get nearly equal numbers of rows. Repeating a few makes them equal.
            rows = np.array([np.resize(each, (n_batches, size)) for each in members]).swapaxes(0, 1)
            targets = probabilities(scores / np.float32(TEMPERATURE))
            inputs, targets = inputs[rows].mT, np.ascontiguousarray(targets.T[rows].mT)
            for number in self._rng.permutation(_REUSES * n_batches) % n_batches:
                yield inputs[number], targets[number]
