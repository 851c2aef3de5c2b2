"""Levenberg-Marquardt on a small network, which reaches errors that gradient descent cannot.

Each step follows the curve of its valley by geodesic acceleration (Transtrum and Sethna, 2012). The
weight decay is estimated on the way by MacKay's evidence rule (1992), so that exact rows are fitted
closely and noisy ones smoothly.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, lapack

from vanishing._fitting.training.layers import Dense, forward
from vanishing._typing import Floats

#: The decay is estimated after each so many steps. The fit ends once the error has changed by less
#: than `_STALL` over `_PATIENCE` estimates: a grown network starts on a plateau.
_PERIOD, _STALL, _PATIENCE = 5, 2e-3, 4
#: The bend of a step is measured over this share of it, and may be this large beside the step.
_PROBE, _MOST_BEND = 0.1, 0.75
_MOST_RETRIES = 16
#: The curvature is summed in float32. This share of its diagonal keeps it positive definite.
_ROUNDING = 2e-6


class _SquaredResiduals:
    """A network's weighted residuals, as a function of its biases and its non-zero weights."""

    def __init__(self, start: list[Dense], inputs: Floats, targets: Floats, weights: Floats):
        self._start, self._inputs, self._targets = start, inputs, targets
        self._roots = np.sqrt(weights / weights.mean())
        self._places = [np.nonzero(layer.weights) for layer in start]
        parts = [part for each in start for part in (each.weights[each.weights != 0], each.bias)]
        self._ends = np.cumsum([len(part) for part in parts])[:-1]
        self.start = np.concatenate(parts, dtype=np.float64)
        #: Decay pulls a square's bias to 1, where the square is nearly linear, and all else to 0.
        self.centre = np.zeros_like(self.start)
        for layer, bias in zip(start, np.split(self.centre, self._ends)[1::2], strict=True):
            bias[:] = layer.activation == "square"

    def layers(self, values: Floats) -> list[Dense]:
        parts, layers = iter(np.split(values, self._ends)), []
        for layer, places in zip(self._start, self._places, strict=True):
            weights = np.zeros(layer.weights.shape)
            weights[places] = next(parts)
            layers.append(replace(layer, weights=weights, bias=next(parts)))
        return layers

    def residuals(self, values: Floats) -> Floats:
        outputs = forward(self.layers(values), self._inputs)
        return ((outputs - self._targets) * self._roots).ravel()

    def jacobian(self, values: Floats) -> Floats:
        """In float32, with a row for each of the `values` and a column for each residual."""
        layers, trace, inputs = self.layers(values), [], self._inputs
        for layer in layers:
            sums, outputs = layer.forward(inputs)
            trace.append((inputs.astype(np.float32), sums))
            inputs = outputs
        jacobian = np.empty((len(values), *self._targets.shape), np.float32)
        parts = np.split(jacobian, self._ends)
        # The axes are units, targets and rows.
        slopes = np.eye(len(self._targets))[:, :, None] * self._roots
        for index in reversed(range(len(layers))):
            (inputs, sums), (units, read) = trace[index], self._places[index]
            layers[index].backward(sums[:, None], slopes)
            of_weights, of_bias = parts[2 * index : 2 * index + 2]
            of_bias[:] = slopes
            np.multiply(of_bias[units], inputs[read, None], out=of_weights)
            slopes = np.tensordot(layers[index].weights.T, slopes, 1)
        return jacobian.reshape(len(values), -1)


@np.errstate(over="ignore", invalid="ignore")  # A step that overflows is refused like any other.
def least_squares(
    start: list[Dense], inputs: Floats, targets: Floats, weights: Floats, n_steps: int
) -> list[Dense]:
    """The layers after at most `n_steps`. `inputs` and `targets` have a column for each row."""
    problem = _SquaredResiduals(start, inputs, targets, weights)
    values, centre = problem.start, problem.centre
    residuals = problem.residuals(values)
    # The better the start fits, the less it is disturbed.
    damping, errors = float(residuals @ residuals) + 1e-9, list[float]()
    decay = damping / len(residuals)

    def loss(values: Floats, residuals: Floats) -> float:
        return float(residuals @ residuals + decay * np.sum((values - centre) ** 2))

    for step in range(1, n_steps + 1):
        jacobian = problem.jacobian(values)
        curvature = (jacobian @ jacobian.T).astype(np.float64)
        curvature.flat[:: len(curvature) + 1] *= 1 + _ROUNDING
        if step % _PERIOD == 0:
            errors.append(float(residuals @ residuals))
            if len(errors) > _PATIENCE and np.ptp(errors[-_PATIENCE - 1 :]) <= _STALL * errors[-1]:
                break
            decay = _likeliest_decay(decay, curvature, residuals, values - centre)
        slope = jacobian @ residuals.astype(np.float32) + decay * (values - centre)
        for _ in range(_MOST_RETRIES):
            if (root := _cholesky(curvature, decay + damping)) is not None:
                move = -cho_solve((root, True), slope, check_finite=False)
                ahead = (problem.residuals(values + _PROBE * move) - residuals) / _PROBE
                second = 2 / _PROBE * (ahead - move.astype(np.float32) @ jacobian)
                pull = jacobian @ second.astype(np.float32)
                bend = -cho_solve((root, True), pull, check_finite=False)
                found = problem.residuals(trial := values + move + bend / 2)
                is_gentle = np.linalg.norm(bend) < _MOST_BEND * np.linalg.norm(move)
                if is_gentle and loss(trial, found) < loss(values, residuals):
                    values, residuals, damping = trial, found, damping / 3
                    break
            damping = 2 * damping + decay / 16
        else:
            break
    return problem.layers(values)


def _likeliest_decay(decay: float, curvature: Floats, residuals: Floats, values: Floats) -> float:
    """The variance of the noise over that of the `values`, given how many the rows determine."""
    if (root := _cholesky(curvature, decay)) is None:
        return decay
    inverse, ridge = lapack.dtrtri(root, lower=True)[0], decay + _ROUNDING * curvature.diagonal()
    n_determined = np.sum(np.maximum(1 - ridge * np.einsum("ij,ij->j", inverse, inverse), 0))
    noise = residuals @ residuals / max(len(residuals) - n_determined, 1)
    return float(noise * (n_determined + 1) / (values @ values + 0.1))


def _cholesky(curvature: Floats, ridge: float) -> Floats | None:
    """The lower factor of the two's sum, or None if rounding has left that indefinite."""
    ridged = curvature.copy()
    ridged.flat[:: len(ridged) + 1] += ridge
    root, failure = lapack.dpotrf(ridged.T, lower=True, overwrite_a=True)
    return None if failure else root
