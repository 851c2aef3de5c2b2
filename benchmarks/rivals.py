"""The classifiers that VCAClassifier is measured against, each with its full operation count.

Every function takes training rows and returns a fitted model and its multiply-adds per row. Scaling
is counted as free, since it could be folded into the weights, and `exp` as one operation.
"""

import warnings

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from vanishing._cli.demo import svc_ops

RBF_GRID = {"gamma": [0.6, 1.2, 2.5], "C": [3, 10, 30]}
POLYNOMIAL_GRID = {"degree": [4, 5, 6], "C": [0.3, 1]}
_TUNING_VALUES = 2_500_000


class ToRadius(TransformerMixin, BaseEstimator):
    """Centre the rows and scale them, as a whole, to a given RMS radius."""

    def __init__(self, radius=1.0, dtype=np.float64):
        self.radius = radius
        self.dtype = dtype

    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        self.factor_ = self.radius / np.sqrt(X.var(axis=0).sum())
        return self

    def transform(self, X):
        return ((X - self.mean_) * self.factor_).astype(self.dtype)


def tuned_svc(X, y, kernel):
    """Tuned by three folds on the first training rows, then fitted on all of them."""
    if kernel == "rbf":
        svc, grid = SVC(cache_size=1000), RBF_GRID
    else:
        svc, grid = SVC(kernel="poly", gamma=1, coef0=1, cache_size=1000), POLYNOMIAL_GRID
    first = slice(min(6000, _TUNING_VALUES // X.shape[1]))
    search = GridSearchCV(svc, grid, cv=3, refit=False)
    search.fit(ToRadius().fit_transform(X[first]), y[first])
    model = make_pipeline(ToRadius(), svc.set_params(**search.best_params_)).fit(X, y)
    return model, svc_ops(svc)


def mlp(X, y, budget):
    """One layer of as many ReLU units as the budget allows."""
    per_unit = X.shape[1] + 1 + len(np.unique(y))
    network = MLPClassifier(
        (budget // per_unit,),
        alpha=0.01,
        learning_rate_init=0.002,
        max_iter=min(300, 2_000_000 // len(X)),
        random_state=0,
    )
    model = make_pipeline(ToRadius(min(X.shape[1], 64) ** 0.5, np.float32), network)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y), budget // per_unit * per_unit


def nystroem(X, y, budget):
    """As many Gaussian landmarks as the budget allows. Their normalisation folds into the head."""
    per_landmark = X.shape[1] + 1 + len(np.unique(y))
    landmarks = Nystroem(gamma=1.0, n_components=budget // per_landmark, random_state=0)
    head = LinearSVC(C=10, dual=False, tol=1e-3)
    model = make_pipeline(ToRadius(dtype=np.float32), landmarks, head)
    return model.fit(X, y), budget // per_landmark * per_landmark
