"""Fit a classifier: a dense network and, where that is too dear, a sparse student of one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._fitting.classifier.dense import (
    DenseFit,
    NoRoomError,
    Options,
    begun_search,
    require_room,
)
from vanishing._fitting.classifier.distil import at_knee, distilled, teacher_for
from vanishing._fitting.classifier.exits import Stages, stages, with_margin
from vanishing._fitting.classifier.learners import PaperPipeline, Refiner
from vanishing._fitting.classifier.novelty import (
    held_apart,
    left_for_scores,
    with_novelty,
    with_room_for_novelty,
)
from vanishing._fitting.classifier.scaling import promising_scalings
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import behind, encoding_for
from vanishing._fitting.training.losses import FEWEST_TO_COMPARE, brier_losses
from vanishing._fitting.training.quantize import quantized, quantizer_for
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import NUMBER, Categories, Encoding
from vanishing._model.evaluate import evaluate
from vanishing._model.quantizer import Quantizer
from vanishing._model.storage import feature_bytes, quantizer_bytes
from vanishing._model.tree import Tree, columns_read, pieces_of, run
from vanishing._typing import Array, Floats, Indices

#: The most that float32 may change a class score by, on rows like the training rows.
_SINGLE_PRECISION_ERROR = 2e-3
_SINGLE_PRECISION_RANGE = 1e25
_CHECKED_ROWS = 2000
#: The scales of int8 are set on so many rows, and a greater rise of their loss earns a warning.
_ROUNDED_ROWS, _TOLERABLE_LOSS = 4000, 0.015


class _Fitted(NamedTuple):
    circuit: Circuit | Tree
    owners: Indices
    degree: int
    embedding: Embedding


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

    def fitted(raw: Examples, budget: Budget) -> Classifier:
        if categories is None:
            return _of_numbers(raw, classes, budget, seed, refine)
        encoding = encoding_for(raw, categories)
        extra = feature_bytes(encoding, budget.is_int8)
        budget = replace(budget, entry_bytes=extra, may_route=False)
        features = replace(raw, Z=encoding.apply(raw.Z))
        return behind(_of_numbers(features, classes, budget, seed, refine, encoding), encoding)

    if unknown is None:
        model = fitted(raw, budget)
        if isinstance(model.circuit, Tree) and model.circuit.margins:
            model = with_margin(model, raw, budget.ops) or fitted(raw, budget.without_exits())
        return _quick_if_it_fits(model, budget)
    raw, held_out = held_apart(raw, unknown)
    try:
        model = fitted(raw, left_for_scores(budget).without_exits())
    except NoRoomError as error:
        least = (f"{name}={with_room_for_novelty(cost)}" for name, cost in error.least.items())
        raise InputError(
            "unknown takes a quarter of the budget, and the rest is too small for any model. "
            f"That alone needs {' and '.join(least)}, and many classes need more."
        ) from None
    return _quick_if_it_fits(with_novelty(model, raw, held_out, unknown, budget, seed), budget)


def _quick_if_it_fits(model: Classifier, budget: Budget) -> Classifier:
    quick = replace(model, is_quick=budget.is_int8)
    return quick if quick.n_bytes <= budget.bytes else model


def _of_numbers(
    raw: Examples,
    classes: Array,
    budget: Budget,
    seed: int,
    refine: bool,
    encoding: Encoding | None = None,
) -> Classifier:
    """`encoding` is given if the columns are its features, each of which takes an operation."""
    is_indicator = None if encoding is None else encoding.matches != NUMBER
    scalings = promising_scalings(raw, seed, is_indicator)
    options: Options = [
        (each, Refiner(each.problem, each.margin(), seed) if refine else PaperPipeline())
        for each in (Embedding(raw, scaling, int(is_indicator is not None)) for scaling in scalings)
    ]
    checked = raw[:_CHECKED_ROWS]

    def fitted_within(budget: Budget) -> _Fitted:
        require_room([embedding.problem for embedding, _ in options], budget)
        if not refine or len(raw) < FEWEST_TO_COMPARE:
            return _dense(DenseFit.found_by(begun_search(options, budget)))
        if budget.is_set:
            return _within(options, budget, checked, seed)
        return _knee(options, budget, seed)

    if budget.is_int8:
        sources = np.arange(raw.Z.shape[1]) if encoding is None else encoding.columns
        quantizers = {each: quantizer_for(raw.Z, each.scaling, sources) for each, _ in options}
        most = max(budget.entry_bytes, *map(quantizer_bytes, quantizers.values()))
        fitted = fitted_within(replace(budget, entry_bytes=most))
        return _in_int8(fitted, classes, quantizers[fitted.embedding], raw)
    for dtype in (np.float32, np.float64):
        fitted = fitted_within(replace(budget, dtype=dtype))
        circuit = _in_cheapest_precision(fitted.circuit, checked.Z)
        n_features = len(columns_read(circuit)) * (is_indicator is not None)
        stored = replace(budget, dtype=circuit.dtype.type)
        n_bytes = stored.n_bytes(circuit) + n_features * stored.column_bytes(1)
        if circuit.dtype == dtype or n_bytes <= budget.bytes:
            break
    return Classifier(circuit, classes, fitted.owners, fitted.degree)


def _in_int8(fitted: _Fitted, classes: Array, quantizer: Quantizer, raw: Examples) -> Classifier:
    checked = raw.at_most(_ROUNDED_ROWS)
    circuit, quantizer, unit = quantized(fitted.circuit, quantizer, checked.Z)
    model = Classifier(circuit, classes, fitted.owners, fitted.degree, quantizer, unit)
    after = np.average(brier_losses(model.scores(checked.Z), checked.y), weights=checked.weights)
    if (lost := after - _loss(fitted.circuit, checked)) > _TOLERABLE_LOSS:
        warn(
            f"Rounding to int8 costs about {lost:.0%} in accuracy. Columns that vary very little "
            "for their size can cause this. Shift them, or use precision='float'."
        )
    return model


def _within(options: Options, budget: Budget, checked: Examples, seed: int) -> _Fitted:
    """A student where a larger model has something to teach, and otherwise a dense model."""
    search = begun_search(options, budget)
    teacher = teacher_for(options, budget, search.first)
    if teacher is None:
        return _dense(DenseFit.found_by(search))
    student = _sparse(stages(teacher, budget, seed) or Stages((distilled(teacher, budget, seed),)))
    loss = _loss(student.circuit, checked)
    # A student is of degree 2 at most, and a few operations can leave it no path to the scores.
    if teacher.best.shape.degree <= 2 and loss < search.first.loss:
        return student
    dense = _dense(DenseFit.found_by(search))
    return student if loss < _loss(dense.circuit, checked) else dense


def _knee(options: Options, budget: Budget, seed: int) -> _Fitted:
    teacher = DenseFit.found_by(begun_search(options, budget))
    student = None if teacher.best.shape.uses_monomials else at_knee(teacher, seed)
    return _dense(teacher) if student is None else _sparse(Stages((student,)))


def _dense(fit: DenseFit) -> _Fitted:
    return _Fitted(fit.circuit(), fit.network.owners, fit.best.shape.degree, fit.embedding)


def _sparse(found: Stages) -> _Fitted:
    students, circuits = found.students, [each.circuit() for each in found.students]
    circuit = circuits[0]
    if found.margins:
        pieces = tuple(piece for each in circuits for piece in pieces_of(each))
        circuit = Tree(circuit.tests if isinstance(circuit, Tree) else None, pieces, found.margins)
    degree = 1 + any(layer.activation == "square" for each in students for layer in each.layers)
    owners = np.concatenate([each.kept_owners() for each in students])
    return _Fitted(circuit, owners, degree, students[0].lessons.embedding)


def _loss(circuit: Circuit | Tree, raw: Examples) -> float:
    scores = run(circuit, raw.Z, evaluate=evaluate)
    return float(np.average(brier_losses(scores, raw.y), weights=raw.weights))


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
