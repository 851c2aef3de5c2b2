"""Other regressors: networks of so many operations, tuned boosting, and trees in so much flash."""

import ctypes
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from emulator import Firmware
from lightgbm import LGBMRegressor, early_stopping
from sklearn.model_selection import KFold

from vanishing._fitting.regressor.learners import steps_for
from vanishing._fitting.regressor.marquardt import least_squares
from vanishing._fitting.training.layers import Dense

#: The operations of one activation.
COSTS = {"ReLU": 1, "tanh": 10}
_QUIET = {"n_jobs": 1, "verbose": -1, "random_state": 0}


@dataclass
class Layer(Dense):
    def forward(self, inputs):
        values = self.weights @ inputs + self.bias[:, None]
        return values, np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)

    def backward(self, values, slopes):
        slopes *= 1 - np.tanh(values) ** 2 if self.activation == "tanh" else values > 0


def network(X, y, activation, max_ops, depths):
    """The predictor and the depth that a held-out fifth prefers. It has our trainer and our steps.

    Its scales are folded into its weights, so they cost nothing, and it is not clipped.
    """
    Z, targets = ((X - X.mean(axis=0)) / X.std(axis=0)).T, ((y - y.mean()) / y.std())[None]
    n_train = 4 * len(y) // 5

    def outputs(layers, Z):
        for layer in layers:
            Z = layer.forward(Z)[1]
        return Z

    def error(layers, part=slice(n_train, None)):
        return np.linalg.norm(outputs(layers, Z[:, part]) - targets[:, part])

    def trained(layers, n_rows, share=1):
        n_weights = sum(each.weights.size + len(each.bias) for each in layers)
        n_steps = share * steps_for(n_weights, n_rows, 1, 1)
        return least_squares(
            layers, Z[:, :n_rows], targets[:, :n_rows], np.ones(n_rows), int(n_steps)
        )

    best = min(
        (trained(_widest(len(Z), each, activation, max_ops), n_train) for each in depths), key=error
    )
    best = min(best, trained(best, len(y), 1 / 4), key=lambda layers: error(layers, slice(None)))

    def predict(new):
        return y.mean() + y.std() * outputs(best, ((new - X.mean(axis=0)) / X.std(axis=0)).T)[0]

    return predict, len(best) - 1


def _widest(n_columns, depth, activation, max_ops):
    def widths(n_units):
        return [n_columns, *(len(range(layer, n_units, depth)) for layer in range(depth)), 1]

    def ops(n_units):
        return sum(a * b for a, b in pairwise(widths(n_units))) + COSTS[activation] * n_units

    *hidden, (last, _) = pairwise(widths(max(n for n in range(depth, 500) if ops(n) <= max_ops)))
    random = np.random.default_rng(0)
    gain = {"ReLU": 1.0, "tanh": 0.7}[activation]
    layers = [
        Layer(random.normal(0, gain / a**0.5, (b, a)), random.normal(0, 0.3, b), activation)
        for a, b in hidden
    ]
    return [*layers, Dense(random.normal(0, 0.1 / last**0.5, (1, last)), np.zeros(1))]


def _folds(y):
    """As ours: fifths, until 1,000 rows have been held out."""
    return list(KFold(5, shuffle=True, random_state=0).split(y))[: -(-5000 // len(y))]


def boosting(X, y):
    """LightGBM of any size. Held-out rows choose among twelve settings, and the rounds."""

    def trial(leaves, least, share):
        settings = {"num_leaves": leaves, "min_child_samples": least, "colsample_bytree": share}
        model = LGBMRegressor(n_estimators=3000, learning_rate=0.05, **settings, **_QUIET)
        errors, rounds = [], []
        for train, held in _folds(y):
            stopping = [early_stopping(60, verbose=False)]
            model.fit(
                X.iloc[train], y[train], eval_X=X.iloc[held], eval_y=y[held], callbacks=stopping
            )
            errors.append(model.best_score_["valid_0"]["l2"])
            rounds.append(model.best_iteration_)
        return np.mean(errors), model.set_params(n_estimators=int(1.1 * np.mean(rounds)))

    trials = (trial(*each) for each in product((4, 16, 63), (5, 20), (0.4, 1.0)))
    return min(trials, key=lambda each: each[0])[1].fit(X, y).predict


def small_trees(X, y, flash):
    """LightGBM as integer C within `flash` on a Cortex-M0. Gives the predictor and its flash.

    Each cell comes as a byte, at no cost: its rank among the training values or, for a category,
    the rank of its mean target. A test takes three bytes, a leaf one, and a tree two more.
    """
    means = {
        name: X.assign(y=y).groupby(name, observed=True).y.mean()
        for name in X.select_dtypes("category")
    }

    def numbers(X):
        return X.assign(
            **{name: X[name].map(means[name]).astype(float) for name in means}
        ).to_numpy(float)

    edges = [np.unique(np.nanquantile(each, np.linspace(0, 1, 254))) for each in numbers(X).T]

    def as_bytes(X):
        ranks = [np.searchsorted(*pair) for pair in zip(edges, numbers(X).T, strict=True)]
        return np.column_stack(ranks).astype(np.uint8)

    B, unit = as_bytes(X), y.std() / 2**12
    room = flash - Firmware(_written([{"leaf_value": 0}] * 2, unit), "run").flash

    def fitted(B, y, n_leaves, rate, least):
        """As many trees as fit, and each smaller number of them."""
        model = LGBMRegressor(num_leaves=n_leaves, learning_rate=rate, min_child_samples=least)
        return model.set_params(n_estimators=max(room // (4 * n_leaves - 1), 1), **_QUIET).fit(B, y)

    def trial(settings):
        curves = []
        for train, held in _folds(y):
            model = fitted(B[train], y[train], *settings)
            rounds = np.unique(np.geomspace(1, model.n_estimators, 20).round().astype(int))
            curves.append(
                [np.mean((model.predict(B[held], num_iteration=n) - y[held]) ** 2) for n in rounds]
            )
        errors = np.mean(curves, axis=0)
        return errors.min(), rounds[errors.argmin()], settings

    _, n_rounds, settings = min(map(trial, product((2, 4, 8, 16, 32), (0.1, 0.25, 0.5), (5, 20))))
    trees = [
        each["tree_structure"]
        for each in fitted(B, y, *settings).booster_.dump_model()["tree_info"]
    ]
    sources = (_written(trees[:end], unit) for end in range(n_rounds, 0, -1))
    source = next(each for each in sources if Firmware(each, "run").flash <= flash)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(source)
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "model.c"], cwd=folder, check=True)
        run = ctypes.CDLL(str(Path(folder, "a.out"))).run
    return lambda new: unit * np.array([run(row.ctypes) for row in as_bytes(new)]), Firmware(
        source, "run"
    ).flash


def _written(trees, unit):
    """Each tree is its length, a shift, and its nodes. A leaf has seven bits before the shift."""

    def leaves(node):
        if "leaf_value" in node:
            return [node["leaf_value"] / unit]
        return leaves(node["left_child"]) + leaves(node["right_child"])

    def coded(node, low, step):
        if "leaf_value" in node:
            return [128 + round((node["leaf_value"] / unit - low) / step)]
        left, right = (coded(node[side], low, step) for side in ("left_child", "right_child"))
        return [node["split_feature"], int(node["threshold"]), len(left), *left, *right]

    table, bias = [], 0
    for tree in trees:
        low, shift = min(leaves(tree)), int(np.ceil(np.log2(max(np.ptp(leaves(tree)) / 127, 1))))
        nodes = coded(tree, low, 2**shift)
        table, bias = [*table, len(nodes), shift, *nodes], bias + low
    return _TREES % {"table": ", ".join(map(str, table)), "bias": round(bias)}


_TREES = """
#include <stdint.h>

int run(const uint8_t *x)
{
    static const uint8_t table[] = {%(table)s, 0};
    int sum = %(bias)d;

    for (const uint8_t *tree = table; *tree; tree += *tree + 2) {
        const uint8_t *node = tree + 2;

        while (*node < 128)
            node += x[node[0]] <= node[1] ? 3 : 3 + node[2];
        sum += (*node - 128) << tree[1];
    }
    return sum;
}
"""
