"""With `groups`, whatever holds rows out holds out whole groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from haste import haste
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCAClassifier, export, load, save
from vanishing._blocks import ArrayRows
from vanishing._cli import main
from vanishing._fitting.classifier import exits
from vanishing._fitting.classifier.novelty import held_apart
from vanishing._fitting.sample import sample
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.order import order_remark


def people(rng, n_people, n_rows, n_classes=3, n_columns=6):
    """Each person has a way of their own with each class, and keeps to it closely."""
    person, y = (
        np.repeat(np.arange(n_people), n_rows),
        rng.integers(n_classes, size=n_people * n_rows),
    )
    habits = 2 * np.eye(n_classes, n_columns) + rng.normal(size=(n_people, n_classes, n_columns))
    return habits[person, y] + rng.normal(0, 0.3, (len(y), n_columns)), y, person


@given(n_groups=st.integers(2, 25), n_classes=st.integers(1, 4), seed=st.integers(0, 99))
def test_folds_hold_each_group_out_whole_and_once(n_groups, n_classes, seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.permutation(np.arange(3000) % n_groups), rng.integers(n_classes, size=3000)
    rows = np.arange(3000.0)[:, None]
    folds = Examples(rows, y, np.ones(3000), n_classes, groups=groups, targets=-rows).folds()
    assert sorted(np.concatenate([held.Z[:, 0] for _, held in folds])) == list(range(3000))
    for training, held in folds:
        assert not set(training.groups) & set(held.groups)
        np.testing.assert_array_equal(held.groups, groups[held.Z[:, 0].astype(int)])
        np.testing.assert_array_equal(held.targets, -held.Z)


def test_groups_of_one_class_each_are_spread_over_the_folds(rng):
    groups = rng.integers(15, size=600)
    folds = Examples(np.zeros((600, 1)), groups % 3, np.ones(600), 3, groups=groups).folds()
    assert [sorted(np.unique(held.groups) % 3) for _, held in folds] == [[0, 1, 2]] * 5


def test_copies_of_a_row_are_merged_only_within_their_group():
    drawn = sample(ArrayRows(np.zeros((5, 1)), groups=np.array([7, 3, 7, 7, 3])), 10)
    assert dict(zip(drawn.groups, drawn.repeats, strict=True)) == {0: 2, 1: 3}


def test_groups_may_be_names_in_any_order_of_the_rows(rng):
    X, y, person = people(rng, 4, 12)
    names, order = pd.Series(list("abcd"), dtype="category")[person], rng.permutation(len(y))
    first = VCAClassifier(random_state=0).fit(X, y, groups=person)
    second = VCAClassifier(random_state=0).fit(X[order], y[order], groups=names.iloc[order])
    np.testing.assert_array_equal(first.decision_function(X), second.decision_function(X))


def test_a_class_of_one_group_is_learnt_with_a_warning(rng):
    X, y, person = people(rng, 4, 12)
    X[person == 0, 5] += 9
    y[person == 0] = 3
    with pytest.warns(UserWarning, match=r"one group only: \[3\]"):
        model = VCAClassifier(random_state=0).fit(X, y, groups=person)
    assert (model.predict(X[person == 0]) == 3).all()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a"] * 40, "All rows are of one group"),
        ([1, 2], "X has 40 rows"),
        (["a", "b", "a", np.nan] * 10, "no label or group"),
    ],
)
def test_bad_groups_are_explained(groups, message, rng):
    with pytest.raises(ValueError, match=message):
        VCAClassifier().fit(*people(rng, 2, 20)[:2], groups=groups)


def test_scikit_learn_routes_the_groups(rng, monkeypatch):
    X, y, person = people(rng, 4, 9)
    seen = []

    def recorded(raw, classes, *_, **__):
        seen.append(np.bincount(raw.groups).tolist())
        return model

    model = VCAClassifier(20, random_state=0).fit(X, y)._model
    monkeypatch.setattr("vanishing._estimators.classifier.fit_classifier", recorded)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), VCAClassifier().set_fit_request(groups=True))
        cross_validate(pipeline, X, y, cv=GroupKFold(4), params={"groups": person})
        search = GridSearchCV(pipeline, {"vcaclassifier__max_ops": [20]}, cv=GroupKFold(4))
        search.fit(X, y, groups=person)
    assert seen == [[9] * 3] * 8 + [[9] * 4]


@pytest.mark.parametrize("max_ops", ["auto", 60])
def test_confidence_and_held_out_error_hold_for_new_people(max_ops, rng):
    X, y, person = people(rng, 240, 40, n_columns=10)
    known, gaps = person < 20, {}
    for name, groups in [("rows", None), ("groups", person[known])]:
        model = VCAClassifier(max_ops, random_state=0).fit(X[known], y[known], groups=groups)
        error = 1 - model.score(X[~known], y[~known])
        doubt = 1 - model.predict_proba(X[~known]).max(axis=1).mean()
        gaps[name] = error - np.array([doubt, model._model.frontier.error])
    assert gaps["rows"].min() > 0.1
    assert np.abs(gaps["groups"]).max() < 0.08


def test_few_rows_of_new_people_are_unknown(rng):
    X, y, person = people(rng, 160, 20)
    known, model = person < 60, VCAClassifier(60, unknown=0.05, random_state=0)
    model.fit(X[known], y[known], groups=person[known])
    assert 0.01 < model.is_unknown(X[~known]).mean() < 0.1
    assert model.is_unknown(X[~known] + rng.choice([-6, 6], (2000, 6))).mean() > 0.5


@pytest.mark.parametrize("settings", [{"unknown": 0.1}, {"mean_ops": 90}, {"refine": False}])
def test_two_groups_are_enough(settings, rng):
    X, y, person = people(rng, 2, 70)
    assert VCAClassifier(random_state=0, **settings).fit(X, y, groups=person).score(X, y) > 0.5


def test_exits_and_thresholds_are_set_on_whole_groups(rng):
    X, y, person = people(rng, 12, 50)
    raw = Examples(X, y, np.ones(len(y)), 3, groups=person)
    is_held = exits._is_held_out(raw)
    for kept, held in [(raw[~is_held], raw[is_held]), held_apart(raw, 0.05)]:
        assert len(set(held.groups)) >= 2
        assert not set(kept.groups) & set(held.groups)


@pytest.mark.parametrize("precision", ["float", "int8"])
@haste()
def test_a_linear_model_is_kept_unless_new_groups_favour_another(precision, rng, tmp_path):
    X, y, person = people(rng, 45, 4)
    model = VCAClassifier(precision=precision, random_state=0).fit(X, y, groups=person)
    assert model.n_ops_ == 6 * 3
    save(model, path := tmp_path / "model")
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))
    assert main(["inspect", str(path)]) == 0
    for kind in ["c", "onnx"] + ["sympy", "latex"] * (precision == "float"):
        export(model, tmp_path / "exported", kind)
    X = rng.normal(size=X.shape)
    rings = X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4
    assert model.fit(X, rings, groups=person).score(X, rings) > 0.9


def windows(rng, n_rows=600):
    """The means of five signals over windows that overlap by three quarters."""
    return pd.DataFrame(rng.normal(size=(n_rows + 3, 5))).rolling(4).mean().to_numpy()[3:]


def test_windows_and_logs_get_a_remark(rng):
    X, y = windows(rng), np.arange(600) // 100 % 2
    log = np.column_stack([np.arange(600), rng.normal(size=(600, 3)).cumsum(axis=0)])
    log[rng.random(log.shape) < 0.05] = np.nan
    for table, labels in [(X, y), (X, X[:, 0]), (log, np.array(["a", "b"])[y])]:
        assert "overlapping windows" in order_remark(table, labels)
    assert order_remark(rng.permutation(X), y) is None


@pytest.mark.parametrize("n_classes", [2, 10, 100])
def test_sorted_tables_and_grids_get_no_remark(n_classes, rng):
    y = rng.integers(n_classes, size=1000)
    X = rng.normal(0, 5, (n_classes, 1))[y] + rng.normal(size=(1000, 1))
    X = np.hstack([X, X**2, -X]) + rng.normal(0, 0.3, (1000, 3))
    for order in (np.argsort(y), np.argsort(X[:, 0]), np.lexsort([X[:, 1], y])):
        assert order_remark(X[order], y[order]) is None
    order = np.argsort(X[:, 0])
    assert order_remark(X[order, 1:], X[order, 0]) is None
    grid = np.indices((12, 12, 12), float).reshape(3, -1).T
    assert order_remark(grid, grid.sum(axis=1)) is None
    assert order_remark(np.full((300, 2), np.nan), y[:300]) is None
