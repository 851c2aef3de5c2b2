"""What a fitted classifier and a fitted regressor share: a raw row's way through a circuit."""

from functools import cached_property

import numpy as np

from vanishing._model import fixed_point, kernel
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.encoding import Categories, Encoding
from vanishing._model.evaluate import Finish, by_block
from vanishing._model.frontier import Frontier
from vanishing._model.quantizer import REACH, Quantizer
from vanishing._model.storage import Storage, Tables, encoding_tables, quantizer_tables, total_bytes
from vanishing._model.tree import Tree, columns_read
from vanishing._typing import Array, Matrix


class Predictor:
    """The quantizer comes first, then the encoding, and then the circuit."""

    circuit: Circuit | Tree
    #: Set if the circuit is in integer arithmetic, as `fixed_point` defines it.
    quantizer: Quantizer | None
    #: Set if rows may have categories and gaps.
    encoding: Encoding | None
    #: Whether C gets an int8 circuit's weights in the quickest form, rather than the smallest.
    is_quick: bool
    #: What the fit learnt of error against cost. None if it had no rows to hold out.
    frontier: Frontier | None

    @property
    def whole(self) -> Circuit | Tree:
        """The circuit with all that exported code computes."""
        return self.circuit

    @property
    def n_columns(self) -> int:
        return (self.encoding or self.circuit).n_columns

    @property
    def categories(self) -> Categories | None:
        """None unless it takes categories and gaps."""
        return None if self.encoding is None else self.encoding.categories

    @property
    def n_ops(self) -> int:
        return self.whole.n_ops + (0 if self.encoding is None else self.encoding.size)

    @property
    def n_bytes(self) -> int:
        """The size of the constant tables in exported C, indices included."""
        return self.storage.n_bytes(self.whole) + total_bytes(self.tables)

    @property
    def storage(self) -> Storage:
        is_int8 = self.quantizer is not None
        return Storage(dtype=self.circuit.dtype.type, is_int8=is_int8, is_quick=self.is_quick)

    @property
    def tables(self) -> Tables:
        """Those beside the circuit's. The quantizer has no "column" if it shares the circuit's."""
        circuit, quantizer = self.circuit, self.quantizer
        tables = {} if quantizer is None else quantizer_tables(quantizer)
        if self.encoding is not None:
            return tables | encoding_tables(self.encoding, quantizer is not None)
        own = circuit.projection.columns if isinstance(circuit, Circuit) else ()
        if quantizer is not None and len(own) and np.array_equal(quantizer.columns, own):
            del tables["column"]
        return tables

    def circuit_inputs(self, X: Array) -> Array:
        X = X if self.quantizer is None else self.quantizer.apply(X)
        return X if self.encoding is None else self.encoding.apply(X)

    def _run(
        self, circuit: Circuit | Tree, X: Matrix, finish: Finish, compiled: bool = True
    ) -> Array:
        """The kernel quantizes the rows itself, unless categories must be encoded after that."""
        evaluate = kernel.evaluate if compiled else kernel.by_numpy
        if self.encoding is None:
            return evaluate(circuit, X, finish, self.quantizer)

        def of_block(block: Array) -> Array:
            return evaluate(circuit, self.circuit_inputs(block), finish, self._after_encoding)

        return by_block(self, X, of_block, gaps=True)

    @cached_property
    def _after_encoding(self) -> Quantizer | None:
        return self.quantizer and Quantizer.of_integers(self.circuit.n_columns)

    def _circuit_for(self, X: Matrix) -> Circuit | Tree:
        """Scores of float64 rows are float64 throughout: float32 rounding varies with the batch."""
        is_finer = X.dtype == np.float64 != self.circuit.dtype
        return self._double_circuit if is_finer else self.circuit

    @cached_property
    def _double_circuit(self) -> Circuit | Tree:
        return self.circuit.astype(np.float64)

    def _check_entry(self) -> None:
        if (encoding := self.encoding) is not None:
            require(encoding.size == self.circuit.n_columns, "its features differ")
            require(encoding.values.dtype == self.circuit.dtype, "its features differ in precision")
        if self.quantizer is not None:
            fixed_point.check(self.whole)
            read = columns_read(self.circuit)
            if encoding is not None:
                read, values = encoding.columns, encoding.values
                require((values == values.round().clip(-REACH, REACH)).all(), "a value is no int16")
            fits = self.quantizer.n_columns == self.n_columns
            require(fits and np.isin(read, self.quantizer.columns).all(), "a column has no scale")
