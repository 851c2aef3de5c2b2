"""VCA, AVI and OAVI features under one linear head: error, size and fit time."""

import argparse
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import load, print_table, split
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from vanishing import AVI, OAVI, VCA, VCAFeatures

MAX_DEGREES = {"banknote": 4, "htru2": 3, "pendigits": 2}
METHODS = (VCA, AVI, OAVI)
#: In standard deviations of a column.
TOLERANCES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def measure(method, X, y, X_test, y_test):
    """Error in percent, features, their multiply-adds per row, and CPU seconds to find them."""
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No polynomial vanishes")
        features = VCAFeatures(method).fit(X, y)
    elapsed = time.process_time() - start
    if len(features.degrees_) == 0:
        return 100.0, 0, 0, elapsed
    head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    head.fit(features.transform(X), y)
    error = 100 * (1 - head.score(features.transform(X_test), y_test))
    ops = sum(ideal.circuit.n_ops for ideal in features._model.ideals)
    return error, len(features.degrees_), ops, elapsed


def tuned(method, max_degree, X, y, seed):
    """Choose the tolerance on a fifth of the training rows, and then fit them all."""
    X_train, y_train, X_test, y_test = split(X, y, seed)
    inner = split(X_train, y_train, seed)
    best = min(TOLERANCES, key=lambda tol: measure(method(tol, max_degree), *inner)[:2])
    return *measure(method(best, max_degree), X_train, y_train, X_test, y_test), best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the picture")
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    figure, panels = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
    table = []
    for panel, (name, max_degree) in zip(panels, MAX_DEGREES.items(), strict=True):
        X, y = load(name)
        for method, marker in zip(METHODS, "o^x", strict=True):
            runs = np.array([tuned(method, max_degree, X, y, seed) for seed in range(args.splits)])
            error, size, ops, elapsed, _ = runs.mean(axis=0)
            figures = [f"{error:.2f}", f"{size:,.0f}", f"{ops:,.0f}", f"{elapsed:.2f}"]
            table.append([name, method.__name__, f"{np.median(runs[:, 4]):g}", *figures])
            panel.semilogx(runs[:, 2], runs[:, 0], marker, label=method.__name__, alpha=0.7)
        panel.set(title=name, xlabel="multiply-adds per row", ylabel="test error (%)")
        panel.tick_params(which="minor", labelbottom=False)
    panels[0].legend()
    header = ["set", "method", "median `tol`", "error (%)", "features", "multiply-adds", "fit (s)"]
    print_table(header, table)
    args.folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.folder / "monomial-features.png", dpi=80)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
