"""A plain rival: subset regression of each column, or its square, on monomials of the others.

Subsets grow by forward selection with replacement, and the extended BIC picks the size, and picks
between absolute and relative errors. The best fit with a high R² is reported, its column is
removed, and the search repeats. Negative powers are allowed, and cleared afterwards.
"""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import polynomials as poly
from scoring import Equation

MAX_INPUTS, MAX_TERMS, MAX_DEGREE = 5, 5, 3
#: These three were chosen on the tuning sets. The first multiplies the BIC's charge for a term.
PENALTY = 2
MIN_R2 = 0.99
#: When fits of different columns compete, a term or a square must divide 1 - R² by this.
TERM_COST = 10
_TINY = 1e-12


def discover(trial):
    table, laws = trial.table, []
    while fits := [
        fit
        for rows in _complete_parts(table)
        for name, power in product(rows, (1, 2))
        if (fit := _regress(rows, name, power))
    ]:
        _, name, law = min(fits, key=lambda fit: fit[0])
        laws.append(Equation(poly.to_text(law), law))
        table = table.drop(columns=name)
    return laws


def _complete_parts(table):
    """The complete rows of the well-filled columns, alone and with each mostly empty one."""
    is_sparse = table.isna().mean() > 0.5
    filled = list(table.columns[~is_sparse])
    for extra in [[], *([name] for name in table.columns[is_sparse])]:
        rows = table[filled + extra].dropna()
        if len(rows) > 4 * MAX_TERMS and rows.shape[1] > 1:
            yield rows.loc[:, rows.std() > 0]


def _regress(rows, name, power):
    """A cost, the name and a polynomial, or None if the column is not explained."""
    y, others = rows[name].to_numpy() ** power, rows.drop(columns=name)
    inputs = others.iloc[:, _screen(others.to_numpy(), y)]
    X, exponents = inputs.to_numpy(), _exponents(inputs.shape[1])
    exponents = exponents[((exponents >= 0) | (X.min(axis=0) > 0)).all(axis=1)]
    terms = np.ones((len(X), len(exponents)))
    for x, powers in zip(X.T, exponents.T, strict=True):
        distinct, which = np.unique(powers, return_inverse=True)
        terms *= (x[:, None] ** distinct)[:, which]
    weightings = [np.ones(len(y)), *([1 / y] if y.min() > 0 else [])]
    # A long sum is easily missed among all the monomials, so degree 1 gets a search of its own.
    libraries = terms[:, np.abs(exponents).sum(axis=1) <= 1], terms
    fits = (_select(library, y, weights) for library, weights in product(libraries, weightings))
    _, unexplained, subset, coefficients = min(fits)
    if unexplained > 1 - MIN_R2:
        return None
    law = [(Counter({name: power}), -1.0)]
    for powers, value in zip(exponents[subset], coefficients, strict=True):
        law.append((Counter(dict(zip(inputs, powers, strict=True))), value))
    lowest = {each: min(powers[each] for powers, _ in law) for each in inputs}
    for powers, _ in law:
        powers.subtract(lowest)
    cost = unexplained * TERM_COST ** (len(law) + power)
    return cost, name, {tuple(sorted(powers.elements())): value for powers, value in law}


def _screen(X, y):
    """The few columns that, by themselves or by their squares, explain most of y."""
    if X.shape[1] <= MAX_INPUTS:
        return list(range(X.shape[1]))
    terms, chosen = np.hstack([X, (X - X.mean(axis=0)) ** 2]), []
    terms = (terms - terms.mean(axis=0)) / (terms.std(axis=0) + _TINY)
    while len(inputs := {each % X.shape[1] for each in chosen}) < MAX_INPUTS:
        norms = (terms**2).sum(axis=0) + 1e-6
        gains = (y @ terms) ** 2 / norms
        gains[chosen] = -1
        chosen.append(best := gains.argmax())
        terms -= np.outer(terms[:, best], terms[:, best] @ terms / norms[best])
    return sorted(inputs)


@cache
def _exponents(n_inputs):
    """Those of every monomial up to MAX_DEGREE, and of single fourth powers, simplest first."""
    every = np.array(list(product(range(-2, 5), repeat=n_inputs)))
    degrees = np.abs(every).sum(axis=1)
    wanted = (degrees <= MAX_DEGREE) | (np.count_nonzero(every, axis=1) == 1)
    return every[wanted][np.argsort(degrees[wanted], kind="stable")]


def _select(terms, y, weights):
    """The BIC, 1 - R², terms and coefficients of the best subset, by weighted least squares."""
    (n, m), terms, target = terms.shape, terms * weights[:, None], y * weights
    sizes = np.linalg.norm(terms, axis=0) + _TINY
    terms = terms / sizes
    gram, moments = terms.T @ terms + _TINY * np.eye(m), target @ terms
    total = np.sum((target - np.average(y, weights=weights**2) * weights) ** 2)

    def extended(subset):
        projections = np.linalg.solve(gram[np.ix_(subset, subset)], gram[subset])
        norms = np.maximum(1 - np.sum(gram[subset] * projections, axis=0), 100 * _TINY)
        gains = (moments - moments[subset] @ projections) ** 2 / norms
        gains[subset] = -1
        return [*subset, int(gains.argmax())]

    subset, fits = [], []
    for size in range(1, min(MAX_TERMS, m) + 1):
        subset = extended(subset)
        for _ in range(3 * size):
            subset = extended(subset[1:])
        coefficients = np.linalg.lstsq(terms[:, subset], target)[0]
        error = np.sum((target - terms[:, subset] @ coefficients) ** 2) + _TINY * total
        deviance = n * np.log(error) - 2 * np.log(weights).sum()
        bic = deviance + PENALTY * size * (np.log(n) + 2 * np.log(m))
        fits.append((bic, error / total, subset, list(coefficients / sizes[subset])))
    return min(fits)
