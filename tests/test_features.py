import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCA, VCAFeatures
from vanishing._errors import FitWarning


def test_features_are_each_class_s_absolute_generators():
    X, y = make_circles(200, noise=0.01, random_state=0)
    names, vca = np.array(["outer", "inner"])[y], VCA(tol=0.02, max_degree=3)
    features = VCAFeatures(vca).fit(X, names)
    assert not hasattr(vca, "n_features_in_")
    assert list(features.feature_classes_) == ["inner", "outer"]
    expected = np.hstack([vca.fit(X[y == label]).transform(X) for label in (1, 0)])
    np.testing.assert_allclose(features.transform(X), np.abs(expected), atol=1e-12)


def test_the_default_suits_classes_that_lie_near_no_variety():
    X, y = load_digits(return_X_y=True)
    model = make_pipeline(VCAFeatures(), StandardScaler(), RidgeClassifier(300))
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96


def test_a_class_without_features_is_reported(rng):
    X = np.vstack([rng.normal(size=(50, 2)), np.zeros((1, 2))])
    with pytest.warns(FitWarning, match=r"\['cloud'\].*tol"):
        VCAFeatures(VCA(tol=0, max_degree=2)).fit(X, ["cloud"] * 50 + ["point"])


def test_the_tolerance_can_be_searched_and_the_output_named():
    X, y = make_circles(200, noise=0.01, random_state=0)
    X = pd.DataFrame(X, columns=["u", "v"])
    model = make_pipeline(VCAFeatures(VCA(max_degree=2)), RidgeClassifier())
    grid = {"vcafeatures__estimator__tol": [0.03, 0.6]}
    search = GridSearchCV(model.set_output(transform="pandas"), grid, cv=2).fit(X, y)
    assert search.best_score_ == 1
    assert list(search.best_estimator_[0].transform(X)) == ["vcafeatures0", "vcafeatures1"]
