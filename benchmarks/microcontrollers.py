"""Error against flash and against instructions on Cortex-M0 and M4F, on the official splits.

    pip install unicorn emlearn lightgbm
    python benchmarks/microcontrollers.py flash --plot docs/images/microcontrollers.png
    python benchmarks/microcontrollers.py rounding
    python benchmarks/microcontrollers.py unknown

Each result of `flash` is added to --results, and is not measured again.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

import firmware_rivals as rivals
import numpy as np
import pandas as pd
from common import load, load_test, print_table
from emulator import CORES, Firmware
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import roc_auc_score

from vanishing import VCAClassifier, export

FLASH = {"letter": [2500, 4500, 8000, 13_000], "mnist": [6000, 12_000]}
#: What is left out of max_bytes for the code, on a Cortex-M0.
CODE_BYTES = {"int8": 500, "float": 2700}
#: The same for a model with exits, and the mean costs that come to about 12,000 instructions.
EXITS_CODE_BYTES, MEAN_OPS = 700, (1370, 1390)
EMULATED_ROWS = 100


def ours(X, y, flash, seed, precision, **settings):
    if flash < 1.5 * CODE_BYTES[precision]:
        return None
    model = VCAClassifier(random_state=seed, max_bytes=flash - CODE_BYTES[precision])
    model.set_params(precision=precision, **settings).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        export(model, path := Path(folder, "model.c"))
        return path.read_text().replace("vanishing_predict(", "run(")


def on_letter(flash, **settings):
    """A method that is tried at one budget."""

    def method(X, y, given, seed):
        is_tried = given == flash and X.shape[1] == 16
        return ours(X, y, flash, seed, "int8", **settings) if is_tried else None

    return method


METHODS = {
    "int8": lambda *given: ours(*given, "int8"),
    "int8, max_ops=2600": on_letter(8000, max_ops=2600),
    **{
        f"int8, mean_ops={ops}": on_letter(8000, mean_ops=ops, max_bytes=8000 - EXITS_CODE_BYTES)
        for ops in MEAN_OPS
    },
    "int8, routed": on_letter(13_000, max_ops=600, max_bytes=11_850),
    "float": lambda *given: ours(*given, "float"),
    "int8 ReLU": lambda X, y, flash, seed: rivals.int8_relu(X, y, flash - CODE_BYTES["int8"], seed),
    "boosted trees": rivals.boosted_trees,
    "emlearn network": rivals.network,
    "emlearn forest": rivals.forest,
}


def measured(name, method, flash, seed):
    """The error is that of the C on all test rows. The emulator must give the same classes."""
    if (source := METHODS[method](*load(name), flash, seed)) is None:
        return {}
    X, y = load_test(name)
    X = rivals.rows_for(source, X)
    predicted = rivals.on_this_machine(source, X)
    result = {"error": 100 * np.mean(predicted != y)}
    varies = "vanishing_lead" in source
    for core in CORES:
        firmware = Firmware(source, "run", core, ("-Os", "-w", rivals.INCLUDE))
        assert [*map(firmware, X[:EMULATED_ROWS])] == predicted[:EMULATED_ROWS].tolist()
        result[f"{core} flash"] = firmware.flash
        result[f"{core} instructions"] = firmware.instructions(X if varies else X[:EMULATED_ROWS])
    if "multiply-adds" in source and not varies:
        result["ops"] = int(source.partition("One row takes ")[2].split()[0])
    return result


def against_flash(options):
    path = Path(options.results)
    found = [*map(json.loads, path.read_text().splitlines())] if path.exists() else []
    done = {(each["set"], each["method"], each["budget"], each["seed"]) for each in found}
    for seed, name, method in product(range(options.seeds), FLASH, options.methods):
        for flash in FLASH[name]:
            if (name, method, flash, seed) not in done:
                key = {"set": name, "method": method, "budget": flash, "seed": seed}
                found.append(key | measured(name, method, flash, seed))
                with path.open("a") as file:
                    file.write(json.dumps(found[-1]) + "\n")
    groups = pd.DataFrame(found).dropna(subset="error").groupby(["set", "budget", "method"])
    means = groups.mean().assign(seeds=groups.size())
    means["M0 flash"] = groups["M0 flash"].max()
    sizes = [f"{core} {what}" for core in CORES for what in ("flash", "instructions")]

    def per_operation(row, what):
        return "" if np.isnan(ratio := row[what] / row["ops"]) else f"{ratio:.1f}"

    for name in FLASH:
        rows = [
            [
                *(f"{budget:,}", method, f"{row['error']:.2f}"),
                *(f"{row[each]:,.0f}" for each in sizes),
                *(per_operation(row, each) for each in sizes[1::2]),
                int(row["seeds"]),
            ]
            for (budget, method), row in means.loc[name].iterrows()
        ]
        ratios = ["M0 per operation", "M4F per operation"]
        print(f"\n{name}\n")
        print_table(["budget", "method", "error, %", *sizes, *ratios, "seeds"], rows)
    if options.plot:
        plot(means.reset_index(), options.plot)


def plot(means, path):
    import matplotlib.pyplot as plt

    costs = ["M0 flash", "M0 instructions", "M4F instructions"]
    figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), sharey="row", layout="constrained")
    for (name, cost), ax in zip(product(FLASH, costs), axes.flat, strict=True):
        for number, method in enumerate(METHODS):
            rows = means[(means["set"] == name) & (means["method"] == method)]
            if len(rows):
                ax.loglog(rows[cost], rows["error"], "o-", color=f"C{number}", label=method)
        ax.set(xlabel=cost + ", bytes" * ("flash" in cost), ylabel=f"{name}: test error, %")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" * (f"{y:e}"[0] in "235"))
        ax.set_xscale("linear" if "flash" in cost else "log")
        if "flash" in cost:
            ax.locator_params(axis="x", nbins=5)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=90)


def rounding(options):
    """int8 beside float, each trained for the same operations."""
    rows = []
    for name, ops in [
        ("letter", 1100),
        ("pendigits", 500),
        ("usps", 2600),
    ]:
        errors = [
            100
            - 100
            * np.mean(
                [
                    VCAClassifier(ops, random_state=seed, precision=precision)
                    .fit(*load(name))
                    .score(*load_test(name))
                    for seed in range(options.seeds)
                ]
            )
            for precision in ("float", "int8")
        ]
        rows.append([name, f"{ops:,}", *(f"{each:.2f}" for each in errors)])
    print_table(["set", "operations", "float, %", "int8, %"], rows)


def unknown(options):
    """Letter, trained on A to V. W to Z are the rows to find."""
    (X, y), (A, a) = load("letter"), load_test("letter")
    X, y, A, is_new = X[y < 22].astype(float), y[y < 22], A.astype(float), a >= 22
    rows = []
    for settings in [{}, {"max_ops": 3000, "precision": "int8"}]:
        found = []
        for seed in range(options.seeds):
            model = VCAClassifier(unknown=0.05, random_state=seed, **settings).fit(X, y)
            flags, doubt = model.is_unknown(A), -model.predict_proba(A).max(axis=1)
            aucs = [roc_auc_score(is_new, each) for each in (model._model.novelties(A), doubt)]
            error = 1 - model.score(A[~is_new], a[~is_new])
            found.append([*aucs, flags[is_new].mean(), flags[~is_new].mean(), error])
        means = np.mean(found, axis=0)
        label = ", ".join(f"{key}={value!r}" for key, value in settings.items()) or "defaults"
        rows.append([label, *(f"{v:.3f}" for v in means[:2]), *(f"{v:.1%}" for v in means[2:])])
    header = ["AUC", "AUC of top probability", "W to Z flagged", "A to V flagged", "error, A to V"]
    print_table(["settings", *header], rows)
    distances = [EmpiricalCovariance().fit(X[y == k]).mahalanobis(A) for k in range(22)]
    auc = roc_auc_score(is_new, np.min(distances, axis=0))
    print(f"Least Mahalanobis distance to a class: AUC {auc:.3f}")


if __name__ == "__main__":
    parts = {"flash": against_flash, "rounding": rounding, "unknown": unknown}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[*METHODS])
    parser.add_argument("--results", default="microcontrollers.jsonl")
    parser.add_argument("--plot")
    options = parser.parse_args()
    parts[options.part](options)
