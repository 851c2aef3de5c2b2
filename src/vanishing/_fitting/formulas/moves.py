"""Propose the changes to a formula that promise to save most."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas import cost
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.draft import Draft, Powers, powers_of
from vanishing._fitting.formulas.least_squares import Point, Trace
from vanishing._fitting.formulas.score import Fit
from vanishing._fitting.formulas.screening import Argument, Library, Monomials, Screen
from vanishing._fitting.formulas.shapes import SHAPES, Atom, Atoms
from vanishing._fitting.formulas.sites import Site, direction, offsets, parts, sites
from vanishing._model.formula import Formula, Function
from vanishing._typing import Floats, Indices

#: How many new terms and new functions are fitted, and how many arguments are tried for those.
_N_TERMS, _N_FUNCTIONS, _N_EXCHANGES, _N_ARGUMENTS = 5, 7, 6, 5
_PER_SITE = 2

Change = Callable[[Draft], object]


class Move(NamedTuple):
    #: The nats that it should save, less what it adds to the cost.
    promise: float
    change: Change


class Moves:
    """Holds the libraries, which many formulas share."""

    def __init__(self, data: Data) -> None:
        self._monomials = lru_cache(maxsize=3)(partial(Monomials, data.columns))
        self._atoms: dict[str, Atoms] = {}

    def __call__(self, fit: Fit) -> list[list[Formula]]:
        """Formulas near this one, with first guesses of their constants, in two lists.

        In the first the exponents are free to follow a change, which may mend a poor outline. In
        the second they stay, since free exponents make all gentle changes look alike.
        """
        point, used = fit.point(), fit.formula.used
        monomials, digits = self._monomials(tuple(used.tolist())), fit.constant_cost(len(fit.kept))
        strict, loose = with_free_coefficients(fit.formula), relaxed(point, used)
        found: list[list[Formula]] = []
        for formula in [loose, strict]:
            if formula.n_constants > fit.data.n_rows / 3 and formula is loose:
                found.append([])
                continue
            start = fit.point(formula)
            screen = Screen(start.design[0], start.residuals, start.roots)
            places = list(sites(start.trace))
            functions = self._functions(screen, places, monomials, start, digits)
            changes = _best(_new_terms(screen, places, monomials, digits), _N_TERMS)
            changes += _best(functions, _N_FUNCTIONS) + _best(_origins(screen, start, digits), 2)
            changes += _best(self._exchanges(start, digits), _N_EXCHANGES, -len(fit.kept) / 4)
            changes += _removals(formula) if formula is loose else _logarithms(formula)
            found.append(list(_applied(changes, start)))
        found[0].append(relaxed(point, np.arange(fit.formula.n_columns)))
        return found

    def _functions(
        self, screen: Screen, places: list[Site], monomials: Monomials, start: Point, digits: float
    ) -> Iterator[Move]:
        """For each shape and each way to use it, the best site, argument and scale."""
        places = [site for site in places if site.takes_functions]
        found = [
            (saved, site, argument)
            for site in places
            for saved, argument in monomials.arguments(screen, site.effect, _PER_SITE)
        ]
        found = sorted(found, key=lambda each: -each[0])[:_N_ARGUMENTS]
        pairs = [(site, argument) for _, site, argument in found]
        whole = max((site for site in places if site.terms), key=lambda site: len(site.terms))
        pairs += [(whole, each) for each in _own_arguments(screen, start, whole)]

        best: dict[Hashable, Move] = {}
        for site, argument in pairs:
            atoms = self._atoms_of(argument, start.trace)
            for kind, saved, atom, coefficient, is_log in atoms.best(screen, site.effect, digits):
                for use, price, change in _uses(site, atom, coefficient, is_log, digits):
                    _offer(best, (kind, use), Move(saved - price, change))
        return iter(best.values())

    def _exchanges(self, start: Point, digits: float) -> Iterator[Move]:
        """Put another shape in the place of a term's inner parts, with one of their arguments."""
        best: dict[Hashable, Move] = {}
        for part in parts(start):
            for argument, (is_log, screen, site) in product(part.arguments, part.views):
                atoms = self._atoms_of(argument, start.trace)
                before = len(start.roots) / 2 * np.log(screen.size**2 / start.squares)
                for kind, saved, atom, value, _ in atoms.best(screen, site.effect, digits, is_log):
                    power = value / site.coefficient if is_log else atom.shape.power
                    change = partial(_exchange, part.bases, site, atom, power, is_free=is_log)
                    _offer(best, (kind, is_log), Move(saved - before + part.cost, change))
        return iter(best.values())

    def _atoms_of(self, argument: Argument, trace: Trace) -> Atoms:
        if any(max(powers) >= trace.formula.n_columns for _, powers in argument):
            return Atoms(argument, trace)
        atoms = self._atoms.pop(key := str(argument), None) or Atoms(argument, trace)
        self._atoms = dict([*self._atoms.items(), (key, atoms)][-16:])
        return atoms


def with_free_coefficients(formula: Formula) -> Formula:
    """All but the one that sets each group's scale."""
    is_free = formula.is_free.copy()
    is_free[:, 0] = True
    for group in Draft(formula).groups():
        span = formula.spans[group]
        is_free[span.start + np.argmin(formula.is_free[span, 0]), 0] = False
    return replace(formula, is_free=is_free)


def relaxed(point: Point, columns: Indices) -> Formula:
    """With every coefficient free, and the exponents of these `columns` in every term.

    A factor can move in and out of a group, so one term of each stays fixed.
    """
    draft, X = Draft(point.formula), point.data.columns.X
    is_fitted = point.formula.is_free.copy()
    draft.is_free[:] = draft.numbers != 0
    draft.is_free[:, [1 + j for j in columns if X[j].min() > 0]] = True
    for node, function in enumerate(draft.functions):
        if function is Function.EXP:  # Its power is the same as a factor of its argument.
            draft.is_free[draft.users(node)[:1], draft.place(node)] = False
    for group in draft.groups():
        terms = draft.terms(group)
        term = terms[np.argmin(is_fitted[terms].sum(axis=1))]
        for base in np.flatnonzero(is_fitted[term, 1:]).tolist():
            draft.shift(group, base, draft.numbers[term, 1 + base])
            draft.is_free[[*terms, *draft.users(group)], 1 + base] = True
        draft.anchor(group, term)
        draft.is_free[term] = False
    return Formula(point.formula.functions, draft.owners, draft.numbers, draft.is_free)


def _applied(changes: list[Change], start: Point) -> Iterator[Formula]:
    for change in changes:
        change(draft := Draft(start.formula))
        if changed := draft.formula():
            yield _matched(changed, start)


def _matched(formula: Formula, parent: Point) -> Formula:
    """If it is one product, with the free exponents that take out the trend of what was changed."""
    columns = np.flatnonzero(formula.is_free[0, 1 : 1 + formula.n_columns])
    if formula.spans[0].stop > 1 or not len(columns):
        return formula
    ratios = parent.trace.values / Trace(formula, parent.data.columns).values
    if not (np.isfinite(ratios).all() and (ratios.min() > 0 or ratios.max() < 0)):
        return formula
    weights, numbers = parent.trace.values * parent.roots, formula.numbers.copy()
    design = np.vstack([np.ones(len(ratios)), parent.trace.logs[columns]]) * weights
    log, *steps = np.linalg.lstsq(design.T, np.log(np.abs(ratios)) * weights)[0]
    numbers[0, 1 + columns] += steps
    numbers[0, 0] *= np.exp(log)
    return formula.with_numbers(numbers)


def _offer(best: dict[Hashable, Move], kind: Hashable, move: Move) -> None:
    best[kind] = max(best.get(kind, move), move, key=lambda each: each.promise)


def _best(moves: Iterator[Move], count: int, least: float = -5) -> list[Change]:
    """A change may cost a little, since other terms may then go."""
    ranked = sorted(moves, key=lambda each: -each.promise)[:count]
    return [move.change for move in ranked if move.promise > least]


def _new_terms(
    screen: Screen, places: list[Site], monomials: Monomials, digits: float
) -> Iterator[Move]:
    for site in places:
        if len(site.terms) > 1:
            continue
        saved, coefficients = screen.gains(monomials.library, site.effect)
        saved -= monomials.costs + cost.TERM + digits
        for rank, k in enumerate(np.argsort(-saved, kind="stable")[:_PER_SITE].tolist()):
            powers, c = powers_of(monomials.exponents[k]), coefficients[k] / monomials.scales[k]
            yield Move(saved[k] - rank * abs(saved[k]) / 4, partial(_add, site, c, powers))


def _origins(screen: Screen, start: Point, digits: float) -> Iterator[Move]:
    """Add a constant to a column. To first order, some power of it nearly always does better."""
    one = Library(np.ones((1, start.data.n_rows), np.float32))
    for site in offsets(start.trace):
        (saved,), (coefficient,) = screen.gains(one, site.effect)
        yield Move(saved - cost.TERM - digits, partial(_add, site, coefficient, {}))


def _own_arguments(screen: Screen, start: Point, site: Site) -> Iterator[Argument]:
    """The product along which the residuals curve most. It may be long, and hold inner parts."""
    formula, logs = start.formula, start.trace.logs
    bases = np.flatnonzero(formula.exponents[formula.spans[0]].any(axis=0))
    if len(bases) < 2 or len(bases) ** 2 > start.data.n_rows / 4:
        return
    weights = site.effect * screen.roots
    weights = np.nan_to_num(weights / np.abs(weights).max())
    centred = logs[bases] - (logs[bases] @ weights**2 / (weights @ weights))[:, None]
    sizes = np.sqrt(centred**2 @ weights**2)
    centred /= sizes[:, None]
    i, j = np.triu_indices(len(bases))
    design = np.nan_to_num(np.vstack([centred[i] * centred[j], centred, weights**0]) * weights)
    curvature = np.zeros((len(bases), len(bases)))
    curvature[i, j] = np.linalg.lstsq(design @ design.T, design @ start.residuals)[0][: len(i)]
    bends, axes = np.linalg.eigh(curvature + curvature.T)
    exponents = np.zeros(len(logs))
    exponents[bases] = axes[:, np.argmax(np.abs(bends))] / sizes
    if np.isfinite(exponents).all():
        yield direction(exponents)


def _uses(
    site: Site, atom: Atom, coefficient: float, is_log: bool, digits: float
) -> Iterator[tuple[str, float, Change]]:
    """The ways to bring in a function, each with its name and its further cost."""
    shape = atom.shape
    if is_log:
        if site.terms:
            power = coefficient / site.coefficient
            yield "power", 0, partial(_multiply, site, atom, power, is_free=True)
        return
    if len(site.terms) < 2:
        yield "term", cost.TERM + digits, partial(_add_function, site, coefficient, atom)
    if site.terms:
        yield "factor", 0, partial(_multiply, site, atom, shape.power, is_free=False)
    if site.terms and shape.function is Function.COS:
        # 1 - cos(2 z) is 2 sin(z)^2, and 1 + cos(2 z) is 2 cos(z)^2.
        half = SHAPES[SHAPES.index(shape) - int(coefficient * site.coefficient < 0)]
        halved = atom._replace(shape=half, scale=atom.scale / 2)
        yield "square", 1, partial(_multiply, site, halved, 2, is_free=False)


def _add(site: Site, coefficient: float, powers: Powers, draft: Draft) -> None:
    draft.add_term(site.node(draft), coefficient, site.factor, powers)


def _add_function(site: Site, coefficient: float, atom: Atom, draft: Draft) -> None:
    node = site.node(draft)
    draft.add_term(node, coefficient, site.factor, {atom.add_to(draft): atom.shape.power})


def _multiply(site: Site, atom: Atom, power: float, draft: Draft, *, is_free: bool) -> None:
    terms, base = list(site.terms), atom.add_to(draft)
    is_exponential = (atom.shape.outer or atom.shape.function) is Function.EXP
    if is_free and is_exponential:
        draft.is_free[draft.terms(base - draft.n_columns), 0] = True
        draft.numbers[draft.terms(base - draft.n_columns), 0] *= power
        power, is_free = 1, False
    if len(terms) > 1:
        draft.enclose(np.array(terms))
        terms = [len(draft.owners) - 1]
    draft.numbers[terms, 1 + base] = np.clip(power, -4, 4)
    draft.is_free[terms, 1 + base], draft.is_free[terms, 0] = is_free, True


def _exchange(
    bases: Indices, site: Site, atom: Atom, power: float, draft: Draft, *, is_free: bool
) -> None:
    draft.numbers[site.terms, 1 + bases] = draft.is_free[site.terms, 1 + bases] = False
    _multiply(site, atom, power, draft, is_free=is_free)


def _removals(formula: Formula) -> Iterator[Change]:
    """Leave out a term, or a function."""

    def without(node: int, draft: Draft) -> None:
        draft.numbers[:, draft.place(node)] = draft.is_free[:, draft.place(node)] = False

    for span in formula.spans:
        if span.stop - span.start > 1:
            yield from (partial(Draft.drop, terms=[term]) for term in range(span.start, span.stop))
    yield from (partial(without, node) for node in range(1, len(formula.functions)))


def _logarithms(formula: Formula) -> Iterator[Change]:
    """Two terms that nearly cancel stand for a logarithm, since u^p - 1 tends to p log(u)."""

    def merged(first: int, second: int, gap: Floats, draft: Draft) -> None:
        ((_, powers),) = direction(gap)
        lead, c = max(powers, key=lambda base: abs(powers[base])), formula.coefficients[first]
        draft.add_term(node := draft.add_node(Function.LOG), 1.0, powers, free=False)
        shared, owner = powers_of(formula.exponents[second]), int(formula.owners[first])
        draft.add_term(owner, c * gap[lead] / powers[lead], shared, {draft.base(node): 1})
        draft.numbers[second, 0] += c
        draft.is_free[second, 0] = True
        draft.drop([first] if draft.numbers[second, 0] else [first, second])

    for span in formula.spans:
        for first, second in combinations(range(span.start, span.stop), 2):
            gap = formula.exponents[first] - formula.exponents[second]
            is_opposed = formula.coefficients[first] * formula.coefficients[second] < 0
            if is_opposed and gap.any() and not np.rint(2 * gap).any():
                yield partial(merged, first, second, gap)
