"""Choose a model's settings on held-out training rows, one setting at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vanishing._fitting.classifier.learners import Learner
from vanishing._fitting.classifier.shapes import Setting, Sizes, widest_within
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.losses import (
    FEWEST_TO_COMPARE,
    brier_losses,
    calibration,
    clearly_lower,
)
from vanishing._model.evaluate import evaluate
from vanishing._typing import Floats

_DEGREES = (1, 2, 3, 4, 6, 8, 12)
#: Beyond this the monomials are so alike that int8 weights cannot tell them apart.
_MAX_INT8_DEGREE = 4
#: A higher degree is tried only on directions that hold this share of the variance.
_KEPT_VARIANCE = 0.95
#: At the knee, twice the polynomials gain less than the sum of these in half the Brier score.
_KNEE, _RELATIVE_KNEE = 0.0005, 0.02
#: With this many polynomials, the proportions of the layers hardly matter.
_AMPLE = 64
_ROWS_PER_COLUMN = 3
_HEAD_START = 0.9
#: A gain below this is not worth a trial.
_NEGLIGIBLE = 2e-4


@dataclass(frozen=True)
class Trial:
    """How one setting did on the held-out rows."""

    setting: Setting
    shape: Sizes
    #: The factor that calibrates its scores.
    factor: float
    losses: Floats
    weights: Floats

    @property
    def loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights)) if len(self.losses) else 0.0

    @property
    def knee(self) -> float:
        """The least gain on this loss that is worth twice the operations."""
        return _KNEE + _RELATIVE_KNEE * self.loss

    def beats(self, other: "Trial") -> bool:
        return clearly_lower(self.losses, other.losses, self.weights, errors=0.5, by=_NEGLIGIBLE)

    def far_outdoes(self, other: "Trial") -> bool:
        """Whether this wins by more than a head start, which longer training would erase."""
        return self.loss < _HEAD_START * other.loss and self.beats(other)

    def repays(self, cheaper: "Trial") -> bool:
        """Whether this gains enough over a `cheaper` model to be worth its operations."""
        return clearly_lower(self.losses, cheaper.losses, self.weights, errors=0, by=cheaper.knee)

    def suffices(self, dearer: "Trial") -> bool:
        """Whether this is surely too near a `dearer` model for that one to repay its operations."""
        return clearly_lower(self.losses, dearer.losses, self.weights, errors=1, by=-dearer.knee)


class Tuner:
    """A walk from sensible defaults, which moves only on the evidence of the held-out rows."""

    def __init__(self, embedding: Embedding, learner: Learner, budget: Budget) -> None:
        self.embedding, self.problem = embedding, embedding.problem
        self.learner, self.budget = learner, budget
        self._first_width, self._max_width = learner.widths(embedding.examples)
        self._folds: dict[int, list[tuple[Examples, Examples]]] = {}
        self._trials: dict[tuple[Sizes, float, float], Trial] = {}
        self._choices = dict(learner.choices)
        setting = Setting(self._max_width if budget.is_set else self._first_width)
        if (
            not budget.is_set
            and len(embedding.examples) < _ROWS_PER_COLUMN * self.problem.n_columns
        ):
            # Columns are ranked on all rows, so here even held-out rows would flatter a subset.
            most = self._choices.pop("columns_per_direction")[-1]
            setting = replace(setting, columns_per_direction=int(most))
        first = self._trial(setting) or self._trial(replace(setting, degree=1))
        assert first is not None
        #: The trial of the defaults.
        self.first = first

    def stages(self) -> Iterator[Trial]:
        """The best trial after each stage."""
        best = self.first
        yield best
        if len(best.losses) < FEWEST_TO_COMPARE:
            return
        is_tight = self.budget.is_set and best.shape.n_polynomials < _AMPLE
        for field, values in self._choices.items():
            if is_tight or field not in ("reach", "balance"):
                best = self._walk(best, field, values)
                yield best
        regularised = best
        best = self._best_degree(best)
        yield best
        if not self.budget.is_set:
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

    def _best_degree(self, best: Trial) -> Trial:
        """One degree may gain nothing where the next does, so two misses in a row end this."""
        start, misses = best.setting, 0
        variances = np.cumsum(self.embedding.examples.Z.var(axis=0))
        for degree in _DEGREES:
            if self.budget.is_int8 and degree > _MAX_INT8_DEGREE:
                break
            setting = replace(start, degree=degree)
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
        """Double the polynomials while that repays, or else halve them while nothing is lost."""
        width = start.setting.width
        wider = (
            replace(start.setting, width=min(width << i, self._max_width)) for i in range(1, 6)
        )
        if (best := self._follow(start, wider, Trial.repays)) is not start:
            return best
        while (width := width // 2) >= self.problem.n_classes:
            trial = self._trial(replace(start.setting, width=width))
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

    def _shape(self, setting: Setting) -> Sizes | None:
        return widest_within(self.budget, self.problem, self.learner.shape, setting)

    def _trial(self, setting: Setting) -> Trial | None:
        """Fit and score `setting` on each fold. None if no model fits its budget."""
        shape = self._shape(setting)
        if shape is None:
            return None
        key = (shape, setting.strength, setting.tolerance)
        if key not in self._trials:
            self._trials[key] = self._run(setting, shape)
        return replace(self._trials[key], setting=setting)

    def _run(self, setting: Setting, shape: Sizes) -> Trial:
        if shape.n_columns not in self._folds:
            self._folds = {shape.n_columns: self.embedding.seen_through(shape.n_columns).folds()}
        folds = self._folds[shape.n_columns]
        if not folds:
            return Trial(setting, shape, 1.0, np.zeros(0), np.zeros(0))
        parts = []
        for training, held_out in folds:
            circuit = self.learner.fit(training, shape, setting, trial=True).circuit()
            scores = evaluate(circuit, held_out.Z[:, : circuit.n_columns])
            shifts = np.broadcast_to(training.prior_shift, scores.shape)
            parts.append((scores, shifts, held_out.y, held_out.weights))
        scores, shifts, y, weights = map(np.concatenate, zip(*parts, strict=True))
        factor = calibration(scores, shifts, y, weights)
        return Trial(setting, shape, factor, brier_losses(factor * scores + shifts, y), weights)


def _changed(setting: Setting, field: str, value: Any) -> Setting:
    return replace(setting, **{field: value})
