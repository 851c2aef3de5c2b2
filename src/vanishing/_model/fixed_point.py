"""Circuits in integer arithmetic: int8 weights, int16 values and int32 sums.

Such a circuit is an ordinary float64 `Circuit` on whole numbers. Each row of its weights is int8
times a power of two, and each step's results are rounded down and saturated. float64 holds every
sum exactly, so NumPy gives the very integers that C and ONNX do.
"""

import numpy as np

from vanishing._model.checks import require
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import Finish, by_block
from vanishing._model.steps import Absolute, Linear, Products, Step
from vanishing._model.tree import Tree, circuits_in
from vanishing._typing import Array, Floats, Indices

#: A product is shifted right by this. Values of training rows are scaled to stay within `ONE`.
FRACTION_BITS = 14
ONE, LARGEST = 2**FRACTION_BITS, 2**15 - 1
MAX_WEIGHT, MAX_SHIFT = 127, 15
#: With no more than this as the sum of a row's absolute weights, no int16 input overflows int32.
MAX_TOTAL = 64_000
#: A bias is an int16 times this, since it may be larger than the value that it centres.
BIAS_STEP = 4
_BLOCK_VALUES = 2**17


def evaluate(circuit: Circuit, X: Array, finish: Finish = None) -> Array:
    """The outputs at rows of whole numbers."""

    def of_block(block: Array) -> Array:
        values = circuit.tape(block, apply)[circuit.outputs].T
        return values if finish is None else finish(values)

    return by_block(circuit, X, of_block, max(_BLOCK_VALUES // circuit.size, 128))


def apply(step: Projection | Step, tape: Floats, out: Floats) -> None:
    """A projection reads rows in place of the `tape`."""
    step.apply(tape, out)
    if isinstance(step, Products):
        out /= ONE
    elif isinstance(step, Absolute):
        # The bitwise complement. It suits a value that was rounded down, and cannot overflow.
        out -= tape[step.inputs] < 0
    np.clip(np.floor(out, out=out), -LARGEST - 1, LARGEST, out=out)


def split(weights: Floats) -> tuple[Array, Indices]:
    """The int8 weights, and for each row the right shift that follows its sum."""
    finest = weights * 2.0**MAX_SHIFT
    is_whole = (np.abs(weights) <= MAX_WEIGHT).all() and (finest == finest.round()).all()
    require(is_whole, "its weights are not int8")
    bits = np.bitwise_or.reduce(finest.astype(np.int64), axis=1) | 2**MAX_SHIFT
    shifts = MAX_SHIFT - np.log2(bits & -bits).astype(np.intp)
    whole = np.ldexp(weights, shifts[:, None])
    require((np.abs(whole) <= MAX_WEIGHT).all(), "its weights are not int8")
    require((np.abs(whole).sum(axis=1) <= MAX_TOTAL).all(), "a sum could overflow")
    return whole.astype(np.int8), shifts


def check(circuit: Circuit | Tree) -> None:
    """Require a circuit that integer arithmetic computes exactly, and without overflow."""
    require(circuit.dtype == np.float64, "its integers are not held in float64")
    margins = circuit.margins if isinstance(circuit, Tree) else ()
    require(not any(each % 1 for each in margins), "a margin is not whole")
    for part in (part for each in circuits_in(circuit) for part in each.parts):
        if isinstance(part, Projection):
            require(part.center is None and part.limit is None, "it centres its integers")
        if isinstance(part, Projection | Linear):
            split(part.weights)
            fits = (np.abs(part.bias) <= BIAS_STEP * LARGEST) & (part.bias % BIAS_STEP == 0)
            require(fits.all(), "a bias is out of range")
        else:
            require(isinstance(part, Products | Absolute), "it has a step without integers")
