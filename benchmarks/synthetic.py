"""Made-up classification problems, each with one thing that real tables do to a classifier."""

import numpy as np
from sklearn.datasets import make_classification, make_moons


def spirals(rng, n_rows):
    y = rng.integers(2, size=n_rows)
    turn = np.sqrt(rng.uniform(0.02, 1, n_rows)) * 2.5
    angle = 2 * np.pi * turn + np.pi * y
    X = turn[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(0, 0.06, X.shape), y


def checkerboard(rng, n_rows):
    X = rng.uniform(0, 4, (n_rows, 2))
    return X, X.astype(int).sum(axis=1) % 2


def moons(rng, n_rows):
    return make_moons(n_rows, noise=0.3, random_state=rng.integers(2**31))


def clusters(rng, n_rows, n_columns=20, **options):
    options = {"n_informative": 8, "n_classes": 3, "class_sep": 1.5} | options
    return make_classification(n_rows, n_columns, random_state=rng.integers(2**31), **options)


def mixed_units(rng, n_rows):
    X, y = clusters(rng, n_rows)
    return (X + rng.uniform(-100, 100, 20)) * 10.0 ** rng.uniform(-6, 6, 20), y


def heavy_tails(rng, n_rows):
    X, y = clusters(rng, n_rows, 12)
    return np.exp(1.5 * X / X.std(axis=0)), y


def wild_cells(rng, n_rows):
    X, y = clusters(rng, n_rows, 12)
    return np.where(rng.random(X.shape) < 0.005, 1e4 * rng.standard_cauchy(X.shape), X), y


def rare_classes(rng, n_rows):
    return clusters(rng, n_rows, 12, weights=[0.95, 0.04], flip_y=0)


def noisy_labels(rng, n_rows):
    return clusters(rng, n_rows, flip_y=0.3)


def few_columns_matter(rng, n_rows):
    return clusters(rng, n_rows, 1000)


def all_columns_matter_a_little(rng, n_rows):
    y = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, 1000)) + rng.normal(0, 0.12, (3, 1000))[y], y


def spirals_among_noise(rng, n_rows):
    X, y = spirals(rng, n_rows)
    return np.hstack([X, rng.normal(size=(n_rows, 4))]), y


#: Each problem with the number of rows to train on.
PROBLEMS = [
    (spirals, 300),
    (spirals, 2000),
    (checkerboard, 400),
    (checkerboard, 3000),
    (moons, 200),
    (clusters, 200),
    (mixed_units, 2000),
    (heavy_tails, 2000),
    (wild_cells, 2000),
    (rare_classes, 3000),
    (noisy_labels, 2000),
    (few_columns_matter, 1000),
    (all_columns_matter_a_little, 200),
    (spirals_among_noise, 2000),
]
