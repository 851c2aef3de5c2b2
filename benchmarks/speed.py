"""The time that VCAClassifier takes to fit and to predict, beside an RBF SVM's.

python benchmarks/speed.py [letter] [usps] [mnist]
"""

import sys
import tempfile

import numpy as np
from c_latency import c_latency
from commands import watch
from common import load, print_table, seconds, split
from rivals import RBF_GRID, ToRadius
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from vanishing import VCAClassifier

#: The budget, and the SVM's gamma and C on rows of RMS radius 1.
SETTINGS = {"letter": (40_000, 2.5, 30), "usps": (45_000, 0.7, 30), "mnist": (100_000, 1.2, 10)}


class MatrixSVC:
    """A fitted RBF SVC, evaluated by float32 matrix products in blocks."""

    def __init__(self, svc):
        vectors, self.classes = svc.support_vectors_, svc.classes_
        self.gamma = np.float32(svc.gamma)
        self.vectors = np.float32(2 * svc.gamma * vectors)
        self.offsets = np.float32(svc.gamma * (vectors**2).sum(axis=1))[:, None]
        self.weights, self.intercepts = np.float32(svc.dual_coef_), svc.intercept_[:, None]
        self.bounds = np.cumsum([0, *svc.n_support_])
        self.first, self.second = np.triu_indices(len(self.classes), 1)
        ballots = np.eye(len(self.classes), dtype=np.float32)
        self.ballots = ballots[:, self.first], ballots[:, self.second]

    def predict(self, X):
        return np.concatenate([self._block(X[i : i + 512]) for i in range(0, len(X), 512)])

    def _block(self, X):
        kernel = self.vectors @ X.T
        kernel -= self.offsets
        kernel -= self.gamma * (X**2).sum(axis=1)
        np.exp(kernel, out=kernel)
        parts = map(slice, self.bounds, self.bounds[1:])
        sums = np.array([self.weights[:, part] @ kernel[part] for part in parts])
        duels = sums[self.first, self.second - 1] + sums[self.second, self.first] + self.intercepts
        votes = self.ballots[0] @ (duels > 0) + self.ballots[1] @ (duels <= 0)
        return self.classes[votes.argmax(axis=0)]


def sgemm_rate():
    """Multiply-adds per second in one large float32 matrix product."""
    A = np.ones((3000, 3000), np.float32)
    B = A.copy()
    return 3000**3 / seconds(lambda: A @ B, 5)


def train_command(X, y):
    """The seconds and peak megabytes of `vanishing train`, with its defaults, on all the rows."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/rows.npz", X=X, y=y)
        return watch("train", f"{folder}/rows.npz", "-o", f"{folder}/model")[:2]


def measure(name):
    budget, gamma, C = SETTINGS[name]
    X, y, X_test, y_test = split(*load(name), 0)
    scaler = ToRadius().fit(X)
    Z, Z_test = scaler.transform(X), scaler.transform(X_test)
    vca = VCAClassifier(budget, random_state=0)
    svc = SVC(gamma=gamma, C=C, cache_size=1000)
    fit, svc_fit = seconds(lambda: vca.fit(X, y)), seconds(lambda: svc.fit(Z, y))
    search = GridSearchCV(SVC(cache_size=1000), RBF_GRID, cv=3)
    search_fit = None if name == "mnist" else seconds(lambda: search.fit(Z, y))
    command = train_command(*load(name)) if name == "mnist" else None

    # Both get float32 rows. The SVM's are already scaled, and it is given fewer, being slow.
    batch = np.resize(np.float32(X_test), (60_000, X.shape[1]))
    few, matrix_svc = np.float32(Z_test[:3000]), MatrixSVC(svc)
    assert np.mean(matrix_svc.predict(few[:500]) == svc.predict(few[:500])) > 0.995
    row = seconds(lambda: vca.predict(batch), 15) / len(batch)
    svc_row = seconds(lambda: svc.predict(few[:1000]), 2) / 1000
    matrix_row = seconds(lambda: matrix_svc.predict(few), 5) / len(few)
    return {
        "multiply-adds": f"{vca.n_ops_:,}",
        "test error": f"{1 - vca.score(X_test, y_test):.2%}",
        "the SVM's test error": f"{np.mean(matrix_svc.predict(np.float32(Z_test)) != y_test):.2%}",
        "fit": f"{fit:.1f} s",
        "over one `SVC` fit": f"{fit / svc_fit:.2f}",
        "over a 3 x 3 grid search with 3 folds": f"{fit / search_fit:.2f}" if search_fit else "",
        "`vanishing train` on all rows, over one `SVC` fit, and its peak memory": (
            f"{command[0] / svc_fit:.2f}, {command[1] / 1024:.1f} GB" if command else ""
        ),
        "batch prediction, per row": f"{1e6 * row:.2f} µs",
        "times faster than `SVC.predict`": f"{svc_row / row:,.0f}",
        "times faster than the SVM by float32 products": f"{matrix_row / row:.1f}",
        "share of the SGEMM rate": f"{vca.n_ops_ / row / sgemm_rate():.0%}",
        "one row in Python": f"{1e6 * seconds(lambda: vca.predict(batch[:1]), 2000):.0f} µs",
        "one row in C": f"{1e6 * c_latency(vca, batch[:1000]):.1f} µs",
    }


if __name__ == "__main__":
    names = sys.argv[1:] or list(SETTINGS)
    figures = [measure(name) for name in names]
    print_table(["", *names], [[key, *(each[key] for each in figures)] for key in figures[0]])
