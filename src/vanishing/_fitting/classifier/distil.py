"""Turn a dense network into sparse students: the one that is kept, and trials of other sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, sqrt
from typing import TypeAlias

import numpy as np

from vanishing._fitting.classifier.lessons import Focus, Lessons
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.refine import Refiner
from vanishing._fitting.classifier.routing import most_pieces
from vanishing._fitting.classifier.search import Learner, Trial, Tuner
from vanishing._fitting.classifier.shapes import SMALLEST, Sizes, widest_within
from vanishing._fitting.classifier.student import Student, trained_together
from vanishing._fitting.training.budget import Budget
from vanishing._model.frontier import Size

#: A teacher may cost this many times its student's budget, within a limit that bounds the time.
_TEACHER_RATIO, _MAX_TEACHER_OPS = 20, 45_000
#: Its settings are chosen on smaller models.
_SEARCH_RATIO, _MAX_SEARCH_OPS = 8, 12_000
#: A student that starts from its teacher stays nearer to it away from the lessons, which its regret
#: does not show.
_WARM_FAVOUR = 0.85
#: Shares of the full training: for a trial, for each halving, and for the model at the knee.
_TRIAL_EFFORT, _HALVING_EFFORT, _KNEE_EFFORT = 0.07, 0.05, 0.3
#: At the knee, a halving raises the loss by a share of itself, taken within these bounds. Some of
#: that rise is owed to the brief training, and the final student does not show it.
_RISE, _RISES = 0.15, (0.0005, 0.003)
#: Below this, halving saves no time worth having, and its small losses add up.
_FEWEST_OPS = 50
#: A microcontroller spends as long on finishing a sum as on six weights, so it is quicker with
#: fewer and longer sums: a first stage of degree 1, no layer of directions, and no wide start.
_SHALLOW_FAVOUR = 0.9
_ALL = Focus()
#: Trials of ever smaller students. The last but one stands for the student that is kept.
Curve: TypeAlias = list[tuple[Size, Trial]]


@dataclass(frozen=True)
class Teacher:
    """A dense network with the best settings of a search, and a `shape` that may be wider."""

    search: Tuner
    shape: Sizes
    seed: int

    @cached_property
    def network(self) -> Network:
        return self.search.network(replace(self.search.best, shape=self.shape))

    def distilled(self, budget: Budget, focus: Focus = _ALL) -> Student:
        """Train in full the start that does best in a short trial.

        The teacher itself is the best start if most of what it knows fits into the budget.
        Otherwise it has too many units, and pruning leaves each of them too few weights.
        """

        def fresh(degree: int) -> Student:
            return self._enrolled([self.network], [focus], self._fresh_shape(degree, budget))[0]

        starts = []
        if not self.shape.uses_monomials:
            (warm,) = self._enrolled([self.network], [focus])
            starts.append((warm, 1.0 if budget.is_quick else _WARM_FAVOUR))
        starts.append((fresh(2), 1.0))
        if (n_pieces := most_pieces(budget, self.search.problem.ops_per_column)) > 1:
            starts.append((fresh(1).routed(n_pieces, budget), 1.0))
        elif focus.held_out is not None and budget.is_quick:
            starts.append((fresh(1), _SHALLOW_FAVOUR))
        regrets = [favour * each.trained(budget, _TRIAL_EFFORT).regret() for each, favour in starts]
        return starts[regrets.index(min(regrets))][0].trained(budget)

    def trials_around(self, student: Student) -> Curve:
        """Of students like it, with twice its budget, with its own, and with half."""
        own = student.budget
        budgets = [replace(own, ops=k * own.ops, bytes=k * own.bytes) for k in (2, 1, 0.5)]
        return list(self._trials(budgets, _TRIAL_EFFORT, student))

    def knee(self) -> tuple[Student | None, Curve]:
        """Prune by halves until that loses much, and take the last student before it, if any."""
        last, ops = self.search.best, self.shape.n_ops(self.search.problem)
        fewest = max(SMALLEST.n_ops(self.search.problem), _FEWEST_OPS)
        n_halvings = (ops // fewest).bit_length() - 1
        budgets, curve = [Budget(ops // 2**i) for i in range(1, n_halvings + 1)], []
        for size, trial in self._trials(budgets, _HALVING_EFFORT):
            curve.append((size, trial))
            if trial.loss > last.loss + np.clip(_RISE * last.loss, *_RISES):
                break
            last = trial
        if len(curve) < 2:
            return None, curve
        (student,) = self._enrolled([self.network], [_ALL])
        return student.trained(budgets[len(curve) - 2], _KNEE_EFFORT), curve

    def _trials(
        self, budgets: list[Budget], effort: float, like: Student | None = None
    ) -> Iterator[tuple[Size, Trial]]:
        """Students that are pruned to each budget in turn, and start as `like` did.

        Their teachers are those of the search's folds, so neither has seen the rows that judge it.
        """
        search, best = self.search, self.search.best
        masks = search.embedding.examples.held_out_masks()
        fresh, n_pieces = (like.fresh, like.n_pieces) if like else (None, 1)
        teachers = [each.with_head(best.factor) for each in best.networks]
        students = self._enrolled(teachers, [Focus(held_out=each) for each in masks], fresh)
        if like:
            students = [each.routed(n_pieces, like.budget) for each in students]
        for budget in budgets:
            students = trained_together(students, budget, effort)
            pairs = zip(students, masks, strict=True)
            scores = [each.scores(each.lessons.inputs[mask]).T for each, mask in pairs]
            trial = search.judged(best.setting, best.shape, scores)
            yield Size(*students[0].costs(), trial.error), trial

    def _fresh_shape(self, degree: int, budget: Budget) -> Sizes:
        """One that would cost several times `budget` if it stayed dense."""
        problem, ops = self.search.problem, budget.sparse_ops
        breadth = 1.5 if not budget.is_quick else 1.7 if degree == 1 else 1.3
        width = ceil(breadth * sqrt(ops))
        n_columns = min(problem.n_columns, max(width, int(ops / 8)))
        n_directions = min(problem.n_directions, n_columns, ceil(0.9 * sqrt(ops)))
        if (degree == 1 or budget.is_quick) and n_directions == n_columns:
            n_directions = 0
        return Sizes(n_columns, n_directions, degree, width * (degree > 1), width)

    def _enrolled(
        self, teachers: list[Network], focuses: list[Focus], fresh: Sizes | None = None
    ) -> list[Student]:
        """A copy of each teacher or else a briefly trained network of a `fresh` shape."""
        search, starts = self.search, teachers
        if fresh:
            rows = search.embedding.seen_through(fresh.n_columns)
            parts = [rows if each.held_out is None else rows[~each.held_out] for each in focuses]
            starts = search.learner.fit(parts, fresh, search.best.setting, trial=True)
        students = []
        for start, teacher, focus in zip(starts, teachers, focuses, strict=True):
            lessons = Lessons(search.embedding, teacher, start.shape.n_columns, self.seed, focus)
            students.append(Student.starting_as(start, lessons, fresh))
        return students


def teacher_for(learners: list[Learner], dense: Tuner) -> Teacher | None:
    """A model of many times the budget of `dense`. None if it would know little more.

    Without a budget it is that search's best, if its terms can be pruned.
    """
    if not isinstance(dense.learner, Refiner) or not dense.can_compare:
        return None
    seed = dense.learner.seed
    if not dense.budget.is_set:
        return None if dense.best.shape.uses_monomials else Teacher(dense, dense.best.shape, seed)
    ops = dense.budget.sparse_ops
    if 2 * ops > _MAX_TEACHER_OPS:
        return None
    search = Tuner.begun(learners, Budget(max(min(_SEARCH_RATIO * ops, _MAX_SEARCH_OPS), 2 * ops)))
    if dense.first.suffices(search.first):
        return None
    larger = Budget(min(_TEACHER_RATIO * ops, _MAX_TEACHER_OPS))
    shape = widest_within(larger, search.problem, search.learner.shape, search.best.setting)
    return Teacher(search, shape or search.best.shape, seed)
