"""`vanishing discover` on a large CSV file, beside the time that pandas takes to read it.

Run: python benchmarks/discover_speed.py [--rows N]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table, seconds
from shapes import TUNING, flat, sphere

SHAPES = {"sphere": sphere(5, 5, 5), "torus": TUNING["torus", (4,)], "cloud": flat(3)}


def discover(path):
    command = [sys.executable, "-m", "vanishing", "discover", str(path)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def write(path, shape, n_rows):
    rng = np.random.default_rng(0)
    X = shape(rng, n_rows) + rng.normal(0, 0.02, (n_rows, 3))
    pd.DataFrame(X, columns=["x", "y", "z"]).to_csv(path, index=False)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows, rows = parser.parse_args().rows, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "points.csv"
        small = write(Path(folder) / "small.csv", flat(3), 10)
        for name, shape in SHAPES.items():
            write(path, shape, n_rows)
            works = [partial(pd.read_csv, path), partial(discover, small), partial(discover, path)]
            times = np.min([[seconds(each) for each in works] for _ in range(9)], axis=0)
            reading, start_up, total = times
            ratio = (total - start_up) / reading
            rows.append([name, *(f"{each:.2f}" for each in times), f"{ratio:.1f}"])
    header = ["points", "pandas, s", "10 rows, s", "discover, s", "ratio after start-up (target 5)"]
    print_table(header, rows)
