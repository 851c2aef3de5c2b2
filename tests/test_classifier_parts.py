"""The classifier's solvers, each against an independent answer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from vanishing._fitting.classifier.logistic import fit_group_lasso
from vanishing._fitting.classifier.paper import PaperPipeline
from vanishing._fitting.classifier.polynomials import contrastive_polynomials, monomial_circuit
from vanishing._fitting.classifier.refine import Refiner
from vanishing._fitting.classifier.shapes import Setting, widest_within
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.descent import backpropagate
from vanishing._fitting.training.embedding import Embedding, covariance_root
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import CrossEntropy, calibration
from vanishing._fitting.training.scaling import Scaling
from vanishing._model.evaluate import evaluate


def test_backpropagation_matches_finite_differences(rng):
    sizes = [(4, 5, None), (6, 4, "square"), (5, 6, "abs"), (3, 5, None)]
    layers, gradients = (
        [Dense(rng.normal(size=(m, n)), rng.normal(size=m), kind) for m, n, kind in sizes]
        for _ in range(2)
    )
    inputs, targets = rng.normal(0, 0.2, (5, 7)), rng.dirichlet(np.ones(3), 7).T
    owners = rng.integers(3, size=5)

    def loss():
        values = [inputs]
        for layer in layers:
            values.append(layer.forward(values[-1])[1])
        pulled = 0.3 * (targets[owners] * values[3]).sum()
        return (pulled - (targets * log_softmax(values[4], 0)).sum()) / 7

    backpropagate(layers, inputs, targets, CrossEntropy(owners, 0.3), gradients)
    for layer, gradient in zip(layers, gradients, strict=True):
        for array, slopes in [(layer.weights, gradient.weights), (layer.bias, gradient.bias)]:
            step, before = 1e-7 * rng.normal(size=array.shape), loss()
            array += step
            assert loss() - before == pytest.approx(np.vdot(slopes, step), rel=1e-4)
            array -= step


def test_the_group_lasso_meets_its_optimality_conditions(rng):
    features = np.vstack([rng.normal(size=(12, 300)), np.ones(300)])
    y = (features[:3] + rng.normal(size=(3, 300))).argmax(axis=0)
    shares, penalty = rng.dirichlet(np.full(300, 5)), 0.06
    weights = fit_group_lasso(features, y, shares, penalty, 0.02, np.zeros((3, 13)), 2000, tol=1e-7)
    slopes = ((softmax(weights @ features, axis=0) - np.eye(3)[:, y]) * shares) @ features.T
    norms = np.linalg.norm(weights[:, :-1], axis=0)
    used, unused = np.flatnonzero(norms), np.flatnonzero(norms == 0)
    assert {0, 1, 2} <= set(used)
    assert len(unused) >= 6
    pull = weights[:, used] * (penalty / norms[used] + 0.02)
    np.testing.assert_allclose(slopes[:, used], -pull, atol=1e-6)
    np.testing.assert_allclose(slopes[:, -1], 0, atol=1e-6)
    assert np.linalg.norm(slopes[:, unused], axis=0).max() <= penalty


def test_each_class_gets_its_own_circle(rng):
    y, angle = np.arange(200) % 2, rng.uniform(0, 7, 200)
    Z = (1 + y)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    examples, terms = Examples(Z, y, np.ones(200), 2), monomial_circuit(2, 2).tape(Z)
    found, owners, levels = contrastive_polynomials(terms, examples, [1, 1], np.full(5, 1e-12))
    assert list(owners) == [0, 1]
    assert levels.max() < 1e-5
    circles = [[0, 0, 1, 0, 1, -1], [0, 0, 1, 0, 1, -4]]
    np.testing.assert_allclose(found / found[:, [2]], circles, atol=1e-6)


def test_calibration_recovers_a_planted_factor(rng):
    scores, shifts = rng.normal(size=(20_000, 4)), np.array([0, 1, 0, -1])
    y = (2.5 * scores + shifts + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert calibration(scores, shifts, y, np.ones(len(y))) == pytest.approx(2.5, rel=0.04)


@pytest.mark.parametrize("refine", [True, False])
@given(
    n=st.integers(1, 40),
    budget=st.integers(10, 3000),
    degree=st.sampled_from([1, 1, 2, 2, 3, 6]),
    kind=st.sampled_from(["plain", "far", "clipped"]),
)
def test_a_circuit_costs_what_was_planned_and_computes_what_was_fitted(
    refine, n, budget, degree, kind
):
    rng = np.random.default_rng(budget)
    X = rng.normal(1e6 if kind == "far" else 1, 1, (90, n))
    limit = np.full(n, 1.5) if kind == "clipped" else None
    raw = Examples(X, np.arange(90) % 3, np.ones(90), 3)
    embedding = Embedding(raw, Scaling(X.mean(axis=0), limit, rng.uniform(1, 2, n)))
    problem = embedding.problem
    learner = Refiner(embedding, seed=0) if refine else PaperPipeline(embedding)
    setting = Setting(50, degree, columns_per_direction=2)
    shape = widest_within(Budget(budget), problem, learner.shape, setting)
    if shape is None:
        assert learner.shape(problem, replace(setting, width=1)).n_ops(problem) > budget
        return
    examples = embedding.seen_through(shape.n_columns)
    (network,) = learner.fit([examples], shape, setting, trial=True)
    circuit = network.circuit(embedding)
    assert circuit.n_ops == network.shape.n_ops(problem) <= budget
    assert Budget().n_bytes(circuit.astype(np.float32)) <= network.shape.n_bytes(problem, Budget())
    values = examples.Z.T.astype(float)[: network.layers[0].weights.shape[1]]
    if shape.uses_monomials:
        values = monomial_circuit(shape.n_directions, degree, shape.n_unmultiplied).tape(examples.Z)
    for layer in network.layers:
        values = layer.forward(values)[1]
    np.testing.assert_allclose(evaluate(circuit, X), values.T, atol=2e-3 * np.abs(values).max())


def test_folds_hold_each_row_out_once_and_train_on_every_class(rng):
    y = rng.permutation(np.repeat([0, 1, 2], [50, 2, 1]))
    folds = Examples(np.arange(53.0)[:, None], y, np.ones(53), 3).folds()
    held_out = np.concatenate([held.Z[:, 0] for _, held in folds])
    assert sorted(held_out) == list(np.flatnonzero(y != 2))
    for training, held in folds:
        assert set(training.y) == {0, 1, 2}
        assert not set(training.Z[:, 0]) & set(held.Z[:, 0])


def test_a_covariance_is_the_same_from_few_rows_as_from_their_copies(rng):
    rows = rng.normal(size=(6, 15))
    rows[:, 4] = 0
    wide, tall = covariance_root(rows), covariance_root(np.tile(rows, (3, 1)))
    for root in (wide, tall):
        np.testing.assert_allclose(root.T @ root, rows.T @ rows / 6, atol=1e-10)
        assert not root[:, 4].any()
    np.testing.assert_allclose(np.abs(wide), np.abs(tall[:6]), atol=1e-10)
