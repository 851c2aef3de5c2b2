"""What every format is opened as: named columns, and rows in pieces that are read one by one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pandas as pd

from vanishing._errors import InputError

#: The widest table that is opened. A fit takes fewer columns, which can be chosen from these.
MAX_COLUMNS = 100_000
#: About how many cells of a binary file are read at once.
FRAME_CELLS = 2**20


class NoRowsError(InputError):
    """A file is empty, or has a header alone."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has no rows of data.")


@dataclass(frozen=True)
class Hints:
    """What is known about a file beforehand. Whatever is None is found from its content."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    index_base: int | None = None
    #: What stands for a gap, beside the usual marks.
    missing: Sequence[str] | None = None
    #: Marks of a gap, such as NA, that are classes where they stand as labels.
    keep_label: Sequence[str] | None = None
    #: The number of features in a LIBSVM file, which cannot show its trailing zeros.
    n_features: int | None = None
    #: Whether the rows are for a model that is fitted. An archive then gives its test arrays, and
    #: a row of empty cells counts, since predictions must stay in step with the rows.
    held_out: bool = False
    #: Whether that model was trained on such a file, in which 8.000 may be eight thousand.
    had_decimal_commas: bool = False
    #: That model's categories, which tell a first row of data from a header.
    categories: frozenset[str] = frozenset()


class Origin(NamedTuple):
    """Where cells come from, and how numbers are written there."""

    name: str
    unit: str = "row"
    #: None where the file gave no evidence. Then only plain numbers such as 1234.5 are accepted.
    decimal: str | None = None
    #: False for formats that cannot leave a cell empty, where NaN is a value.
    has_gaps: bool = True
    #: The labels that stand for a gap. A format with its own way to say so needs no words for it.
    label_gaps: frozenset[str] = frozenset({""})

    def at(self, place: int) -> str:
        return f"{self.name}, {self.unit} {place}"


class Batch(NamedTuple):
    """Consecutive rows. The frame's columns count from 0; its index is each row's line or row."""

    frame: pd.DataFrame
    #: How many blank and comment lines stood among them.
    n_skipped: int = 0


class Piece(NamedTuple):
    """Some rows of a table. It is small to pickle, so a worker can be sent to read it."""

    origin: Origin
    #: Yields its cells, a bounded number at a time, with the given columns as they were typed.
    read: Callable[[tuple[int, ...]], Iterator[Batch]]


#: What a format says that a column holds, other than numbers. Objects are lists, structs and the
#: like, and the index is that of a saved data frame. Nominal numbers, as in {0, 1}, can be used.
Declared = Literal["text", "dates", "objects", "nominal", "index"]


@dataclass(frozen=True)
class Table:
    """An opened file or folder."""

    name: str
    n_columns: int
    pieces: Sequence[Piece]
    #: What was found out about the file, in words for the user.
    layout: tuple[str, ...]
    names: tuple[str, ...] | None = None
    #: The column that the format itself marks as the label.
    label: int | None = None
    #: That column's name in a table that names no others.
    label_name: str = ""
    index_base: int | None = None
    #: What the user should know about how it was read, in whole sentences.
    remarks: tuple[str, ...] = ()
    declared: Mapping[int, Declared] = field(default_factory=dict)
    #: As in `Hints`.
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.index_base is None:  # LIBSVM's limit is on its indices.
            require_narrow_enough(self.name, self.n_columns)
        if not self.pieces or not self.n_columns:
            raise NoRowsError(self.name)

    def name_of(self, column: int) -> str:
        """The column's name, which is empty if it has none."""
        return self.names[column] if self.names else self.label_name * (column == self.label)

    def names_of(self, columns: Iterable[int]) -> tuple[str, ...]:
        """Their names in a model, with x3 for a third column that the header leaves blank."""
        return tuple(self.name_of(column) or self._stand_in(column) for column in columns)

    def _stand_in(self, column: int) -> str:
        name = f"x{column + 1}" if self.names else ""
        while name in (self.names or ()):
            name += "_"
        return name

    def mention(self, column: int) -> str:
        """The column as messages refer to it."""
        name = self.name_of(column)
        return quoted(name) if name else f"column {column + 1}"


def require_narrow_enough(name: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "If each point is a column, transpose the table."
        )


def quoted(text: str) -> str:
    """A user's text for a message, cut short if it is long."""
    return f"'{text}'" if len(text) <= 40 else f"'{text[:37]}...'"


def listed(items: Iterable[str], most: int = 8) -> str:
    """The first few `items`, for a message."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def counted(count: int, noun: str) -> str:
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"
