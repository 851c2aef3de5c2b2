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
        start_up = seconds(partial(discover, write(path, flat(3), 10)), 3)
        for name, shape in SHAPES.items():
            write(path, shape, n_rows)
            reading = seconds(partial(pd.read_csv, path), 3)
            total = seconds(partial(discover, path), 3)
            ratio = (total - start_up) / reading
            rows.append([name, f"{reading:.2f}", f"{total:.2f}", f"{ratio:.1f}"])
    print(f"Start-up, measured on 10 rows: {start_up:.2f} s\n")
    print_table(["points", "pandas, s", "discover, s", "ratio after start-up (target 5)"], rows)
