"""VCAClassifier as users meet it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from haste import haste
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, make_circles
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCAClassifier
from vanishing._model.evaluate import evaluate

both_pipelines = pytest.mark.parametrize("refine", [True, False])


def fitted(X, y, sample_weight=None, **settings):
    return VCAClassifier(random_state=0, **settings).fit(X, y, sample_weight)


def rings(n_rows=200, seed=0):
    return make_circles(n_rows, noise=0.06, factor=0.5, random_state=seed)


def overlapping(rng, n_rows, share=0.5):
    """Two Gaussian classes, and the true probability of the second."""
    y = (rng.random(n_rows) < share).astype(int)
    X = rng.normal(size=(n_rows, 3)) + np.outer(y, [2, 0, 0])
    return X, y, 1 / (1 + np.exp(2 - 2 * X[:, 0]) * (1 - share) / share)


@pytest.fixture(scope="module")
def digits():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    return X, y, X_test, y_test


@pytest.fixture(scope="module")
def digit_model(digits):
    return fitted(*digits[:2], max_ops=5000)


def test_digits_are_read_well_within_the_budget(digit_model, digits):
    assert 2000 < digit_model.n_ops_ <= 5000
    assert digit_model.score(*digits[2:]) > 0.975
    assert digit_model._model.circuit.dtype == np.float32


def test_classes_scores_and_probabilities_agree_in_batches_and_alone(digit_model, digits):
    X = digits[2]
    probabilities = digit_model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == digit_model.predict(X)).all()
    alone = np.vstack([digit_model.decision_function(row[None]) for row in X[:30]])
    np.testing.assert_allclose(alone, digit_model.decision_function(X)[:30], atol=1e-10)


def test_refined_polynomials_stay_small_on_their_own_class(digit_model, digits):
    model, (X, y) = digit_model._model, digits[2:]
    sizes, own = np.abs(evaluate(model.polynomials[0], X)), y[:, None] == model.owners
    assert sizes[own].mean() < sizes[~own].mean() / 2


def test_the_unrefined_model_holds_only_polynomials_that_it_uses(digits):
    model = fitted(*digits[:2], refine=False, max_ops=20_000)
    assert model.n_ops_ <= 20_000
    assert model.score(*digits[2:]) > 0.95
    assert model._model.circuit.pruned().n_ops == model.n_ops_


@both_pipelines
def test_the_least_budget_is_named_and_is_enough(refine):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="least that would do is 5"):
        fitted(X, y, max_ops=4, refine=refine)
    assert fitted(X, y, max_ops=5, refine=refine).n_ops_ == 5


@both_pipelines
@pytest.mark.parametrize(
    "stored",
    [
        lambda X: X * [1e-200, 1e-200],
        lambda X: X * [1e150, 1e-6] + [0, 1e3],
        lambda X: np.column_stack([X, np.full(len(X), 1e9 + 0.1), X[:, 0]]),
        lambda X: (100 + 50 * X).astype(np.uint8),
        sparse.csr_array,
    ],
    ids=["tiny", "mixed units", "constant and repeated columns", "integers", "sparse"],
)
@haste()
def test_rings_are_told_apart_however_they_are_stored(stored, refine):
    (X, y), (X_test, y_test) = rings(), rings(seed=1)
    assert fitted(stored(X), y, refine=refine).score(stored(X_test), y_test) > 0.97


@both_pipelines
def test_spirals_get_a_higher_degree(refine, rng):
    y, turn = rng.integers(2, size=1200), rng.uniform(0.3, 2.5, 1200)
    point = turn * np.exp(1j * np.pi * (2 * turn + y))
    X = np.column_stack([point.real, point.imag]) + rng.normal(0, 0.04, (1200, 2))
    model = fitted(X[:600], y[:600], refine=refine)
    assert model._model.degree > 2
    assert model.score(X[600:], y[600:]) > 0.97


def test_a_few_wild_cells_do_no_harm(rng):
    (X, y), (X_test, y_test) = rings(400), rings(seed=1)
    X[:4, 0] = [1e9, -1e6, 1e5, 3e7]
    assert fitted(X, y).score(X_test, y_test) > 0.97


def test_columns_that_look_relevant_by_chance_are_not_favoured(rng):
    y = rng.integers(2, size=600)
    X = rng.normal(size=(600, 400)) + np.outer(y, np.full(400, 0.25))
    assert fitted(X[:100], y[:100]).score(X[100:], y[100:]) > 0.88


@both_pipelines
@pytest.mark.parametrize("share", [0.5, 0.05])
def test_probabilities_are_near_the_true_ones(share, refine, rng):
    X, y, truth = overlapping(rng, 6000, share)
    predicted = fitted(X[:1500], y[:1500], refine=refine).predict_proba(X[1500:])[:, 1]
    assert log_loss(y[1500:], predicted) < log_loss(y[1500:], truth[1500:]) + 0.025
    assert predicted.mean() == pytest.approx(share, rel=0.3)


def test_balanced_class_weights_find_the_rare_class(rng):
    X, y, _ = overlapping(rng, 1000, 0.05)
    plain, balanced = (fitted(X, y, class_weight=weights) for weights in (None, "balanced"))
    assert plain.predict(X)[y == 1].mean() < 0.6 < 0.75 < balanced.predict(X)[y == 1].mean()


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = load_iris(return_X_y=True)
    model = fitted(X, y, class_weight={1: 0})
    assert list(model.classes_) == [0, 1, 2]
    assert set(model.predict(X)) == {0, 2}


@haste()
def test_a_seed_gives_one_model_whatever_the_row_order_and_weights_are_repeats(rng):
    X, y, _ = overlapping(rng, 120)
    weights = rng.integers(4, size=120)
    repeated = rng.permutation(np.repeat(np.arange(120), weights))
    scores = fitted(X, y, weights).decision_function(X)
    np.testing.assert_array_equal(fitted(X[repeated], y[repeated]).decision_function(X), scores)
    assert (VCAClassifier(random_state=1).fit(X, y, weights).decision_function(X) != scores).any()


@both_pipelines
def test_classes_of_one_row(refine):
    X, y = [[0, 0], [1, 0], [0, 1]], ["b", "a", "c"]
    assert list(fitted(X, y, refine=refine).predict(X)) == y


@both_pipelines
def test_columns_without_information_give_the_priors(refine):
    model = fitted(np.ones((40, 3)), [0] * 30 + [1] * 10, refine=refine)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 3))), [[0.75, 0.25]], atol=0.03)


def test_far_rows_get_probabilities(digit_model):
    probabilities = digit_model.predict_proba([[1e200] * 64, [-1e30] * 64, [1e15] * 64])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@haste()
def test_in_a_grid_search_over_a_pipeline_with_named_columns():
    X, y = rings()
    X, y = pd.DataFrame(X, columns=["u", "v"]), pd.Series(["outer", "inner"])[y]
    pipeline = make_pipeline(StandardScaler(), VCAClassifier(random_state=0))
    grid = {"vcaclassifier__max_ops": [4, 100]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"vcaclassifier__max_ops": 100}
    assert search.score(X, y) > 0.97


@pytest.mark.parametrize(
    ("settings", "y", "weights", "message"),
    [
        ({"max_ops": 0.5}, [0, 1] * 600, None, "max_ops must be"),
        ({"max_bytes": "4 kB"}, [0, 1] * 600, None, "max_bytes must be"),
        ({"refine": "no"}, [0, 1] * 600, None, "refine must be"),
        ({"class_weight": {0: -1}}, [0, 1] * 600, None, "class_weight must be"),
        ({"class_weight": {0: 0, 1: 0}}, [0, 1] * 600, None, "zero for every class"),
        ({}, [0, 1] * 600, [-1, 1] * 600, "must not be negative"),
        ({}, [0, 1] * 600, [1, 1], "1200 rows"),
        ({}, [0, 1] * 600, [0, 1] * 600, "one class"),
        ({}, ["a"] * 1200, None, "one class"),
        ({}, [*range(1100)] * 2, None, "1100 different values"),
    ],
)
def test_bad_input_is_explained(settings, y, weights, message, rng):
    with pytest.raises(ValueError, match=message):
        fitted(rng.normal(size=(len(y), 2)), y, weights, **settings)


@pytest.mark.parametrize("absent", range(3))
@haste()
def test_a_class_without_weight_keeps_its_column_in_a_soft_vote(absent):
    X, y = load_iris(return_X_y=True)
    members = [("ours", VCAClassifier(100, random_state=0)), ("other", DummyClassifier())]
    vote = VotingClassifier(members, voting="soft", weights=[1, 1e-9])
    vote.fit(X, y, sample_weight=np.where(y == absent, 0.0, 1.0))
    model = vote.estimators_[0]
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X)[:, absent].max() < 1e-6
    assert np.mean(vote.predict(X[y != absent]) == y[y != absent]) > 0.9


def test_one_weight_stands_for_all_rows():
    X, y = (each[::4] for each in load_iris(return_X_y=True))
    expected = fitted(X, y, np.full(len(X), 2.0)).predict_proba(X)
    assert np.array_equal(fitted(X, y, 2.0).predict_proba(X), expected)


def test_few_rows_of_many_columns_need_no_square_matrix(rng):
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 4999)) + np.outer(y, rng.normal(size=4999)) / 2
    tracemalloc.start()
    model = fitted(X[:20], y[:20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4999**2 * 8 / 4
    assert model.score(X[20:], y[20:]) > 0.9


@pytest.mark.parametrize("slopes", [[3], [2, -1, 1, 0.5, -2, 0]])
def test_yes_or_no_columns_are_learned_from_their_repeated_rows(slopes):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, len(slopes)))
    odds = (X - 0.5) @ slopes
    y = odds + rng.logistic(size=len(X)) > 0
    model = VCAClassifier(100, random_state=0).fit(X, y)
    assert np.mean(np.abs(model.predict_proba(X)[:, 1] - 1 / (1 + np.exp(-odds)))) < 0.05
