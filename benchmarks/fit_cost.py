"""What VCA's fit costs beside one QR, and how its time and memory grow with the rows.

    python benchmarks/fit_cost.py [--mnist]

With --mnist, also `vanishing train` on all 60,000 MNIST rows beside one SVC fit.
"""

import resource
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from common import load, print_table, seconds
from rivals import ToRadius
from scipy.linalg import qr
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC

from vanishing import VCA


def sphere(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30))
    return X / np.linalg.norm(X, axis=1, keepdims=True) + rng.normal(0, 0.01, X.shape)


def time_and_memory(X):
    vca = VCA(tol=0.03, max_degree=2)
    time = seconds(lambda: vca.fit(X), 5)
    assert list(vca.degrees_) == [2]
    tracemalloc.start()
    vca.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time, peak / 1e6


def sphere_figures():
    (time, memory), (more_time, more_memory) = (
        time_and_memory(sphere(n)) for n in (20_000, 200_000)
    )
    monomials = np.asfortranarray(PolynomialFeatures(2).fit_transform(sphere(20_000)))
    one_qr = seconds(lambda: qr(monomials, mode="raw", check_finite=False), 5)
    yield "fit of 20,000 rows", f"{time:.2f} s"
    yield "over one LAPACK QR of their 496 monomials", f"{time / one_qr:.2f}"
    yield "time of 200,000 rows over that of 20,000", f"{more_time / time:.1f}"
    yield "working memory at 20,000 and 200,000 rows", f"{memory:.0f} and {more_memory:.0f} MB"


def mnist_figures():
    X, y = load("mnist")
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name) / "mnist.npz", X=X, y=y)
        command = [sys.executable, "-m", "vanishing", "train", "mnist.npz", "-o", "mnist.model"]
        train = seconds(lambda: subprocess.run(command, cwd=name, check=True, stdout=sys.stderr))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    Z = ToRadius().fit_transform(X)
    svc = seconds(lambda: SVC(gamma=1.2, C=10, cache_size=1000).fit(Z, y))
    yield "`vanishing train` on MNIST", f"{train:.0f} s and {peak / 1e9:.1f} GB"
    yield "over one `SVC` fit", f"{train / svc:.2f}"


if __name__ == "__main__":
    rows = [*sphere_figures(), *(mnist_figures() if "--mnist" in sys.argv else [])]
    print_table(["", "measured"], rows)
