"""Tell a table's rows from what stands around them: titles, column names, units and totals."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from vanishing._errors import InputError
from vanishing._io.tables.dialect import Dialect, TextRow, table_rows, usual_width
from vanishing._io.tables.names import clean_text, named_like
from vanishing._io.tables.numbers import GAPS, Tally, is_gap, is_number, is_value, to_number
from vanishing._io.tables.table import Hints, NoRowsError, counted, require_narrow_enough

_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°.?|deg|rad|[kcmµun]?(m|g|s|l|V|A|N|W|J|T|Pa|Hz)[23²³]?|\w{1,3}/\S{1,4}"
)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|min|max|std|count):?", re.I
)
#: A number in a form that cannot be used, such as (2) or 1.5-.
_ODD = re.compile(r"\W*\d[\W\d]*")
_PROSE = re.compile(r"[:=](\s|$)")
#: Wider tables are judged by this many columns at each end.
_EDGE = 100


class Heading(NamedTuple):
    """A table's column names, if it has any, and its first rows of data."""

    names: list[str] | None
    rows: list[TextRow]
    #: The columns that hold numbers, among those that were looked at.
    numeric: list[int]
    #: How many other lines of text stand above the data.
    n_titles: int = 0

    @property
    def width(self) -> int:
        return usual_width(self.rows)

    def is_footer(self, cells: list[str]) -> bool:
        """Whether the `cells` of a last line are totals or a closing remark."""
        filled = [cell for cell in cells if cell]
        is_alone = all(row.cells == cells for row in self.rows)
        if is_alone or _recurs(cells, cells.index(filled[0]), self.rows):
            return False
        if _TOTAL.fullmatch(filled[0]):
            return True
        is_short = len(cells) < self.width or (self.width > 1 and filled == cells[:1])
        return is_short and not any(is_value(cell) or cell in GAPS for cell in filled)

    def starts_wild(self, decimal: str | None) -> bool:
        """Whether the first row lies far outside the others' range, in half the columns or more."""
        columns, n_wild = self.numeric[:20], 0
        for column in columns:
            own, *others = (to_number(row.cell(column), decimal) for row in self.rows[:200])
            values = [value for value in others if value is not None]
            if own is not None and len(values) >= 10:
                low, high = min(values), max(values)
                n_wild += max(low - own, own - high) > 0.4 * (high - low)
        return 2 * n_wild >= len(columns) > 0


def find_heading(name: str, records: list[TextRow], dialect: Dialect, hints: Hints) -> Heading:
    """Find where the data start among the first `records` of the file called `name`."""
    rows = table_rows(records)
    if not rows:
        raise NoRowsError(name)
    width = usual_width(rows)
    require_narrow_enough(name, width)
    later = rows[len(rows) // 2 :][-30:]
    judged = sorted({*range(width)[:_EDGE], *range(width)[-_EDGE:]})
    tallies = {column: _tally(later, column) for column in judged}
    numeric = [column for column, tally in tallies.items() if tally.is_numeric]
    if hints.header is None and _has_known_categories(rows[0], hints.categories):
        return Heading(None, rows, numeric)
    if not numeric:
        first = int(not _starts_with_data(rows) if hints.header is None else hints.header)
        if len(rows) == first:
            raise NoRowsError(name)
        return Heading(rows[0].cells if first else None, rows[first:], numeric)

    last = len(rows) - 1
    first = next((at for at, row in enumerate(rows) if _is_clean(row, numeric, width)), last)
    # Flawed rows just above are data too, so that they are reported and not taken for titles.
    while first and _is_data(rows[first - 1], numeric, tallies):
        first -= 1
    if hints.skip is not None and (hints.header is False or _is_data(rows[0], numeric, tallies)):
        first = 0
    above = _header_among(rows[:first], numeric, hints)
    if above and hints.held_out:
        while rows[first - 1] is not above and is_bare_id(rows[first - 1].cells, rows[first:]):
            first -= 1
    if hints.header is False:
        first, above = rows.index(above) if above else first, None
    elif not above and (hints.header or _is_numbered_header(name, rows[first:], numeric, hints)):
        first, above = first + 1, rows[first]
    data = rows[first:]
    if not data:
        raise NoRowsError(name)

    names = _fitted_names(name, above, data, dialect) if above else None
    n_titles = first - (names is not None)
    if names is None and hints.header is not False:
        names = _commented_names(records, data, dialect)
    if names and _counts_from_zero(names) and all(names):
        names, n_titles = None, n_titles + 1  # The column numbers that pandas writes name nothing.
    return Heading(names, data, numeric, n_titles)


def is_bare_id(cells: list[str], rows: list[TextRow]) -> bool:
    """Whether `cells` are an id like those that start `rows`, and an empty cell for each value.

    A title or a closing remark can look the same. A fit loses nothing by skipping such a row, but
    predictions would be out of step.
    """
    if len(cells) != usual_width(rows) or any(cells[1:]) or _TOTAL.fullmatch(cells[0]):
        return False
    ids = [row.cells[0] for row in rows if any(row.cells[1:]) and not is_value(row.cells[0])]
    return 2 * len(ids) >= sum(any(row.cells[1:]) for row in rows) and any(
        len(each.split()) == len(cells[0].split()) for each in ids
    )


def _tally(rows: list[TextRow], column: int) -> Tally:
    return Tally.of(Counter(cell for row in rows if not is_gap(cell := row.cell(column))))


def _recurs(cells: list[str], column: int, rows: list[TextRow]) -> bool:
    """Whether one of `cells` comes again in `rows`, other than in a copy of its whole line."""
    return any(row.cell(column) == cells[column] and row.cells != cells for row in rows)


def _has_known_categories(row: TextRow, categories: frozenset[str]) -> bool:
    words = [clean_text(cell) for cell in row.cells if not (is_value(cell) or is_gap(cell))]
    return 2 * sum(word in categories for word in words) >= len(words) > 0


def _starts_with_data(rows: list[TextRow]) -> bool:
    """Whether most cells of the first row come again below, other than in a repeated header."""
    first = rows[0].cells
    columns = range(len(first))[:_EDGE]
    return 2 * sum(_recurs(first, at, rows) for at in columns if first[at]) > len(columns)


def _is_clean(row: TextRow, numeric: list[int], width: int) -> bool:
    cells = [cell for column in numeric if not is_gap(cell := row.cell(column))]
    fits = row.n_filled <= width <= len(row.cells)
    return fits and 2 * len(cells) > len(numeric) and all(map(is_value, cells))


def _is_data(row: TextRow, numeric: list[int], tallies: dict[int, Tally]) -> bool:
    """Words are a sign of names, except in a column that has them below too: 0, 1, 2, many."""
    cells = {column: cell for column in numeric if (cell := row.cell(column)) not in GAPS}
    words = {at: cell for at, cell in cells.items() if not (is_value(cell) or _ODD.fullmatch(cell))}
    n_values = len(cells) - len(words)
    if not words:
        is_alone = row.n_filled == 1 and (len(row.cells) == 1 or not cells)
        is_title = is_alone and row.cells[0] not in GAPS
        return not is_title or (len(numeric) == 1 and n_values == 1)
    if any(named_like(word, "label", "id") or word == "y" for word in words.values()):
        return False
    recurs = any(tally.words.get(row.cell(at), 0) > 1 for at, tally in tallies.items())
    n_names = sum(not (is_gap(word) or tallies[at].words) for at, word in words.items())
    return n_values >= n_names and (n_values > 0 or recurs)


def _header_among(above: list[TextRow], numeric: list[int], hints: Hints) -> TextRow | None:
    """The row that names the columns, rather than grouping them or giving their units."""
    if hints.skip is not None:
        return above[0] if above else None

    def merit(row: TextRow) -> tuple[bool, int, bool, int]:
        cells = [cell for cell in row.cells if cell]
        are_units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)
        is_full = len(row.cells) == len(above[-1].cells)
        return is_full, len(set(cells)), not are_units, row.line

    def could_name(row: TextRow) -> bool:
        n_cells = sum(map(bool, row.cells))
        return 2 * n_cells > len(numeric) or n_cells == len(row.cells) > 1

    return max(filter(could_name, above[-4:]), key=merit, default=None)


def _is_numbered_header(name: str, rows: list[TextRow], numeric: list[int], hints: Hints) -> bool:
    """Whether a first row of numbers names the columns: 0, 1, 2 from pandas, or wavelengths."""
    first, rest = rows[0], rows[1:]
    if not rest:
        return False
    # A word in a column of labels that never comes again is more likely a name.
    words = {at: cell for at, cell in enumerate(first.cells) if cell and not is_value(cell)}
    lone_words = [word for at, word in words.items() if all(row.cell(at) != word for row in rest)]
    if any(named_like(word, "label") for word in lone_words):
        return True
    cells = [cell for cell in first.cells if cell and cell not in lone_words]
    if any(_steps_evenly([*filter(is_number, row.cells)]) for row in rest[:20]):
        return False
    is_doubtful = len(cells) + len(lone_words) > 3 and _steps_evenly(cells)
    if _counts_from_zero(cells) and not lone_words:
        # pandas writes a column as integers or as floats, never as both.
        columns = ([cell for row in rest if (cell := row.cell(at))] for at in numeric)
        forms = [{cell.lstrip("-").isdigit() for cell in column} for column in columns]
        is_from_pandas = {False} in forms and {False, True} not in forms
        # A fit can spare the point (0, 1), but predictions would be one row out of step.
        if len(cells) > 4 or (is_from_pandas and (len(first.cells) > 2 or not hints.held_out)):
            return True
        is_doubtful |= is_from_pandas
    if is_doubtful:
        raise InputError(
            f"{name}, line {first.line}: these numbers may be column names or data. "
            "Give --header or --no-header to settle it."
        )
    return False


def _counts_from_zero(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell == str(number) for number, cell in enumerate(cells))


def _steps_evenly(cells: list[str]) -> bool:
    values = [value for cell in cells if (value := to_number(cell)) is not None]
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    return len(values) == len(cells) > 2 and len(steps) == 1 and steps != {0}


def _fitted_names(
    name: str, header: TextRow, data: list[TextRow], dialect: Dialect
) -> list[str] | None:
    """One name for each column, or None if `header` turns out to be a title."""
    width = usual_width(data)
    n_used = max((row.n_filled for row in data if len(row.cells) == width), default=width)
    names = header.cells[: header.n_filled]
    if len(header.cells) == width - 1 and n_used == width and _has_row_names(data):
        return ["", *names]
    if len(header.cells) >= n_used and (len(names) <= width or not dialect.has_runs):
        return names
    if dialect.has_runs or len(header.cells) == 1:
        return None
    raise InputError(
        f"{name}, line {header.line} has {counted(len(header.cells), 'name')}, but the rows below "
        f"have {n_used} cells. Name every column, quote cells that hold the delimiter, or, if that "
        f"line is a title, give --skip {header.line}."
    )


def _has_row_names(data: list[TextRow]) -> bool:
    """R and pandas print a first column of row names, and no name above it."""
    cells = [row.cells[0] for row in data]
    if len(set(cells)) < len(cells):
        return False
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return all(int(before) < int(after) for before, after in pairwise(cells))
    return not any(map(is_number, cells))


def _commented_names(
    records: list[TextRow], data: list[TextRow], dialect: Dialect
) -> list[str] | None:
    """The names in a comment just above the data, as `numpy.savetxt` writes them."""
    above = [record for record in records if record.line < data[0].line and any(record.cells)]
    if not above or above[-1].comment is None:
        return None
    width = max(row.n_filled for row in data)
    for splitter in (dialect, Dialect(","), Dialect(" ")):
        names = splitter.split(above[-1].comment.lstrip(" "))
        is_prose = any(is_number(name) or _PROSE.search(name) for name in names)
        if len(names) == width and not is_prose and (splitter == dialect or width > 1):
            return names
    return None
