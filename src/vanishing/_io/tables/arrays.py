"""Arrays in npy, npz and MATLAB files, and the table among several of them."""

import math
import re
import warnings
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
#: Version 4 has no signature, so it is known by its first matrix's type, sizes, flag and name.
_VERSION_4 = re.compile(
    rb"([\0-\x34]\0{3}.{8}[\0\1]\0{3}[\2-\x40]\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}[\2-\x40])"
    rb"[A-Za-z]\w*\0",
    re.DOTALL,
)
_OBJECTS = (
    "MATLAB objects, such as strings, categoricals or tables, which cannot be read. If they are "
    "needed, save them again after cellstr or table2array."
)


def open_npy(source: Source) -> Table:
    with source.decoding("a NumPy array"), source.path.open("rb") as file:
        _refuse_objects(source.name, _npy_header(file)[2])
        array = np.load(source.path, mmap_mode="r")
    return _side_by_side(source, [array], "NumPy array", source.path)


def open_npz(source: Source, hints: Hints) -> Table:
    with source.decoding("a NumPy archive"), np.load(source.path) as archive:
        if {"format", "shape", "data"} <= set(archive):
            matrix = _sparse_matrix(source.path)
            return _open_arrays(source, {"X": matrix.shape}, lambda _: matrix, hints)
        members = [name for name in archive.zip.namelist() if name.endswith(".npy")]
        headers = {name[:-4]: _npy_header(archive.zip.open(name)) for name in members}

        def load(name: str) -> Array:
            _refuse_objects(f"{source.name}, array '{name}',", headers[name][2])
            return archive[name]

        return _open_arrays(source, {name: each[0] for name, each in headers.items()}, load, hints)


def _sparse_matrix(path: Path) -> Matrix:
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy would follow an index that is out of bounds.
    return matrix.tocsr()


def _open_arrays(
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
        if _is_turned(shape, lengths.get(label), hints, is_matlab=elsewhere is not None):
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


def _is_turned(shape: tuple[int, ...], n_labels: int | None, hints: Hints, is_matlab: bool) -> bool:
    """Whether the last axis counts the rows, as is usual for MATLAB's images."""
    if n_labels is not None:
        return n_labels != shape[0]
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
    declared, width = dict[int, Declared](), 0
    for block in _fields(arrays):
        # Not a matrix of text, which is what NumPy makes of any mixed table.
        if block.ndim == 1 and block.dtype.kind in "US":
            declared[width] = "text"
        width += math.prod(block.shape[1:])
    require_narrow_enough(source.name, width)  # Before it is cut into one piece for each row.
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
            raise InputError(f"{file} has no array '{hints.sheet}'. It has {listed(shapes)}.")
        return hints.sheet
    if not (filled := [name for name, shape in shapes.items() if math.prod(shape) > 1]):
        raise InputError(f"{file} holds no array of numbers.")
    if not (matrices := [name for name in filled if not _is_vector(shapes[name])]):
        if "X" in shapes and shapes["X"] == shapes.get("Y") == shapes.get("Z"):
            return None  # Coordinates, and not a feature with its labels.
        return next((name for name in shapes if name == "X" or len(shapes) == 1), None)
    part = "test" if hints.held_out else "train"
    for pattern in (rf"x_?{part}|{part}_?x", rf".*{part}.*", "x|data|fea|features|points", ".*"):
        fitting = [name for name in matrices if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(fitting) == 1:
            return fitting[0]
    raise InputError(f"{file} holds several tables: {listed(matrices)}. Choose one with --sheet.")


def _label_array(main: str, lengths: dict[str, int], shape: tuple[int, ...]) -> str:
    """The vector that goes with `main`, if any. MATLAB users often store a point in each column."""
    part = re.search("train|test|val", main.lower())
    for size in (*shape[:1], *shape[-1:]):
        fitting = [name for name, length in lengths.items() if length == size]
        fitting = [name for name in fitting if part and part[0] in name.lower()] or fitting
        bare = {name: re.sub("train|test|val|_", "", name.lower()) for name in fitting}
        named = [name for name in fitting if _LABELS.fullmatch(bare[name])]
        if named or (len(fitting) == 1 and (size == shape[0] or len(shape) > 2)):
            return (named or fitting)[0]
    return ""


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


def is_mat(start: bytes) -> bool:
    return start[124:128] in (b"\0\1IM", b"\1\0MI") or bool(_VERSION_4.match(start))


def open_mat(source: Source, hints: Hints) -> Table:
    from scipy.io import loadmat

    # Not whosmat, which fails on a file that holds an object. The warnings are about those too.
    with source.decoding("a MATLAB file"), warnings.catch_warnings(action="ignore"):
        variables = loadmat(source.path, appendmat=False).items()
        found = dict(leaf for each in variables if each[0][:2] != "__" for leaf in _leaves(*each))
    arrays = {path: array for path, array in found.items() if array is not None}
    paths = [path for path, array in arrays.items() if math.prod(array.shape) > 1]
    has_objects = len(arrays) < len(found)
    if has_objects and not paths:
        raise InputError(f"{source.name} holds {_OBJECTS}")
    struct, chosen = _choose(source.name, paths, hints)
    own = {path.rpartition(".")[2]: arrays[path] for path in arrays if _struct(path) == struct}
    others = [path for path in paths if _struct(path) != struct]
    elsewhere = {path: arrays[path].shape for path in others if hints.sheet is None}
    shapes = {name: array.shape for name, array in own.items()}
    table = _open_arrays(source, shapes, own.__getitem__, replace(hints, sheet=chosen), elsewhere)
    return replace(
        table,
        layout=(f"struct {struct}", *table.layout) if struct else table.layout,
        remarks=table.remarks + (f"{source.name} also holds {_OBJECTS}",) * has_objects,
    )


def _struct(path: str) -> str:
    return path.rpartition(".")[0]


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Matrix]]:
    """The arrays within `value`, and None for each object, with their paths, such as run2.X."""
    from scipy.io.matlab import MatlabOpaque

    if hasattr(value, "tocsr"):
        yield path, value.tocsr()
    elif isinstance(value, MatlabOpaque):
        yield path, None
    elif type(value) is not np.ndarray:  # A function, or an instance of an old kind of class.
        return
    elif value.dtype.names:
        for field in value.dtype.names:
            inner = value[field].item() if value.size == 1 else value[field]
            yield from _leaves(f"{path}.{field}", inner)
    elif value.dtype.kind != "O":
        yield path, value
    elif value.size in value.shape and all(map(_is_scalar, value.flat)):
        yield path, np.array([cell.item() if cell.size else "" for cell in value.flat])


def _is_scalar(cell: Any) -> bool:
    """Whether a cell holds one number or text, or nothing."""
    return isinstance(cell, np.ndarray) and cell.size <= 1 and not cell.dtype.hasobject


def _choose(file: str, paths: list[str], hints: Hints) -> tuple[str, str | None]:
    """The struct to read, or "" for the variables themselves, and the array if one is given."""
    structs = [*dict.fromkeys(map(_struct, paths))]
    if hints.sheet in paths:
        return _struct(hints.sheet), hints.sheet.rpartition(".")[2]
    if hints.sheet is not None and hints.sheet not in structs:
        raise InputError(f"{file} has no array '{hints.sheet}'. It has {listed(paths) or 'none'}.")
    if hints.sheet or not structs or "" in structs:
        return hints.sheet or "", None
    part = "test" if hints.held_out else "train"
    fitting = [struct for struct in structs if part in struct.lower()] or structs
    if len(fitting) > 1:
        raise InputError(
            f"{file} holds arrays in several structs: {listed(paths)}. Choose an array or a struct "
            "with --sheet."
        )
    return fitting[0], None
