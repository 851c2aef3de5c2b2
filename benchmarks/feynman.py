"""Recover the Feynman formulas, or those of `textbook.py`, from rows alone.

    python benchmarks/feynman.py --noise 0.01 [--idle 3] [--half odd] [--textbook] [--peer]

The table of formulas is ``$VANISHING_SHARED/laws/FeynmanEquations.csv``. ``--peer`` needs pyoperon.
"""

import argparse
import csv
import itertools
import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy
from common import print_table
from recovery import as_printed, evaluated, is_recovered, misfit, parsed, rms
from sklearn.ensemble import HistGradientBoostingRegressor
from textbook import TEXTBOOK, Problem

from vanishing import LawRegressor

ROWS = 1000


class Outcome(NamedTuple):
    problem: Problem
    is_recovered: bool
    #: Wrong by at least the noise, and not marked approximate.
    misleads: bool
    seconds: float
    boosting_seconds: float
    is_product: bool
    peer_recovered: bool | None
    peer_seconds: float | None


def feynman():
    path = Path(os.environ["VANISHING_SHARED"]) / "laws" / "FeynmanEquations.csv"
    with path.open(encoding="utf-8-sig") as file:
        for row in filter(lambda row: row["Filename"], csv.DictReader(file)):
            keys = [f"v{k}_" for k in range(1, 11) if row[f"v{k}_name"]]
            ranges = {
                row[k + "name"]: (float(row[k + "low"]), float(row[k + "high"])) for k in keys
            }
            yield Problem(int(row["Number"]), row["Filename"], row["Formula"], ranges)


def timed(fit, X, y):
    start = time.process_time()
    return fit(X, y), time.process_time() - start


def is_product(expression):
    bases = (factor.as_base_exp()[0] for factor in sympy.Mul.make_args(expression))
    return all(base.is_Symbol or base.is_number for base in bases)


def peer_formulas(X, y, seconds, names):
    """Operon's whole front of length against error, found in no less than `seconds`."""
    from pyoperon.sklearn import SymbolicRegressor

    peer = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,constant,variable,square,sqrt,exp,log,sin,cos,tanh,asin",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        max_length=30,
        population_size=500,
        pool_size=500,
        generations=10**6,
        max_evaluations=10**9,
        n_threads=1,
        warm_start=True,
    )
    # Its limit is by the clock, so on a busy machine it is resumed until it has had its CPU time.
    end, seeds = time.process_time() + seconds, itertools.count()
    while (left := end - time.process_time()) > 0:
        peer.set_params(max_time=int(np.ceil(left)), random_state=next(seeds))
        peer.fit(np.asfortranarray(X), y)
    texts = [peer.get_model_string(each["tree"], 9, names) for each in peer.pareto_front_]
    return [parsed(text, names) for text in texts]


def peer_recovers(formulas, names, X, y):
    """Any member of its front counts, with or without the offset that it always adds."""
    near = [each for each in formulas if misfit(each, names, X, y) <= 0.02]
    options = (form for each in near for form in (each.as_coeff_Add()[1], each))
    return any(is_recovered(each, names, X, y, forgives_idle=True) for each in options)


def attempt(problem, options):
    rng = np.random.default_rng([options.seed, problem.number])
    truth = parsed(problem.formula, problem.ranges)
    X, fresh = problem.rows(2 * ROWS, options.idle, rng).reshape(2, ROWS, -1)
    own = len(problem.ranges)
    y, clean = (evaluated(truth, list(problem.ranges), each[:, :own]) for each in (X, fresh))
    y = y + options.noise * (y if problem.is_proportional else rms(y)) * rng.normal(size=ROWS)
    order = rng.permutation(X.shape[1])
    X, fresh, names = X[:, order], fresh[:, order], [f"x{j + 1}" for j in range(len(order))]

    regressor, seconds = timed(LawRegressor().fit, X, y)
    law = regressor.law_
    printed = as_printed(law, names)
    recovered = is_recovered(printed, names, fresh, clean)
    # On clean rows a long series may come within 1e-8. If it says that it is one, it is no find.
    recovered &= bool(options.noise) or law.verdict != "approximate"
    is_far = misfit(printed, names, fresh, clean) >= options.noise
    peer = None, None
    if options.peer:
        formulas, spent = timed(lambda X, y: peer_formulas(X, y, 10 * seconds, names), X, y)
        peer = peer_recovers(formulas, names, fresh[:200], clean[:200]), spent
    if options.verbose:
        outcome = "ok" if recovered else f"missed {problem.formula}:"
        print(problem.number, problem.name, f"{seconds:.1f} s", outcome, law, flush=True)
        if options.peer:
            print(f"    Operon {peer[1]:.1f} s", "ok" if peer[0] else "missed", flush=True)
    return Outcome(
        problem,
        recovered,
        not recovered and is_far and law.verdict != "approximate",
        seconds,
        timed(HistGradientBoostingRegressor().fit, X, y)[1],
        is_product(truth),
        *peer,
    )


def summary(name, outcomes):
    def ratio(chosen):
        boosting = sum(each.boosting_seconds for each in chosen)
        return f"{sum(each.seconds for each in chosen) / boosting:.1f}" if chosen else ""

    row = [
        name,
        f"{sum(each.is_recovered for each in outcomes)} of {len(outcomes)}",
        sum(each.misleads for each in outcomes),
        f"{np.mean([each.seconds for each in outcomes]):.2f}",
        ratio(outcomes),
        ratio([each for each in outcomes if each.is_product]),
    ]
    if outcomes[0].peer_seconds is not None:
        row.append(sum(each.peer_recovered for each in outcomes))
        row.append(f"{np.mean([each.peer_seconds for each in outcomes]):.1f}")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, default=0.01, help="as a share of the RMS")
    parser.add_argument("--idle", type=int, default=0, help="columns that play no part")
    parser.add_argument("--half", choices=["odd", "even"])
    parser.add_argument("--every", type=int, default=1, help="take only every so many formulas")
    parser.add_argument("--seed", type=int, default=1)
    for flag in ("--textbook", "--peer", "--verbose"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()

    problems = [
        each
        for each in (TEXTBOOK if options.textbook else feynman())
        if options.half in (None, ["even", "odd"][each.number % 2])
    ]
    outcomes = [attempt(each, options) for each in problems[:: options.every]]
    halves = {
        name: [each for each in outcomes if each.problem.number % 2 in remainders]
        for name, remainders in [("odd", [1]), ("even", [0]), ("all", [0, 1])]
    }
    header = ["formulas", "recovered", "misleading", "CPU s", "over boosting", "for products"]
    header += ["Operon recovered", "Operon CPU s"] * options.peer
    print_table(header, [summary(name, each) for name, each in halves.items() if each])


if __name__ == "__main__":
    main()
