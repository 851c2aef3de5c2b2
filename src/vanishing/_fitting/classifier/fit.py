"""Fit a classifier: its features, its network, its arithmetic, and what it knows of itself."""

from dataclasses import replace
from math import ceil, log2

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._fitting.classifier.choice import Choice, chosen, loss_of
from vanishing._fitting.classifier.exits import with_margin
from vanishing._fitting.classifier.novelty import BUDGET_SHARE, held_apart, with_novelty
from vanishing._fitting.classifier.paper import PaperPipeline
from vanishing._fitting.classifier.refine import Refiner
from vanishing._fitting.classifier.scaling import promising_scalings
from vanishing._fitting.classifier.shapes import SMALLEST
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import behind, encoding_for
from vanishing._fitting.training.losses import brier_losses
from vanishing._fitting.training.quantize import quantized, quantizer_for
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import NUMBER, Categories
from vanishing._model.evaluate import evaluate
from vanishing._model.frontier import Frontier, Size
from vanishing._model.quantizer import Quantizer
from vanishing._model.storage import feature_bytes, quantizer_bytes
from vanishing._model.tree import Tree, pieces_of
from vanishing._typing import Array, Floats

#: The most that float32 may change a class score by, on rows like the training rows.
_SINGLE_PRECISION_ERROR = 2e-3
_SINGLE_PRECISION_RANGE = 1e25
_CHECKED_ROWS = 2000
#: The scales of int8 are set on so many rows, and a greater rise of their loss earns a warning.
_ROUNDED_ROWS, _TOLERABLE_LOSS = 4000, 0.015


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
    features, encoding, is_indicator = raw, None, None
    if categories is not None:
        encoding = encoding_for(raw, categories)
        features, is_indicator = replace(raw, Z=encoding.apply(raw.Z)), encoding.matches != NUMBER
        room = replace(room, entry_bytes=feature_bytes(encoding, budget.is_int8), may_route=False)
    scalings = promising_scalings(features, seed, is_indicator)
    embeddings = [Embedding(features, each, int(encoding is not None)) for each in scalings]
    learners = [Refiner(each, seed) if refine else PaperPipeline(each) for each in embeddings]
    if budget.is_int8:
        sources = np.arange(raw.Z.shape[1]) if encoding is None else encoding.columns
        quantizers = {each: quantizer_for(features.Z, each.scaling, sources) for each in embeddings}
        most = max(room.entry_bytes, *map(quantizer_bytes, quantizers.values()))
        room = replace(room, entry_bytes=most)
    # New groups lie beyond the rows, where a curved boundary may go anywhere. But a linear model
    # has no polynomials by which to tell an unknown row.
    may_be_linear = raw.groups is not None and refine and unknown is None
    checked = features[:_CHECKED_ROWS]

    def fitted(room: Budget) -> tuple[Classifier, Choice]:
        _require_room(embeddings, room, has_novelty=unknown is not None)
        choice = chosen(learners, room, checked, may_be_linear)
        model = Classifier(choice.circuit, classes, choice.owners, choice.degree)
        if budget.is_int8:
            model = _in_int8(model, quantizers[choice.search.embedding], features)
        else:
            model = replace(model, circuit=_in_cheapest_precision(model.circuit, checked.Z))
        model = model if encoding is None else behind(model, encoding)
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


def _with_frontier(model: Classifier, choice: Choice, budget: Budget) -> Classifier:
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
    checked = raw.at_most(_ROUNDED_ROWS)
    circuit, quantizer, unit = quantized(model.circuit, quantizer, checked.Z)
    rounded = replace(model, circuit=circuit, quantizer=quantizer, unit=unit)
    after = np.average(brier_losses(rounded.scores(checked.Z), checked.y), weights=checked.weights)
    if (lost := after - loss_of(model.circuit, checked)) > _TOLERABLE_LOSS:
        warn(
            f"Rounding to int8 costs about {lost:.0%} in accuracy. Columns that vary very little "
            "for their size can cause this. Shift them, or use precision='float'."
        )
    return rounded


def _in_cheapest_precision(circuit: Circuit | Tree, X: Floats) -> Circuit | Tree:
    """The circuit in float32 if that gives the same scores on `X`, and otherwise as it is."""
    arrays = [X, *(matrix for piece in pieces_of(circuit) for matrix in piece.matrices)]
    if max(np.abs(array).max(initial=0) for array in arrays) > _SINGLE_PRECISION_RANGE:
        return circuit
    single = circuit.astype(np.float32)
    # Each piece is compared by itself, since a row at a test's very threshold may go either way.
    for coarse, fine in zip(pieces_of(single), pieces_of(circuit), strict=True):
        exact = evaluate(fine, X)
        allowed = _SINGLE_PRECISION_ERROR + 1e-5 * np.abs(exact).max(axis=1, keepdims=True)
        if (np.abs(evaluate(coarse, X) - exact) > allowed).any():
            return circuit
    return single
