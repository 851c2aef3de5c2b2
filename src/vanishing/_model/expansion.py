"""Polynomials as coefficients on monomials, which is how people read them."""

from functools import cached_property

import numpy as np

from vanishing._errors import InputError
from vanishing._model.circuit import Circuit
from vanishing._model.steps import Linear, Products
from vanishing._monomials import graded, n_monomials
from vanishing._typing import Floats, Indices


class MonomialBasis:
    """All monomials up to a degree, numbered in the order 1, x, y, x^2, xy, y^2, ..."""

    def __init__(self, n_columns: int, degree: int) -> None:
        self.n_columns, self.degree = n_columns, degree
        self.factors = graded(range(n_columns), degree)
        self.numbers = {factors: number for number, factors in enumerate(self.factors)}

    def __len__(self) -> int:
        return len(self.factors)

    def of_degree(self, degree: int) -> Indices:
        return np.arange(*(n_monomials(self.n_columns, each) for each in (degree - 1, degree)))

    @cached_property
    def raised(self) -> Indices:
        """``raised[m, j]`` is the number of monomial m times column j, below the top degree."""
        lower = self.factors[: n_monomials(self.n_columns, self.degree - 1)]
        columns = range(self.n_columns)
        table = [[self.numbers[tuple(sorted((*each, j)))] for j in columns] for each in lower]
        return np.array(table, dtype=np.intp).reshape(len(lower), self.n_columns)

    @cached_property
    def _raised_powers(self) -> Floats:
        """The power of column j in ``raised[m, j]``."""
        powers = np.ones(self.raised.shape)
        for row, factors in zip(powers, self.factors, strict=False):
            np.add.at(row, list(factors), 1)
        return powers

    def values(self, Z: Floats) -> Floats:
        """Each monomial at each row, of shape (n_rows, n_monomials)."""
        columns, values = Z.T.copy(), np.ones((len(self), len(Z)))
        for row, factors in zip(values[1:], self.factors[1:], strict=True):
            np.multiply(values[self.numbers[factors[:-1]]], columns[factors[-1]], out=row)
        return values.T

    def derivative(self, polynomials: Floats, column: int) -> Floats:
        """Differentiate polynomials whose coefficients run along the first axis."""
        derivative = np.zeros_like(polynomials)
        taken = polynomials[self.raised[:, column]]
        derivative[: len(taken)] = (taken.T * self._raised_powers[:, column]).T
        return derivative

    def gradient_gram(self, factor: Floats, stride: Floats) -> Floats:
        """The mean inner products of the monomials' gradients, from the factor of their moments.

        A step of 1 along column j changes its coordinate by ``stride[j]``.
        """
        lower = factor[:, : len(self.raised)]
        moments, gram = lower.T @ lower, np.zeros((len(self), len(self)))
        for numbers, powers in zip(self.raised.T, (self._raised_powers * stride).T, strict=True):
            gram[np.ix_(numbers, numbers)] += powers[:, None] * moments * powers
        return gram

    def expand(self, circuit: Circuit) -> Floats:
        """The coefficients of an uncentred circuit's outputs, of shape (n_outputs, n_monomials)."""
        tape, projection = np.zeros((circuit.size, len(self))), circuit.projection
        tape[: projection.size, 0] = projection.bias
        tape[: projection.size, 1 + projection.columns] = projection.weights
        for step, place in circuit.placed_steps():
            if isinstance(step, Products):
                tape[place] = self.products(tape[step.left], tape[step.right])
            elif isinstance(step, Linear):
                tape[place] = step.weights @ tape[step.inputs]
                tape[place, 0] += step.bias
            else:
                raise InputError("This model is not a polynomial. Export it to c or onnx.")
        return tape[circuit.outputs]

    def circuit(self, polynomials: Floats, stride: Floats) -> Circuit:
        """The inverse of `expand`, for polynomials in ``stride * x``."""
        circuit = Circuit.of_monomials(self.factors[1:], stride)
        sums = Linear(circuit.outputs, polynomials[:, 1:], polynomials[:, 0])
        return circuit.then(sums).pruned()

    def products(self, left: Floats, right: Floats) -> Floats:
        """Multiply polynomials row by row, dropping what passes the top degree."""
        products = np.zeros_like(left)
        for number in np.flatnonzero(right.any(axis=0)):
            factors = self.factors[number]
            places = np.arange(n_monomials(self.n_columns, self.degree - len(factors)))
            for column in factors:
                places = self.raised[places, column]
            products[:, places] += left[:, : len(places)] * right[:, number, None]
        return products
