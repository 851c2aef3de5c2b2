"""Time `gram` against scikit-learn's `pairwise_kernels`, for each kernel."""

import argparse
from functools import partial

import numpy as np
from common import print_table, seconds
from sklearn.metrics import pairwise_kernels

from vanishing.kernels import gram

#: The settings of `gram`, and scikit-learn's name for that kernel.
KERNELS = [
    ({"kernel": "linear"}, "linear"),
    ({"kernel": "polynomial"}, "polynomial"),
    ({"kernel": "gaussian"}, "rbf"),
    ({"kernel": "laplacian", "norm": 1}, "laplacian"),
    ({"kernel": "laplacian", "norm": 2}, "laplacian"),
    ({"kernel": "sigmoid"}, "sigmoid"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    X = np.random.default_rng(0).standard_normal((args.rows, 100))
    table = []
    for settings, metric in KERNELS:
        ours = seconds(partial(gram, X, gamma=0.01, **settings), args.repeats)
        reference = partial(pairwise_kernels, X, metric=metric, filter_params=True, gamma=0.01)
        theirs = seconds(reference, args.repeats)
        name = ", norm ".join(map(str, settings.values()))
        table.append([name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}"])
    print_table(["kernel", "`gram` (s)", "`pairwise_kernels` (s)", "times faster"], table)


if __name__ == "__main__":
    main()
