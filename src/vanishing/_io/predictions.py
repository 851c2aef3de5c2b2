"""What each kind of model says of a row, as lines of CSV that are safe in a spreadsheet."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vanishing._io.tables.numbers import to_number
from vanishing._model.classifier import Classifier, softmax
from vanishing._model.detector import Detector
from vanishing._model.evaluate import evaluate
from vanishing._model.geometry import distance
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.kinds import Model
from vanishing._typing import Array, Floats

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PROBABILITY_STEPS = 1000


def csv_cell(text: str) -> str:
    """`text` as one cell. What a spreadsheet would run as a formula gets an apostrophe first."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
    is_signed_number = to_number(text) is not None and text[-1].isdigit()
    if text.lstrip().startswith(tuple("=+-@")) and len(text) > 1 and not is_signed_number:
        text = "'" + text
    # Some spreadsheets split at semicolons or tabs, where a formula could start too.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\n]', text) else text


class Predictions(ABC):
    """The columns that `vanishing predict` writes for one kind of model."""

    columns: Sequence[str]

    @staticmethod
    def of(model: Model, spellings: Sequence[str] | None) -> "Predictions":
        """`spellings` are the classes as they were typed, where that is known."""
        if isinstance(model, Ideal):
            return _Distances(model)
        if isinstance(model, Detector):
            return _Scores(model)
        classes = spellings or [str(label) for label in model.classes.tolist()]
        if isinstance(model, Classifier):
            return _Classes(model, classes)
        return _Features(model, classes)

    @property
    def header(self) -> str:
        return ",".join(map(csv_cell, self.columns)) + "\n"

    def text(self, X: Array, complete: Array) -> str:
        """One line for each row of `X`, with empty cells for those that are not `complete`."""
        if complete.all():
            return self._lines(X) if len(X) else ""
        lines = np.full(len(X), ("," * (len(self.columns) - 1) or '""') + "\n", object)
        if complete.any():
            lines[complete] = self._split(self._lines(X[complete]))
        return "".join(lines.tolist())

    @abstractmethod
    def _lines(self, X: Array) -> str: ...

    @staticmethod
    def _split(text: str) -> list[str]:
        return re.findall(r'(?:"[^"]*"|[^"\n])*+\n', text)


class _Classes(Predictions):
    columns = ("prediction", "probability")

    def __init__(self, model: Classifier, classes: Sequence[str]) -> None:
        self.model = model
        self.cells = np.array([csv_cell(label) + "," for label in classes], object)

    @cached_property
    def _probabilities(self) -> Array:
        """Every probability that is written. Looking one up is far quicker than formatting it."""
        steps = range(_PROBABILITY_STEPS + 1)
        return np.array([f"{step / _PROBABILITY_STEPS:.3f}\n" for step in steps], object)

    def _lines(self, X: Array) -> str:
        best = evaluate(self.model.circuit, X, _best_class)
        cells = np.column_stack([self.cells[best[:, 0]], self._probabilities[best[:, 1]]])
        return "".join(cells.ravel().tolist())


def _best_class(scores: Floats) -> Array:
    """The index of each row's best class, and its probability in steps."""
    best = scores.argmax(axis=1)
    probability = softmax(np.array(scores.T), axis=0).max(axis=0)
    return np.column_stack([best, np.rint(probability * _PROBABILITY_STEPS).astype(best.dtype)])


class _Distances(Predictions):
    columns = ("distance", "outlier")

    def __init__(self, ideal: Ideal) -> None:
        self.ideal = ideal

    def _lines(self, X: Array) -> str:
        distances = distance(self.ideal, X)
        return _formatted("%.6g,%d", [distances, distances > self.ideal.max_distance])


class _Scores(Predictions):
    columns = ("score", "outlier")

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def _lines(self, X: Array) -> str:
        scores = self.detector.scores(X)
        return _formatted("%.6g,%d", [scores, scores < self.detector.offset])


class _Features(Predictions):
    def __init__(self, model: ClassIdeals, classes: Sequence[str]) -> None:
        self.model = model
        self.columns = [
            f"{label}_{number + 1}"
            for label, ideal in zip(classes, model.ideals, strict=True)
            for number in range(len(ideal.degrees))
        ]

    def _lines(self, X: Array) -> str:
        return _formatted(",".join(["%.9g"] * len(self.columns)), [self.model.features(X)])


def _formatted(line: str, columns: list[Array]) -> str:
    values = np.column_stack(columns)
    return (line + "\n") * len(values) % tuple(values.ravel().tolist())
