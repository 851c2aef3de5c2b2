"""The evaluator, against plain NumPy on a circuit written out by hand."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.steps import Absolute, Linear, Products


def example(dtype=np.float64):
    """Of four columns: u = x0 - 1 and v = 2 x3 + 1 give 3 u v + u - 2, and its absolute value."""
    weights, bias = np.array([[1, 0], [0, 2]], dtype), np.array([0, 1], dtype)
    circuit = Circuit.of(Projection(4, np.array([0, 3]), weights, bias, center=np.array([1.0, 0])))
    circuit = circuit.then(Products(np.array([0, 1]), np.array([1, 1])))
    circuit = circuit.then(
        Linear(np.array([2, 0]), np.array([[3, 1]], dtype), np.array([-2], dtype))
    )
    return circuit.then(Absolute(np.array([4]))).with_outputs(np.array([4, 5]))


def by_hand(X):
    u, v = X[:, 0] - 1, 2 * X[:, 3] + 1
    return np.column_stack([3 * u * v + u - 2, np.abs(3 * u * v + u - 2)])


@pytest.mark.parametrize("n_rows", [0, 1, 700, 50_001])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_values_in_any_number_of_blocks_and_threads(n_rows, n_threads, rng):
    X = rng.normal(size=(n_rows, 4))
    with threadpool_limits(n_threads):
        before = threadpool_info()
        np.testing.assert_allclose(evaluate(example(), X), by_hand(X), atol=1e-12)
        assert threadpool_info() == before


def test_gradients_match_finite_differences(rng):
    X = rng.normal(size=(50, 4))
    steps = [(by_hand(X + h) - by_hand(X - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(gradient(example(), X), np.stack(steps, axis=2), atol=1e-6)


def test_operations_are_counted_in_full_and_pruning_saves_them(rng):
    assert example().n_ops == 2 + 4 + 2 + 2 + 1
    pruned, X = example().pruned(), rng.normal(size=(9, 4))
    assert pruned.n_ops == example().n_ops - 1
    np.testing.assert_allclose(evaluate(pruned, X), by_hand(X))
    assert list(example().with_outputs(np.array([0])).pruned().projection.columns) == [0]


def test_limits_clip_the_centred_columns():
    circuit = example()
    clipped = replace(circuit, projection=replace(circuit.projection, limit=np.array([2.0, 1.0])))
    X = np.array([[100.0, 0, 0, -100]])
    np.testing.assert_allclose(evaluate(clipped, X), by_hand(np.array([[3.0, 0, 0, -1]])))
    assert clipped.n_ops == circuit.n_ops + 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_overflow_keeps_the_sign_and_spares_other_rows(dtype):
    X = np.array([[1e200, 0, 0, -1e200], [2, 0, 0, 1], [-1e30, 0, 0, -1e30]])
    values = evaluate(example(dtype), X)
    assert np.isfinite(values).all()
    assert values[0, 0] < -1e30
    assert values[2, 0] > 1e30
    np.testing.assert_allclose(values[1], by_hand(X[[1]])[0])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_gap_is_refused_even_in_an_unused_column_of_a_late_block(value, word):
    X = np.zeros((50_000, 4))
    X[-1, 1] = value
    with pytest.raises(ValueError, match=f"{word} in column 2"):
        evaluate(example(), X)


def test_memory_beyond_the_result_does_not_grow_with_the_rows():
    spare = []
    for n_rows in (100_000, 1_000_000):
        X = np.zeros((n_rows, 4), np.int8)
        with threadpool_limits(1):
            tracemalloc.start()
            best = evaluate(example(), X, lambda values: values.argmax(axis=1))
            spare.append(tracemalloc.get_traced_memory()[1] - best.nbytes)
            tracemalloc.stop()
    assert spare[1] < 1.2 * spare[0]


def test_a_step_cannot_read_a_later_value():
    with pytest.raises(ValueError, match="inconsistent"):
        example().then(Absolute(np.array([6])))
