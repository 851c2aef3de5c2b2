"""The logarithm, in a circuit and in a law."""

import numpy as np
import pytest
from firmware import Compiled, session
from test_export import NAMES, assert_close

from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._model import kernel
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.steps import Logarithm


def logarithms(dtype):
    first = Projection(3, np.arange(3), np.eye(3, dtype=dtype), np.zeros(3, dtype))
    return Circuit.of(first).then(Logarithm(np.array([2, 0])))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_evaluator_gives_the_logarithm(rng, dtype, tmp_path):
    X = rng.lognormal(0, 5, (100, 3)).astype(np.float32)
    X[:2, 0] = 0, -1
    expected, circuit = np.log(np.maximum(X[:, [2, 0]].astype(float), 1e-37)), logarithms(dtype)
    model = Classifier(circuit, np.arange(2), np.zeros(0, int), 1)
    for found in (
        evaluate(circuit, X),
        kernel.evaluate(circuit, X),
        np.vstack([kernel.evaluate(circuit, row[None]) for row in X]),
        session(onnx_bytes(model, NAMES[:3])).run(None, {"X": X})[0],
        Compiled(c_source(model, NAMES[:3]), tmp_path).written("vanishing_scores", X, 2),
    ):
        assert_close(found, expected, np.float32)


def test_its_gradient():
    assert gradient(logarithms(float), np.array([[2.0, 3, 4]])).tolist() == [
        [[0, 0, 0.25], [0.5, 0, 0]]
    ]
