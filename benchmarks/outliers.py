"""The detector beside its rivals: ranking, false alarms, speed, and naming the faulty column.

    python benchmarks/outliers.py [adbench] [alarms] [one_class] [speed] [blame]

ADBench's sets and the weather log are read from $VANISHING_SHARED.
"""

import os
import sys
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, print_table, seconds, split
from sklearn import datasets
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from vanishing import VCAOutlierDetector

SHARE = 0.02
SCALERS = (StandardScaler(), MinMaxScaler(), RobustScaler())


class Neighbours(BaseEstimator):
    """The mean distance to the `k` nearest rows. The threshold is from leaving each row out."""

    def __init__(self, k=5):
        self.k = k

    def fit(self, X, y=None):
        self.index_ = NearestNeighbors(n_neighbors=self.k).fit(X)
        self.limit_ = np.quantile(self.index_.kneighbors()[0].mean(axis=1), 1 - SHARE)
        return self

    def decision_function(self, X):
        return self.limit_ - self.index_.kneighbors(X)[0].mean(axis=1)


def scaled(detectors):
    return [make_pipeline(*each) for each in product(SCALERS, detectors)]


def forest(**settings):
    return IsolationForest(contamination=SHARE, random_state=0, **settings)


#: Each contestant's settings. It gets the best on the sets that our constants were chosen on.
CONTESTANTS = {
    "VCAOutlierDetector": [VCAOutlierDetector(SHARE)],
    "the same, max_ops=5000": [VCAOutlierDetector(SHARE, max_ops=5000)],
    "5 neighbours, standardised": [make_pipeline(StandardScaler(), Neighbours())],
    "neighbours, tuned": scaled([Neighbours(k) for k in (1, 5, 10, 25)]),
    "LocalOutlierFactor, tuned": scaled(
        [LocalOutlierFactor(k, novelty=True, contamination=SHARE) for k in (10, 20, 50)]
    ),
    "IsolationForest": [forest()],
    "IsolationForest, tuned": [forest(max_samples=n) for n in (64, 256, 1024, 1.0)],
}


def shared():
    return Path(os.environ["VANISHING_SHARED"])


def judged(detector, X_train, X_test, is_outlier):
    """The AUC, the percentage of ordinary rows flagged, and the CPU seconds of the fit."""
    start = time.process_time()
    detector = clone(detector).fit(X_train)
    spent, margins = time.process_time() - start, detector.decision_function(X_test)
    return roc_auc_score(is_outlier, -margins), 100 * np.mean(margins[~is_outlier] < 0), spent


def adbench():
    sets = {}
    for path in sorted((shared() / "outliers").glob("*.npz")):
        with np.load(path) as data:
            sets[path.stem] = data["X_train"], data["X_test"], data["y_test"] == 1
    parts, rows, results = list(sets.values()), [], {}
    for name, grid in CONTESTANTS.items():
        tried = [np.array([judged(each, *part) for part in parts[::2]]) for each in grid]
        best = int(np.argmax([each[:, 0].mean() for each in tried]))
        results[name] = found = np.empty((len(parts), 3))
        found[::2], found[1::2] = tried[best], [judged(grid[best], *part) for part in parts[1::2]]
        for_half = [found[half].mean(axis=0) for half in np.s_[::2, 1::2, :]]
        cells = [f"{auc:.3f} ({alarms:.1f}%)" for auc, alarms, _ in for_half]
        rows.append([name, *cells, f"{found[:, 1].max():.1f}%", f"{found[:, 2].mean():.2f}"])
    print_table(["", "tuning sets", "held-out sets", "all", "most alarms", "fit, CPU s"], rows)
    shown = ["VCAOutlierDetector", "neighbours, tuned"]
    print_table(
        ["set", "training rows", *shown, "our fit, CPU s"],
        [
            [
                *(name, "{:,} x {}".format(*part[0].shape)),
                *("{:.3f} ({:.1f}%)".format(*results[each][n, :2]) for each in shown),
                f"{results[shown[0]][n, 2]:.1f}",
            ]
            for n, (name, part) in enumerate(sets.items())
        ],
    )


def made_up(kind, n_rows, n_columns, rng):
    X = rng.normal(size=(n_rows, n_columns))
    if kind == "heavy tails":
        X = rng.standard_t(3, X.shape)
    elif kind == "clusters":
        X += rng.normal(0, 4, (4, n_columns))[rng.integers(4, size=n_rows)]
    elif kind == "a law":
        X[:, 2] = X[:, 0] * X[:, 1] + 0.01 * X[:, 2]
    elif kind == "sparse counts":
        X[:, 1:] = rng.poisson(0.1, (n_rows, n_columns - 1))
    return X


def alarms():
    """The percentage of new ordinary rows that are flagged, over several draws of each table."""

    def flagged(X, n_rows):
        return 100 * np.mean(VCAOutlierDetector(SHARE).fit(X[:n_rows]).predict(X[n_rows:]) < 0)

    def cell(shares):
        return f"{np.mean(shares):.1f} ({np.max(shares):.1f})"

    rng, rows = np.random.default_rng(0), []
    kinds = ["normal", "heavy tails", "clusters", "a law", "sparse counts"]
    for n, width, n_draws in [(50, 30, 8), (100, 10, 8), (200, 5, 6), (500, 30, 3), (20000, 3, 1)]:
        draws = [[made_up(k, n + 5000, width, rng) for _ in range(n_draws)] for k in kinds]
        rows.append([f"{n:,} x {width}", *(cell([flagged(X, n) for X in own]) for own in draws)])
    print_table(["training rows", *kinds], rows)
    rows = []
    for name in ["iris", "wine", "diabetes", "breast_cancer", "digits"]:
        X = getattr(datasets, f"load_{name}")().data
        shares = [flagged(rng.permutation(X), len(X) // 2) for _ in range(4)]
        rows.append([name, f"{len(X) // 2} x {X.shape[1]}", cell(shares)])
    print_table(["table", "training rows", "flagged"], rows)


def one_class():
    """Fit on one class's training rows, and tell its test rows from all the others."""
    names = ["VCAOutlierDetector", "5 neighbours, standardised", "IsolationForest"]
    rows = []
    for data in ["pendigits", "letter"]:
        X, y, X_test, y_test = split(*load(data), seed=0)
        rows.append([data])
        for (detector,) in map(CONTESTANTS.get, names):
            found = [judged(detector, X[y == k], X_test, y_test != k) for k in np.unique(y)]
            rows[-1].append("{:.4f} ({:.1f}%)".format(*np.mean(found, axis=0)))
    print_table(["set", *names], rows)


def speed():
    rng = np.random.default_rng(0)
    X = made_up("clusters", 1_020_000, 20, rng)
    X[:, 2] = X[:, 0] * X[:, 1] + rng.normal(0, 0.05, len(X))
    rows = []
    for n_rows in [10_000, 100_000, 1_000_000]:
        detector = VCAOutlierDetector(SHARE)
        rows.append([f"{n_rows:,}", f"{seconds(lambda d=detector, n=n_rows: d.fit(X[:n])):.2f}"])
        if n_rows == 100_000:
            fitted = detector
    print_table(["rows of 20 columns", "fit, s"], rows)
    new, index = X[-20_000:], NearestNeighbors().fit(X[:100_000])
    ours = seconds(lambda: fitted.score_samples(new), 5)
    theirs = seconds(lambda: index.kneighbors(new), 2)
    print(
        f"Scoring: {ours:.3f} s, against {theirs:.2f} s for neighbours: {theirs / ours:.0f} times."
    )


def blame():
    """Shift one column of new rows by ten times the noise of the law that tells most of it."""
    table = pd.read_csv(shared() / "tables" / "jena.csv", encoding="cp1252").iloc[:, 1:].dropna()
    rng = np.random.default_rng(0)
    train, new = np.array_split(rng.permutation(table.to_numpy(float)), 2)
    detector, rows = VCAOutlierDetector().fit(train), []
    new = new[~detector.broken_equations(new).any(axis=1)][:500]
    laws = [law for law in detector.laws_ if law.verdict != "approximate"]
    for column, name in enumerate(table.columns):
        own = [law for law in laws if f"x{column + 1}" in law.columns]
        if len(own) >= 2:
            noises = np.sort([noise_along(law, column, train, new) for law in own], axis=0)
            rows.append([name, len(own)])
            for noise in noises[:2]:
                wrong = new.copy()
                wrong[:, column] += 10 * noise * rng.choice([-1, 1], len(new))
                blamed = detector.blame(wrong)
                right, other = np.mean(blamed == column), np.mean(~np.isin(blamed, [column, -1]))
                rows[-1].append(f"{right:.0%} ({other:.0%})")
    print_table(["column", "laws", "tightest law's noise", "second law's"], rows)


def noise_along(law, column, train, new):
    """The law's RMS on `train`, as a change in this column at each of the `new` rows."""
    import sympy

    symbols = sympy.symbols(f"x1:{train.shape[1] + 1}")
    value = sympy.lambdify(symbols, law.expression)
    slope = sympy.lambdify(symbols, law.expression.diff(symbols[column]))
    return np.std(value(*train.T)) / np.abs(slope(*new.T) + np.zeros(len(new)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["adbench", "alarms", "one_class", "speed", "blame"]:
        print(f"\n## {name}\n")
        globals()[name]()
