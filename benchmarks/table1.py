"""Table 1 of Livni et al. under a full operation count, beside other classifiers.

    python benchmarks/table1.py [--sets letter usps] [--methods refined rbf] [--plot PNG]

Each fit is stored in benchmarks/results/table1/ as it ends, so a run that is stopped goes on from
there, and several processes can share the work. Delete that folder after changing the code.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
from common import calibration_error, load, print_table, split
from sklearn.metrics import log_loss

from vanishing import VCAClassifier
from vanishing._blocks import ArrayRows
from vanishing._estimators.classifier import training_examples
from vanishing._fitting.classifier.fit import fit_classifier

RESULTS = Path(__file__).parent / "results" / "table1"
#: The first budget of each set is the paper's printed count.
BUDGETS = {
    "pendigits": [2800, 800, 10_000],
    "letter": [1100, 12_000, 40_000],
    "usps": [2600, 12_000, 45_000],
    "mnist": [4000, 30_000, 100_000],
}
PAPER_ERRORS = {"pendigits": 0.42, "letter": 4.8, "usps": 1.5, "mnist": 2.2}
NAMES = {
    "refined": "VCAClassifier",
    "random": "the same from a random start",
    "paper": "refine=False",
    "mlp": "MLP",
    "nystroem": "Nystroem, linear head",
    "rbf": "RBF SVC",
    "poly": "polynomial SVC",
}


def runs(name, method):
    """Each budget and split to fit. The library's own figures get more splits than the others."""
    many, few = (3, 1) if name == "mnist" else (10, 3)
    if method in ("rbf", "poly"):
        return [("auto", seed) for seed in range(few)]
    n_splits = dict.fromkeys(BUDGETS[name], many if method == "refined" else few)
    n_splits["auto"] = {"refined": few, "paper": many}.get(method, 0)
    return [(budget, seed) for budget, count in n_splits.items() for seed in range(count)]


def fit(method, X, y, budget, seed):
    """A fitted model's functions for classes and for probabilities, its operations and degree."""
    if method in ("refined", "paper"):
        estimator = VCAClassifier(budget, refine=method == "refined", random_state=seed)
        model = estimator.fit(X, y)._model
    elif method == "random":
        examples, classes = training_examples(ArrayRows(X, y), None, seed)
        model = fit_classifier(examples, classes, budget, seed, random_start=True)
    else:
        rival = {"mlp": rivals.mlp, "nystroem": rivals.nystroem}.get(method)
        model, ops = rival(X, y, budget) if rival else rivals.tuned_svc(X, y, method)
        return model.predict, getattr(model, "predict_proba", None), ops, None
    return model.predict, model.probabilities, model.circuit.n_ops, model.degree


def measure(data, method, budget, seed):
    X, y, X_test, y_test = split(*data, seed)
    start = time.process_time()
    predict, probabilities, ops, degree = fit(method, X, y, budget, seed)
    result = {"ops": ops, "degree": degree, "cpu_seconds": time.process_time() - start}
    result["error"] = 100 * float(np.mean(predict(X_test) != y_test))
    if probabilities:
        predicted = probabilities(X_test)
        result["log_loss"] = float(log_loss(y_test, predicted))
        result["calibration"] = 100 * calibration_error(y_test, predicted)
    return result


def results(sets, methods):
    data, rows = cache(load), []
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in sets:
        for method in methods:
            for budget, seed in runs(name, method):
                path = RESULTS / f"{name}-{method}-{budget}-{seed}.json"
                if not path.exists():
                    result = measure(data(name), method, budget, seed)
                    path.with_suffix(".part").write_text(json.dumps(result))
                    path.with_suffix(".part").replace(path)
                run = {"set": name, "method": method, "budget": budget, "split": seed}
                rows.append(run | json.loads(path.read_text()))
    return pd.DataFrame(rows, columns=[*rows[0].keys() | {"log_loss", "calibration"}])


def summary(table):
    """A row for each set, method and budget. `common` is the error on the splits that all share."""
    n_common = table["set"].map(lambda name: len(runs(name, "rbf")))
    table = table.assign(common=table["error"].where(table["split"] < n_common))
    return (
        table.groupby(["set", "method", "budget"], sort=False)
        .agg(
            splits=("split", "count"),
            ops=("ops", "mean"),
            degrees=("degree", lambda d: ", ".join(f"{x:.0f}" for x in sorted(set(d.dropna())))),
            error=("error", "mean"),
            spread=("error", "sem"),
            common=("common", "mean"),
            log_loss=("log_loss", "mean"),
            calibration=("calibration", "mean"),
        )
        .reset_index()
    )


def report(means):
    def shown(value, digits):
        return "" if np.isnan(value) else f"{value:.{digits}f}"

    header = ["method", "budget", "operations", "degree", "splits", "error %", "± s.e."]
    for name, rows in means.groupby("set", sort=False):
        print(f"\n### {name}\n")
        print_table(
            [*header, "common splits %", "log loss", "ECE %"],
            [
                [
                    *(NAMES[r.method], r.budget, f"{r.ops:,.0f}", r.degrees, r.splits),
                    *(shown(r.error, 2), shown(r.spread, 2), shown(r.common, 2)),
                    *(shown(r.log_loss, 3), shown(r.calibration, 2)),
                ]
                for r in rows.itertuples()
            ],
        )


def plot(means, path):
    import matplotlib.pyplot as plt
    from matplotlib.ticker import NullFormatter

    styles = {
        "refined": {"color": "C0", "marker": "o", "linewidth": 2.5, "zorder": 3},
        "random": {"color": "C9", "marker": ".", "linestyle": ":"},
        "paper": {"color": "C2", "marker": "."},
        "mlp": {"color": "C1", "marker": "."},
        "nystroem": {"color": "C4", "marker": "."},
        "rbf": {"color": "C3", "marker": "s", "linestyle": ""},
        "poly": {"color": "C5", "marker": "D", "linestyle": ""},
    }
    n_sets = means["set"].nunique()
    figure, axes = plt.subplots(
        1, n_sets, figsize=(3.2 * n_sets, 3.9), layout="constrained", squeeze=False
    )
    for ax, (name, rows) in zip(axes.flat, means.groupby("set", sort=False), strict=True):
        for method, curve in rows.sort_values("ops").groupby("method"):
            ax.plot(curve["ops"], curve["common"], label=NAMES[method], **styles[method])
        ax.plot(BUDGETS[name][0], PAPER_ERRORS[name], "k*", ms=9, label="the paper, by its count")
        ax.set(title=name, xscale="log", yscale="log", xlabel="multiply-adds per row")
        ticks = [t for t in (0.2, 0.3, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50) if t >= ax.get_ylim()[0]]
        ticks = [t for t in ticks if t <= ax.get_ylim()[1]]
        ax.set_yticks(ticks, map(str, ticks))
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.grid(alpha=0.25)
    axes[0, 0].set_ylabel("test error, %")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--plot", type=Path, default=RESULTS / "error-against-operations.png")
    arguments = parser.parse_args()
    means = summary(results(arguments.sets, arguments.methods))
    report(means)
    plot(means, arguments.plot)
