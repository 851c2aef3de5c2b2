"""How often the default settings find exactly the right equations, and nothing in mere clouds.

Run: python benchmarks/discovery.py [--runs N]
"""

import argparse
import os
import warnings
from itertools import product
from pathlib import Path

import laws
import ledgers
import numpy as np
import sympy
from common import print_table
from shapes import CLOUDS, HELD_OUT, TUNING, measured, moved

from vanishing import VCA

NOISES = (0.001, 0.005, 0.01, 0.02, 0.05)
CLOUD_COLUMNS = (2, 3, 4, 6, 9)
TABLE_ROWS = (2000, 500, 1000, 300)
LAW_NOISES, LAW_ROWS = (0.002, 0.01, 0.03), (300, 1500)
SEED = 1


def varieties(title, shapes, runs):
    right = np.zeros((len(shapes), len(NOISES)), int)
    for i, ((_, degrees), shape) in enumerate(shapes.items()):
        for j, run in np.ndindex(len(NOISES), runs):
            X = measured(shape, NOISES[j], np.random.default_rng([SEED, i, j, run]))
            right[i, j] += tuple(VCA().fit(X).degrees_) == degrees
    rows = [[name, *counts] for (name, _), counts in zip(shapes, right, strict=True)]
    print_table([f"{title}: right of {runs}", *(f"{each:.1%}" for each in NOISES)], rows)
    low, high = right[:, :-1].mean() / runs, right[:, -1].mean() / runs
    print(f"\nUp to 2%: {low:.1%} (target 95%). At 5%: {high:.1%} (target 60%).\n")


def tables(title, makers):
    rows = []
    for make, degrees in makers.items():
        right = 0
        for seed, n_rows in enumerate(TABLE_ROWS):
            X = np.column_stack(make(np.random.default_rng(seed), n_rows))
            right += tuple(VCA().fit(X).degrees_) == degrees
        rows.append([make.__name__, right])
    print_table([title, f"right, of {len(TABLE_ROWS)}"], rows)
    print(f"\nRight: {sum(row[1] for row in rows)} of {len(rows) * len(TABLE_ROWS)}.\n")


def formulas(title, cases):
    right = np.zeros((len(cases), len(laws.NOISE_KINDS)), int)
    for (i, law), (j, kind) in product(enumerate(cases), enumerate(laws.NOISE_KINDS)):
        for noise, (seed, n_rows) in product(LAW_NOISES, enumerate(LAW_ROWS)):
            found = VCA().fit(law.measured(kind, noise, n_rows, np.random.default_rng(seed)))
            right[i, j] += law.has_the_terms_of(found.equations())
    each = len(LAW_NOISES) * len(LAW_ROWS)
    rows = [[law.formula, *counts] for law, counts in zip(cases, right, strict=True)]
    rows.append([f"all, of {each * len(cases)}", *right.sum(axis=0)])
    print_table([f"{title}: right of {each}", *laws.NOISE_KINDS], rows)
    print()


def clouds(runs):
    rows = []
    for i, (name, cloud) in enumerate(CLOUDS.items()):
        found = 0
        for j, run in np.ndindex(len(CLOUD_COLUMNS), runs):
            rng = np.random.default_rng([SEED, i, j, run])
            X = cloud(rng, (rng.integers(300, 1001), CLOUD_COLUMNS[j]))
            X = moved(X, rng) if run % 2 else X * 10 ** rng.uniform(-3, 3, X.shape[1])
            found += len(VCA().fit(X).degrees_) > 0
        rows.append([name, found])
    each = runs * len(CLOUD_COLUMNS)
    print_table(["cloud", f"with an equation, of {each}"], rows)
    print(f"\nFalse finds: {sum(row[1] for row in rows) / each / len(rows):.1%} (target 3%).\n")


def measurements(folder):
    for name, columns in [
        ("mag_out.txt", [0, 1, 2]),
        ("real_pend_circle_1.txt", [2, 3]),
        ("real_pend_h_1.txt", [2, 3]),
    ]:
        X = np.loadtxt(folder / name, comments="%")[:, columns]
        vca = VCA().fit(X)
        print(f"{name}: {vca.equations() or 'no equation'}")
        for equation in vca.equations():
            symbols = sorted(equation.free_symbols, key=str)
            centre = sympy.solve([equation.diff(each) for each in symbols], symbols)
            rms = np.sqrt(np.mean(vca.distance(X) ** 2))
            print(f"  centre {[round(float(centre[each]), 1) for each in symbols]}, RMS {rms:.3g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="for each shape and noise level")
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", UserWarning)
    varieties("tuning shapes", TUNING, runs)
    varieties("held-out shapes", HELD_OUT, runs)
    clouds(runs + runs % 2)
    tables("tuning tables", ledgers.TUNING)
    tables("held-out tables", ledgers.HELD_OUT)
    formulas("tuning laws", laws.TUNING)
    formulas("held-out laws", laws.HELD_OUT)
    if shared := os.environ.get("VANISHING_SHARED"):
        measurements(Path(shared) / "files")
