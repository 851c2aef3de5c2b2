"""VCARegressor against networks of equal operations, tuned boosting, and trees in equal flash.

    pip install lightgbm
    python benchmarks/regression.py functions
    python benchmarks/regression.py tables
    python benchmarks/regression.py flash

Errors are RMS on test rows, in percent of the target's standard deviation.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import regression_rivals as rivals
from common import print_table
from emulator import Firmware
from regression_sets import FUNCTIONS, TABLES, drawn, table
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from vanishing import VCARegressor, export

#: A lower error counts as this one, so that one easy function cannot decide a geometric mean.
FLOOR = 0.01
MAX_BYTES = 1000


def error(predict, X, y):
    return 100 * np.sqrt(np.mean((predict(X) - y) ** 2)) / y.std()


def ours(X, y, **settings):
    start = time.process_time()
    return VCARegressor(random_state=0, **settings).fit(X, y), time.process_time() - start


def on_function(function):
    """At 1,000 operations a rival tries the depth that was best at 300, and one more layer."""
    train, test = drawn(function, 5000, seed=1), drawn(function, 5000, seed=2)
    row, depths = {}, dict.fromkeys(rivals.COSTS, (1, 2, 3, 4))
    for ops in (300, 1000):
        model, row[f"CPU s, {ops}"] = ours(*train, max_ops=ops)
        row[f"ours, {ops}"] = max(error(model.predict, *test), FLOOR)
        for name in rivals.COSTS:
            predict, depth = rivals.network(*train, name, ops, depths[name])
            row[f"{name}, {ops}"], depths[name] = (
                max(error(predict, *test), FLOOR),
                (depth, depth + 1),
            )
    return row


def on_table(name):
    X, new, y, truth = train_test_split(*table(name), test_size=0.25, random_state=1)
    model, seconds = ours(X, y, max_ops=1000)
    mine, theirs = (error(each, new, truth) for each in (model.predict, rivals.boosting(X, y)))
    return {
        "ops": model.n_ops_,
        "CPU s": seconds,
        "ours": mine,
        "boosting": theirs,
        "ratio": mine / theirs,
    }


def in_flash(name):
    """The trees get the flash that our model takes with its code."""
    X, new, y, truth = train_test_split(*table(name), test_size=0.25, random_state=1)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        model, _ = ours(X, y, max_bytes=MAX_BYTES, precision="int8")
        export(model, path := Path(folder, "model.c"))
        flash = max(Firmware(path.read_text(), "vanishing_predict_int").flash, MAX_BYTES)
    mine, theirs = (
        error(each, new, truth) for each in (model.predict, rivals.small_trees(X, y, flash)[0])
    )
    return {"flash": flash, "ours": mine, "trees": theirs, "ratio": mine / theirs}


if __name__ == "__main__":
    parts = {"functions": on_function, "tables": on_table, "flash": in_flash}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="some of the sets, in place of all")
    given = parser.parse_args()
    sets = (
        {each.__name__: each for each in FUNCTIONS}
        if given.part == "functions"
        else {each: each for each in TABLES}
    )
    rows = {}
    for name in given.names or sets:
        rows[name] = parts[given.part](sets[name])
        print(name, {key: float(f"{value:.4g}") for key, value in rows[name].items()}, flush=True)
    rows["geometric mean"] = {key: gmean([row[key] for row in rows.values()]) for key in rows[name]}
    lines = [
        [name, *(f"{float(f'{value:.3g}'):,g}" for value in row.values())]
        for name, row in rows.items()
    ]
    print_table(["set", *rows[name]], lines)
