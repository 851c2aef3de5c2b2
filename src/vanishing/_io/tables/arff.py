"""Weka's ARFF: declarations, then dense or sparse rows.

`scipy.io.arff` has no strings or sparse rows, and liac-arff no dates, weights or trailing comments.
Neither streams.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vanishing._errors import InputError
from vanishing._io.tables.delimited import TextLayout
from vanishing._io.tables.dialect import SPACES, Dialect, TextRow
from vanishing._io.tables.names import distinct_names, named_like
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import FRAME_CELLS, Declared, NoRowsError, Origin, Table, quoted

_QUOTED = r"""'(?>(?:[^'\\]|\\.)*)'|"(?>(?:[^"\\]|\\.)*)\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\S.*)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"""(?>(?:[^'"%]+|{_QUOTED}|['"])*)""")
_WEIGHT = re.compile(r"[,\s]\{\s*[-+.\deE]+\s*\}$")
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_WORDS = re.compile(rf"{_QUOTED}|[^\s,]+")
_ENTRY = re.compile(rf"\s*([0-9]{{1,9}})\s+({_QUOTED}|[^,\s]+)\s*(?:,|$)")
#: An escape that pandas lacks, or a question mark that it would not see as a whole cell.
_IRREGULAR = {b"\\": re.compile(rb"\\[tnr]"), b"?": re.compile(rb"\?(?:[^,\n]|(?<=\t\?))")}
_TYPES: dict[str, Declared] = {"string": "text", "date": "dates"}
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}


class _Attribute(NamedTuple):
    name: str
    #: None for numbers.
    kind: Declared | None
    #: Its value in a sparse row that leaves it out.
    default: str
    #: Those of a nominal attribute, without their quotes.
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class _ArffDialect(Dialect):
    file: str = ""
    defaults: tuple[str, ...] = ()

    def is_regular(self, data: bytes) -> bool:
        marks = b"%{\0'\",".translate(None, (self.quote + self.delimiter).encode())
        return not any(mark in data for mark in marks) and not any(
            mark in data and pattern.search(data) for mark, pattern in _IRREGULAR.items()
        )

    def records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[TextRow]:
        for number, line in enumerate(lines, first_line):
            try:
                yield TextRow(number, self.split(line))
            except ValueError as error:
                raise InputError(f"{self.file}, line {number}: {error}. Correct it.") from None

    def split(self, line: str) -> list[str]:
        line = _uncommented(line)
        if line.endswith("}"):
            line = _WEIGHT.sub("", line).rstrip().removesuffix(",").rstrip()
        if line.startswith("{"):
            return self._sparse_cells(line)
        if not line:
            return []
        cells = _BETWEEN_COMMAS.findall(line) if "'" in line or '"' in line else line.split(",")
        # Spaces separate too, but files have values such as Iris setosa without their quotes.
        if len(cells) < len(self.defaults):
            cells = _WORDS.findall(line)
        return [*map(_value, cells)]

    def _sparse_cells(self, line: str) -> list[str]:
        if not line.endswith("}") or _ENTRY.sub("", line[1:-1]).strip():
            raise ValueError("a sparse row must look like {0 1.5, 3 yes}")
        cells, seen = list(self.defaults), set[int]()
        for index, cell in _ENTRY.findall(line[1:-1]):
            if int(index) >= len(cells):
                raise ValueError(f"index {index} is past the last attribute, {len(cells) - 1}")
            if int(index) in seen:
                raise ValueError(f"index {index} appears twice")
            seen.add(int(index))
            cells[int(index)] = _value(cell)
        return cells


def is_arff(lines: list[str]) -> bool:
    first = next(filter(None, map(_uncommented, lines)), "")
    return first.lower().startswith(("@relation", "@attribute"))


def open_arff(source: Source) -> Table:
    """Open the file. Its label is the nominal attribute called class, or else a last one."""
    attributes, n_lines = _declarations(source)
    names, width = distinct_names(each.name for each in attributes), len(attributes)
    rows = [*filter(None, map(_uncommented, source.head(n_lines)))] or [""]
    text, is_sparse = "".join(rows), rows[0].startswith("{")
    delimiter = "," if is_sparse or "," in rows[0] else SPACES
    quote = '"' if text.count('"') > text.count("'") else "'"
    defaults = tuple(each.default for each in attributes)
    dialect = _ArffDialect(delimiter, quote, "\\", "?", source.name, defaults)
    if not attributes:
        raise NoRowsError(source.name)
    line, last = source.decode(source.unfinished_line()), attributes[-1]
    try:
        ending = [] if line.startswith("@") else dialect.split(line)
    except ValueError:  # It stops within quotes or braces.
        ending = [""]
    trim, remarks = source.cut_short(ending, width, last.kind is None, last.values)
    if any(map(_WEIGHT.search, rows)):
        remarks += (f"The weights of the rows in {source.name} are ignored.",)
    # Sparse rows grow when they are filled in, so fewer bytes of them make a piece.
    size = max(FRAME_CELLS // width, 1) * len(text) // len(rows) if is_sparse else None
    origin, layout = Origin(source.name, "line"), (*source.wrapping, "ARFF")
    text_layout = TextLayout(origin, dialect, width, width, width, has_empty_rows=True)
    pieces = text_layout.pieces(source, n_lines, trim, size)
    declared = {column: each.kind for column, each in enumerate(attributes) if each.kind}
    nominal = [column for column, kind in declared.items() if kind == "nominal"]
    label = next((at for at in nominal if named_like(names[at], "label") or at == width - 1), None)
    return Table(
        source.name, width, pieces, layout, names, label, remarks=remarks, declared=declared
    )


def _declarations(source: Source) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of lines above the data."""
    attributes = list[_Attribute]()
    for number, line in enumerate(source.lines(), 1):
        text = _uncommented(source.decode(line))
        if text.lower().startswith("@data"):
            return attributes, number
        if text.lower().startswith("@attribute"):
            try:
                attributes.append(_attribute(text))
            except ValueError as error:
                raise InputError(f"{source.name}, line {number}: {error}.") from None
    raise InputError(f"{source.name} starts like ARFF, but has no @data line.")


def _attribute(line: str) -> _Attribute:
    if not (found := _ATTRIBUTE.fullmatch(line)):
        raise ValueError("@attribute needs a name and type")
    name, kind = _value(found[1]), found[2]
    if kind.startswith("{"):
        inner = kind[1:].removesuffix("}")
        cells = (_BETWEEN_COMMAS if "," in inner else _WORDS).findall(inner) or [""]
        values = tuple(cell.strip().strip("'\"") for cell in cells)
        return _Attribute(name, "nominal", _value(cells[0]), values)
    if (word := kind.split()[0].lower()) == "relational":
        raise ValueError(
            f"{quoted(name)} is relational, so each row holds a table of its own. Flatten it "
            "first, as Weka's MultiInstanceToPropositional filter does"
        )
    return _Attribute(name, _TYPES.get(word), "" if word in _TYPES else "0")


def _uncommented(line: str) -> str:
    found = _BEFORE_COMMENT.match(line) if "%" in line else None
    return (found[0] if found else line).strip()


def _value(cell: str) -> str:
    """A cell without its quotes and escapes. Only a bare question mark is a gap."""
    cell = cell.strip()
    if cell[:1] not in "'\"" or not cell:
        return "" if cell == "?" else cell
    if len(cell) > 1 and cell[-1] == cell[0] and "\\" not in cell:
        return cell[1:-1]
    if not re.fullmatch(_QUOTED, cell):
        raise ValueError("a quote is opened and never closed")
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
