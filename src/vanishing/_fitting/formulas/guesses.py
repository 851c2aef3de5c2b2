"""Random starting values for the constants of any formula, at the sizes that its rows suggest.

Sizes come from dimensional analysis: the terms of a sum have one size, a function's argument has
the size 1, and the result has that of the target. So the k of exp(-k*t) is about 1/t.
"""

import numpy as np

from vanishing._model.expression import Node
from vanishing._typing import Floats

_SUMS, _WAVES = ("+", "-", "max", "min"), ("sin", "cos", "tan")
#: The standard deviation of a guess about its size, in decades.
_DECADES = 0.7
_MOST_PERIODS = 65


class Guesses:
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
        if not node.arguments:
            return basis[
                node.index if node.kind == "constant" else n_constants + used.index(node.index)
            ]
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
