"""Gradient descent on layers. A leading axis on all arrays trains several networks at once."""

from dataclasses import replace

import numpy as np

from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import Loss
from vanishing._typing import Floats

_WARM_UP = 0.04


def backpropagate(
    layers: list[Dense], inputs: Floats, targets: Floats, loss: Loss, gradients: list[Dense]
) -> None:
    """Fill `gradients` for the mean `loss`. `inputs` and `targets` have a column for each row."""
    trace = []
    for layer in layers:
        values, outputs = layer.forward(inputs)
        trace.append((inputs, values))
        inputs = outputs
    slopes = loss.slopes(inputs, targets)
    per_row = np.full(slopes.shape[-1], 1 / slopes.shape[-1], dtype=slopes.dtype)
    for index in reversed(range(len(layers))):
        layer, gradient, (inputs, values) = layers[index], gradients[index], trace[index]
        if index == len(layers) - 2:
            slopes += loss.hidden_slopes(targets)
        layer.backward(values, slopes)
        np.matmul(slopes, inputs.mT, out=gradient.weights)
        gradient.weights *= per_row[0]
        np.matmul(slopes, per_row, out=gradient.bias)
        if index:
            slopes = layer.weights.mT @ slopes


def rate_at(done: float) -> float:
    """The share of the learning rate when so much of the training is `done`."""
    return min(done / _WARM_UP, 1) * (1 - done)


class Adam:
    """AdamW (Loshchilov and Hutter), on copies of the layers that are views of one vector."""

    _MOMENTUM, _MEMORY = 0.9, 0.99

    def __init__(self, layers: list[Dense]) -> None:
        self._arrays = [layer.weights for layer in layers] + [layer.bias for layer in layers]
        self._values = np.concatenate([array.ravel() for array in self._arrays], dtype=np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self._values)), np.float32)
        self._count = 0
        self.layers = self._like(layers, self._values)
        #: Where the caller writes each layer's gradient before `step`, which overwrites it.
        self.gradients = self._like(layers, self._gradient)
        #: The mean square of each gradient, which estimates the curvature of the loss.
        self.curvatures = self._like(layers, self._square)
        #: Every weight but the biases.
        self.weights = self._values[: sum(layer.weights.size for layer in layers)]

    def step(self, rate: float, weight_decay: float) -> None:
        self._count += 1
        gradient, mean, square = self._gradient, self._mean, self._square
        gradient += 1e-8  # This keeps both averages out of the denormal range.
        mean += (1 - self._MOMENTUM) * (gradient - mean)
        square += (1 - self._MEMORY) * (gradient * gradient - square)
        move = np.divide(mean, np.sqrt(square + 1e-14, out=gradient), out=gradient)
        move *= rate * (1 - self._MEMORY**self._count) ** 0.5
        self._values *= 1 - rate * weight_decay
        self._values -= move

    def _like(self, layers: list[Dense], vector: Floats) -> list[Dense]:
        parts = np.split(vector, np.cumsum([array.size for array in self._arrays])[:-1])
        views = [part.reshape(array.shape) for part, array in zip(parts, self._arrays, strict=True)]
        return [
            replace(layer, weights=weights, bias=bias)
            for layer, weights, bias in zip(layers, views, views[len(layers) :], strict=False)
        ]
