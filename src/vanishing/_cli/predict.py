"""``vanishing predict``."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from vanishing._cli import console
from vanishing._cli.options import Columns, File, ModelFile, protect_inputs, reads_tables
from vanishing._progress import listening, track

if TYPE_CHECKING:
    from vanishing._cli.reader import Reader
    from vanishing._io.predictions import Predictions
    from vanishing._io.tables.chunks import Chunk, Selection
    from vanishing._io.tables.dataset import Census
    from vanishing._io.tables.table import Piece


@reads_tables
def predict(
    model: ModelFile,
    file: File,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="CSV", help="Write here, not to standard output."),
    ] = None,
    columns: Columns = None,
    *,
    reader: "Reader",
) -> None:
    """Apply a saved model to each row of a table.

    Writes CSV with one line for each row, in order: a classifier's prediction and its probability,
    or the distance from the discovered equations and an outlier flag. Columns are found by name
    where both tables have names. A row with a gap gets empty cells.

    Example: vanishing predict flowers.model more.csv -o predictions.csv
    """
    from vanishing._cli.models import open_model
    from vanishing._cli.reader import tell_omissions, tell_rows
    from vanishing._io.predictions import Predictions
    from vanishing._io.tables.dataset import Census, chunks_of
    from vanishing._io.tables.table import NoRowsError
    from vanishing._model.ideal import Ideal

    output = None if str(output) == "-" else output
    protect_inputs(output, [model, file])
    saved, record = open_model(model)
    if isinstance(saved.model, Ideal) and not len(saved.model.degrees):
        console.note(f"Warning: {model} holds no equation, so every distance is 0.")
    predictions = Predictions.of(saved.model, record.spellings)
    table, selection = reader.queries(file, record, saved.column_names, columns)
    results: Iterator[tuple[str, Census]]
    if reader.cluster is None:
        results = map(partial(_of_chunk, predictions), chunks_of(table, selection, "Predicting"))
    else:
        batches = reader.cluster.map(partial(_of_piece, predictions, selection), table.pieces)
        results = (r for batch in track(batches, "Predicting", len(table.pieces)) for r in batch)

    census, header = Census(), predictions.header
    with _destination(output) as destination:
        for text, found in results:
            destination.write(header + text)
            header = ""
            census.add(found)
        if not (n_rows := census.n_complete + census.n_incomplete):
            raise NoRowsError(table.name)
        destination.flush()
    noun = "feature" if hasattr(saved.model, "classes") else "column"
    tell_rows(table, selection.features, n_rows, noun)
    tell_omissions(table, census, "No result for")


def _of_chunk(predictions: "Predictions", chunk: "Chunk") -> tuple[str, "Census"]:
    from vanishing._io.tables.dataset import Census

    return predictions.text(chunk.X, chunk.complete), Census.of(chunk)


def _of_piece(
    predictions: "Predictions", selection: "Selection", piece: "Piece"
) -> list[tuple[str, "Census"]]:
    return [_of_chunk(predictions, chunk) for chunk in selection.chunks(piece)]


@contextmanager
def _destination(output: Path | None) -> Iterator[IO[str]]:
    from vanishing._io.atomic import replacing

    if output is not None:
        with replacing(output, text=True) as file:
            yield file
    elif sys.stdout.isatty():  # A progress bar would be torn by the lines that scroll past it.
        with listening(lambda *_: nullcontext(lambda: None)):
            yield sys.stdout
    else:
        yield sys.stdout
