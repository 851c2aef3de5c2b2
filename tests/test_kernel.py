"""The compiled kernel against the NumPy reference."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from circuits import random_circuit, random_classifier, random_tree, thinned
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from vanishing._model import kernel
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import evaluate
from vanishing._model.kernel.code import ONE_ROW, Code
from vanishing._model.steps import Absolute, Linear, Minimum, Products
from vanishing._model.tree import run

pytest.importorskip("llvmlite")

argmax = partial(kernel.evaluate, finish=kernel.best)


@pytest.fixture
def without_fallback(monkeypatch):
    """Whatever passes with this was computed by the kernel."""
    monkeypatch.setattr(kernel, "by_numpy", None)


def assert_agrees(circuit, X):
    expected = run(circuit, X)
    tolerance = 300 * np.finfo(circuit.dtype).eps * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(kernel.evaluate(circuit, X), expected, rtol=0, atol=tolerance)
    chosen = np.take_along_axis(expected, argmax(circuit, X)[:, None], axis=1)[:, 0]
    np.testing.assert_allclose(chosen, expected.max(axis=1), rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("centred", [False, True])
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([0, 1, 7, 8, 31, 47, 48, 49, 95, 96, 97, 300]),
    n_columns=st.integers(1, 40),
    share=st.sampled_from([None, 0, 0.3, 1]),
)
def test_any_circuit(dtype, centred, seed, n_rows, n_columns, share):
    rng = np.random.default_rng(seed)
    options = {"center": centred and seed % 3 > 0, "limit": centred and seed % 3 < 2}
    circuit = random_classifier(rng, dtype, n_columns=n_columns, depth=seed % 4, **options).circuit
    circuit = circuit if share is None else thinned(circuit, rng, share)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "by_numpy", None)
        assert_agrees(circuit, rng.normal(size=(n_rows, n_columns)).astype(dtype))


@pytest.mark.parametrize("activation", [Absolute, lambda values: Products(values, values)])
@pytest.mark.parametrize("read_again", [None, "by a step", "as an output"])
def test_a_fused_activation_hides_no_value_that_is_needed(
    activation, read_again, rng, without_fallback
):
    first = random_circuit(rng, np.float32, depth=0, center=False, limit=False)
    circuit = first.then(activation(first.outputs))
    inputs = np.arange(circuit.size) if read_again == "by a step" else circuit.outputs
    circuit = circuit.then(Linear(inputs, np.ones((2, len(inputs)), "f"), np.ones(2, "f")))
    if read_again == "as an output":
        circuit = circuit.with_outputs(np.arange(circuit.size))
    assert_agrees(circuit, rng.normal(size=(20, 7)).astype(np.float32))


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        sparse.csr_array,
        lambda X: X[::-2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X > 0,
        lambda X: (3 * X).astype(np.int64),
        lambda X: (3 * X).astype(np.int8),
        lambda X: (3 * X).astype(np.int16),
        lambda X: (80 * X).astype(np.int16).astype(np.uint8),
    ],
)
def test_rows_however_they_are_stored(stored, rng, without_fallback):
    assert_agrees(random_circuit(rng, np.float32), stored(rng.normal(size=(50, 7))))


@pytest.mark.parametrize("n_rows", [1, 100])
@pytest.mark.parametrize("inputs", [[1], [2, 0, 1]])
def test_a_minimum(inputs, n_rows, rng, without_fallback):
    first = Circuit.of(Projection(3, np.arange(3), rng.normal(size=(3, 3)), np.zeros(3)))
    assert_agrees(first.then(Minimum(np.array(inputs))), rng.normal(size=(n_rows, 3)))


def test_a_far_center_is_subtracted_in_double_precision(rng, without_fallback):
    circuit = random_circuit(rng, np.float32)
    projection = replace(circuit.projection, center=circuit.projection.center + 1e9)
    assert_agrees(replace(circuit, projection=projection), 1e9 + rng.normal(size=(50, 7)))


def test_many_blocks_from_many_threads(rng, monkeypatch, without_fallback):
    monkeypatch.setattr(kernel, "_TASK_OPS", 1)
    circuit = random_circuit(rng, np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda X: assert_agrees(circuit, X), rng.normal(size=(8, 5000, 7))))


@pytest.mark.parametrize(("n_firsts", "margins"), [(2, ()), (5, (0.5,)), (1, (1.0, 0.5))])
@pytest.mark.parametrize("n_rows", [0, 1, 9, 400])
def test_a_tree(n_firsts, margins, n_rows, rng, without_fallback):
    assert_agrees(random_tree(rng, np.float64, n_firsts, margins), rng.normal(size=(n_rows, 7)))


def test_a_rows_scores_do_not_depend_on_its_batch(rng, without_fallback):
    tree, X = random_tree(rng, np.float32, 1, (1.0, 0.5)), rng.normal(size=(200, 7))
    alone = np.vstack([kernel.evaluate(tree, row[None]) for row in X])
    np.testing.assert_array_equal(kernel.evaluate(tree, X), alone)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_small_integers_are_read_without_a_copy(dtype, rng, without_fallback):
    circuit, X = random_circuit(rng, np.float32, n_columns=500), np.ones((1000, 500), dtype)
    argmax(circuit, X)
    tracemalloc.start()
    argmax(circuit, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size / 4


@pytest.mark.parametrize("function", [kernel.evaluate, argmax])
@pytest.mark.parametrize("n_rows", [1, 103])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_gap_is_refused_even_in_a_column_that_is_clipped_or_unused(function, n_rows, value):
    limits = {"center": np.zeros(1), "limit": np.ones(1)}
    circuit = Circuit.of(Projection(3, np.array([1]), np.ones((1, 1)), np.zeros(1), **limits))
    for row, column in [(0, 0), (n_rows // 2, 1), (-1, 2)]:
        X = np.ones((n_rows, 3))
        X[row, column] = value
        with pytest.raises(ValueError, match=f"column {column + 1}"):
            function(circuit, X)


@pytest.mark.parametrize("n_rows", [2, 100])
def test_rows_that_overflow_are_left_to_the_reference(n_rows, rng):
    circuit = random_classifier(rng, np.float32, limit=False).circuit
    X = rng.normal(size=(n_rows, 7))
    X[-1] *= 1e30
    np.testing.assert_array_equal(kernel.evaluate(circuit, X), evaluate(circuit, X))
    np.testing.assert_array_equal(argmax(circuit, X), evaluate(circuit, X).argmax(axis=1))


@pytest.mark.parametrize("index", [-100, 10**6, 2**32, 2**63 - 1])
@pytest.mark.parametrize("part", ["columns", "left", "inputs", "outputs"])
def test_an_index_that_escaped_the_circuits_own_checks_is_not_run(part, index, rng):
    circuit = random_circuit(rng, np.float32, depth=1)
    owner = {"columns": circuit.projection, "left": circuit.steps[0], "inputs": circuit.steps[1]}
    getattr(owner.get(part, circuit), part)[0] = index
    with pytest.raises(ValueError, match="inconsistent"):
        Code.of(circuit, ONE_ROW)


def test_rows_of_another_width_are_not_run(rng):
    with pytest.raises(ValueError, match="6 columns"):
        argmax(random_circuit(rng, np.float32), np.ones((1, 6)))


def test_a_model_that_has_run_still_pickles(rng):
    model, X = random_classifier(rng, np.float32), rng.normal(size=(20, 7))
    predicted = model.predict(X)
    assert (pickle.loads(pickle.dumps(model)).predict(X) == predicted).all()


def test_without_the_extra_numpy_does_the_work(rng, monkeypatch):
    monkeypatch.setattr(kernel, "_is_usable", False)
    monkeypatch.setitem(sys.modules, "vanishing._model.kernel.machine", None)
    assert_agrees(random_circuit(rng, np.float32), rng.normal(size=(20, 7)))


_PREDICTING = """
import ctypes, sys, warnings
import llvmlite, numpy as np
from circuits import random_classifier

model, X = random_classifier(np.random.default_rng(0), np.float32), np.ones((300_000, 7))
def forbid_executable_memory():
    if sys.platform != "linux" or ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE
        sys.exit(77)
{}
with warnings.catch_warnings(record=True, action="always") as caught:
    found = [model.predict(X), model.predict(X[:1]), model.scores(X[:9]).argmax(axis=1)]
assert {{*found[0], *found[1]}} == {{*model.classes[found[2]]}}
print(*(each.message for each in caught), sep="\\n")
"""


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ("llvmlite.__version__ = '0.44.0'", "needs llvmlite 0.45 or later, and this is 0.44.0"),
        ("sys.modules['llvmlite.binding'] = None", "llvmlite.binding"),
        ("forbid_executable_memory()", "may not make memory executable"),
        ("model.predict(X[:9]); forbid_executable_memory()", "may not make memory executable"),
    ],
)
def test_where_the_kernel_cannot_run_numpy_does_and_one_warning_says_why(obstacle, cause):
    command = [sys.executable, "-c", _PREDICTING.format(obstacle)]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False
    )
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert done.returncode == 0, done.stderr
    (warning,) = done.stdout.splitlines()
    assert cause in warning
