"""``vanishing export``: a saved model as C, ONNX, LaTeX or SymPy."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vanishing._cli import console
from vanishing._cli.options import ModelFile, protect_inputs

if TYPE_CHECKING:
    from vanishing._model.kinds import Model


class Target(StrEnum):
    C = "c"
    ONNX = "onnx"
    LATEX = "latex"
    SYMPY = "sympy"


def export(
    model: ModelFile,
    to: Annotated[Target, typer.Option("--to", case_sensitive=False, help="What to write.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Where to put it.")],
) -> None:
    """Write a model as C, ONNX, LaTeX or SymPy.

    c is one C99 file and onnx one graph; both compute what the model does in Python. latex and
    sympy hold its equations.

    Example: vanishing export flowers.model --to c -o flowers.c
    """
    from vanishing._equations.text import column_names
    from vanishing._io.atomic import replacing
    from vanishing._io.model_file import read_model

    protect_inputs(output, [model])
    saved = read_model(model)
    contents = _written(saved.model, column_names(saved.column_names, saved.n_columns), to)
    with replacing(output) as file:
        file.write(contents)
    console.note(f"Wrote {output} ({len(contents):,} bytes).")


def _written(model: "Model", names: list[str], target: Target) -> bytes:
    from vanishing._export import c, onnx, symbolic

    if target is Target.ONNX:
        return onnx.onnx_bytes(model, names)
    writers = {Target.C: c.c_source, Target.LATEX: symbolic.latex, Target.SYMPY: symbolic.python}
    return writers[target](model, names).encode()
