"""Choose a model's settings on held-out training rows, one setting at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vanishing._fitting.classifier.embedding import Embedding
from vanishing._fitting.classifier.examples import Examples
from vanishing._fitting.classifier.learners import Learner, Setting
from vanishing._fitting.classifier.losses import brier_losses, calibration, clearly_lower
from vanishing._fitting.classifier.shapes import SMALLEST, Problem, Shape, widest_within
from vanishing._model.evaluate import evaluate
from vanishing._typing import Floats

_DEGREES = (1, 2, 3, 4, 6, 8, 12)
#: A higher degree is tried only on directions that hold this share of the variance.
_KEPT_VARIANCE = 0.7
#: At the knee, this many times the operations gain less than `_KNEE` in half the Brier score.
_BUDGET_STEP = 3
_KNEE, _RELATIVE_KNEE = 0.0005, 0.02
#: A gain below this is not worth a trial.
_NEGLIGIBLE = 2e-4


@dataclass(frozen=True)
class Trial:
    """How one setting did on the held-out rows."""

    setting: Setting
    shape: Shape
    #: The factor that calibrates its scores.
    factor: float
    losses: Floats
    weights: Floats

    @property
    def loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights))

    def beats(self, other: "Trial") -> bool:
        return clearly_lower(self.losses, other.losses, self.weights, errors=0.5, by=_NEGLIGIBLE)

    def repays(self, cheaper: "Trial") -> bool:
        """Whether this gains enough over a `cheaper` model to be worth its operations."""
        knee = _KNEE + _RELATIVE_KNEE * cheaper.loss
        return clearly_lower(self.losses, cheaper.losses, self.weights, errors=0, by=knee)

    def suffices(self, dearer: "Trial") -> bool:
        """Whether this is surely too near a `dearer` model for that one to repay its operations."""
        knee = _KNEE + _RELATIVE_KNEE * dearer.loss
        return clearly_lower(self.losses, dearer.losses, self.weights, errors=1, by=-knee)


class Search:
    """A walk from sensible defaults, which moves only on the evidence of the held-out rows."""

    def __init__(self, embedding: Embedding, problem: Problem, learner: Learner) -> None:
        self.embedding, self.problem, self.learner = embedding, problem, learner
        self._first_width, self._max_width = learner.widths(embedding.examples)
        self._folds: dict[int, list[tuple[Examples, Examples]]] = {}
        self._trials: dict[tuple[Shape, float, float], Trial] = {}

    def steps(self, max_ops: int | None) -> Iterator[Trial]:
        """The best trial after each stage. Without `max_ops`, the budget goes to the knee."""
        budget = max_ops or self._ops(Setting(0), self._first_width)
        best = self._trial(Setting(budget)) or self._trial(Setting(budget, degree=1))
        assert best is not None
        yield best
        if len(best.losses) == 0:
            return
        for field, values in self.learner.choices.items():
            if max_ops or field not in ("reach", "balance"):
                best = self._walk(best, field, values)
                yield best
        regularised = best
        best = self._best_degree(best, keep_width=max_ops is None)
        yield best
        if max_ops is None:
            best = self._knee(best)
            yield best
        if best is not regularised:
            yield self._walk(best, "strength", self.learner.choices["strength"])

    def _walk(self, best: Trial, field: str, values: Sequence[float]) -> Trial:
        """Move `field` down its `values` while that helps, or else up them."""
        here = values.index(getattr(best.setting, field))
        for side in (values[:here][::-1], values[here + 1 :]):
            settings = [_changed(best.setting, field, value) for value in side]
            if (moved := self._follow(best, settings, Trial.beats)) is not best:
                return moved
        return best

    def _best_degree(self, best: Trial, *, keep_width: bool) -> Trial:
        """One degree may gain nothing where the next does, so two misses in a row end this."""
        start, misses = best.setting, 0
        variances = np.cumsum(self.embedding.examples.Z.var(axis=0))
        for degree in _DEGREES:
            setting = replace(start, degree=degree)
            if keep_width:
                setting = replace(setting, budget=self._ops(setting, self._first_width))
            shape = self._shape(setting)
            if degree == start.degree or shape is None:
                continue
            if degree > 2 and variances[shape.n_directions - 1] < _KEPT_VARIANCE * variances[-1]:
                break
            moved = self._follow(best, [setting], Trial.repays if degree > 2 else Trial.beats)
            misses = misses + 1 if moved is best and degree > 2 else 0
            best = moved
            if misses == 2:
                break
        return best

    def _knee(self, start: Trial) -> Trial:
        """Raise the budget while that repays, or else lower it while nothing is surely lost."""
        budget = start.shape.n_ops(self.problem)
        higher = (replace(start.setting, budget=budget * _BUDGET_STEP**i) for i in range(1, 5))
        if (best := self._follow(start, higher, Trial.repays)) is not start:
            return best
        for i in range(1, 4):
            trial = self._trial(replace(start.setting, budget=budget / _BUDGET_STEP**i))
            if trial is None or not trial.suffices(start):
                break
            best = trial
        return best

    def _follow(
        self, best: Trial, settings: Iterable[Setting], wins: Callable[[Trial, Trial], bool]
    ) -> Trial:
        """Take each of `settings` in turn, for as long as each wins over the one before."""
        for setting in settings:
            trial = self._trial(setting) if best.loss > _NEGLIGIBLE else None
            if trial is None or not wins(trial, best):
                break
            best = trial
        return best

    def _ops(self, setting: Setting, width: int) -> int:
        return self.learner.shape(self.problem, setting, width).n_ops(self.problem)

    def _shape(self, setting: Setting) -> Shape | None:
        shape_of = partial(self.learner.shape, self.problem, setting)
        shape = widest_within(setting.budget, self.problem, shape_of, self._max_width)
        if shape is None and setting.degree == 1 and SMALLEST.n_ops(self.problem) <= setting.budget:
            return SMALLEST
        return shape

    def _trial(self, setting: Setting) -> Trial | None:
        """Fit and score `setting` on each fold. None if no model fits its budget."""
        shape = self._shape(setting)
        if shape is None:
            return None
        key = (shape, setting.strength, setting.tolerance)
        if key not in self._trials:
            self._trials[key] = self._run(setting, shape)
        return self._trials[key]

    def _run(self, setting: Setting, shape: Shape) -> Trial:
        if shape.n_columns not in self._folds:
            self._folds = {shape.n_columns: self.embedding.seen_through(shape.n_columns).folds()}
        folds = self._folds[shape.n_columns]
        if not folds:
            return Trial(setting, shape, 1.0, np.zeros(0), np.zeros(0))
        parts = []
        for training, held_out in folds:
            n_ops = shape.n_ops(self.problem)
            circuit = self.learner.fit(training, shape, setting, n_ops, trial=True).circuit()
            scores = evaluate(circuit, held_out.Z[:, : circuit.n_columns])
            shifts = np.broadcast_to(training.prior_shift, scores.shape)
            parts.append((scores, shifts, held_out.y, held_out.weights))
        scores, shifts, y, weights = map(np.concatenate, zip(*parts, strict=True))
        factor = calibration(scores, shifts, y, weights)
        return Trial(setting, shape, factor, brier_losses(factor * scores + shifts, y), weights)


def _changed(setting: Setting, field: str, value: Any) -> Setting:
    return replace(setting, **{field: value})
