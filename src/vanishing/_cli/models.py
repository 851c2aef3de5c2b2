"""Open a saved model for a command, without scikit-learn."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vanishing._io.model_file import SavedModel, damaged, read_model
from vanishing._io.tables.record import Record
from vanishing._model.classifier import Classifier
from vanishing._model.kinds import Model


def open_model(path: Path) -> tuple[SavedModel, Record]:
    """A model file's contents, and its record of the training table."""
    saved = read_model(path)
    n_classes = len(getattr(saved.model, "classes", ()))
    try:
        return saved, Record.from_json(saved.reading, saved.n_columns, n_classes)
    except ValueError as error:
        raise damaged(path, error) from error


def spelled(model: Model, record: Record) -> Model:
    """`model` with its classes as they were typed, where that differs: 007 or +1, say."""
    if not isinstance(model, Classifier) or record.spellings in (None, (*map(str, model.classes),)):
        return model
    return replace(model, classes=np.array(record.spellings))
