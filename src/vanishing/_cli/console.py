"""Results on standard output; notes, warnings and progress bars on standard error."""

import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any

from vanishing._io.atomic import stop_if_interrupted
from vanishing._progress import listening
from vanishing._text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

#: Work that is over sooner than this gets no bar.
_PATIENCE_SECONDS = 0.5


def result(*lines: str) -> None:
    """Write lines of text to standard output."""
    sys.stdout.write("".join(printable(line) + "\n" for line in lines))


def result_json(value: object) -> None:
    """Write one JSON document to standard output."""
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def note(line: str) -> None:
    """Write one line to standard error, above any progress bars."""
    with suppress(OSError):  # With nowhere to complain to, the exit status must do.
        sys.stderr.write(printable(line) + "\n")
        sys.stderr.flush()


@contextmanager
def reporting() -> Iterator[None]:
    """Show the warnings and the progress of all work inside this context."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # As in a file written with -o.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    bars = _Bars()
    with warnings.catch_warnings(), listening(bars.task):
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _show_warning
        try:
            yield
        finally:
            bars.hide()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note("Warning: " + " ".join(str(message).split()))


@dataclass(eq=False)
class _Task:
    description: str
    total: int | None
    started: float
    done: int = 0
    bar: "TaskID | None" = None


class _Bars:
    """One bar for each open task that has tried the user's patience, if stderr is a terminal."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._display: Progress | None = None
        self._on_terminal = sys.stderr.isatty()

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        task = _Task(printable(description), total, monotonic())

        def advance() -> None:
            stop_if_interrupted()
            task.done += 1
            if self._on_terminal:
                self._show()

        self._tasks.append(task)
        try:
            yield advance
        finally:
            self._tasks.remove(task)
            if self._display is not None and task.bar is not None:
                self._display.remove_task(task.bar)
            if not self._tasks:
                self.hide()

    def hide(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None

    def _show(self) -> None:
        for task in self._tasks:
            if monotonic() - task.started < _PATIENCE_SECONDS:
                continue
            self._display = self._display or _new_display()
            if task.bar is None:
                task.bar = self._display.add_task(task.description, total=task.total)
            self._display.update(task.bar, completed=task.done)


def _new_display() -> "Progress":
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display


def outliers_line(rows: list[int], most: int = 20) -> str:
    """How many `rows` there are, and the first few."""
    listed = ", ".join(map(str, rows[:most])) + ", ..." * (len(rows) > most)
    count = f"Outliers: {len(rows):,} (row{'s' * (len(rows) > 1)} {listed})."
    return count if rows else "No outliers."
