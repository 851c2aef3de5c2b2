"""Read files as the commands do, for the tests of reading."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vanishing._blocks import Reduction, Rows
from vanishing._cli.reader import Reader
from vanishing._io.tables import roles


class Read(NamedTuple):
    X: np.ndarray
    labels: list | None
    names: tuple | None
    record: dict


def read(path, *, labelled=False, columns=None, label=None, missing=None, **hints):
    """What a fit would be given of the file at `path`, gathered through `Rows.reduce`."""
    with Reader(None, missing, **hints) as reader:
        data = reader.read(Path(path), roles.examples if labelled else roles.points, columns, label)
        rows = data.rows if labelled else data.labelled()
        blocks = rows.reduce(lambda block: [block], list.__add__)
    X = np.concatenate([block.X for block in blocks])
    assert len(X) == data.n_rows
    labels = None
    if data.rows.has_labels:
        labels = np.concatenate([block.labels for block in blocks]).tolist()
    return Read(X, labels, data.names, data.record.to_json())


def write(folder, content, name="table"):
    """A file with no extension to go by."""
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def part_rows(parts, n_columns, dtype, names=None, has_labels=False, reduce=Reduction.of_parts):
    """Rows that are read part by part, as those of a large file are."""
    return Rows(partial(reduce, parts=parts), n_columns, np.dtype(dtype), names, has_labels)
