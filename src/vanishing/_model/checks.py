"""Checks that a model's parts fit together. A model read from a file must pass them too."""

import numpy as np

from vanishing._errors import InputError


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InputError(f"The model is inconsistent: {problem}.")


def check_floats(name: str, array: object, shape: tuple[int | None, ...]) -> None:
    """Require a finite float32 or float64 array of this shape. None stands for any length."""
    require(
        isinstance(array, np.ndarray)
        and array.dtype in (np.float32, np.float64)
        and array.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
        and np.isfinite(array).all(),
        f"'{name}' is not a finite array of shape {shape}",
    )


def check_indices(
    name: str, array: object, *, length: int | None = None, below: int | None = None
) -> None:
    """Require a vector of non-negative integers."""
    require(
        isinstance(array, np.ndarray)
        and array.dtype.kind == "i"
        and array.ndim == 1
        and length in (None, len(array))
        and (array >= 0).all()
        and (below is None or (array < below).all()),
        f"'{name}' is not a vector of valid indices",
    )
