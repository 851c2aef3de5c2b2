"""How often the default settings print exactly the right equations, and none where there is none.

Run: python benchmarks/discovery.py [SECTION ...] [--runs N] [--no-baseline] [--tuning-only]
                                    [--misses] [--jobs N]
"""

import argparse
import os
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import baseline
import measurements
import pandas as pd
import real_tables
import trials
from common import print_table
from polynomials import from_sympy
from scoring import Equation
from threadpoolctl import threadpool_limits

from vanishing import VCA


def up_to_two_percent(results):
    low = results[results.column != f"{trials.SHAPE_NOISES[-1]:.1%}"]
    return f"with noise up to 2%, {_share(low.right)}"


def where_found_alone(results):
    runs = results.pivot(index=["row", "run"], columns="column", values="right")
    alone, *others = results.column.unique()
    shares = (f"among {each} {_share(runs[each][runs[alone]])}" for each in others)
    return f"of the runs in which the law is found alone, {'; '.join(shares)}"


class Section(NamedTuple):
    title: str
    trials: Callable
    has_baseline: bool = True
    #: Tables with no law have no second set, and what is counted is the wrong runs.
    has_laws: bool = True
    summary: Callable | None = None


SECTIONS = {
    "shapes": Section("Shapes, by noise", trials.of_shapes, False, summary=up_to_two_percent),
    "ledgers": Section("Ledgers", trials.of_ledgers),
    "laws": Section("Textbook laws, by where the noise is", trials.of_laws),
    "responses": Section("Smooth functions with no polynomial law", trials.of_responses, False),
    "idle": Section(
        "One law among idle columns", trials.among_idle_columns, summary=where_found_alone
    ),
    "gaps": Section("Ledgers with four more idle columns, and gaps", trials.with_gaps),
    "decades": Section("Proportional noise over many decades", trials.over_decades),
    "clumps": Section("Shapes with a clump at one of their points", trials.with_clumps, False),
    "robust": Section("Shapes with wild rows, and robust=True", trials.with_wild_rows, False),
    "drifts": Section("Independent drifting series", trials.of_drifts, has_laws=False),
    "clouds": Section("Clouds", trials.of_clouds, has_laws=False),
}
#: These read files under $VANISHING_SHARED.
FILE_SECTIONS = {"tables": real_tables.report, "measurements": measurements.report}


def discover(trial):
    vca = VCA(robust=trial.robust).fit(trial.table)
    expressions = vca.equations()
    # Versions without `laws_` give no verdicts.
    verdicts = [law.verdict for law in getattr(vca, "laws_", [])] or [None] * len(expressions)
    return [
        Equation(str(each), from_sympy(each), verdict)
        for each, verdict in zip(expressions, verdicts, strict=True)
    ]


def attempt(method, trial):
    """One record of the results."""
    crashed = False
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        try:
            equations = method(trial)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"crashed at {place.filename}:{place.lineno} with {repr(error)[:300]}"
            equations, crashed = [], True
        else:
            fault = trial.judge.fault(equations)
    lines = [f"- {trial.row}, {trial.column}, {trial.run}: {fault}", f"expected: {trial.judge}"]
    lines += [f"printed: {each}" for each in equations]
    cell = {"row": trial.row, "column": trial.column, "run": trial.run}
    return cell | {"right": fault is None, "crashed": crashed, "story": "\n  - ".join(lines)}


def report(section, part, cases, options, mapper):
    methods = {"vanishing": discover}
    if section.has_baseline and not options.no_baseline:
        methods["baseline"] = baseline.discover
    results = {
        name: pd.DataFrame(mapper(partial(attempt, method), cases))
        for name, method in methods.items()
    }
    print(f"## {section.title}{part}\n")
    _print_counts(section, results)
    for name, each in results.items():
        if section.summary:
            print(f"{name}: {section.summary(each)}.\n")
        if each.crashed.any():
            print(f"{name} crashed in {each.crashed.sum()} runs, first in:\n")
            print(each.story[each.crashed].iloc[0], end="\n\n")
    ours = results["vanishing"]
    if options.misses and not ours.right.all():
        print("Misses:\n", *ours.story[~ours.right], "", sep="\n")


def _print_counts(section, results):
    table = {}
    for name, each in results.items():
        counted = each.right if section.has_laws else ~each.right
        for column, cells in counted.groupby(each.column, sort=False):
            counts = cells.groupby(each.row, sort=False).agg(lambda x: f"{x.sum()}/{len(x)}")
            label = column if name == "vanishing" else f"{name}: {column}"
            table[label] = {**counts, "all": _share(cells)}
        verb = "is right" if section.has_laws else "gives an equation"
        print(f"{name} {verb} in {_share(counted)}.\n")
    print_table(["", *table], pd.DataFrame(table).itertuples())
    print(flush=True)


def _share(flags):
    return f"{flags.sum()}/{len(flags)} ({flags.mean():.1%})" if len(flags) else "0/0"


def _options():
    names = [*SECTIONS, *FILE_SECTIONS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(names))
    parser.add_argument(
        "--runs",
        type=int,
        default=5,
        help="for each cell; ledgers have at most 4, and laws 2 for each noise level",
    )
    parser.add_argument("--no-baseline", action="store_true", help="skip subset regression")
    parser.add_argument("--tuning-only", action="store_true", help="skip the second sets")
    parser.add_argument("--misses", action="store_true", help="print each run that fails")
    parser.add_argument("--jobs", type=int, default=1, help="processes, each with one BLAS thread")
    options = parser.parse_args()
    if unknown := [each for each in options.sections if each not in names]:
        parser.error(f"no section is named {unknown[0]}. Choose from {', '.join(names)}.")
    if min(options.runs, options.jobs) < 1:
        parser.error("--runs and --jobs must be at least 1.")
    options.sections = options.sections or names
    return options


def _parts(section, options):
    if not section.has_laws:
        yield "", section.trials(options.runs)
        return
    yield ": tuning", section.trials(False, options.runs)
    if not options.tuning_only:
        yield ": second set", section.trials(True, options.runs)


def main():
    options = _options()
    # For the commands that `tables` starts.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with ProcessPoolExecutor(options.jobs) if options.jobs > 1 else nullcontext() as pool:
        mapper = pool.map if pool else map
        for name in options.sections:
            if name in SECTIONS:
                for part, cases in _parts(SECTIONS[name], options):
                    report(SECTIONS[name], part, list(cases), options, mapper)
            elif shared := os.environ.get("VANISHING_SHARED"):
                FILE_SECTIONS[name](Path(shared), mapper)
            else:
                print(f"Skipped {name}, since VANISHING_SHARED is not set.\n")


if __name__ == "__main__":
    main()
