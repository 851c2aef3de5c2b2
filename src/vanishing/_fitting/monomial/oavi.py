"""One degree of OAVI (Wirth and Pokutta, 2022), or of ABM (Limbeck, 2013)."""

import numpy as np
from scipy.sparse.linalg import eigsh

from vanishing._blocks import slices
from vanishing._fitting.monomial.terms import Combinations, TermFactors, Tolerance
from vanishing._typing import Floats

#: Terms are projected on the earlier ones in panels, so that most of the work is matrix products.
_PANEL = 64
#: Above this size, Lanczos iteration finds one eigenvector sooner than LAPACK finds all.
_DENSE = 100
#: A regression this far within the tolerance is ABM's singular vector too, to 12 digits.
_SAME_AS_ABM = 1e-6


def split_by_regression(
    terms: TermFactors, n_lower: int, tolerance: Tolerance, abm: bool = False
) -> Combinations:
    """Regress each border term on O, in order. What is left is a generator, or the term joins O.

    The first `n_lower` terms are O. With `abm`, a term also leads a generator if any polynomial on
    it and O vanishes.
    """
    n_values, size = terms.values.shape
    # A polynomial is a row of three parts, which linear combinations keep in step.
    values, allowance = slice(n_values), slice(n_values, n_values + size)
    polynomials = np.hstack([terms.values.T, tolerance.allowance(terms).T, np.eye(size)])
    # The QR factorisation of O grows in place: its first `rank` rows have orthonormal values.
    rank = 0
    metric = np.zeros((n_values + 1, n_values + 1) if abm else 0)
    leading, generators = [], []
    for panel in slices(size, _PANEL):
        _project_out(polynomials[panel], polynomials[:rank], values)
        projected = rank
        for term in range(panel.start, panel.stop):
            new = polynomials[term]
            _project_out(new, polynomials[projected:rank], values)
            residual = np.linalg.norm(new[values])
            allowed = np.hypot(np.linalg.norm(new[allowance]), tolerance.per_leading)
            settled = residual <= allowed * (_SAME_AS_ABM if abm else 1)
            generator = new if term >= n_lower and settled else None
            if generator is None:
                polynomials[rank] = new / residual
                if abm:
                    basis = polynomials[: rank + 1]
                    products = basis[:, allowance] @ basis[-1, allowance]
                    metric[rank, : rank + 1] = metric[: rank + 1, rank] = products
                    generator = _most_vanishing(basis, metric) if term >= n_lower else None
            if generator is None:
                rank += 1
            else:
                leading.append(term)
                generators.append(generator[-size:].copy())
    return Combinations(np.array(leading, dtype=int), np.reshape(generators, (-1, size)).T)


def _project_out(polynomials: Floats, orthonormal: Floats, values: slice) -> None:
    for _ in range(2):
        polynomials -= (polynomials[..., values] @ orthonormal[:, values].T) @ orthonormal


def _most_vanishing(basis: Floats, metric: Floats) -> Floats | None:
    """ABM's smallest singular pair: the unit combination that is allowed the most, if that is 1."""
    metric = metric[: len(basis), : len(basis)].copy()
    if len(metric) <= _DENSE:
        squares, directions = np.linalg.eigh(metric)
    else:
        squares, directions = eigsh(metric, 1, which="LA", v0=np.ones(len(metric)))
    return directions[:, -1] @ basis if squares[-1] >= 1 else None
