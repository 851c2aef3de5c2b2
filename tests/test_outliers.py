"""`VCAOutlierDetector`."""

import numpy as np
import pytest
import sympy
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
    assert np.mean(detector.predict(ring) == -1) <= 0.01


@pytest.mark.parametrize("reach", [2, 1e8])
def test_outliers_among_the_training_rows_do_not_hide_each_other(rng, ring, reach):
    ring[:30] = rng.uniform(-reach, reach, (30, 2))
    flags = VCAOutlierDetector().fit_predict(ring) == -1
    assert flags[:30].sum() >= 29
    assert flags[30:].sum() <= 2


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
