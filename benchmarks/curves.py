"""Laboratory curves: NIST's certified fits, and short planted curves beyond their rows.

    python benchmarks/curves.py nist
    python benchmarks/curves.py planted [--half tuned] [--draws 6] [--verbose]

NIST's problems are read from ``$VANISHING_SHARED/curves/nist.json``.
"""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from common import print_table
from scipy.optimize import curve_fit

from vanishing import LawRegressor

NOISE, TOLERANCE = 0.015, 0.06
#: Each formula in u, which runs from 0 to 1 over the rows, and the ranges of p and q. They come in
#: pairs, of which the first was used in tuning and the second was held out.
STANDARD = [
    ("exp(-p*u)", (2, 6), (0, 1)),
    ("1 - exp(-p*u)", (2, 6), (0, 1)),
    ("q + exp(-p*u)", (2.5, 6), (0.2, 3)),
    ("q + 1 - exp(-p*u)", (2.5, 6), (0.2, 3)),
    ("exp(-p*u) - exp(-q*u)", (1.5, 3), (8, 16)),
    ("exp(-p*u) + 1.3*exp(-q*u)", (1, 2.5), (10, 18)),
    ("u/(p + u)", (0.08, 0.5), (0, 1)),
    ("u**q/(p**q + u**q)", (0.2, 0.45), (1.8, 4)),
    ("1/(1 + exp(-p*(u - q)))", (8, 16), (0.3, 0.6)),
    ("exp(-exp(-p*(u - q)))", (6, 12), (0.2, 0.5)),
    ("(u + 0.1)**p", (0.3, 0.8), (0, 1)),
    ("exp(-p/(u + 2))", (4, 9), (0, 1)),
    ("0.3 + exp(-(u - q)**2/(2*p**2))", (0.1, 0.18), (0.35, 0.65)),
    ("0.2 + 1/(1 + ((u - q)/p)**2)", (0.08, 0.16), (0.35, 0.65)),
    ("1.5 + sin(p*u + q)", (7, 14), (0, 6)),
    ("exp(-q*u)*sin(p*u + 1)", (9, 15), (1, 3)),
    ("0.3 + u + p*Max(u - q, 0)", (1.5, 4), (0.3, 0.6)),
    ("0.1 + 1/(1 + (u/p)**q)", (0.2, 0.4), (2, 4)),
]
OTHERS = [
    ("log(1 + p*u)", (5, 30), (0, 1)),
    ("tanh(p*u)", (1.5, 4), (0, 1)),
    ("exp(-(p*u)**q)", (2, 5), (0.4, 0.7)),
    ("u/(p + u + q*u**2)", (0.1, 0.3), (1, 4)),
    ("1 + p*u - q*u**2", (1, 3), (1, 3)),
    ("u**2*exp(-p*u)", (4, 9), (0, 1)),
    ("(1 - exp(-p*(u - q)))**2", (3, 5), (0.15, 0.25)),
    ("sqrt(p**2 + (u - q)**2)", (0.1, 0.3), (0.2, 0.5)),
    ("u/(p + u) + q*u", (0.03, 0.15), (0.3, 1)),
    ("atan(p*(u - q))", (5, 15), (0.3, 0.6)),
]
#: How far below the rows the column's zero lies, for the forms that need it.
ZEROS = {"(u + 0.1)**p": 0.1, "exp(-p/(u + 2))": 2}


def timed(function, *arguments):
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments), time.process_time() - start


def by_us(problem, X, y, start):
    law = LawRegressor(problem["formula"], start).fit(X, y).law_
    return law.coefficients, law.standard_errors


def by_scipy(problem, X, y, start):
    """With its default start of ones if none is given, and tolerances tight enough for 4 digits."""
    names = list(problem["values"])
    function = sympy.lambdify([sympy.symbols(list(X)), *sympy.symbols(names)], problem["formula"])
    first = [(start or {}).get(name, 1.0) for name in names]
    try:
        values, covariance = curve_fit(
            function, X.to_numpy().T, y, first, maxfev=100_000, ftol=1e-14, xtol=1e-14
        )
    except RuntimeError:
        values, covariance = np.full(len(names), np.nan), np.eye(len(names))
    return (dict(zip(names, each, strict=True)) for each in (values, np.diag(covariance) ** 0.5))


def agree(found, certified, digits):
    return all(abs(found[name] / value - 1) < 10.0**-digits for name, value in certified.items())


def nist(options):
    path = Path(os.environ["VANISHING_SHARED"]) / "curves" / "nist.json"
    problems, rows = json.loads(path.read_text()), []
    for label, fit in [("LawRegressor", by_us), ("curve_fit", by_scipy)]:
        for start in ("start1", "start2", None):
            outcomes = []
            for name, problem in problems.items():
                X = pd.DataFrame(problem["rows"])
                y = X.pop("y")
                (values, errors), seconds = timed(fit, problem, X, y, problem.get(start))
                curve = sympy.sympify(problem["formula"]).subs(values)
                with np.errstate(all="ignore"):
                    squares = np.sum((sympy.lambdify(list(X), curve)(*X.to_numpy().T) - y) ** 2)
                is_least = (
                    np.isfinite([*values.values()]).all()
                    and squares < problem["rss"] * 1.0001 + 1e-20
                )
                right = (
                    agree(values, problem["values"], 4),
                    agree(errors, problem["standard_errors"], 2),
                )
                outcomes.append([is_least, *right, seconds])
                if options.verbose and not all(outcomes[-1]):
                    print(label, start, name, outcomes[-1])
            *counts, seconds = np.transpose(outcomes)
            sums = [int(each.sum()) for each in counts]
            times = f"{seconds.mean():.2f}", f"{seconds.max():.2f}"
            rows.append(
                [label, start or "none", sums[0], *(sums[1:] if start else ["", ""]), *times]
            )
    header = ["fitted by", "start", "least squares", "values", "errors", "mean s", "most s"]
    print_table(header, rows)


def planted_curve(text, p, q, rng):
    """The rows, and the truth on a grid out to half their range beyond them, but not below 0."""
    shape = sympy.lambdify(
        "u", sympy.sympify(text).subs({"p": rng.uniform(*p), "q": rng.uniform(*q)})
    )
    n_rows, (width, height) = rng.integers(8, 31), 10 ** rng.uniform(-1, 3, 2)
    u = np.linspace(0, 1, n_rows) ** rng.choice([1, 1.5])
    zero = ZEROS.get(text, 0)
    grid = np.linspace(-min(zero / 2, 0.5), 1.5, 61)
    span = height * np.ptp(shape(np.linspace(0, 1, 200)))
    y = height * shape(u) + rng.normal(0, NOISE * span, n_rows)
    X, beyond = (width * (each[:, None] + zero) for each in (u, grid))
    return X, y, beyond, height * shape(grid), span


def attempt(number, draw, curve, verbose):
    X, y, grid, truth, span = planted_curve(*curve, np.random.default_rng([number, draw]))
    regressor, seconds = timed(LawRegressor().fit, X, y)
    (values, std), _ = timed(regressor.predict, grid, True)
    misses = np.nan_to_num(np.abs(values - truth), nan=np.inf)
    is_far = misses > TOLERANCE * span
    is_firm = regressor.law_.verdict != "approximate"
    misleads = is_firm and (is_far & ~(misses <= 1.96 * std)).any()
    if verbose:
        outcome = "MISLEADS" if misleads else "far" if is_far.any() else "near"
        print(f"{curve[0]}, {len(y)} rows: {outcome} {misses.max() / span:.0%}\n  {regressor.law_}")
    return not is_far.any(), misleads, is_firm, 1.96 * np.median(std[-1]) / span, seconds


def planted(options):
    rows = []
    for half in [options.half] if options.half else ["tuned", "held-out"]:
        outcomes = {
            kind: [
                attempt(number, draw, curve, options.verbose)
                for number, curve in enumerate(curves, first)
                if ["tuned", "held-out"][number % 2] == half
                for draw in range(options.seed, options.seed + options.draws)
            ]
            for kind, curves, first in [("standard", STANDARD, 0), ("others", OTHERS, 100)]
        }
        for kind, found in (outcomes | {"all": outcomes["standard"] + outcomes["others"]}).items():
            *shares, widths, seconds = np.transpose(found)
            sizes = *(f"{each.mean():.1%}" for each in shares), f"{np.median(widths):.0%}"
            rows.append([half, kind, len(found), *sizes, f"{seconds.mean():.1f}"])
    header = ["half", "curves", "count", "within 6%", "misleading", "firm", "band at the end", "s"]
    print_table(header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["nist", "planted"])
    parser.add_argument("--half", choices=["tuned", "held-out"])
    parser.add_argument("--draws", type=int, default=6, help="of each planted curve")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    {"nist": nist, "planted": planted}[options.part](options)


if __name__ == "__main__":
    main()
