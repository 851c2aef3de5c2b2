"""From a polynomial in a table's columns to the `Law` that is printed and saved."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vanishing._fitting.discovery.certificate import Identity
from vanishing._fitting.discovery.errors import estimates
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import quantile
from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import ScaledTable, block
from vanishing._linalg import EPS
from vanishing._model.law import LIMIT, Expression, Factor, Law, Noise, Verdict
from vanishing._model.polynomial import Polynomial, highest_first, tidied, writing_order
from vanishing._monomials import columns_of, renumbered
from vanishing._typing import Floats, Indices


class Statement(NamedTuple):
    """An expression in the user's columns."""

    table: ScaledTable
    expression: Expression
    #: The table's column for each of the expression's.
    own: list[int]

    @classmethod
    def of(
        cls, table: ScaledTable, sources: Indices, factors: list[Polynomial], form: Form
    ) -> "Statement":
        """Column j of the table is the user's ``sources[j]``. The `form` holds all the terms."""
        own = sorted(columns_of(form.monomials), key=sources.__getitem__)
        place = {column: number for number, column in enumerate(own)}
        order = writing_order if table.groups is None else highest_first
        written = (
            {renumbered(m, place): c for m, c in each.items() if m or table.groups is None}
            for each in factors
        )
        origin = dict(zip(form.columns, form.origin(table), strict=True))
        expression = Expression(
            sources[own],
            tuple(Factor.of(tidied(each, order)) for each in written),
            table.unit[own],
            np.array([origin.get(j, 0.0) for j in own]),
        )
        return cls(table, expression, own)

    def law(
        self,
        verdict: Verdict,
        values: Floats,
        gradient: Floats,
        noise: Noise,
        limit: float,
        errors: Floats,
    ) -> Law:
        """`values` and `gradient` are the expression's, at the rows that keep it."""
        table, own = self.table, self.own
        rms_value, slopes = np.sqrt(np.mean(values**2)), np.sqrt(np.mean(gradient**2, axis=1))
        return Law(
            self.expression,
            verdict,
            1.0,
            noise,
            float(rms_value),
            slopes,
            limit,
            float(table.precision[own].max()),
            table.middle[own],
            table.extent[own],
            estimates=errors,
        )


def certified_law(identity: Identity, sources: Indices) -> Law:
    """Its noise is that of rounding, which is uniform, and its limit is the worst case of that."""
    statement = Statement.of(identity.table, sources, [identity.terms], identity.form)
    order = [identity.columns.index(j) for j in statement.own]
    X = identity.table.X[block(statement.own, identity.rows[identity.holds])]
    errors = identity.errors[order][:, identity.holds]
    # The smallest values show the fixed last place, and larger ones any limit on the digits.
    is_small = np.abs(X) <= quantile(np.abs(X), 1 - SHARE)[:, None]
    absolute = np.max(errors * is_small, axis=1) ** 2
    relative = np.max((errors**2 - absolute[:, None]) / X**2, axis=1, where=X != 0, initial=0)
    noise = Noise(absolute / 3, relative / 3, 0 * absolute)
    values, gradient = statement.expression.linearised(X)
    worst = np.sum(np.abs(gradient) * errors, axis=0) / np.sqrt(noise.in_value(X, gradient))
    (printed,) = statement.expression.factors
    measured: Floats = np.ones((len(printed.monomials), 1))
    if not identity.is_simple:
        measured = estimates(identity.fit, printed, statement.own)
    limit = float(np.max(worst, where=worst < np.inf, initial=1))
    return statement.law(Verdict.EXACT, values, gradient, noise, limit, measured)


def plain_law(terms: Polynomial, examples: Floats, precision: float) -> Law:
    """An exact law of a column, or of it and its copy. `examples` are its values."""
    columns = np.array(columns_of(terms))
    local = {tuple(np.searchsorted(columns, each).tolist()): terms[each] for each in terms}
    middle, ones = np.median(examples), np.ones(len(columns))
    extent = np.abs(examples - middle).mean() or abs(middle) or 1.0
    scale = 2.0 ** np.floor(np.log2(extent))
    expression = Expression(columns, (Factor.of(local),), scale * ones, 0 * ones)
    slopes = np.array([abs(expression.centred[j,]) for j in range(len(columns))])
    noise = Noise(0 * ones, 0 * ones, 0 * ones)
    middles, extents = np.outer([middle, extent], ones / scale)
    law = Law(
        expression, Verdict.EXACT, 1.0, noise, 0.0, slopes, LIMIT, precision, middles, extents
    )
    return replace(law, estimates=np.ones((len(terms), 1)))


def as_recorded(value: float, dtype: np.dtype[np.generic]) -> Fraction | Decimal:
    """The shortest number that `dtype` stores as `value`."""
    with np.errstate(over="ignore"):
        stored = np.array(value).astype(dtype if dtype.kind == "f" else float)
    number = Decimal(str(stored if stored == value else value))
    return Fraction(number) if number == number.to_integral() and abs(value) < 1 / EPS else number
