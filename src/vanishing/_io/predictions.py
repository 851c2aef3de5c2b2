"""What each kind of model says of a row, as lines of CSV."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np

from vanishing._equations.listing import checker
from vanishing._errors import InputError
from vanishing._io.cells import csv_cell, csv_lines, flag_cells, number_cells, text_cells
from vanishing._model import kernel
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.diagnosis import diagnose
from vanishing._model.evaluate import evaluate
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.kinds import Model
from vanishing._model.laws import Laws
from vanishing._model.mending import Diagnosis, mender
from vanishing._model.tree import Evaluator, pieces_of
from vanishing._typing import Array, Floats

_PROBABILITY_STEPS = 1000


class Predictions(ABC):
    """The columns that `vanishing predict` writes for one kind of model."""

    names: Sequence[str]
    #: The sets of columns of which a row needs one whole to get a result. None if it needs all.
    enough: tuple[tuple[int, ...], ...] | None = None

    @staticmethod
    def of(model: Model | Regression, n_rows: int) -> "Predictions":
        """`n_rows` is a rough guess, which tells whether the kernel is worth compiling."""
        if isinstance(model, Regression):
            return _Values(model)
        if isinstance(model, Ideal | Laws):
            return _Distances(model)
        if isinstance(model, Detector):
            return _Scores(model, n_rows)
        return _Classes(model, n_rows) if isinstance(model, Classifier) else _Features(model)

    @property
    def header(self) -> bytes:
        return (",".join(map(csv_cell, self.names)) + "\n").encode(errors="backslashreplace")

    def lines(self, X: Array, complete: Array) -> bytes:
        """One line for each row of `X`, with empty cells for those that are not `complete`."""
        return csv_lines(self._columns(X if complete.all() else X[complete]), complete)

    @abstractmethod
    def _columns(self, X: Array) -> list[Array]: ...

    def diagnoser(self) -> Callable[[Array], Diagnosis]:
        raise InputError(
            "--explain names the column that makes a row an outlier, so it needs a model from "
            "'vanishing detect' or 'vanishing discover'. Leave it out for this one."
        )


class Explained(Predictions):
    """Other predictions, and then the columns that could be wrong and the value that is due."""

    def __init__(self, plain: Predictions, columns: Sequence[str]) -> None:
        self.plain, self.diagnose, self.columns = plain, plain.diagnoser(), columns
        self.detector = plain.detector if isinstance(plain, _Scores) else None
        self.rules = [rule.text for rule in self.detector.rules] if self.detector else []
        self.names = [*plain.names, "suspect", "expected", *["broken_rule"] * bool(self.rules)]
        self.enough = plain.enough

    def _columns(self, X: Array) -> list[Array]:
        suspects, expected = self.diagnose(X)
        values = number_cells(expected, 9)
        values[np.isnan(expected)] = 0
        cells = [*self.plain._columns(X), _listed(self.columns, suspects, " or "), values]
        if self.detector and self.rules:
            cells.append(_listed(self.rules, self.detector.broken_rules(X), "; "))
        return cells


def _listed(names: Sequence[str], is_named: Array, separator: str) -> Array:
    """A cell for each row, with the names that it picks."""
    rows, places = np.flatnonzero(is_named.any(axis=1)), np.zeros(len(is_named), np.intp)
    texts = (csv_cell(separator.join(compress(names, each))) for each in is_named[rows])
    places[rows] = 1 + np.arange(len(rows))
    return text_cells(["", *texts])[places]


def _evaluator(circuit: Circuit, n_rows: int) -> Evaluator:
    return kernel.evaluate if kernel.pays(circuit, n_rows) else evaluate


class _Classes(Predictions):
    def __init__(self, model: Classifier, n_rows: int) -> None:
        self.model, self.evaluator = model, _evaluator(pieces_of(model.circuit)[0], n_rows)
        self.names = ["prediction", "probability"] + ["is_unknown"] * (model.novelty is not None)
        self.classes = text_cells([csv_cell(str(label)) for label in model.classes.tolist()])
        steps = range(_PROBABILITY_STEPS + 1)
        self.probabilities = text_cells([f"{step / _PROBABILITY_STEPS:.3f}" for step in steps])

    def _columns(self, X: Array) -> list[Array]:
        best, steps = self.model.apply(X, _best_class, self.evaluator).T
        flags = [] if self.model.novelty is None else [flag_cells(self.model.is_unknown(X))]
        return [self.classes.take(best, axis=0), self.probabilities.take(steps, axis=0), *flags]


def _best_class(scores: Floats) -> Array:
    """The index of each row's best class, and its probability in steps."""
    # Stored class by class, the maxima and sums run along whole vectors. argmax would not.
    behind, result = np.array(scores.T, order="C"), np.empty((len(scores), 2), np.int32)
    behind -= behind.max(axis=0)
    ranks = np.arange(len(behind), 0, -1, dtype=np.int32)[:, None]
    result[:, 0] = len(behind) - ((behind == 0) * ranks).max(axis=0)
    result[:, 1] = np.rint(_PROBABILITY_STEPS / np.exp(behind, out=behind).sum(axis=0))
    return result


class _Distances(Predictions):
    def __init__(self, model: Ideal | Laws) -> None:
        self.model, self.checker = model, checker(model)
        # With one equation, an outlier can break no other.
        self.n_told = self.checker.n_checked if self.checker.n_checked > 1 else 0
        self.names = ["distance", "is_outlier", *(f"breaks_{n + 1}" for n in range(self.n_told))]
        if isinstance(model, Laws):
            self.enough = tuple(tuple(law.columns.tolist()) for law in model.laws) or ((),)

    def _columns(self, X: Array) -> list[Array]:
        found = self.checker.findings(X)
        breaks = [flag_cells(each) for each in found.broken.T[: self.n_told]]
        if isinstance(self.model, Laws) and self.n_told:
            for cells, gaps in zip(breaks, self.model.gaps(X).T, strict=True):
                cells[gaps] = 0  # An empty cell: a row with a gap neither keeps nor breaks the law.
        return [number_cells(found.distance), flag_cells(found.is_outlier), *breaks]

    def diagnoser(self) -> Callable[[Array], Diagnosis]:
        return mender(self.model).diagnose


class _Scores(Predictions):
    names = ("score", "is_outlier")

    def __init__(self, detector: Detector, n_rows: int) -> None:
        self.detector, self.evaluator = detector, _evaluator(detector.circuit, n_rows)
        if detector.gap_circuit is not None:
            self.enough = tuple((column,) for column in range(detector.circuit.n_columns))

    def _columns(self, X: Array) -> list[Array]:
        scores = self.detector.scores(X, self.evaluator)
        return [number_cells(scores), flag_cells(scores < self.detector.offset)]

    def diagnoser(self) -> Callable[[Array], Diagnosis]:
        mender(self.detector.ideal)  # A model without laws is refused before a line is written.
        return partial(diagnose, self.detector, evaluate=self.evaluator)


class _Values(Predictions):
    names = ("prediction", "std")

    def __init__(self, model: Regression) -> None:
        self.model = model

    def diagnoser(self) -> Callable[[Array], Diagnosis]:
        raise InputError(
            "--explain names the column that makes a row an outlier, and a formula from --target "
            "flags no outliers. Leave it out."
        )

    def _columns(self, X: Array) -> list[Array]:
        values, _, deviations = self.model.bands(X).T
        return [number_cells(values, 15), number_cells(deviations, 3)]


class _Features(Predictions):
    def __init__(self, model: ClassIdeals) -> None:
        self.model = model
        self.names = [
            f"{label}_{number + 1}"
            for label, ideal in zip(model.classes.tolist(), model.ideals, strict=True)
            for number in range(len(ideal.degrees))
        ]
        if not self.names:
            raise InputError("The model has no features. Fit it with a larger tol.")

    def _columns(self, X: Array) -> list[Array]:
        return [number_cells(feature, 9) for feature in self.model.features(X).T]
