"""`VCAOutlierDetector`."""

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score

from vanishing import VCAOutlierDetector, load, save


@pytest.fixture
def ring(rng):
    angle = rng.uniform(0, 2 * np.pi, 400)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.002, (400, 2))


def test_flags_rows_off_the_shape_however_near_or_far(ring):
    detector = VCAOutlierDetector().fit(ring)
    strange = [[0, 0], [1.02, 0], [1e6, 1e6], [1e200, 0]]
    assert detector.predict(strange).tolist() == [-1] * 4
    assert np.isfinite(detector.decision_function(strange)).all()
    assert detector.broken_equations(strange).all()
    assert np.mean(detector.predict(ring) == -1) <= 0.02


@pytest.mark.parametrize("reach", [2, 1e8])
def test_outliers_among_the_training_rows_do_not_hide_each_other(rng, ring, reach):
    ring[:30] = rng.uniform(-reach, reach, (30, 2))
    flags = VCAOutlierDetector().fit_predict(ring) == -1
    assert flags[:30].sum() >= 29
    assert flags[30:].mean() <= 0.02


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5])
def test_contamination_is_the_share_flagged(rng, share):
    X = rng.normal(size=(200, 3))
    assert np.mean(VCAOutlierDetector(share).fit_predict(X) == -1) == share


def test_an_equation_above_degree_two_counts(rng):
    t = rng.uniform(-1.3, 1.3, 400)
    X = np.column_stack([t, t**3 - t]) + rng.normal(0, 0.005, (400, 2))
    assert VCAOutlierDetector().fit(X).predict([[0.5, -0.375], [0.5, -0.25]]).tolist() == [1, -1]


def test_says_which_equation_a_row_breaks_after_loading(rng, tmp_path):
    u, v = rng.uniform(-1, 1, (2, 600))
    X = np.column_stack([u + v, u, v, u * v]) + rng.normal(0, 0.005, (600, 4))
    save(VCAOutlierDetector().fit(X), tmp_path / "model")
    detector, (a, b, c, d) = load(tmp_path / "model"), sympy.symbols("x1:5")
    assert detector.equations() == [a - b - c, b * c - d]
    rows = [[1, 0.5, 0.5, 0.25], [0.8, 0.5, 0.5, 0.25], [1, 0.5, 0.5, 0]]
    assert detector.broken_equations(rows).tolist() == [[0, 0], [1, 0], [0, 1]]


def test_a_clipped_column_gives_no_equation_and_makes_no_ordinary_row_strange(shared):
    """In most twos x4 is 100, so (x4 - 100) p = 0 for any p that interpolates a few others."""
    with np.load(shared / "data/pendigits.npz") as data:
        X, is_two = data["X_train"], data["y_train"] == 2
    train, test = np.split(np.random.default_rng(1).permutation(len(X)), [4800])
    detector = VCAOutlierDetector().fit(X[train][is_two[train]])
    assert not any(each.has(sympy.Symbol("x4")) for each in detector.equations())
    assert roc_auc_score(is_two[test], detector.score_samples(X[test])) > 0.995


@pytest.mark.parametrize("share", [0, 0.6, np.nan, "some", True])
def test_bad_contamination(ring, share):
    with pytest.raises(ValueError, match="contamination must be"):
        VCAOutlierDetector(share).fit(ring)


def table(kind, n_rows, n_columns, rng):
    X = rng.normal(size=(n_rows, n_columns))
    if kind == "clusters":
        X += rng.normal(0, 4, (4, n_columns))[rng.integers(4, size=n_rows)]
    elif kind == "law":
        X[:, 2] = X[:, 0] * X[:, 1] + 0.01 * X[:, 2]
    elif kind == "sparse":
        X[:, 1:] = rng.poisson(0.1, (n_rows, n_columns - 1))
    return X


@pytest.mark.parametrize(
    ("kind", "n_rows", "n_columns"),
    [("normal", 500, 30), ("normal", 100, 10), ("law", 300, 4), ("sparse", 300, 12)],
)
def test_contamination_is_the_share_of_new_rows_flagged(rng, kind, n_rows, n_columns):
    shares = []
    for _ in range(3000 // max(n_rows, 250)):
        X = table(kind, n_rows + 1000, n_columns, rng)
        detector = VCAOutlierDetector(0.04, max_degree=2).fit(X[:n_rows])
        shares.append(np.mean(detector.predict(X[n_rows:]) < 0))
    assert 0.025 < np.mean(shares) < 0.055


@pytest.mark.filterwarnings("ignore:The law .* is left out")
@pytest.mark.parametrize("kind", ["clusters", "sparse"])
def test_long_laws_on_few_rows_raise_no_false_alarms(rng, kind):
    X = [table(kind, 2050, 30, rng) for _ in range(3)]
    shares = [np.mean(VCAOutlierDetector(0.02).fit(x[:50]).predict(x[50:]) < 0) for x in X]
    assert np.mean(shares) < 0.05


def test_half_of_the_wines_do_not_flag_the_others(rng):
    X = rng.permutation(load_wine().data)
    assert np.mean(VCAOutlierDetector().fit(X[:89]).predict(X[89:]) < 0) < 0.08


def test_the_gap_between_clusters_is_empty(rng):
    X = rng.normal(size=(600, 3)) + np.repeat([[-10, 0, 0], [10, 0, 0], [0, 20, 5]], 200, axis=0)
    detector = VCAOutlierDetector().fit(rng.permutation(X))
    assert detector.predict([[0, 7, 2], [0, 0, 0], [10, 0, 0]]).tolist() == [-1, -1, 1]


def test_fill_values_and_constant_columns_hide_no_fault(rng):
    X = np.column_stack([table("law", 600, 4, rng), np.full(600, 7.0)])
    X[rng.choice(600, 40), rng.integers(4, size=40)] = -9999
    rows = [
        [1, 1, 1, 0, 7],
        [1, 1, 1.3, 0, 7],
        [1, 1, 1, 9, 7],
        [1, 1, 1, 0, 8],
        [1, 1, 1, -9999, 7],
    ]
    assert VCAOutlierDetector().fit(X).predict(rows).tolist() == [1, -1, -1, -1, -1]


def test_drifting_rows_get_a_warning_that_names_the_column(rng):
    log = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "hours", "c"])
    log["hours"] = np.arange(600.0)
    with pytest.warns(UserWarning, match="drift, most of all in 'hours'"):
        VCAOutlierDetector().fit(log)
    VCAOutlierDetector().fit(log.sample(frac=1, random_state=0))  # Warnings fail a test.


@pytest.mark.parametrize("max_ops", [120, 700, 5000])
def test_the_score_keeps_to_max_ops(rng, max_ops):
    X = table("law", 1600, 12, rng)
    detector = VCAOutlierDetector(0.02, max_ops=max_ops).fit(X[:600])
    assert max_ops / 2 < detector.n_ops_ <= max_ops
    assert np.mean(detector.predict(X[600:]) < 0) < 0.05
    X[600:, 2] += 0.3
    assert np.mean(detector.predict(X[600:]) < 0) > 0.9


def test_too_few_operations_are_refused_with_the_least(rng):
    X = rng.normal(size=(100, 8))
    with pytest.raises(ValueError, match=r"least that would do is \d+") as refusal:
        VCAOutlierDetector(max_ops=5).fit(X)
    least = int(str(refusal.value).split()[-1].rstrip("."))
    assert VCAOutlierDetector(max_ops=least).fit(X).n_ops_ <= least


def test_columns_beyond_single_precision_are_refused_under_a_budget(rng):
    with pytest.raises(ValueError, match=r"too large or too small.*x2"):
        VCAOutlierDetector(max_ops=500).fit(rng.normal(size=(100, 2)) * [1, 1e50])


def test_a_gross_fault_in_training_does_not_blind_a_low_contamination(rng):
    X = table("law", 1000, 3, rng)
    X[500, 2] += 3
    assert VCAOutlierDetector(0.001).fit(X).predict([[1, 1, 1.15], [1, 1, 1]]).tolist() == [-1, 1]


@pytest.mark.parametrize(("fault", "message"), [(0.25, "lies among them"), (5, "although")])
def test_more_outliers_than_contamination_get_a_warning(rng, fault, message):
    X = table("law", 1000, 3, rng)
    X[::14, 2] += fault * rng.uniform(-1, 1, 72)
    with pytest.warns(UserWarning, match=message):
        VCAOutlierDetector(0.02).fit(X)


def test_repeated_rows_are_no_drift(rng):
    detector = VCAOutlierDetector(0.02).fit(np.repeat(rng.normal(size=(400, 6)), 2, axis=0))
    assert np.mean(detector.predict(rng.normal(size=(2000, 6))) < 0) < 0.05


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_wrong_unit_is_flagged_and_named_in_either_direction(rng, sign, factor):
    X = sign * rng.lognormal(3, 0.8, (1300, 5))
    detector, rows, columns = VCAOutlierDetector(0.02).fit(X[:1000]), X[1000:], np.arange(300) % 5
    rows[np.arange(300), columns] *= factor
    assert np.mean(detector.blame(rows) == columns) > 0.97
    assert np.mean(detector.column_scores(rows).argmax(axis=1) == columns) > 0.97


def test_a_long_tail_is_no_fault_but_a_fill_value_in_it_is(rng):
    X = rng.lognormal(0, 2, (4000, 3))
    X[:1000:20, 0] = 1e9
    detector = VCAOutlierDetector().fit(X[:1000])
    assert (detector.predict(X[:1000:20]) < 0).all()
    assert np.mean(detector.predict(X[1000:]) < 0) < 0.025


def correlated(n_rows, rng):
    return rng.normal(size=(n_rows, 1)) + rng.normal(0, 0.3, (n_rows, 5))


def test_column_scores_are_the_conditional_residuals_of_normal_rows(rng):
    detector, rows = VCAOutlierDetector().fit(correlated(2000, rng)), correlated(2000, rng)
    precision = np.linalg.inv(1 + 0.09 * np.eye(5))
    deviations = np.abs(rows @ precision) / np.sqrt(precision.diagonal())
    scores = detector.column_scores(rows)
    np.testing.assert_allclose(scores, deviations / 2.576, atol=0.2)
    assert 0.005 < np.mean(scores > 1) < 0.02


@pytest.mark.parametrize("share_in_training", [0, 0.3])
def test_rows_with_gaps_are_judged_by_what_they_have(rng, share_in_training):
    def with_gaps(X, share):
        X[:, 4] = np.where(X[:, 0] > 0, 1, 0)  # No value between 0 and 1 could stand in for a gap.
        X[:, 1:][rng.random((len(X), 4)) < share] = np.nan
        return X

    detector = VCAOutlierDetector(0.02).fit(with_gaps(correlated(1000, rng), share_in_training))
    for share in (0, 0.3):
        rows = with_gaps(correlated(2000, rng), share)
        assert np.mean(detector.predict(rows) < 0) < 0.04
    assert (np.isnan(detector.column_scores(rows)) == np.isnan(rows)).all()
    rows[:, 0] += 8
    assert np.mean(detector.blame(rows) == 0) > 0.95


def test_a_gap_leaves_the_other_laws_working(rng):
    a, b, c = rng.uniform(1, 2, (3, 500))
    X = np.column_stack([a, b, a * b, c, 2 * c]) + rng.normal(0, 0.002, (500, 5))
    detector, gap = VCAOutlierDetector().fit(X), np.nan
    rows = [[1.5, 1.5, 2.25, gap, 3], [1.5, 1.5, 2.3, gap, 3], [gap] * 5]
    assert detector.predict(rows).tolist() == [1, -1, -1]
    assert np.isfinite(detector.score_samples(rows)).all()


def test_a_law_that_is_left_out_of_the_score_is_told(rng):
    X = table("law", 1000, 3, rng)
    X[::6, 2] = rng.normal(size=167)
    with pytest.warns(UserWarning, match=r"x1\*x2 - x3 = 0 is left out .* 1\d% of the rows break"):
        VCAOutlierDetector().fit(X)


@pytest.mark.parametrize("value", [1.5, 30])
def test_a_row_that_is_often_repeated_is_among_the_most_ordinary(rng, value):
    X = rng.gamma(4, size=(3000, 4))
    X[::3] = value
    detector = VCAOutlierDetector(0.02, max_degree=1).fit(X[:900])
    scores = detector.score_samples(X[900:])
    assert scores[0] > np.median(np.unique(scores))
    assert 0.01 < np.mean(scores < detector.offset_) < 0.035


def test_an_ordinary_level_of_a_column_is_no_strange_cell(rng):
    X = np.column_stack([rng.normal(size=(300, 2)), rng.integers(1, [3, 5, 3, 4], (300, 4))])
    assert np.mean(VCAOutlierDetector().fit(X).column_scores(X)[:, 2:] > 1 - 1e-9) < 0.02
