"""A table's complete rows and their classes: in memory if they are few, else read in each pass."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial

import numpy as np

from vanishing._blocks import ArrayRows, Block, Part, Reduction, Rows
from vanishing._categories import exact_number
from vanishing._distributed.cluster import Cluster
from vanishing._errors import InputError
from vanishing._io.tables.chunks import Census, Chunk, Selection, read_pieces
from vanishing._io.tables.names import folded
from vanishing._io.tables.record import Record
from vanishing._io.tables.table import NoRowsError, Piece, Table, counted, listed, quoted
from vanishing._limits import MAX_CLASSES
from vanishing._typing import Array, Floats, Indices

#: A table whose numbers take more bytes than this is streamed, unless it has targets or groups.
MEMORY_BYTES = 400 * 2**20


@dataclass(frozen=True)
class Classes:
    """The sorted classes of a table. They are integers if every label is a whole number."""

    values: Array
    #: How each was most often typed, such as +1 for 1.
    spellings: tuple[str, ...]
    counts: tuple[int, ...]
    #: The class of every spelling that occurs.
    code_of: dict[str, int]

    @classmethod
    def of(cls, counts: Mapping[str, int], exactly: bool) -> "Classes":
        """Group the spellings in `counts`. If all are numbers, 1, 1.0 and +1 are one class.

        If they are to be taken `exactly`, each spelling is a class of its own.
        """
        keys = {spelling: _label_key(spelling) for spelling in counts}
        would_merge = len(set(keys.values())) < len(keys)
        if (exactly and would_merge) or not all(isinstance(key, Decimal) for key in keys.values()):
            keys = {spelling: spelling for spelling in counts}
        groups = defaultdict[Decimal | str, Counter[str]](Counter)
        for spelling in sorted(counts):
            groups[keys[spelling]][spelling] = counts[spelling]
        are_whole = all(map(_is_whole, groups))
        commonest = {key: group.most_common(1)[0][0] for key, group in groups.items()}
        order = sorted(groups) if are_whole else sorted(groups, key=commonest.__getitem__)
        return cls(
            np.array([int(key) if are_whole else commonest[key] for key in order]),
            tuple(commonest[key] for key in order),
            tuple(groups[key].total() for key in order),
            {spelling: code for code, key in enumerate(order) for spelling in groups[key]},
        )

    def require_learnable(self, subject: str) -> None:
        """Refuse one class, and values too many to be classes. `subject` names the column."""
        if len(self.values) < 2:
            raise InputError(
                f"{subject} has one class, {quoted(self.spellings[0])}, and a classifier needs "
                "two. Choose another --label, or add rows of another class."
            )
        keys = map(_label_key, self.spellings)
        has_fractions = any(isinstance(key, Decimal) and not _is_whole(key) for key in keys)
        _require_few_classes(subject, len(self.values), sum(self.counts), has_fractions)

    def indices_among(self, spellings: Sequence[str]) -> Array:
        """For each class, its place among `spellings`, or -1 if it is not there."""
        places = {_label_key(spelling): place for place, spelling in enumerate(spellings)}
        places |= {spelling: place for place, spelling in enumerate(spellings)}
        return np.array(
            [places.get(own, places.get(_label_key(own), -1)) for own in self.spellings]
        )

    def remarks(self) -> list[str]:
        """Spellings that were taken as one class, and rare classes that look like slips."""
        merged = [
            f"{quoted(spelling)} as {quoted(self.spellings[code])}"
            for spelling, code in self.code_of.items()
            if spelling != self.spellings[code]
        ]
        remarks = [f"Labels equal in value are one class: {listed(merged, 3)}."] if merged else []
        commonest: dict[str, tuple[int, str]] = {}
        for count, spelling in sorted(zip(self.counts, self.spellings, strict=True), reverse=True):
            most, usual = commonest.setdefault(folded(spelling).rstrip(".,;"), (count, spelling))
            if 5 * count < most:
                remarks.append(
                    f"Warning: {quoted(spelling)} ({count} of the rows) is a class apart from "
                    f"{quoted(usual)} ({most}). If they are one class, spell them alike."
                )
        return remarks


class Dataset:
    """A table's chosen columns, checked from its first row to its last."""

    #: The labels, if a column of them was chosen.
    classes: Classes | None = None
    #: For a regressor, of shape (n_rows, n_targets).
    targets: Floats | None = None
    #: For `train --group`, each row's group as a number from 0.
    groups: Indices | None = None
    #: The complete rows with the indices of their classes, unless they are streamed.
    _kept: Block | None = None

    def __init__(self, table: Table, selection: Selection, cluster: Cluster | None) -> None:
        self.table, self.selection, self._cluster = table, selection, cluster
        self.census, chunks = _survey(table, selection, cluster)
        self.n_rows = self.census.n_complete
        #: The names of the features and of the targets, or None where the table has none.
        self.names = table.names and table.names_of(selection.features)
        self.target_names = tuple(filter(None, table.names_of(selection.targets))) or None
        #: Set if the model is to take categories and gaps.
        self.categories = selection.categories and selection.categories[: len(selection.features)]
        if selection.enough is None and all(each is None for each in self.categories or ()):
            self.categories = None
        if selection.label is not None:
            are_words = table.declared.get(selection.label) in ("text", "nominal")
            self.classes = Classes.of(self.census.labels, exactly=are_words)
        spellings = self.classes.spellings if self.classes and selection.is_training else None
        #: For the model file, so that `predict` can find the same columns in another table.
        self.record = Record.of(table, selection, spellings)
        if chunks:
            self._keep(chunks)

    @cached_property
    def rows(self) -> Rows:
        """The features of the complete rows, with any labels."""
        return self.labelled(self.classes.values if self.classes else None)

    def labelled(self, values: Array | None = None) -> Rows:
        """The same rows, where one of class k is labelled ``values[k]``, or else k."""
        dtype, selection, pieces = self.census.stored, self.selection, self.table.pieces
        if (kept := self._kept) is not None:
            labels = kept.labels if values is None else values[kept.labels]
            return ArrayRows(kept.X, labels, self.names, dtype=dtype)
        read = partial(_blocks, selection, self.classes, values)
        parts: list[Part] = [partial(read, piece) for piece in pieces]
        run = partial(self._cluster.reduce if self._cluster else Reduction.of_parts, parts=parts)
        return Rows(run, len(selection.features), dtype, self.names, self.classes is not None)

    def numbered(self) -> Iterator[tuple[Indices, Floats]]:
        """The complete rows in order, block by block, with their numbers among all rows, from 1."""
        if self._kept is not None:
            yield 1 + np.flatnonzero(self._complete), np.asarray(self._kept.X, np.float64)
            return
        first = 1
        for chunk in read_pieces(self.selection.chunks, self.table):
            yield first + np.flatnonzero(chunk.complete), chunk.block.astype(np.float64)
            first += len(chunk.X)

    def _keep(self, chunks: list[Chunk]) -> None:
        selection, blocks = self.selection, [_block(chunk, self.classes) for chunk in chunks]
        dtype = np.result_type(*{block.X.dtype for block in blocks})
        # By columns, as pandas parses them. NumPy is also slow along short rows.
        joined = np.empty((self.n_rows, len(selection.columns)), dtype, order="F")
        np.concatenate([block.X for block in blocks], out=joined)
        X, aside = np.hsplit(joined, [len(selection.features)])
        labels = np.concatenate([block.labels for block in blocks]) if self.classes else None
        self._kept = Block(X, labels)
        self._complete = np.concatenate([chunk.complete for chunk in chunks])
        if selection.targets:
            self.targets = aside[:, : len(selection.targets)].astype(np.float64)
        if selection.group is not None:
            self.groups = np.unique(aside[:, -1], return_inverse=True)[1]


def label_subject(table: Table, selection: Selection) -> str:
    return f"{table.name}: the label, {table.mention(selection.label or 0)},"


def _survey(
    table: Table, selection: Selection, cluster: Cluster | None
) -> tuple[Census, list[Chunk]]:
    """Read the whole table once. Gives no chunks if they are too many, or a cluster read them."""
    must_keep = selection.columns != selection.features
    cluster = None if must_keep else cluster

    def read(piece: Piece, keeps: bool = cluster is None) -> Iterator[tuple[Census, Chunk | None]]:
        return ((chunk.census, chunk if keeps else None) for chunk in selection.chunks(piece))

    census, kept, n_bytes = Census(), list[Chunk](), 0
    for found, chunk in read_pieces(read, table, cluster):
        census.add(found)
        if selection.is_training and len(census.labels) > 2 * MAX_CLASSES:
            subject = label_subject(table, selection)
            _require_few_classes(
                subject, len(census.labels), census.n_complete, has_fractions=False
            )
        if chunk is not None:
            n_bytes += chunk.X.nbytes + 8 * len(chunk.X) * (chunk.codes is not None)
            kept.append(chunk._replace(census=Census()))
        if n_bytes > MEMORY_BYTES and not must_keep:
            kept.clear()
    if not census.n_complete + census.n_incomplete:
        raise NoRowsError(table.name)
    if not census.n_complete:
        offers_gaps = selection.is_training and selection.enough is None
        raise InputError(
            f"{table.name} has a gap in every row ({counted(census.n_incomplete, 'row')}). "
            f"Choose --columns that are filled in{', or give --keep-gaps' * offers_gaps}."
        )
    return census, kept


def _block(chunk: Chunk, classes: Classes | None, values: Array | None = None) -> Block:
    """The complete rows, each labelled by the index of its class or by that entry of `values`."""
    if classes is None or chunk.codes is None:
        return Block(chunk.block, None)
    # A spelling that only incomplete rows carry has no class, and is never looked up.
    labels = np.array([classes.code_of.get(spelling, 0) for spelling in chunk.spellings], np.intp)
    labels = labels if values is None else values[labels]
    return Block(chunk.block, labels[chunk.codes[chunk.complete]])


def _blocks(
    selection: Selection, classes: Classes | None, values: Array | None, piece: Piece
) -> Iterator[Block]:
    return (_block(chunk, classes, values) for chunk in selection.chunks(piece))


def _require_few_classes(subject: str, n_classes: int, n_rows: int, has_fractions: bool) -> None:
    """Refuse a column of measurements or ids as the label."""
    rows_per_class = 10 if has_fractions else 2
    if n_classes > MAX_CLASSES or (n_classes > 10 and n_classes * rows_per_class > n_rows):
        limit = f" The limit is {MAX_CLASSES:,} classes." if n_classes > MAX_CLASSES else ""
        raise InputError(
            f"{subject} has {n_classes:,} different values in {n_rows:,} rows, so it looks "
            f"continuous, or like an id, and not like classes.{limit} Choose another --label, "
            "or give it to --target."
        )


def _label_key(spelling: str) -> Decimal | str:
    """What two spellings of one label share: its exact value if it is a number."""
    number = exact_number(spelling.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return spelling if number is None else number


def _is_whole(key: Decimal | str) -> bool:
    return isinstance(key, Decimal) and key == key.to_integral_value()
