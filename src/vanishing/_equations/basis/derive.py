"""An ideal's generators as equations in the user's columns and units."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Context, Decimal, localcontext

import numpy as np

from vanishing._digits import precise
from vanishing._equations.basis.forms import best_form
from vanishing._equations.basis.regression import Measure, MomentFit
from vanishing._equations.equation import Equation
from vanishing._errors import InputError, warn
from vanishing._model.circuit import Circuit
from vanishing._model.echelon import echelon
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Conserved, Ideal, Moments, Scatter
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
    return _fitted(found.moments, found.within, found.leading, found.others, highest_first)


def are_short(ideal: Ideal) -> bool:
    """Whether the equations are all simplified, and would not fill pages."""
    if ideal.scatter is None or ideal.scatter.moments.degree < ideal.degrees.max():
        return not len(ideal.degrees)
    return len(ideal.degrees) * len(ideal.scatter.moments.factor) <= _MAX_SHORT_TERMS


def _in_echelon_form(ideal: Ideal, scatter: Scatter, *, solve_for_last: bool) -> list[Equation]:
    moments = scatter.moments
    form = echelon(ideal, moments, solve_for_last=solve_for_last)
    return _fitted(
        moments,
        moments.factor,
        form.leading,
        form.standard,
        writing_order,
        scatter.unevenness,
        scatter.noise / moments.radius if len(ideal.degrees) == 1 else 0.0,
    )


def _fitted(
    moments: Moments,
    residuals: Floats,
    leading: Indices,
    others: Indices,
    order: Order,
    unevenness: float = 1.0,
    good_enough: float = 0.0,
) -> list[Equation]:
    factors = MonomialBasis(len(moments.center), moments.degree).factors
    result = []
    for degree in sorted({len(factors[number]) for number in leading}):
        with localcontext(precise(degree)):
            measure = Measure(moments, degree, unevenness, good_enough)
            regression = MomentFit(measure, residuals, others[others < len(measure.basis)])
            numbers = np.intersect1d(leading, measure.basis.of_degree(degree)).tolist()
            for number in numbers:
                terms = tidied(best_form(regression, number, is_alone=len(numbers) == 1), order)
                centred = measure.centred(terms)
                centred /= measure.slope(centred)
                result.append(Equation(terms, regression.rms_distance(centred), centred))
    return result


def _expanded(ideal: Ideal, first: int) -> list[Equation]:
    """The generators from the `first` on."""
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
        slope = np.array([1 / Decimal(each) for each in scale])
        offset = -slope * np.array([Decimal(each) for each in center])
        totals = np.full(generators.shape, Decimal(0))
        for factors, column in zip(basis.factors, generators.T, strict=True):
            if column.any():
                values = np.array([Decimal(each) for each in column])
                for lower, weight in substituted(factors, offset, slope):
                    totals[:, basis.numbers[lower]] += values * weight
    order = sorted(range(len(basis)), key=lambda number: writing_order(basis.factors[number]))
    shorten = Context(prec=digits).normalize
    return [
        Equation({basis.factors[each]: shorten(row[each]) for each in order if row[each]})
        for row in totals
    ]
