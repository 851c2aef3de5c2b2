"""Train the polynomials together with the head, while they stay small on their own class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.polynomials import (
    contrastive_polynomials,
    monomial_circuit,
    shared_out,
)
from vanishing._fitting.classifier.shapes import Sizes
from vanishing._fitting.training.descent import Adam, backpropagate, rate_at
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import CrossEntropy
from vanishing._progress import track
from vanishing._typing import Floats, Indices

_START_ROWS = 8000
_START_RIDGE = 0.01
#: The weight in the loss of the polynomials' mean absolute value on their own class.
_VANISHING = 0.05
_STEPS_PER_REPORT = 50


@dataclass(frozen=True)
class Schedule:
    """How long and how hard to train, and how much to disturb each row."""

    n_steps: int
    batch_size: int
    #: The standard deviation of the noise on each coordinate.
    noise: float
    #: That of the steps towards or away from neighbours of the same class, as a share of the way.
    drift: float
    learning_rate: float
    weight_decay: float


def refined_network(
    examples: Examples,
    shape: Sizes,
    schedule: Schedule,
    rng: np.random.Generator,
    *,
    random_start: bool = False,
) -> Network:
    """Start from each class's most vanishing polynomials, and minimise cross-entropy by Adam."""
    first = examples.at_most(_START_ROWS)
    start_rows = first.Z + schedule.noise * rng.standard_normal(first.Z.shape, dtype=np.float32)
    inputs_of, standardiser = _inputs(start_rows, shape)
    terms = inputs_of(start_rows)
    layers = _random_front(len(terms), shape, rng)
    for layer in layers:
        terms = layer.forward(terms)[1]
    polynomials, head, owners = _start(terms, first, shape.n_polynomials, rng, random_start)
    layers += [polynomials, head]

    optimiser = Adam(layers)
    layers = optimiser.layers
    loss = CrossEntropy(owners, _VANISHING * examples.n_classes / len(owners))
    one_hot = np.eye(examples.n_classes, dtype=np.float32)
    batches = _batches(examples, schedule, rng)
    reports = range(0, schedule.n_steps, _STEPS_PER_REPORT)
    for begin in track(reports, "Refining", len(reports)):
        for step in range(begin, min(begin + _STEPS_PER_REPORT, schedule.n_steps)):
            Z, y = next(batches)
            targets = one_hot.take(y, axis=1)
            backpropagate(layers, inputs_of(Z), targets, loss, optimiser.gradients)
            rate = schedule.learning_rate * rate_at((step + 0.5) / schedule.n_steps)
            optimiser.step(rate, schedule.weight_decay)
    return Network(shape, [layers[0].after(*standardiser), *layers[1:]], owners)


def _inputs(Z: Floats, shape: Sizes) -> tuple[Callable[[Floats], Floats], tuple[Floats, Floats]]:
    """The first layer's inputs at given rows, and the weights and bias that standardised them."""
    if not shape.uses_monomials:
        width = Z.shape[1]
        scale = min(width, shape.n_directions or 24) ** 0.5
        return lambda Z: Z.T * scale, (scale * np.eye(width), np.zeros(width))
    monomials = monomial_circuit(shape.n_directions, shape.degree)
    values = monomials.tape(Z)
    mean = values.mean(axis=1)
    values -= mean[:, None]
    spread = values.std(axis=1) + 1e-12
    variances, directions = np.linalg.eigh(values @ values.T / np.outer(spread, spread) / len(Z))
    # Orthonormal on the rows, like the paper's F. Raw monomials are too ill-conditioned to train.
    whitening = (directions / np.sqrt(np.abs(variances) + 1e-7)) @ directions.T / spread
    bias = -whitening @ mean

    def whitened(Z: Floats) -> Floats:
        return (whitening @ monomials.tape(Z) + bias[:, None]).astype(np.float32)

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
    terms: Floats, examples: Examples, count: int, rng: np.random.Generator, random_start: bool
) -> tuple[Dense, Dense, Indices]:
    """The polynomials, the head of Theorem 7.1, and each polynomial's class."""
    counts = shared_out(count, examples)
    owners = np.repeat(np.arange(examples.n_classes), counts)
    mean_square = float(np.mean(terms**2)) or 1.0
    coefficients = rng.standard_normal((count, len(terms) + 1))
    coefficients /= np.sqrt(len(terms) * mean_square + 1)
    head = 0.02 * rng.standard_normal((examples.n_classes, count))
    if not random_start:
        # Only the lower half of a spectrum vanishes. A class that needs more keeps random ones.
        wanted = np.minimum(counts, (len(terms) + 2) // 2)
        ridge = np.full(len(terms), _START_RIDGE * mean_square)
        places = np.arange(count) - np.searchsorted(owners, owners) < wanted[owners]
        coefficients[places] = contrastive_polynomials(terms, examples, wanted, ridge)[0]
        head[owners[places], places] -= 2 / wanted[owners[places]]
    polynomials = Dense(coefficients[:, :-1], coefficients[:, -1], "abs")
    return polynomials, Dense(head, np.zeros(examples.n_classes)), owners


def _batches(
    examples: Examples, schedule: Schedule, rng: np.random.Generator
) -> Iterator[tuple[Floats, Indices]]:
    """Disturbed rows and their classes without end, each row as often as its attention says."""
    Z, neighbours, size = examples.Z, examples.neighbours, schedule.batch_size
    # Drawing fresh noise would take longer than the step itself. Windows of one pool do as well.
    pool = schedule.noise * rng.standard_normal(8 * size * Z.shape[1], dtype=np.float32)
    bounds = np.cumsum(examples.attention)[:-1]
    n_batches = max(len(Z) // size, 16)
    while True:
        evenly = (np.arange(n_batches * size) + rng.random()) / (n_batches * size)
        drawn = rng.permutation(np.searchsorted(bounds, evenly)).reshape(n_batches, size)
        near = neighbours[drawn, rng.integers(neighbours.shape[1], size=drawn.shape)]
        shares = schedule.drift * rng.standard_normal((*drawn.shape, 1), dtype=np.float32)
        starts = rng.integers(len(pool) - size * Z.shape[1], size=n_batches)
        for rows, others, share, start in zip(drawn, near, shares, starts, strict=True):
            batch, step = Z.take(rows, axis=0), Z.take(others, axis=0)
            step -= batch
            step *= share
            batch += step
            batch += pool[start : start + batch.size].reshape(batch.shape)
            yield batch, examples.y[rows]
