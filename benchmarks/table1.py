"""Table 1 of Livni et al. under a full operation count, beside other classifiers.

    python benchmarks/table1.py [--sets letter usps] [--methods refined rbf] [--plot PNG]

Each fit is stored in benchmarks/results/table1/ as it ends, so a run that is stopped goes on from
there, and several processes can share the work. Delete that folder after changing the code.
"""

import argparse
import json
import pickle
import time
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
from common import calibration_error, load, print_table, split
from sklearn.metrics import log_loss

import vanishing
from vanishing import VCAClassifier

RESULTS = Path(__file__).parent / "results" / "table1"
#: Each set's budgets, as `max_ops` or as that and `max_bytes`. The tight ones get the most splits.
TIGHT = {
    "pendigits": [800],
    "letter": [1100, (1100, 300_000), 6000],
    "usps": [2600],
    "mnist": [4000],
    "fashion": [4000],
}
#: Its values of `mean_ops`.
MEAN = {"letter": [2600], "usps": [1100, 2600], "mnist": [2600], "fashion": [4000]}
AMPLE = {
    "pendigits": [2800],
    "letter": [4000, 12_000],
    "usps": [12_000],
    "mnist": [8000, 30_000],
    "fashion": [30_000],
}
#: The paper's printed count and error.
PAPER = {
    "pendigits": (2800, 0.42),
    "letter": (1100, 4.8),
    "usps": (2600, 1.5),
    "mnist": (4000, 2.2),
}
NAMES = {
    "refined": "VCAClassifier",
    "exits": "with exits",
    "relu": "ReLU network, same training",
    "paper": "refine=False",
    "trees": "LightGBM",
    "rbf": "RBF SVC",
}


def n_common_splits(name):
    return 1 if name in ("mnist", "fashion") else 3


def runs(name, method):
    """Each budget and split to fit."""
    unrouted = [budget for budget in TIGHT[name] if isinstance(budget, int)]
    budgets = {
        "refined": [*TIGHT[name], *AMPLE[name], "auto"],
        "exits": MEAN.get(name, []),
        "relu": TIGHT[name],
        "paper": [*unrouted, "auto"] * (name in PAPER),
        "trees": [*unrouted, "auto"],
        "rbf": ["auto"],
    }
    for budget in budgets[method]:
        is_headline = method == "refined" and budget in TIGHT[name] and name in PAPER
        is_headline |= (name, method, budget) == ("usps", "exits", PAPER["usps"][0])
        many = 3 if name == "mnist" else 10
        yield from (
            (budget, seed) for seed in range(many if is_headline else n_common_splits(name))
        )


def svm(name, seed):
    """The tuned SVM. It is kept, since speed.py needs it too and it takes minutes to fit."""
    path = RESULTS / f"{name}-rbf-{seed}.pickle"
    if not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(rivals.tuned_svc(*split(*load(name), seed)[:2])))
    return pickle.loads(path.read_bytes())


def kept(name, seed, **settings):
    """A model of one split, which is kept for speed.py."""
    path = RESULTS / "-".join(map(str, [name, *chain(*settings.items()), f"{seed}.model"]))
    if not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        model = VCAClassifier(random_state=seed, **settings)
        vanishing.save(model.fit(*split(*load(name), seed)[:2]), path)
    return vanishing.load(path)


def fit(name, method, X, y, budget, seed):
    max_ops, max_bytes = budget if isinstance(budget, tuple) else (budget, None)
    if method == "rbf":
        return svm(name, seed)
    if method == "trees":
        return rivals.boosted_trees(X, y, None if budget == "auto" else max_ops)
    if method == "relu":
        from relu import relu_network

        return relu_network(X, y, max_ops, max_bytes, seed)
    if method == "exits":
        model = kept(name, seed, mean_ops=budget)
        return rivals.Fitted(model, model.mean_ops_, model.n_bytes_)
    model = VCAClassifier(max_ops, method == "refined", seed, max_bytes=max_bytes).fit(X, y)
    return rivals.Fitted(model, model.n_ops_, model.n_bytes_)


def measure(name, data, method, budget, seed):
    X, y, X_test, y_test = split(*data, seed)
    start = time.process_time()
    model, ops, n_bytes, seconds = fit(name, method, X, y, budget, seed)
    result = {"ops": ops, "n_bytes": n_bytes, "seconds": seconds or time.process_time() - start}
    result["error"] = 100 * float(np.mean(model.predict(X_test) != y_test))
    if hasattr(model, "predict_proba"):
        predicted = model.predict_proba(X_test)
        result["log_loss"] = float(log_loss(y_test, predicted))
        result["calibration"] = 100 * calibration_error(y_test, predicted)
    return result


def results(sets, methods):
    data, rows = cache(load), []
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in sets:
        for method in methods:
            for budget, seed in runs(name, method):
                label = "+".join(map(str, np.atleast_1d(budget)))
                path = RESULTS / f"{name}-{method}-{label}-{seed}.json"
                if not path.exists():
                    result = measure(name, data(name), method, budget, seed)
                    path.with_suffix(".part").write_text(json.dumps(result))
                    path.with_suffix(".part").replace(path)
                run = {"set": name, "method": method, "budget": label, "split": seed}
                rows.append(run | json.loads(path.read_text()))
    return pd.DataFrame(rows, columns=[*rows[0].keys() | {"log_loss", "calibration"}])


def summary(table):
    """A row for each set, method and budget. `common` is the error on the splits that all share."""
    is_common = table["split"] < table["set"].map(n_common_splits)
    means = ["ops", "n_bytes", "seconds", "error", "common", "log_loss", "calibration"]
    return (
        table.assign(common=table["error"].where(is_common))
        .groupby(["set", "method", "budget"], sort=False)
        .agg(splits=("split", "count"), spread=("error", "sem"), **{m: (m, "mean") for m in means})
        .reset_index()
    )


def report(means):
    def shown(value, digits):
        return "" if np.isnan(value) else f"{value:,.{digits}f}"

    header = ["method", "budget", "operations", "bytes", "splits", "error %", "± s.e."]
    for name, rows in means.groupby("set", sort=False):
        print(f"\n### {name}\n")
        print_table(
            [*header, "common splits %", "log loss", "ECE %", "fit, CPU s"],
            [
                [
                    *(NAMES[r.method], r.budget.replace("+", ", ") + " bytes" * ("+" in r.budget)),
                    *(shown(r.ops, 0), shown(r.n_bytes, 0), r.splits),
                    *(shown(r.error, 2), shown(r.spread, 2), shown(r.common, 2)),
                    *(shown(r.log_loss, 3), shown(r.calibration, 2), shown(r.seconds, 0)),
                ]
                for r in rows.itertuples()
            ],
        )


def plot(means, path):
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator, NullFormatter

    styles = {
        "refined": {"color": "C0", "marker": "o", "linewidth": 2.5, "zorder": 3},
        "exits": {"color": "C9", "marker": "D", "markersize": 5, "zorder": 5},
        "paper": {"color": "C2", "marker": "."},
        "relu": {"color": "C1", "marker": "x", "zorder": 4},
        "trees": {"color": "C4", "marker": "."},
        "rbf": {"color": "C3", "marker": "s", "linestyle": ""},
    }
    n_sets = means["set"].nunique()
    figure, axes = plt.subplots(
        1, n_sets, figsize=(2.8 * n_sets, 3.9), layout="constrained", squeeze=False
    )
    for ax, (name, rows) in zip(axes.flat, means.groupby("set", sort=False), strict=True):
        is_routed = rows["budget"].str.contains("+", regex=False)
        for point in rows[is_routed & (rows["method"] == "refined")].itertuples():
            ax.plot(point.ops, point.common, "C0o", fillstyle="none", label="routed")
        for method, curve in rows[~is_routed].sort_values("ops").groupby("method"):
            ax.plot(curve["ops"], curve["common"], label=NAMES[method], **styles[method])
        if name in PAPER:
            ax.plot(*PAPER[name], "k*", ms=9, label="the paper, by its count")
        ax.set(title=name, xscale="log", yscale="log", xlabel="multiply-adds per row")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(top=max(ax.get_ylim()[1], 1.6 * ax.get_ylim()[0]))
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.grid(alpha=0.25)
    axes[0, 0].set_ylabel("test error, %")
    shown = {line.get_label(): line for ax in axes.flat for line in ax.lines}
    figure.legend(shown.values(), shown.keys(), loc="outside lower center", ncols=len(shown))
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=TIGHT, default=list(TIGHT))
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--plot", type=Path, default=RESULTS / "error-against-operations.png")
    arguments = parser.parse_args()
    means = summary(results(arguments.sets, arguments.methods))
    report(means)
    plot(means, arguments.plot)
