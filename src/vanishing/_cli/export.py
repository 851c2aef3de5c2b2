"""``vanishing export``: a saved model as C, ONNX, LaTeX or SymPy."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from vanishing._cli import console
from vanishing._cli.options import ModelFile, file_or_stdout

Target = Literal["c", "onnx", "latex", "sympy"]


def export(
    model: ModelFile,
    to: Annotated[Target, typer.Option("--to", case_sensitive=False, help="What to write.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="OUT", help="The file to write, or - for stdout."),
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The start of every name in C.")
    ] = "vanishing",
) -> None:
    """Write a model as C, ONNX, LaTeX or SymPy.

    c is one C99 file and onnx one graph; both compute what the model does in Python. latex and
    sympy hold its equations. C written to a .h file is a header that holds the whole model.

    Example: vanishing export flowers.model --to c -o flowers.c
    """
    from vanishing._equations.text import column_names
    from vanishing._export.targets import exported
    from vanishing._io.atomic import replacing
    from vanishing._io.tables.record import open_model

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
