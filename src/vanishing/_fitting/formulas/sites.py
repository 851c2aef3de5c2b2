"""The places at which a formula can grow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas.draft import Draft, Powers, powers_of
from vanishing._model.formula import Function
from vanishing._model.trace import Trace
from vanishing._typing import Floats

#: A product may become the first term of a sum that has one of these powers.
_LINKS = (-1.0, 0.5, -0.5)


class Site(NamedTuple):
    """Adding ``c * factor * g`` to a node changes the result by about ``c * effect * g``."""

    #: Gives the node, and makes it first if it is a new one.
    node: Callable[[Draft], int]
    factor: Powers
    effect: Floats
    #: The terms that add up to ``coefficient * factor``. They may be multiplied by g instead.
    terms: tuple[int, ...] = ()
    coefficient: float = 1.0
    #: Whether functions are tried here, besides products.
    takes_functions: bool = False


def sites(trace: Trace) -> Iterator[Site]:
    formula = trace.formula
    for node, span in enumerate(formula.spans):
        yield from _in_node(trace, node, range(span.start, span.stop))
    if formula.spans[0].stop > 1:
        yield Site(existing(0), {}, trace.values, (*range(formula.spans[0].stop),), 1.0, True)
    elif formula.exponents[0].any() and not trace.products[0].min() < 0:
        for power in _LINKS:
            effect = power * formula.coefficients[0] * trace.products[0] ** (1 - 1 / power)
            yield Site(partial(_link, power), {}, effect, takes_functions=power != -0.5)
    yield from offsets(trace)


def offsets(trace: Trace) -> list[Site]:
    """Each column, as the first term of a sum that takes its place."""
    gradient, used = trace.gradient(), trace.formula.used.tolist()
    return [Site(partial(_offset, column), {}, gradient[column]) for column in used]


def _in_node(trace: Trace, node: int, terms: range) -> Iterator[Site]:
    """A new term may be a multiple of an old one, or of any of the formula's inner parts."""
    formula, slope, n_columns = trace.formula, trace.slopes[node], trace.formula.n_columns
    seen = {(0.0,) * len(trace.logs)}
    is_plain = not formula.exponents[terms].any(axis=1).all()
    if not is_plain:
        yield Site(existing(node), {}, slope, takes_functions=True)
    for term in terms:
        exponents, coefficient = formula.exponents[term], formula.coefficients[term]
        seen.add(tuple(exponents))
        effect = slope * trace.products[term]
        yield Site(existing(node), powers_of(exponents), effect, (term,), coefficient, True)
    for inner in range(n_columns + node + 1, len(trace.logs)):
        power = np.eye(len(trace.logs))[inner]
        users = [term for term in terms if formula.exponents[term, inner]]
        options = [power * formula.exponents[term, inner] for term in users] or [power]
        if formula.functions[inner - n_columns] not in (Function.SUM, Function.EXP):
            options += [formula.exponents[term] + k * power for term in users[:1] for k in (1, 2)]
        for exponents in options:
            if tuple(exponents) not in seen:
                seen.add(tuple(exponents))
                effect = slope * trace.powers(exponents[None])[0]
                yield Site(existing(node), powers_of(exponents), effect)


def existing(node: int) -> Callable[[Draft], int]:
    return lambda _: node


def _link(power: float, draft: Draft) -> int:
    """Write the product c m as c (m^(1/power))^power."""
    coefficient, draft.numbers[0, 0] = draft.numbers[0, 0], 1.0
    draft.numbers[0, 1:] /= power
    group = draft.enclose(np.array([0]), power)
    draft.numbers[-1, 0] = coefficient
    return group


def _offset(column: int, draft: Draft) -> int:
    """Put a group in the place of a column, wherever it occurs."""
    group = draft.add_node(Function.SUM)
    draft.swap(np.flatnonzero(draft.numbers[:, 1 + column]), 1 + column, draft.place(group))
    draft.add_term(group, 1.0, {column: 1.0}, free=False)
    return group
