"""The generated tables of each section of the discovery benchmark.

Each function yields the trials for the tuning sets or the second ones, `runs` times over.
"""

from itertools import product
from typing import NamedTuple

import laws
import ledgers
import numpy as np
import pandas as pd
import shapes
import spoilers
from numpy.random import default_rng
from scoring import Laws, Nothing, Variety

SEED = 1
SHAPE_NOISES = (0.001, 0.005, 0.01, 0.02, 0.05)
CLOUD_COLUMNS = (2, 3, 4, 6, 9)
DRIFT_COLUMNS, DRIFT_ROWS = (2, 3, 4, 6, 10), (200, 500, 1000, 2000, 5000)
LEDGER_ROWS = (2000, 500, 1000, 300)
LAW_NOISES, LAW_ROWS = (0.002, 0.01, 0.03), (300, 1500)
IDLE_COUNTS = (0, 5, 25, 100)
DECADES = (2, 4, 6)
CLUMP_SHARES, WILD_SHARES = (0.5, 0.9), (0.1, 0.25, 0.4)
#: The noise of the sections that vary something else.
NOISE = 0.01

_ROUND = {("circle", (2,)): shapes.circle(), ("sphere", (2,)): shapes.sphere(1, 1, 1)}
_PLAIN = {"circle", "quarter circle", "cubic graph", "plane in 5-D", "ellipse in 4-D", "cone"}
_PLAIN |= {"half ellipse", "parabola", "hyperplane in 8-D", "sphere in a 5-D flat", "saddle"}


class Trial(NamedTuple):
    #: Its cell in the printed table, and what tells it from the others in that cell.
    row: str
    column: str
    run: str
    table: pd.DataFrame
    judge: Laws | Variety | Nothing
    robust: bool = False


def of_shapes(is_second, runs):
    for i, ((name, degrees), shape) in enumerate(_set(shapes, is_second).items()):
        for (j, noise), run in product(enumerate(SHAPE_NOISES), range(runs)):
            case = shapes.measured(shape, degrees, noise, default_rng([SEED, i, j, run]))
            yield Trial(name, f"{noise:.1%}", f"run {run}", *case)


def of_ledgers(is_second, runs):
    for ledger, (seed, n_rows) in product(_set(ledgers, is_second), enumerate(LEDGER_ROWS[:runs])):
        case = ledger.measured(n_rows, default_rng(seed))
        yield Trial(ledger.name, "right", f"{n_rows} rows", *case)


def of_laws(is_second, runs):
    for (name, law), kind in product(_named_laws(is_second), laws.NOISE_KINDS):
        for noise, (seed, n_rows) in product(LAW_NOISES, enumerate(LAW_ROWS[:runs])):
            case = law.measured(kind, noise, n_rows, default_rng(seed))
            yield Trial(name, kind, f"{noise:.1%}, {n_rows} rows", *case)


def of_responses(is_second, runs):
    cases = laws.SECOND_RESPONSES if is_second else laws.TUNING_RESPONSES
    for (i, law), (j, kind) in product(enumerate(cases), enumerate(laws.NOISE_KINDS)):
        for (k, noise), run in product(enumerate(LAW_NOISES), range(runs)):
            case = law.measured(kind, noise, LAW_ROWS[0], default_rng([SEED, i, j, k, run]))
            yield Trial(f"`{law.formula}`", kind, f"{noise:.1%}, run {run}", *case)


def among_idle_columns(is_second, runs):
    def widened(name, run, table, judge, rng):
        for count in IDLE_COUNTS:
            wide = spoilers.with_idle_columns(table, count, rng)
            yield Trial(name, f"{count} idle", f"run {run}", wide, judge)

    for (i, (name, law)), run in product(enumerate(_named_laws(is_second)), range(runs)):
        rng, kind = default_rng([SEED, i, run]), laws.NOISE_KINDS[(i + run) % 3]
        yield from widened(name, run, *law.measured(kind, NOISE, 500, rng), rng)
    if is_second:
        return
    for ((name, degrees), shape), run in product(_ROUND.items(), range(runs)):
        rng = default_rng([SEED, run])
        yield from widened(name, run, *shapes.measured(shape, degrees, NOISE, rng), rng)


def with_gaps(is_second, runs):
    for (i, ledger), run in product(enumerate(_set(ledgers, is_second)), range(runs)):
        rng = default_rng([SEED, i, run])
        table, judge = ledger.measured(2000, rng)
        table = spoilers.with_idle_columns(table, 4, rng)
        is_sparse = table.columns.isin([rng.choice(ledger.columns), "idle1", "idle2"])
        shares = {"no gaps": 0, "5% of cells": 0.05, "25% of cells": 0.25}
        shares["5%, and 85% of three columns"] = np.where(is_sparse, 0.85, 0.05)
        for column, share in shares.items():
            gappy = spoilers.with_gaps(table, share, rng)
            yield Trial(ledger.name, column, f"run {run}", gappy, judge)


def over_decades(is_second, runs):
    cases = laws.SECOND_OVER_DECADES if is_second else laws.TUNING_OVER_DECADES
    for (i, law), decades, run in product(enumerate(cases), DECADES, range(runs)):
        case = law.over_decades(decades, NOISE, 500, default_rng([SEED, i, decades, run]))
        yield Trial(f"`{law.formula}`", f"{decades} decades", f"run {run}", *case)


def with_clumps(is_second, runs):
    for name, run, table, judge, rng in _plain_shapes(is_second, runs):
        for share in CLUMP_SHARES:
            clumped = spoilers.with_clump(table, judge.exact.iloc[0], judge.noise, share, rng)
            yield Trial(name, f"{share:.0%} of rows", run, clumped, judge)


def with_wild_rows(is_second, runs):
    kinds = {"clutter": spoilers.with_clutter, "fill": spoilers.with_fill_values}
    for name, run, table, judge, rng in _plain_shapes(is_second, runs):
        for (kind, spoil), share in product(kinds.items(), WILD_SHARES):
            spoiled = spoil(table, share, rng)
            yield Trial(name, f"{kind} {share:.0%}", run, spoiled, judge, robust=True)


def of_clouds(runs):
    """Half are rotated, and half have a random unit for each column."""
    for i, (name, cloud) in enumerate(shapes.CLOUDS.items()):
        for (j, n_columns), run in product(enumerate(CLOUD_COLUMNS), range(runs + runs % 2)):
            rng = default_rng([SEED, i, j, run])
            X = cloud(rng, (rng.integers(300, 1001), n_columns))
            X = shapes.moved(X, rng) if run % 2 else X * 10 ** rng.uniform(-3, 3, n_columns)
            yield Trial(name, f"{n_columns} columns", f"run {run}", shapes.framed(X), Nothing())


def of_drifts(runs):
    for i, (name, drift) in enumerate(shapes.DRIFTS.items()):
        for (j, n_columns), run in product(enumerate(DRIFT_COLUMNS), range(runs)):
            rng, n_rows = (
                default_rng([SEED, i, j, run]),
                DRIFT_ROWS[(i + j + run) % len(DRIFT_ROWS)],
            )
            table = shapes.framed(
                drift(rng, (n_rows, n_columns)) * 10 ** rng.uniform(-3, 3, n_columns)
            )
            yield Trial(name, f"{n_columns} columns", f"run {run}, {n_rows} rows", table, Nothing())


def _set(module, is_second):
    return module.SECOND if is_second else module.TUNING


def _named_laws(is_second):
    """Numbered, because one formula is measured over two ranges."""
    return [(f"{i}. `{law.formula}`", law) for i, law in enumerate(_set(laws, is_second), 1)]


def _plain_shapes(is_second, runs):
    for i, ((name, degrees), shape) in enumerate(_set(shapes, is_second).items()):
        for run in range(runs if name in _PLAIN else 0):
            rng = default_rng([SEED, i, run])
            yield name, f"run {run}", *shapes.measured(shape, degrees, NOISE, rng), rng
