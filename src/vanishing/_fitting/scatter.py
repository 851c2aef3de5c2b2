"""Measure how the rows lie about an ideal, so that the model can do without them afterwards."""

from dataclasses import replace

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary, Rows
from vanishing._fitting.frame import rounding_errors
from vanishing._fitting.sample import SAMPLE_ROWS, sample
from vanishing._linalg import cholesky_if_accurate, padded_square, triangular_factor
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal, Moments, Scatter
from vanishing._monomials import n_monomials
from vanishing._typing import Array, Floats

#: Equations are simplified up to the degree that has this many monomials.
MAX_MONOMIALS = 1000
_NOISE_ROWS, _TAIL_ROWS = 2048, 200
#: Budgets in multiply-adds, which keep this step cheap beside the fit of wide data.
_MOMENT_OPS, _GRADIENT_OPS, _OPS_PER_COPY = 5e8, 1e8, 50


def with_scatter(ideal: Ideal, rows: Rows) -> Ideal:
    """`ideal` with its `scatter`, measured on a bounded sample of the rows."""
    if len(ideal.degrees) == 0 or ideal.scatter is not None:
        return ideal
    size = int(np.clip(2**17 // rows.n_columns, 4096, SAMPLE_ROWS))
    drawn = sample(rows, size, columns=ColumnSummary.of(rows))
    columns, units = ColumnSummary.of(ArrayRows(drawn.X)), ideal.column_units
    radius = float(np.hypot.reduce(columns.std / units)) or 1.0
    rounding, steps = rounding_errors(columns, rows.dtype), radius * units

    circuit = ideal.circuit.recentred(columns.mean, steps)
    points = (drawn.X[:_NOISE_ROWS] - columns.mean) / steps
    cost = circuit.n_columns * (circuit.n_ops + _OPS_PER_COPY * circuit.size)
    jacobians = gradient(circuit, points[: max(int(_GRADIENT_OPS / cost), 32)])
    largest = np.maximum(np.abs(jacobians).max(axis=(0, 2)), np.finfo(float).tiny)
    slopes = largest * np.sqrt(np.mean(np.sum((jacobians / largest[:, None]) ** 2, axis=2), axis=0))
    slopes = np.where(slopes > 0, slopes, 1.0)
    jacobians /= slopes[:, None]
    values = evaluate(circuit, points) / slopes
    levels = np.sqrt(np.mean(values**2, axis=0))
    noise = float(levels.max())

    # The usual rank of the Jacobian. Off the zero set, noise lifts the other singular values.
    sizes = np.quantile(np.linalg.svd(jacobians[:256], compute_uv=False), 0.75, axis=0)
    codimension = max(int(np.sum(sizes > np.clip(6 * noise, 1e-6, 0.2) * sizes[0])), 1)
    finest = max(float((rounding / units).max()), 1e-10 * radius)
    noisy = levels * radius > finest
    shape = _shape_of_noise(values[:, noisy] / levels[noisy], jacobians[:, noisy])

    # A column that holds little but noise must not be stretched to look like one that matters.
    scale = np.maximum(columns.std, np.maximum(min(20 * noise, 1) * steps, 20 * rounding))
    scale = np.where(columns.std > 0, scale, np.maximum(scale, steps))
    degree = int(max(d for d in (0, *ideal.degrees) if n_monomials(len(units), d) <= MAX_MONOMIALS))
    Z = (drawn.X - columns.mean) / scale
    factor, n_rows = _factor(MonomialBasis(len(units), degree), Z, drawn.repeats)
    stride = np.minimum(steps / scale, 1e100)
    moments = Moments(columns.mean, scale, degree, factor, stride, radius, rounding / scale, n_rows)
    scatter = Scatter(moments, slopes, codimension, max(noise * radius, finest), *shape)
    return replace(ideal, scatter=scatter)


def _shape_of_noise(values: Floats, jacobians: Floats) -> tuple[float, float]:
    """A `Scatter`'s tails and unevenness, from generators of unit RMS value and gradient.

    Both are large where the noise grows with the reading, as a meter's does.
    """
    if len(jacobians) < _TAIL_ROWS or not values.size:
        return 1.0, 1.0
    # Near a singular point, value over slope would overstate the distance.
    slopes = np.maximum(np.linalg.norm(jacobians, axis=-1), 1e-300)
    distances = values[: len(jacobians)] / np.maximum(slopes, np.median(slopes, axis=0) / 2)
    return tails(distances), max(float(np.mean(values**4, axis=0).max()) / 3, 1.0)


def tails(deviations: Floats) -> float:
    """How many times farther than standard normal noise the worst column reaches. At least 1."""
    if len(deviations) < _TAIL_ROWS:
        return 1.0
    # An exponential tail through these two, which a few true outliers do not move.
    near, far = np.quantile(np.abs(deviations), [0.9, 0.98], axis=0)
    return max(float(np.max(far + 2.5 * (far - near))) / 4, 1.0)


def _factor(basis: MonomialBasis, Z: Floats, repeats: Array) -> tuple[Floats, int]:
    """The factor of the monomials' second moments, and the number of rows that it is from."""
    n_rows = min(max(int(_MOMENT_OPS / len(basis) ** 2), 4 * len(basis)), len(Z))
    values = basis.values(Z[:n_rows])
    values *= np.sqrt(repeats[:n_rows] / repeats[:n_rows].sum())[:, None]
    factor = cholesky_if_accurate(values.T @ values, 1e-4)
    return padded_square(triangular_factor(values)) if factor is None else factor, n_rows
