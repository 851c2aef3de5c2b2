"""The time that VCAClassifier takes to predict, beside a tuned SVM of about the same error.

    python benchmarks/speed.py [letter] [usps] [mnist]

The models are those of table1.py's first split. They are fitted where they are missing.
"""

import os
import sys
from functools import partial

import numpy as np
import table1
from c_latency import c_latency
from common import load, print_table, seconds, split
from threadpoolctl import threadpool_info

from vanishing._export.onnx import onnx_bytes

#: The `mean_ops` of the model that meets the SVM.
MEAN_OPS = {"letter": 2600, "usps": 1100, "mnist": 2600}
#: The `max_ops` at which int8 meets float.
_INT8_OPS = 2600
_BATCH_ROWS = 60_000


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


def onnx_runner(vca):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(each["num_threads"] for each in threadpool_info())
    session = onnxruntime.InferenceSession(onnx_bytes(vca._model, vca._names), options)
    return lambda X: session.run([session.get_outputs()[0].name], {"X": X})


def in_turns(works, repeats):
    """The least time of each, from calls that alternate, so that all meet the same machine."""
    return np.min([[seconds(work) for work in works] for _ in range(repeats)], axis=0)


def against_svm(name):
    vca = table1.kept(name, 0, mean_ops=MEAN_OPS[name])
    (scaler, svc), (X, y) = table1.svm(name, 0).model, split(*load(name), 0)[2:]
    # The SVM's rows are already scaled, and it is given fewer, being slow.
    few, matrix_svc = np.float32(scaler.transform(X[:3000])), MatrixSVC(svc)
    assert np.mean(matrix_svc.predict(few[:500]) == svc.predict(few[:500])) > 0.995
    errors = 1 - vca.score(X, y), np.mean(matrix_svc.predict(np.float32(scaler.transform(X))) != y)
    batch = np.resize(np.float32(X), (_BATCH_ROWS, X.shape[1]))
    narrow = batch.astype(np.uint8) if X.dtype == np.uint8 else None
    row = seconds(lambda: vca.predict(batch), 100) / len(batch)
    byte_row = None if narrow is None else seconds(lambda: vca.predict(narrow), 100) / len(batch)
    matrix_row = seconds(lambda: matrix_svc.predict(few), 10) / len(few)
    svc_row, by_onnx = seconds(lambda: svc.predict(few[:500]), 2) / 500, onnx_runner(vca)
    onnx_row = seconds(lambda: by_onnx(batch), 10) / len(batch)
    return {
        "`mean_ops_`": f"{vca.mean_ops_:,.0f}",
        "test error, and the SVM's": ", ".join(f"{each:.2%}" for each in errors),
        "batch prediction, per row": f"{1e9 * row:.0f} ns",
        "times as fast as the SVM by float32 products": f"{matrix_row / row:,.0f}",
        "the same from `uint8` rows": f"{matrix_row / byte_row:,.0f}" if byte_row else "",
        "times as fast as `SVC.predict`": f"{svc_row / row:,.0f}",
        "times as fast as onnxruntime on our export": f"{onnx_row / row:.1f}",
        "one row in Python": f"{1e6 * seconds(lambda: vca.predict(batch[:1]), 20_000):.1f} µs",
        "one row in C, on average": f"{1e6 * c_latency(vca, batch):.1f} µs",
    }


def int8_against_float(name):
    models = [table1.kept(name, 0, max_ops=_INT8_OPS, precision=each) for each in ("int8", "float")]
    X = split(*load(name), 0)[2]
    batch, ratios = np.resize(np.float32(X), (_BATCH_ROWS, X.shape[1])), {}
    for label, rows, repeats in [("a batch", batch, 100), ("one row", batch[:1], 20_000)]:
        int8, real = in_turns([partial(model.predict, rows) for model in models], repeats)
        ratios[f"int8's time over float's, for {label}"] = f"{int8 / real:.2f}"
    return ratios


if __name__ == "__main__":
    names = sys.argv[1:] or ["letter", "usps", "mnist"]
    figures = [against_svm(name) | int8_against_float(name) for name in names]
    print_table(["", *names], [[key, *(each[key] for each in figures)] for key in figures[0]])
