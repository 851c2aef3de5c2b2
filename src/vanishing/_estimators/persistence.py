"""Save, load and export fitted estimators."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

import vanishing
from vanishing._errors import InputError
from vanishing._estimators.base import Estimator
from vanishing._export.targets import exported
from vanishing._io.atomic import replacing
from vanishing._io.model_file import MODELS, SavedModel, Settings, damaged, read_model, write_model
from vanishing._io.tables.record import Record

_NOT_C = {".onnx": "onnx", ".tex": "latex", ".py": "sympy"}


def save(estimator: Estimator[Any], path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that `load` and the command line can read.

    Parameters
    ----------
    estimator : a fitted estimator of this package
    path : str or path-like
        Used as given: no extension is added. An existing file is replaced only once the new one
        is whole.

    Examples
    --------
    >>> import tempfile
    >>> from vanishing import VCA, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(VCA(tol=0).fit([[0.1], [0.7]]), f"{folder}/points.npz")
    ...     load(f"{folder}/points.npz").degrees_
    array([2])
    """
    settings, names = _settings(estimator), getattr(estimator, "feature_names_in_", None)
    model, names = estimator._fitted, None if names is None else tuple(map(str, names))
    saved = SavedModel(settings, model, estimator.n_features_in_, names, estimator._reading)
    write_model(saved, path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fitted estimator from a file. Unlike unpickling, this runs none of its contents.

    Parameters
    ----------
    path : str or path-like
        A file written by `save` or by the command line.

    Returns
    -------
    estimator
        Of the class that was saved, and giving the same results. See `save` for an example.

    Raises
    ------
    ValueError
        If the file is not a model file, is damaged or altered, or has a newer format.
    """
    saved = read_model(path)
    try:
        estimator = _unfitted(saved.settings)
    except TypeError as error:  # A parameter that the estimator does not have.
        raise damaged(path, error) from error
    estimator._model, estimator._reading = saved.model, saved.reading
    estimator.n_features_in_ = saved.n_columns
    if saved.column_names is not None:
        estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
    return estimator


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
        raise _not_ours(model, "export")
    if to == "c" and (meant := _NOT_C.get(Path(path).suffix.lower())):
        raise InputError(f"{os.fspath(path)} would get C, which is the default. Give to={meant!r}.")
    fitted = model._fitted
    record = Record.from_json(model._reading, model.n_features_in_, fitted)
    contents = exported(record.spelled(fitted), model._names, to, name, path)
    with replacing(path) as file:
        file.write(contents)


def _not_ours(given: object, verb: str) -> InputError:
    """The refusal to save or export `given`. Of a wrapper, it tells what the inner model lacks."""
    if isinstance(given, str | os.PathLike):
        return InputError(
            f"{verb} takes the estimator first, and then the path. Swap the two, or give it what "
            "vanishing.load returns."
        )
    lost = ""
    if hasattr(given, "best_estimator_"):
        advice = "Give it best_estimator_."
    elif steps := getattr(given, "steps", None):
        advice = "Give it the step that is one."
        lost = "the other steps, which must then be applied by hand: " + ", ".join(
            name for name, step in steps if not isinstance(step, Estimator)
        )
    else:
        advice = "Give it the inner estimator, if there is one."
        lost = "whatever the wrapper does to its rows or results"
        if hasattr(given, "threshold") or hasattr(given, "best_threshold_"):
            lost = "the threshold: it predicts the most probable class"
    return InputError(
        f"{verb} takes a fitted estimator of this package, but was given a {type(given).__name__}. "
        + advice
        + (lost and f" On its own, that loses {lost}.")
    )


def _settings(estimator: Estimator[Any]) -> Settings:
    kind = type(estimator).__name__
    if kind not in MODELS or type(estimator) is not getattr(vanishing, kind):
        raise _not_ours(estimator, "save")
    parameters = {
        name: _settings(value) if isinstance(value, Estimator) else value
        for name, value in estimator._saved_params().items()
    }
    return Settings(kind, parameters)


def _unfitted(settings: Settings) -> Any:
    parameters = {
        name: _unfitted(value) if isinstance(value, Settings) else value
        for name, value in settings.parameters.items()
    }
    return getattr(vanishing, settings.kind)(**parameters)
