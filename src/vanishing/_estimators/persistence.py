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
    estimator : VCA, AVI, OAVI, VCAFeatures, VCAClassifier, VCAOutlierDetector or LawRegressor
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
        return from_saved(saved)
    except TypeError as error:  # A parameter that the estimator does not have.
        raise damaged(path, error) from error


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


def from_saved(saved: SavedModel) -> Any:
    """The fitted estimator that a model file describes."""
    estimator = _unfitted(saved.settings)
    estimator._model = saved.model
    estimator.n_features_in_ = saved.n_columns
    if saved.column_names is not None:
        estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
    if saved.reading is not None:
        estimator._reading = saved.reading
    return estimator


def _settings(estimator: Estimator[Any]) -> Settings:
    kind = type(estimator).__name__
    if isinstance(estimator, str | os.PathLike):
        raise InputError("save takes the estimator first, and then the path. Swap the two.")
    if kind not in MODELS or type(estimator) is not getattr(vanishing, kind):
        raise InputError(
            f"save takes a fitted estimator ({', '.join(MODELS)}), but was given a {kind}. "
            "From a pipeline or a search, save the step or best_estimator_."
        )
    parameters = {
        name: _settings(value) if isinstance(value, Estimator) else value
        for name, value in estimator.get_params(deep=False).items()
    }
    return Settings(kind, parameters)


def _unfitted(settings: Settings) -> Any:
    parameters = {
        name: _unfitted(value) if isinstance(value, Settings) else value
        for name, value in settings.parameters.items()
    }
    return getattr(vanishing, settings.kind)(**parameters)
