"""Open a saved model for a command, without scikit-learn."""

from pathlib import Path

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
    return model.spelled_as(record.spellings) if isinstance(model, Classifier) else model
