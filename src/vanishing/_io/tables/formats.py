"""Open a file or a folder of parts by its content, since extensions lie."""

import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vanishing._errors import InputError
from vanishing._io.tables.arff import is_arff, open_arff
from vanishing._io.tables.arrays import is_mat, open_mat, open_npy, open_npz
from vanishing._io.tables.delimited import open_delimited
from vanishing._io.tables.libsvm import is_libsvm, open_libsvm
from vanishing._io.tables.parquet import open_parquet
from vanishing._io.tables.source import Scratch, Source
from vanishing._io.tables.table import Hints, NoRowsError, Table, counted
from vanishing._io.tables.workbook import open_workbook
from vanishing._progress import track

_AS_POINTS = "Save its points as CSV or XYZ text, with CloudCompare for example"
_UNREAD = [
    (rb"MATLAB 7\.3", "is a MATLAB 7.3 file. Save it again with save(..., '-v7')"),
    (rb"\x89HDF", "is an HDF5 file. Save the table as npy, Parquet or CSV"),
    (rb"\x28\xb5\x2f\xfd", "is compressed with zstd. Pipe it in: zstd -dc FILE | vanishing ... -"),
    (rb"\x80[\x02-\x05]", "is a Python pickle, which could run code. Save it as npz or CSV"),
    (rb"(?s).{257}ustar", "is a tar archive. Unpack it first"),
    (rb"ply\s+format binary", f"is a binary PLY file. {_AS_POINTS}"),
    (rb"(?s)(# \.PCD|VERSION).*\nDATA binary", f"is a binary PCD file. {_AS_POINTS}"),
    (rb"LASF..\0", f"is a LAS file. {_AS_POINTS}"),
    (rb"%PDF-", "is a PDF document. Save the table as CSV"),
    (rb"(?i)\s*<(\?xml|!doctype|html)", "is a web page or XML. Save the table as CSV"),
    (rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[', "is JSON. Save the table as CSV"),
    (rb"version https://git-lfs", "is a Git LFS pointer. Fetch the data with git lfs pull"),
]
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")


def open_table(path: Path, hints: Hints, scratch: Scratch) -> Table:
    """The table in a file, in standard input (``-``) or in all the files of a folder."""
    if str(path) == "-" or not path.is_dir():
        opened = _open_file(path, hints, scratch)
        return opened if isinstance(opened, Table) else open_libsvm(opened.name, [opened], hints)
    paths, parts = _part_paths(path), []
    for part in track(paths, "Opening parts", len(paths)):
        with suppress(NoRowsError):
            parts.append(_open_file(part, hints, scratch))
    tables = [part for part in parts if isinstance(part, Table)]
    sparse = [part for part in parts if isinstance(part, Source)]
    if not parts:
        raise NoRowsError(str(path))
    if tables and sparse:
        raise InputError(f"{sparse[0].name} is LIBSVM, but {tables[0].name} is not. Move one away.")
    table = open_libsvm(str(path), sparse, hints) if sparse else _joined(tables)
    return replace(table, name=str(path), layout=(counted(len(paths), "part"), *table.layout))


def _open_file(path: Path, hints: Hints, scratch: Scratch) -> Table | Source:
    """The file's table. LIBSVM comes back unopened, since all parts decide its width together."""
    source = Source.open(path, scratch)
    start = source.read()
    for magic, problem in _UNREAD:
        if re.match(magic, start):
            raise InputError(f"{source.name} {problem}.")
    if start.startswith(b"\x93NUMPY"):
        return open_npy(source)
    if start.startswith(b"PAR1") and _CONTROL_BYTES.search(start):
        return open_parquet(source)
    if is_mat(start):
        return open_mat(source, hints)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return open_workbook(source, hints, scratch)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _open_zip(source, hints, scratch)

    text = source.as_text(hints.encoding, scratch)
    stray = _CONTROL_BYTES.findall(start := (text or source).read())  # Text may hold a few.
    if text is None or 10 * len(stray) > len(start) or len(set(stray)) > 4:
        raise InputError(
            f"{source.name} is not a table in a known format: text, LIBSVM, ARFF, npy, npz, mat, a "
            "workbook or Parquet. If it is text, give its --encoding."
        )
    lines = text.head(hints.skip or 0)
    if is_arff(lines):
        return open_arff(text)
    if hints.delimiter is None and (is_libsvm(lines) or _has_labels_alone(lines, hints)):
        return text
    return open_delimited(text, hints)


def _has_labels_alone(lines: list[str], hints: Hints) -> bool:
    """In LIBSVM, a row of zeros is just its label."""
    expected = hints.index_base is not None and hints.n_features != 1
    return expected and any(lines) and all(re.fullmatch(r"\s*[-+.\d]*\s*", line) for line in lines)


def _open_zip(source: Source, hints: Hints, scratch: Scratch) -> Table:
    with source.decoding("a workbook or an npz file"), zipfile.ZipFile(source.path) as archive:
        members = archive.namelist()
    if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(members):
        return open_workbook(source, hints, scratch)
    if any(member.endswith(".npy") for member in members):
        return open_npz(source, hints)
    raise InputError(
        f"{source.name} is a zip archive, but not a workbook or npz. Unpack it, or save it as CSV."
    )


def _part_paths(folder: Path) -> list[Path]:
    """The folder's files with part-2 before part-10, and without markers such as _SUCCESS."""
    paths = [path for path in folder.iterdir() if not path.name.startswith((".", "_", "~$"))]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file. A folder of parts must hold files alone.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def _joined(tables: list[Table]) -> Table:
    """Parts with the same columns. Later ones may lack the header, as `split` leaves them."""
    if len({table.names for table in tables}) > 1:
        tables = [*map(_without_index, tables)]
    first = tables[0]
    for table in tables[1:]:
        same_names = table.names in (None, first.names)
        if not same_names or (table.n_columns, table.label) != (first.n_columns, first.label):
            raise InputError(
                f"{table.name} has other columns than {first.name}, or has them in another order. "
                "A folder must hold the parts of one table and nothing else."
            )
    pieces = [piece for table in tables for piece in table.pieces]
    notes = dict.fromkeys(note for table in tables for note in table.layout)
    remarks = dict.fromkeys(remark for table in tables for remark in table.remarks)
    return replace(first, pieces=pieces, layout=tuple(notes)[:12], remarks=tuple(remarks)[:12])


def _without_index(table: Table) -> Table:
    """pandas stores an index as the last columns, but not in a part where it is a plain range."""
    width = table.n_columns
    while table.declared.get(width - 1) == "index":
        width -= 1
    return replace(table, n_columns=width, names=table.names and table.names[:width])
