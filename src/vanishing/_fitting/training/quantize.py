"""Round a fitted circuit to int8 weights and int16 values.

The steps are rounded in order. Each sees the integers that the steps before it really give, and
each weight's rounding error is made up for by the weights after it, as in GPTQ (Frantar, Ashkboos,
Hoefler and Alistarh, 2023).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from vanishing._errors import InputError
from vanishing._fitting.training.scaling import Scaling
from vanishing._model import fixed_point
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fixed_point import BIAS_STEP, LARGEST, MAX_SHIFT, MAX_TOTAL, MAX_WEIGHT, ONE
from vanishing._model.quantizer import (
    LOG_BIAS,
    LOG_BITS,
    MAX_EXPONENT,
    MAX_OFFSET,
    REACH,
    Quantizer,
)
from vanishing._model.regressor import EXACT_IN_FLOAT32, Regressor
from vanishing._model.steps import Linear, Products
from vanishing._model.tree import MAX_MARGIN, Tree, columns_read, pieces_of
from vanishing._typing import Array, Floats, Indices

#: The scales are set on so many rows.
ROUNDED_ROWS = 4000
#: A score this far behind the best may saturate: its probability is zero either way.
_HOPELESS = 64
#: The ridge on the inputs' covariance, as a share of each variance.
_DAMPING = 0.01


def quantizer_for(X: Floats, scaling: Scaling, sources: Indices) -> Quantizer:
    """For all columns, scaled as in training to within a factor of two, so weights stay alike.

    `sources` has the column of the user's table that each one comes from.
    """
    low, high = X.min(axis=0), X.max(axis=0)
    if scaling.limit is not None:
        low, high = scaling.center - scaling.limit, scaling.center + scaling.limit
    logged = np.zeros(len(low), bool) if scaling.logged is None else scaling.logged
    low, high = (np.where(logged, each / _units(logged) + LOG_BIAS, each) for each in (low, high))
    factors = scaling.factors * _units(logged)
    varies = (high > low) & (factors > 0)
    largest = np.maximum(np.abs(low), np.abs(high))
    _require_float32(sources[varies & ~((largest < 2.0**MAX_EXPONENT) & (high - low > 2.0**-100))])
    is_off = varies & (np.minimum(np.abs(low), np.abs(high)) > high - low)
    middle = np.where(is_off, low / 2 + high / 2, 0)
    reach = np.where(varies, np.maximum(high - middle, middle - low), 1)
    exponents = np.zeros(len(low))
    if varies.any():
        shares = np.floor(np.log2(factors[varies]))
        exponents[varies] = shares + (np.floor(np.log2(ONE / reach[varies])) - shares).min()
        exponents[~varies] = exponents[varies][0]  # Equal exponents need no table.
    most = np.floor(np.log2(MAX_OFFSET / np.where(is_off, largest, 1)))
    exponents = np.where(is_off, np.minimum(exponents, most), exponents)
    exponents = exponents.clip(-MAX_EXPONENT, MAX_EXPONENT)
    exponents[logged] = exponents[logged].clip(0, LOG_BITS)
    offsets = np.round(middle * 2**exponents)
    bounds = np.repeat([[-REACH], [REACH]], len(low), axis=1)
    if scaling.limit is not None:
        bounds = np.round(np.where(varies, [low, high], 0) * 2**exponents - offsets)
    tables = (each.astype(np.int64) for each in (exponents, offsets, *bounds, logged))
    return Quantizer(len(low), np.arange(len(low)), *tables)


def quantized(
    circuit: Circuit | Tree, quantizer: Quantizer, X: Floats
) -> tuple[Circuit | Tree, Quantizer, float]:
    """`circuit` in integers, with scales that suit the rows `X`. `quantizer` has all columns.

    Each piece ends in a linear head. The heads get one scale, so that scores can be compared.
    The last result is the class score that an output of 1 stands for.
    """
    pieces = [_Rounding(piece, quantizer, X) for piece in pieces_of(circuit)]
    scale = min(each.head.common_scale() for each in pieces)
    whole = tuple(each.finished(scale) for each in pieces)
    result: Circuit | Tree = whole[0]
    if isinstance(circuit, Tree):
        tests = None
        if circuit.router is not None:
            router = _Rounding(circuit.router, quantizer, X)
            tests = router.finished(router.head.own_scales()).projection
        margins = tuple(min(float(round(scale * each)), MAX_MARGIN) for each in circuit.margins)
        result = Tree(tests, whole, margins)
    return result, quantizer.restricted(columns_read(result)), 1 / scale


def quantized_regressor(model: Regressor, quantizer: Quantizer, X: Floats) -> Regressor:
    """The same for a float regressor without an encoding. Each target gets a scale of its own."""
    rounding = _Rounding(model.circuit, quantizer, X)
    # float32 must hold the offset plus any int16, in units.
    finest = np.abs(model.offsets) / (EXACT_IN_FLOAT32 - 2 * LARGEST)
    units = np.exp2(np.ceil(np.log2(np.maximum(model.units / rounding.head.own_scales(), finest))))
    scales = model.units / units
    circuit = rounding.finished(scales)
    # A bias is coarser than a unit, so the offset takes up what the outputs lack on average.
    whole = fixed_point.evaluate(circuit, quantizer.apply(X))
    lack = np.mean(scales * rounding.head.targets.T - whole, axis=0)
    steps = np.round(model.offsets / units + lack)
    bounds = model.offsets / units - steps + scales * np.array([model.low, model.high])
    low, high = bounds.round().clip(-LARGEST, LARGEST)
    quantizer = quantizer.restricted(columns_read(circuit))
    return Regressor(
        circuit, model.targets, units, units * steps, low, high, model.is_vector, quantizer
    )


def rounded_head(step: Linear, inputs: Floats) -> Linear:
    """A multiple of `step`, in integers. `inputs` are those of some rows, a column for each."""
    sums = _Sums(step.weights, inputs, step.weights @ inputs + step.bias[:, None])
    weights, bias = sums.rounded(sums.common_scale())
    return replace(step, weights=weights, bias=bias)


class _Rounding:
    """A circuit in integers, in which each value has a scale of its own, up to its linear head."""

    def __init__(self, exact: Circuit, quantizer: Quantizer, X: Floats) -> None:
        first, rows = exact.projection, quantizer.apply(X)
        values = exact.astype(np.float64).tape(X)
        whole, scales = np.empty_like(values), np.empty(exact.size)
        self._parts: list[Any] = [replace(first, center=None, limit=None, logged=None)]
        units = _units(quantizer.logged) / 2.0**quantizer.exponents
        weights = first.weights * units[first.columns]
        self._outputs = exact.outputs
        self.head = _Sums(weights, rows[:, first.columns].T, values[: first.size])
        for step, place in exact.placed_steps():
            last = slice(place.start - self._parts[-1].size, place.start)
            if isinstance(self._parts[-1], Projection | Linear):
                scales[last] = self.head.own_scales()
                self._parts[-1] = self._rounded(scales[last])
            fixed_point.apply(self._parts[-1], whole if self._parts[1:] else rows, whole[last])
            self._parts.append(step)
            if isinstance(step, Linear):
                weights = step.weights / scales[step.inputs]
                self.head = _Sums(weights, whole[step.inputs], values[place])
            elif isinstance(step, Products):
                scales[place] = scales[step.left] * scales[step.right] / ONE
            else:
                scales[place] = scales[step.inputs]

    def finished(self, scales: Floats | float) -> Circuit:
        """The whole circuit, in which the head gives `scales` times its exact values."""
        first, *steps = *self._parts[:-1], self._rounded(scales)
        return Circuit(first, tuple(steps), self._outputs)

    def _rounded(self, scales: Floats | float) -> Any:
        weights, bias = self.head.rounded(scales)
        return replace(self._parts[-1], weights=weights, bias=bias)


def _units(logged: Array) -> Floats:
    """What 1 is to a float circuit, whose logarithms are natural and not binary."""
    return np.where(logged, np.log(2), 1.0)


def _require_float32(beyond: Indices) -> None:
    if len(beyond):
        raise InputError(
            f"An int8 model reads its rows as float32, which cannot hold columns "
            f"{(beyond + 1).tolist()} (counted from 1). Rescale them."
        )


class _Sums:
    """Weights on integer `inputs`, a column for each row, that should give `targets`."""

    def __init__(self, weights: Floats, inputs: Floats, targets: Floats) -> None:
        self._weights, self._inputs, self.targets = weights, inputs, targets
        sizes = np.abs(weights)
        bias = targets.mean(axis=1) - weights @ inputs.mean(axis=1)
        tiny = 1e-30
        #: For each row, the largest scale that its weights allow before the shift.
        self._top = np.minimum(
            MAX_WEIGHT / (sizes.max(axis=1, initial=0) + tiny),
            0.9 * MAX_TOTAL / (sizes.sum(axis=1) + tiny),
        )
        #: And the largest that its bias allows, with room for what rounding adds to that.
        self._roomy = BIAS_STEP * LARGEST / 2 / (np.abs(bias) + tiny)

    def own_scales(self) -> Floats:
        """For each row, a scale that fills both its int8 weights and its int16 values."""
        most = np.minimum(ONE / (np.abs(self.targets).max(axis=1) + 1e-30), self._roomy)
        shifts = np.ceil(np.log2(self._top / most)).clip(0, MAX_SHIFT)
        return np.minimum(self._top / 2**shifts, most)

    def common_scale(self) -> float:
        """The largest scale that suits all rows, if they are class scores."""
        best = np.abs(self.targets.max(axis=0)).max()
        reach = min(np.abs(self.targets).max(), best + _HOPELESS)
        return float(min(ONE / max(reach, 1), self._top.min(), self._roomy.min()))

    def rounded(self, scales: Floats | float) -> tuple[Floats, Floats]:
        """The weights and the bias that give `scales` times the targets."""
        powers = 2 ** np.floor(np.log2(self._top / scales) + 1e-9).clip(0, MAX_SHIFT)
        whole = _compensated(self._weights * (scales * powers)[:, None], self._inputs)
        excess = np.maximum(np.abs(whole).sum(axis=1) / MAX_TOTAL, 1)
        weights = np.trunc(whole / excess[:, None]) / powers[:, None]
        # Rounding down takes a half from each value.
        bias = scales * self.targets.mean(axis=1) - weights @ self._inputs.mean(axis=1) + 0.5
        return weights, BIAS_STEP * np.round(bias / BIAS_STEP).clip(-LARGEST, LARGEST)


def _compensated(weights: Floats, inputs: Floats) -> Floats:
    """Whole weights whose sums over `inputs` stay near those of `weights`. Zeros stay zero."""
    centred = inputs - inputs.mean(axis=1, keepdims=True)
    covariance = centred @ centred.T / inputs.shape[1]
    # Inputs that are constant on these rows may not be so on others, and must take up no error.
    covariance += np.diag(_DAMPING * (covariance.diagonal() + (ONE / 64) ** 2))
    whole = np.zeros_like(weights)
    supports, groups = np.unique(weights != 0, axis=0, return_inverse=True)
    for number, support in enumerate(supports):
        block = np.ix_(groups.ravel() == number, support)
        factor = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(support, support)]))
        part = weights[block]
        errors = np.empty_like(part)
        for j in range(part.shape[1]):
            wanted = part[:, j] - errors[:, :j] @ factor[j, :j]
            part[:, j] = wanted.round().clip(-MAX_WEIGHT, MAX_WEIGHT)
            errors[:, j] = (wanted - part[:, j]) / factor[j, j]
        whole[block] = part
    return whole
