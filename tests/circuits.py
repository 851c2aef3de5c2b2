"""Random circuits that use every option of a projection and every kind of step."""

from dataclasses import replace

import numpy as np

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.regressor import Regressor
from vanishing._model.steps import Absolute, Linear, Products
from vanishing._model.tree import Tree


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


def thinned(circuit, rng, share):
    """The circuit with sparse steps, which keep about this share of their weights."""

    def thin(part):
        kept = rng.random(part.weights.shape) < share
        return replace(part, weights=part.weights * kept, sparse=True)

    steps = tuple(thin(step) if isinstance(step, Linear) else step for step in circuit.steps)
    return Circuit(thin(circuit.projection), steps, circuit.outputs)


def random_tree(rng, dtype, n_firsts, margins=()):
    """Sparse classifiers of three classes behind tests that centre and clip, and later stages."""
    count = n_firsts + len(margins)
    pieces = [thinned(random_classifier(rng, dtype).circuit, rng, 0.5) for _ in range(count)]
    tests = rng.normal(size=(n_firsts - 1, 4)).astype(dtype)
    entry = rng.normal(size=3) / 4, np.full(3, 2, dtype)
    router = Projection(7, np.array([5, 0, 2]), tests[:, :3], tests[:, 3] / 4, *entry)
    return Tree(router if n_firsts > 1 else None, tuple(pieces), margins)


def random_regressor(rng, dtype, n_targets=2, depth=2):
    """Targets of unlike sizes, whose bounds clip some ordinary rows."""
    circuit = thinned(random_circuit(rng, dtype, depth=depth), rng, 0.7)
    weights = rng.normal(size=(n_targets, circuit.n_outputs)).astype(dtype)
    circuit = circuit.then(Linear(circuit.outputs, weights, np.zeros(n_targets, dtype))).pruned()
    outputs = circuit.tape(rng.normal(size=(200, 7)))[circuit.outputs].astype(float)
    units, offsets = np.array([[0.3, 70.0, 1.0], [101.325, -3.0, 0.0]])[:, :n_targets]
    bounds = np.quantile(outputs, [0.05, 0.95], axis=1)
    return Regressor(circuit, tuple("uvw"[:n_targets]), units, offsets, *bounds, n_targets == 1)
