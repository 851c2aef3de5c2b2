"""Parquet files, read through pyarrow one batch at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import pandas as pd

from vanishing._errors import import_extra
from vanishing._io.tables.names import distinct_names
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import FRAME_CELLS, Batch, Declared, Origin, Piece, Table


def open_parquet(source: Source) -> Table:
    with source.decoding("Parquet"), _open(source) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    names = distinct_names(schema.names)
    kinds = ("index" if field.name in index else _declared(field.type) for field in schema)
    declared = {column: kind for column, kind in enumerate(kinds) if kind}
    starts, origin = [0, *accumulate(sizes)], Origin(source.name)
    filled = [group for group, size in enumerate(sizes) if size]
    runs = [[*run] for _, run in groupby(filled, lambda at: starts[at] * len(names) // FRAME_CELLS)]
    pieces = [Piece(origin, partial(_read, source, run, starts[run[0]] + 1)) for run in runs]
    layout = (*source.wrapping, "Parquet")
    return Table(source.name, len(names), pieces, layout, names, declared=declared)


def _read(source: Source, groups: list[int], first: int, _: object) -> Iterator[Batch]:
    """Consecutive row groups, which start at the row numbered `first`."""
    with source.decoding("Parquet"), _open(source) as file:
        n_rows = max(FRAME_CELLS // len(file.schema_arrow), 1)
        for batch in file.iter_batches(n_rows, groups, use_threads=False):
            frame = batch.to_pandas(
                ignore_metadata=True, integer_object_nulls=True, types_mapper=_unconverted
            )
            frame.columns = range(frame.shape[1])
            frame.index = pd.RangeIndex(first, first + len(frame))
            first += len(frame)
            yield Batch(frame)


def _declared(kind: Any) -> Declared | None:
    """What an Arrow type holds, or None for numbers."""
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    numbers = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    if any(is_number(kind) for is_number in numbers):
        return None
    if types.is_temporal(kind):
        return "dates"
    return "objects" if types.is_nested(kind) else "text"


def _unconverted(kind: Any) -> Any:
    """These are seldom used, and Python cannot hold all of them, such as nanoseconds of a day."""
    return pd.ArrowDtype(kind) if _declared(kind) in ("dates", "objects") else None


def _open(source: Source) -> Any:
    parquet = import_extra("pyarrow.parquet", "files")
    return parquet.ParquetFile(source.path, buffer_size=2**16, pre_buffer=False)
