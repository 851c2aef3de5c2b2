"""VCAClassifier on tables from the field: new people, new days, noise, decades and a wild cell.

    python benchmarks/field_data.py [watch] [occupancy] [phoneme] [scales]

It reads watch.npz, occupancy.csv.gz and phoneme.csv.gz from $VANISHING_SHARED/data.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table, split
from defaults import tuned_svc
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vanishing import VCAClassifier

FOLDER = Path(os.environ.get("VANISHING_SHARED", "."), "data")
HEADER = ["table", "fit", "operations", "error %", "doubt %", "log loss", "unknown %"]


def measured(model, X, y):
    """The figures of `HEADER`. The doubt is 1 less the mean probability of the chosen class."""
    figures = np.full(5, np.nan)
    figures[:2] = getattr(model, "n_ops_", np.nan), 100 * (1 - model.score(X, y))
    if hasattr(model, "predict_proba"):
        found = model.predict_proba(X)
        figures[2:4] = 100 * (1 - found.max(axis=1).mean()), log_loss(y, found)
    if getattr(model, "unknown", None):
        figures[4] = 100 * model.is_unknown(X).mean()
    return figures


def watch():
    with np.load(FOLDER / "watch.npz") as data:
        X, y, person = data["X"], data["y"], data["groups"]

    def of_people(people, has_groups, **settings):
        new = np.isin(person, people)
        model = VCAClassifier(max_bytes=1000, precision="int8", random_state=0, **settings)
        model.fit(X[~new], y[~new], groups=person[~new] if has_groups else None)
        return measured(model, X[new], y[new])

    yield "`unknown=0.05`", [of_people([4, 5, 6, 7], False, unknown=0.05)]
    yield "`unknown=0.05`, `groups`", [of_people([4, 5, 6, 7], True, unknown=0.05)]
    yield "`groups`", [of_people([4, 5, 6, 7], True)]
    others = [1, 2, 3, 10], [7, 8, 9, 10], [1, 3, 5, 8], [2, 4, 6, 9]
    for people in others:
        yield f"`groups`, people {str(people)[1:-1]}", [of_people(people, True)]


def occupancy():
    table = pd.read_csv(FOLDER / "occupancy.csv.gz")
    y, day = table.pop("Occupancy"), table.pop("date").str[:10]
    new = table.pop("part") != "datatraining"
    known = table[~new], y[~new]
    for name, model in [
        ("defaults", VCAClassifier(random_state=0).fit(*known)),
        ("`groups`", VCAClassifier(random_state=0).fit(*known, groups=day[~new])),
        ("logistic regression", make_pipeline(StandardScaler(), LogisticRegression()).fit(*known)),
    ]:
        yield name, [measured(model, table[new], y[new])]


def phoneme():
    table = pd.read_csv(FOLDER / "phoneme.csv.gz")
    y = table.pop("oral").to_numpy()
    splits = [split(table.to_numpy(), y, seed) for seed in range(3)]
    for name, fit in [("defaults", VCAClassifier(random_state=0).fit), ("tuned `SVC`", tuned_svc)]:
        yield name, [measured(fit(*each[:2]), *each[2:]) for each in splits]


def scales():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    shares = 0.5 * (np.arange(10) % 3 == y[:, None]) + 0.15 * rng.normal(size=(3000, 10))
    X = 10 ** rng.uniform(0, 5, (3000, 1)) * np.exp(shares)
    for precision in ("float", "int8"):
        model = VCAClassifier(precision=precision, random_state=0).fit(X[:1000], y[:1000])
        yield f"five decades, {precision}", [measured(model, X[1000:], y[1000:])]
    X = rng.normal(50, 8, (5, 2050, 2))
    y = X[..., 0] > X[..., 1]
    for name, cell in [("50 rows", X[:, 0, 0].copy()), ("50 rows, one cell 999999", 999999)]:
        X[:, 0, 0], model = cell, VCAClassifier(random_state=0)
        pairs = zip(X, y, strict=True)
        yield name, [measured(model.fit(a[:50], b[:50]), a[50:], b[50:]) for a, b in pairs]


if __name__ == "__main__":
    parts, rows = {each.__name__: each for each in (watch, occupancy, phoneme, scales)}, []
    for part in sys.argv[1:] or parts:
        for name, runs in parts[part]():
            means = zip(np.mean(runs, axis=0), [",.0f", ".1f", ".1f", ".2f", ".1f"], strict=True)
            rows.append([part, name, *("" if np.isnan(x) else format(x, to) for x, to in means)])
    print_table(HEADER, rows)
