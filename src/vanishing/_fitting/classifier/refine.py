"""Train the polynomials together with the head, while they stay small on their own class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from vanishing._fitting.classifier import polynomials
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.shapes import Setting, Sizes, trained_shape
from vanishing._fitting.training.descent import Adam, backpropagate, rate_at
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense, forward, piece, side_by_side
from vanishing._fitting.training.losses import CrossEntropy
from vanishing._progress import track
from vanishing._typing import Floats, Indices

_START_ROWS = 8000
_START_RIDGE = 0.01
#: The weight in the loss of the polynomials' mean absolute value on their own class.
_VANISHING = 0.05
_STEPS_PER_REPORT = 50
_EPOCHS, _TRIAL_SHARE = 160, 1 / 8
_FEWEST_STEPS, _FEWEST_TRIAL_STEPS = 600, 250
#: Training stops at this many rows, or this many multiply-adds in its forward passes.
_MAX_ROWS, _MAX_WORK = 2.5e6, 1.2e11


@dataclass(frozen=True)
class Refiner:
    embedding: Embedding
    seed: int

    #: The values to try for some fields of `Setting`, in ascending order.
    choices: ClassVar[dict[str, tuple[float, ...]]] = {
        "strength": (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8),
        "columns_per_direction": (3, 6, 24, 1000),
    }
    shape = staticmethod(trained_shape)

    def widths(self) -> tuple[int, int]:
        """The number of polynomials to try first, and the most that are of any use."""
        first = max(24, 2 * self.embedding.problem.n_classes)
        return first, max(first, min(len(self.embedding.examples) // 4, 400))

    def fit(
        self, parts: list[Examples], shape: Sizes, setting: Setting, *, trial: bool
    ) -> list[Network]:
        """Start from each class's most vanishing polynomials, and minimise cross-entropy by Adam.

        Each of the `parts` gets a network. They are trained side by side, since a small step takes
        mostly Python's time. A `trial` is trained only well enough to compare settings.
        """
        examples = parts[0]
        n_ops = shape.n_ops(self.embedding.problem)
        batch_size = int(np.clip(2 ** round(np.log2(len(examples) / 20)), 64, 512))
        length = min(_EPOCHS * len(examples), _MAX_ROWS, _MAX_WORK / n_ops) / batch_size
        share, fewest = (_TRIAL_SHARE, _FEWEST_TRIAL_STEPS) if trial else (1, _FEWEST_STEPS)
        n_steps = int(length := max(share * length, fewest))
        # A model with many weights per row is trained more gently, if the steps are enough for it.
        gentleness = float(np.clip(min(n_ops / len(examples) / 2.5, length / 800), 1, 3))
        noise, drift = 0.075 * setting.strength * self._margin, min(0.5 * setting.strength, 0.6)
        rng = np.random.default_rng(self.seed)

        firsts = [each.at_most(_START_ROWS) for each in parts]
        rows = [each.Z + noise * rng.standard_normal(each.Z.shape, np.float32) for each in firsts]
        inputs_of, standardiser = _inputs(rows[0], shape)
        front = _random_front(len(standardiser[1]), shape, rng)
        counts = polynomials.shared_out(shape.n_polynomials, firsts[0])
        owners, starts = np.repeat(np.arange(len(counts)), counts), []
        for first, Z in zip(firsts, rows, strict=True):
            terms = forward(front, inputs_of(Z[None])[0])
            starts.append([each.repeated(1) for each in front + _start(terms, first, owners, rng)])

        optimiser = Adam(side_by_side(starts))
        layers = optimiser.layers
        loss = CrossEntropy(owners, _VANISHING * examples.n_classes / len(owners))
        one_hot = np.eye(examples.n_classes, dtype=np.float32)
        batches = _batches(parts, batch_size, noise, drift, rng)
        reports = range(0, n_steps, _STEPS_PER_REPORT)
        for begin in track(reports, "Refining", len(reports)):
            for step in range(begin, min(begin + _STEPS_PER_REPORT, n_steps)):
                Z, y = next(batches)
                targets = one_hot.take(y, axis=1).swapaxes(0, 1)
                backpropagate(layers, inputs_of(Z), targets, loss, optimiser.gradients)
                rate = 0.02 / gentleness * rate_at((step + 0.5) / n_steps)
                optimiser.step(rate, weight_decay=0.05 * gentleness**1.6)
        trained = (piece(layers, number) for number in range(len(parts)))
        return [Network(shape, [one.after(*standardiser), *rest], owners) for one, *rest in trained]

    @cached_property
    def _margin(self) -> float:
        return self.embedding.margin()


def _inputs(Z: Floats, shape: Sizes) -> tuple[Callable[[Floats], Floats], tuple[Floats, Floats]]:
    """The first layer's inputs at each part's rows, and the map that standardised them."""
    if not shape.uses_monomials:
        width = Z.shape[1]
        scale = min(width, shape.n_directions or 24) ** 0.5
        return lambda Z: Z.mT * scale, (scale * np.eye(width), np.zeros(width))
    monomials = polynomials.monomial_circuit(shape.n_directions, shape.degree)
    values = monomials.tape(Z)
    mean = values.mean(axis=1)
    values -= mean[:, None]
    spread = values.std(axis=1) + 1e-12
    variances, directions = np.linalg.eigh(values @ values.T / np.outer(spread, spread) / len(Z))
    # Orthonormal on the rows, like the paper's F. Raw monomials are too ill-conditioned to train.
    whitening = (directions / np.sqrt(np.abs(variances) + 1e-7)) @ directions.T / spread
    bias = -whitening @ mean

    def whitened(Z: Floats) -> Floats:
        terms = whitening @ monomials.tape(Z.reshape(-1, Z.shape[2])) + bias[:, None]
        return terms.astype(np.float32).reshape(-1, *Z.shape[:2]).swapaxes(0, 1)

    return whitened, (whitening, bias)


def _random_front(n_inputs: int, shape: Sizes, rng: np.random.Generator) -> list[Dense]:
    """The layers before the polynomials: the leading directions, and squares of random forms."""
    layers = []
    if shape.n_directions and not shape.uses_monomials:
        layers.append(Dense(np.eye(shape.n_directions, n_inputs), np.zeros(shape.n_directions)))
        n_inputs = shape.n_directions
    if shape.n_squares:
        forms = rng.standard_normal((shape.n_squares, n_inputs + 1)) / np.sqrt(n_inputs + 1)
        layers.append(Dense(forms[:, :-1], forms[:, -1], "square"))
    return layers


def _start(
    terms: Floats, examples: Examples, owners: Indices, rng: np.random.Generator
) -> list[Dense]:
    """A polynomial for each of the `owners`, and the head of Theorem 7.1."""
    count, counts = len(owners), np.bincount(owners, minlength=examples.n_classes)
    mean_square = float(np.mean(terms**2)) or 1.0
    coefficients = rng.standard_normal((count, len(terms) + 1))
    coefficients /= np.sqrt(len(terms) * mean_square + 1)
    head = 0.02 * rng.standard_normal((examples.n_classes, count))
    # Only the lower half of a spectrum vanishes. A class that needs more keeps random ones.
    wanted = np.minimum(counts, (len(terms) + 2) // 2)
    ridge = np.full(len(terms), _START_RIDGE * mean_square)
    places = np.arange(count) - np.searchsorted(owners, owners) < wanted[owners]
    coefficients[places] = polynomials.contrastive_polynomials(terms, examples, wanted, ridge)[0]
    head[owners[places], places] -= 2 / wanted[owners[places]]
    units = Dense(coefficients[:, :-1], coefficients[:, -1], "abs")
    return [units, Dense(head, np.zeros(examples.n_classes))]


def _batches(
    parts: list[Examples], size: int, noise: float, drift: float, rng: np.random.Generator
) -> Iterator[tuple[Floats, Indices]]:
    """Each part's disturbed rows and classes without end, each as often as its attention says.

    `noise` is the standard deviation on each coordinate. `drift` is that of the steps towards or
    away from neighbours of the same class, as a share of the way.
    """
    Z = np.vstack([each.Z for each in parts]) if parts[1:] else parts[0].Z  # All rows are many.
    y = np.concatenate([each.y for each in parts])
    offsets = np.cumsum([0, *map(len, parts[:-1])])
    neighbours = np.vstack([each.neighbours + at for each, at in zip(parts, offsets, strict=True)])
    # Drawing fresh noise would take longer than the step itself. Windows of one pool do as well.
    pool = noise * rng.standard_normal(8 * size * Z.shape[1], dtype=np.float32)
    bounds = [np.cumsum(each.attention)[:-1] for each in parts]
    n_batches = max(len(parts[0]) // size, 16)
    while True:
        evenly = (np.arange(n_batches * size) + rng.random()) / (n_batches * size)
        drawn = np.array([rng.permutation(np.searchsorted(each, evenly)) for each in bounds])
        drawn = drawn.reshape(-1, n_batches, size).swapaxes(0, 1) + offsets[:, None]
        near = neighbours[drawn, rng.integers(neighbours.shape[1], size=drawn.shape)]
        shares = drift * rng.standard_normal((*drawn.shape, 1), dtype=np.float32)
        starts = rng.integers(len(pool) - size * Z.shape[1], size=n_batches)
        for rows, others, share, start in zip(drawn, near, shares, starts, strict=True):
            batch, step = Z.take(rows, axis=0), Z.take(others, axis=0)
            step -= batch
            step *= share
            batch += step
            batch += pool[start : start + batch[0].size].reshape(size, -1)
            yield batch, y[rows]
