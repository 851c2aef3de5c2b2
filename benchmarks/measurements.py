"""The equations of a magnetometer and of two tracked pendulums, of which the second is damped."""

import numpy as np
import sympy
from common import print_table

from vanishing import VCA

COLUMNS = {"mag_out.txt": [0, 1, 2], "real_pend_circle_1.txt": [2, 3], "real_pend_h_1.txt": [2, 3]}


def described(X):
    vca, parts = VCA().fit(X), []
    for equation in vca.equations():
        parts.append(f"`{equation}`")
        symbols = sorted(equation.free_symbols, key=str)
        if sympy.total_degree(equation) == 2:
            centre = sympy.solve([equation.diff(each) for each in symbols], symbols)
            parts.append(f"centre {[sympy.N(each, 4) for each in dict(centre).values()]}")
    if not parts:
        return "none"
    return ", ".join([*parts, f"RMS distance {np.sqrt(np.mean(vca.distance(X) ** 2)):.3g}"])


def report(shared, mapper):
    tables = [
        np.loadtxt(shared / "files" / name, comments="%")[:, columns]
        for name, columns in COLUMNS.items()
    ]
    print("## A magnetometer and two pendulums\n")
    print_table(["file", "equations"], zip(COLUMNS, mapper(described, tables), strict=True))
    print()
