"""Random circuits that use every option of a projection and every kind of step."""

import numpy as np

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.steps import Absolute, Linear, Products


def random_circuit(rng, dtype, n_columns=7, depth=2, *, center=True, limit=True):
    """Layers of products and linear steps, which read scattered and consecutive values."""

    def affine(n_outputs, n_inputs):
        weights = rng.normal(size=(n_outputs, n_inputs)) / np.sqrt(n_inputs)
        return weights.astype(dtype), rng.normal(size=n_outputs).astype(dtype) / 4

    columns = rng.permutation(n_columns)[: rng.integers(1, n_columns + 1)]
    circuit = Circuit.of(
        Projection(
            n_columns,
            columns,
            *affine(rng.integers(1, 12), len(columns)),
            center=rng.normal(size=len(columns)) if center else None,
            limit=rng.uniform(0.5, 2, len(columns)).astype(dtype) if limit else None,
        )
    )
    for level in range(depth):
        circuit = circuit.then(Products(*rng.integers(circuit.size, size=(2, rng.integers(1, 30)))))
        inputs = circuit.outputs if level % 2 else rng.permutation(circuit.size)
        circuit = circuit.then(Linear(inputs, *affine(rng.integers(1, 21), len(inputs))))
    return circuit


def random_classifier(rng, dtype, classes=("a", "b", "c"), **options):
    circuit = random_circuit(rng, dtype, **options)
    n_polynomials = len(circuit.outputs)
    circuit = circuit.then(Absolute(rng.permutation(circuit.outputs)))
    weights = rng.normal(size=(len(classes), n_polynomials)).astype(dtype)
    head = Linear(circuit.outputs, weights, rng.normal(size=len(classes)).astype(dtype))
    owners = rng.integers(len(classes), size=n_polynomials)
    return Classifier(circuit.then(head), np.array(classes), owners, 2)
