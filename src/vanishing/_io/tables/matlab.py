"""MATLAB's mat files, up to version 7: their variables, and the fields of their structs."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from vanishing._errors import InputError
from vanishing._io.tables.arrays import open_arrays
from vanishing._io.tables.source import Source
from vanishing._io.tables.table import Hints, Table, listed
from vanishing._typing import Matrix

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


def is_mat(start: bytes) -> bool:
    return start[124:128] in (b"\0\1IM", b"\1\0MI") or bool(_VERSION_4.match(start))


def open_mat(source: Source, hints: Hints) -> Table:
    from scipy.io.matlab import MatlabOpaque, loadmat

    # Not whosmat, which fails on a file that holds an object. The warnings are about those too.
    with source.decoding("a MATLAB file"), warnings.catch_warnings(action="ignore"):
        variables = loadmat(source.path, appendmat=False)
        named = (each for each in variables.items() if not each[0].startswith("__"))
        found = dict(leaf for path, value in named for leaf in _leaves(path, value))
    arrays = {path: value for path, value in found.items() if not isinstance(value, MatlabOpaque)}
    paths = [path for path, array in arrays.items() if math.prod(array.shape) > 1]
    has_objects = len(arrays) < len(found)
    if has_objects and not paths:
        raise InputError(f"{source.name} holds {_OBJECTS}")
    struct, chosen = _choose(source.name, paths, hints)
    own = {path.rpartition(".")[2]: arrays[path] for path in arrays if _struct(path) == struct}
    others = [path for path in paths if _struct(path) != struct and hints.sheet is None]
    elsewhere = {path: arrays[path].shape for path in others}
    shapes = {name: array.shape for name, array in own.items()}
    table = open_arrays(source, shapes, own.__getitem__, replace(hints, sheet=chosen), elsewhere)
    return replace(
        table,
        layout=(f"struct {struct}", *table.layout) if struct else table.layout,
        remarks=table.remarks + (f"{source.name} also holds {_OBJECTS}",) * has_objects,
    )


def _struct(path: str) -> str:
    return path.rpartition(".")[0]


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Matrix]]:
    """The arrays and objects within `value`, each with its path, such as run2.X."""
    from scipy.io.matlab import MatlabOpaque

    if hasattr(value, "tocsr"):
        yield path, value.tocsr()
    elif isinstance(value, MatlabOpaque):
        yield path, value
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
