"""Sparse and routed classifiers: their budgets, and what they gain."""

from dataclasses import replace

import numpy as np
import pytest
from circuits import random_tree
from haste import haste
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from vanishing import VCAClassifier, load, save
from vanishing._fitting.classifier import fit
from vanishing._fitting.classifier.routing import balanced_tests, reached
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.layers import Dense, chained
from vanishing._fitting.training.pruning import Limits
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import evaluate
from vanishing._model.tree import Tree, run


def fitted(X, y, **settings):
    return VCAClassifier(random_state=0, **settings).fit(X, y)


def patches(n_rows, seed):
    """Six classes in 60 cells of a cube: more boundary than a few operations can draw."""
    X = np.random.default_rng(seed).random((n_rows, 4))
    centres = np.random.default_rng(0).random((60, 4))
    return X, ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1) % 6


@pytest.fixture(scope="module")
def digits():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    return X, y, X_test, y_test


@pytest.fixture(scope="module")
def student(digits):
    return fitted(*digits[:2], max_ops=400)


@pytest.fixture(scope="module")
def routed():
    return fitted(*patches(3000, 1), max_ops=200, max_bytes=20_000)


def test_a_student_beats_the_dense_model_of_its_budget(student, digits, monkeypatch):
    monkeypatch.setattr(fit, "teacher_for", lambda *_: None)
    dense = fitted(*digits[:2], max_ops=400)
    assert 380 < student.n_ops_ <= 400
    assert student.n_bytes_ <= 6 * student.n_ops_
    ours, theirs = (log_loss(digits[3], each.predict_proba(digits[2])) for each in (student, dense))
    assert ours < 0.85 * theirs


def test_a_students_polynomials_are_small_on_their_own_class(student, digits):
    model, (X, y) = student._model, digits[2:]
    sizes, own = np.abs(evaluate(model.polynomials[0], X)), y[:, None] == model.owners
    assert sizes[own].mean() < sizes[~own].mean() / 2


def test_a_students_probabilities_gain_little_from_another_temperature(student, digits):
    X, y = digits[2:]
    powers = [student.predict_proba(X) ** power for power in (1, 0.5, 0.7, 1.4, 2)]
    own, *others = (log_loss(y, each / each.sum(axis=1, keepdims=True)) for each in powers)
    assert own < 1.15 * min(others)


def test_spare_bytes_buy_accuracy_by_routing(routed):
    alone = fitted(*patches(3000, 1), max_ops=200)
    assert isinstance(routed._model.circuit, Tree)
    assert routed.n_ops_ <= 200
    assert 10_000 < routed.n_bytes_ <= 20_000
    assert routed.score(*patches(3000, 2)) > alone.score(*patches(3000, 2)) + 0.05


def test_sparse_and_routed_models_are_saved_whole(student, routed, digits, tmp_path):
    for model, X in [(student, digits[2]), (routed, patches(100, 2)[0])]:
        save(model, tmp_path / "model")
        again = load(tmp_path / "model")
        assert (again.n_ops_, again.n_bytes_) == (model.n_ops_, model.n_bytes_)
        np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("scale", [1, 1e40], ids=["float32", "float64"])
@pytest.mark.parametrize(("ops", "n_bytes"), [("auto", 70), ("auto", 300), (12, 10**4), (60, 900)])
@haste()
def test_both_budgets_hold(ops, n_bytes, scale, refine):
    X, y = load_iris(return_X_y=True)
    model = fitted(X * scale, y, max_ops=ops, max_bytes=n_bytes, refine=refine)
    assert model.n_bytes_ <= n_bytes
    assert ops == "auto" or model.n_ops_ <= ops
    assert model.score(X * scale, y) > 0.6


def test_the_least_bytes_are_named_and_are_enough():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"max_bytes=31 is too small.*least that would do is 32"):
        fitted(X, y, max_bytes=31)
    assert fitted(X, y, max_bytes=32).n_bytes_ == 32


@given(seed=st.integers(0, 10**6), share=st.floats(0, 1), n=st.sampled_from([1, 9, 300]))
def test_pruning_counts_what_the_circuit_will_cost(seed, share, n):
    rng = np.random.default_rng(seed)
    sizes = [(5, n, None), (n, 5, "square"), (7, n, "abs"), (3, 7, None)]
    layers = [
        Dense(1.0 * (rng.random((m, k)) < share**3), np.ones(m), kind) for m, k, kind in sizes
    ]
    first = Projection(n, np.arange(n), layers[0].weights, layers[0].bias, *np.ones((2, n)), True)
    circuit = chained(Circuit.of(first), layers, sparse=True).pruned().astype(np.float32)
    layers = [layer.repeated(1) for layer in layers]
    masks = [layer.weights != 0 for layer in layers]
    assert Limits(Budget(ops=1), 3).excess(layers, masks) == circuit.n_ops
    assert (
        0 <= Limits(Budget(bytes=1), 3).excess(layers, masks) - Budget().n_bytes(circuit) <= 2 * n
    )


@pytest.mark.parametrize("n_pieces", [2, 3, 11, 16])
def test_a_tree_shares_rows_equally_and_parts_the_classes(n_pieces, rng):
    y = np.arange(200 * n_pieces) % 2
    inputs = rng.normal(size=(len(y), 3)) * [1, 9, 9] + np.outer(y, [8, 0, 0])
    tests = balanced_tests(inputs, y, inputs, n_pieces)
    assert np.abs(np.bincount(reached(inputs, tests)) - 200).max() <= 5
    assert abs(tests[0, 0]) > 0.99


def test_no_cut_passes_through_a_whole_number(rng):
    """Rounding would choose the side, and differently in Python, C and ONNX."""
    known = rng.integers(6, size=(500, 1)).astype(float)
    inputs, y = np.vstack([known, rng.uniform(0, 5, (100, 1))]), np.arange(600) % 2
    tests = balanced_tests(inputs, y, known, 4)
    assert np.abs(known @ tests[:, :-1].T + tests[:, -1]).min() == pytest.approx(0.5)
    assert balanced_tests(inputs, y, known, 8) is None


def test_a_student_that_is_far_too_small_knows_it(digits):
    model = fitted(*digits[:2], max_ops=60)
    assert model.predict_proba(digits[2]).max(axis=1).mean() < model.score(*digits[2:]) + 0.06


@pytest.mark.parametrize("n_pieces", [2, 3, 6, 8])
def test_a_tree_computes_and_costs_what_a_walk_through_it_does(n_pieces, rng):
    tree, X = random_tree(rng, np.float64, n_pieces), 2 * rng.normal(size=(300, 7))
    tests, expected, costs = evaluate(Circuit.of(tree.tests), X), [], []
    n_tested = len(tree.tests.columns)
    for row, values in zip(X, tests, strict=True):
        node, ops = 0, 3 * n_tested
        while node < n_pieces - 1:
            node, ops = 2 * node + (2 if values[node] > 0 else 1), ops + n_tested + 1
        piece = tree.pieces[node - n_pieces + 1]
        expected.append(evaluate(piece, row[None])[0])
        costs.append(ops + piece.n_ops)
    np.testing.assert_allclose(run(tree, X, evaluate=evaluate), expected, atol=1e-10)
    same = replace(tree, pieces=(max(tree.pieces, key=lambda piece: piece.n_ops),) * n_pieces)
    depth = int(np.ceil(np.log2(n_pieces)))
    assert max(costs) <= tree.n_ops <= same.n_ops
    assert same.n_ops == same.pieces[0].n_ops + 3 * n_tested + depth * (n_tested + 1)


def test_a_tree_whose_parts_do_not_fit_is_refused(rng):
    tree = random_tree(rng, np.float32, 3)
    with pytest.raises(ValueError, match="tests do not fit"):
        replace(tree, pieces=tree.pieces[:2])
    with pytest.raises(ValueError, match="pieces differ"):
        replace(tree, pieces=(*tree.pieces[:2], tree.pieces[2].with_outputs(np.arange(1))))
