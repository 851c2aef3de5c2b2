"""Choose the kind of model: dense, linear, a sparse student, or two students in a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from vanishing._fitting.classifier.distil import Curve, teacher_for
from vanishing._fitting.classifier.exits import stages
from vanishing._fitting.classifier.search import Learner, Trial, Tuner
from vanishing._fitting.classifier.student import Student
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.losses import brier_losses
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.frontier import Size
from vanishing._model.tree import Tree, pieces_of, run
from vanishing._typing import Indices


@dataclass(frozen=True)
class Choice:
    circuit: Circuit | Tree
    owners: Indices
    degree: int
    search: Tuner
    #: The held-out error of the trial that stands for it, and the sizes of all trials.
    error: float
    sizes: list[Size]


def chosen(
    learners: list[Learner], budget: Budget, checked: Examples, may_be_linear: bool
) -> Choice:
    """A student where a larger model has something to teach. `checked` are some raw rows."""
    search = Tuner.begun(learners, budget)
    teacher = teacher_for(learners, search)
    ablest = teacher.search if teacher else search
    may_be_linear = may_be_linear and ablest.linear.shape.fits(ablest.problem, budget)
    if may_be_linear and not ablest.best.beats(ablest.linear, errors=1):
        return _dense(ablest, ablest.linear, budget)
    if teacher is None and budget.is_set:
        smaller = [search.size(each, budget) for each in islice(search.narrowed(), 2)]
        return _dense(search, search.best, budget, smaller)
    if teacher is None:
        as_good = takewhile(lambda each: each.suffices(search.best), search.narrowed())
        return _dense(search, [search.best, *as_good][-1], budget)
    if not budget.is_set:
        student, curve = teacher.knee()
        if student is None:
            return _dense(search, search.best, budget, [size for size, _ in curve])
        return _sparse([student], search, budget, curve)
    students = stages(teacher, budget) or (teacher.distilled(budget),)
    sparse = _sparse(students, ablest, budget, teacher.trials_around(students[-1]))
    loss = loss_of(sparse.circuit, checked)
    # A student is of degree 2 at most, and a few operations can leave it no path to the scores.
    if teacher.shape.degree <= 2 and loss < search.first.loss:
        return sparse
    dense = _dense(search, search.best, budget, ablest.sizes(budget))
    return sparse if loss < loss_of(dense.circuit, checked) else dense


def loss_of(circuit: Circuit | Tree, raw: Examples) -> float:
    scores = run(circuit, raw.Z, evaluate=evaluate)
    return float(np.average(brier_losses(scores, raw.y), weights=raw.weights))


def _dense(search: Tuner, trial: Trial, budget: Budget, others: Sequence[Size] = ()) -> Choice:
    network = search.network(trial).with_head(1.0, search.embedding.examples.prior_shift)
    circuit, sizes = network.circuit(search.embedding), [*others, *search.sizes(budget)]
    return Choice(circuit, network.owners, trial.shape.degree, search, trial.error, sizes)


def _sparse(students: Sequence[Student], search: Tuner, budget: Budget, curve: Curve) -> Choice:
    sizes, own = [*search.sizes(budget), *(size for size, _ in curve)], curve[-2][1]
    # A student loses more to its teacher in new groups than the training rows can show.
    most = 1.0 if search.embedding.examples.groups is None else min(own.factor, 1.0)
    students = [each.calibrated(most) for each in students]
    circuit, *later = (each.circuit() for each in students)
    if later:  # `with_margin` sets the margin, once the model is in its final arithmetic.
        tests = circuit.tests if isinstance(circuit, Tree) else None
        circuit = Tree(tests, (*pieces_of(circuit), *pieces_of(later[0])), (1.0,))
    degree = 1 + any(layer.activation == "square" for each in students for layer in each.layers)
    owners = np.concatenate([each.kept_owners() for each in students])
    return Choice(circuit, owners, degree, search, own.error, sizes)
