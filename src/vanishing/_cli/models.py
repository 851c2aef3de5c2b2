"""Open a saved model for a command, without scikit-learn."""

from pathlib import Path

from vanishing._io.model_file import SavedModel, damaged, read_model
from vanishing._io.tables.record import Record


def open_model(path: Path) -> tuple[SavedModel, Record]:
    """A model file's contents, and its record of the training table."""
    saved = read_model(path)
    n_classes = len(getattr(saved.model, "classes", ()))
    try:
        return saved, Record.from_json(saved.reading, saved.n_columns, n_classes)
    except ValueError as error:
        raise damaged(path, error) from error
