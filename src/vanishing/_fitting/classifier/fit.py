"""Fit a classifier: embed the rows, search for settings, then train once more on all the rows."""

import numpy as np

from vanishing._errors import InputError
from vanishing._fitting.classifier.embedding import Embedding
from vanishing._fitting.classifier.examples import Examples
from vanishing._fitting.classifier.learners import Learner, PaperPipeline, Refiner
from vanishing._fitting.classifier.scaling import promising_scalings
from vanishing._fitting.classifier.search import Search
from vanishing._fitting.classifier.shapes import SMALLEST
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate
from vanishing._model.steps import Linear
from vanishing._progress import track
from vanishing._typing import Array, Floats

#: The most that float32 may change a class score by, on rows like the training rows.
_SINGLE_PRECISION_ERROR = 2e-3
_SINGLE_PRECISION_RANGE = 1e25
_PRECISION_ROWS = 2000


def fit_classifier(
    raw: Examples,
    classes: Array,
    max_ops: int | None,
    seed: int,
    *,
    refine: bool = True,
    random_start: bool = False,
) -> Classifier:
    """The most accurate model found within `max_ops` or, without it, the knee of that curve.

    `random_start` withholds the vanishing polynomials from refinement, to measure what they add.
    """
    embeddings = [Embedding(raw, scaling) for scaling in promising_scalings(raw, seed)]
    costs = [SMALLEST.n_ops(embedding.problem) for embedding in embeddings]
    if max_ops is not None and max_ops < min(costs):
        raise InputError(
            f"max_ops={max_ops} is too small for any model of these {len(classes)} classes. "
            f"The least that would do is {min(costs)}."
        )

    def learner(each: Embedding) -> Learner:
        if refine:
            return Refiner(each.problem, each.margin(), seed, random_start)
        return PaperPipeline()

    searches = [
        Search(each, learner(each), max_ops)
        for each, cost in zip(embeddings, costs, strict=True)
        if max_ops is None or cost <= max_ops
    ]
    search = searches[-1] if searches[-1].first.far_outdoes(searches[0].first) else searches[0]
    *_, best = track(search.stages(), "Choosing settings")

    embedding = search.embedding
    examples = embedding.seen_through(best.shape.n_columns)
    network = search.learner.fit(examples, best.shape, best.setting, trial=False)
    circuit = network.with_head(best.factor, examples.prior_shift).circuit(embedding)
    circuit = _in_cheapest_precision(circuit, raw.Z[:_PRECISION_ROWS])
    return Classifier(circuit, classes, network.owners, best.shape.degree)


def _in_cheapest_precision(circuit: Circuit, X: Floats) -> Circuit:
    """The circuit in float32 if that gives the same scores on `X`, and otherwise as it is."""
    linear = (step for step in circuit.steps if isinstance(step, Linear))
    arrays = [X, circuit.projection.weights, *(step.weights for step in linear)]
    if max(np.abs(array).max() for array in arrays) > _SINGLE_PRECISION_RANGE:
        return circuit
    single = circuit.astype(np.float32)
    exact = evaluate(circuit, X)
    allowed = _SINGLE_PRECISION_ERROR + 1e-5 * np.abs(exact).max(axis=1, keepdims=True)
    return single if (np.abs(evaluate(single, X) - exact) <= allowed).all() else circuit
