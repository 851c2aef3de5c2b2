"""Choose a dense network's settings on held-out training rows, one setting at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from vanishing._fitting.classifier.logistic import fit_ridge
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.paper import PaperPipeline
from vanishing._fitting.classifier.refine import Refiner
from vanishing._fitting.classifier.shapes import SMALLEST, Setting, Sizes, widest_within
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import (
    FEWEST_TO_COMPARE,
    brier_losses,
    calibration,
    clearly_lower,
)
from vanishing._model.frontier import Size
from vanishing._progress import track
from vanishing._typing import Floats

Learner: TypeAlias = Refiner | PaperPipeline

_DEGREES = (1, 2, 3, 4, 6, 8, 12)
#: Beyond this the monomials are so alike that int8 weights cannot tell them apart.
_MAX_INT8_DEGREE = 4
#: A higher degree is tried only on directions that hold this share of the variance.
_KEPT_VARIANCE = 0.95
#: At the knee, twice the polynomials gain less than the sum of these in half the Brier score.
_KNEE, _RELATIVE_KNEE = 0.0005, 0.02
_ROWS_PER_COLUMN = 3
_HEAD_START = 0.9
#: A gain below this is not worth a trial.
_NEGLIGIBLE = 2e-4
#: Logistic regression is tried on so many rows, and has this ridge relative to one row's loss.
_LINEAR_ROWS, _LINEAR_RIDGE = 8000, 0.2


@dataclass(frozen=True)
class Trial:
    """How one model did on the held-out rows."""

    setting: Setting
    shape: Sizes
    #: The factor that calibrates its scores, and the share of wrong classes.
    factor: float
    error: float
    #: Half the Brier score of each row or, with groups, of each group.
    losses: Floats
    weights: Floats
    #: That of each fold, if it could teach a student.
    networks: Sequence[Network] = ()

    @property
    def loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights)) if len(self.losses) else 0.0

    @property
    def knee(self) -> float:
        """The least gain on this loss that is worth twice the operations."""
        return _KNEE + _RELATIVE_KNEE * self.loss

    def beats(self, other: "Trial", errors: float = 0.5) -> bool:
        return clearly_lower(self.losses, other.losses, self.weights, errors=errors, by=_NEGLIGIBLE)

    def far_outdoes(self, other: "Trial") -> bool:
        """Whether this wins by more than a head start, which longer training would erase."""
        return self.loss < _HEAD_START * other.loss and self.beats(other)

    def repays(self, cheaper: "Trial") -> bool:
        """Whether this gains enough over a `cheaper` model to be worth its operations."""
        return self.loss < cheaper.loss - cheaper.knee

    def suffices(self, dearer: "Trial") -> bool:
        """Whether this is surely too near a `dearer` model for that one to repay its operations."""
        return clearly_lower(self.losses, dearer.losses, self.weights, errors=1, by=-dearer.knee)


class Tuner:
    """A walk from sensible defaults, which moves only on the evidence of the held-out rows."""

    def __init__(self, learner: Learner, budget: Budget) -> None:
        self.learner, self.budget, self.embedding = learner, budget, learner.embedding
        self.problem, examples = self.embedding.problem, self.embedding.examples
        self.can_compare = np.sum(examples.held_out_masks()) >= FEWEST_TO_COMPARE
        self._trials: dict[tuple[Sizes, float, float], Trial] = {}
        self._folds: dict[int, list[tuple[Examples, Examples]]] = {}
        self._choices = dict(learner.choices)
        first_width, self._max_width = learner.widths()
        setting = Setting(self._max_width if budget.is_set else first_width)
        if not budget.is_set and len(examples) < _ROWS_PER_COLUMN * self.problem.n_columns:
            # Columns are ranked on all rows, so here even held-out rows would flatter a subset.
            most = self._choices.pop("columns_per_direction")[-1]
            setting = replace(setting, columns_per_direction=int(most))
        first = self._trial(setting) or self._trial(replace(setting, degree=1))
        assert first is not None
        #: The trial of the defaults.
        self.first = first

    @classmethod
    def begun(cls, learners: list[Learner], budget: Budget) -> "Tuner":
        """The search with the first learner, unless another far outdoes it at the defaults."""
        tuners = (
            cls(each, budget) for each in learners if SMALLEST.fits(each.embedding.problem, budget)
        )
        return reduce(lambda best, new: new if new.first.far_outdoes(best.first) else best, tuners)

    @cached_property
    def best(self) -> Trial:
        if not self.can_compare:
            return self.first
        *_, best = track(self.stages(), "Choosing settings")
        return best

    @cached_property
    def linear(self) -> Trial:
        """That of logistic regression on all the columns."""
        return self._run(Setting(0, 1), Sizes(self.problem.n_columns, 0, 1, 0, 0))

    def stages(self) -> Iterator[Trial]:
        """The best trial after each stage."""
        best = self.first
        for field, values in self._choices.items():
            yield (best := self._walk(best, field, values))
        regularised = best
        if not self.budget.is_set and best.shape.uses_monomials:
            # On few columns width is cheap, and short trials hide much of what it gains.
            wider = self._wider(best, [4])
            yield (best := self._follow(best, wider, lambda new, old: not old.suffices(new)))
        yield (best := self._best_degree(best))
        yield (best := self._follow(best, self._wider(best, [2, 4, 8]), Trial.repays))
        if best is not regularised:
            yield self._walk(best, "strength", self._choices["strength"])

    def narrowed(self) -> Iterator[Trial]:
        """The best settings with half the polynomials, again and again."""
        width = self.best.shape.n_polynomials
        while (width := width // 2) >= self.problem.n_classes and self.can_compare:
            if trial := self._trial(replace(self.best.setting, width=width)):
                yield trial

    def sizes(self, budget: Budget) -> list[Size]:
        """Those of all its trials."""
        return [self.size(each, budget) for each in self._trials.values()]

    def size(self, trial: Trial, budget: Budget) -> Size:
        """In the arithmetic of `budget`."""
        shape = trial.shape
        return Size(shape.n_ops(self.problem), shape.n_bytes(self.problem, budget), trial.error)

    def network(self, trial: Trial) -> Network:
        """Trained in full on all the rows. Its scores are calibrated, but lack `prior_shift`."""
        examples = self.embedding.seen_through(trial.shape.n_columns)
        return self._fit([examples], trial.shape, trial.setting, False)[0].with_head(trial.factor)

    def judged(self, setting: Setting, shape: Sizes, by_fold: list[Floats]) -> Trial:
        """The trial of a model that gives these scores to each fold's held-out rows."""
        if not by_fold:
            return Trial(setting, shape, 1.0, 0.0, np.zeros(0), np.zeros(0))
        folds = self._folds_for(shape)
        parts = [
            (scores, np.broadcast_to(training.prior_shift, scores.shape), held.y, held.weights)
            for scores, (training, held) in zip(by_fold, folds, strict=True)
        ]
        scores, shifts, y, weights = map(np.concatenate, zip(*parts, strict=True))
        factor = calibration(scores, shifts, y, weights)
        losses = brier_losses(scores := factor * scores + shifts, y)
        error = float(np.average(scores.argmax(axis=1) != y, weights=weights))
        if self.embedding.examples.groups is not None:  # Each counts once in a standard error.
            codes: Any = [held.groups for _, held in folds]
            groups = np.unique(np.concatenate(codes), return_inverse=True)[1]
            totals = np.bincount(groups, weights)
            losses, weights = np.bincount(groups, weights * losses) / totals, totals
        return Trial(setting, shape, factor, error, losses, weights)

    def _walk(self, best: Trial, field: str, values: Sequence[Any]) -> Trial:
        """Move `field` down its `values` while that helps, or else up them."""
        here = values.index(getattr(best.setting, field))
        for side in (values[:here][::-1], values[here + 1 :]):
            settings = [replace(best.setting, **{field: value}) for value in side]
            if (moved := self._follow(best, settings, Trial.beats)) is not best:
                return moved
        return best

    def _wider(self, trial: Trial, factors: list[int]) -> list[Setting]:
        setting = trial.setting
        return [replace(setting, width=min(k * setting.width, self._max_width)) for k in factors]

    def _best_degree(self, best: Trial) -> Trial:
        """One degree may gain nothing where the next does, so two misses in a row end this."""
        start, misses = best.setting, 0
        variances = np.cumsum(self.embedding.examples.Z.var(axis=0))
        for degree in _DEGREES:
            if misses == 2 or (self.budget.is_int8 and degree > _MAX_INT8_DEGREE):
                break
            setting = replace(start, degree=degree)
            shape = widest_within(self.budget, self.problem, self.learner.shape, setting)
            if degree == start.degree or shape is None:
                continue
            if degree > 2 and variances[shape.n_directions - 1] < _KEPT_VARIANCE * variances[-1]:
                break
            moved = self._follow(best, [setting], Trial.repays if degree > 2 else Trial.beats)
            misses = misses + 1 if moved is best and degree > 2 else 0
            best = moved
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

    def _trial(self, setting: Setting) -> Trial | None:
        """Fit and score `setting` on each fold. None if no model fits its budget."""
        shape = widest_within(self.budget, self.problem, self.learner.shape, setting)
        if shape is None:
            return None
        key = (shape, setting.strength, setting.tolerance)
        if key not in self._trials:
            self._trials[key] = self._run(setting, shape)
        return replace(self._trials[key], setting=setting)

    def _run(self, setting: Setting, shape: Sizes) -> Trial:
        folds = self._folds_for(shape)
        networks = self._fit([training for training, _ in folds], shape, setting, True)
        scores = [each.scores(held.Z) for each, (_, held) in zip(networks, folds, strict=True)]
        trial = self.judged(setting, shape, scores)
        return replace(trial, networks=networks) if isinstance(self.learner, Refiner) else trial

    def _fit(
        self, parts: list[Examples], shape: Sizes, setting: Setting, trial: bool
    ) -> list[Network]:
        if shape.n_polynomials and parts:
            return self.learner.fit(parts, shape, setting, trial=trial)
        return [_linear(each.at_most(_LINEAR_ROWS) if trial else each, shape) for each in parts]

    def _folds_for(self, shape: Sizes) -> list[tuple[Examples, Examples]]:
        if shape.n_columns not in self._folds:
            self._folds = {shape.n_columns: self.embedding.seen_through(shape.n_columns).folds()}
        return self._folds[shape.n_columns]


def _linear(rows: Examples, shape: Sizes) -> Network:
    targets = rows.y == np.arange(rows.n_classes)[:, None]
    head = fit_ridge(rows.Z, targets, rows.attention, _LINEAR_RIDGE / len(rows))
    return Network(shape, [Dense(head[:, :-1], head[:, -1])], np.zeros(0, np.intp))
