"""Data sets, splits and timing for all benchmarks."""

import gzip
import math
import os
import time
from pathlib import Path

import numpy as np

#: OpenML's id for each set, and how many of its first rows make up the official training part.
_OPENML = {
    "pendigits": (32, 7494),
    "letter": (6, 15000),
    "usps": (41082, 7291),
    "mnist": (554, 60000),
    "optdigits": (28, 3823),
    "banknote": (1462, None),
    "htru2": (45558, None),
}
_FASHION = Path("/usr/share/datasets/fashion-mnist")


def load(name):
    """The official training part of a set, or all of it where there is no split.

    It comes from ``$VANISHING_SHARED/data/NAME.npz`` if that variable is set, else from OpenML.
    Fashion-MNIST comes from Debian's package dataset-fashion-mnist.
    """
    if name == "fashion":
        images, labels = (
            gzip.decompress((_FASHION / f"train-{part}-ubyte.gz").read_bytes())
            for part in ("images-idx3", "labels-idx1")
        )
        X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
        return X, np.frombuffer(labels, np.uint8, offset=8)
    if folder := os.environ.get("VANISHING_SHARED"):
        with np.load(Path(folder) / "data" / f"{name}.npz") as data:
            part = "_train" if "X_train" in data else ""
            return data[f"X{part}"], data[f"y{part}"]
    from sklearn.datasets import fetch_openml

    data_id, n_rows = _OPENML[name]
    X, y = fetch_openml(data_id=data_id, return_X_y=True, as_frame=False)
    return X[:n_rows], np.unique(y[:n_rows], return_inverse=True)[1]


def load_test(name):
    """The official test part of a set that has one, from where `load` reads."""
    if folder := os.environ.get("VANISHING_SHARED"):
        with np.load(Path(folder) / "data" / f"{name}.npz") as data:
            return data["X_test"], data["y_test"]
    from sklearn.datasets import fetch_openml

    data_id, n_rows = _OPENML[name]
    X, y = fetch_openml(data_id=data_id, return_X_y=True, as_frame=False)
    return X[n_rows:], np.unique(y, return_inverse=True)[1][n_rows:]


def split(X, y, seed):
    """The paper's protocol: a seeded 80% trains and the rest tests."""
    order = np.random.default_rng(seed).permutation(len(X))
    train, test = np.split(order, [math.ceil(0.8 * len(X))])
    return X[train], y[train], X[test], y[test]


def seconds(work, repeats=1):
    """The least wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def calibration_error(y, probabilities, n_bins=15):
    """Expected calibration error: how far confidence is from accuracy, in equal-width bins."""
    confidence = probabilities.max(axis=1)
    gaps = confidence - (probabilities.argmax(axis=1) == y)
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(y))
