"""A ReLU network with VCAClassifier's teacher, lessons, pruning, routing and count.

It differs in having ReLU for the squares and the absolute values, and no pull towards vanishing.
It too has a choice of starts: a small network, or a wide one that was first trained in full.
"""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from rivals import Fitted
from scipy.special import softmax

from vanishing._blocks import ArrayRows
from vanishing._estimators.classifier import training_examples
from vanishing._fitting.classifier import distil, fit, refine, student
from vanishing._fitting.classifier.lessons import Lessons
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.layers import Dense
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.storage import Storage


class Relu(Dense):
    def forward(self, inputs):
        values = self.weights @ inputs + self.bias[..., None]
        return values, values if self.activation is None else np.maximum(values, 0)

    def backward(self, values, slopes):
        if self.activation is not None:
            slopes *= values > 0


def random_start(terms, examples, owners, rng):
    """Stands in for the vanishing polynomials and their head."""
    weights = rng.standard_normal((len(owners), len(terms) + 1))
    weights /= np.sqrt(len(terms) * np.mean(terms**2) + 1)
    head = 0.02 * rng.standard_normal((examples.n_classes, len(owners)))
    units = Relu(weights[:, :-1], weights[:, -1], "abs")
    return [units, Relu(head, np.zeros(examples.n_classes))]


@dataclass
class Model:
    student: object

    def predict_proba(self, X):
        lessons = self.student.lessons
        inputs = lessons.projection(np.eye(lessons.n_columns), np.zeros(lessons.n_columns))
        scores = self.student.scores(evaluate(Circuit.of(inputs), X)).T
        return softmax(scores + lessons.examples.prior_shift, axis=1)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def relu_network(X, y, max_ops, max_bytes, seed):
    students, distilled = [], distil.Teacher.distilled

    def in_relu(teacher, budget):
        """Stands in for `distilled`. The teacher is trained before the layers are swapped."""
        polynomials = teacher.network
        with (
            patch.object(refine, "Dense", Relu),
            patch.object(refine, "_start", random_start),
            patch.object(refine, "_VANISHING", 0),
            patch.object(student, "_VANISHING", 0),
            patch.object(distil, "Lessons", lambda e, _, *rest: Lessons(e, polynomials, *rest)),
        ):
            wide = replace(teacher)  # A copy trains its own network.
            students.append(distilled(wide, budget))
        return students[-1]

    examples, classes = training_examples(ArrayRows(X, y), None, seed)
    with (
        patch.object(distil.Teacher, "distilled", in_relu),
        patch.object(fit, "_loss", lambda *_: -1),
    ):
        model = fit.fit_classifier(examples, classes, Budget(max_ops, max_bytes or np.inf), seed)
    # The circuit has the wrong activations, but the right weights and count.
    (taught,), circuit = students, model.circuit.astype(np.float32)
    assert all(isinstance(layer, Relu) for layer in taught.layers[:-1])
    return Fitted(Model(taught.calibrated(1.0)), circuit.n_ops, Storage().n_bytes(circuit))
