"""The factors of a formula that another function might replace."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas.draft import powers_of
from vanishing._fitting.formulas.least_squares import Point
from vanishing._fitting.formulas.screening import Argument, Screen
from vanishing._fitting.formulas.sites import Site, existing
from vanishing._model.formula import Formula, Function
from vanishing._model.trace import Trace
from vanishing._typing import Floats, Indices

_MOST_ODD = 3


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
            site = Site(existing(0), {}, slope * trace.products[term], (term,), c)
            whole, design = c * site.effect * point.roots, point.design[0]
            rest = site._replace(effect=slope * trace.powers((exponents - taken)[None])[0])
            others = design[stays & ((rows != term) | (places > 0))]
            views = [(False, Screen(others, point.residuals + whole, point.roots), rest)]
            if not trace.signs.keys() & set(bases.tolist()):
                lost = point.residuals + whole * (taken @ trace.logs)
                design = np.vstack([design[stays], whole / np.linalg.norm(whole)])
                views.append((True, Screen(design, lost, point.roots), site))
            n_parts = np.isin(formula.owners, inner).sum() + len(
                {*bases, *np.add(inner, formula.n_columns)}
            )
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
    return _primitive(
        options[np.argmax(np.abs(options @ exponents) / np.hypot.reduce(options, 1) * [1, 0.98])]
    )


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
            ratios = numbers[varying, 0] / abs(numbers[varying[0], 0])
            found.append(
                tuple(zip(ratios.tolist(), map(powers_of, exponents[varying]), strict=True))
            )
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
    ratios = inner[:, 0] / abs(inner[0, 0])
    return [tuple(zip(ratios.tolist(), map(powers_of, products), strict=True))]
