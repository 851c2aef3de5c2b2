"""Arguments and flags that several commands share."""

import functools
import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from vanishing._errors import InputError, import_extra

_PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg")

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A table in any common format, a folder of parts, or - for stdin."
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns", metavar="LIST", help="The columns to use, by name or number: x,y or 2-5,8."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def protect_inputs(output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an `output` that is an input or cannot be written."""
    if output is None:
        return
    if str(output) == "-":
        raise InputError("This output cannot go to standard output. Give it a file name.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give the output a file name.")
    if not output.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
    for path in filter(None, inputs):
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{output} is inside the input {path}. Write it somewhere else.")
        if output.is_file() and _is_same_file(output, path):
            raise InputError(f"{output} is also an input. Give the output another name.")


def check_plot(plot: Path | None, inputs: Iterable[Path | None], output: Path | None) -> None:
    if plot is None:
        return
    protect_inputs(plot, inputs)
    if plot.suffix.lower() not in _PICTURE_FORMATS:
        raise InputError(f"--plot must end in one of {', '.join(_PICTURE_FORMATS)}, unlike {plot}.")
    if output is not None and output.resolve() == plot.resolve():
        raise InputError(f"--plot and --output are both {plot}. Give them different names.")
    import_extra("matplotlib", "plot")


def file_or_stdout(output: Path | None, inputs: Iterable[Path]) -> Path | None:
    """`output` once it is known to be safe to write, or None if it stands for standard output."""
    output = None if str(output) == "-" else output
    protect_inputs(output, inputs)
    return output


def _is_same_file(output: Path, path: Path) -> bool:
    try:
        return os.path.samestat(output.stat(), os.fstat(0) if str(path) == "-" else path.stat())
    except OSError:
        return False


def _flag(name: str, kind: Any, *spellings: str, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(*spellings, show_default=False, **settings)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_READING_FLAGS = (
    _flag(
        "delimiter", str, metavar="CHAR", help="What separates cells: a character, tab or space."
    ),
    _flag("decimal", str, metavar="CHAR", help="The decimal mark: . or ,"),
    _flag("header", bool, "--header/--no-header", help="Whether the first row names the columns."),
    _flag("skip", int, metavar="N", min=0, help="How many lines stand above the table."),
    _flag("encoding", str, metavar="NAME", help="The text encoding, such as utf-8 or cp1251."),
    _flag("missing", list[str], metavar="TEXT", help="One more mark of a gap: NaN or -999, say."),
    _flag("keep_label", list[str], metavar="TEXT", help="A label that is no gap: NA, say."),
    _flag("sheet", str, metavar="NAME", help="The sheet, or the array of an npz or mat file."),
    _flag("index_base", int, metavar="0|1", min=0, max=1, help="A LIBSVM file's first index."),
    _flag("scheduler", str, metavar="ADDRESS", help="Run on the Dask cluster at this address."),
)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the flags that say how to read a table, in place of its `reader` argument."""

    @functools.wraps(command)
    def with_reader(**arguments: Any) -> None:
        # The objects of a first import live until the end. Scanning them would add 0.2 s.
        if is_first := "pandas" not in sys.modules:
            gc.disable()
        from vanishing._cli.reader import Reader

        if is_first:
            gc.freeze()
            gc.enable()
        flags = {flag.name: arguments.pop(flag.name) for flag in _READING_FLAGS}
        with Reader(**flags) as reader:
            command(**arguments, reader=reader)

    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "reader"]
    parameters = [*own, *_READING_FLAGS]
    with_reader.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_reader.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_reader
