"""The complete rows of a table, for a fit: in memory if they are few, else read in each pass."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from vanishing._blocks import ArrayRows, Block, Part, PartRows, Rows
from vanishing._categories import commonest, totals_by_name
from vanishing._errors import InputError
from vanishing._io.tables.chunks import Census, Chunk, Selection, read_ahead
from vanishing._io.tables.labels import Classes, require_few_classes
from vanishing._io.tables.table import NoRowsError, Piece, Table, counted
from vanishing._limits import MAX_CLASSES
from vanishing._model.encoding import Categories
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices

if TYPE_CHECKING:
    from vanishing._distributed.cluster import Cluster

#: A table whose numbers take more bytes than this is streamed.
MEMORY_BYTES = 400 * 2**20


@dataclass(frozen=True)
class Dataset:
    """A table's chosen columns, checked from its first row to its last."""

    table: Table
    selection: Selection
    census: Census
    #: The labels or groups, if a column of them was chosen.
    classes: Classes | None
    #: The complete rows with the indices of their classes, and whether each row is among them.
    #: None if they are too many to keep, or a cluster is to read them.
    kept: tuple[Block, Array] | None

    @classmethod
    def survey(
        cls, table: Table, selection: Selection, cluster: "Cluster | None", *, many_labels: bool
    ) -> "Dataset":
        """Read the whole table once. Unless `many_labels`, stop as soon as there are too many."""
        census, kept, n_bytes = Census(), list[Chunk](), 0
        for found, chunk in _first_pass(table, selection, cluster):
            census.add(found)
            n_labels = len(census.labels)
            if selection.label is not None and not many_labels and n_labels > 2 * MAX_CLASSES:
                subject = label_subject(table, selection.label)
                require_few_classes(subject, n_labels, census.n_complete, has_fractions=False)
            if chunk is not None:
                n_bytes += chunk.X.nbytes + 8 * len(chunk.X) * (chunk.codes is not None)
                kept.append(chunk._replace(census=Census()))
            if n_bytes > MEMORY_BYTES:
                kept.clear()
        if not census.n_complete + census.n_incomplete:
            raise NoRowsError(table.name)
        if not census.n_complete:
            offers_gaps = selection.offers_flags and selection.enough is None
            raise InputError(
                f"{table.name} has a gap in every row ({counted(census.n_incomplete, 'row')}). "
                f"Choose --columns that are filled in{', or give --keep-gaps' * offers_gaps}."
            )
        classes = None
        if selection.label is not None:
            classes = Classes.of(census.labels, table.is_spelled_exactly(selection.label))
        return cls(table, selection, census, classes, _joined(kept, classes) if kept else None)

    def rows(
        self, names: tuple[str, ...] | None, values: Array | None, on: "Cluster | None"
    ) -> Rows:
        """The complete rows. A row of class ``k`` is labelled ``values[k]``."""
        if self.kept is not None:
            block, _ = self.kept
            held = ArrayRows(block.X, None if values is None else values[block.labels], names)
            held.dtype = self.census.stored
            return held
        classes = None if values is None else self.classes
        parts: list[Part] = [
            partial(_blocks, piece, self.selection, classes, values) for piece in self.table.pieces
        ]
        n_columns, dtype = len(self.selection.features), self.census.stored
        rows = PartRows(parts, n_columns, dtype, names, has_labels=classes is not None)
        return rows if on is None else on.rows(rows)

    def numbered(self) -> Iterator[tuple[Indices, Floats]]:
        """The complete rows in order, block by block, with their numbers among all rows, from 1."""
        if self.kept is not None:
            block, complete = self.kept
            yield 1 + np.flatnonzero(complete), np.asarray(block.X, np.float64)
            return
        first = 1
        for chunk in chunks_of(self.table, self.selection):
            yield first + np.flatnonzero(chunk.complete), _block(chunk, None).X.astype(np.float64)
            first += len(chunk.X)


def categories_in(
    table: Table, selection: Selection, columns: Collection[int], group: int | None
) -> Categories:
    """For each feature among `columns` the names of its categories, and those of every `group`."""
    counts = {column: Counter[str]() for column in (*columns, group) if column is not None}
    pieces = table.pieces if counts else ()
    streams = read_ahead(piece.read(tuple(counts)) for piece in pieces)
    for piece, stream in zip(pieces, track(streams, "Reading", len(pieces)), strict=True):
        for cells in stream:
            for column, found in counts.items():
                rows, texts = selection.words(cells.frame[column], column, piece.origin)
                found.update(map(texts.__getitem__, rows[rows >= 0].tolist()))
    names = {column: commonest(found.items()) for column, found in counts.items()}
    if group is not None:
        names[group] = tuple(sorted(totals_by_name(counts[group].items())))
    return tuple(map(names.get, selection.features))


def label_subject(table: Table, label: int) -> str:
    return f"{table.name}: the label, {table.mention(label)},"


def chunks_of(table: Table, selection: Selection, task: str = "Reading") -> Iterator[Chunk]:
    """Every row of `table` in order, parsed while the caller works on the rows before."""
    for chunks in track(read_ahead(map(selection.chunks, table.pieces)), task, len(table.pieces)):
        yield from chunks


def _first_pass(
    table: Table, selection: Selection, cluster: "Cluster | None"
) -> Iterator[tuple[Census, Chunk | None]]:
    if cluster is None:
        return ((chunk.census, chunk) for chunk in chunks_of(table, selection))
    counts = cluster.map(partial(_census_of, selection), table.pieces)
    return ((census, None) for census in track(counts, "Reading", len(table.pieces)))


def _census_of(selection: Selection, piece: Piece) -> Census:
    census = Census()
    for chunk in selection.chunks(piece):
        census.add(chunk.census)
    return census


def _joined(chunks: list[Chunk], classes: Classes | None) -> tuple[Block, Array]:
    blocks = [_block(chunk, classes) for chunk in chunks]
    complete = np.concatenate([chunk.complete for chunk in chunks])
    dtype = np.result_type(*{block.X.dtype for block in blocks})
    shape = (complete.sum(), chunks[0].X.shape[1])
    # By columns, as pandas parses them. NumPy is also slow along short rows.
    X = np.concatenate([block.X for block in blocks], out=np.empty(shape, dtype, order="F"))
    labels = None if classes is None else np.concatenate([block.labels for block in blocks])
    return Block(X, labels), complete


def _block(chunk: Chunk, classes: Classes | None, values: Array | None = None) -> Block:
    """The complete rows, each labelled by the index of its class or by that entry of `values`."""
    X = chunk.X if chunk.complete.all() else chunk.X[chunk.complete]
    if classes is None or chunk.codes is None:
        return Block(X, None)
    # A spelling that only incomplete rows carry has no class, and is never looked up.
    labels = np.array([classes.code_of.get(spelling, 0) for spelling in chunk.spellings], np.intp)
    return Block(X, (labels if values is None else values[labels])[chunk.codes[chunk.complete]])


def _blocks(
    piece: Piece, selection: Selection, classes: Classes | None, values: Array | None
) -> Iterator[Block]:
    return (_block(chunk, classes, values) for chunk in selection.chunks(piece))
