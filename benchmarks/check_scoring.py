"""Check that the judges of the discovery benchmark accept true equations and refuse wrong ones.

Run: python benchmarks/check_scoring.py
"""

import os
from pathlib import Path

import ledgers
import numpy as np
import polynomials as poly
import real_tables
import shapes
import trials
from scoring import Equation, Nothing

#: Other answers for a ledger, and whether each is right.
ANSWERS = [
    (
        ledgers.invoices,
        "price*count - subtotal, 0.19*price*count - tax, 1.19*subtotal - total",
        True,
    ),
    (
        ledgers.invoices,
        "price*count - subtotal, 0.19*price*count - tax, 0.19*subtotal - tax",
        False,
    ),
    (ledgers.orders, "price*count - 5*tax, 6*tax + shipping - total", True),
    (ledgers.bank, "opening - 250*interest, 1.004*opening + credit - debit - closing", True),
    (ledgers.exams, "total - 3*mean, first + second + third - 3*mean", True),
    (ledgers.exams, "first + second + third - total, first + second + third - 3*mean", False),
    (ledgers.fuel, "km*per_100 - 100*litres + litres*price - cost, litres*price - cost", False),
    (ledgers.resistor, "1.001*ohms*amps - volts", True),
    (ledgers.resistor, "1.05*ohms*amps - volts", False),
    (ledgers.resistor, "ohms*amps**2 - volts*amps", False),
    (ledgers.resistor, "ohms**2*amps**2 - volts**2", False),
    (ledgers.resistor, "ohms*amps - volts + 1e-9", False),
    (ledgers.resistor, "100*amps - volts", False),
    (ledgers.survey, "age - cm", False),
]
#: For each real table, an answer and how many of the known results it meets.
REAL_ANSWERS = [
    *((name, list(laws.values()), len(laws)) for name, laws in real_tables.LISTED.items()),
    ("jena.csv", ['"sh (g/kg)"*(1000 - 0.378*"H2OC (mmol/mol)") - 622*"H2OC (mmol/mol)"'], 1),
    ("jena.csv", ['"rh (%)"*"VPmax (mbar)" - "p (mbar)"*"H2OC (mmol/mol)"/10'], 1),
    ("jena.csv", ['"rh (%)"*("VPact (mbar)" + "VPdef (mbar)") - 100*"VPact (mbar)"'], 1),
    ("jena.csv", ['"p (mbar)"*("VPmax (mbar)" - "VPact (mbar)" - "VPdef (mbar)")'], 0),
    ("exoplanets.csv", ["semimajoraxis**3 - 2*hoststar_mass*(period/365.25)**2"], 0),
    ("exoplanets.csv", ["semimajoraxis**3 - (period/365.25)**2"], 0),
    ("fundamentals.csv", ['"Total Equity" + "Total Liabilities" - "Total Assets"'] * 2, 1),
    *(("household.txt", [form], 1) for form in real_tables.POWER),
    ("euroc.csv", [real_tables.QUATERNION], 1),
    ("kitti.txt", ["x1**2 + x2**2 + x3**2 - 1", "x4 - x8"], 0),
    ("imu.csv", [" + ".join(f'"{each}"**2' for each in real_tables.MAGNETOMETER) + " - 1900"], 1),
    ("gt_2015.csv", ["TEY - 14.18*CDP + 37.6"], 1),
    ("gt_2015.csv", ["TEY - CDP"], 0),
    ("pontius.csv", ["deflection - 6.7e-4 - 7.3206e-7*load + 3.16e-15*load**2"], 1),
    ("pontius.csv", ["deflection - 6.7e-4 - 7.33e-7*load + 3.16e-15*load**2"], 0),
    ("mug_scene.csv", ["0.0163*x - 0.8375*y - 0.5462*z + 0.529"], 1),
    ("mug_table.csv", ["0.0163*x - 0.8375*y - 0.5462*z + 0.54"], 0),
    ("mug_top.csv", ["(u - 615.3)**2 + (v + 59)**2 - 38.7**2"], 1),
    ("mug_top.csv", ["(u - 605)**2 + (v + 59)**2 - 38.7**2"], 0),
    (
        "box.csv",
        [
            "(0.709*x - 0.267*y + 0.653*z + 1.102)*(0.603*x + 0.102*y - 0.792*z - 0.833)"
            "*(0.138*x + 0.94*y + 0.312*z + 0.693)"
        ],
        1,
    ),
    ("box.csv", ["x*y*z"], 0),
]


def printed(polynomials, verdict=None):
    return [Equation(poly.to_text(each), each, verdict) for each in polynomials]


def check_laws(judge):
    laws = [poly.parse(each) for each in judge.texts]
    assert judge.fault(printed(laws)) is None, judge
    if laws:
        first, *rest = laws
        term = max(first, key=len)
        assert judge.fault(printed(rest)), judge
        assert judge.fault(printed(laws, "approximate")), judge
        assert judge.fault(printed([first | {term: 2 * first[term]}, *rest])), judge


def check_variety(judge):
    """The true generators are the null vectors of the terms on the exact points."""
    terms = poly.monomials(judge.exact, judge.degrees[0])
    values = poly.term_values(terms, judge.exact)
    sizes = np.linalg.norm(values, axis=0)
    vectors = np.linalg.svd(values / sizes, full_matrices=False)[2][-len(judge.degrees) :] / sizes
    true = [dict(zip(terms, each, strict=True)) for each in vectors]
    assert judge.fault(printed(true)) is None, judge
    assert judge.fault(printed(true[1:])), judge
    assert judge._replace(exact=judge.exact * 1.2).fault(printed(true)), judge
    assert len(true) == 1 or judge.fault(printed([true[1], *true[1:]])), judge


def check_real_tables(folder):
    for name, texts, count in REAL_ANSWERS:
        equations = [Equation(each, poly.parse(each)) for each in texts]
        findings = real_tables.CHECKS[name](equations, real_tables.read(folder / name))
        assert sum(each.is_met for each in findings) == count, (name, texts)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for is_second in (False, True):
        for section in (trials.of_ledgers, trials.of_laws, trials.over_decades):
            for trial in section(is_second, 1):
                check_laws(trial.judge)
    for (_, degrees), shape in (shapes.TUNING | shapes.SECOND).items():
        if len(set(degrees)) == 1:
            check_variety(shapes.measured(shape, degrees, 0.001, rng)[1])
    for ledger, answer, is_right in ANSWERS:
        fault = ledger.measured(500, rng)[1].fault(printed(map(poly.parse, answer.split(","))))
        assert (fault is None) == is_right, (answer, fault)
    assert Nothing().fault(printed([poly.parse("x1 - x2")], "approximate"))
    if shared := os.environ.get("VANISHING_SHARED"):
        check_real_tables(Path(shared) / "tables")
    print("The judges accept the true equations and refuse the wrong ones.")
