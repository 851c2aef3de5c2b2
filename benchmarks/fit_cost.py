"""What VCA's fit costs beside one QR, and how its time and memory grow with the rows.

python benchmarks/fit_cost.py
"""

import tracemalloc

import numpy as np
from common import print_table, seconds
from scipy.linalg import qr
from sklearn.preprocessing import PolynomialFeatures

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


if __name__ == "__main__":
    print_table(["", "measured"], sphere_figures())
