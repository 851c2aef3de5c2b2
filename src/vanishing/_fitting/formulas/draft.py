"""A formula that is being changed, and the algebra that puts it back into normal form."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

import numpy as np

from vanishing._fitting.formulas.cost import PLAIN
from vanishing._model.formula import CALCULUS, Formula, Function
from vanishing._typing import Array, Floats, Indices

#: A product, as the exponent of each of its bases.
Powers = dict[int, float]


def powers_of(exponents: Floats) -> Powers:
    return {base: float(exponents[base]) for base in np.flatnonzero(exponents).tolist()}


def in_twelfths(exponents: Floats) -> Array:
    """Which are ratios that need no fitting, but for the error of their arithmetic."""
    return np.abs(12 * exponents - np.rint(12 * exponents)) <= 1e-9


class Draft:
    """The arrays of a `Formula`, with terms and nodes in any order. A *group* is a plain sum."""

    def __init__(self, formula: Formula) -> None:
        self.n_columns, self.functions = formula.n_columns, list(formula.functions)
        self.owners, self.numbers = formula.owners.copy(), formula.numbers.copy()
        self.is_free = formula.is_free.copy()

    @classmethod
    def empty(cls, n_columns: int) -> "Draft":
        numbers = np.zeros((0, n_columns + 2))
        return cls(Formula((Function.SUM,), np.zeros(0, np.intp), numbers, numbers != 0))

    def base(self, node: int) -> int:
        return self.n_columns + node

    def place(self, node: int) -> int:
        """Where a node's exponents stand in `numbers`."""
        return 1 + self.n_columns + node

    def terms(self, node: int) -> Indices:
        return (self.owners == node).nonzero()[0]

    def users(self, node: int) -> Indices:
        return self.numbers[:, self.place(node)].nonzero()[0]

    def groups(self) -> list[int]:
        """The innermost first, if the nodes are in order."""
        nodes = range(len(self.functions) - 1, 0, -1)
        return [node for node in nodes if self.functions[node] is Function.SUM]

    def add_node(self, function: Function) -> int:
        self.functions.append(function)
        column = np.zeros((len(self.owners), 1), bool)
        self.numbers = np.concatenate([self.numbers, column], axis=1)
        self.is_free = np.concatenate([self.is_free, column], axis=1)
        return len(self.functions) - 1

    def add_term(self, node: int, coefficient: float, *factors: Powers, free: bool = True) -> int:
        row = np.zeros((1, self.numbers.shape[1]))
        row[0, 0] = coefficient
        for powers in factors:
            for base, exponent in powers.items():
                row[0, 1 + base] += exponent
        is_free = ~in_twelfths(row)
        is_free[0, 0] = free
        self._append(np.array([node]), row, is_free)
        return len(self.owners) - 1

    def keep(self, terms: Array) -> None:
        self.owners, self.numbers = self.owners[terms], self.numbers[terms]
        self.is_free = self.is_free[terms]

    def drop(self, terms: Iterable[int]) -> None:
        kept = np.ones(len(self.owners), bool)
        kept[list(terms)] = False
        self.keep(kept)

    def swap(self, terms: Indices, place: int, other: int) -> None:
        """Exchange two exponents in each of some terms."""
        for array in (self.numbers, self.is_free):
            array[terms, place], array[terms, other] = array[terms, other], array[terms, place]

    def enclose(self, terms: Indices, power: float = 1.0) -> int:
        """Move some terms of one node into a new group, which stands there with this `power`."""
        outer, group = self.owners[terms[0]], self.add_node(Function.SUM)
        self.owners[terms] = group
        self.add_term(outer, 1.0, {self.base(group): power}, free=False)
        return group

    def rescale(self, group: int, factor: float) -> None:
        """Divide a group by a number, and make up for it where the group is used."""
        users = self.users(group)
        self.numbers[self.terms(group), 0] /= factor
        self.numbers[users, 0] *= _raised(factor, self.numbers[users, self.place(group)])

    def shift(self, group: int, base: int, exponent: float) -> None:
        """Divide a group by a power of a base, and make up for it where the group is used."""
        users = self.users(group)
        self.numbers[self.terms(group), 1 + base] -= exponent
        self.numbers[users, 1 + base] += exponent * self.numbers[users, self.place(group)]

    def anchor(self, group: int, term: int) -> None:
        """Scale a group so that this term has a coefficient of size 1, which is not fitted."""
        self.rescale(group, abs(self.numbers[term, 0]))
        if self.is_free[term, 0]:
            self.is_free[self.terms(group), 0] = self.is_free[self.users(group), 0] = True
            self.is_free[term, 0] = False

    def multiply_out(self, group: int) -> None:
        """Replace a group by its terms. It has only one, or else its exponent is always 1."""
        users, terms, place = self.users(group), self.terms(group), self.place(group)
        for user in users:
            power, inner = self.numbers[user, place], self.numbers[terms]
            numbers = self.numbers[user] + power * inner
            numbers[:, 0] = self.numbers[user, 0] * _raised(inner[:, 0], power)
            is_free = self.is_free[user] | self.is_free[terms]
            is_free |= self.is_free[user, place] & (inner != 0)
            numbers[:, place] = is_free[:, place] = False
            self._append(np.full(len(terms), self.owners[user]), numbers, is_free)
        self.drop([*users, *terms])

    def formula(self) -> Formula | None:
        """In normal form. None if it is circular, or a part of it is empty or not finite."""
        exponents = self.numbers[:, 1:]
        is_ratio = ~self.is_free[:, 1:] & in_twelfths(exponents)
        exponents[is_ratio] = np.rint(12 * exponents[is_ratio]) / 12
        while self._put_in_order():
            if not (self._merge_terms() or any(map(self._reduce, range(1, len(self.functions))))):
                self.is_free[:, 0] |= [abs(c) not in PLAIN for c in self.numbers[:, 0].tolist()]
                for group in self.groups():
                    if self.is_free[terms := self.terms(group), 0].all():
                        self.anchor(group, terms[np.argmin(self.is_free[terms].sum(axis=1))])
                return Formula(tuple(self.functions), self.owners, self.numbers, self.is_free)
        return None

    def _append(self, owners: Indices, numbers: Floats, is_free: Array) -> None:
        self.owners = np.concatenate([self.owners, owners])
        self.numbers = np.concatenate([self.numbers, numbers])
        self.is_free = np.concatenate([self.is_free, is_free])

    def _put_in_order(self) -> bool:
        """Keep the nodes that the result needs, each before those that it uses."""
        terms, nodes = self.numbers[:, self.place(0) :].nonzero()
        links = list(zip(self.owners[terms].tolist(), nodes.tolist(), strict=True))
        users: dict[int, list[int]] = {0: []}
        for _ in self.functions:
            users |= {node: [] for user, node in links if user in users}
        for user, node in links:
            if user in users:
                users[node].append(user)
        try:
            order = list(TopologicalSorter(users).static_order())
        except CycleError:
            return False
        ranks = np.full(len(self.functions), -1)
        ranks[order] = range(len(order))
        self.functions, self.owners = [self.functions[node] for node in order], ranks[self.owners]
        places = [*range(self.place(0)), *map(self.place, order)]
        self.numbers, self.is_free = self.numbers[:, places], self.is_free[:, places]
        self.keep(np.argsort(self.owners, kind="stable")[np.count_nonzero(self.owners < 0) :])
        is_whole = len(set(self.owners.tolist())) == len(order)
        return is_whole and bool(np.isfinite(self.numbers).all())

    def _merge_terms(self) -> bool:
        seen: dict[tuple[float, ...], int] = {}
        for term, (_, *exponents) in enumerate(self.numbers.tolist()):
            if (first := seen.setdefault((self.owners[term], *exponents), term)) != term:
                self.numbers[first, 0] += self.numbers[term, 0]
                self.is_free[first, 0] = True
                self.drop([term])
                return True
        return False

    def _reduce(self, node: int) -> bool:
        """Apply one identity that shortens a node, if there is any."""
        function, place = self.functions[node], self.place(node)
        terms, users = self.terms(node), self.users(node)
        powers = self.numbers[users, place]
        is_constant = ~(self.numbers[terms, 1:].any(axis=1) | self.is_free[terms, 1:].any(axis=1))
        is_raised = len(users) == 1 and (powers[0] != 1 or self.is_free[users[0], place])
        if function is Function.SUM and len(terms) == 1:
            self.multiply_out(node)
        elif function is Function.ABS and len(terms) == 1 and self.is_free[terms[0], 0]:
            self.anchor(node, terms[0])
        elif is_constant.all() or (function is Function.EXP and is_constant.any()):
            value = CALCULUS[function].function(self.numbers[terms[is_constant], 0].sum())
            self.numbers[users, 0] *= _raised(value, powers)
            self.is_free[users, 0] = True
            if is_constant.all():
                self.numbers[users, place] = self.is_free[users, place] = False
            self.drop(terms[is_constant])
        elif function is Function.EXP and is_raised:
            self.numbers[terms, 0] *= powers[0]
            self.is_free[terms, 0] |= self.is_free[users[0], place] | (powers[0] != -1)
            self.numbers[users, place], self.is_free[users, place] = 1, False
        elif function is Function.EXP and len(odd := self._odd_users(node)):
            twin = self.add_node(function)
            self._append(np.full(len(terms), twin), self.numbers[terms], self.is_free[terms])
            self.swap(odd[-1:], place, self.place(twin))
        else:
            return False
        return True

    def _odd_users(self, node: int) -> Indices:
        """Those that raise an exponential to a power that is better written as its own rate."""
        powers, is_free = self.numbers[:, self.place(node)], self.is_free[:, self.place(node)]
        return np.flatnonzero((powers != 0) & (is_free | ~np.isin(np.abs(powers), (1, 2))))


def unshifted(formula: Formula, shifts: dict[int, tuple[float, float]]) -> Formula:
    """With ``sign * (x - origin)`` in the place of some columns x, each given with those two."""
    draft = Draft(formula)
    for column, (sign, origin) in shifts.items():
        powers = draft.numbers[:, 1 + column]
        is_whole = (powers % 1 == 0) & ~draft.is_free[:, 1 + column] & (origin == 0)
        draft.numbers[is_whole, 0] *= sign ** powers[is_whole]
        if len(terms := np.flatnonzero((powers != 0) & ~is_whole)):
            group = draft.add_node(Function.SUM)
            draft.swap(terms, 1 + column, draft.place(group))
            draft.add_term(group, sign, {column: 1.0}, free=False)
            if origin:
                draft.add_term(group, -sign * origin, free=False)
    return Formula(tuple(draft.functions), draft.owners, draft.numbers, draft.is_free)


def _raised(base: Floats | float, exponent: Floats | float) -> Floats:
    """A power with its sign as in a `Trace`."""
    return np.abs(base) ** exponent * np.sign(base) ** np.abs(np.rint(exponent))
