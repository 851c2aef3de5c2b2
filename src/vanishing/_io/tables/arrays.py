"""NumPy's npy and npz files, and the table among several named arrays."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from vanishing._blocks import dense, slices
from vanishing._errors import InputError
from vanishing._io.tables.names import distinct_names
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import (
    FRAME_CELLS,
    Batch,
    Declared,
    Hints,
    NoRowsError,
    Origin,
    Piece,
    Table,
    listed,
    require_narrow_enough,
)
from vanishing._typing import Array, Matrix

_LABELS = re.compile(r"y|labels?|targets?|class(es)?|gnd", re.IGNORECASE)
_Shapes = dict[str, tuple[int, ...]]


def open_npy(source: Source) -> Table:
    with source.decoding("a NumPy array"), source.path.open("rb") as file:
        _refuse_objects(source.name, _npy_header(file)[2])
        array = np.load(source.path, mmap_mode="r")
    return _side_by_side(source, [array], "NumPy array", source.path)


def open_npz(source: Source, hints: Hints) -> Table:
    with source.decoding("a NumPy archive"), np.load(source.path) as archive:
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
    source: Source,
    shapes: _Shapes,
    load: Callable[[str], Matrix],
    hints: Hints,
    elsewhere: _Shapes | None = None,
) -> Table:
    """A matrix with the vector of its labels, or else vectors of one length as columns.

    Unless the user chose, a remark names the other arrays, and those `elsewhere` in a MATLAB file.
    """
    lengths = {name: max(shape) for name, shape in shapes.items() if _is_vector(shape)}
    if (main := _main_array(source.name, shapes, hints)) is None:
        used = [name for name, length in lengths.items() if length == max(lengths.values())]
        arrays = [dense(load(name)).ravel() for name in used]
        table = _side_by_side(source, arrays, f"arrays {listed(used)}")
        names = (each.dtype.names or [name] for name, each in zip(used, arrays, strict=True))
        table = replace(table, names=distinct_names(chain.from_iterable(names)))
    else:
        lengths.pop(main, None)
        matrix, layout, shape = load(main), f"array {main}", shapes[main]
        label = _label_array(main, lengths, shape)
        is_turned = (
            lengths[label] != shape[0]
            if label
            else _is_stacked_last(shape, hints, elsewhere is not None)
        )
        if is_turned:
            matrix = matrix.T if matrix.ndim == 2 else np.moveaxis(matrix, -1, 0)
            layout += " transposed" if matrix.ndim == 2 else " by its last axis"
        used = [main, label] if label else [main]
        arrays = [matrix, *(dense(load(name)).ravel() for name in used[1:])]
        table = _side_by_side(source, arrays, layout + (f" with labels {label}" if label else ""))
        table = replace(table, label=table.n_columns - 1, label_name=label) if label else table
    others = [
        f"{name} ({' x '.join(map(str, shape))})"
        for name, shape in (shapes | (elsewhere or {})).items()
        if name not in used and math.prod(shape) > 1 and hints.sheet is None
    ]
    remark = f"Not read from {source.name}: {listed(others)}. --sheet chooses another array."
    return replace(table, remarks=(remark,) if others else ())


def _is_stacked_last(shape: tuple[int, ...], hints: Hints, is_matlab: bool) -> bool:
    """Whether the last axis counts images that have no labels, as is usual in MATLAB."""
    if len(shape) > 2 and hints.n_features:
        return math.prod(shape[1:]) != hints.n_features == math.prod(shape[:-1])
    return len(shape) > 2 and is_matlab and shape[-1] > shape[0]


def _side_by_side(
    source: Source, arrays: list[Matrix], layout: str, path: Path | None = None
) -> Table:
    """The table of `arrays`, or of the one at `path`. Each image of a stack becomes one row."""
    for array in arrays:
        if not array.shape or not array.shape[0]:
            raise NoRowsError(source.name)
        kinds = {array.dtype[field].kind for field in array.dtype.names or () if array.ndim == 1}
        if not (kinds or {array.dtype.kind}) <= set("biufUSM"):
            raise InputError(
                f"{source.name} holds values of type {array.dtype}. Save real numbers."
            )
    declared, width = {}, 0
    for block in _fields(arrays):
        # Not a matrix of text, which is what NumPy makes of any mixed table.
        if block.ndim == 1 and block.dtype.kind in "US":
            declared[width] = Declared.TEXT
        width += math.prod(block.shape[1:])
    require_narrow_enough(source.name, width)
    origin = Origin(source.name, has_gaps=False)
    pieces = [
        Piece(origin, partial(_read, path or [array[rows] for array in arrays], rows))
        for rows in slices(arrays[0].shape[0], max(FRAME_CELLS // max(width, 1), 1))
    ]
    names = distinct_names(arrays[0].dtype.names or ()) if len(arrays) == 1 else ()
    notes = (*source.wrapping, layout)
    return Table(source.name, width, pieces, notes, names or None, declared=declared)


def _read(arrays: list[Matrix] | Path, rows: slice, _: object) -> Iterator[Batch]:
    """`arrays` are these `rows`, side by side, or the npy file that holds them."""
    if isinstance(arrays, Path):
        # A map of its own for each piece, so that the pages already read do not stay resident.
        arrays = [np.load(arrays, mmap_mode="r")[rows]]
    index, frames = pd.RangeIndex(rows.start + 1, rows.stop + 1), []
    for block in map(dense, _fields(arrays)):
        native = block.reshape(len(block), -1).astype(block.dtype.newbyteorder("="))
        frames.append(pd.DataFrame(native, index, copy=False))
    yield Batch(pd.concat(frames, axis=1, ignore_index=True) if frames[1:] else frames[0])


def _fields(arrays: list[Matrix]) -> Iterator[Matrix]:
    """Each array, or each of its fields if it has any."""
    for array in arrays:
        yield from [array[field] for field in array.dtype.names or ()] or [array]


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
        if "X" in shapes and shapes["X"] == shapes.get("Y") == shapes.get("Z"):
            return None  # Coordinates, and not a feature with its labels.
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
    for size in (*shape[:1], *shape[-1:]):
        fitting = [name for name, length in lengths.items() if length == size]
        fitting = [name for name in fitting if part and part[0] in name.lower()] or fitting
        bare = {name: re.sub("train|test|val|_", "", name.lower()) for name in fitting}
        named = [name for name in fitting if _LABELS.fullmatch(bare[name])]
        if named or (len(fitting) == 1 and (size == shape[0] or len(shape) > 2)):
            return (named or fitting)[0]
    return None


def _is_vector(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and min(shape) == 1)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, order and type. `np.load` would unpack a whole array to tell them."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _refuse_objects(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, and loading those could run code. "
            "Save it again after .astype(float) or .astype(str)."
        )
