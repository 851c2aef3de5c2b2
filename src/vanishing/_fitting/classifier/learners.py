"""The two ways to fit a network, each with the settings that are searched for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.paper import paper_network
from vanishing._fitting.classifier.refine import Schedule, refined_network
from vanishing._fitting.classifier.shapes import Setting, Sizes, fixed_shape, trained_shape
from vanishing._fitting.training.embedding import Extent
from vanishing._fitting.training.examples import Examples


class Learner(Protocol):
    """Fits a network of a given shape."""

    #: The values to try for some fields of `Setting`, in ascending order.
    choices: ClassVar[Mapping[str, Sequence[float]]]

    def widths(self, examples: Examples) -> tuple[int, int]:
        """The number of polynomials to try first, and the most that are of any use."""

    def shape(self, problem: Extent, setting: Setting) -> Sizes:
        """The shape for `setting`, at its full width."""

    def fit(self, examples: Examples, shape: Sizes, setting: Setting, *, trial: bool) -> Network:
        """Fit thoroughly or, for a `trial`, only well enough to compare settings."""


@dataclass(frozen=True)
class Refiner:
    """Trains the polynomials with the head."""

    choices: ClassVar[Mapping[str, Sequence[float]]] = {
        "strength": (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8),
        "columns_per_direction": (3, 6, 24, 1000),
        "reach": (0.5, 0.7, 1, 1.4),
        "balance": (0.6, 1.2, 2.4),
    }
    _EPOCHS: ClassVar = 160
    #: Training stops at this many rows, or this many multiply-adds in its forward passes.
    _MAX_ROWS: ClassVar = 2.5e6
    _MAX_WORK: ClassVar = 1.2e11
    _TRIAL_SHARE: ClassVar = 1 / 8

    problem: Extent
    #: The typical distance between classes, which sets the size of the noise.
    margin: float
    seed: int
    random_start: bool = False

    def widths(self, examples: Examples) -> tuple[int, int]:
        first = max(24, 2 * examples.n_classes)
        return first, max(first, min(len(examples) // 4, 400))

    def shape(self, problem: Extent, setting: Setting) -> Sizes:
        return trained_shape(problem, setting)

    def fit(self, examples: Examples, shape: Sizes, setting: Setting, *, trial: bool) -> Network:
        n_ops = shape.n_ops(self.problem)
        batch_size = int(np.clip(2 ** round(np.log2(len(examples) / 20)), 64, 512))
        n_rows = min(self._EPOCHS * len(examples), self._MAX_ROWS, self._MAX_WORK / n_ops)
        n_steps = max(n_rows / batch_size, 600)
        if trial:
            n_steps = max(self._TRIAL_SHARE * n_steps, 250)
        # A model with many weights per row is trained more gently, if the steps are enough for it.
        gentleness = float(np.clip(min(n_ops / len(examples) / 2.5, n_steps / 800), 1, 3))
        schedule = Schedule(
            n_steps=int(n_steps),
            batch_size=batch_size,
            noise=0.075 * setting.strength * self.margin,
            drift=min(0.5 * setting.strength, 0.6),
            learning_rate=0.02 / gentleness,
            weight_decay=0.05 * gentleness**1.6,
        )
        rng = np.random.default_rng(self.seed)
        return refined_network(examples, shape, schedule, rng, random_start=self.random_start)


@dataclass(frozen=True)
class PaperPipeline:
    """Keeps the polynomials as they are found, and fits the head alone."""

    choices: ClassVar[Mapping[str, Sequence[float]]] = {
        "strength": (1 / 5, 1, 5, 25),
        "columns_per_direction": (6, 24, 1000),
        "tolerance": (0.25, 0.5, 1),
    }
    _MAX_WIDTH: ClassVar = 2000
    _TRIAL_ROWS: ClassVar = 6000
    #: The features of all rows are held at once, so their number is bounded.
    _MAX_VALUES: ClassVar = 2**27

    def widths(self, examples: Examples) -> tuple[int, int]:
        return min(200 * examples.n_classes, self._MAX_WIDTH), self._MAX_WIDTH

    def shape(self, problem: Extent, setting: Setting) -> Sizes:
        return fixed_shape(problem, setting)

    def fit(self, examples: Examples, shape: Sizes, setting: Setting, *, trial: bool) -> Network:
        n_rows = self._TRIAL_ROWS if trial else self._MAX_VALUES // self._MAX_WIDTH
        penalty, n_steps = 0.4 * setting.strength, 25 if trial else 60
        return paper_network(examples.at_most(n_rows), shape, setting.tolerance, penalty, n_steps)
