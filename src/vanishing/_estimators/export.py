"""Export a fitted estimator, as the command does a saved one."""

import os
from pathlib import Path
from typing import Any, Literal

from vanishing._errors import InputError
from vanishing._estimators.base import Estimator
from vanishing._estimators.persistence import not_ours
from vanishing._export.targets import exported
from vanishing._io.atomic import replacing
from vanishing._io.tables.record import Record

_NOT_C = {".onnx": "onnx", ".tex": "latex", ".py": "sympy"}


def export(
    model: Estimator[Any],
    path: str | os.PathLike[str],
    to: Literal["c", "onnx", "latex", "sympy"] = "c",
    name: str = "vanishing",
) -> None:
    """Write a fitted estimator in a form that needs no Python.

    Parameters
    ----------
    model : a fitted estimator of this package
    path : str or path-like
        An existing file is replaced only once the new one is whole. For C, a path that ends in
        ``.h`` gets a header, which holds the whole model.
    to : {"c", "onnx", "latex", "sympy"}, default="c"
    name : str, default="vanishing"
        The start of every name in C: "soil" gives ``soil_predict`` and ``SOIL_N_COLUMNS``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from vanishing import VCA, export
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(VCA(tol=0).fit([[0.1], [0.7]]), f"{folder}/pair.h", name="pair")
    ...     "pair_transform" in pathlib.Path(folder, "pair.h").read_text()
    True
    """
    if not isinstance(model, Estimator):
        raise not_ours(model, "export")
    if to == "c" and (meant := _NOT_C.get(Path(path).suffix.lower())):
        raise InputError(f"{os.fspath(path)} would get C, which is the default. Give to={meant!r}.")
    fitted = model._fitted
    record = Record.from_json(getattr(model, "_reading", None), model.n_features_in_, fitted)
    contents = exported(record.spelled(fitted), model._names, to, name, path)
    with replacing(path) as file:
        file.write(contents)
