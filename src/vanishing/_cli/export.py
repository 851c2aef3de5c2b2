"""``vanishing export``: a saved model as C, ONNX, LaTeX or SymPy."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vanishing._cli import console
from vanishing._cli.options import ModelFile, file_or_stdout

if TYPE_CHECKING:
    from vanishing._model.kinds import Model
    from vanishing._model.regression import Regression


class Target(StrEnum):
    C = "c"
    ONNX = "onnx"
    LATEX = "latex"
    SYMPY = "sympy"


def export(
    model: ModelFile,
    to: Annotated[Target, typer.Option("--to", case_sensitive=False, help="What to write.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="OUT", help="The file to write, or - for stdout."),
    ],
) -> None:
    """Write a model as C, ONNX, LaTeX or SymPy.

    c is one C99 file and onnx one graph; both compute what the model does in Python. latex and
    sympy hold its equations.

    Example: vanishing export flowers.model --to c -o flowers.c
    """
    from vanishing._cli.models import open_model, spelled
    from vanishing._equations.text import column_names
    from vanishing._io.atomic import replacing

    destination = file_or_stdout(output, [model])
    saved, record = open_model(model)
    names = column_names(saved.column_names, saved.n_columns)
    contents = _written(spelled(saved.model, record), names, to)
    if destination is None:
        sys.stdout.buffer.write(contents)
        return
    with replacing(destination) as file:
        file.write(contents)
    console.note(f"Wrote {output} ({len(contents):,} bytes).")


def _written(model: "Model | Regression", names: list[str], target: Target) -> bytes:
    from vanishing._export import c, formula, onnx, symbolic
    from vanishing._model.regression import Regression

    if isinstance(model, Regression):
        return formula.exported(model, names, target.value)
    if target is Target.ONNX:
        return onnx.onnx_bytes(model, names)
    writers = {Target.C: c.c_source, Target.LATEX: symbolic.latex, Target.SYMPY: symbolic.python}
    return writers[target](model, names).encode()
