"""Checks of the settings that users give to functions and estimators."""

from numbers import Integral, Real

import numpy as np

from vanishing._errors import InputError


def is_count(value: object) -> bool:
    """Whether `value` is a positive integer."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def is_size(value: object) -> bool:
    """Whether `value` is a finite number, zero or more."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < np.inf


def is_word(value: object, *words: str) -> bool:
    """Whether `value` is one of `words`. Unlike ``in``, this is safe on arrays."""
    return isinstance(value, str) and value in words


def check_setting(name: str, value: object, valid: bool, wanted: str) -> None:
    """Refuse a setting that is not `valid`, saying what is `wanted`."""
    if not valid:
        raise InputError(f"{name} must be {wanted}, not {value!r}.")


def check_count(name: str, value: object, *others: str | None) -> None:
    """Refuse a setting that is neither a positive integer nor one of the `others`."""
    is_other = isinstance(value, str | None) and value in others
    wanted = " or ".join([*map(repr, others), "1, 2, ..."])
    check_setting(name, value, is_other or is_count(value), wanted)
