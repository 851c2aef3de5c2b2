"""``vanishing demo``."""

from functools import partial
from timeit import repeat
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from vanishing._cli import console
from vanishing._equations.listing import equations
from vanishing._equations.text import as_text
from vanishing._estimators.classifier import VCAClassifier
from vanishing._estimators.vca import VCA

_MAX_OPS = 5000
_TIMED_ROWS = 4000


def demo() -> None:
    """Find an equation in noisy points, and read digits beside an SVM. Needs no files."""
    _discover()
    console.result("")
    _classify()


def _discover() -> None:

    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 500)
    points = 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.05, (500, 2))
    console.result("Discover: 500 points near a circle, with noise 0.05 and no settings.", "")
    for equation in equations(VCA().fit(points)._model):
        text = as_text(equation, ["x", "y"])
        console.result(f"  {text} = 0    (RMS distance {equation.rms_distance:.2g})")


def _classify() -> None:

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    console.result(f"Classify: handwritten digits, {len(X):,} to train and {len(y_test)} to test.")
    vca = VCAClassifier(max_ops=_MAX_OPS, random_state=0).fit(X, y)
    grid = {"C": [1, 10], "gamma": np.array([0.5, 1, 2]) / X.var(axis=0).sum()}
    svc = GridSearchCV(SVC(), grid, cv=3).fit(X, y).best_estimator_

    batch = np.resize(X_test, (_TIMED_ROWS, X.shape[1]))
    console.result("", f"  {'':16}{'test error':>12}{'multiply-adds':>16}{'time per row':>15}")
    contenders = [("VCAClassifier", vca, vca.n_ops_), ("tuned RBF SVM", svc, svc_ops(svc))]
    for name, model, ops in contenders:
        error = 1 - model.score(X_test, y_test)
        seconds = min(repeat(partial(model.predict, batch), number=1, repeat=3))
        console.result(f"  {name:16}{error:12.2%}{ops:16,}{1e6 * seconds / len(batch):12.2f} us")


def svc_ops(svc: Any) -> int:
    """A dot product and a kernel value for each support vector, and then its non-zero weights."""
    n_vectors, n_columns = svc.support_vectors_.shape
    return n_vectors * (n_columns + 1) + int((svc.dual_coef_ != 0).sum())
