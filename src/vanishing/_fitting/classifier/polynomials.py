"""Monomials of the leading coordinates, and the polynomials in them that tell classes apart."""

from functools import cache
from math import factorial, prod

import numpy as np
from scipy.linalg import eigh

from vanishing._blocks import block_rows, slices
from vanishing._fitting.training.examples import Examples
from vanishing._model.circuit import Circuit
from vanishing._monomials import Monomial, up_to_degree
from vanishing._typing import Floats, Indices


@cache
def monomial_circuit(n_variables: int, degree: int, n_unmultiplied: int = 0) -> Circuit:
    """Every monomial from degree 1 up to `degree`, each for one multiplication.

    The last `n_unmultiplied` variables are in no product.
    """
    monomials: list[Monomial] = [(j,) for j in range(n_variables)]
    monomials += [each for each in up_to_degree(n_variables - n_unmultiplied, degree) if each[1:]]
    return Circuit.of_monomials(monomials, np.ones(n_variables))


def coefficient_norm(n_variables: int, degree: int, n_unmultiplied: int) -> Floats:
    """Weights on the squared coefficients of `monomial_circuit` that no rotation changes."""
    weights = [
        prod(factorial(monomial.count(i)) for i in set(monomial)) / factorial(len(monomial))
        for monomial in up_to_degree(n_variables - n_unmultiplied, degree)[1:]
    ]
    return np.concatenate([np.ones(n_unmultiplied), weights])


def _moments(terms: Floats, members: Indices, weights: Floats) -> Floats:
    """The weighted mean outer product of (terms, 1) over some rows, each a column of `terms`."""
    roots = np.sqrt(weights[members] / weights[members].sum())
    moments = np.zeros((len(terms) + 1,) * 2)
    for part in slices(len(members), block_rows(len(terms))):
        block = np.vstack([terms[:, members[part]] * roots[part], roots[part]])
        moments += block @ block.T
    return moments


def contrastive_polynomials(
    terms: Floats, examples: Examples, counts: Indices, ridge: Floats
) -> tuple[Floats, Indices, Floats]:
    """For each class, the polynomials that are smallest on its rows relative to all classes' rows.

    They solve ``(own + ridge) v = level**2 (all + ridge) v`` for the second moments of the terms.
    This is Figure 2's SVD with the other classes as the norm, and so the class's most vanishing
    components, but without those that vanish on every class.

    Returns rows of coefficients on (terms, 1), each one's class, and its level. Class c has
    ``counts[c]`` of them, or as many as there are.
    """
    penalty = np.diag(np.append(ridge, ridge.min()))
    balanced = examples.weights / examples.priors[examples.y]
    overall = _moments(terms, np.arange(len(examples)), balanced) + penalty
    polynomials, owners, levels = [], [], []
    for label in np.flatnonzero(counts):
        own = _moments(terms, np.flatnonzero(examples.y == label), balanced) + penalty
        lowest = (0, min(counts[label], len(own)) - 1)
        squares, directions = eigh(own, overall, subset_by_index=lowest)
        polynomials.append(directions.T)
        levels.append(np.sqrt(np.abs(squares)))
        owners.append(np.full(len(squares), label))
    return np.vstack(polynomials), np.concatenate(owners), np.concatenate(levels)


def linear_components(
    Z: Floats, examples: Examples, counts: Indices, n_nonvanishing: int
) -> tuple[Floats, Indices, Floats]:
    """Figure 2 at degree 1: each class's principal directions beyond its widest few.

    `Z` has a column for each row. Returns what `contrastive_polynomials` does.
    """
    overall = _moments(Z, np.arange(len(examples)), examples.weights)
    polynomials, levels = [], []
    for label, count in enumerate(counts):
        own = _moments(Z, np.flatnonzero(examples.y == label), examples.weights)
        mean = own[:-1, -1]
        variances, directions = np.linalg.eigh(own[:-1, :-1] - np.outer(mean, mean))
        chosen = len(Z) - 1 - n_nonvanishing - np.arange(count)
        found = np.vstack([directions[:, chosen], -mean @ directions[:, chosen]])
        sizes = np.sqrt(np.abs(np.sum(found * (overall @ found), axis=0))) + 1e-6
        polynomials.append((found / sizes).T)
        levels.append(np.sqrt(np.abs(variances[chosen])) / sizes)
    return np.vstack(polynomials), np.repeat(np.arange(len(counts)), counts), np.concatenate(levels)


def shared_out(n_polynomials: int, examples: Examples) -> Indices:
    """Equal numbers of polynomials for all classes, with the remainder for the most common."""
    counts = np.full(examples.n_classes, n_polynomials // examples.n_classes)
    counts[np.argsort(-examples.priors, kind="stable")[: n_polynomials % examples.n_classes]] += 1
    return counts
