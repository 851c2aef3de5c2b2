"""Fit a regressor: try both families at doubling sizes, and let held-out rows choose."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._fitting.regressor.learners import MOST_WEIGHTS, Absolutes, Learner, Line, Squares
from vanishing._fitting.regressor.task import Task, rms, thinned
from vanishing._fitting.regressor.teacher import is_worth_teaching
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import Features
from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import FEWEST_TO_COMPARE
from vanishing._fitting.training.scaling import Scaling, Spreads, candidate_spreads
from vanishing._model.encoding import Categories
from vanishing._model.frontier import Frontier, Size
from vanishing._model.regressor import Regressor
from vanishing._progress import track
from vanishing._typing import Floats, Indices

#: Sizes halve from the budget down to the first number. Without a budget, the second is the top.
_FEWEST_OPS, _MOST_OPS = 16, 4096
#: Scales are compared on polynomials up to the first size, and on absolute values at the second.
_POLYNOMIAL_TRIAL_OPS, _ABSOLUTE_TRIAL_OPS = 200, 1100
#: The steps of a trial. They are trebled up to the second number, or the third for each row.
_TRIAL_STEPS, _MOST_STEPS, _STEPS_PER_ROW = 750, 20_000, 10
#: An error is clearly lower if it is so by the first share of itself and the second of the spread.
_GAIN, _NEXT_TO_NOTHING = 0.02, 5e-4
#: A polynomial's input may lie beyond the training rows by this share of their range.
_MARGIN = 0.05
#: Longer training does not make up for so many times a polynomial's error.
_HOPELESS = 3
#: Polynomials first reach their full depth just above their trial size, and then only grow. Their
#: error varies tenfold with the start, so at that size they get more than one.
_RESTARTS = (1, 2)
_CHECKED_ROWS = 20_000
_ERROR = attrgetter("error")


@dataclass(frozen=True)
class _Attempt:
    learner: Learner
    budget: Budget
    #: One for each fold, and the model of the first.
    networks: list[list[Dense]]
    model: Regressor
    #: Of each target: the RMS error on the held-out rows of all folds.
    errors: Floats

    @property
    def error(self) -> float:
        return _overall(self.errors, self.learner.task)

    @property
    def size(self) -> Size:
        return Size(self.model.n_ops, self.model.n_bytes, self.error)


def fit_regressor(
    raw: Examples, budget: Budget, seed: int, categories: Categories | None = None
) -> Regressor:
    """The most accurate model found within `budget` or, if none is set, the knee of that curve.

    With `categories`, even if all columns hold numbers, the model takes gaps.
    """
    features = Features(raw, categories)
    scalings = _scalings(candidate_spreads(features.examples.Z, features.is_indicator))
    plain, bounded, *others = (Task(features, each, budget.is_int8) for each in scalings)
    search = _Ladder(raw, budget, seed)
    # So few rows pin down a smooth curve at best, and could not tell where its kinks are.
    brief = search.try_scales([plain, *others]) if len(raw) >= FEWEST_TO_COMPARE else None
    baseline = search.try_lines([plain, *others])
    search.try_polynomials([bounded, *others])
    if brief is not None:
        search.try_absolutes(brief)
    if not search.attempts:
        raise _too_small(budget, plain)
    chosen = best = min(search.attempts, key=_ERROR)
    if not budget.is_set:
        as_good = (each for each in search.attempts if not _is_clearly_lower(best, each))
        chosen = min(as_good, key=attrgetter("size"))
    model = _on_all_rows(chosen, thinned(raw, _CHECKED_ROWS), budget)
    model = replace(model, ranges=_ranges(raw.Z, categories))
    quick = replace(model, is_quick=budget.is_int8)
    model = quick if _fits(quick, budget) else model
    if not raw.folds():
        return model
    frontier = Frontier.of(search.sizes(), chosen.error, baseline)
    return replace(model, frontier=frontier, errors=chosen.errors)


def _ranges(X: Floats, categories: Categories | None) -> Floats:
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    margin = _MARGIN * high - _MARGIN * low
    is_number = [each is None for each in categories or [None]]
    return np.nan_to_num(np.where(is_number, [low - margin, high + margin], 0))


def _scalings(spreads: list[Spreads]) -> list[Scaling]:
    """The columns unclipped; clipped to their range; without far tails, if any; and logged.

    A far tail may be a wild cell, or the very thing that moves the target. Held-out rows tell.
    """
    plain, *logged = spreads
    whole = replace(plain, low=plain.whole.low, high=plain.whole.high)
    has_tails = (plain.low > whole.low).any() or (plain.high < whole.high).any()
    scalings = [Scaling(plain.whole.mean, None, plain.standard)]
    for each in [whole, *[plain] * int(has_tails), *logged]:
        margin = 2 * _MARGIN * (each.high / 2 - each.low / 2)
        wider = replace(each, low=each.low - margin, high=each.high + margin)
        scalings.append(wider.clipped(each.standard))
    return scalings


class _Ladder:
    """Tries learners on budgets that double, and keeps every attempt."""

    def __init__(self, raw: Examples, budget: Budget, seed: int) -> None:
        self._held_out, self._seed = [part for _, part in raw.folds()] or [raw], seed
        self._budget = budget
        self._budgets = [budget if budget.is_set else replace(budget, ops=_MOST_OPS)]
        while (least := self._budgets[0]).sparse_ops >= 2 * _FEWEST_OPS:
            self._budgets.insert(0, replace(least, ops=least.ops / 2, bytes=least.bytes / 2))
        # More weights than the rows can determine would only take time.
        most = min(max(4 * raw.targets.size, 8 * raw.Z.shape[1], 64), 8 * _MOST_OPS)
        self._budgets = [each for each in self._budgets if each.sparse_ops <= most]
        self.attempts: list[_Attempt] = []

    def try_scales(self, tasks: list[Task]) -> _Attempt | None:
        """The best of brief attempts with absolute values, which also ranks the columns."""
        probe = [each for each in self._budgets if each.sparse_ops <= _ABSOLUTE_TRIAL_OPS][-1]
        return self._best_of([Absolutes(each, _TRIAL_STEPS, self._seed) for each in tasks], probe)

    def try_absolutes(self, brief: _Attempt) -> None:
        """Find how best to train them, at one size. Then try the other sizes."""
        if brief.error > _HOPELESS * min(map(_ERROR, self.attempts)):
            return
        task, found = brief.learner.task, [brief]
        plain = Absolutes(task, _TRIAL_STEPS, self._seed)
        if is_worth_teaching(task.examples):
            taught = replace(plain, n_steps=3 * _TRIAL_STEPS, is_taught=True)
            if first := self._attempt(taught, brief.budget):
                found += [first, *self._longer(taught, first)]
        found += self._longer(plain, brief)
        if min(found, key=_ERROR) is brief:
            found.append(
                self._attempt(replace(plain, n_steps=_TRIAL_STEPS // 3), brief.budget) or brief
            )
        best = min(found, key=_ERROR)
        for budget in track(self._budgets, "Trying absolute values", len(self._budgets)):
            if budget is not best.budget:
                self._attempt(best.learner, budget)

    def try_polynomials(self, tasks: list[Task]) -> None:
        """From small to large, until two sizes in turn gain nothing, or one if others are ahead."""
        learners = [Squares(task, self._rankings(task), self._seed) for task in tasks]
        rival, least, n_idle = min(map(_ERROR, self.attempts), default=np.inf), np.inf, 0
        for budget in track(self._budgets, "Trying polynomials", len(self._budgets)):
            if (leader := self._best_of(learners, budget)) is None:
                continue
            if leader.error < rival and 1 <= budget.sparse_ops / _POLYNOMIAL_TRIAL_OPS < 2:
                more = [replace(learners[0], seed=self._seed + n) for n in _RESTARTS]
                learners += more
                leader = min(leader, self._best_of(more, budget) or leader, key=_ERROR)
            is_gain = leader.error < (1 - _GAIN) * least
            least, n_idle = (leader.error, 0) if is_gain else (least, n_idle + 1)
            if 2 * budget.sparse_ops > _POLYNOMIAL_TRIAL_OPS:
                best = (each for each in learners if each is leader.learner)
                learners = [replace(each, smaller=leader.networks) for each in best]
                is_idle = n_idle >= (1 if rival < least else 2)
                is_done = not self._budget.is_set and leader.error < _NEXT_TO_NOTHING
                if is_idle or is_done or budget.sparse_ops >= 0.9 * MOST_WEIGHTS:
                    return

    def try_lines(self, tasks: list[Task]) -> Size:
        """Returns the baseline: a linear model of the plain columns, whatever it costs."""
        n_weights = len(tasks[0].columns) * tasks[0].n_targets
        tight = [each for each in self._budgets[:-1] if each.sparse_ops < n_weights]
        for task, budget in product(tasks, [*tight, self._budget]):
            self._attempt(Line(task), budget)
        self._attempt(Line(tasks[0], is_flat=True), self._budget)
        baseline = self._judged(Line(tasks[0]), Budget(is_int8=self._budget.is_int8))
        return baseline.size if baseline else Size(0, 0, 1.0)

    def sizes(self) -> list[Size]:
        """For each budget, the best attempt that the budget before it could not afford."""
        best: dict[int, Size] = {}
        for size in (each.size for each in sorted(self.attempts, key=_ERROR)):
            rung = sum(size.ops > each.ops or size.bytes > each.bytes for each in self._budgets)
            best.setdefault(rung, size)
        return list(best.values())

    def _rankings(self, task: Task) -> list[Indices]:
        """For each fold, from its own rows: by their weights in its best network, if any."""
        pruned = (each for each in self.attempts if isinstance(each.learner, Absolutes))
        best, rankings = min(pruned, key=_ERROR, default=None), []
        for fold, part in enumerate(task.training):
            order, weights = task.ranking(part, degree=2), np.zeros(task.n_features)
            if best is not None:
                first = best.networks[fold][0]
                weights[best.learner.task.columns] = np.linalg.norm(first.weights, axis=0)
            rankings.append(order[np.argsort(-weights[task.columns[order]], kind="stable")])
        return rankings

    def _longer(self, learner: Absolutes, last: _Attempt) -> Iterator[_Attempt]:
        """Treble the steps while they gain, and while one more such gain would take the lead."""
        while learner.n_steps < min(_MOST_STEPS, _STEPS_PER_ROW * len(learner.task.examples)):
            learner = replace(learner, n_steps=3 * learner.n_steps)
            yield (found := self._attempt(learner, last.budget) or last)
            least = min(map(_ERROR, self.attempts))
            if not _is_clearly_lower(found, last) or found.error**2 > last.error * least:
                return
            last = found

    def _best_of(self, learners: Sequence[Learner], budget: Budget) -> _Attempt | None:
        found = (self._attempt(each, budget) for each in learners)
        return min(filter(None, found), key=_ERROR, default=None)

    def _attempt(self, learner: Learner, budget: Budget) -> _Attempt | None:
        if found := self._judged(learner, budget):
            self.attempts.append(found)
        return found

    def _judged(self, learner: Learner, budget: Budget) -> _Attempt | None:
        """None if the budget leaves it no model."""
        networks = learner.networks(learner.task.training, budget)
        models = [model for each in networks if (model := learner.task.model(each))]
        if len(models) < len(self._held_out) or not _fits(
            models[0], self._budget if budget.is_set else budget
        ):
            return None
        errors = _errors(list(zip(models, self._held_out, strict=True)))
        return _Attempt(learner, budget, networks, models[0], errors)


def _on_all_rows(chosen: _Attempt, checked: Examples, budget: Budget) -> Regressor:
    """The attempt trained again with its held-out rows, unless that run turns out worse."""
    task = chosen.learner.task

    def error(layers: list[Dense], is_rounded: bool = True) -> float:
        model = task.model(layers, is_rounded)
        if model is None or (is_rounded and not _fits(model, budget)):
            return np.inf
        return _overall(_errors([(model, checked)]), task)

    again = chosen.learner.networks([task.examples], chosen.budget, chosen.networks[0])
    layers = min([*again, chosen.networks[0]], key=error)
    model = task.model(layers)
    assert model is not None
    if model.quantizer is not None:
        rounded, exact = error(layers), error(layers, is_rounded=False)
        if rounded**2 > 2 * exact**2 and rounded > _NEXT_TO_NOTHING:
            warn(
                f"Rounding to int8 costs more than the model's own error, which on the training "
                f"rows grows from {exact:.2%} to {rounded:.2%} of the target's spread. If that is "
                "too much, use float precision or, for a target far from 0, subtract its mean."
            )
    return model


def _too_small(budget: Budget, task: Task) -> InputError:
    most_columns, free = Line(task).most_columns, Budget(is_int8=budget.is_int8)
    ops = bisect_left(range(2**31), 1, key=lambda n: most_columns(replace(free, ops=n)))
    n_bytes = bisect_left(range(2**31), 1, key=lambda n: most_columns(replace(free, bytes=n)))
    return InputError(
        "The budget is too small for any model. For one that reads a single column, allow "
        f"max_ops={ops} and max_bytes={n_bytes}."
    )


def _fits(model: Regressor, budget: Budget) -> bool:
    return model.n_ops <= budget.ops and model.n_bytes <= budget.bytes


def _errors(pairs: list[tuple[Regressor, Examples]]) -> Floats:
    """Each target's RMS error over all pairs of a model and its raw rows."""
    misses = np.vstack([model.predict(raw.Z, compiled=False) - raw.targets for model, raw in pairs])
    return rms(misses, np.concatenate([raw.weights for _, raw in pairs]))


def _overall(errors: Floats, task: Task) -> float:
    """One RMS error for all targets, each as a share of its spread."""
    return float(np.sqrt(np.mean((errors / task.spreads) ** 2)))


def _is_clearly_lower(one: _Attempt, other: _Attempt) -> bool:
    return one.error < (1 - _GAIN) * other.error - _NEXT_TO_NOTHING
