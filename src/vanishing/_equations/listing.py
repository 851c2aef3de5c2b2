"""The equations of either kind of model: laws as they are stored, or those derived from a basis."""

from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache

from vanishing._equations.basis import derive
from vanishing._equations.basis.checker import Checker
from vanishing._equations.equation import Equation, result_of
from vanishing._model.ideal import Conserved, Ideal
from vanishing._model.law import Law, Verdict
from vanishing._model.laws import Laws, output_factor
from vanishing._model.polynomial import Exact, Polynomial, multiplied, writing_order
from vanishing._monomials import renumbered


def equations(model: Ideal | Laws, simplify: bool = True) -> list[Equation]:
    """One for each output of the model's circuit. Unless simplified, it is scaled as that is."""
    if isinstance(model, Ideal):
        return [_judged(each, model) for each in derive.equations(model, simplify)]
    if simplify:
        return [_of_law(law) for law in model.laws]
    return [_as_computed(law, output_factor(law, model.column_units)) for law in model.laws]


def conserved(model: Ideal | Laws) -> list[Equation]:
    """The polynomials that are constant within each group. They have no constant term."""
    if isinstance(model.conserved, Conserved):
        return derive.conserved(model.conserved)
    return [replace(_of_law(law), result=None) for law in model.conserved or ()]


def are_short(model: Ideal | Laws) -> bool:
    """Whether the equations would not fill pages."""
    return isinstance(model, Laws) or derive.are_short(model)


@lru_cache(maxsize=8)
def checker(model: Ideal | Laws) -> Checker | Laws:
    """The model's row-by-row methods. Remembered, since preparing them outlasts checking a row."""
    return model if isinstance(model, Laws) else Checker(model)


def _of_law(law: Law) -> Equation:
    columns = law.columns.tolist()
    factors = tuple(
        {renumbered(monomial, columns): value for monomial, value in each.polynomial.items()}
        for each in law.expression.factors
    )
    is_union = len(factors) > 1
    return Equation(
        _in_decimals(multiplied(factors), 200) if is_union else factors[0],
        law.rms_distance,
        factors=factors if is_union else (),
        verdict=law.verdict,
        share=law.share,
        estimates=law.estimates,
        spread_left=law.spread_left,
        result=None if is_union else result_of(factors[0], law),
    )


def _as_computed(law: Law, factor: float) -> Equation:
    # Far from the origin the terms cancel, and need that many more digits than a float has.
    reach = int(abs(law.expression.origin).max())
    digits = 17 + law.expression.degree * (len(str(reach)) - 1)
    scale: Exact = {(): Fraction(factor) / law.expression.size}
    return Equation(_in_decimals(multiplied([_of_law(law).terms, scale]), digits))


def _in_decimals(terms: Exact, digits: int) -> Polynomial:
    context = Context(prec=digits)
    return {
        each: context.divide(*map(Decimal, terms[each].as_integer_ratio())).normalize(context)
        for each in sorted(terms, key=writing_order)
        if terms[each]
    }


def _judged(equation: Equation, ideal: Ideal) -> Equation:
    """A basis is within the tolerance that it was given, and exact if rounding is all there is."""
    if ideal.scatter is None or equation.rms_distance is None:
        return equation
    moments = ideal.scatter.moments
    rounding = max((moments.rounding * moments.scale).max(), 1e-10 * moments.scale.min())
    return (
        replace(equation, verdict=Verdict.EXACT) if equation.rms_distance <= rounding else equation
    )
