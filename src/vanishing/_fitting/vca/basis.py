"""The paper's F and V as they grow, degree by degree, on one circuit."""

from dataclasses import dataclass

import numpy as np

from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.candidates import Candidates
from vanishing._fitting.vca.relations import without_relations
from vanishing._model.circuit import Circuit
from vanishing._model.ideal import Ideal
from vanishing._model.spectrum import Spectrum, StopReason
from vanishing._model.steps import Linear, Products
from vanishing._typing import Floats, Indices


@dataclass(frozen=True)
class Layer:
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
    """The polynomials found so far."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.layers: list[Layer] = []
        n_columns = len(frame.scale)
        self._circuit = Circuit.of(frame.projection(np.eye(n_columns), np.zeros(n_columns)))
        # The circuit's numbers for F_1, F_2, ... and for V_1, V_2, ...
        self._nonvanishing: list[Indices] = []
        self._vanishing: list[Indices] = []
        self._terms = self._circuit.outputs

    @property
    def hilbert_function(self) -> list[int]:
        return [1, *map(len, self._nonvanishing)]

    @property
    def n_nonvanishing(self) -> int:
        return sum(self.hilbert_function)

    @property
    def next_degree(self) -> int:
        return len(self.layers) + 1

    def n_products(self) -> int:
        """The number of products in the next degree."""
        if not self.layers:
            return len(self.frame.scale)
        n_linear, n_last = self.hilbert_function[1], self.hilbert_function[-1]
        return n_linear * (n_linear + 1) // 2 if len(self.layers) == 1 else n_last * n_linear

    def next_candidates(self) -> Candidates:
        """C_t = F_(t-1) x F_1, without what is zero or follows from earlier generators."""
        degree = self.next_degree
        if degree == 1:
            return Candidates(1, self._circuit, np.eye(self.n_products()))
        linear, last = self._nonvanishing[0], self._nonvanishing[-1]
        if degree == 2:
            # One of gh and hg, times sqrt 2, has the spectrum of both and no zero polynomial.
            left, right = np.triu_indices(len(linear))
            mix = np.diag(np.where(left == right, 1.0, np.sqrt(2)))
        else:
            left, right = np.divmod(np.arange(self.n_products()), len(linear))
            mix = without_relations(self._table(), max(layer.error for layer in self.layers[1:]))
        self._circuit = self._circuit.then(Products(last[left], linear[right]))
        self._terms = np.concatenate([*self._nonvanishing, self._circuit.outputs])
        return Candidates(degree, self._circuit.with_outputs(self._terms).pruned(), mix)

    def add(self, layer: Layer) -> None:
        """Add the polynomials made from the latest candidates."""
        coefficients = np.hstack([layer.nonvanishing, layer.vanishing])
        weights, bias = np.ascontiguousarray(coefficients[1:].T), coefficients[0].copy()
        if self.layers:
            self._circuit = self._circuit.then(Linear(self._terms, weights, bias))
        else:
            self._circuit = Circuit.of(self.frame.projection(weights, bias))
        nonvanishing, vanishing = np.split(self._circuit.outputs, [layer.nonvanishing.shape[1]])
        self._nonvanishing.append(nonvanishing)
        self._vanishing.append(vanishing)
        self.layers.append(layer)

    def linear_nonvanishing(self) -> Circuit:
        """The circuit of F_1."""
        return self._circuit.with_outputs(self._nonvanishing[0]).pruned()

    def ideal(self, stop_reason: StopReason) -> Ideal:
        counts = [len(vanishing) for vanishing in self._vanishing]
        generators = np.concatenate([np.arange(0), *self._vanishing])
        return Ideal(
            circuit=self._circuit.with_outputs(generators).pruned(),
            degrees=np.repeat(np.arange(1, len(counts) + 1), counts),
            hilbert_function=np.trim_zeros(np.array(self.hilbert_function), "b"),
            spectra=tuple(Spectrum(each.levels, each.vanishing.shape[1]) for each in self.layers),
            stop_reason=stop_reason,
        )

    def _table(self) -> Floats:
        """The last layer's table, indexed by both factors of each product."""
        table, n_linear = self.layers[-1].table, self.hilbert_function[1]
        if len(self.layers) > 2:
            return table.reshape(-1, n_linear, table.shape[1])
        left, right = np.triu_indices(n_linear)
        square = np.empty((n_linear, n_linear, table.shape[1]))
        square[left, right] = square[right, left] = table
        return square
