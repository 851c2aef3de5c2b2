"""NumPy's npy and npz files, and the table among several named arrays."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from vanishing._blocks import dense, slices
from vanishing._errors import InputError
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import (
    FRAME_CELLS,
    Cells,
    Declared,
    Hints,
    NoRowsError,
    Origin,
    Piece,
    Table,
    decoding,
    distinct_names,
    listed,
    require_narrow_enough,
)
from vanishing._typing import Array, Matrix

_LABELS = re.compile(r"y|labels?|targets?|class(es)?|gnd", re.IGNORECASE)
_Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class ArrayPiece(Piece):
    """Rows that are in memory, as arrays that stand side by side."""

    start: int
    arrays: tuple[Matrix, ...]

    def read(self, verbatim: int | None = None) -> Iterator[Cells]:
        yield _cells(self.arrays, self.start)


@dataclass(frozen=True)
class NpyPiece(Piece):
    path: Path
    rows: slice

    def read(self, verbatim: int | None = None) -> Iterator[Cells]:
        # A map of its own for each piece, so that the pages that were read do not stay resident.
        yield _cells((np.load(self.path, mmap_mode="r")[self.rows],), self.rows.start)


def open_npy(source: Source) -> Table:
    with decoding(source.name, "a NumPy array"), source.path.open("rb") as file:
        _refuse_objects(source.name, _npy_header(file)[2])
        array = np.load(source.path, mmap_mode="r")
    n_columns, origin = _width(source.name, array), Origin(source.name, has_gaps=False)
    pieces = [NpyPiece(origin, source.path, part) for part in _parts(len(array), n_columns)]
    names = array.dtype.names and distinct_names(array.dtype.names)
    layout = (*source.wrapping, "NumPy array")
    return Table(source.name, n_columns, pieces, layout, names, declared=_declared([array]))


def open_npz(source: Source, hints: Hints) -> Table:
    with decoding(source.name, "a NumPy archive"), np.load(source.path) as archive:
        if {"format", "shape", "data"} <= set(archive):
            matrix = _sparse_matrix(source.path)
            return open_arrays(source, {"X": matrix.shape}, lambda _: matrix, hints)
        members = [name for name in archive.zip.namelist() if name.endswith(".npy")]
        headers = {name[:-4]: _npy_header(archive.zip.open(name)) for name in members}

        def load(name: str) -> Array:
            _refuse_objects(f"{source.name}, array '{name}',", headers[name][2])
            return archive[name]

        return open_arrays(source, {name: each[0] for name, each in headers.items()}, load, hints)


def _sparse_matrix(path: Path) -> Matrix:
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy would follow an index that is out of bounds.
    return matrix.tocsr()


def open_arrays(
    source: Source, shapes: _Shapes, load: Callable[[str], Matrix], hints: Hints
) -> Table:
    """A matrix with the vector of its labels, or else vectors of one length as columns."""
    lengths = {name: max(shape) for name, shape in shapes.items() if _is_vector(shape)}
    main = _main_array(source.name, shapes, hints)
    label, names = None, None
    if main is None:
        chosen = [name for name, length in lengths.items() if length == max(lengths.values())]
        arrays, names = [dense(load(name)).ravel() for name in chosen], distinct_names(chosen)
        layout = f"arrays {listed(chosen)}"
    else:
        arrays, layout = [load(main)], f"array {main}"
        others = {name: length for name, length in lengths.items() if name != main}
        label = _label_array(main, others, shapes[main])
        if label is not None:
            if lengths[label] != shapes[main][0]:
                arrays, layout = [arrays[0].T], f"{layout} transposed"
            arrays.append(dense(load(label)).ravel())
            layout = f"{layout} with labels {label}"
    if len(arrays) == 1 and arrays[0].dtype.names:
        names = distinct_names(arrays[0].dtype.names)
    n_columns = sum(_width(source.name, array) for array in arrays)
    origin = Origin(source.name, has_gaps=False)
    pieces = [
        ArrayPiece(origin, part.start, tuple(array[part] for array in arrays))
        for part in _parts(arrays[0].shape[0], n_columns)
    ]
    position = None if label is None else n_columns - 1
    notes, declared = (*source.wrapping, layout), _declared(arrays)
    return Table(source.name, n_columns, pieces, notes, names, position, label, declared=declared)


def _main_array(file: str, shapes: _Shapes, hints: Hints) -> str | None:
    if hints.sheet is not None:
        if hints.sheet not in shapes:
            raise InputError(f"{file} has no array '{hints.sheet}'. It has {listed([*shapes])}.")
        return hints.sheet
    if not any(math.prod(shape) > 1 for shape in shapes.values()):
        raise InputError(f"{file} holds no array of numbers.")
    matrices = [name for name, shape in shapes.items() if len(shape) > 1 and not _is_vector(shape)]
    matrices = [name for name in matrices if math.prod(shapes[name]) > 1]
    if not matrices:
        return next((name for name in shapes if name == "X" or len(shapes) == 1), None)
    part = "test" if hints.held_out else "train"
    for pattern in (rf"x_?{part}|{part}_?x", rf".*{part}.*", "x|data|fea|features|points", ".*"):
        fitting = [name for name in matrices if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(fitting) == 1:
            return fitting[0]
    raise InputError(f"{file} holds several tables: {listed(matrices)}. Choose one with --sheet.")


def _label_array(main: str, lengths: dict[str, int], shape: tuple[int, ...]) -> str | None:
    """The vector that goes with `main`. MATLAB users often store one point in each column."""
    part = re.search("train|test|val", main.lower())
    for size in shape[:2] if len(shape) == 2 else shape[:1]:
        fitting = [name for name, length in lengths.items() if length == size]
        fitting = [name for name in fitting if part and part[0] in name.lower()] or fitting
        bare = {name: re.sub("train|test|val|_", "", name.lower()) for name in fitting}
        named = [name for name in fitting if _LABELS.fullmatch(bare[name])]
        if named or (len(fitting) == 1 and size == shape[0]):
            return (named or fitting)[0]
    return None


def _is_vector(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and min(shape) == 1)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _declared(arrays: list[Matrix]) -> dict[int, Declared]:
    """The vectors and fields of text. A matrix of text is what NumPy makes of any mixed table."""
    declared, column = {}, 0
    for array in arrays:
        for part in [array[field] for field in array.dtype.names or ()] or [array]:
            if part.ndim == 1 and part.dtype.kind in "US":
                declared[column] = Declared.TEXT
            column += math.prod(part.shape[1:])
    return declared


def _refuse_objects(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, and loading those could run code. "
            "Save it again after .astype(float) or .astype(str)."
        )


def _width(name: str, array: Matrix) -> int:
    """The number of columns. Each image of a stack becomes one row."""
    if not array.shape:
        raise NoRowsError(name)
    fields = [array.dtype[field] for field in array.dtype.names or ()]
    nested = bool(fields) and array.ndim > 1
    if nested or any(kind.kind not in "biufUSM" for kind in fields or [array.dtype]):
        raise InputError(f"{name} holds values of type {array.dtype}. Save real numbers.")
    width = len(fields) or math.prod(array.shape[1:])
    require_narrow_enough(name, width)
    return width


def _parts(n_rows: int, n_columns: int) -> list[slice]:
    return list(slices(n_rows, max(FRAME_CELLS // max(n_columns, 1), 1))) if n_rows else []


def _cells(arrays: tuple[Matrix, ...], start: int) -> Cells:
    frames = []
    for array in map(dense, arrays):
        for block in [array[field] for field in array.dtype.names or ()] or [array]:
            block = block.reshape(len(block), -1)
            native = block.astype(block.dtype.newbyteorder("="))
            frames.append(pd.DataFrame(native, copy=False))
    frame = pd.concat(frames, axis=1, ignore_index=True) if len(frames) > 1 else frames[0]
    frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
    return Cells(frame)
