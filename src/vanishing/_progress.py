"""Progress of long work. The library only reports; whoever listens decides what to show."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

T = TypeVar("T")

#: Given a task's description and its number of steps, opens a function to call after each step.
Listener: TypeAlias = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of all work inside this context to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, reporting each one that is finished."""
    listener = _listener.get()
    if listener is None:
        yield from steps
        return
    with listener(description, total) as advance:
        for step in steps:
            yield step
            advance()
