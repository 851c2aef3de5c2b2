"""Parquet files, read through pyarrow one batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import pandas as pd

from vanishing._errors import import_extra
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import (
    FRAME_CELLS,
    Cells,
    Declared,
    Origin,
    Piece,
    Table,
    decoding,
    distinct_names,
)


@dataclass(frozen=True)
class ParquetPiece(Piece):
    """Consecutive row groups."""

    path: Path
    groups: list[int]
    start: int

    def read(self, verbatim: int | None = None) -> Iterator[Cells]:
        first = self.start + 1
        with decoding(self.origin.name, "Parquet"), _open(self.path) as file:
            n_rows = max(FRAME_CELLS // len(file.schema_arrow), 1)
            for batch in file.iter_batches(n_rows, self.groups, use_threads=False):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                frame.columns = range(frame.shape[1])
                frame.index = pd.RangeIndex(first, first + len(frame))
                first += len(frame)
                yield Cells(frame)


def open_parquet(source: Source) -> Table:
    with decoding(source.name, "Parquet"), _open(source.path) as file:
        names = distinct_names(file.schema_arrow.names)
        declared = _declared(file.schema_arrow)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts, origin = [0, *accumulate(sizes)], Origin(source.name)
    filled = [group for group, size in enumerate(sizes) if size]
    runs = [[*run] for _, run in groupby(filled, lambda at: starts[at] * len(names) // FRAME_CELLS)]
    pieces = [ParquetPiece(origin, source.path, run, starts[run[0]]) for run in runs]
    layout = (*source.wrapping, "Parquet")
    return Table(source.name, len(names), pieces, layout, names, declared=declared)


def _declared(schema: Any) -> dict[int, Declared]:
    from pyarrow import types

    numbers = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    index, declared = (schema.pandas_metadata or {}).get("index_columns", ()), {}
    for column, field in enumerate(schema):
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        if field.name in index:
            declared[column] = Declared.INDEX
        elif not any(is_number(kind) for is_number in numbers):
            declared[column] = Declared.DATES if types.is_temporal(kind) else Declared.TEXT
    return declared


def _open(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "files")
    return parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
