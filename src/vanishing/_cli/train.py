"""``vanishing train``."""

import operator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

import vanishing
from vanishing._blocks import ArrayRows, Rows
from vanishing._cli import console, options
from vanishing._cli.options import OUTPUT, AsJson, Columns, File, flag, reads_tables, switch
from vanishing._cli.reader import Reader
from vanishing._errors import InputError, import_extra
from vanishing._fitting.training.order import order_remark
from vanishing._io.tables import roles
from vanishing._io.tables.dataset import Dataset
from vanishing._io.tables.table import counted, listed, quoted
from vanishing._model.classifier import Classifier
from vanishing._model.regressor import Regressor

#: The estimator, its facts for JSON, and its test error in words.
_Trained = tuple[Any, dict[str, Any], str]


@reads_tables
def train(
    file: File,
    output: Path = flag("MODEL", "Where to save the model.", *OUTPUT, default=...),
    label: str | None = flag("COL", "The column of classes, by name or number."),
    target: list[str] | None = flag("COL", "A column of numbers to predict, in place of --label."),
    columns: Columns = None,
    group: str | None = flag("COL", "Each row's person, device or day, to hold out whole."),
    categorical: str | None = flag("LIST|auto", "The columns of categories, or auto for the text."),
    keep_gaps: bool = switch("--keep-gaps", "Train on rows with gaps, and predict for them."),
    max_ops: int | None = flag("N", "The most multiply-adds that a prediction may cost.", min=1),
    mean_ops: int | None = flag("N", "The most on average: easy rows then stop early.", min=1),
    max_bytes: int | None = flag("N", "The most bytes that the weights may take.", min=1),
    precision: Literal["float", "int8"] = flag(
        "<float|int8>", "int8 is for microcontrollers.", default="float", case_sensitive=False
    ),
    unknown: float | None = flag("SHARE", "Flag rows of no class, and this share of the others."),
    class_weight: Literal["balanced"] | None = flag("<balanced>", "Count each class alike."),
    plot: Path | None = flag("FILE", "Draw held-out error against cost."),
    test: Path | None = flag("FILE", "Other labelled rows to measure error on."),
    seed: int = flag("N", "Seeds the training.", default=0, min=0, max=2**32 - 1),
    as_json: AsJson = False,
    *,
    reader: Reader,
) -> None:
    """Train a classifier or, with --target, a regressor, and save it.

    Example: vanishing train flowers.csv --label species -o flowers.model
    """
    options.protect_inputs(output, [file, test])
    options.check_plot(plot, [file, test], output)
    for_classes = {"mean_ops": mean_ops, "unknown": unknown, "class_weight": class_weight}
    if target and (given := [name for name, value in for_classes.items() if value is not None]):
        raise InputError(f"--{given[0].replace('_', '-')} is for classes. Drop it, or --target.")
    if unknown is not None and not 0 < unknown <= 0.5:
        raise InputError(f"--unknown must be above 0 and up to 0.5, such as 0.01, not {unknown:g}.")
    if str(file) == str(test) == "-":
        raise InputError("Standard input can be read once. Give --test a file.")
    data = reader.read(file, roles.examples, columns, label, categorical, keep_gaps, target, group)
    # The test file is read first, so that a fault in it does not cost the user a fit.
    tested = None if test is None else reader.held_out(test, data, label)
    if tested and (tested.table.name, tested.table.layout) == (data.table.name, data.table.layout):
        console.note("Warning: --test gives the training rows, so the error will look too low.")

    if group is None and isinstance(data.rows, ArrayRows):
        y = np.asarray(data.rows.labels) if data.targets is None else data.targets
        if remark := order_remark(data.rows.X, y):
            console.note(f"{remark} Give --group a column such as the person or the day.")
    budget = {"max_ops": max_ops or "auto", "max_bytes": max_bytes, "precision": precision}
    fit, own = (_regressor, {}) if target else (_classifier, for_classes)
    estimator, facts, test_error = fit(data, tested, budget | own | {"random_state": seed})
    facts = {"rows": data.n_rows, "features": data.rows.n_columns} | facts
    facts |= {"ops": estimator.n_ops_, "bytes": estimator.n_bytes_}
    options.save_model(estimator, data, output)
    if as_json:
        console.result_json(facts | held_out_error(estimator._fitted, as_json))
    else:
        held_out = held_out_error(estimator._fitted, as_json).values()
        how = ", with each class counted alike" * (class_weight is not None)
        errors = [f"Held-out error{how}: {each}." for each in held_out]
        errors += [f"Test error: {test_error}."] * (tested is not None)
        console.result(_summary(facts), *errors, f"Saved the model to {output}.")
    if plot is not None:
        figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
        vanishing.plots.frontier(estimator, figure.add_subplot())
        console.save_plot(figure, plot)


def held_out_error(model: Classifier | Regressor, as_json: bool) -> dict[str, Any]:
    """The error that the fit measured, if it did: a share of rows, or RMS errors by target."""
    if model.frontier is None:
        return {}
    error: Any = model.frontier.error if as_json else f"{model.frontier.error:.2%}"
    if isinstance(model, Regressor) and model.errors is not None:
        errors = dict(zip(model.targets, model.errors.tolist(), strict=True))
        pooled = ", pooled" * (len(errors) > 1)
        share = f"or {error} of the standard deviation{pooled}"
        error = errors if as_json else f"{_rms(errors)}, {share}"
    return {"held_out_error": error}


def _classifier(data: Dataset, tested: Dataset | None, settings: dict[str, Any]) -> _Trained:
    record, spellings = data.record, data.record.spellings or ()
    rows = None if tested is None else _with_known_classes(tested, spellings)
    estimator = vanishing.VCAClassifier(**settings)
    estimator._fit(data.rows, None, None, data.categories, data.groups)
    assert data.classes is not None
    counts, frontier = data.classes.counts, estimator._fitted.frontier
    guess = 1 / len(counts) if estimator.class_weight else max(counts) / sum(counts)
    if frontier is not None and frontier.error > 0.99 * (1 - guess):
        console.note("Warning: on held-out rows, it errs as often as always guessing one class.")
    label = record.label_name or (record.label or 0) + 1
    facts: dict[str, Any] = {"label": label, "classes": spellings}
    if estimator.mean_ops is not None:
        facts["mean_ops"] = estimator.mean_ops_
    if rows is None:
        return estimator, facts, ""
    n_wrong, n_rows = _count_errors(estimator._fitted, rows)
    facts["test_error"] = n_wrong / n_rows
    return estimator, facts, f"{n_wrong / n_rows:.2%} ({n_wrong:,} of {n_rows:,} rows)"


def _regressor(data: Dataset, tested: Dataset | None, settings: dict[str, Any]) -> _Trained:
    assert data.targets is not None
    y = data.targets if data.targets.shape[1] > 1 else data.targets[:, 0]
    estimator = vanishing.VCARegressor(**settings)
    estimator._fit(data.rows, y, None, data.categories, data.groups, data.target_names)
    model = estimator._fitted
    if model.frontier is not None and model.frontier.error >= 1:
        console.note("Warning: on held-out rows, these columns predict no better than the mean.")
    facts: dict[str, Any] = {"targets": model.targets}
    if tested is None:
        return estimator, facts, ""
    blocks = tested.rows.reduce(lambda block: [model.predict(block.X)], operator.add)
    errors = np.sqrt(np.mean((np.vstack(blocks) - tested.targets) ** 2, axis=0))
    facts["test_error"] = dict(zip(model.targets, errors.tolist(), strict=True))
    return estimator, facts, f"{_rms(facts['test_error'])} ({tested.n_rows:,} rows)"


def _rms(errors: dict[str, float]) -> str:
    return "RMS " + ", ".join(f"{error:,.4g} in {name}" for name, error in errors.items())


def _summary(facts: dict[str, Any]) -> str:
    kind, key = ("class", "classes") if "classes" in facts else ("target", "targets")
    cost = f"{facts['ops']:,} multiply-adds"
    if "mean_ops" in facts:
        cost = f"{facts['mean_ops']:,.0f} multiply-adds on average (at most {facts['ops']:,})"
    return (
        f"Trained on {facts['rows']:,} rows, {counted(facts['features'], 'feature')} and "
        f"{counted(len(facts[key]), kind)}. A prediction costs {cost}, and the weights take "
        f"{facts['bytes']:,} bytes."
    )


def _with_known_classes(data: Dataset, spellings: tuple[str, ...]) -> Rows:
    """The test rows, each labelled with the index of its class in training, or -1."""
    assert data.classes is not None
    indices = data.classes.indices_among(spellings)
    unknown = [
        quoted(name) for name, k in zip(data.classes.spellings, indices, strict=True) if k < 0
    ]
    if len(unknown) == len(indices):
        raise InputError(
            f"No label in {data.table.name} occurs in training: it has {listed(unknown)}, and "
            f"training has {listed([quoted(name) for name in spellings])}. Spell them alike."
        )
    if unknown:
        console.note(f"Warning: labels absent from training count as errors: {listed(unknown)}.")
    return data.labelled(indices)


def _count_errors(model: Classifier, rows: Rows) -> tuple[int, int]:
    """How many of `rows` are given the wrong class, and how many there are."""
    numbered = replace(model, classes=np.arange(len(model.classes)))
    counts = rows.reduce(
        lambda block: np.bincount(numbered.predict(block.X) != block.labels, minlength=2),
        operator.add,
    )
    return int(counts[1]), int(counts.sum())
