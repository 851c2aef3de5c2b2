"""Propose the changes to a formula that promise to save most."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from vanishing._fitting.formulas import cost
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.draft import Draft, Powers, powers_of
from vanishing._fitting.formulas.least_squares import Point
from vanishing._fitting.formulas.monomials import Argument, Monomials
from vanishing._fitting.formulas.rewrite import relaxed
from vanishing._fitting.formulas.score import Fit
from vanishing._fitting.formulas.screening import Screen
from vanishing._fitting.formulas.shapes import SHAPES, Atom, Atoms
from vanishing._fitting.formulas.sites import Site, parts, sites
from vanishing._model.formula import Formula, Function
from vanishing._model.trace import Trace
from vanishing._typing import Indices

#: How many new terms and new functions are fitted, and how many arguments are tried for those.
_N_TERMS, _N_FUNCTIONS, _N_EXCHANGES, _N_ARGUMENTS = 8, 10, 10, 5
_PER_SITE = 2


class Move(NamedTuple):
    #: The nats that it should save, less what it adds to the cost.
    promise: float
    change: Callable[[Draft], object]


class Moves:
    """Holds the libraries, which many formulas share."""

    def __init__(self, data: Data) -> None:
        self._monomials = lru_cache(maxsize=3)(partial(Monomials, data.columns))
        self._atoms: dict[str, Atoms] = {}

    def __call__(self, fit: Fit) -> Iterator[Formula]:
        """Formulas near this one, with first guesses of their constants."""
        point, every = fit.point(), np.arange(fit.formula.n_columns)
        loose = relaxed(point, fit.formula.used)
        if loose.n_constants > fit.data.n_rows / 3:
            loose = relaxed(point, every[:0]) if fit.data.n_rows > 30 else fit.formula
        start = fit.point(loose)
        screen, places = (
            Screen(start.design[0], start.residuals, start.roots),
            list(sites(start.trace)),
        )
        monomials = self._monomials(tuple(fit.formula.used.tolist()))
        digits = fit.constant_cost(fit.data.n_rows)
        terms = _best(_new_terms(screen, places, monomials, digits), _N_TERMS)
        functions = _best(self._functions(screen, places, monomials, start, digits), _N_FUNCTIONS)
        exchanges = _best(self._exchanges(start, digits), _N_EXCHANGES, -fit.data.n_rows / 4)
        for change in [*terms, *functions, *exchanges, *_removals(loose)]:
            change(draft := Draft(loose))
            if formula := draft.formula():
                yield formula
        yield relaxed(point, every)
        if fit.formula.is_free[fit.formula.owners > 0, 1:].any():
            yield relaxed(point, fit.formula.used, turn=-1)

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


def _offer(best: dict[Hashable, Move], kind: Hashable, move: Move) -> None:
    best[kind] = max(best.get(kind, move), move, key=_promise)


def _promise(move: Move) -> float:
    return move.promise


def _best(moves: Iterator[Move], count: int, least: float = -5) -> list[Callable[[Draft], object]]:
    """A change may cost a little, since other terms may then go."""
    ranked = sorted(moves, key=_promise, reverse=True)[:count]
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
    direction = axes[:, np.argmax(np.abs(bends))] / sizes
    exponents = np.zeros(len(logs))
    options = np.rint(np.outer([1, 2], direction / direction[np.argmax(np.abs(direction))]))
    exponents[bases] = options[np.argmax(np.abs(options @ direction) / np.hypot.reduce(options, 1))]
    if np.isfinite(exponents).all():
        yield ((1.0, powers_of(exponents)),)


def _uses(
    site: Site, atom: Atom, coefficient: float, is_log: bool, digits: float
) -> Iterator[tuple[str, float, Callable[[Draft], object]]]:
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


def _removals(formula: Formula) -> Iterator[Callable[[Draft], object]]:
    """Leave out a term, or a function."""

    def without(node: int, draft: Draft) -> None:
        draft.numbers[:, draft.place(node)] = draft.is_free[:, draft.place(node)] = False

    for span in formula.spans:
        if span.stop - span.start > 1:
            yield from (partial(Draft.drop, terms=[term]) for term in range(span.start, span.stop))
    yield from (partial(without, node) for node in range(1, len(formula.functions)))
