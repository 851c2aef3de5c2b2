"""Results on standard output; notes, warnings and progress bars on standard error."""

import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from vanishing._io.atomic import replacing, stop_if_interrupted
from vanishing._progress import listening
from vanishing._text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

#: Work that is over sooner than this gets no bar.
_PATIENCE_SECONDS = 0.5


def result(*lines: str) -> None:
    sys.stdout.write("".join(printable(line) + "\n" for line in lines))


def result_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def note(*lines: str) -> None:
    """Write to standard error, above any progress bars."""
    with suppress(OSError):  # With nowhere to complain to, the exit status must do.
        sys.stderr.write("".join(printable(line) + "\n" for line in lines))
        sys.stderr.flush()


def save_plot(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:], dpi=120)
    note(f"Saved the plot to {path}.")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the warnings and the progress of all work inside this context."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # As in a file written with -o.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings(), _Bars() as bars, listening(bars.task):
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _show_warning
        yield


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note("Warning: " + " ".join(str(message).split()))


class _Bars(ExitStack):
    """One bar for each open task that has tried the user's patience, if stderr is a terminal."""

    @cached_property
    def _display(self) -> "Progress":
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            *progress.Progress.get_default_columns()[1:],
            console=Console(file=sys.stderr),
            transient=True,
            redirect_stdout=False,
            get_time=monotonic,
        )
        self.callback(display.live.stop)  # An error may leave a task open.
        return display

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        if not sys.stderr.isatty():
            yield stop_if_interrupted
            return
        display = self._display
        bar = display.add_task(printable(description), total=total, visible=False)

        def advance() -> None:
            stop_if_interrupted()
            display.advance(bar)
            for task in display.tasks:
                if not task.visible and (task.elapsed or 0) >= _PATIENCE_SECONDS:
                    task.visible = True
                    display.start()

        try:
            yield advance
        finally:
            display.remove_task(bar)
            if not display.tasks:
                display.live.stop()


def outliers_line(rows: list[int], most: int = 20) -> str:
    """How many `rows` there are, and the first few."""
    listed = ", ".join(map(str, rows[:most])) + ", ..." * (len(rows) > most)
    count = f"Outliers: {len(rows):,} (row{'s' * (len(rows) > 1)} {listed})."
    return count if rows else "No outliers."
