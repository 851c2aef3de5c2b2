"""Turn the cells of chosen columns into numbers and labels, whatever format they came from."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from vanishing._categories import UNNAMED, coded, commonest, totals_by_name
from vanishing._distributed.cluster import Cluster
from vanishing._errors import InputError
from vanishing._io.tables.names import clean_text
from vanishing._io.tables.numbers import (
    TRUTHS,
    UNCALCULATED,
    is_gap,
    is_marked,
    is_number,
    to_number,
)
from vanishing._io.tables.table import Batch, Origin, Piece, Table, quoted
from vanishing._model.encoding import Categories
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices

T = TypeVar("T")

_THREADS, _EXAMPLES = 3, 5
#: As `Selection.enough`, this lets every row count as complete.
ANY_GAPS = ((),)
_COARSE = (np.dtype(np.float16), np.dtype(np.float32))
_WITH_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")


@dataclass
class Census:
    """What some rows of a table turned out to hold."""

    n_complete: int = 0
    n_incomplete: int = 0
    #: How many of the complete rows have gaps that the selection allows.
    n_gappy: int = 0
    n_skipped: int = 0
    #: Where the first incomplete rows are.
    gaps: list[tuple[Origin, int]] = field(default_factory=list)
    #: How many complete rows carry each spelling of a label.
    labels: Counter[str] = field(default_factory=Counter)
    #: How many rows carry each label, such as NA, that was taken for a gap unasked.
    gap_labels: Counter[str] = field(default_factory=Counter)
    #: For each feature with categories, by its place, how many cells are none of them.
    unseen: Counter[int] = field(default_factory=Counter)
    #: The types of the chunks, and of any coarser floats that they were widened from.
    types: set[np.dtype[Any]] = field(default_factory=set)

    @property
    def stored(self) -> np.dtype[Any]:
        """The type that tells how finely the values are rounded, as `Rows.dtype` does."""
        coarse = [each for each in _COARSE if each in self.types]
        return np.result_type(*coarse[:1] or self.types)

    def add(self, later: "Census") -> None:
        self.n_complete += later.n_complete
        self.n_incomplete += later.n_incomplete
        self.n_gappy += later.n_gappy
        self.n_skipped += later.n_skipped
        self.gaps = (self.gaps + later.gaps)[:_EXAMPLES]
        self.labels.update(later.labels)
        self.gap_labels.update(later.gap_labels)
        self.unseen += later.unseen
        self.types |= later.types


class Chunk(NamedTuple):
    """Consecutive rows of the chosen columns."""

    #: NaN marks a gap.
    X: Array
    #: Each row's label as an index into `spellings`, or -1 for a gap. None without a label.
    codes: Indices | None
    spellings: list[str]
    #: Whether each row is free of gaps.
    complete: Array
    census: Census

    @property
    def block(self) -> Array:
        """The complete rows."""
        return self.X if self.complete.all() else self.X[self.complete]


@dataclass(frozen=True)
class Selection:
    """The columns to read, and how. Unlike a table, it is small enough to send to a worker."""

    #: The table's column names, for messages, and the user's marks of a gap.
    names: tuple[str, ...] | None
    missing: tuple[str, ...]
    #: These are read as numbers, in this order.
    features: tuple[int, ...]
    #: The column of classes or, for points, of groups.
    label: int | None = None
    #: If given, a row counts as complete when any one of these sets of features has no gap.
    enough: tuple[tuple[int, ...], ...] | None = None
    #: If given, the `columns` that have names here are read as the indices of those categories.
    categories: Categories | None = None
    #: The numbers that a regressor is to predict, and the groups of `train`.
    targets: tuple[int, ...] = ()
    group: int | None = None
    #: Only "train" has --categorical and --keep-gaps for messages to offer. In "predict", a row
    #: needs no target, and one that is no number is a gap. The label of "points" is their group.
    purpose: Literal["points", "train", "test", "predict"] = "points"
    #: Why each other column is no feature, where that is worth telling.
    left_out: Mapping[int, str] = field(default_factory=dict)

    @property
    def is_training(self) -> bool:
        return self.purpose == "train"

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """Those of a chunk's `X`."""
        return (*self.features, *self.targets, *([] if self.group is None else [self.group]))

    @cached_property
    def named(self) -> dict[int, tuple[str, ...]]:
        """The names of the categories of each column that has any, by its place."""
        return {at: names for at, names in enumerate(self.categories or ()) if names is not None}

    def with_categories(self, table: Table, columns: Collection[int]) -> "Selection":
        """With the commonest categories of `columns`, and every group. This takes a pass."""
        counts = {at: Counter[str]() for at in (*columns, self.group) if at is not None}

        def words(piece: Piece) -> Iterator[tuple[int, Counter[str]]]:
            for cells, column in ((each, at) for each in piece.read((*counts,)) for at in counts):
                yield column, totals(*self._words(cells.frame[column], piece.origin))

        for column, found in read_pieces(words, table) if counts else ():
            counts[column].update(found)
        names = {column: commonest(counts[column].items()) for column in columns}
        if self.group is not None:
            names[self.group] = tuple(sorted(totals_by_name(counts[self.group].items())))
        return replace(self, categories=tuple(map(names.get, self.columns)))

    def chunks(self, piece: Piece) -> Iterator[Chunk]:
        labels = () if self.label is None else (self.label,)
        try:
            for cells in piece.read((*labels, *(self.columns[at] for at in self.named))):
                yield self._chunk(cells, piece.origin)
        except FileNotFoundError as error:
            raise InputError(
                f"{piece.origin.name} is no longer at {error.filename}. With --scheduler, every "
                "worker must see the file at that path."
            ) from error

    def _chunk(self, cells: Batch, origin: Origin) -> Chunk:
        frame, named = cells.frame, self.named
        chosen = frame.iloc[:, list(self.columns)]
        chosen = chosen.copy(deep=False) if named else chosen
        for at, names in named.items():
            rows, texts = self._words(chosen.iloc[:, at], origin)
            chosen.isetitem(at, coded(texts, rows, names))
        X = self._numbers(chosen, origin)
        census = Census(n_skipped=cells.n_skipped)
        complete: Any = np.ones(len(X), bool)
        gappy = ~complete
        if self.missing or (X.dtype.kind == "f" and not np.isfinite(X).all()):
            X = self._with_gaps(X, frame.index, origin)
            gaps, aside = np.hsplit(np.isnan(X), [len(self.features)])
            gappy = gaps.any(axis=1)
            lacking = [gaps[:, list(each)].any(axis=1) for each in self.enough or ()]
            complete = ~np.all(lacking or [gappy], axis=0)
            complete &= ~(aside.any(axis=1) & (self.purpose != "predict"))
        codes, spellings = None, list[str]()
        if self.label is not None:
            codes, spellings, census.gap_labels = self._labels(frame[self.label], origin)
            complete &= codes >= 0
            census.labels = totals(codes[complete], spellings)
        incomplete = np.flatnonzero(~complete)
        census.n_complete, census.n_incomplete = len(X) - len(incomplete), len(incomplete)
        census.n_gappy = int(np.count_nonzero(gappy & complete))
        census.gaps = [(origin, int(frame.index[row])) for row in incomplete[:_EXAMPLES]]
        census.unseen.update({at: int(np.sum(X[complete, at] == UNNAMED)) for at in named})
        census.types = {X.dtype, *(each for each in chosen.dtypes if each in _COARSE)}
        return Chunk(X, codes, spellings, complete, census)

    def _with_gaps(self, X: Array, places: pd.Index, origin: Origin) -> Array:
        """`X` with NaN for the user's marks, up to the rounding of its type and of a parser."""
        marked = np.zeros_like(X, bool)
        numbers = [number for mark in self.missing if (number := to_number(mark)) is not None]
        with np.errstate(over="ignore"):
            for mark in np.array(numbers, X.dtype if X.dtype.kind == "f" else float):
                marked |= np.isclose(X, mark, 4 * np.finfo(float).eps, 0, equal_nan=True)
        bad = (np.isinf(X) if origin.has_gaps else ~np.isfinite(X)) & ~marked
        bad[:, [*self.named]] = marked[:, [*self.named]] = False  # These hold indices.
        bad[:, len(self.features) :] &= self.purpose != "predict"
        if bad.any():
            row, at = np.argwhere(bad)[0]
            raise self._bad_cell(origin, places[row], self.columns[at], str(X[row, at]))
        return np.where(marked, np.nan, X) if marked.any() else X

    def _words(self, cells: pd.Series, origin: Origin) -> tuple[Indices, list[str]]:
        """A column of categories as each row's place among its texts, or -1 for a gap."""
        rows, texts, _ = self._labels(cells, origin)
        if origin.decimal == ",":  # So that 1,5 is the 1.5 of other files and of data frames.
            texts = [
                each.replace(",", ".") if _WITH_COMMA.fullmatch(each) else each for each in texts
            ]
        return rows, texts

    def _numbers(self, chosen: pd.DataFrame, origin: Origin) -> Array:
        if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
            dtype = np.result_type(*set(chosen.dtypes), np.uint8)
            # Whether pandas took a column of text for integers must make no difference.
            return chosen.to_numpy(np.float64 if dtype.itemsize > 4 else dtype)
        X = np.empty(chosen.shape, order="F")
        for place, (_, cells) in enumerate(chosen.items()):
            X[:, place] = cells if cells.dtype.kind in "biuf" else self._parsed(cells, origin)
        return X

    def _parsed(self, cells: pd.Series, origin: Origin) -> Floats:
        """The numbers in a column that was left as text, by a gap or a form of its own."""
        codes, texts = factorized(cells)
        are_truths = all(text.lower() in TRUTHS or is_gap(text) for text in texts)
        values = np.full(len(texts) + 1, np.nan)  # The last is for code -1.
        is_needed = self.purpose != "predict" or cells.name not in self.targets
        for code, text in enumerate(texts):
            value = TRUTHS.get(text.lower()) if are_truths else to_number(text, origin.decimal)
            if value is not None and math.isfinite(value):
                values[code] = value
            elif is_needed and not (is_gap(text) or is_marked(text, self.missing)):
                raise self._bad_cell(origin, cells.index[codes == code][0], cells.name, text)
        return values[codes]

    def _bad_cell(self, origin: Origin, place: int, column: int, text: str) -> InputError:
        name = f" ({quoted(self.names[column])})" if self.names and self.names[column] else ""
        where = f"{origin.at(place)}, column {column + 1}{name}"
        if text == UNCALCULATED:
            return InputError(
                f"{where}: the workbook's formulas were never calculated, so this one has no "
                "value. Open it in Excel or LibreOffice, recalculate it and save it."
            )
        if (value := to_number(text, origin.decimal)) is not None:
            kind = "NaN" if math.isnan(value) else "infinity"
            return InputError(
                f"{where}: {kind} cannot be used. Correct it, or give --missing {text} to treat "
                "it as a gap."
            )
        if is_number(text):
            return InputError(
                f"{where}: {quoted(text)} is not written like the other numbers, whose decimal "
                f"mark is '{origin.decimal or '.'}'. Correct it, or set --decimal."
            )
        may_be_title = place <= 3 and not self.names
        return InputError(
            f"{where}: {quoted(text)} is not a number. Correct it, give it to --missing if it "
            "marks a gap, or choose other --columns."
            + " If the column holds categories, give it to --categorical." * self.is_training
            + (" If this is a header or a title, give --header or --skip." if may_be_title else "")
        )

    def _labels(self, cells: pd.Series, origin: Origin) -> tuple[Indices, list[str], Counter[str]]:
        codes, texts = factorized(cells)
        if UNCALCULATED in texts:
            place = cells.index[codes == texts.index(UNCALCULATED)][0]
            raise self._bad_cell(origin, place, cells.name, UNCALCULATED)
        asked = [code for code, text in enumerate(texts) if is_marked(text, self.missing)]
        marks = [code for code, text in enumerate(texts) if text in origin.label_gaps]
        if not (asked or marks):
            return codes, texts, Counter()
        codes[np.isin(codes, asked)] = -1
        is_mark = np.isin(codes, marks)
        return np.where(is_mark, -1, codes), texts, totals(codes[is_mark], texts)


def factorized(cells: pd.Series) -> tuple[Indices, list[str]]:
    """Each row's index among the distinct cells, or -1 if it is blank, and those cells as text."""
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # Lists and maps.
        codes, values = pd.factorize(cells.map(str, na_action="ignore"))
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if values.dtype.kind == "f":
        return codes, [str(value).removesuffix(".0") for value in values.to_numpy()]
    texts = [clean_text(_as_text(value)) for value in values.tolist()]
    if blanks := [code for code, text in enumerate(texts) if not text]:
        codes[np.isin(codes, blanks)] = -1
    return codes, texts


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def totals(codes: Indices, texts: list[str]) -> Counter[str]:
    """How many rows have each text. Two codes may have the same, once padding is gone."""
    counts, found = np.bincount(codes[codes >= 0]), Counter[str]()
    for code in np.flatnonzero(counts):
        found[texts[code]] += int(counts[code])
    return found


def read_pieces(
    read: Callable[[Piece], Iterator[T]],
    table: Table,
    cluster: Cluster | None = None,
    task: str = "Reading",
) -> Iterator[T]:
    """All that `read` yields for each piece, in order. Threads or a cluster work ahead."""
    streams: Iterable[Iterable[T]] = read_ahead(map(read, table.pieces))
    if cluster is not None:
        streams = cluster.map(lambda piece: list(read(piece)), table.pieces)
    return chain.from_iterable(track(streams, task, len(table.pieces)))


def read_ahead(streams: Iterable[Iterator[T]]) -> Iterator[Iterator[T]]:
    """The same streams, each with its next item under way in a thread. Parsing releases the GIL.

    `Executor.map` before Python 3.14, and joblib, run on however slowly their results are taken,
    and so would hold the whole file.
    """
    pool = ThreadPoolExecutor(_THREADS)

    def resumed(stream: Iterator[T], upcoming: Future[Any]) -> Iterator[T]:
        while (item := upcoming.result()) is not None:
            upcoming = pool.submit(next, stream, None)
            yield item

    started: deque[Iterator[T]] = deque()
    try:
        for stream in streams:
            started.append(resumed(stream, pool.submit(next, stream, None)))
            if len(started) == _THREADS:
                yield started.popleft()
        yield from started
    except BaseException:
        # The garbage collector closes an abandoned generator in any thread, under any lock, so
        # waiting for the pool here could deadlock.
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()
