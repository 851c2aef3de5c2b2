"""``vanishing export``: a saved model as C, ONNX, LaTeX or SymPy."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from vanishing._cli import console
from vanishing._cli.options import OUTPUT, ModelFile, file_or_stdout, flag
from vanishing._equations.text import column_names
from vanishing._export.targets import exported
from vanishing._io.atomic import replacing
from vanishing._io.tables.record import open_model


def export(
    model: ModelFile,
    to: Annotated[
        Literal["c", "onnx", "latex", "sympy"],
        typer.Option("--to", case_sensitive=False, help="What to write."),
    ],
    output: Path = flag("OUT", "The file to write, or - for stdout.", *OUTPUT, default=...),
    name: str = flag("NAME", "The start of every name in C.", "--name", default="vanishing"),
) -> None:
    """Write a model as C, ONNX, LaTeX or SymPy.

    c is one C99 file and onnx one graph; both compute what the model does in Python. latex and
    sympy hold its equations. C written to a .h file is a header that holds the whole model.

    Example: vanishing export flowers.model --to c -o flowers.c
    """

    destination = file_or_stdout(output, [model])
    saved, record = open_model(model)
    names = column_names(saved.column_names, saved.n_columns)
    contents = exported(record.spelled(saved.model), names, to, name, output)
    if destination is None:
        sys.stdout.buffer.write(contents)
        return
    with replacing(destination) as file:
        file.write(contents)
    console.note(f"Wrote {output} ({len(contents):,} bytes).")
