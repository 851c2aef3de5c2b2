"""With `groups`, whatever holds rows out holds out whole groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCAClassifier
from vanishing._blocks import ArrayRows
from vanishing._fitting.sample import sample
from vanishing._fitting.training.examples import Examples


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
        (["a", "b", "a", np.nan] * 10, "no group"),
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
