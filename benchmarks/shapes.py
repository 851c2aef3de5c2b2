"""Varieties with known generators, and clouds and drifting series with none.

Each shape maps a random generator and a row count to exact points. Its key holds its name and the
degrees of a minimal set of generators.
"""

import numpy as np
import pandas as pd
from numpy import cos, pi, sin
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group
from scoring import Variety


def curve(function, low=0.0, high=2 * pi):
    return lambda rng, n: np.column_stack(np.broadcast_arrays(*function(rng.uniform(low, high, n))))


def surface(function, low=0.0, high=2 * pi):
    return lambda rng, n: np.column_stack(function(*rng.uniform(low, high, (2, n))))


def sphere(*axes):
    def points(rng, n):
        X = rng.normal(size=(n, len(axes)))
        return X / np.linalg.norm(X, axis=1, keepdims=True) * axes

    return points


def flat(dimension):
    return lambda rng, n: rng.uniform(-1, 1, (n, dimension))


def union(*parts):
    return lambda rng, n: np.vstack([part(rng, n // len(parts)) for part in parts])


def inside(n_columns, shape):
    def points(rng, n):
        X = shape(rng, n)
        return np.pad(X, ((0, 0), (0, n_columns - X.shape[1])))

    return points


def rotations(n_columns):
    return lambda rng, n: Rotation.random(n, rng).as_matrix().reshape(n, 9)[:, :n_columns]


def rank_one(height, width):
    return lambda rng, n: (
        rng.uniform(-1, 1, (n, height, 1)) * rng.uniform(-1, 1, (n, 1, width))
    ).reshape(n, -1)


def circle(radius=1.0, x=0.0):
    return curve(lambda t: (x + radius * cos(t), radius * sin(t)))


def segment(start, end):
    return lambda rng, n: start + rng.uniform(size=(n, 1)) * np.subtract(end, start)


#: The thresholds of tol="auto" were chosen on these.
TUNING = {
    ("circle", (2,)): circle(),
    ("quarter circle", (2,)): curve(lambda t: (cos(t), sin(t)), 0, pi / 2),
    ("crossing lines", (2,)): union(segment([-1, 0], [1, 0]), segment([-0.5, -1], [0.5, 1])),
    ("nodal cubic", (3,)): curve(lambda t: (t**2 - 1, t**3 - t), -1.4, 1.4),
    ("cubic graph", (3,)): curve(lambda t: (t, t**3 - t), -1.4, 1.4),
    ("concentric circles", (4,)): union(circle(), circle(0.6)),
    ("figure of eight", (4,)): curve(lambda t: (cos(t), sin(t) * cos(t))),
    ("plane in 5-D", (1, 1, 1)): inside(5, flat(2)),
    ("ellipse in 4-D", (1, 1, 2)): inside(4, sphere(1, 0.4)),
    ("twisted cubic", (2, 2, 2)): curve(lambda t: (t, t**2, t**3), -1.2, 1.2),
    ("cone", (2,)): surface(lambda u, v: (u * cos(pi * v), u * sin(pi * v), u), -1, 1),
    ("torus", (4,)): surface(lambda u, v: ((2 + cos(v)) * cos(u), (2 + cos(v)) * sin(u), sin(v))),
    ("plane and line", (2, 2)): union(inside(3, flat(2)), segment([0, 0, -1], [0, 0, 1])),
    ("Clifford torus", (2, 2)): surface(lambda u, v: (cos(u), sin(u), cos(v), sin(v))),
    ("sphere in 6-D", (2,)): sphere(*[1] * 6),
    ("rotation matrices", (2,) * 20): rotations(9),
}

#: These were only measured.
SECOND = {
    ("half ellipse", (2,)): curve(lambda t: (2 * cos(t), sin(t)), 0, pi),
    ("parabola", (2,)): curve(lambda t: (t, t**2), -1, 1.5),
    ("circle and line", (3,)): union(circle(), segment([-1.5, 0.3], [1.5, 0.3])),
    ("cusp", (3,)): curve(lambda t: (t**2, t**3), -1.1, 1.1),
    ("two crossing circles", (4,)): union(circle(x=-0.6), circle(x=0.6)),
    ("three-leaved rose", (4,)): curve(lambda t: (cos(3 * t) * cos(t), cos(3 * t) * sin(t))),
    ("hyperplane in 8-D", (1,)): inside(8, flat(7)),
    ("sphere in a 5-D flat", (1, 1, 2)): inside(5, sphere(1, 1, 1)),
    ("Viviani's curve", (2, 2)): curve(lambda t: (cos(t) ** 2, cos(t) * sin(t), sin(t))),
    ("skew lines", (2,) * 4): union(segment([-1, 0, 0], [1, 0, 0]), segment([0, -1, 1], [0, 1, 1])),
    ("saddle", (2,)): surface(lambda u, v: (u, v, u * v), -1, 1),
    ("Whitney's umbrella", (3,)): surface(lambda u, v: (u * v, u, v**2), -1, 1),
    ("Veronese surface", (2,) * 6): surface(lambda u, v: (u, v, u * u, u * v, v * v), -1, 1),
    ("trigonometric curve", (2,) * 6): curve(lambda t: (cos(t), sin(t), cos(2 * t), sin(2 * t))),
    ("2 x 3 matrices of rank 1", (2, 2, 2)): rank_one(2, 3),
    ("two orthonormal rows", (2, 2, 2)): rotations(6),
}

CLOUDS = {
    "uniform": lambda rng, size: rng.uniform(size=size),
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Gaussian, 4:1": lambda rng, size: rng.normal(size=size) * np.geomspace(1, 4, size[1]),
    "ball": lambda rng, size: (
        sphere(*[1] * size[1])(rng, size[0]) * rng.uniform(size=(size[0], 1)) ** (1 / size[1])
    ),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "Student's t, 2 degrees": lambda rng, size: rng.standard_t(2, size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "three overlapping blobs": lambda rng, size: (
        rng.normal(size=size) + 2 * rng.normal(size=(3, size[1]))[rng.integers(3, size=size[0])]
    ),
}


def _walks(rng, size):
    return rng.normal(size=size).cumsum(axis=0)


def _waves(rng, size):
    """In each column, the sum of four sines that complete 0.2 to 4 cycles."""
    time = np.linspace(0, 2 * pi, size[0])[:, None, None]
    cycles, phases = rng.uniform(0.2, 4, (size[1], 4)), rng.uniform(0, 2 * pi, (size[1], 4))
    return (sin(cycles * time + phases) / cycles).sum(axis=2)


def _read(rng, X):
    return X + 0.01 * X.std(axis=0) * rng.normal(size=X.shape)


#: Series whose columns are independent, though each row is near the last.
DRIFTS = {
    "random walks": _walks,
    "a counter and walks": lambda rng, size: np.c_[np.arange(size[0]), _walks(rng, size)[:, 1:]],
    "smoothed walks": lambda rng, size: gaussian_filter1d(_walks(rng, size), size[0] / 50, axis=0),
    "summed walks, 1% noise": lambda rng, size: _read(rng, _walks(rng, size).cumsum(axis=0)),
    "slow waves, 1% noise": lambda rng, size: _read(rng, _waves(rng, size)),
}


def measured(shape, degrees, noise, rng):
    """A table of 300 to 1,000 moved points, and its judge.

    `noise` is that of each column, as a share of the RMS radius.
    """
    X = shape(rng, rng.integers(300, 1001))
    deviation = noise * np.sqrt(X.var(axis=0).sum())
    X = X + deviation * rng.normal(size=X.shape)
    move, scale = _motion(X.shape[1], rng)
    return framed(move(X)), Variety(degrees, framed(move(shape(rng, 500))), deviation * scale)


def moved(X, rng):
    """Rotate, shift and scale at random."""
    move, _ = _motion(X.shape[1], rng)
    return move(X)


def framed(X):
    return pd.DataFrame(X, columns=[f"x{i + 1}" for i in range(X.shape[1])])


def _motion(n_columns, rng):
    rotation = special_ortho_group.rvs(n_columns, random_state=rng)
    shift, scale = rng.normal(0, 5, n_columns), 10 ** rng.uniform(-3, 3)
    return lambda X: (X @ rotation + shift) * scale, scale
