"""An ideal's generators as equations in the user's columns and units."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import numpy as np

from vanishing._digits import precise
from vanishing._equations.basis.echelon import echelon
from vanishing._equations.basis.forms import best_form
from vanishing._equations.basis.regression import Measure, MomentFit, decimals
from vanishing._equations.equation import Equation
from vanishing._errors import InputError, warn
from vanishing._model.circuit import Circuit
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Conserved, Ideal, Scatter
from vanishing._model.laws import Laws
from vanishing._model.polynomial import Order, highest_first, substituted, tidied, writing_order
from vanishing._monomials import n_monomials
from vanishing._typing import Floats, Indices

_MAX_EXPANDED_VALUES = 2 * 10**7
_MAX_SHORT_TERMS = 2000


@contextmanager
def _explaining_breakdown() -> Iterator[None]:
    try:
        yield
    except (np.linalg.LinAlgError, ArithmeticError) as error:
        raise InputError(
            "The equations cannot be simplified: the model's moments are degenerate. Fit it again "
            "with a larger tol or a lower max_degree, or use equations(simplify=False)."
        ) from error


@_explaining_breakdown()
def equations(ideal: Ideal, simplify: bool = True) -> list[Equation]:
    """One equation for each generator: a sparse echelon basis, or each generator as it is."""
    if not simplify or ideal.scatter is None:
        return _expanded(ideal, 0)
    moments = ideal.scatter.moments
    simple = _in_echelon_form(ideal, ideal.scatter, solve_for_last=False)
    if ideal.degrees[0] == 1 < ideal.degrees[-1] and are_short(ideal):
        # A total tends to come last. Eliminating one of its parts would spoil that part's products.
        other = _in_echelon_form(ideal, ideal.scatter, solve_for_last=True)
        simple = min(simple, other, key=lambda found: sum(len(each.terms) for each in found))
    n_simplified = int(np.sum(ideal.degrees <= moments.degree))
    if n_simplified < len(ideal.degrees):
        warn(
            f"Equations above degree {moments.degree} have too many terms to simplify, and are "
            "given as they are. Fit fewer columns, or pass simplify=False to accept this."
        )
    return simple + _expanded(ideal, n_simplified)


@_explaining_breakdown()
def conserved(found: Conserved) -> list[Equation]:
    """The polynomials that are constant within each group. They have no constant term."""
    measure = Measure(found.moments, found.moments.degree)
    return _fitted(measure, found.within, found.leading, found.others, highest_first)


def are_short(ideal: Ideal) -> bool:
    """Whether the equations are all simplified, and would not fill pages."""
    if ideal.scatter is None or ideal.scatter.moments.degree < ideal.degrees.max():
        return not len(ideal.degrees)
    return len(ideal.degrees) * len(ideal.scatter.moments.factor) <= _MAX_SHORT_TERMS


def estimates_from_moments(equation: Equation, model: Ideal | Laws) -> Floats:
    """As in `Law.estimates`: the printed values, with the errors of a least-squares fit.

    The errors are NaN if the model has no moments of this degree.
    """
    ones, terms = np.ones((len(equation.terms), 1)), equation.terms
    if not isinstance(model, Ideal) or model.scatter is None or equation.centred is None:
        n_terms = sum(map(len, equation.factors or [terms]))
        return np.tile([1, np.nan], (n_terms, 1))
    with localcontext(precise(equation.degree)):
        measure = Measure(moments := model.scatter.moments, equation.degree)
        parts = np.column_stack([measure.exactly({m: value}) for m, value in terms.items()])
        parts /= np.abs(parts).max()
        residual = np.linalg.norm(measure.factor @ parts.sum(axis=1).astype(float))
    ranks = [(not m, abs(c) != 1, not isinstance(c, Fraction), -len(m)) for m, c in terms.items()]
    lead = ranks.index(min(ranks))
    design = np.delete(measure.factor @ parts.astype(float), lead, axis=1)
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    spread = np.linalg.pinv(design / sizes, 1e-15) / sizes[:, None]
    spread *= residual / np.sqrt(max(moments.n_rows - len(sizes), 1))
    return np.hstack([ones, np.insert(spread, lead, 0, axis=0)])


def _in_echelon_form(ideal: Ideal, scatter: Scatter, *, solve_for_last: bool) -> list[Equation]:
    moments = scatter.moments
    good_enough = scatter.noise / moments.radius if len(ideal.degrees) == 1 else 0.0
    measure = Measure(moments, moments.degree, scatter.unevenness, good_enough)
    leading, others = echelon(ideal, scatter, solve_for_last=solve_for_last)
    return _fitted(measure, moments.factor, leading, others, writing_order)


def _fitted(
    whole: Measure, residuals: Floats, leading: Indices, others: Indices, order: Order
) -> list[Equation]:
    result = []
    for degree in sorted({len(whole.basis.factors[number]) for number in leading}):
        with localcontext(precise(degree)):
            measure = replace(whole, degree=degree)
            regression = MomentFit(measure, residuals, others[others < len(measure.basis)])
            numbers = np.intersect1d(leading, measure.basis.of_degree(degree)).tolist()
            for number in numbers:
                terms = tidied(best_form(regression, number, is_alone=len(numbers) == 1), order)
                centred = measure.centred(terms)
                centred /= measure.slope(centred)
                result.append(Equation(terms, regression.rms_distance(centred), centred))
    return result


def _expanded(ideal: Ideal, first: int) -> list[Equation]:
    circuit = ideal.circuit.with_outputs(ideal.circuit.outputs[first:])
    return multiplied_out(circuit, int(ideal.degrees.max(initial=0)))


def multiplied_out(circuit: Circuit, degree: int) -> list[Equation]:
    """The outputs of `circuit`, which are of at most `degree`, with all their digits."""
    if not len(circuit.outputs):
        return []
    circuit = circuit.pruned().astype(np.float64)
    projection, n_columns = circuit.projection, circuit.n_columns
    if (count := n_monomials(n_columns, degree)) * circuit.size > _MAX_EXPANDED_VALUES:
        raise InputError(
            f"These equations have up to {count} terms each, which is too many to write out. "
            "Use transform to evaluate them, or fit fewer columns or a lower max_degree."
        )
    # Floats serve about the data's centre and at its scale. Decimals then move the origin back.
    center, scale = np.zeros(n_columns), np.ones(n_columns)
    center[projection.columns] = 0 if projection.center is None else projection.center
    scale[projection.columns] = 1 / np.abs(projection.weights).max(axis=0, initial=0)
    basis = MonomialBasis(n_columns, degree)
    generators = basis.expand(circuit.recentred(center, scale))
    # Far from the origin the terms cancel, and need that many more digits than a float has.
    digits = 17 + degree * int(np.log10(np.max(np.abs(center) / scale, initial=1)))
    with localcontext(precise(degree)):
        slope = 1 / decimals(scale)
        offset = -slope * decimals(center)
        totals = np.full(generators.shape, Decimal(0))
        for number in np.flatnonzero(generators.any(axis=0)):
            values = decimals(generators[:, number])
            for lower, weight in substituted(basis.factors[number], offset, slope):
                totals[:, basis.numbers[lower]] += values * weight
    order = sorted(range(len(basis)), key=lambda number: writing_order(basis.factors[number]))
    shorten = Context(prec=digits).normalize
    return [
        Equation({basis.factors[each]: shorten(row[each]) for each in order if row[each]})
        for row in totals
    ]
