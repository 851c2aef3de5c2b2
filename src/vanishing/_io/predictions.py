"""What each kind of model says of a row, as lines of CSV."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from vanishing._equations.listing import checker
from vanishing._errors import InputError
from vanishing._io.cells import csv_cell, flag_cells, number_cells, text_cells
from vanishing._model import kernel
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.evaluate import evaluate
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.kinds import Model
from vanishing._model.laws import Laws
from vanishing._model.mending import diagnose, mender
from vanishing._model.regressor import Regressor
from vanishing._model.tree import Evaluator, pieces_of
from vanishing._typing import Array, Floats

_PROBABILITY_STEPS = 1000


class Predictions(NamedTuple):
    """The columns that `vanishing predict` writes for a model."""

    names: Sequence[str]
    #: Gives the cells of each column for some rows.
    cells: Callable[[Array], list[Array]]
    #: As `Selection.enough`: the sets of columns of which a row needs one whole to get a result.
    enough: tuple[tuple[int, ...], ...] | None = None
    #: What `cells` is given of the rows: they themselves, or the numbers that it is to write.
    values: Callable[[Array], Array] = np.asarray


def predictions_of(model: Model | Regression, n_rows: int) -> Predictions:
    """`n_rows` is a rough guess, which tells whether the kernel is worth compiling."""
    if isinstance(model, Regression):
        return Predictions(
            ["prediction", "std"], lambda X: [*map(number_cells, model.bands(X).T[::2], (15, 3))]
        )
    if isinstance(model, Regressor):
        values = partial(model.predict, compiled=kernel.pays(model.circuit, n_rows))
        return Predictions(model.targets, _precise_cells, values=values)
    if isinstance(model, Ideal | Laws):
        return _distances(model)
    if isinstance(model, Detector):
        return _scores(model, n_rows)
    return _classes(model, n_rows) if isinstance(model, Classifier) else _features(model)


def explained(
    plain: Predictions, model: Model | Regression, columns: Sequence[str], n_rows: int
) -> Predictions:
    """`plain`, and then the columns that could be wrong, the value that is due, and any rules."""
    if not isinstance(model, Ideal | Laws | Detector):
        raise InputError(
            "--explain names the column that makes a row an outlier, and this model flags no "
            "outliers. It needs a model from 'vanishing detect', or from 'vanishing discover' "
            "without --target. Leave it out."
        )
    # A model without laws is refused here, before a line is written.
    mender(model.ideal if isinstance(model, Detector) else model)
    diagnosis = partial(diagnose, model, evaluate=_evaluator(model.circuit, n_rows))
    rules = [rule.text for rule in model.rules] if isinstance(model, Detector) else []

    def cells(X: Array) -> list[Array]:
        suspects, _, expected = diagnosis(X)
        values = number_cells(expected, 9)
        values[np.isnan(expected)] = 0
        found = [*plain.cells(X), _listed(columns, suspects, " or "), values]
        if rules and isinstance(model, Detector):
            found.append(_listed(rules, model.broken_rules(X), "; "))
        return found

    names = [*plain.names, "suspect", "expected", *["broken_rule"] * bool(rules)]
    return Predictions(names, cells, plain.enough)


def _listed(names: Sequence[str], is_named: Array, separator: str) -> Array:
    """A cell for each row, with the names that it picks."""
    rows, places = np.flatnonzero(is_named.any(axis=1)), np.zeros(len(is_named), np.intp)
    texts = (csv_cell(separator.join(compress(names, each))) for each in is_named[rows])
    places[rows] = 1 + np.arange(len(rows))
    return text_cells(["", *texts])[places]


def _evaluator(circuit: Circuit, n_rows: int) -> Evaluator:
    return kernel.evaluate if kernel.pays(circuit, n_rows) else evaluate


def _classes(model: Classifier, n_rows: int) -> Predictions:
    evaluator = _evaluator(pieces_of(model.circuit)[0], n_rows)
    has_flags = model.novelty is not None
    classes = text_cells([csv_cell(str(label)) for label in model.classes.tolist()])
    probabilities = text_cells([f"{p:.3f}" for p in np.linspace(0, 1, _PROBABILITY_STEPS + 1)])

    def cells(X: Array) -> list[Array]:
        best, steps = model.apply(X, _best_class, evaluator).T
        flags = [flag_cells(model.is_unknown(X))] if has_flags else []
        return [classes.take(best, axis=0), probabilities.take(steps, axis=0), *flags]

    return Predictions(["prediction", "probability"] + ["is_unknown"] * has_flags, cells)


def _best_class(scores: Floats) -> Array:
    """The index of each row's best class, and its probability in steps."""
    # Stored class by class, the maxima and sums run along whole vectors. argmax would not.
    behind, result = np.array(scores.T, order="C"), np.empty((len(scores), 2), np.int32)
    behind -= behind.max(axis=0)
    ranks = np.arange(len(behind), 0, -1, dtype=np.int32)[:, None]
    result[:, 0] = len(behind) - ((behind == 0) * ranks).max(axis=0)
    result[:, 1] = np.rint(_PROBABILITY_STEPS / np.exp(behind, out=behind).sum(axis=0))
    return result


def _distances(model: Ideal | Laws) -> Predictions:
    check = checker(model)
    # With one equation, an outlier can break no other.
    n_told = check.n_checked if check.n_checked > 1 else 0

    def cells(X: Array) -> list[Array]:
        found = check.findings(X)
        breaks = [flag_cells(each) for each in found.broken.T[:n_told]]
        if isinstance(model, Laws) and n_told:
            for flags, gaps in zip(breaks, model.gaps(X).T, strict=True):
                flags[gaps] = 0  # An empty cell: a row with a gap neither keeps nor breaks the law.
        return [number_cells(found.distance), flag_cells(found.is_outlier), *breaks]

    names = ["distance", "is_outlier", *(f"breaks_{n + 1}" for n in range(n_told))]
    if isinstance(model, Ideal):
        return Predictions(names, cells)
    return Predictions(names, cells, tuple((*law.columns.tolist(),) for law in model.laws) or ((),))


def _scores(detector: Detector, n_rows: int) -> Predictions:
    evaluator = _evaluator(detector.circuit, n_rows)

    def cells(X: Array) -> list[Array]:
        scores = detector.scores(X, evaluator)
        return [number_cells(scores), flag_cells(scores < detector.offset)]

    any_one = tuple((column,) for column in range(detector.circuit.n_columns))
    return Predictions(["score", "is_outlier"], cells, any_one if detector.gap_circuit else None)


def _features(model: ClassIdeals) -> Predictions:
    names = [
        f"{label}_{number + 1}"
        for label, ideal in zip(model.classes.tolist(), model.ideals, strict=True)
        for number in range(len(ideal.degrees))
    ]
    if not names:
        raise InputError("The model has no features. Fit it with a larger tol.")
    return Predictions(names, _precise_cells, values=model.features)


def _precise_cells(values: Floats) -> list[Array]:
    return [number_cells(column, 9) for column in values.T]
