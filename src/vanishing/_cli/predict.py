"""``vanishing predict``."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from vanishing._cli import console, formula, options
from vanishing._cli.options import OUTPUT, Columns, File, ModelFile, flag, reads_tables, switch
from vanishing._cli.reader import Reader, account
from vanishing._equations.text import column_names
from vanishing._io.atomic import replacing
from vanishing._io.cells import csv_cell, csv_lines
from vanishing._io.predictions import explained, predictions_of
from vanishing._io.tables.chunks import Census, read_pieces
from vanishing._io.tables.record import open_model
from vanishing._io.tables.table import FRAME_CELLS, NoRowsError, Piece, counted
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.laws import Laws
from vanishing._model.predictor import Predictor
from vanishing._model.regressor import Regressor
from vanishing._progress import listening
from vanishing._typing import Floats


@reads_tables
def predict(
    model: ModelFile,
    file: File,
    output: Path | None = flag("CSV", "Write here, not to standard output.", *OUTPUT),
    columns: Columns = None,
    explain: bool = switch("--explain", "Add the suspect column, expected value and broken rule."),
    *,
    reader: Reader,
) -> None:
    """Apply a saved model to each row of a table.

    Writes CSV with one line for each row, in order: a classifier's prediction and its probability,
    a regressor's targets, a formula's prediction and its standard deviation, or an outlier flag
    with a detector's score or the distance from the discovered equations. Columns are found by name
    where both tables have names. A gap leaves empty the cells that depend on it.

    Example: vanishing predict flowers.model more.csv -o predictions.csv
    """
    output = options.file_or_stdout(output, [model, file])
    saved, record = open_model(model)
    fitted, names = record.spelled(saved.model), saved.column_names
    if isinstance(fitted, Ideal | Laws) and not len(fitted.degrees):
        console.note(f"Warning: {model} holds no equation, so every distance is 0.")
    categories = getattr(fitted, "categories", None)
    table = reader.later_table(file, record, names, categories, by_position=columns is not None)
    selection = record.selection(table, names, categories, columns)
    # All pieces but the last are about full.
    n_rows = (len(table.pieces) - 1) * FRAME_CELLS // table.n_columns
    predictions = predictions_of(fitted, n_rows)
    if explain:
        predictions = explained(predictions, fitted, column_names(names, saved.n_columns), n_rows)
    if isinstance(fitted, Regression):
        selection = formula.selection_for(fitted, table, selection)
    elif isinstance(fitted, Regressor):
        targets = record.targets_in(table, selection.features, fitted.targets)
        selection = replace(selection, targets=targets)
    selection = replace(selection, enough=predictions.enough or selection.enough, purpose="predict")

    def of_piece(piece: Piece) -> Iterator[tuple[bytes, Census, Floats, int]]:
        for chunk in selection.chunks(piece):
            X, known = np.hsplit(chunk.block, [len(selection.features)])
            values = predictions.values(X)
            lines = csv_lines(predictions.cells(values), chunk.complete)
            n_beyond = int(fitted.is_beyond(X).sum()) if isinstance(fitted, Regressor) else 0
            yield lines, chunk.census, _squared_errors(values, known), n_beyond

    header = (",".join(map(csv_cell, predictions.names)) + "\n").encode(errors="backslashreplace")
    census, errors, n_beyond = Census(), np.zeros((len(selection.targets), 2)), 0
    # Each reading thread also predicts, so BLAS needs no threads of its own.
    with _destination(output) as destination, borrowed_blas_threads():
        for lines, found, squares, far in read_pieces(
            of_piece, table, reader.cluster, "Predicting"
        ):
            destination.write(header + lines)
            header, errors, n_beyond = b"", errors + squares, n_beyond + far
            census.add(found)
        if not census.n_complete + census.n_incomplete:
            raise NoRowsError(table.name)
        destination.flush()
    noun = "feature" if isinstance(fitted, Predictor | ClassIdeals) else "column"
    console.note(*account(table, selection, census, noun))
    if n_beyond:
        rows = counted(n_beyond, "row")
        console.note(f"Warning: the model is unreliable beyond its training ranges, as in {rows}.")
    for column, (total, count) in zip(selection.targets, errors, strict=True):
        if count:
            rms, rows = np.sqrt(total / count), counted(int(count), "row")
            console.note(f"RMS error in {table.mention(column)}: {rms:.4g} ({rows}).")


def _squared_errors(values: Floats, targets: Floats) -> Floats:
    """Their sum and their number, for each of the `targets`, which may have gaps."""
    squares = np.square(values[:, : targets.shape[1]] - targets.astype(np.float64))
    is_known = np.isfinite(targets)
    return np.column_stack([squares.sum(axis=0, where=is_known), is_known.sum(axis=0)])


@contextmanager
def _destination(output: Path | None) -> Iterator[IO[bytes]]:
    if output is not None:
        with replacing(output) as file:
            yield file
    elif sys.stdout.isatty():  # A progress bar would be torn by the lines that scroll past it.
        with listening(lambda *_: nullcontext(lambda: None)):
            yield sys.stdout.buffer
    else:
        yield sys.stdout.buffer
