"""Other ways to put a classifier into so many bytes of flash, each as C with a function `run`."""

import ctypes
import subprocess
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import relu
from common import split
from emulator import Firmware
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from vanishing._export.c import c_source
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.quantize import quantized, quantizer_for
from vanishing._model import fixed_point
from vanishing._model.classifier import Classifier
from vanishing._model.steps import Absolute

with np.errstate():  # On import it makes every underflow an error.
    import emlearn

INCLUDE = f"-I{emlearn.includedir}"
#: Settings are chosen on at most so many training rows.
_TRIAL_ROWS = 15_000


def flash_of(source):
    return Firmware(source, "run", flags=("-Os", "-w", INCLUDE)).flash


def rows_for(source, X):
    return np.ascontiguousarray(X, np.int16 if "run(const int16_t" in source else np.float32)


def on_this_machine(source, X):
    """The class that `run` gives each row."""
    X = rows_for(source, X)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(source)
        command = ["cc", "-O1", "-w", "-shared", "-fPIC", INCLUDE, "model.c", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        run = ctypes.CDLL(str(Path(folder, "a.out"))).run
        return np.array([run(row.ctypes) for row in X])


def int8_relu(X, y, max_bytes, seed):
    """The network of relu.py, through our own rounding, packing and C, with max(v, 0) for |v|."""
    with warnings.catch_warnings(), patch.object(relu, "Budget", partial(Budget, is_int8=True)):
        warnings.simplefilter(
            "ignore"
        )  # About a circuit with the wrong activations, not used here.
        student = relu.relu_network(X, y, np.inf, max_bytes, seed).model.student
    layers = [replace(each, activation=each.activation and "abs") for each in student.layers]
    circuit, apply = replace(student, layers=layers).circuit(), fixed_point.apply

    def rectify(step, tape, out):
        np.maximum(tape[step.inputs], 0, out=out)

    def apply_whole(step, tape, out):
        (rectify if isinstance(step, Absolute) else apply)(step, tape, out)

    with (
        patch.object(Absolute, "apply", rectify),
        patch.object(fixed_point, "apply", apply_whole),
    ):
        X = np.random.default_rng(seed).permutation(X).astype(float)
        quantizer = quantizer_for(X, student.lessons.embedding.scaling, np.arange(X.shape[1]))
        circuit, *integers = quantized(circuit, quantizer, X[:4000])
        owners = np.zeros(sum(s.size for s in circuit.steps if isinstance(s, Absolute)), int)
        model = Classifier(circuit, np.unique(y), owners, 1, *integers)
        source = c_source(model, [""] * X.shape[1]).replace("vanishing_predict(", "run(")
        return source.replace("return sum ^ sum >> 31;", "return sum & ~(sum >> 31);")


def boosted_trees(X, y, flash, seed):
    """LightGBM on columns of bytes. Held-out rows choose the size of its trees, and its rate.

    A test takes three bytes: one of 128 columns, a threshold, and the length of its left branch.
    A leaf takes one, with seven bits for its score.
    """
    n_classes = len(np.unique(y))
    ranking = RandomForestClassifier(20, random_state=seed).fit(X[:_TRIAL_ROWS], y[:_TRIAL_ROWS])
    columns = np.sort(np.argsort(-ranking.feature_importances_)[:128])

    def written(trees):
        def leaves(node):
            if "leaf_value" in node:
                return [node["leaf_value"]]
            return leaves(node["left_child"]) + leaves(node["right_child"])

        middles = np.array([(min(each) + max(each)) / 2 for each in map(leaves, trees)])
        scale = 63 / max(np.ptp(leaves(tree)) / 2 for tree in trees)

        def coded(node, middle):
            if "leaf_value" in node:
                return [192 + round(scale * (node["leaf_value"] - middle))]
            left, right = (coded(node[side], middle) for side in ("left_child", "right_child"))
            return [node["split_feature"], int(node["threshold"]), len(left), *left, *right]

        codes = [*map(coded, trees, middles)]
        tables = {
            "nodes": np.concatenate(codes),
            "lengths": [*map(len, codes)],
            "columns": columns,
            "biases": np.round(scale * middles.reshape(-1, n_classes).sum(axis=0)).astype(int),
        }
        texts = {name: ", ".join(map(str, table)) for name, table in tables.items()}
        return _BOOSTED % (texts | {"n_classes": n_classes, "n_trees": len(trees)})

    def fitted(X, y, n_leaves, rate):
        n_rounds = flash // (n_classes * (4 * n_leaves - 2))
        settings = {"min_child_samples": 5, "reg_lambda": 1, "n_jobs": 1, "verbose": -1}
        model = LGBMClassifier(num_leaves=n_leaves, n_estimators=n_rounds + 1, **settings)
        model.set_params(learning_rate=rate, random_state=seed).fit(X[:, columns], y)
        trees = [each["tree_structure"] for each in model.booster_.dump_model()["tree_info"]]
        sources = (written(trees[:end]) for end in range(len(trees), 0, -n_classes))
        return next((source for source in sources if flash_of(source) <= flash), None)

    A, a, B, b = split(X[:_TRIAL_ROWS], y[:_TRIAL_ROWS], seed)
    trials = {each: fitted(A, a, *each) for each in product((4, 7, 11, 16, 24, 36, 60), (0.4, 0.8))}
    scores = {key: np.mean(on_this_machine(each, B) == b) for key, each in trials.items() if each}
    return fitted(X, y, *max(scores, key=scores.get))


def forest(X, y, flash, seed):
    """emlearn's forest on int16 rows. Held-out rows choose how many trees, and their form."""

    def fitted(X, y, n_trees, method, n_leaves):
        share = 1.0 if n_trees == 1 else 0.3
        model = RandomForestClassifier(
            n_trees, max_features=share, max_leaf_nodes=n_leaves, random_state=seed
        )
        model.set_params(criterion="entropy", bootstrap=n_trees > 1).fit(X, y)
        for tree in model.estimators_:  # emlearn cuts 3.5 to 3, and then tests for "less than".
            tree.tree_.threshold[:] = np.floor(tree.tree_.threshold) + 1
        source = emlearn.convert(model, method=method, dtype="int16_t").save(name="forest")
        return (
            model,
            f"{source}\nint run(const int16_t *x) {{ return forest_predict(x, {X.shape[1]}); }}",
        )

    def filling(X, y, n_trees, method, n_leaves):
        """Within 8% of the flash, and not above it."""
        for attempt in range(20):
            model, source = fitted(X, y, n_trees, method, n_leaves)
            size = flash_of(source)
            if size <= flash and (size > 0.92 * flash or attempt > 1):
                break
            n_leaves = max(int(n_leaves * 0.98 * flash / size), 2)
        return model, source, n_leaves

    A, a, B, b = split(X[:_TRIAL_ROWS], y[:_TRIAL_ROWS], seed)
    methods = ["inline", "loadable"] if X.shape[1] <= 127 else ["inline"]  # emlearn's limit.
    trials = {
        (n_trees, method): filling(A, a, n_trees, method, flash // n_trees // 9)
        for n_trees in (1, 3, 7, 15)
        for method in methods
    }
    best = max(trials, key=lambda key: np.mean(on_this_machine(trials[key][1], B) == b))
    return filling(X, y, *best, trials[best][2])[1]


def network(X, y, flash, seed):
    """emlearn's float network. Held-out rows choose its depth and how many columns it reads."""
    n_classes = len(np.unique(y))
    ranking = RandomForestClassifier(20, random_state=seed).fit(X[:_TRIAL_ROWS], y[:_TRIAL_ROWS])
    order = np.argsort(-ranking.feature_importances_)

    def fitted(X, y, n_columns, depth, width, n_epochs):
        columns = np.sort(order[:n_columns])
        scaler = StandardScaler().fit(X[:, columns])
        model = MLPClassifier([width] * depth, alpha=1e-3, max_iter=n_epochs, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # It is stopped before it converges.
            model.set_params(learning_rate_init=0.003).fit(scaler.transform(X[:, columns]), y)
        model.coefs_[0] /= scaler.scale_[:, None]
        model.intercepts_[0] -= scaler.mean_ @ model.coefs_[0]
        source = emlearn.convert(model, method="loadable").save(name="net") + _GATHER % {
            "n": n_columns,
            "columns": ", ".join(map(str, columns)),
        }
        return source, lambda X, y: model.score(X[:, columns].astype(float), y)

    def n_bytes(n_columns, depth, width):
        sizes = np.array([n_columns, *[width] * depth, n_classes])
        return 4 * (sizes[:-1] + 1) @ sizes[1:] + 2 * n_columns

    A, a, B, b = split(X[:_TRIAL_ROWS], y[:_TRIAL_ROWS], seed)
    room = flash - flash_of(fitted(A, a, 4, 2, 4, 1)[0]) + n_bytes(4, 2, 4) - 16
    shapes = [
        (n_columns, depth, max(widths))
        for n_columns in sorted({min(X.shape[1], each) for each in (32, 64, 128)})
        for depth in (1, 2)
        if (widths := [w for w in range(2, 500) if n_bytes(n_columns, depth, w) <= room])
    ]
    if not shapes:
        return None
    best = max(shapes, key=lambda shape: fitted(A, a, *shape, 60)[1](B, b))
    return fitted(X, y, *best, 4_000_000 // len(X))[0]


_BOOSTED = """
#include <stdint.h>

int run(const int16_t *x)
{
    static const uint8_t nodes[] = {%(nodes)s}, lengths[] = {%(lengths)s};
    static const uint16_t columns[] = {%(columns)s};
    static const int16_t biases[] = {%(biases)s};
    const uint8_t *tree = nodes, *length = lengths;
    int scores[%(n_classes)d], best = 0;

    for (int k = 0; k < %(n_classes)d; k++)
        scores[k] = biases[k];
    while (length != lengths + %(n_trees)d)
        for (int k = 0; k < %(n_classes)d; k++, tree += *length++) {
            const uint8_t *node = tree;

            while (*node < 128)
                node += x[columns[node[0]]] <= node[1] ? 3 : 3 + node[2];
            scores[k] += *node;
        }
    for (int k = 1; k < %(n_classes)d; k++)
        if (scores[k] > scores[best])
            best = k;
    return best;
}
"""

_GATHER = """
int run(const float *x)
{
    static const uint16_t columns[] = {%(columns)s};
    float row[%(n)d];

    for (int i = 0; i < %(n)d; i++)
        row[i] = x[columns[i]];
    return net_predict(row, %(n)d);
}
"""
