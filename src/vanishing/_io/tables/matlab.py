"""MATLAB's mat files, up to version 7: their variables, and the fields of their structs."""

import math
import re
import warnings
from collections import defaultdict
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
        found = [
            leaf
            for name, value in variables.items()
            if not name.startswith("__")
            for leaf in _leaves("", name, value)
        ]
    members, has_objects = defaultdict[str, dict[str, Matrix]](dict), False
    for struct, name, value in found:
        if isinstance(value, MatlabOpaque):
            has_objects = True
        else:
            members[struct][name] = value
    structs = {
        struct: arrays
        for struct, arrays in members.items()
        if any(math.prod(array.shape) > 1 for array in arrays.values())
    }
    if has_objects and not structs:
        raise InputError(f"{source.name} holds {_OBJECTS}")
    struct, array = _choose(source.name, structs, hints)
    arrays = structs.get(struct, {})
    shapes = {name: value.shape for name, value in arrays.items()}
    elsewhere = {
        f"{other}.{name}".lstrip("."): value.shape
        for other in structs
        if other != struct and hints.sheet is None
        for name, value in structs[other].items()
    }
    table = open_arrays(source, shapes, arrays.__getitem__, replace(hints, sheet=array), elsewhere)
    return replace(
        table,
        layout=(f"struct {struct}", *table.layout) if struct else table.layout,
        remarks=table.remarks + (f"{source.name} also holds {_OBJECTS}",) * has_objects,
    )


def _leaves(struct: str, name: str, value: Any) -> Iterator[tuple[str, str, Matrix]]:
    """The arrays and objects within `value`, each with the path of its struct and its name."""
    from scipy.io.matlab import MatlabOpaque

    if hasattr(value, "tocsr"):
        yield struct, name, value.tocsr()
    elif isinstance(value, MatlabOpaque):
        yield struct, name, value
    elif type(value) is not np.ndarray:  # A function, or an instance of an old kind of class.
        return
    elif value.dtype.names:
        for field in value.dtype.names:
            inner = value[field].item() if value.size == 1 else value[field]
            yield from _leaves(f"{struct}.{name}".lstrip("."), field, inner)
    elif value.dtype.kind != "O":
        yield struct, name, value
    elif value.size in value.shape and all(map(_is_scalar, value.flat)):
        yield struct, name, np.array([cell.item() if cell.size else "" for cell in value.flat])


def _is_scalar(cell: Any) -> bool:
    """Whether a cell holds one number or text, or nothing."""
    return isinstance(cell, np.ndarray) and cell.size <= 1 and not cell.dtype.hasobject


def _choose(
    file: str, structs: dict[str, dict[str, Matrix]], hints: Hints
) -> tuple[str, str | None]:
    """The struct to read, or "" for the variables themselves, and the array if one is given."""
    paths = listed([f"{each}.{name}".lstrip(".") for each in structs for name in structs[each]])
    if hints.sheet is not None:
        if hints.sheet in structs:
            return hints.sheet, None
        struct, _, array = hints.sheet.rpartition(".")
        if array not in structs.get(struct, ()):
            raise InputError(f"{file} has no array '{hints.sheet}'. It has {paths or 'none'}.")
        return struct, array
    if not structs or "" in structs:
        return "", None
    part = "test" if hints.held_out else "train"
    fitting = [struct for struct in structs if part in struct.lower()] or [*structs]
    if len(fitting) > 1:
        raise InputError(
            f"{file} holds arrays in several structs: {paths}. Choose an array or a struct with "
            "--sheet."
        )
    return fitting[0], None
