"""The classifiers that VCAClassifier is measured against, each with its full cost.

Scaling is counted as free, since it could be folded into the weights, and `exp` as one operation.
Settings are chosen on the first 12,000 training rows at most, and never on test rows.
"""

import time
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from vanishing._cli.demo import svc_ops

GAMMAS, PENALTIES = (0.3, 0.6, 1.2, 2.5, 5), (3, 10, 30)
_TUNING_ROWS = 12_000


class Fitted(NamedTuple):
    """`model` has ``predict`` and perhaps ``predict_proba``."""

    model: Any
    ops: int
    n_bytes: int
    #: The CPU time of the last fit alone, where a search came before it.
    last_fit_seconds: float | None = None


class ToRadius(TransformerMixin, BaseEstimator):
    """Centre the rows and scale them, as a whole, to an RMS radius of 1."""

    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        self.factor_ = 1 / np.sqrt(X.var(axis=0).sum())
        return self

    def transform(self, X):
        return (X - self.mean_) * self.factor_


def tuned_svc(X, y):
    """An RBF SVM, tuned by three folds. Its bytes are those of float32."""
    Z, labels = ToRadius().fit_transform(X[:_TUNING_ROWS]), y[:_TUNING_ROWS]
    accuracies = {}
    for gamma in GAMMAS:
        gram = rbf_kernel(Z, gamma=gamma)
        for C in PENALTIES:
            folds = cross_val_score(SVC(kernel="precomputed", C=C), gram, labels, cv=3)
            accuracies[gamma, C] = folds.mean()
    gamma, C = max(accuracies, key=accuracies.get)
    svc, start = SVC(gamma=gamma, C=C, cache_size=1000), time.process_time()
    model = make_pipeline(ToRadius(), svc).fit(X, y)
    return Fitted(model, svc_ops(svc), 4 * svc_ops(svc), time.process_time() - start)


def boosted_trees(X, y, max_ops):
    """LightGBM. A tree costs a comparison for each level of its deepest path, and an addition.

    A test takes 10 bytes (threshold, column and two children), and a leaf 4.
    """
    from lightgbm import LGBMClassifier, early_stopping

    n_classes = len(np.unique(y))
    parts = train_test_split(X[:_TUNING_ROWS], y[:_TUNING_ROWS], test_size=0.2, random_state=0)
    common = {"max_bin": 63, "min_child_samples": 10, "n_jobs": 1, "verbose": -1}
    if max_ops is None:
        grid = [
            {"num_leaves": leaves, "n_estimators": 800, "colsample_bytree": X.shape[1] ** -0.3}
            for leaves in (12, 48)
        ]
    else:
        grid = [
            {
                "max_depth": depth,
                "num_leaves": min(2**depth, 128),
                "n_estimators": max_ops // (n_classes * (depth + 1)),
                "learning_rate": rate,
                "reg_lambda": 1,
                "colsample_bytree": X.shape[1] ** -0.15,
            }
            for depth, rate in product((4, 7, 10), (0.25, 0.6))
        ]

    def trial(settings):
        model = LGBMClassifier(**common, **settings)
        stopping = [early_stopping(40, verbose=False)]
        model.fit(parts[0], parts[2], eval_X=parts[1], eval_y=parts[3], callbacks=stopping)
        n_rounds = min(int(1.25 * model.best_iteration_), settings["n_estimators"])
        return -model.score(parts[1], parts[3]), settings | {"n_estimators": n_rounds}

    settings = min(map(trial, grid), key=lambda each: each[0])[1]
    model = LGBMClassifier(**common, **settings).fit(X, y)
    nodes = model.booster_.trees_to_dataframe()
    n_bytes = np.where(nodes["left_child"].isna(), 4, 10).sum()
    return Fitted(model, int(nodes.groupby("tree_index")["node_depth"].max().sum()), int(n_bytes))
