"""Save and load fitted estimators."""

import os
from typing import Any

import numpy as np

import vanishing
from vanishing._errors import InputError
from vanishing._estimators.base import Estimator
from vanishing._io.model_file import MODELS, SavedModel, Settings, damaged, read_model, write_model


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
    write_model(to_saved(estimator), path)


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


def to_saved(estimator: Estimator[Any]) -> SavedModel:
    """What a model file holds of a fitted estimator."""
    settings = _settings(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    return SavedModel(
        settings,
        estimator._fitted,
        estimator.n_features_in_,
        None if names is None else tuple(map(str, names)),
        getattr(estimator, "_reading", None),
    )


def not_ours(given: object, verb: str) -> InputError:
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
        raise not_ours(estimator, "save")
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
