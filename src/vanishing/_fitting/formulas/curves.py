"""Least squares for a formula with named constants, from many starts at once.

The constants that enter linearly are solved for, as in Golub and Pereyra's variable projection.
The others are guessed many times, and the best guesses are improved by Levenberg-Marquardt.
An array of constants has a row for each start.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import combinations

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.forms import is_positive
from vanishing._model.expression import Node
from vanishing._model.formula import NamedFormula
from vanishing._typing import Floats

#: Guesses are compared on so many rows, and improved on so many.
_GUESSING_ROWS, _IMPROVING_ROWS = 100, 400
#: So many starts are improved, each the best of at most so many guesses.
_MOST_GUESSES, _N_IMPROVED = 300, 10
#: Two sums of squares that are this close belong to one minimum, or to its mirror image.
_SAME = 1e-6
_RIDGE, _MOST_DAMPING = 1e-13, 1e3
_SUMS, _WAVES = ("+", "-", "max", "min"), ("sin", "cos", "tan")
#: The standard deviation of a guess about its size, in decades.
_DECADES = 0.7
_MOST_PERIODS = 65


class Curve:
    """A formula at rows of shape (n_columns, n_rows), each with the root of its weight."""

    def __init__(self, formula: NamedFormula, X: Floats, y: Floats, roots: Floats) -> None:
        self.formula, self.X, self.y, self.roots = formula, X, y, roots
        self.linear = list[int]()
        for k in range(formula.n_constants):
            self.linear += [k] * (formula.tree.degree("constant", [*self.linear, k]) <= 1)
        self.others = [k for k in range(formula.n_constants) if k not in self.linear]
        self.positive = [
            k for k, name in enumerate(formula.names) if formula.title and is_positive(name)
        ]

    def minimum(self, start: Mapping[str, float], rounds: int = 1) -> NamedFormula | None:
        """The best that is found, with some constants starting at `start`. None if none is finite.

        Each later round guesses a few of the best constants anew, which can move a misplaced peak.
        """
        names, rng = self.formula.names, np.random.default_rng(0)
        guesses, few = Guesses(self.formula.tree, self.X, self.y), self._on(_IMPROVING_ROWS)
        given = np.array([start.get(name, np.nan) for name in names])
        n_unknown = int(np.isnan(given[self.others]).sum())
        count = min(2 * 6**n_unknown, _MOST_GUESSES)
        settled = _SAME / 10 if rounds > 1 else 1e-3
        best, n_idle = few._descended(given), 0
        for round_ in range(rounds if n_unknown else 1):
            drawn = guesses.drawn(_N_IMPROVED * count, rng).reshape(_N_IMPROVED, count, -1)
            drawn[..., self.positive] = np.abs(drawn[..., self.positive])
            if round_ % 3 and len(best):
                is_new = rng.random((_N_IMPROVED, 1, len(names))) * n_unknown < 2.5
                drawn = np.where(is_new, drawn, best)
            drawn = np.where(np.isnan(given), drawn, given)
            squares = self._on(_GUESSING_ROWS).solved(drawn.reshape(-1, len(names)))[1]
            starts = drawn[range(_N_IMPROVED), squares.reshape(_N_IMPROVED, -1).argmin(axis=1)]
            starts = np.vstack([best, starts if n_unknown else starts[:1]])
            found, squares = few.improved(starts, 20 * rounds * (1 if n_unknown else 3), settled)
            if squares.min() < np.inf:
                is_best = squares <= (1 + 10 * settled) * squares.min()
                n_idle = n_idle + 1 if len(best) and is_best[0] else 0
                # Of mirror images, people expect the one with the signs of their start, or pluses.
                n_flipped = np.sum((found < 0) != (given < 0), axis=1)
                best = found[[np.argmin(np.where(is_best, n_flipped, np.inf))]]
            if n_idle >= n_unknown:
                break
        return self.formula.with_constants(few._ordered(best[0], given)) if len(best) else None

    def polished(self, max_steps: int, settled: float) -> NamedFormula:
        """At the minimum that is nearest to its own constants."""
        (constants,), (squares,) = self.improved(self.formula.constants[None], max_steps, settled)
        return self.formula.with_constants(constants) if squares < np.inf else self.formula

    def solved(self, constants: Floats) -> tuple[Floats, Floats]:
        """With the best linear constants, and the sums of squares. Those are inf if not finite."""
        constants = constants.copy()
        constants[:, self.linear] = 0
        design, misses = self._linearised(constants, self.linear)
        constants[:, self.linear] = steps = _least_squares(design, misses, _RIDGE)
        squares = np.sum((misses - np.einsum("bk,bkn->bn", steps, design)) ** 2, axis=1)
        is_valid = np.isfinite(squares) & (constants[:, self.positive] > 0).all(axis=1)
        return constants, np.where(is_valid, squares, np.inf)

    def improved(self, starts: Floats, max_steps: int, settled: float) -> tuple[Floats, Floats]:
        """Each start descends until a step takes less than the share `settled` from its squares."""
        constants, squares = self.solved(starts)
        every = range(constants.shape[1])
        damping, is_damped = np.full(len(starts), 1e-2), np.isin(every, self.others)
        active = np.flatnonzero((squares < np.inf) & is_damped.any())
        for step in range(max_steps):
            if not len(active):
                break
            design, misses = self._linearised(constants[active], every)
            steps = _least_squares(design, misses, _RIDGE + damping[active, None] * is_damped)
            trials, tried = self.solved(constants[active] + steps)
            gains = 1 - tried / squares[active]
            better = active[gains > 0]
            constants[better], squares[better] = trials[gains > 0], tried[gains > 0]
            damping[active] *= np.where(gains > 0, 0.3, 5)
            # A small gain may be due to the damping. A start that cannot catch up is given up.
            is_done = (np.abs(gains) <= settled) & (damping[active] ** 2 < settled / 10)
            in_reach = squares[active] * (1 - np.clip(gains, 0.02, 1)) ** (max_steps - step)
            is_late = step > max_steps // (5 if len(starts) > 2 else 1)
            is_done |= is_late & (in_reach > squares.min())
            active = active[~is_done & (damping[active] < _MOST_DAMPING)]
        return constants, squares

    def _descended(self, start: Floats) -> Floats:
        """From a whole start. No constant is solved for, which would discard a part of it."""
        if np.isnan(start).any() or not self.others:
            return np.zeros((0, len(start)))
        plain = copy(self)
        plain.linear, plain.others = [], list(range(len(start)))
        return plain.improved(start[None], 200, _SAME)[0]

    def _ordered(self, constants: Floats, start: Floats) -> Floats:
        """Constants that can be exchanged, such as two rates, in the start's order or rising."""
        (constants,), (squares,) = self.solved(constants[None])
        floor = 1e-24 * np.sum((self.y * self.roots) ** 2)
        for i, j in combinations(self.others, 2):
            if (constants[i] > constants[j]) != (start[i] > start[j]):
                swapped = constants[None].copy()
                swapped[0, [i, j]] = constants[[j, i]]
                (swapped,), (tried,) = self.solved(swapped)
                constants = swapped if tried <= (1 + _SAME) * squares + floor else constants
        return constants

    def _on(self, n_rows: int) -> "Curve":
        return Curve(self.formula, self.X[:, :n_rows], self.y[:n_rows], self.roots[:n_rows])

    def _linearised(self, constants: Floats, by: Sequence[int]) -> tuple[Floats, Floats]:
        """The weighted derivatives by some constants, and the weighted residuals."""
        tree = self.formula.tree
        values, slopes = tree.linearised("constant", self.X, constants.T[..., None], by)
        design = np.empty((len(constants), len(by), len(self.y)))
        for place, k in enumerate(by):
            design[:, place] = slopes[k] * self.roots
        return design, (self.y - values) * self.roots + np.zeros((len(constants), 1))


def _least_squares(design: Floats, targets: Floats, damping: Floats | float) -> Floats:
    """For each start, by QR. The damping applies to the design's rows scaled to a size of 1."""
    count, width, n_rows = design.shape
    sizes = np.abs(design).max(axis=2) + TINY
    system = np.zeros((count, width + 1, n_rows + width))
    system[:, :width, :n_rows], system[:, width, :n_rows] = design / sizes[..., None], targets
    system[:, range(width), range(n_rows, n_rows + width)] = damping
    system[~np.isfinite(system)] = 0
    factor = np.linalg.qr(system.mT, "raw")[0].mT[:, :width] * np.tri(width + 1, width).T
    return np.linalg.solve(factor[..., :width], factor[..., width:])[..., 0] / sizes


class Guesses:
    """Random starting values for the constants, at the sizes that the rows suggest.

    Sizes come from dimensional analysis: the terms of a sum have one size, a function's argument
    has the size 1, and the result has that of the target. So the k of exp(-k*t) is about 1/t.
    """

    def __init__(self, tree: Node, X: Floats, y: Floats) -> None:
        self._X, self._used = X, tree.indices("column")
        self._n_constants = len(tree.indices("constant"))
        self._dimensions = _dimensions(tree, self._n_constants, self._used, float(np.abs(y).max()))
        waves = [node for node in tree.walk() if node.kind in _WAVES]
        self._in_waves = sorted({k for node in waves for k in node.indices("constant")})
        #: Each constant that is added to a function of the columns, with minus that function.
        self._offsets = {
            own.index: Node("neg", (other,)) if node.kind == "+" else other
            for node in tree.walk()
            if node.kind in _SUMS
            for own, other in (node.arguments, node.arguments[::-1])
            if own.kind == "constant" and "column" in other.kinds
        }

    def drawn(self, count: int, rng: np.random.Generator) -> Floats:
        """Of shape (count, n_constants)."""
        shape = (count, self._n_constants)
        logs = self._dimensions[:, -1] + np.log(10) * _DECADES * rng.normal(size=shape)
        points = dict[int, Floats]()
        for column, powers in zip(self._used, self._dimensions.T, strict=False):
            levels = np.unique(self._X[column])
            sizes, span = np.abs(levels[levels != 0]), np.ptp(levels) or 1
            scales = rng.choice(np.append(sizes, [span / 4] * (len(sizes) + 1)), shape)
            if waves := [k for k in self._in_waves if abs(powers[k]) > 0.5]:
                # Up to the highest frequency that evenly spaced rows can show.
                turns = min((len(levels) - 1) / 2, _MOST_PERIODS) * rng.random(shape) ** 1.5
                scales[:, waves] = span / (1 + 2 * np.pi * turns[:, waves])
                logs[:, waves] = self._dimensions[waves, -1]
            logs += powers * np.log(scales)
            points[column] = np.quantile(levels, rng.random(shape))
        guesses = np.exp(logs) * np.where(rng.random(shape) < 0.7, 1, -1)
        for k, other in self._offsets.items():  # Half of these put their sum's zero among the rows.
            zeros = other.values({j: each[:, k] for j, each in points.items()}, guesses.T)
            guesses[::2, k] = zeros[::2]
        return guesses


def _dimensions(tree: Node, n_constants: int, used: list[int], target: float) -> Floats:
    """For each constant, its power of each of the `used` columns, and then the log of a factor."""
    basis, equations = np.eye(n_constants + len(used) + 1), list[Floats]()

    def size(node: Node) -> Floats:
        """Its logarithm, as a combination of those of the constants, the columns and e."""
        if node.kind == "number":
            return basis[-1] * np.log(abs(node.number) or 1)
        if node.kind == "constant":
            return basis[node.index]
        if node.kind == "column":
            return basis[n_constants + used.index(node.index)]
        first, last = (sizes := list(map(size, node.arguments)))[0], sizes[-1]
        if node.kind in ("*", "/"):
            return first + last if node.kind == "*" else first - last
        if node.kind in _SUMS:
            # The 0 of max(x - c, 0) has any size.
            equations.append((first - last) * (Node("number") not in node.arguments))
            return first
        if node.kind in ("neg", "abs", "sqrt"):
            return first / 2 if node.kind == "sqrt" else first
        if node.kind == "^" and not node.arguments[1].kinds & {"column", "constant"}:
            return first * np.nan_to_num(node.arguments[1].values(()), posinf=1, neginf=1)
        equations.append(last)
        return first if node.kind == "^" else 0 * first

    equations.append(size(tree) - basis[-1] * np.log(target or 1))
    unknown, known = np.split(np.array(equations), [n_constants], axis=1)
    return np.linalg.lstsq(unknown, -known)[0]
