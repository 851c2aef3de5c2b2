"""``vanishing train``."""

import operator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vanishing._cli import console
from vanishing._cli.options import AsJson, Columns, File, protect_inputs, reads_tables
from vanishing._errors import InputError

if TYPE_CHECKING:
    from vanishing._blocks import Rows
    from vanishing._cli.reader import Reader
    from vanishing._io.tables.dataset import Dataset
    from vanishing._model.classifier import Classifier


class Precision(StrEnum):
    FLOAT = "float"
    INT8 = "int8"


@reads_tables
def train(
    file: File,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="Where to save the model.")
    ],
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of classes, by name or number.")
    ] = None,
    columns: Columns = None,
    categorical: Annotated[
        str | None,
        typer.Option(metavar="LIST|auto", help="The columns of categories, or auto for the text."),
    ] = None,
    keep_gaps: Annotated[
        bool, typer.Option("--keep-gaps", help="Train on rows with gaps, and predict for them.")
    ] = False,
    max_ops: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The most multiply-adds that a prediction may cost."),
    ] = None,
    mean_ops: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The most on average: easy rows then stop early."),
    ] = None,
    max_bytes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The most bytes that the weights may take."),
    ] = None,
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="int8 is for microcontrollers.")
    ] = Precision.FLOAT,
    unknown: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Flag rows of no class, and this share of the others."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Other labelled rows to measure error on.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Seeds the training.")
    ] = 0,
    as_json: AsJson = False,
    *,
    reader: "Reader",
) -> None:
    """Train a classifier on labelled rows, and save it.

    Example: vanishing train flowers.csv --label species -o flowers.model
    """
    protect_inputs(output, [file, test])
    if unknown is not None and not 0 < unknown <= 0.5:
        raise InputError(f"--unknown must be above 0 and up to 0.5, such as 0.01, not {unknown:g}.")
    if str(file) == str(test) == "-":
        raise InputError("Standard input can be read once. Give --test a file.")
    data = reader.examples(file, columns, label, categorical, keep_gaps)
    record = data.record
    spellings = record.spellings or ()
    # The test file is read first, so that a fault in it does not cost the user a fit.
    held_out = None
    if test is not None:
        tested = reader.held_out(test, data, label)
        if (tested.table.name, tested.table.layout) == (data.table.name, data.table.layout):
            console.note("Warning: --test gives the training rows, so the error will look too low.")
        held_out = _with_known_classes(tested, spellings)

    from vanishing._estimators.classifier import VCAClassifier
    from vanishing._estimators.persistence import to_saved
    from vanishing._io.model_file import write_model
    from vanishing._io.tables.table import counted

    classifier = VCAClassifier(
        max_ops=max_ops or "auto",
        mean_ops=mean_ops,
        max_bytes=max_bytes,
        precision=precision.value,
        unknown=unknown,
        random_state=seed,
    )
    classifier._fit(data.rows, None, None, data.categories)
    summary: dict[str, Any] = {
        "rows": data.n_rows,
        "features": data.rows.n_columns,
        "label": record.label_name or (record.label or 0) + 1,
        "classes": spellings,
        "ops": classifier.n_ops_,
        "bytes": classifier.n_bytes_,
    }
    cost = f"{classifier.n_ops_:,} multiply-adds"
    if mean_ops is not None:
        summary["mean_ops"] = classifier.mean_ops_
        cost = f"{classifier.mean_ops_:,.0f} on average, and at most {cost}"
    lines = [
        f"Trained on {data.n_rows:,} rows, {counted(data.rows.n_columns, 'feature')} and "
        f"{len(spellings)} classes. A prediction costs {cost}, and "
        f"the weights take {classifier.n_bytes_:,} bytes."
    ]
    if held_out is not None:
        n_wrong, n_rows = _count_errors(classifier._model, held_out)
        summary["test_error"] = n_wrong / n_rows
        lines.append(f"Test error: {n_wrong / n_rows:.2%} ({n_wrong:,} of {n_rows:,} rows).")
    write_model(replace(to_saved(classifier), reading=record.to_json()), output)
    if as_json:
        console.result_json(summary)
    else:
        console.result(*lines, f"Saved the model to {output}.")


def _with_known_classes(data: "Dataset", spellings: tuple[str, ...]) -> "Rows":
    """The test rows, each labelled with the index of its class in training, or -1."""
    from vanishing._io.tables.table import listed, quoted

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


def _count_errors(model: "Classifier", rows: "Rows") -> tuple[int, int]:
    """How many of `rows` are given the wrong class, and how many there are."""
    import numpy as np

    numbered = replace(model, classes=np.arange(len(model.classes)))
    counts = rows.reduce(
        lambda block: np.bincount(numbered.predict(block.X) != block.labels, minlength=2),
        operator.add,
    )
    return int(counts[1]), int(counts.sum())
