"""Choose the monomials of a canonical basis: one to lead each generator, and those that follow.

Only leading forms, the terms of top degree, are needed for that. They do not change when the origin
moves, so the choice made about the data's centre holds in the user's coordinates.
"""

import numpy as np

from vanishing._linalg import triangular_factor
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal, Scatter
from vanishing._typing import Array, Floats, Indices


def echelon(ideal: Ideal, scatter: Scatter, *, solve_for_last: bool) -> tuple[Indices, Indices]:
    """The numbers of the leading monomials, and of a basis for all polynomials modulo the ideal.

    Linear generators eliminate the first columns that they can, or else the last.
    """
    moments = scatter.moments
    basis = MonomialBasis(len(moments.center), moments.degree)
    within = ideal.degrees <= moments.degree
    circuit = ideal.circuit.with_outputs(ideal.circuit.outputs[within]).pruned()
    generators: Floats = np.zeros((0, len(basis)))
    if within.any():
        generators = basis.expand(circuit.recentred(moments.center, moments.scale))
    # How small a pivot may be beside the best, given how far off the points are.
    threshold = float(np.clip(10 * (scatter.max_distance / moments.radius), 1e-6, 0.3))
    leading: list[Indices] = [np.arange(0)]
    standard, forms = [np.arange(1)], np.zeros((0, 1))
    for degree in range(1, moments.degree + 1):
        top = basis.of_degree(degree)
        new = generators[ideal.degrees[within] == degree][:, top]
        multiples = _multiples(basis, forms, degree)
        n_standard = int(ideal.hilbert_function[degree:][:1].sum())
        if degree > len(ideal.spectra) and not len(new) and ideal.stop_reason != "complete":
            sizes = np.linalg.svd(multiples, compute_uv=False)  # The fit did not come here.
            n_standard = len(top) - int(np.sum(sizes > threshold / 3 * sizes.max(initial=0)))
        n_multiples = len(top) - n_standard - len(new)
        # The monomial methods give generators that are reduced already, by their own order.
        absent = ~new.any(axis=0)
        allowed = absent if len(new) and absent.sum() == n_multiples else np.ones(len(top), bool)
        order = np.arange(len(top))
        if solve_for_last and degree == 1:
            order = order[::-1]
        elif solve_for_last:
            solved = set((leading[1] - 1).tolist())
            are_kept = [solved.isdisjoint(basis.factors[each]) for each in top]
            order = np.argsort(are_kept, kind="stable")
        taken, reducers = _pivots(order, multiples, n_multiples, threshold, allowed)
        new = _unit_rows(new)
        free = ~np.isin(np.arange(len(top)), taken)
        new -= new[:, taken] @ reducers
        own, reduced = _pivots(order, new, len(new), threshold, free)
        leading.append(top[np.sort(own)])
        standard.append(np.delete(top, [*taken, *own]))
        forms = np.vstack([reducers, reduced])
    return np.concatenate(leading), np.concatenate(standard)


def _pivots(
    order: Indices, forms: Floats, count: int, threshold: float, allowed: Array
) -> tuple[Indices, Floats]:
    """Gauss-Jordan elimination on the first `count` columns in `order` that are not too small.

    Returns those columns, and as many combinations of the rows that have the identity there.
    """
    rest, columns, found = forms.copy(), [], []
    for _ in range(min(count, len(forms))):
        sizes = np.linalg.norm(rest, axis=0) * allowed
        if not sizes.any():
            break
        column = order[np.argmax(sizes[order] >= threshold * sizes.max())]
        direction = rest[:, column] / sizes[column]
        found.append(direction @ rest)
        rest -= np.outer(direction, found[-1])
        rest[:, column] = 0
        columns.append(column)
    rows = np.reshape(found, (len(found), forms.shape[1]))
    return np.array(columns, dtype=np.intp), np.linalg.solve(rows[:, columns], rows)


def _multiples(basis: MonomialBasis, forms: Floats, degree: int) -> Floats:
    """Each form of the degree below times each column."""
    top = basis.of_degree(degree)
    multiples = np.zeros((basis.n_columns, len(forms), len(top)))
    for column, places in enumerate(basis.raised[basis.of_degree(degree - 1)].T):
        multiples[column][:, places - top[0]] = _unit_rows(forms)
    return triangular_factor(multiples.reshape(-1, len(top)))


def _unit_rows(forms: Floats) -> Floats:
    forms = forms / np.abs(forms).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    return forms / np.maximum(np.linalg.norm(forms, axis=1, keepdims=True), 1)
