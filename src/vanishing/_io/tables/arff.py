"""Weka's ARFF: declarations, then comma-separated rows."""

import re

from vanishing._errors import InputError
from vanishing._io.tables.delimited import Layout, text_pieces
from vanishing._io.tables.dialect import Dialect
from vanishing._io.tables.names import names_label
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import Origin, Table, distinct_names

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s{]+))\s*(\S.*)""", re.I
)


def is_arff(lines: list[str]) -> bool:
    first = next((text for line in lines if (text := line.strip()) and text[0] != "%"), "")
    return first.lower().startswith(("@relation", "@attribute"))


def open_arff(source: Source) -> Table:
    """Open the file. Its label is the nominal attribute called class, or else a last one."""
    names, kinds, n_lines = _declarations(source)
    rows = [text for line in source.head(n_lines) if (text := line.strip()) and text[0] != "%"]
    if rows and rows[0].startswith("{"):
        raise InputError(
            f"{source.name} is sparse ARFF, which is not read. Save it from Weka as LIBSVM or CSV."
        )
    text = "".join(kinds + rows)
    delimiter = "\t" if rows and "," not in rows[0] else ","
    dialect = Dialect(delimiter, '"' if text.count('"') > text.count("'") else "'", "\\")
    layout = Layout(dialect, len(names), len(names))
    nominal = [column for column, kind in enumerate(kinds) if kind.startswith("{")]
    labels = [column for column in nominal if names_label(names[column])]
    labels += [column for column in nominal if column == len(names) - 1]
    return Table(
        source.name,
        len(names),
        text_pieces(source, Origin(source.name, "line"), layout, n_lines),
        (*source.wrapping, "ARFF"),
        distinct_names(names),
        labels[0] if labels else None,
    )


def _declarations(source: Source) -> tuple[list[str], list[str], int]:
    """Each attribute's name and type, and the number of lines above the data."""
    names, kinds = list[str](), list[str]()
    for number, line in enumerate(source.lines(), 1):
        text = source.decode(line).strip()
        if text.lower().startswith("@data"):
            return names, kinds, number
        if text.lower().startswith("@attribute"):
            if not (found := _ATTRIBUTE.fullmatch(text)):
                raise InputError(f"{source.name}, line {number}: @attribute needs a name and type.")
            names.append(re.sub(r"\\(.)", r"\1", found[1] or found[2] or found[3] or ""))
            kinds.append(found[4])
    raise InputError(f"{source.name} starts like ARFF, but has no @data line.")
