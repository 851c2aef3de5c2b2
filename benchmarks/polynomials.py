"""Polynomials in named columns, as the scorers read them.

A polynomial maps each term to its coefficient. A term is a sorted tuple of column names with one
entry for each factor, so 2*a*b**2 - 1 is {("a", "b", "b"): 2.0, (): -1.0}.
"""

import json
import re
from itertools import combinations_with_replacement

import numpy as np
import sympy

_NAME = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.])[^\W\d]\w*')


def parse(text):
    """Read an expression as the command line prints it, with unusual names in double quotes."""
    return from_sympy(_expression(text))


def factors(text):
    """The factors of an expression as it is written, without a constant one."""
    return [
        from_sympy(each) for each in sympy.Mul.make_args(_expression(text)) if each.free_symbols
    ]


def _expression(text):
    symbols = {}

    def placeholder(match):
        name = json.loads(match[0]) if match[0].startswith('"') else match[0]
        key = f"column{len(symbols)}"
        symbols[key] = sympy.Symbol(name)
        return key

    return sympy.sympify(_NAME.sub(placeholder, text), symbols)


def from_sympy(expression):
    symbols = sorted(expression.free_symbols, key=lambda each: each.name)
    polynomial = {}
    for powers, coefficient in sympy.Poly(expression, *symbols).terms():
        repeated = ([each.name] * power for each, power in zip(symbols, powers, strict=True))
        polynomial[tuple(name for names in repeated for name in names)] = float(coefficient)
    return polynomial


def to_text(polynomial):
    terms = ("*".join([f"{value:+.6g}", *term]) for term, value in polynomial.items())
    return " ".join(terms)


def degree(polynomial):
    return max(map(len, polynomial))


def columns(*polynomials):
    return sorted({name for polynomial in polynomials for term in polynomial for name in term})


def monomials(names, max_degree):
    """Every term up to a degree, the constant first."""
    return [
        term
        for each in range(max_degree + 1)
        for term in combinations_with_replacement(sorted(names), each)
    ]


def multiples(polynomial, names, max_degree):
    """Its products with every monomial that keeps it within a degree."""
    return [
        {tuple(sorted(term + factor)): value for term, value in polynomial.items()}
        for factor in monomials(names, max_degree - degree(polynomial))
    ]


def derivative(polynomial, name):
    return {
        term[: term.index(name)] + term[term.index(name) + 1 :]: value * term.count(name)
        for term, value in polynomial.items()
        if name in term
    }


def term_values(terms, table):
    """An array of shape (n_rows, n_terms)."""
    data = {name: table[name].to_numpy(float) for name in columns(terms)}
    result = np.ones((len(table), len(terms)))
    for i, term in enumerate(terms):
        for name in term:
            result[:, i] *= data[name]
    return result


def coefficients(polynomial):
    return np.array(list(polynomial.values()), float)


def values(polynomial, table):
    return term_values(polynomial, table) @ coefficients(polynomial)


def gradients(polynomial, table):
    """An array of the table's shape."""
    return np.column_stack([values(derivative(polynomial, name), table) for name in table])


def distances(polynomial, table):
    """How far each row is from the zero set, to first order."""
    return np.abs(values(polynomial, table)) / np.linalg.norm(gradients(polynomial, table), axis=1)


def onto_zero_set(polynomials, table):
    """Move rows that nearly satisfy the polynomials until they do, by Newton's method."""
    table = table.astype(float)
    spread = table.std().to_numpy()
    for _ in range(12 if polynomials else 0):
        jacobian = np.stack([gradients(each, table) * spread for each in polynomials], axis=1)
        residuals = np.stack([values(each, table) for each in polynomials], axis=1)
        table = table - (np.linalg.pinv(jacobian) @ residuals[..., None])[..., 0] * spread
    return table
