"""Time and memory of the command line. Linux or macOS.

python benchmarks/commands.py start-up | reading | predict | limits | mnist [--scale FRACTION]
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, print_table, seconds
from sklearn.datasets import dump_svmlight_file

from vanishing import VCA, VCAClassifier, save
from vanishing._cli import main
from vanishing._cli.reader import Reader
from vanishing._io.tables import roles

VANISHING = [sys.executable, "-m", "vanishing"]
#: A child starts with its parent's peak memory, so a small parent of its own measures each command.
_WATCHER = """
import resource, subprocess, sys
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
status = subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def watch(*arguments, cap=0, status=0):
    """The seconds, the peak megabytes and the last line on stderr of one command."""
    command, runs = [sys.executable, "-c", _WATCHER, str(cap), *VANISHING, *arguments], []
    elapsed = seconds(lambda: runs.append(subprocess.run(command, capture_output=True, text=True)))
    found, peak = map(int, runs[0].stdout.split())
    assert found == status, runs[0].stderr
    return (
        elapsed,
        peak >> (20 if sys.platform == "darwin" else 10),
        runs[0].stderr.splitlines()[-1],
    )


def quietly(work, *arguments):
    with contextlib.redirect_stderr(io.StringIO()) as told:
        assert not work(*arguments), told.getvalue()


def sphere(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    X *= 1 / np.linalg.norm(X, axis=1, keepdims=True) + 1e-3 * X[::-1]
    return pd.DataFrame(X.round(6)).add_prefix("v")


def repeated(path, frame, times):
    """A CSV file of `frame`'s rows, so many `times` over."""
    header, rows = frame.to_csv(index=False).split("\n", 1)
    with open(path, "w") as file:
        file.writelines([header + "\n", *[rows] * times])


def classifier(path):
    frame = sphere(3000, 16)
    classes = np.digitize(frame.v0 * frame.v1, [-0.02, 0.02])
    save(fitted := VCAClassifier(max_ops=5000, random_state=0).fit(frame, classes), path)
    return fitted


def start_up(scale):
    classifier("model")
    sphere(100, 16).to_csv("small.csv", index=False)
    commands = {
        "import sklearn.svm": [sys.executable, "-c", "import sklearn.svm"],
        "vanishing --help": [*VANISHING, "--help"],
        "vanishing predict, 100 rows": [*VANISHING, "predict", "model", "small.csv"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    times = {name: seconds(partial(run, command), 5) for name, command in commands.items()}
    base = times["import sklearn.svm"]
    rows = [[name, f"{time:.2f}", f"{time / base:.2f}"] for name, time in times.items()]
    print_table(["command", "seconds", "ratio to the import"], rows)


def reading(scale):
    def read(path):
        with Reader(None, None) as reader:
            reader.read(Path(path), roles.points)

    frame = sphere(int(100_000 * scale), 3)
    clean = frame.to_csv(index=False, header=False)
    forms = {
        "CSV": clean,
        "semicolons, decimal commas, CRLF": clean.translate({44: ";", 46: ",", 10: "\r\n"}),
        "spaces": clean.replace(",", "  "),
        "CSV with blank lines": clean.replace("00\n", "00\n\n").replace("99\n", "99\n\n"),
        "LIBSVM": "".join(f"1 1:{x} 2:{y} 3:{z}\n" for x, y, z in frame.to_numpy().tolist()),
    }
    Path("plain").write_text(clean * 10)
    base, rows = seconds(partial(pd.read_csv, "plain"), 3), []
    for form, text in forms.items():
        times = []
        for size in (1, 10):
            Path("table").write_text(text * size, newline="")
            times.append(seconds(partial(quietly, read, "table"), 3))
        rows.append(
            [form, f"{times[1]:.2f}", f"{times[1] / base:.1f}", f"{times[1] / times[0]:.1f}"]
        )
    print(f"{10 * len(frame):,} rows of 3 columns; pandas.read_csv takes {base:.2f} s.\n")
    print_table(["form", "seconds", "ratio to pandas on CSV", "ratio to a tenth of it"], rows)


def predict(scale):
    def scan(path):
        if path.endswith("parquet"):
            pd.read_parquet(path)
        elif path.endswith("npy"):
            np.load(path)
        else:
            with pd.read_csv(path, chunksize=100_000) as chunks:
                sum(map(len, chunks))

    n_ops = classifier("classifier").n_ops_
    save(VCA().fit(sphere(1000, 3)), "sphere")
    wide, narrow = sphere(int(100_000 * scale), 16), sphere(int(100_000 * scale), 3)
    repeated("wide.csv", wide, 20)
    repeated("narrow.csv", narrow, 20)
    pd.concat([wide] * 20).to_parquet("wide.parquet", index=False)
    np.save("wide.npy", np.tile(wide, (20, 1)))
    rows = []
    for model, path in [
        *(("classifier", f"wide.{form}") for form in ("csv", "parquet", "npy")),
        ("sphere", "narrow.csv"),
    ]:
        arguments = ["predict", model, path, "-o", os.devnull]
        pair = partial(quietly, main, arguments), partial(scan, path)
        ours, base = np.min([[seconds(each) for each in pair] for _ in range(5)], axis=0)
        rows.append([model, path, f"{base:.2f}", f"{ours:.2f}", f"{base / ours:.0%}"])
    print(f"{20 * len(wide):,} rows. The classifier takes {n_ops:,} multiply-adds per row.\n")
    print_table(["model", "file", "reading, s", "predict, s", "share of reading's speed"], rows)
    print()
    rows = []
    for times in (5, 50):
        repeated("wide.csv", wide, times)
        peak = watch("predict", "classifier", "wide.csv")[1]
        rows.append([f"{times * len(wide):,}", os.path.getsize("wide.csv") >> 20, peak])
    print_table(["rows", "file, MB", "peak memory, MB"], rows)


def limits(scale):
    rng = np.random.default_rng(0)
    measured = sphere(int(500_000 * scale), 3).to_csv(index=False)
    cases = {
        "a LIBSVM index of 10^12": ("1 1:1\n0 1000000000000:1\n", []),
        "a LIBSVM index of 90,000": ("1 1:1\n0 90000:1\n" * 100_000, []),
        "20,000 columns": (pd.DataFrame(rng.integers(9, size=(200, 20_000))).to_csv(), []),
        "a million columns": (("1.5," * 10**6 + "a\n") * 5, []),
        "one line of 100 MB": ("1 " * 50_000_000, []),
        "a continuous label": (measured, ["--label", "v2"]),
    }
    rows = []
    for case, (text, flags) in cases.items():
        Path("table").write_text(text)
        elapsed, peak, told = watch("train", "table", "-o", "m", *flags, cap=4 << 30, status=1)
        assert "limit" in told, told
        rows.append([case, f"{elapsed:.1f}", peak])
    print_table(["refused under a 4 GB cap", "seconds", "peak memory, MB"], rows)


def mnist(scale):
    X, y = (array[: int(60_000 * scale)].astype(np.uint8) for array in load("mnist"))
    np.savez("npz", X_train=X, y_train=y)
    np.savetxt("csv", np.column_stack([y, X]), fmt="%d", delimiter=",")
    dump_svmlight_file(X.astype(int), y, "libsvm", zero_based=False)
    rows = []
    for form, path in [("npz", "npz.npz"), ("CSV", "csv"), ("LIBSVM", "libsvm")]:
        elapsed, peak, _ = watch("train", path, "-o", "model")
        rows.append([form, f"{elapsed:.0f}", f"{peak:,}"])
    print_table([f"train on {len(X):,} rows", "seconds", "peak memory, MB"], rows)


if __name__ == "__main__":
    parts = {
        run.__name__.replace("_", "-"): run for run in (start_up, reading, predict, limits, mnist)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the data, for a trial")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        parts[chosen.part](chosen.scale)
