"""Values as JSON beside a list of arrays, and back again, without running any code.

JSON's own scalars stand for themselves. Anything else is ``{"type": name, "value": contents}``.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import EnumType, StrEnum
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from vanishing._errors import InputError
from vanishing._typing import Array

T = TypeVar("T")

#: Booleans, integers, floats, text, bytes, dates and durations: what holds no Python object.
ARRAY_KINDS = "biufUSMm"
_NUMBER_KINDS = {bool: "b", int: "i", float: "if"}
_MERSENNE_WORDS = 624


class Codec:
    """Converts plain values and the `permitted` dataclasses and enums. Arrays go by number."""

    def __init__(self, permitted: Iterable[type], arrays: Iterable[Array] = ()) -> None:
        self.arrays = list(arrays)
        self._permitted = {kind.__name__: kind for kind in permitted}
        self._unread = dict(enumerate(self.arrays))

    def encode(self, value: Any) -> Any:
        """`value` as JSON. Its arrays are appended to `arrays`."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        name, contents = self._named_contents(value)
        return {"type": name, "value": contents}

    def _named_contents(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        name = kind.__name__
        if self._permitted.get(name) is kind:
            if isinstance(value, StrEnum):
                return name, value.value
            stored = (field.name for field in fields(kind) if field.init)
            return name, {field: self.encode(getattr(value, field)) for field in stored}
        match value:
            case np.ndarray() | np.generic() if value.dtype.kind in ARRAY_KINDS:
                self.arrays.append(np.asarray(value))
                return "array" if isinstance(value, np.ndarray) else "scalar", len(self.arrays) - 1
            case np.ndarray(ndim=1):
                return "objects", [self.encode(item) for item in value.tolist()]
            case float():
                return "float", str(value)
            case list() | tuple():
                name = "list" if isinstance(value, list) else "tuple"
                return name, [self.encode(item) for item in value]
            case Mapping():
                return "dict", [[self.encode(key), self.encode(value[key])] for key in value]
            case np.random.RandomState() if isinstance(state := value.get_state(), tuple):
                return "RandomState", self.encode(state)
        raise InputError(
            f"A model file cannot hold {value!r}, of type {name}. "
            "Use numbers, text, lists, dictionaries or NumPy arrays for settings and labels."
        )

    def decode(self, node: Any) -> Any:
        """The value that `encode` was given.

        What it cannot have written raises a ValueError, a TypeError or a LookupError.
        """
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"type": "array", "value": int(number)}:
                return self._unread.pop(number)  # Once only, or a small file could be a huge model.
            case {"type": "scalar", "value": int(number)}:
                return self._unread.pop(number).reshape(())[()]
            case {"type": "float", "value": str(text)}:
                return float(text)
            case {"type": "list" | "tuple" as name, "value": list(items)}:
                return (list if name == "list" else tuple)(map(self.decode, items))
            case {"type": "objects", "value": list(items)}:
                return np.fromiter(map(self.decode, items), dtype=object)
            case {"type": "dict", "value": list(pairs)}:
                return {self.decode(key): self.decode(value) for key, value in pairs}
            case {"type": "RandomState", "value": state}:
                return _random_state(self.decode(state))
            case {"type": str(name), "value": contents} if name in self._permitted:
                if not is_dataclass(kind := self._permitted[name]):
                    return kind(contents)
                return built(kind, {key: self.decode(each) for key, each in dict(contents).items()})
        raise ValueError("it holds a value of an unknown type")


_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def built(kind: type[T], values: Mapping[str, Any]) -> T:
    """The dataclass with these fields. A wrong type raises TypeError, and a wrong name KeyError."""
    for name, value in values.items():
        if not _is_instance(value, _hints(kind)[name]):
            raise TypeError(f"the field '{name}' of a {kind.__name__} has the wrong type")
    return kind(**values)


def types_within(*hints: Any) -> set[type]:
    """The dataclasses and enums that these types are, or that their fields can hold."""
    found: set[type] = set()
    for hint in hints:
        if isinstance(hint, type) and is_dataclass(hint):
            found |= {hint, *types_within(*_hints(hint).values())}
        elif isinstance(hint, EnumType):
            found.add(hint)
        else:
            found |= types_within(*get_args(hint))
    return found


def _is_instance(value: Any, hint: Any) -> bool:
    """`isinstance`, for the annotations that fields use."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, UnionType):
        return any(_is_instance(value, option) for option in arguments)
    if origin is tuple and isinstance(value, tuple):
        wanted = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(wanted) == len(value) and all(map(_is_instance, value, wanted))
    if origin is dict:
        return isinstance(value, dict) and all(_is_instance(key, arguments[0]) for key in value)
    if hint in _NUMBER_KINDS:
        # An integer beyond 64 bits is of kind "O".
        return np.isscalar(value) and np.asarray(value).dtype.kind in _NUMBER_KINDS[hint]
    # NumPy 2.5 made NDArray an alias object, with the class one level further in.
    kind = get_origin(getattr(origin, "__value__", None)) or origin or hint
    return isinstance(value, kind)


def _random_state(saved: Any) -> "np.random.RandomState":
    _, _, position, _, _ = saved
    if not 0 <= position <= _MERSENNE_WORDS:  # NumPy would read outside the key.
        raise ValueError("a random state is out of range")
    state = np.random.RandomState(0)
    state.set_state(saved)
    return state
