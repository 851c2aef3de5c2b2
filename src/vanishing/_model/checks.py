"""Checks that a model's parts fit together. A model read from a file must pass them too."""

from typing import Any

import numpy as np

from vanishing._errors import InputError


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InputError(f"The model is inconsistent: {problem}.")


def check_floats(name: str, array: Any, shape: tuple[int | None, ...]) -> None:
    """None in the `shape` stands for any length."""
    is_real = isinstance(array, np.ndarray) and array.dtype in (np.float32, np.float64)
    fits = is_real and array.ndim == len(shape) and np.isfinite(array).all()
    fits = fits and all(due in (None, found) for due, found in zip(shape, array.shape, strict=True))
    require(fits, f"'{name}' is not a finite array of shape {shape}")


def check_fields(model: object, shape: tuple[int | None, ...], *names: str) -> None:
    """`check_floats` for each of those fields that is not None."""
    for name in names:
        if (array := getattr(model, name)) is not None:
            check_floats(name, array, shape)


def check_indices(name: str, array: Any, length: int | None = None, below: float = np.inf) -> None:
    fits = isinstance(array, np.ndarray) and array.dtype.kind == "i" and array.ndim == 1
    fits = fits and length in (None, len(array)) and ((array >= 0) & (array < below)).all()
    require(fits, f"'{name}' is not a vector of valid indices")
