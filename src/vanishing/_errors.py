"""What the package raises and warns. Each message names the cause and the remedy."""

import sys
import warnings
from importlib import import_module
from traceback import walk_stack
from types import ModuleType


class InputError(ValueError):
    """The data, a file or a setting cannot be used as given."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class FitWarning(UserWarning):
    """A fit gave a result, but less than was asked for."""


def warn(message: str) -> None:
    """Issue a `FitWarning`, from the line that called into this package."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    is_ours = [frame.f_globals.get("__name__", "").startswith("vanishing.") for frame in frames]
    warnings.warn(message, FitWarning, stacklevel=len(is_ours) - is_ours[::-1].index(True) + 1)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. Install vanishing with its "
            f"'{extra}' extra: pip install '.[{extra}]' in a clone of the project."
        ) from error
