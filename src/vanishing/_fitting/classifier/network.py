"""A classifier while it is being fitted: layers on the embedding's coordinates."""

from dataclasses import dataclass

import numpy as np

from vanishing._fitting.classifier.polynomials import monomial_circuit
from vanishing._fitting.classifier.shapes import Sizes
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.layers import Dense, chained
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import evaluate
from vanishing._typing import Floats, Indices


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

    def scores(self, Z: Floats) -> Floats:
        circuit = self.circuit()
        return evaluate(circuit, Z[:, : circuit.n_columns])

    def with_head(self, factor: float, shift: Floats | float = 0.0) -> "Network":
        """This network with scores of ``factor * scores + shift``."""
        head = self.layers[-1]
        head = Dense(factor * head.weights, factor * head.bias + shift)
        return Network(self.shape, [*self.layers[:-1], head], self.owners)
