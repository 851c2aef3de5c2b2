"""The time that discovery takes, each as a ratio to other work timed in the same run.

Run: python benchmarks/discover_speed.py [large] [small] [wide] [idle] [--rows N] [--repeats N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table, seconds
from shapes import TUNING, flat, sphere
from sklearn.ensemble import HistGradientBoostingRegressor

from vanishing import VCA

SHAPES = {"sphere": sphere(5, 5, 5), "torus": TUNING["torus", (4,)], "cloud": flat(3)}


def large(folder, options):
    """The command on a large CSV file, beside the time that pandas takes to read it."""
    tiny, rows = write(folder / "tiny.csv", points(flat(3), 10)), []
    for name, shape in SHAPES.items():
        path = write(folder / "points.csv", points(shape, options.rows))
        works = [partial(pd.read_csv, path), *(command("discover", each) for each in (tiny, path))]
        reading, start_up, total = times = least(works, options.repeats)
        rows.append([name, *figures(times, (total - start_up) / reading)])
    header = [f"{options.rows:,} rows", "pandas, s", "10 rows, s", "discover, s"]
    print_table([*header, "ratio after start-up"], rows)


def small(folder, options):
    """A fit and its equations on 500 rows, beside boosted trees that predict each column."""
    rows = []
    for name, shape in SHAPES.items():
        table = points(shape, 500)
        times = least([partial(boost, table), partial(equations, table)], options.repeats)
        rows.append([name, *figures(times, times[1] / times[0])])
    print_table(["500 rows", "boosting, s", "fit and equations, s", "ratio"], rows)


def wide(folder, options):
    """A fit on company accounts, once, beside boosted trees that predict each column."""
    if not (shared := os.environ.get("VANISHING_SHARED")):
        print("Skipped wide, since VANISHING_SHARED is not set.")
        return
    table = pd.read_csv(Path(shared) / "tables" / "fundamentals.csv").select_dtypes("number")
    fit = seconds(partial(VCA().fit, table))
    boosting = seconds(partial(boost, table))
    row = ["{:,} x {}".format(*table.shape), *figures([boosting, fit], fit / boosting)]
    print_table(["fundamentals.csv", "boosting, s", "fit, s", "ratio"], [row])


def idle(folder, options):
    """Checking new rows against a sphere with 27 idle columns, beside the same without them."""
    n_rows, works, counts = max(options.rows // 10, 1), [], []
    for n_idle in (0, 27):
        training, new = (points(SHAPES["sphere"], n, n_idle) for n in (5000, n_rows))
        vca, model = VCA().fit(training), folder / f"{n_idle}.model"
        counts.append(len(vca.equations()))
        command("discover", write(folder / "training.csv", training), "-o", model)()
        files = (
            write(folder / f"new{n_idle}.csv", new),
            write(folder / f"few{n_idle}.csv", new[:10]),
        )
        works += [partial(vca.distance, new), *(command("predict", model, each) for each in files)]
    distance, total, start_up = least(works, options.repeats).reshape(2, 3).T
    times = {
        "`distance`": distance,
        "`predict`": total,
        "`predict` after start-up": total - start_up,
    }
    rows = [[name, *figures(each, each[1] / each[0])] for name, each in times.items()]
    header = [f"{n_rows:,} rows", "sphere alone, s", "with 27 idle columns, s", "ratio"]
    print_table(header, [*rows, ["equations found", *counts, ""]])


def points(shape, n_rows, n_idle=0):
    rng = np.random.default_rng(0)
    X = shape(rng, n_rows) + rng.normal(0, 0.02, (n_rows, 3))
    names = ["x", "y", "z", *(f"idle{i + 1}" for i in range(n_idle))]
    return pd.DataFrame(np.hstack([X, rng.normal(0, 3, (n_rows, n_idle))]), columns=names)


def write(path, table):
    table.to_csv(path, index=False)
    return path


def command(*arguments):
    words = [sys.executable, "-m", "vanishing", *map(str, arguments)]
    return partial(subprocess.run, words, check=True, capture_output=True)


def equations(table):
    return VCA().fit(table).equations()


def boost(table):
    for name in table:
        HistGradientBoostingRegressor(random_state=0).fit(table.drop(columns=name), table[name])


def least(works, repeats):
    """The least time of each. They take turns, so that a busy spell slows them all."""
    return np.min([[seconds(each) for each in works] for _ in range(repeats)], axis=0)


def figures(times, ratio):
    return [*(f"{each:.3g}" for each in times), f"{ratio:.3g}"]


if __name__ == "__main__":
    sections = {each.__name__: each for each in (large, small, wide, idle)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--rows", type=int, default=1_000_000, help="for large; idle takes a tenth")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    if untable := [each for each in options.sections if each not in sections]:
        parser.error(f"no section is named {untable[0]}. Choose from {', '.join(sections)}.")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sections or sections:
            sections[name](Path(folder), options)
            print(flush=True)
