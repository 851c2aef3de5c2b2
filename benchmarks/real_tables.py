"""What `vanishing discover FILE` prints for published tables, against what is known of them.

Each check takes the printed equations and the table, and yields a Finding for each known result.
"""

import json
import subprocess
import sys
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import polynomials as poly
from common import print_table
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from scoring import Equation, claims, nearest_true

#: How far the ratio of two printed coefficients may be from the known one.
COEFFICIENT_ERROR = 0.1

_P, _T, _VP = '"p (mbar)"', '"T (degC)"', '"VPact (mbar)"'
JENA = {
    "VPmax = VPact + VPdef": f'"VPmax (mbar)" - {_VP} - "VPdef (mbar)"',
    "relative humidity": f'"rh (%)"*"VPmax (mbar)" - 100*{_VP}',
    "water concentration": f'{_P}*"H2OC (mmol/mol)" - 1000*{_VP}',
    "specific humidity": f'"sh (g/kg)"*({_P} - 0.378*{_VP}) - 622*{_VP}',
    "air density": f'"rho (g/m**3)"*({_T} + 273.15) - 348.4*({_P} - 0.378*{_VP})',
}
EXOPLANETS = {"Kepler's third law": "semimajoraxis**3 - hoststar_mass*(period/365.25)**2"}
FUNDAMENTALS = {
    "gross profit": '"Gross Profit" - "Total Revenue" + "Cost of Revenue"',
    "EBIT": '"Earnings Before Interest and Tax" - "Earnings Before Tax" - "Interest Expense"',
    "equity and liabilities": '"Total Equity" + "Total Liabilities" - "Total Liabilities & Equity"',
    "total assets": '"Total Assets" - "Total Liabilities & Equity"',
    "investing cash flow": (
        '"Net Cash Flows-Investing" - "Capital Expenditures" - Investments'
        ' - "Other Investing Activities"'
    ),
    "net cash flow": (
        '"Net Cash Flow" - "Net Cash Flow-Operating" - "Net Cash Flows-Investing"'
        ' - "Net Cash Flows-Financing" - "Effect of Exchange Rate"'
    ),
    "current assets": (
        '"Total Current Assets" - "Cash and Cash Equivalents" - "Short-Term Investments"'
        ' - "Net Receivables" - Inventory - "Other Current Assets"'
    ),
    "earnings per share": '"Earnings Per Share"*"Estimated Shares Outstanding" - "Net Income"',
}
POWER = (
    "Global_active_power - Voltage*Global_intensity/1000",
    "Global_active_power**2 + Global_reactive_power**2 - (Voltage*Global_intensity/1000)**2",
)
QUATERNION = " + ".join(f'"q_RS_{axis} []"**2' for axis in "wxyz") + " - 1"
ROTATION = ["x1", "x2", "x3", "x5", "x6", "x7", "x9", "x10", "x11"]
MAGNETOMETER = [f"Magnetometer {axis} (uT)" for axis in "XYZ"]
#: NIST's certified coefficients of the deflection, with their standard errors.
PONTIUS = {
    (): (6.7357e-4, 1.0794e-4),
    ("load",): (7.32059e-7, 1.5782e-10),
    ("load", "load"): (-3.1608e-15, 4.8665e-17),
}


class Finding(NamedTuple):
    result: str
    is_met: bool
    #: The printed equations that state it.
    equations: list[Equation]


def listed(laws, equations, table):
    """Each law, or a true equation that is no longer and can take its place among the others."""
    known = [poly.parse(each) for each in laws.values()]
    typical = table[poly.columns(*known)].abs().replace(0, np.nan).median()
    scatter = np.random.default_rng(0).uniform(0.8, 1.25, (200, len(typical)))
    exact = poly.onto_zero_set(known, pd.DataFrame(scatter, columns=typical.index) * typical)
    normals = _normals(known, exact)
    # A true equation's gradient is a combination of those of the laws that it rests on.
    candidates, mixes = [], np.empty((0, len(known)))
    for each in sorted(equations, key=lambda each: len(each.polynomial)):
        if true := _true_version(each.polynomial, exact):
            mix = np.linalg.lstsq(normals.T, _normals([true], exact)[0])[0]
            if np.linalg.matrix_rank(np.vstack([mixes, mix]), 1e-7) > len(mixes):
                candidates.append(each)
                mixes = np.vstack([mixes, mix])
    lengths = np.array([len(each.polynomial) for each in candidates])
    can_replace = (np.abs(mixes) > 1e-7) & (lengths[:, None] <= [len(each) for each in known])
    pairs = zip(*linear_sum_assignment(can_replace, maximize=True), strict=True)
    found = {j: [candidates[i]] for i, j in pairs if can_replace[i, j]}
    for j, name in enumerate(laws):
        yield Finding(name, j in found, found.get(j, []))


def power(equations, table):
    findings = [each for form in POWER for each in listed({"": form}, equations, table)]
    stated = [equation for each in findings for equation in each.equations]
    yield Finding("power = voltage x intensity", bool(stated), stated)


def rotation(equations, table):
    exact = pd.DataFrame(Rotation.random(200, 0).as_matrix().reshape(-1, 9), columns=ROTATION)
    true = [
        each
        for each in equations
        if set(poly.columns(each.polynomial)) <= set(ROTATION)
        and np.quantile(poly.distances(each.polynomial, exact), 0.9) < 1e-3
    ]
    normals = _normals([each.polynomial for each in true], exact)
    is_whole = len(true) >= 6 and np.linalg.matrix_rank(normals, 1e-3) == 6
    yield Finding("a rotation matrix (six independent laws)", is_whole, true)
    used = poly.columns(*claims(equations))
    yield Finding("columns 4, 8 and 12 are in no law", set(used) <= set(ROTATION), [])


def sphere(names, radii, width, equations, table):
    """A round one, with a radius between `radii` and most rows within `width`."""

    def is_right(p):
        squares = np.array([p.get((name, name), 0) for name in names])
        allowed = {*poly.monomials(names, 1), *((name, name) for name in names)}
        if not (set(p) <= allowed and squares[0] and np.allclose(squares / squares[0], 1, 0.01)):
            return False
        centre = np.array([p.get((name,), 0) for name in names]) / (-2 * squares[0])
        squared_radius = centre @ centre - p.get((), 0) / squares[0]
        return (
            radii[0] ** 2 < squared_radius < radii[1] ** 2 and _near(p, table, width).mean() > 0.6
        )

    noun = "circle" if len(names) == 2 else "sphere"
    yield _any(f"a {noun} of radius {radii[0]} to {radii[1]}", is_right, equations)


def turbine(equations, table):
    def is_right(p):
        is_linear = poly.degree(p) == 1 and ("TEY",) in p
        return is_linear and _rms(poly.values(p, table) / p["TEY",]) < 0.2 * table.TEY.std()

    yield Finding("no law that is not approximate", not claims(equations), [])
    yield _any("TEY is nearly linear in the rest", is_right, equations)


def pontius(equations, table):
    def is_right(p):
        return set(p) == {*PONTIUS, ("deflection",)} and all(
            abs(-p[term] / p["deflection",] - value) <= error
            for term, (value, error) in PONTIUS.items()
        )

    yield _any("the certified parabola, within one standard error", is_right, equations)


def tabletop(equations, table):
    def is_right(p):
        return poly.degree(p) == 1 and _near(p, table, 0.003).mean() > 0.8

    yield _any("a plane", is_right, equations)


def box(equations, table):
    def is_right(equation):
        factors = poly.factors(equation.text)
        if [poly.degree(each) for each in factors] != [1, 1, 1]:
            return False
        faces = np.array([_near(each, table, 0.015) for each in factors])
        return faces.any(axis=0).mean() > 0.85

    stated = list(filter(is_right, equations))
    yield Finding("three planes, as factors", bool(stated), stated)


#: Their laws are counted together.
LISTED = {"jena.csv": JENA, "exoplanets.csv": EXOPLANETS, "fundamentals.csv": FUNDAMENTALS}
CHECKS = {name: partial(listed, laws) for name, laws in LISTED.items()} | {
    "household.txt": power,
    "euroc.csv": partial(listed, {"a unit quaternion": QUATERNION}),
    "kitti.txt": rotation,
    # The median field is 43.5. A smaller sphere can pass through the spots where the sensor rested.
    "imu.csv": partial(sphere, MAGNETOMETER, (41, 46), 2),
    "gt_2014.csv": turbine,
    "gt_2015.csv": turbine,
    "pontius.csv": pontius,
    "mug_table.csv": tabletop,
    "mug_scene.csv": tabletop,
    # This file is in millimetres.
    "mug_top.csv": partial(sphere, ["u", "v"], (38, 40), 2),
    "box.csv": box,
}


def read(path):
    if path.name == "kitti.txt":
        return pd.read_csv(path, sep=" ", names=[f"x{i + 1}" for i in range(12)])
    separator = ";" if path.name == "household.txt" else ","
    table = pd.read_csv(path, sep=separator, na_values="?", encoding="latin-1")
    return table.rename(columns=str.strip).select_dtypes("number")


def discover(path):
    """The printed equations, and the last line of the error if the command failed."""
    command = [sys.executable, "-m", "vanishing", "discover", str(path), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return [], f"exit code {done.returncode}: " + done.stderr.strip().rpartition("\n")[2]
    return [
        Equation(each["expression"], _polynomial(each["terms"]), each.get("verdict"))
        for each in json.loads(done.stdout)["equations"]
    ], None


def _polynomial(terms):
    """From JSON. A logarithm is one more column."""

    def factors(term):
        logs = {f"log({name})": count for name, count in term.get("logs", {}).items()}
        return tuple(sorted(Counter(term["powers"] | logs).elements()))

    return {factors(each): each["coefficient"] for each in terms}


def examine(path):
    """The findings, the other equations that were printed, and any error."""
    equations, error = discover(path)
    findings = list(CHECKS[path.name](equations, read(path)))
    if error:
        findings = [each._replace(is_met=False) for each in findings]
    stated = [equation for each in findings for equation in each.equations]
    return findings, [each for each in equations if each not in stated], error


def report(shared, mapper):
    paths = [shared / "tables" / name for name in CHECKS]
    rows, remarks, found = [], [], []
    for name, (findings, others, error) in zip(CHECKS, mapper(examine, paths), strict=True):
        for result, is_met, equations in findings:
            verdicts = sorted({each.verdict or "none" for each in equations})
            rows.append([name, result, "yes" if is_met else "no", ", ".join(verdicts)])
        if name in LISTED:
            found += findings
        if error or others:
            remarks.append("\n  - ".join([f"- {name}", *map(str, others or [error])]))
    printed = sum(each.is_met for each in found)
    claimed = sum(bool(claims(each.equations)) for each in found)
    print(f"## Real tables\n\nOf the {len(found)} laws of {', '.join(LISTED)}:")
    print(f"{printed} are printed in their shortest form, {printed - claimed} as approximate.\n")
    print_table(["file", "known result", "met", "verdict"], rows)
    print("\nAll else that was printed:\n", *remarks, "", sep="\n")


def _true_version(printed, exact):
    has_common_factor = set.intersection(*map(set, printed))
    if has_common_factor or not set(poly.columns(printed)) <= set(exact):
        return None
    if true := nearest_true(printed, exact):
        ratios = poly.coefficients(printed) / poly.coefficients(true)
        if np.ptp(ratios) <= COEFFICIENT_ERROR:
            return true
    return None


def _normals(polynomials, exact):
    """The unit gradients at the first row."""
    normals = [poly.gradients(each, exact)[0] * exact.std().to_numpy() for each in polynomials]
    return np.array([each / np.linalg.norm(each) for each in normals])


def _any(result, is_right, equations):
    stated = [each for each in equations if is_right(each.polynomial)][:1]
    return Finding(result, bool(stated), stated)


def _near(polynomial, table, width):
    return poly.distances(polynomial, table) < width


def _rms(values):
    return np.sqrt(np.mean(values**2))
