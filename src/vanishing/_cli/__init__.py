"""The command line: one module per command, and the only code that prints or exits."""

import errno
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import typer

from vanishing import __version__
from vanishing._cli import console
from vanishing._errors import InputError, MissingExtraError
from vanishing._io.atomic import interrupted

#: Only the module of the command that is run is imported, so ``vanishing --help`` needs no NumPy.
_COMMANDS = {
    "discover": "Find the laws that the rows satisfy, or one column's formula.",
    "train": "Train a classifier or a regressor, and save it.",
    "detect": "Learn what ordinary rows look like, and save a detector of others.",
    "predict": "Apply a saved model to each row of a table.",
    "inspect": "Show a saved model's columns, classes or equations, and cost.",
    "export": "Write a model as C, ONNX, LaTeX or SymPy.",
    "demo": "Find an equation, and read digits beside an SVM. Needs no files.",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141
_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def _print_version(wanted: bool) -> None:
    if wanted:
        console.result(f"vanishing {__version__}")
        raise typer.Exit


def _vanishing(
    version: bool = typer.Option(
        False, "--version", help="Show the version.", callback=_print_version, is_eager=True
    ),
) -> None:
    """Find the polynomial equations that points satisfy, and classify with them.

    Start with 'vanishing demo', or with 'vanishing discover FILE' on a table of your own.
    Results go to standard output; progress, warnings and errors go to standard error.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Whatever goes wrong is told in one line."""
    try:
        with _interruptible(), console.reporting():
            status = _run(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        message = " ".join(error.format_message().split()).rstrip(".")
        return _fail(f"{message}.{hint}", error.exit_code)
    except (InputError, MissingExtraError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("Interrupted.", _INTERRUPTED)
    except MemoryError:
        return _fail("Out of memory. Use fewer columns, or a machine with more memory.")
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:  # Python would flush it again on exit, and print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return _fail("The output pipe was closed before all was written.", _PIPE_CLOSED)
        subject = f"{error.filename}: " if error.filename else ""
        return _fail(f"{subject}{error.strerror or error}".rstrip(".") + ".")
    return status


def _run(arguments: list[str]) -> int:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback()(_vanishing)
    for name, summary in _COMMANDS.items():
        app.command(name, short_help=summary)(_load(name) if name in arguments else lambda: None)
    # The command's own `main` would end silently on Ctrl-C and on a closed pipe.
    command = typer.main.get_command(app)
    try:
        with command.make_context("vanishing", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    return 0


def _load(name: str) -> Callable[..., None]:
    # The objects of a first import live until the end. Scanning them would add 0.2 s.
    if is_first := "pandas" not in sys.modules:
        gc.disable()
    module = import_module(f"{__name__}.{name}")
    if is_first:
        gc.freeze()
        gc.enable()
    return getattr(module, name)


@contextmanager
def _interruptible() -> Iterator[None]:
    """End in KeyboardInterrupt after Ctrl-C, `kill` or a hang-up, so that drafts are removed."""

    def stop(*_: object) -> None:
        interrupted.set()
        sys.unraisablehook = lambda _: None  # It would print each interrupt that is dropped.
        if not isinstance(sys.exception(), KeyboardInterrupt):  # Or it would cut the clean-up.
            raise KeyboardInterrupt

    # A signal that is ignored, as under nohup, stays so.
    heeded = [each for each in _STOPS if signal.getsignal(each) is not signal.SIG_IGN]
    is_main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, stop) for each in heeded if is_main}
    hook = sys.unraisablehook
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        # A library may have dropped the interrupt, or turned it into an error of its own.
        if interrupted.is_set():
            interrupted.clear()
            sys.unraisablehook = hook
            raise KeyboardInterrupt


def _fail(message: str, status: int = 1) -> int:
    console.note(f"Error: {message}")
    return status
