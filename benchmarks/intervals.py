"""How often the 95% intervals of a law's constants hold the planted values.

    python benchmarks/intervals.py [--runs 100] [--only NAME ...]

An interval is 1.96 standard errors to each side. One that is fixed at a wrong value is a miss.
A run that gives another form has no such constants, and is counted apart.
"""

import argparse

import numpy as np
from common import print_table
from scipy.signal import lfilter

from vanishing import VCA, LawRegressor

ROWS = 200


def size(rng):
    """A constant that is a simple ratio only by chance."""
    return rng.uniform(1.2, 4.8)


def formula(X, y, weights=None):
    return [LawRegressor().fit(np.transpose(X), y, weights).law_]


def power_law(rng):
    (a, b), c, power = 10 ** rng.uniform(0, 2, (2, ROWS)), size(rng), rng.uniform(0.55, 0.95)
    y = c * a**power / b * rng.normal(1, 0.02, ROWS)
    return formula([a, b], y), {"x1^p/x2": c, "power of x1": power}


def saturation(rng):
    s, top, half = rng.uniform(0, 15, ROWS), size(rng), size(rng)
    y = top * s / (s + half) + rng.normal(0, 0.03, ROWS)
    return formula([s], y), {"vmax": top, "km": half}


def error_bars(rng):
    t, start, rate = rng.uniform(0, 1, ROWS), size(rng), size(rng)
    errors = rng.choice([0.01, 0.1], ROWS)
    y = rng.normal(start * np.exp(-rate * t), errors)
    return formula([t], y, errors**-2), {"amplitude": start, "k": rate}


def running_on(rng):
    """Noise that keeps 0.7 of its last value."""
    return lfilter([1], [1, -0.7], rng.normal(0, 0.03, 2 * ROWS))[ROWS:]


def drifting_line(rng):
    x, start, slope = np.linspace(1, 9, ROWS), size(rng), size(rng)
    return formula([x], start + slope * x + running_on(rng)), {"1": start, "x1": slope}


def circle(rng):
    angle, (a, b, radius) = rng.uniform(0, 2 * np.pi, ROWS), (size(rng) for _ in range(3))
    X = rng.normal([a + radius * np.cos(angle), b + radius * np.sin(angle)], 0.02)
    truth = {"x1^2": 1, "x2^2": 1, "x1": -2 * a, "x2": -2 * b, "1": a**2 + b**2 - radius**2}
    return VCA().fit(X.T).laws_, truth


def product(rng):
    (a, b), c, d = rng.uniform(1, 5, (2, ROWS)), size(rng), size(rng)
    X = np.array([a, b, c * a * b + d]) + rng.normal(0, [[0.01], [0.02], [0.1]], (3, ROWS))
    return VCA().fit(X.T).laws_, {"x1*x2": c, "x3": -1, "1": d}


def drifting_parabola(rng):
    t, c, d = np.linspace(0, 3, ROWS), size(rng), size(rng)
    X = np.array([t, d - c * t**2 + running_on(rng)])
    return VCA().fit(X.T).laws_, {"x1^2": c, "x2": 1, "1": -d}


CASES = {
    "explicit": [power_law, saturation, error_bars, drifting_line],
    "implicit": [circle, product, drifting_parabola],
}


def has_keys(found, truth):
    return len(found) == len(truth) and all(key in found for key in truth)


def hits(laws, truth, is_implicit):
    """For each measured constant whether its interval holds the truth, or None for another form."""
    if len(laws) != 1 or not has_keys(laws[0].coefficients, truth):
        return None
    values, errors = laws[0].coefficients, laws[0].standard_errors
    # An implicit law has no scale but that of a coefficient which it fixes.
    lead = min(errors, key=errors.get)
    scale = values[lead] / truth[lead] if is_implicit else 1
    misses = {key: abs(values[key] - scale * truth[key]) for key in truth}
    return [misses[k] <= 1.96 * errors[k] for k in truth if errors[k] or misses[k] > 1e-9]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options, rows = parser.parse_args(), []
    for kind, cases in CASES.items():
        for case in (each for each in cases if each.__name__ in (options.only or [each.__name__])):
            generators = (np.random.default_rng([options.seed, k]) for k in range(options.runs))
            runs = [hits(*case(rng), kind == "implicit") for rng in generators]
            pooled = [hit for run in runs for hit in run or []]
            n_right = sum(run is not None for run in runs)
            share = f"{np.mean(pooled):.1%}" if pooled else ""
            rows.append([case.__name__, kind, f"{n_right} of {len(runs)}", len(pooled), share])
    print_table(["law", "kind", "right form", "intervals", "covering"], rows)


if __name__ == "__main__":
    main()
