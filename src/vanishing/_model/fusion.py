"""Find the squares and absolute values that can be taken while a sum is still in a register."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Absolute, Linear, Products, Step
from vanishing._typing import Indices


class Activation(IntEnum):
    NONE = 0
    SQUARE = 1
    ABSOLUTE = 2


def fused_steps(circuit: Circuit) -> Iterator[tuple[Projection | Step, Activation, int]]:
    """Each step with its activation, and the number of the first value that they give."""
    steps, start, activation = circuit.steps, 0, Activation.NONE
    for number, step in enumerate(circuit.parts):
        if activation:  # The step before has done this one's work.
            activation = Activation.NONE
        else:
            values = start + np.arange(step.size)
            reads = np.concatenate([circuit.outputs, *(s.inputs for s in steps[number + 1 :])])
            is_sum = isinstance(step, Projection | Linear)
            if is_sum and number < len(steps) and not np.isin(values, reads).any():
                activation = _activation(steps[number], values)
            yield step, activation, start + step.size * bool(activation)
        start += step.size


def _activation(step: Step, values: Indices) -> Activation:
    """What `step` does to each of `values`, if that is all it does."""
    if isinstance(step, Absolute) and np.array_equal(step.inputs, values):
        return Activation.ABSOLUTE
    if isinstance(step, Products) and np.array_equal(step.inputs, np.tile(values, 2)):
        return Activation.SQUARE
    return Activation.NONE
