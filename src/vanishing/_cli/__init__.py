"""The command line: one module per command, and the only code that prints or exits.

Every command's module is imported at start-up, so each imports NumPy and the rest on first use.
"""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from vanishing import __version__
from vanishing._cli import console
from vanishing._errors import InputError, MissingExtraError
from vanishing._io.atomic import interrupted

_COMMANDS = ("discover", "train", "detect", "predict", "inspect", "export", "demo")
_INTERRUPTED, _PIPE_CLOSED = 130, 141
_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def _print_version(wanted: bool) -> None:
    if wanted:
        console.result(f"vanishing {__version__}")
        raise typer.Exit


def _vanishing(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Find the polynomial equations that points satisfy, and classify with them.

    Start with 'vanishing demo', or with 'vanishing discover FILE' on a table of your own.
    Results go to standard output; progress, warnings and errors go to standard error.
    """


def _app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_vanishing)
    for name in _COMMANDS:
        app.command()(getattr(import_module(f"{__name__}.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. Whatever goes wrong is told in one line."""
    try:
        with _interruptible(), console.reporting():
            status = _run(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        return _fail(
            " ".join(error.format_message().split()).rstrip(".") + "." + hint, error.exit_code
        )
    except (InputError, MissingExtraError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("Interrupted.", _INTERRUPTED)
    except MemoryError:
        return _fail("Out of memory. Use fewer columns, or a machine with more memory.")
    except OSError as error:
        _give_up_on_broken_stdout()
        if error.errno == errno.EPIPE:
            return _fail("The output pipe was closed before all was written.", _PIPE_CLOSED)
        subject = f"{error.filename}: " if error.filename else ""
        return _fail(f"{subject}{error.strerror or error}".rstrip(".") + ".")
    return status


def _run(arguments: list[str]) -> int:
    # The command's own `main` would end silently on Ctrl-C and on a closed pipe.
    command = typer.main.get_command(_app())
    try:
        with command.make_context("vanishing", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    return 0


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


def _give_up_on_broken_stdout() -> None:
    """Python flushes stdout again on exit, which would print the same failure as a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
