"""VCAClassifier with its defaults, beside a standardised, grid-searched RBF SVC.

python benchmarks/defaults.py [real] [synthetic]
"""

import sys

import numpy as np
from common import calibration_error, load, print_table, split
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from synthetic import PROBLEMS

from vanishing import VCAClassifier

_TUNING_ROWS, _TEST_ROWS = 3000, 3000


def real():
    for name, n_splits in [("banknote", 5), ("htru2", 3), ("optdigits", 5)]:
        yield name, [split(*load(name), seed) for seed in range(n_splits)]
    for name in ["wine", "breast_cancer", "iris"]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name.replace("_", " "), [split(X, y, seed) for seed in range(15)]


def synthetic():
    for problem, n_rows in PROBLEMS:
        X, y = problem(np.random.default_rng(0), n_rows + _TEST_ROWS)
        yield problem.__name__.replace("_", " "), [(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])]


def tuned_svc(X, y):
    factors = [0.1, 0.3, 1, 3, 10] + [30, 100] * (X.shape[1] <= 2)
    grid = {"svc__C": [1, 10, 100], "svc__gamma": np.array(factors) / X.shape[1]}
    model = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(model, grid, cv=3, refit=False).fit(X[:_TUNING_ROWS], y[:_TUNING_ROWS])
    return model.set_params(**search.best_params_).fit(X, y)


def measure(seed, X, y, X_test, y_test):
    model = VCAClassifier(random_state=seed).fit(X, y)
    probabilities = model.predict_proba(X_test)
    return (
        len(X),
        100 * (1 - model.score(X_test, y_test)),
        100 * (1 - tuned_svc(X, y).score(X_test, y_test)),
        model.n_ops_,
        log_loss(y_test, probabilities, labels=model.classes_),
        100 * calibration_error(y_test, probabilities),
    )


def report(problems):
    rows, gaps = [], []
    for name, splits in problems:
        means = np.mean([measure(seed, *each) for seed, each in enumerate(splits)], axis=0)
        formats = [",.0f", ".2f", ".2f", ",.0f", ".3f", ".1f"]
        rows.append([name, len(splits), *map(format, means, formats)])
        gaps.append(means[1] - means[2])
    header = ["", "splits", "training rows", "error %", "`SVC` error %", "operations", "log loss"]
    print_table([*header, "ECE %"], rows)
    print(f"\nPoints above the SVC: {np.mean(gaps):+.2f} on average, {max(gaps):+.2f} at most.\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["real", "synthetic"]:
        report({"real": real, "synthetic": synthetic}[part]())
