"""A classifier while it is being fitted: layers on the embedding's coordinates."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from vanishing._fitting.classifier.embedding import Embedding
from vanishing._fitting.classifier.polynomials import monomial_circuit
from vanishing._fitting.classifier.shapes import Sizes
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Absolute, Linear, Products
from vanishing._typing import Floats, Indices


@dataclass
class Dense:
    """``activation(weights @ inputs + bias)``, on one column for each row."""

    weights: Floats
    bias: Floats
    activation: Literal["square", "abs"] | None = None

    def forward(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The values before and after the activation."""
        values = self.weights @ inputs
        values += self.bias[..., None]
        if self.activation == "square":
            # Mean 0 and slope 1 on a standard normal, which suits the next layer's step size.
            squares = values * values
            squares -= 1
            squares *= 0.5
            return values, squares
        return values, np.abs(values) if self.activation == "abs" else values

    def backward(self, values: Floats, slopes: Floats) -> None:
        """Turn the `slopes` of a loss after the activation into those before it, in place."""
        if self.activation is not None:
            slopes *= values if self.activation == "square" else np.sign(values)

    def repeated(self, count: int) -> "Dense":
        """Copies along a new leading axis."""
        weights, bias = (np.array([each] * count, np.float32) for each in (self.weights, self.bias))
        return replace(self, weights=weights, bias=bias)

    def in_double(self) -> "Dense":
        return replace(self, weights=self.weights.astype(float), bias=self.bias.astype(float))

    def after(self, weights: Floats, bias: Floats) -> "Dense":
        """One layer that does ``weights @ x + bias`` and then this."""
        return replace(self, weights=self.weights @ weights, bias=self.weights @ bias + self.bias)


@dataclass(frozen=True)
class Network:
    """The last two layers are the polynomials and the head.

    The first layer reads the monomials of the leading coordinates if the shape says so, and
    otherwise the coordinates themselves.
    """

    shape: Sizes
    layers: list[Dense]
    #: The class on which each polynomial is small.
    owners: Indices

    def circuit(self, embedding: Embedding | None = None) -> Circuit:
        """The class scores as a function of raw rows or, without `embedding`, of coordinates."""
        shape = self.shape
        layers = [layer.in_double() for layer in self.layers]
        if shape.uses_monomials:
            monomials = monomial_circuit(shape.n_directions, shape.degree, shape.n_unmultiplied)
            first = Dense(monomials.projection.weights, monomials.projection.bias)
        else:
            first = layers.pop(0)
        if embedding is None:
            width = first.weights.shape[1]
            projection = Projection(width, np.arange(width), first.weights, first.bias)
        else:
            projection = embedding.projection(shape.n_columns, first.weights, first.bias)
        circuit = Circuit.of(projection)
        if shape.uses_monomials:
            circuit = Circuit(projection, monomials.steps, monomials.outputs)
        return chained(circuit, [first, *layers])

    def with_head(self, factor: float, shift: Floats | float = 0.0) -> "Network":
        """This network with scores of ``factor * scores + shift``."""
        head = self.layers[-1]
        head = Dense(factor * head.weights, factor * head.bias + shift)
        return Network(self.shape, [*self.layers[:-1], head], self.owners)


def chained(circuit: Circuit, layers: list[Dense], *, sparse: bool = False) -> Circuit:
    """`circuit`, which outputs the first layer's values before activation, and then the rest."""
    for previous, layer in pairwise(layers):
        weights, bias = layer.weights, layer.bias
        if previous.activation == "abs":
            circuit = circuit.then(Absolute(circuit.outputs))
        elif previous.activation == "square":
            circuit = circuit.then(Products(circuit.outputs, circuit.outputs))
            weights, bias = weights / 2, bias - weights.sum(axis=1) / 2
        circuit = circuit.then(Linear(circuit.outputs, weights, bias, sparse))
    return circuit
