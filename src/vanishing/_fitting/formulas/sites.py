"""The places at which a formula can grow, and the parts that another function might replace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas.draft import Draft, Powers, powers_of
from vanishing._fitting.formulas.least_squares import Point, Trace
from vanishing._fitting.formulas.screening import Argument, Screen
from vanishing._model.formula import Formula, Function
from vanishing._typing import Floats, Indices

#: A product may become the first term of a sum that has one of these powers.
_LINKS = (-1.0, 0.5, -0.5)
_MOST_ODD = 3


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
        yield Site(_existing(0), {}, trace.values, (*range(formula.spans[0].stop),), 1.0, True)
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
        yield Site(_existing(node), {}, slope, takes_functions=True)
    for term in terms:
        exponents, coefficient = formula.exponents[term], formula.coefficients[term]
        seen.add(tuple(exponents))
        effect = slope * trace.products[term]
        yield Site(_existing(node), powers_of(exponents), effect, (term,), coefficient, True)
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
                yield Site(_existing(node), powers_of(exponents), effect)


def _existing(node: int) -> Callable[[Draft], int]:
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


class Part(NamedTuple):
    """Inner parts of one term, taken out so that another function may be tried in their place."""

    bases: Indices
    #: About what they cost.
    cost: float
    arguments: list[Argument]
    #: Whether logarithms are compared, what is then left to explain, and where.
    views: list[tuple[bool, Screen, Site]]


def parts(point: Point) -> Iterator[Part]:
    formula, trace = point.formula, point.trace
    rows, places = formula.is_free.nonzero()
    for term, exponents in enumerate(formula.exponents):
        for bases in _suspects(trace, term):
            inner = _within(formula, bases)
            taken = np.where(np.isin(range(len(exponents)), bases), exponents, 0)
            stays = ~np.isin(formula.owners[rows], inner)
            stays &= (rows != term) | ~np.isin(places - 1, bases)
            c, slope = formula.coefficients[term], trace.slopes[formula.owners[term]]
            site = Site(_existing(0), {}, slope * trace.products[term], (term,), c)
            whole, design = c * site.effect * point.roots, point.design[0]
            rest = site._replace(effect=slope * trace.powers((exponents - taken)[None])[0])
            others = design[stays & ((rows != term) | (places > 0))]
            views = [(False, Screen(others, point.residuals + whole, point.roots), rest)]
            if not trace.signs.keys() & set(bases.tolist()):
                lost = point.residuals + whole * (taken @ trace.logs)
                design = np.vstack([design[stays], whole / np.linalg.norm(whole)])
                views.append((True, Screen(design, lost, point.roots), site))
            n_parts = np.isin(formula.owners, inner).sum()
            n_parts += len({*bases, *np.add(inner, formula.n_columns)})
            arguments = _arguments(formula, inner) if inner else [direction(taken)]
            yield Part(bases, 3.0 * n_parts, arguments, views)


def _suspects(trace: Trace, term: int) -> list[Indices]:
    """A term's nodes, and the powers that may stand in for a function: together and alone."""
    formula, exponents = trace.formula, trace.formula.exponents[term]
    own = exponents[: formula.n_columns]
    is_odd = (own % 0.5 != 0) | (np.abs(own) > 2) | np.isin(range(len(own)), list(trace.signs))
    is_inside = formula.exponents[formula.owners > formula.owners[term], : len(own)].any(axis=0)
    nodes = (len(own) + np.flatnonzero(exponents[len(own) :])).tolist()
    odd, repeated = (np.flatnonzero(each & (own != 0)).tolist() for each in (is_odd, is_inside))
    sets = [nodes, *([each] for each in nodes), nodes and nodes + repeated]
    if not formula.owners[term]:
        sets += [odd, *([each] for each in odd[:_MOST_ODD])]
    return [np.array(each) for each in dict.fromkeys(map(tuple, sets)) if each]


def direction(exponents: Floats) -> Argument:
    """The short product of which this one is nearly a power."""
    options = np.rint(np.outer([1, 2], exponents / exponents[np.argmax(np.abs(exponents))]))
    cosines = np.abs(options @ exponents) / np.hypot.reduce(options, 1)
    return _primitive(options[np.argmax(cosines * [1, 0.98])])


def _primitive(exponents: Floats) -> Argument:
    """The root or power of a product of half powers that has the least whole ones."""
    whole = 2 * exponents / np.gcd.reduce((2 * exponents).astype(int))
    return ((1.0, powers_of(whole * np.sign(whole[whole != 0][0]))),)


def _within(formula: Formula, bases: Indices) -> list[int]:
    """The nodes among these bases, and all that they use."""
    nodes = {base - formula.n_columns for base in bases.tolist() if base >= formula.n_columns}
    for node, span in enumerate(formula.spans):
        if node in nodes:
            nodes |= set(formula.exponents[span, formula.n_columns :].nonzero()[1].tolist())
    return sorted(nodes)


def _arguments(formula: Formula, nodes: list[int]) -> list[Argument]:
    """What varies in each innermost node: its sum, or in a group the ratio of two terms."""
    found: list[Argument] = []
    for node in nodes:
        numbers = formula.numbers[formula.spans[node]]
        exponents = np.rint(2 * numbers[:, 1:]) / 2
        if exponents[:, formula.n_columns :].any():
            found += _opened(formula, exponents[exponents.any(axis=1)])
            continue
        if len(varying := np.flatnonzero(exponents.any(axis=1))) > 1:
            found.append(_sum(numbers[varying, 0], exponents[varying]))
        products = [exponents[k] for k in varying[:1]]
        if formula.functions[node] is Function.SUM and len(exponents) == 2:
            products = [exponents[0] - exponents[1]]
        found += map(_primitive, filter(np.any, products))
    return list({str(each): each for each in found}.values())[:2]


def _opened(formula: Formula, exponents: Floats) -> list[Argument]:
    """If these are of one term, m (a + b)^p, the sum (a + b) m^(1/p)."""
    nodes = np.flatnonzero(exponents[0, formula.n_columns :])
    if len(exponents) > 1 or len(nodes) > 1 or formula.functions[nodes[0]] is not Function.SUM:
        return []
    inner, base = formula.numbers[formula.spans[nodes[0]]], formula.n_columns + nodes[0]
    products = np.rint(2 * (inner[:, 1:] + exponents[0] / exponents[0, base])) / 2
    products[:, base] = 0
    if products[:, formula.n_columns :].any() or not products.any(axis=1).all():
        return []
    return [_sum(inner[:, 0], products)]


def _sum(coefficients: Floats, exponents: Floats) -> Argument:
    ratios = coefficients / abs(coefficients[0])
    return tuple(zip(ratios.tolist(), map(powers_of, exponents), strict=True))
