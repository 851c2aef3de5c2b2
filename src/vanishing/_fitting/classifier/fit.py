"""Fit a classifier: its features, its network, its arithmetic, and what it knows of itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from math import ceil, log2

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._fitting.classifier.distil import Curve, teacher_for
from vanishing._fitting.classifier.exits import stages, with_margin
from vanishing._fitting.classifier.novelty import BUDGET_SHARE, held_apart, with_novelty
from vanishing._fitting.classifier.paper import PaperPipeline
from vanishing._fitting.classifier.refine import Refiner
from vanishing._fitting.classifier.scaling import promising_scalings
from vanishing._fitting.classifier.search import Learner, Trial, Tuner
from vanishing._fitting.classifier.shapes import SMALLEST
from vanishing._fitting.classifier.student import Student
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import Features
from vanishing._fitting.training.losses import brier_losses
from vanishing._fitting.training.quantize import ROUNDED_ROWS, quantized
from vanishing._limits import SINGLE_PRECISION_RANGE
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import Categories
from vanishing._model.evaluate import evaluate
from vanishing._model.frontier import Frontier, Size
from vanishing._model.quantizer import Quantizer
from vanishing._model.tree import Tree, pieces_of, run
from vanishing._typing import Array, Floats, Indices

#: The most that float32 may change a class score by, on rows like the training rows.
_SINGLE_PRECISION_ERROR = 2e-3
_CHECKED_ROWS = 2000
#: A greater rise of the loss, from rounding to int8, earns a warning.
_TOLERABLE_LOSS = 0.015


@dataclass(frozen=True)
class _Chosen:
    circuit: Circuit | Tree
    owners: Indices
    degree: int
    search: Tuner
    #: The held-out error of the trial that stands for it, and the sizes of all trials.
    error: float
    sizes: list[Size]


def fit_classifier(
    raw: Examples,
    classes: Array,
    budget: Budget,
    seed: int,
    *,
    refine: bool = True,
    unknown: float | None = None,
    categories: Categories | None = None,
) -> Classifier:
    """The most accurate model found within `budget` or, if none is set, the knee of that curve.

    `unknown` is the share of ordinary rows that the model is to call unknown.
    With `categories`, even if all columns hold numbers, the model takes gaps.
    """
    room = budget
    if unknown is not None:
        raw, held_out = held_apart(raw, unknown)
        ops, n_bytes = np.floor(np.array([budget.ops, budget.bytes]) * (1 - BUDGET_SHARE)).tolist()
        # A piece of a tree would see too few rows of a class.
        room = replace(budget, ops=ops, bytes=n_bytes, may_route=False).without_exits()
    features = Features(raw, categories)
    may_route = room.may_route and categories is None
    room = replace(room, entry_bytes=features.entry_bytes(None), may_route=may_route)
    scalings = promising_scalings(features.examples, seed, features.is_indicator)
    embeddings = [features.embedding(each) for each in scalings]
    learners = [Refiner(each, seed) if refine else PaperPipeline(each) for each in embeddings]
    if budget.is_int8:
        quantizers = {each: features.quantizer(each.scaling) for each in embeddings}
        costs = {each: features.entry_bytes(quantizers[each]) for each in embeddings}
        room = replace(room, entry_bytes=max(costs.values()))
        if room.bytes < np.inf and min(costs.values()) < room.entry_bytes:
            # A scaling that loses its first trial must not charge the others for its constants.
            _require_room(embeddings, room, has_novelty=unknown is not None)
            room = replace(room, entry_bytes=costs[Tuner.begun(learners, room).embedding])
            learners = [each for each in learners if costs[each.embedding] <= room.entry_bytes]
    # New groups lie beyond the rows, where a curved boundary may go anywhere. But a linear model
    # has no polynomials by which to tell an unknown row.
    may_be_linear = raw.groups is not None and refine and unknown is None
    checked = features.examples[:_CHECKED_ROWS]

    def fitted(room: Budget) -> tuple[Classifier, _Chosen]:
        _require_room(embeddings, room, has_novelty=unknown is not None)
        choice = _chosen(learners, room, checked, may_be_linear)
        model = Classifier(choice.circuit, classes, choice.owners, choice.degree)
        if budget.is_int8:
            model = _in_int8(model, quantizers[choice.search.embedding], features.examples)
        else:
            model = replace(model, circuit=_in_cheapest_precision(model.circuit, checked.Z))
        model = features.before(model)
        if not budget.is_int8 and model.circuit.dtype != room.dtype and model.n_bytes > room.bytes:
            return fitted(replace(room, dtype=np.float64))
        if isinstance(model.circuit, Tree) and model.circuit.margins:
            staged = with_margin(model, raw, budget.ops)
            return (staged, choice) if staged else fitted(room.without_exits())
        return model, choice

    model, choice = fitted(room)
    if unknown is not None:
        model = with_novelty(model, raw, held_out, unknown, budget, seed)
    quick = replace(model, is_quick=budget.is_int8)
    return _with_frontier(quick if quick.n_bytes <= budget.bytes else model, choice, room)


def _chosen(
    learners: list[Learner], budget: Budget, checked: Examples, may_be_linear: bool
) -> _Chosen:
    """A student where a larger model has something to teach. `checked` are some raw rows."""
    search = Tuner.begun(learners, budget)
    teacher = teacher_for(learners, search)
    ablest = teacher.search if teacher else search
    may_be_linear = may_be_linear and ablest.linear.shape.fits(ablest.problem, budget)
    if may_be_linear and not ablest.best.beats(ablest.linear, errors=2):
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
    loss = _loss(sparse.circuit, checked)
    # A student is of degree 2 at most, and a few operations can leave it no path to the scores.
    if teacher.shape.degree <= 2 and loss < search.first.loss:
        return sparse
    dense = _dense(search, search.best, budget, ablest.sizes(budget))
    return sparse if loss < _loss(dense.circuit, checked) else dense


def _loss(circuit: Circuit | Tree, raw: Examples) -> float:
    scores = run(circuit, raw.Z, evaluate=evaluate)
    return float(np.average(brier_losses(scores, raw.y), weights=raw.weights))


def _dense(search: Tuner, trial: Trial, budget: Budget, others: Sequence[Size] = ()) -> _Chosen:
    network = search.network(trial).with_head(1.0, search.embedding.examples.prior_shift)
    circuit, sizes = network.circuit(search.embedding), [*others, *search.sizes(budget)]
    return _Chosen(circuit, network.owners, trial.shape.degree, search, trial.error, sizes)


def _sparse(students: Sequence[Student], search: Tuner, budget: Budget, curve: Curve) -> _Chosen:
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
    return _Chosen(circuit, owners, degree, search, own.error, sizes)


def _with_frontier(model: Classifier, choice: _Chosen, budget: Budget) -> Classifier:
    """It has the model itself, and the best trial near each other power of 2 times its cost."""
    search, own = choice.search, Size(model.n_ops, model.n_bytes, choice.error)
    if not len(search.first.losses):
        return model
    sizes = [*sorted(choice.sizes, key=lambda each: -each.error), own]
    by_doubling = {round(log2((each.ops + 1) / (own.ops + 1))): each for each in sizes}
    linear = search.size(search.linear, budget)
    return replace(model, frontier=Frontier.of([*by_doubling.values()], own.error, linear))


def _require_room(embeddings: list[Embedding], budget: Budget, has_novelty: bool) -> None:
    """Refuse a budget that the smallest model does not fit, and name the least that it does."""
    problem = min((each.problem for each in embeddings), key=SMALLEST.n_ops)
    costs = [
        ("max_ops" if budget.peak_ops is None else "mean_ops", budget.ops, SMALLEST.n_ops(problem)),
        ("max_bytes", budget.bytes, SMALLEST.n_bytes(problem, budget)),
    ]
    if not (short := [(name, given, least) for name, given, least in costs if given < least]):
        return
    if has_novelty:
        needs = (f"{name}={ceil(least / (1 - BUDGET_SHARE))}" for name, _, least in short)
        raise InputError(
            "unknown takes a quarter of the budget, and the rest is too small for any model. "
            f"That alone needs {' and '.join(needs)}, and many classes need more."
        )
    faults = (
        f"{name}={given:.0f} is too small for any model of these {problem.n_classes} classes. "
        f"The least that would do is {least}."
        for name, given, least in short
    )
    raise InputError(" ".join(faults))


def _in_int8(model: Classifier, quantizer: Quantizer, raw: Examples) -> Classifier:
    checked = raw.at_most(ROUNDED_ROWS)
    circuit, quantizer, unit = quantized(model.circuit, quantizer, checked.Z)
    rounded = replace(model, circuit=circuit, quantizer=quantizer, unit=unit)
    after = np.average(brier_losses(rounded.scores(checked.Z), checked.y), weights=checked.weights)
    if (lost := after - _loss(model.circuit, checked)) > _TOLERABLE_LOSS:
        warn(
            f"Rounding to int8 costs about {lost:.0%} in accuracy. Columns that vary very little "
            "for their size can cause this. Shift them, or use precision='float'."
        )
    return rounded


def _in_cheapest_precision(circuit: Circuit | Tree, X: Floats) -> Circuit | Tree:
    """The circuit in float32 if that gives the same scores on `X`, and otherwise as it is."""
    arrays = [X, *(matrix for piece in pieces_of(circuit) for matrix in piece.matrices)]
    if max(np.abs(array).max(initial=0) for array in arrays) > SINGLE_PRECISION_RANGE:
        return circuit
    single = circuit.astype(np.float32)
    # Each piece is compared by itself, since a row at a test's very threshold may go either way.
    for coarse, fine in zip(pieces_of(single), pieces_of(circuit), strict=True):
        exact = evaluate(fine, X)
        allowed = _SINGLE_PRECISION_ERROR + 1e-5 * np.abs(exact).max(axis=1, keepdims=True)
        if (np.abs(evaluate(coarse, X) - exact) > allowed).any():
            return circuit
    return single
