"""What a model remembers of its training table, and how it finds its columns in another."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from vanishing._errors import InputError
from vanishing._io.tables.columns import column_list, named_column, one_column
from vanishing._io.tables.dataset import Dataset
from vanishing._io.tables.names import names_identifier, names_label
from vanishing._io.tables.roles import Roles
from vanishing._io.tables.table import Declared, Hints, Table, counted, listed, quoted


@dataclass(frozen=True)
class Record:
    """How a training table was read. Positions count from 0."""

    n_columns: int
    features: tuple[int, ...]
    #: The position of the labels or groups.
    label: int | None = None
    label_name: str | None = None
    index_base: int | None = None
    #: Each class as it was typed, in the model's order.
    spellings: tuple[str, ...] | None = None
    #: What ``--missing`` gave.
    missing: tuple[str, ...] = ()
    #: None if the table showed no decimal mark.
    decimal: str | None = None

    @classmethod
    def of(cls, data: Dataset) -> "Record":
        table, selection = data.table, data.selection
        label = table.label if selection.label is None else selection.label
        return cls(
            n_columns=table.n_columns,
            features=selection.features,
            label=label,
            label_name=None if label is None else table.name_of(label) or None,
            index_base=table.index_base,
            missing=selection.missing.marks,
            decimal=table.pieces[0].origin.decimal,
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None, n_features: int, n_classes: int) -> "Record":
        """The record in a model file. A model that was fitted in Python has none.

        Raises ValueError if `fields` do not describe a model of this size.
        """
        if fields is None:
            return cls(n_features, tuple(range(n_features)))
        fields = {"missing": [], "decimal": None} | fields
        match fields:
            case {
                "n_columns": int(n_columns),
                "features": [*features],
                "label": None | int() as label,
                "label_name": None | str() as label_name,
                "index_base": None | 0 | 1 as index_base,
                "spellings": None | [*_] as spellings,
                "missing": [*missing],
                "decimal": None | "." | "," as decimal,
            } if (
                len(features) == n_features <= n_columns
                and all(type(place) is int and 0 <= place < n_columns for place in features)
                and (label is None or 0 <= label < n_columns)
                and (spellings is None or [*map(type, spellings)] == [str] * n_classes)
                and all(isinstance(mark, str) for mark in missing)
            ):
                spelled = None if spellings is None else tuple(spellings)
                roles = (tuple(features), label, label_name)
                return cls(n_columns, *roles, index_base, spelled, tuple(missing), decimal)
        raise ValueError("its record of the training table does not fit it")

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self).items()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}

    def hints(self, given: Hints, by_position: bool) -> Hints:
        """`given`, with what a file cannot show by itself."""
        was_sparse = self.index_base is not None
        n_features = self.n_columns - 1 if was_sparse else len(self.features)
        return replace(
            given,
            index_base=self.index_base if given.index_base is None else given.index_base,
            n_features=None if by_position and not was_sparse else n_features,
            held_out=True,
            had_decimal_commas=self.decimal == ",",
        )

    def roles(self, table: Table, names: tuple[str, ...] | None, columns: str | None) -> Roles:
        """Find the model's features, which are called `names`, and the label if it is there."""
        label = table.label
        if columns is not None:
            features = column_list(table, columns)
            if len(features) != len(self.features):
                raise InputError(
                    f"--columns gives {counted(len(features), 'column')}, but the model takes "
                    f"{len(self.features)}."
                )
        elif names and table.names:
            features = _by_name(table, names)
        else:
            features = self._by_position(table)
        if self.label_name and table.names:
            found = named_column(table, self.label_name)
            label = label if found is None else found
        elif label is None and table.n_columns == self.n_columns:
            label = self.label
        return Roles(tuple(features), None if label in features else label, {})

    def _by_position(self, table: Table) -> list[int]:
        """The table is laid out as in training, or lacks the label, or has the features alone."""
        index = [column for column, kind in table.declared.items() if kind is Declared.INDEX]
        unmarked = [c for c in range(table.n_columns) if c != table.label and c not in index]
        names = {column: table.name_of(column) for column in unmarked}
        plain = [
            c for c, name in names.items() if not (names_label(name) or names_identifier(name))
        ]
        # In any other order, features alone could follow the training table or the model.
        layouts = [plain] if sorted(self.features) == list(self.features) else []
        if table.n_columns == self.n_columns:
            layouts.insert(0, list(self.features))
        if len(unmarked) == self.n_columns - (self.label is not None):
            gap = self.n_columns if self.label is None else self.label
            layouts.append([unmarked[place - (place > gap)] for place in self.features])
        for columns in layouts:
            if len(columns) == len(self.features) and set(columns) <= set(plain):
                return columns
        trained = f" of a table of {self.n_columns}" if self.n_columns > len(self.features) else ""
        raise InputError(
            f"{table.name} has {counted(len(unmarked), 'column')}, and the model takes "
            f"{len(self.features)}{trained}. Say which to use, in order, with --columns."
        )


def held_out_label(table: Table, roles: Roles, label: str | None) -> int:
    """The label of a table to test on: where it was in training, or else where `label` says."""
    position = roles.label
    if position is None and label is not None:
        position = one_column(table, "--label", label)
    elif position is None:
        named = (column for column in range(table.n_columns) if names_label(table.name_of(column)))
        position = next(named, None)
    if position is None or position in roles.features:
        raise InputError(f"{table.name} has no column of labels, so it cannot be used for --test.")
    return position


def _by_name(table: Table, names: tuple[str, ...]) -> list[int]:
    exact = {name: column for column, name in enumerate(filled_names(table))}
    found = [exact[name] if name in exact else named_column(table, name) for name in names]
    if absent := [quoted(name) for name, at in zip(names, found, strict=True) if at is None]:
        raise InputError(
            f"{table.name} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}. Rename its columns, or give the {len(names)} to use, in the "
            "model's order, with --columns."
        )
    columns = [column for column in found if column is not None]
    if len(set(columns)) < len(columns):
        raise InputError(
            f"{table.name} lacks a column that differs from another only in case or spacing. "
            f"The model needs {listed([quoted(name) for name in names])}."
        )
    return columns


def filled_names(table: Table) -> list[str]:
    """The table's names, with x3 for a third column that has none."""
    names = list(table.names or ())
    for column, name in enumerate(names):
        if not name:
            name = f"x{column + 1}"
            while name in names:
                name += "_"
            names[column] = name
    return names
