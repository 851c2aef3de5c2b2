"""Read the tables that a command is given, and say what was decided about them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vanishing._blocks import ArrayRows
from vanishing._cli import console
from vanishing._typing import Floats, Indices


@dataclass(frozen=True)
class Dataset:
    """The complete rows of a table's chosen columns."""

    rows: ArrayRows
    n_rows: int
    names: tuple[str, ...] | None
    record: dict[str, Any]

    def numbered(self) -> Iterator[tuple[Indices, Floats]]:
        """The rows in order, block by block, each with its number in the table, from 1."""
        yield np.arange(self.n_rows) + 1, self.rows.X


class Reader(ExitStack):
    """Opens tables, and keeps them open until it is closed."""

    def __init__(self, **flags: Any) -> None:
        super().__init__()

    def points(self, file: Path, columns: str | None = None, group: str | None = None) -> Dataset:
        """The numeric columns of `file`, with each row's `group`, if any, as its label."""
        frame = pd.read_csv(file)
        groups = None if group is None else frame.pop(group).to_numpy()
        frame = frame[columns.split(",")] if columns else frame.select_dtypes("number")
        console.note(f"{file}: {len(frame)} rows, {frame.shape[1]} columns.")
        return Dataset(ArrayRows(frame.to_numpy(float), groups), len(frame), tuple(frame), {})
