"""Early exits: the mean cost holds on new rows, and buys accuracy."""

import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from circuits import random_tree
from firmware import Compiled, session
from haste import haste
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split
from test_distillation import patches

from vanishing import VCAClassifier, load, save
from vanishing._cli import main
from vanishing._errors import InputError
from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._fitting.classifier.exits import with_margin
from vanishing._fitting.classifier.search import Tuner
from vanishing._fitting.training.examples import Examples
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate
from vanishing._model.tree import Tree, run

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), train_size=800, random_state=0)


def fitted(X, y, **settings):
    """Without the search for the teacher's settings, which would take most of the time."""
    with patch.object(Tuner, "stages", lambda search: [search.first]):
        return VCAClassifier(random_state=0, **settings).fit(X, y)


@pytest.fixture(scope="module")
def staged():
    return fitted(X, y, mean_ops=600)


def mean_cost(model, X):
    """From the first stage's scores, as a user of the C would count it."""
    tree = model.circuit
    scores = np.sort(replace(model, circuit=replace(tree, margins=(0.0,))).scores(X))
    exits = scores[:, -1] - scores[:, -2] >= model.unit * (tree.margins[0] - 1e-6)
    return model.n_ops - exits.mean() * tree.pieces[-1].n_ops


def test_the_mean_cost_holds_on_new_rows_and_buys_accuracy(staged):
    assert 350 < staged.mean_ops_ <= 600 < 900 < staged.n_ops_
    assert mean_cost(staged._model, X_new) <= 600
    assert mean_cost(staged._model, X_new) == pytest.approx(staged.mean_ops_, rel=0.25)
    first = replace(staged._model, circuit=replace(staged._model.circuit, margins=(0.0,)))
    assert staged.score(X_new, y_new) > np.mean(first.predict(X_new) == y_new) + 0.01


def test_a_first_stage_that_is_often_sure_and_wrong_is_not_used():
    model = fitted(*patches(1000, 1), mean_ops=250)
    assert 240 < model.mean_ops_ == model.n_ops_ <= 250


def test_probabilities_stay_calibrated(staged):
    sure, is_right = staged.predict_proba(X_new).max(axis=1), staged.predict(X_new) == y_new
    assert abs(sure.mean() - is_right.mean()) < 0.04


def test_it_is_saved_whole(staged, tmp_path):
    save(staged, tmp_path / "model")
    again = load(tmp_path / "model")
    assert (again.mean_ops, again.mean_ops_) == (600, staged.mean_ops_)
    assert np.array_equal(again.predict_proba(X_new), staged.predict_proba(X_new))


@haste()
def test_every_budget_holds_in_int8_with_categories_and_gaps(tmp_path):
    gappy = np.where(np.arange(X.size).reshape(X.shape) % 997, X, np.nan)
    frame = pd.DataFrame(gappy).rename(columns=str).assign(parity=np.array([*"pq"])[y % 2])
    estimator = fitted(frame, y, mean_ops=600, max_ops=1150, max_bytes=4500, precision="int8")
    assert estimator.mean_ops_ <= 600 < estimator.n_ops_ <= 1150
    assert estimator.n_bytes_ <= 4500
    model, rows = estimator._model, np.column_stack([gappy, y % 2]).astype(np.float32)
    source, expected = c_source(model, frame.columns), model.predict(rows)
    assert model.is_quick
    assert np.mean(expected == y) > 0.95
    assert np.array_equal(Compiled(source, tmp_path).returned("vanishing_predict", rows), expected)
    assert np.array_equal(
        session(onnx_bytes(model, frame.columns)).run(None, {"X": rows})[2], expected
    )


@pytest.mark.parametrize("settings", [{}, {"refine": False}, {"max_ops": 30}], ids=str)
def test_without_exits_every_row_keeps_the_mean(settings):
    model = fitted(*load_iris(return_X_y=True), mean_ops=40, **settings)
    assert model.mean_ops_ == model.n_ops_ <= settings.get("max_ops", 40)


@pytest.mark.parametrize(
    ("value", "message"), [(2, "mean_ops=2 is too small"), (0.5, "mean_ops must")]
)
def test_a_bad_mean_is_named(value, message):
    with pytest.raises(InputError, match=message):
        fitted(*load_iris(return_X_y=True), mean_ops=value)


@haste()
def test_the_command_reports_the_mean(tmp_path, capsys):
    np.savetxt(table := str(tmp_path / "iris.csv"), np.c_[load_iris(return_X_y=True)], "%g", ",")
    assert main(["train", table, "--mean-ops", "40", "--json", "-o", str(tmp_path / "m")]) == 0
    assert json.loads(capsys.readouterr().out)["mean_ops"] == load(tmp_path / "m").mean_ops_ <= 40


@given(
    seed=st.integers(0, 10**6), n_levels=st.sampled_from([1, 3, 10**6]), budget=st.integers(0, 900)
)
def test_the_margin_keeps_the_budget_whatever_the_ties_and_weights(seed, n_levels, budget):
    rng = np.random.default_rng(seed)
    first, later = (
        Circuit.of(Projection(1, np.zeros(n, int), np.outer([1.0, 0], np.ones(n)), np.zeros(2)))
        for n in (1, 400)
    )
    model = Classifier(Tree(None, (first, later), (0.0,)), np.arange(2), np.zeros(0, int), 1)
    X = rng.integers(n_levels, size=(1000, 1)) / n_levels
    raw = Examples(X, np.zeros(1000, int), rng.lognormal(0, seed % 3, 1000), 2)
    if (found := with_margin(model, raw, budget)) is None:
        assert budget < 6
        return
    measuring = slice(5, None, 10)
    goes_on = X[measuring, 0] < found.circuit.margins[0]
    assert found.mean_ops == pytest.approx(
        6 + 800 * np.average(goes_on, weights=raw.weights[measuring])
    )
    assert found.mean_ops <= budget + 1e-9
    setting = slice(0, None, 10)
    assert np.average(X[setting, 0] < found.circuit.margins[0], weights=raw.weights[setting]) < 0.3


@pytest.mark.parametrize("n_firsts", [1, 2])
def test_a_row_gets_the_scores_of_the_first_stage_that_is_sure(n_firsts, rng):
    tree, X = random_tree(rng, np.float64, n_firsts, (1.0, 0.5)), 2 * rng.normal(size=(300, 7))
    expected = []
    for row in X[:, None]:
        first = n_firsts > 1 and evaluate(Circuit.of(tree.tests), row).item() > 0
        for piece, margin in zip([tree.pieces[first], *tree.pieces[-2:]], (1, 0.5, 0), strict=True):
            scores = evaluate(piece, row)[0]
            if np.diff(np.sort(scores))[-1] >= margin:
                break
        expected.append(scores)
    np.testing.assert_allclose(run(tree, X), expected, atol=1e-10)
    if n_firsts == 1:
        assert tree.n_ops == sum(piece.n_ops for piece in tree.pieces) + 2 * 2 * 3


@pytest.mark.parametrize("margin", [-1.0, np.nan, np.inf])
def test_a_margin_that_c_could_not_hold_is_refused(margin, rng):
    with pytest.raises(InputError, match="margin is out of range"):
        random_tree(rng, np.float32, 1, (margin,))
