"""The layers of a network while it is being trained, and the circuit that they become."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from vanishing._model.circuit import Circuit
from vanishing._model.steps import Absolute, Linear, Products
from vanishing._typing import Floats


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


def forward(layers: list[Dense], inputs: Floats) -> Floats:
    for layer in layers:
        inputs = layer.forward(inputs)[1]
    return inputs


def side_by_side(networks: list[list[Dense]]) -> list[Dense]:
    """Networks of one shape, joined along their leading axis."""
    return [
        replace(
            alike[0],
            weights=np.concatenate([each.weights for each in alike]),
            bias=np.concatenate([each.bias for each in alike]),
        )
        for alike in zip(*networks, strict=True)
    ]


def piece(layers: list[Dense], place: int | slice) -> list[Dense]:
    """One or some of the networks along the leading axis."""
    return [replace(each, weights=each.weights[place], bias=each.bias[place]) for each in layers]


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
