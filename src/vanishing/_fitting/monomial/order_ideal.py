"""The monomials O that do not vanish, and the generators on their border, on one circuit."""

from collections.abc import Iterator

import numpy as np

from vanishing._blocks import slices
from vanishing._fitting.frame import Frame
from vanishing._model.circuit import Circuit
from vanishing._model.ideal import Ideal
from vanishing._model.spectrum import Spectrum, StopReason
from vanishing._model.steps import Linear, Products
from vanishing._monomials import Monomial, border, divisors
from vanishing._typing import Floats, Indices

#: Generators to a step. Each has a border term of its own, for which the others pay a zero weight.
_GROUP = 16


class OrderIdeal:
    """The polynomials found so far."""

    def __init__(self, frame: Frame) -> None:
        #: O by degree. It holds every divisor of each of its monomials.
        self.layers: list[list[Monomial]] = [[()]]
        self._n_columns = n = len(frame.scale)
        self._circuit = Circuit.of(frame.projection(np.eye(n), np.zeros(n)))
        self._places: dict[Monomial, int] = {(i,): i for i in range(n)}
        self._generators: list[Indices] = []
        self._spectra: list[Spectrum] = []

    @property
    def monomials(self) -> list[Monomial]:
        return [monomial for layer in self.layers for monomial in layer]

    def border(self, *, full: bool) -> Iterator[Monomial]:
        """The next degree's border. Unless `full`, it lacks the multiples of leading terms."""
        return border(self.layers[-1], self._n_columns, full=full)

    def circuit_of(self, monomials: list[Monomial]) -> Circuit:
        """Compute those of `monomials` that are new, and output all but the first, the constant."""
        new = [monomial for monomial in monomials[1:] if monomial not in self._places]
        if new:
            last = set(self.layers[-1])
            factors = [
                next((self._places[rest], i) for i, rest in divisors(u).items() if rest in last)
                for u in new
            ]
            self._circuit = self._circuit.then(Products(*np.transpose(factors).copy()))
            self._places.update(zip(new, self._circuit.outputs.tolist(), strict=True))
        return self._circuit.with_outputs(self._places_of(monomials)).pruned()

    def add(
        self, terms: list[Monomial], generators: Floats, kept: list[Monomial], spectrum: Spectrum
    ) -> None:
        """Add a degree: generators as columns of coefficients on `terms`, and its part of O."""
        inputs = self._places_of(terms)
        for part in slices(generators.shape[1], _GROUP):
            bias, weights = generators[0, part].copy(), generators[1:, part].T
            used = weights.any(axis=0)
            step = Linear(inputs[used], np.ascontiguousarray(weights[:, used]), bias)
            self._circuit = self._circuit.then(step)
            self._generators.append(self._circuit.outputs)
        self.layers.append(kept)
        self._spectra.append(spectrum)

    def ideal(self, stop_reason: StopReason) -> Ideal:
        counts = [spectrum.n_vanishing for spectrum in self._spectra]
        outputs = np.concatenate([np.arange(0), *self._generators])
        return Ideal(
            circuit=self._circuit.with_outputs(outputs).pruned(),
            degrees=np.repeat(np.arange(1, len(counts) + 1), counts),
            hilbert_function=np.array([len(layer) for layer in self.layers if layer]),
            spectra=tuple(self._spectra),
            stop_reason=stop_reason,
        )

    def _places_of(self, monomials: list[Monomial]) -> Indices:
        return np.array([self._places[monomial] for monomial in monomials[1:]])
