"""The arguments, flags and output files that several commands share."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

import vanishing
from vanishing._cli.reader import Reader
from vanishing._errors import InputError, import_extra
from vanishing._io.tables.dataset import Dataset

_PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg")
OUTPUT = ("-o", "--output")
_ANY_TABLE = "A table in any common format, a folder of parts, or - for stdin."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_ANY_TABLE)]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
_BY_NAME = "The columns to use, by name or number: x,y or 2-5,8."
Columns = Annotated[str | None, typer.Option("--columns", metavar="LIST", help=_BY_NAME)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def flag(metavar: str, text: str, *spellings: str, default: Any = None, **limits: Any) -> Any:
    """An option that takes a value. With ``default=...`` it must be given."""
    return typer.Option(default, *spellings, metavar=metavar, help=text, **limits)


def switch(spelling: str, text: str, default: bool | None = False) -> Any:
    return typer.Option(default, spelling, help=text, show_default=False)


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
        with suppress(OSError):  # Reading will tell of an input that is absent.
            found = os.stat(0 if str(path) == "-" else path)
            if output.is_file() and os.path.samestat(output.stat(), found):
                raise InputError(f"{output} is also an input. Give the output another name.")


def file_or_stdout(output: Path | None, inputs: Iterable[Path]) -> Path | None:
    """`output` once it is known to be safe to write, or None if it stands for standard output."""
    output = None if str(output) == "-" else output
    protect_inputs(output, inputs)
    return output


def check_plot(plot: Path | None, inputs: Iterable[Path | None], output: Path | None) -> None:
    """Refuse, before any work is done, a ``--plot`` that could not be saved."""
    if plot is None:
        return
    protect_inputs(plot, inputs)
    if plot.suffix.lower() not in _PICTURE_FORMATS:
        raise InputError(f"--plot must end in one of {', '.join(_PICTURE_FORMATS)}, unlike {plot}.")
    if output is not None and output.resolve() == plot.resolve():
        raise InputError(f"--plot and --output are both {plot}. Give them different names.")
    import_extra("matplotlib", "plot")


def save_model(estimator: Any, data: Dataset, path: Path) -> None:
    """With the record of how its table was read."""
    estimator._reading = data.record.to_json()
    vanishing.save(estimator, path)


def _reading_flags(
    *,
    delimiter: str | None = flag("CHAR", "What separates cells: a character, tab or space."),
    decimal: str | None = flag("CHAR", "The decimal mark: . or ,"),
    header: bool | None = switch("--header/--no-header", "Whether the first row has names.", None),
    skip: int | None = flag("N", "How many lines stand above the table.", min=0),
    encoding: str | None = flag("NAME", "The text encoding, such as utf-8 or cp1251."),
    missing: list[str] | None = flag("TEXT", "One more mark of a gap: NaN or -999, say."),
    keep_label: list[str] | None = flag("TEXT", "A label that is no gap: NA, say."),
    sheet: str | None = flag("NAME", "The sheet, or the array of an npz or mat file."),
    index_base: int | None = flag("0|1", "A LIBSVM file's first index.", min=0, max=1),
    scheduler: str | None = flag("ADDRESS", "Run on the Dask cluster at this address."),
) -> None:
    """The arguments of a `Reader`, as flags."""


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the flags that say how to read a table, in place of its `reader` argument."""
    flags, own = signature(_reading_flags).parameters, signature(command).parameters

    def with_reader(**arguments: Any) -> None:
        with Reader(**{name: arguments.pop(name) for name in flags}) as reader:
            command(**arguments, reader=reader)

    parameters = [each for each in (*own.values(), *flags.values()) if each.name != "reader"]
    vars(with_reader)["__signature__"] = Signature(parameters)
    with_reader.__doc__ = command.__doc__
    return with_reader
