"""One-class AUC: fit on one class's training rows, and tell its test rows from all the others.

Run: python benchmarks/outliers.py
"""

import numpy as np
from common import load, print_table, split
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from vanishing import VCAOutlierDetector

TARGETS = {"pendigits": 0.997, "letter": 0.99}
DETECTORS = [
    VCAOutlierDetector(),
    LocalOutlierFactor(novelty=True),
    IsolationForest(random_state=0),
    OneClassSVM(),
]


def mean_auc(detector, X_train, y_train, X_test, y_test):
    areas = [
        roc_auc_score(y_test == each, detector.fit(X_train[y_train == each]).score_samples(X_test))
        for each in np.unique(y_train)
    ]
    return np.mean(areas)


if __name__ == "__main__":
    rows = []
    for name, target in TARGETS.items():
        parts = split(*load(name), seed=0)
        rows.append([name, target, *(f"{mean_auc(each, *parts):.4f}" for each in DETECTORS)])
    print_table(["set", "target", *(type(each).__name__ for each in DETECTORS)], rows)
