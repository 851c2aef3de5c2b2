"""Choose the features of a table with categories and gaps, and put them before its model."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.quantize import quantizer_for
from vanishing._fitting.training.scaling import Scaling
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import IS_GAP, NUMBER, Categories, Encoding
from vanishing._model.quantizer import CONSTANTS, Quantizer
from vanishing._model.regressor import Regressor
from vanishing._model.storage import feature_bytes, quantizer_bytes
from vanishing._model.tree import Tree, columns_read

#: The most indicators in all, and the most values that they may take in the training rows.
_MAX_INDICATORS, _MAX_VALUES = 1000, 24_000_000
_Model = TypeVar("_Model", Classifier, Regressor)


class Features:
    """What a network reads of the `raw` rows: their columns or, given `categories`, an encoding."""

    def __init__(self, raw: Examples, categories: Categories | None) -> None:
        self._encoding = encoding = None if categories is None else _encoding_for(raw, categories)
        self.examples = raw if encoding is None else replace(raw, Z=encoding.apply(raw.Z))
        self.is_indicator = None if encoding is None else encoding.matches != NUMBER

    def embedding(self, scaling: Scaling) -> Embedding:
        return Embedding(self.examples, scaling, ops_per_feature=int(self._encoding is not None))

    def quantizer(self, scaling: Scaling) -> Quantizer:
        Z, encoding = self.examples.Z, self._encoding
        sources = np.arange(Z.shape[1]) if encoding is None else encoding.columns
        return quantizer_for(Z, scaling, sources)

    def entry_bytes(self, quantizer: Quantizer | None) -> int:
        """A bound on what each feature costs in the tables before the circuit."""
        own = 0 if self._encoding is None else feature_bytes(self._encoding, quantizer is not None)
        return own if quantizer is None else max(own, quantizer_bytes(quantizer))

    def before(self, model: _Model) -> _Model:
        """`model`, which reads these features, as a model of the raw rows."""
        return model if self._encoding is None else _behind(model, self._encoding)


def _encoding_for(raw: Examples, categories: Categories) -> Encoding:
    """Each number, with its median for a gap, and indicators of the common categories and gaps."""
    numbers, indicators = [], []
    for column, (cells, names) in enumerate(zip(raw.Z.T, categories, strict=True)):
        filled = cells[~np.isnan(cells)]
        counts = {IS_GAP: len(cells) - len(filled)}
        if names is None:
            median = np.quantile(filled, 0.5, method="lower") if len(filled) else 0.0
            numbers.append((column, NUMBER, median))
        else:
            counts |= {code: int(np.sum(filled == code)) for code in range(len(names))}
        indicators += [(-n, column, match) for match, n in counts.items() if 0 < n < len(cells)]
    most = min(_MAX_INDICATORS, _MAX_VALUES // len(raw))
    features = numbers + [(column, match, 1.0) for _, column, match in sorted(indicators)[:most]]
    columns, matches, values = zip(*sorted(features or [(0, IS_GAP, 1.0)]), strict=True)
    return Encoding(categories, np.array(columns), np.array(matches), np.array(values, np.float64))


def _behind(model: _Model, encoding: Encoding) -> _Model:
    circuit, quantizer = model.circuit, model.quantizer
    read = columns_read(circuit)
    used = encoding.restricted(read if len(read) else np.arange(1))

    def on_used(piece: Circuit) -> Circuit:
        places = np.searchsorted(read, piece.projection.columns)
        return replace(
            piece, projection=replace(piece.projection, n_columns=used.size, columns=places)
        )

    if isinstance(circuit, Tree):
        circuit = replace(circuit, pieces=tuple(map(on_used, circuit.pieces)))
    else:
        circuit = on_used(circuit)
    if quantizer is None:
        used = replace(used, values=used.values.astype(circuit.dtype))
    else:
        # The quantizer was for the features, and now comes before them.
        values = np.resize(quantizer.apply(encoding.values[None])[0, quantizer.columns], used.size)
        quantizer, used = _of_columns(quantizer, used), replace(used, values=values)
    return replace(model, circuit=circuit, quantizer=quantizer, encoding=used)


def _of_columns(of_features: Quantizer, used: Encoding) -> Quantizer:
    """Numbers keep their features' constants, and the index of a category passes as it is."""
    columns = np.unique(used.columns)
    numbers = np.flatnonzero(used.matches[: len(of_features.columns)] == NUMBER)
    tables = []
    for name in CONSTANTS:
        tables.append(table := np.full(len(columns), {"low": -1, "high": NUMBER}.get(name, 0)))
        table[np.searchsorted(columns, used.columns[numbers])] = getattr(of_features, name)[numbers]
    return Quantizer(used.n_columns, columns, *tables)
