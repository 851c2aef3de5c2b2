"""The functions of one argument u that may join a formula, each at many scales and places."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.cost import FUNCTIONS, TERM, naming
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.least_squares import Trace
from vanishing._fitting.formulas.screening import Argument, Library, Screen
from vanishing._model.formula import CALCULUS, Function
from vanishing._typing import Floats

#: Given the sorted values of u, the pairs (a, b) to try in z = a u + b.
Grid = Callable[[Floats], tuple[Floats, Floats | float]]

_APPROACH = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
#: The most periods of a wave in a column, and in any other argument.
_PERIODS = 60, 14
#: An argument that is this far from 1 has a unit, and so needs a scale.
_UNITLESS = 50


def _scales(u: Floats) -> tuple[Floats, float]:
    low, high = np.sort(np.abs(u[u != 0]))[[len(u[u != 0]) // 20, ~(len(u[u != 0]) // 20)]]
    return np.append(np.geomspace(0.3 / high, 4 / max(low, 1e-6 * high), 9), 1), 0


def _both_ways(u: Floats) -> tuple[Floats, float]:
    return np.outer([1, -1], _scales(u)[0]).ravel(), 0


def _within_one(u: Floats) -> tuple[Floats, float]:
    return np.append(_APPROACH[2:] / np.abs(u).max(), 1), 0


def _beside_one(u: Floats) -> tuple[Floats, float]:
    """Scales at which 1 + z keeps its sign, up to a zero just beyond either end of the rows."""
    zeros = np.concatenate([u[0] - np.ptp(u) * (1 / _APPROACH - 1), u[-1] / _APPROACH, [1, -1]])
    zeros = np.append(zeros, u[0] * _APPROACH[1:])
    return np.concatenate([-1 / zeros, _scales(u)[0]]), 1


def _located(u: Floats) -> tuple[Floats, Floats]:
    span = u[~(len(u) // 50)] - u[len(u) // 50]
    pairs = [
        (2 * count / span, u[len(u) // 50] + (place + 0.5) / count * span)
        for count in (2, 5, 12)
        for place in range(count)
    ]
    scales, centres = np.transpose(pairs)
    return scales, -scales * centres


def _located_both_ways(u: Floats) -> tuple[Floats, Floats]:
    scales, offsets = _located(u)
    return np.append(scales, -scales), np.append(offsets, -offsets)


def _folded(u: Floats) -> tuple[Floats, float]:
    return np.full(int(u[0] < 0 < u[-1]), 2 / np.abs(u).max()), 0


def _frequencies(u: Floats, periods: int) -> Floats:
    span = u[~(len(u) // 20)] - u[len(u) // 20]
    most = min(periods, (np.count_nonzero(np.diff(u)) + 1) / 3)
    return np.append(np.arange(1, 2 * np.pi * most, 1.25) / span, 1)


class Shape(NamedTuple):
    """``function(z)``, or ``outer(offset + sign * function(z) ** inner_power)``, to a power."""

    function: Function
    grid: Grid | None
    power: float = 1
    #: The powers of a product that are tried as u. Every shape is tried on a sum.
    reach: tuple[float, ...] = (1, -1)
    outer: Function | None = None
    offset: float = 0
    sign: float = 1
    inner_power: float = 1
    #: For a wave, which has no grid of its own.
    phases: tuple[float, ...] = (0,)

    @property
    def cost(self) -> float:
        outer = FUNCTIONS[self.outer] + 2 * TERM if self.outer else 0
        return FUNCTIONS[self.function] + TERM + outer

    def values(self, z: Floats) -> Floats:
        inner = CALCULUS[self.function].function(z)
        if not self.outer:
            return inner
        return CALCULUS[self.outer].function(self.offset + self.sign * inner**self.inner_power)


SHAPES = [
    Shape(Function.SUM, _beside_one, -1, reach=(1, -1, 2, -2)),
    Shape(Function.EXP, _both_ways, reach=(1, -1, 2, -2)),
    Shape(Function.EXP, _both_ways, outer=Function.SUM, offset=1, sign=-1),
    Shape(Function.EXP, _located_both_ways, -1, reach=(1,), outer=Function.SUM, offset=1),
    Shape(Function.SUM, _located, reach=(1,), outer=Function.EXP, sign=-1, inner_power=2),
    Shape(Function.SUM, _located, -1, reach=(1,), outer=Function.SUM, offset=1, inner_power=2),
    Shape(Function.SUM, _scales, reach=(), outer=Function.EXP, sign=-1, inner_power=2),
    Shape(Function.SUM, _scales, -1, reach=(), outer=Function.SUM, offset=1, inner_power=2),
    Shape(Function.LOG, _scales, reach=(1,)),
    Shape(Function.LOG, _beside_one),
    Shape(Function.TANH, _scales),
    Shape(Function.ATAN, _scales),
    Shape(Function.ASIN, _within_one),
    Shape(Function.SINH, _scales),
    Shape(Function.COSH, _scales),
    Shape(Function.ABS, _folded, reach=(1,)),
    Shape(Function.SIN, None),
    Shape(Function.COS, None),
    Shape(Function.SIN, None, phases=(np.pi / 4, -np.pi / 4)),
]


class Atom(NamedTuple):
    """A shape of ``scale * argument + offset``."""

    shape: Shape
    argument: Argument
    scale: float
    offset: float

    def add_to(self, draft: Draft) -> int:
        """Give `draft` the nodes, and return the base of the outer one."""
        shape, node = self.shape, draft.add_node(self.shape.function)
        is_free = any(abs(self.scale * coefficient) != 1 for coefficient, _ in self.argument)
        for coefficient, powers in self.argument:
            draft.add_term(node, self.scale * coefficient, powers, free=is_free)
        if self.offset:
            draft.add_term(node, self.offset, free=shape.grid is not _beside_one)
        if shape.outer:
            inner, node = node, draft.add_node(shape.outer)
            is_free = shape.grid in (_located, _located_both_ways)
            draft.add_term(node, shape.sign, {draft.base(inner): shape.inner_power}, free=is_free)
            if shape.offset:
                draft.add_term(node, shape.offset, free=False)
        return draft.base(node)


class RatedAtom(NamedTuple):
    kind: int
    #: The nats that it should save, less its cost.
    saved: float
    atom: Atom
    #: That of the atom, or of its logarithm.
    coefficient: float
    is_log: bool


class Atoms:
    """Every shape of one argument. Those that keep their sign also appear as their logarithms."""

    def __init__(self, argument: Argument, trace: Trace) -> None:
        self._parts: list[tuple[Shape, Argument]] = []
        blocks, facts = [], []
        for shape, raised, u, scales, offsets in _grids(argument, trace):
            size = np.abs(u).max()
            z = (scales * size).astype(np.float32)[:, None] * (u / size).astype(np.float32)
            values = shape.values(z + offsets.astype(np.float32)[:, None])
            keeps_sign = (values.min(axis=1) >= 0) | (values.max(axis=1) <= 0)
            forms = [(values**shape.power, keeps_sign | (shape.power > 0), False)]
            if shape.grid is not None or np.abs(scales).min() * size < np.pi:
                logs = np.log(np.abs(values[keeps_sign]) + 1e-20)
                forms.append((logs, np.ones(len(logs), bool), True))
            for block, is_usable, is_log in forms:
                rows = np.flatnonzero(keeps_sign) if is_log else np.arange(len(block))
                sizes = np.abs(block).max(axis=1, initial=0)
                is_usable = is_usable & (sizes > 0) & (sizes < 1e30)
                blocks.append(block[is_usable] / sizes[is_usable, None])
                own = len(self._parts), SHAPES.index(shape), is_log, scales[rows], offsets[rows]
                facts.append(np.array(np.broadcast_arrays(*own, sizes + TINY))[:, is_usable])
            self._parts.append((shape, raised))
        self.library = Library(np.concatenate(blocks or [np.zeros((0, len(trace.values)), "f")]))
        part, kind, is_log, *numbers = np.concatenate(facts or [np.zeros((6, 0))], axis=1)
        self._part, self._shapes, self._is_log = part.astype(int), kind.astype(int), is_log > 0
        self._scales, self._offsets, self._sizes = numbers
        self._naming = sum(len(powers) for _, powers in argument) * naming(len(trace.logs))

    def best(
        self, screen: Screen, factor: Floats, digits: float, is_log: bool | None = None
    ) -> Iterator[RatedAtom]:
        """The best of each kind, to be added times `factor`. A scale of 1 is a kind of its own."""
        saved, coefficients = screen.gains(self.library, factor)
        is_unit = np.abs(self._scales) == 1
        saved -= digits * (1.0 - is_unit + (self._offsets % 1 != 0)) + self._naming
        kinds = 2 * self._shapes + is_unit
        classes = 2 * kinds + self._is_log
        order = np.lexsort([-saved, classes])
        for k in order[np.diff(classes[order], prepend=-1) > 0].tolist():
            if is_log in (None, self._is_log[k]):
                shape, argument = self._parts[self._part[k]]
                atom = Atom(shape, argument, self._scales[k], self._offsets[k])
                coefficient = coefficients[k] / self._sizes[k]
                yield RatedAtom(kinds[k], saved[k] - shape.cost, atom, coefficient, self._is_log[k])


def _grids(
    argument: Argument, trace: Trace
) -> Iterator[tuple[Shape, Argument, Floats, Floats, Floats]]:
    exponents = np.zeros((len(argument), len(trace.logs)))
    for row, (_, powers) in zip(exponents, argument, strict=True):
        row[list(powers)] = list(powers.values())
    base = np.array([coefficient for coefficient, _ in argument]) @ trace.powers(exponents)
    is_column = np.count_nonzero(exponents) == 1
    for power in (1, -1, 2, -2) if len(argument) == 1 else (1,):
        u = base**power
        ordered = np.sort(u)
        is_tame = power > 0 or np.abs(base).min() > 1e-20 * np.abs(base).max()
        if not (is_tame and 0 < ordered[~(len(u) // 20)] - ordered[len(u) // 20] < np.inf):
            continue
        typical = np.median(np.abs(u))
        raised = tuple((c, {j: power * e for j, e in powers.items()}) for c, powers in argument)
        for shape in (each for each in SHAPES if power in each.reach or len(argument) > 1):
            if shape.function is Function.ABS and not is_column:
                continue  # It would stand in for the square of a difference.
            grid: tuple[Floats, Floats | float]
            if shape.grid is None:
                rates = _frequencies(ordered, _PERIODS[not (is_column and power == 1)])
                grid = np.tile(rates, len(shape.phases)), np.repeat(shape.phases, len(rates))
            else:
                grid = shape.grid(ordered)
            scales, offsets = np.broadcast_arrays(*grid)
            is_apt = (np.abs(scales) != 1) | (1 / _UNITLESS < typical < _UNITLESS)
            yield shape, raised, u, scales[is_apt], offsets[is_apt]
