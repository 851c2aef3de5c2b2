"""The paper's F and V as they grow, degree by degree, on one circuit."""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.candidates import Candidates
from vanishing._model.ideal import Ideal, Spectrum, StopReason
from vanishing._model.steps import Linear, Products
from vanishing._typing import Floats, Indices

#: Bounds on the relative size below which a relation is put down to error in the generators.
_FINEST, _COARSEST = 1e-6, 0.1


class Layer(NamedTuple):
    """F_t and V_t, each as columns of coefficients on the terms of their candidates."""

    nonvanishing: Floats
    vanishing: Floats
    levels: Floats
    #: The coefficients on F_t of each product among the terms, of shape (n_products, |F_t|).
    table: Floats
    #: The largest RMS value of a generator whose combination of candidates has unit length.
    error: float
    #: How far F_t moves when the scaled input changes by one rounding.
    drift: float


class Basis:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.layers: list[Layer] = []
        self.hilbert_function = [1]
        #: The number of products in the next degree.
        self.n_products = n = len(frame.scale)
        self._circuit = frame.linear(np.eye(n), np.zeros(n))
        # The circuit's numbers for F_1, F_2, ... and for V_1, V_2, ...
        self._nonvanishing: list[Indices] = []
        self._vanishing: list[Indices] = []

    def next_candidates(self) -> Candidates:
        """C_t = F_(t-1) x F_1, without what is zero or follows from earlier generators."""
        degree = len(self.layers) + 1
        if degree == 1:
            return Candidates(self.frame, 1, self._circuit, np.eye(self.n_products))
        linear, last = self._nonvanishing[0], self._nonvanishing[-1]
        if degree == 2:
            # One of gh and hg, times sqrt 2, has the spectrum of both and no zero polynomial.
            left, right = np.triu_indices(len(linear))
            mix = np.diag(np.where(left == right, 1.0, np.sqrt(2)))
        else:
            left, right = np.divmod(np.arange(self.n_products), len(linear))
            mix = _without_relations(self._table(), max(layer.error for layer in self.layers[1:]))
        circuit = self._circuit.then(Products(last[left], linear[right]))
        self._circuit = circuit.with_outputs(np.concatenate([*self._nonvanishing, circuit.outputs]))
        return Candidates(self.frame, degree, self._circuit.pruned(), mix)

    def add(self, layer: Layer) -> None:
        """Add the polynomials made from the latest candidates."""
        coefficients = np.hstack([layer.nonvanishing, layer.vanishing])
        weights, bias = np.ascontiguousarray(coefficients[1:].T), coefficients[0].copy()
        self.hilbert_function.append(count := layer.nonvanishing.shape[1])
        if self.layers:
            self._circuit = self._circuit.then(Linear(self._circuit.outputs, weights, bias))
            self.n_products = count * self.hilbert_function[1]
        else:
            self._circuit = self.frame.linear(weights, bias)
            self.n_products = count * (count + 1) // 2
        self._nonvanishing.append(self._circuit.outputs[:count])
        self._vanishing.append(self._circuit.outputs[count:])
        self.layers.append(layer)

    def ideal(self, reason: StopReason) -> Ideal:
        spectra = [Spectrum(each.levels, each.vanishing.shape[1]) for each in self.layers]
        return Ideal.of_degrees(self._circuit, self._vanishing, spectra, reason)

    def _table(self) -> Floats:
        """The last layer's table, indexed by both factors of each product."""
        table, n_linear = self.layers[-1].table, self.hilbert_function[1]
        if len(self.layers) > 2:
            return table.reshape(-1, n_linear, table.shape[1])
        left, right = np.triu_indices(n_linear)
        square = np.empty((n_linear, n_linear, table.shape[1]))
        square[left, right] = square[right, left] = table
        return square


def _without_relations(table: Floats, error: float) -> Floats:
    """An orthonormal basis, as columns, for the combinations of products that say something new.

    Write [p] for the part of p in F_(t-1). For f in F_(t-2) and linear u and v, the *relation*
    ``u [v f] - v [u f]`` is, up to lower degrees, zero or a sum of multiples of generators. These
    span all such combinations, so a vanishing polynomial orthogonal to them is a new generator.

    ``table[f, i, g]`` is the coefficient of g in ``[u_i f]``. The product ``g u_i`` is number
    ``g * n_linear + i``. `error` is the relative residual of the generators so far: perturbed by
    that much, relations that depend on each other no longer quite do.
    """
    _, n_linear, n_last = table.shape
    flat = table.reshape(len(table), -1)
    pairs = (flat.T @ flat).reshape(n_linear, n_last, n_linear, n_last)
    gram = np.kron(np.einsum("igih->gh", pairs), np.eye(n_linear))
    gram -= pairs.transpose(1, 2, 3, 0).reshape(gram.shape)
    squares, directions = np.linalg.eigh(gram)
    threshold = np.clip(error, _FINEST, _COARSEST) ** 2 * max(squares[-1], 1.0) / n_linear
    return directions[:, squares <= threshold]
