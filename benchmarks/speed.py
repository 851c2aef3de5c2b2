"""The time that VCAClassifier takes to predict, at the smallest budget that matches a tuned SVM.

    python benchmarks/speed.py [letter] [usps] [mnist]

The errors and the SVM come from table1.py, which is run first where they are missing.
"""

import os
import sys

import numpy as np
import table1
from c_latency import c_latency
from common import load, print_table, seconds, split
from threadpoolctl import threadpool_info

from vanishing import VCAClassifier, save
from vanishing import load as load_model
from vanishing._export.onnx import onnx_bytes

_ONE_ROW_OPS = 40_000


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


def fitted(name, budget):
    """On split 0. It is kept beside table1.py's results."""
    if not (path := table1.RESULTS / f"{name}-{budget}.model").exists():
        save(VCAClassifier(budget, random_state=0).fit(*split(*load(name), 0)[:2]), path)
    return load_model(path)


def matching_budget(name):
    """The smallest budget whose error is at most the SVM's, and both errors."""
    means = table1.summary(table1.results([name], ["refined", "rbf"]))
    (svm_error,) = means["common"][means["method"] == "rbf"]
    matches = means[means["budget"].str.isdigit() & (means["common"] <= svm_error)]
    best = matches.loc[matches["ops"].idxmin()]
    return int(best["budget"]), best["common"], svm_error


def onnx_runner(vca):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(each["num_threads"] for each in threadpool_info())
    session = onnxruntime.InferenceSession(onnx_bytes(vca._model, vca._names), options)
    return lambda X: session.run([session.get_outputs()[0].name], {"X": X})


def measure(name):
    budget, error, svm_error = matching_budget(name)
    vca, large = fitted(name, budget), fitted(name, _ONE_ROW_OPS)
    (scaler, svc), X = table1.svm(name, 0).model, split(*load(name), 0)[2]

    # Both get float32 rows. The SVM's are already scaled, and it is given fewer, being slow.
    batch = np.resize(np.float32(X), (60_000, X.shape[1]))
    few, matrix_svc = np.float32(scaler.transform(X[:3000])), MatrixSVC(svc)
    assert np.mean(matrix_svc.predict(few[:500]) == svc.predict(few[:500])) > 0.995
    row = seconds(lambda: vca.predict(batch), 40) / len(batch)
    # Side by side, and each for about half a second.
    one_row = seconds(lambda: large.predict(batch[:1]), 50_000)
    in_c = c_latency(large, batch[:1000])
    svc_row = seconds(lambda: svc.predict(few[:1000]), 2) / 1000
    matrix_row = seconds(lambda: matrix_svc.predict(few), 10) / len(few)
    rate, by_onnx = sgemm_rate(), onnx_runner(vca)
    onnx_row = seconds(lambda: by_onnx(batch), 10) / len(batch)
    return {
        "multiply-adds": f"{vca.n_ops_:,}",
        "test error, and the SVM's": f"{error:.2f}%, {svm_error:.2f}%",
        "batch prediction, per row": f"{1e9 * row:.0f} ns",
        "times as fast as `SVC.predict`": f"{svc_row / row:,.0f}",
        "times as fast as the SVM by float32 products": f"{matrix_row / row:.0f}",
        "times as fast as onnxruntime on our export": f"{onnx_row / row:.1f}",
        "share of the SGEMM rate": f"{vca.n_ops_ / row / rate:.0%}",
        f"one row at a budget of {_ONE_ROW_OPS:,}, in Python": f"{1e6 * one_row:.1f} µs",
        "the same in C": f"{1e6 * in_c:.1f} µs",
    }


if __name__ == "__main__":
    names = sys.argv[1:] or ["letter", "usps", "mnist"]
    figures = [measure(name) for name in names]
    print_table(["", *names], [[key, *(each[key] for each in figures)] for key in figures[0]])
