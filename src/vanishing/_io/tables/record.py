"""What a model remembers of its training table, and how it finds its columns in another."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vanishing._errors import InputError, warn
from vanishing._io.codec import built
from vanishing._io.model_file import SavedModel, damaged, read_model
from vanishing._io.tables.chunks import ANY_GAPS, Selection
from vanishing._io.tables.columns import column_list, named_column, one_column
from vanishing._io.tables.names import named_like
from vanishing._io.tables.table import Hints, Table, counted, listed, quoted
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import Categories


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
    #: For `train`: the positions of the targets and of the groups.
    targets: tuple[int, ...] = ()
    group: int | None = None

    @classmethod
    def of(cls, table: Table, selection: Selection, spellings: tuple[str, ...] | None) -> "Record":
        label = table.label if selection.label is None else selection.label
        return cls(
            n_columns=table.n_columns,
            features=selection.features,
            label=label,
            label_name=None if label is None else table.name_of(label) or None,
            index_base=table.index_base,
            spellings=spellings,
            missing=table.missing,
            decimal=table.pieces[0].origin.decimal,
            targets=selection.targets,
            group=selection.group,
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None, n_features: int, model: Any) -> "Record":
        """The record in a model file. A model that was fitted in Python has none.

        Raises ValueError if `fields` do not describe `model`.
        """
        if fields is None:
            return cls(n_features, tuple(range(n_features)))
        n_classes = len(getattr(model, "classes", ()))
        with suppress(TypeError, KeyError):
            values = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
            record = built(cls, values)
            places = [*record.features, *record.targets, record.label or 0, record.group or 0]
            if (
                len(record.features) == n_features <= record.n_columns
                and 0 <= min(places) <= max(places) < record.n_columns
                and (record.spellings is None or len(record.spellings) == n_classes)
                and record.index_base in (None, 0, 1)
                and record.decimal in (None, ".", ",")
            ):
                return record
        raise ValueError("its record of the training table does not fit it")

    def spelled(self, model: Any) -> Any:
        """`model` with any classes as they were typed, where that differs: 007 or +1, say."""
        return model.spelled_as(self.spellings) if isinstance(model, Classifier) else model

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
            missing=(*self.missing, *(given.missing or ())),
            held_out=True,
            had_decimal_commas=self.decimal == ",",
        )

    def selection(
        self,
        table: Table,
        names: tuple[str, ...] | None,
        categories: Categories | None,
        columns: str | None = None,
    ) -> Selection:
        """Find in another table the model's features, which are called `names`."""
        if columns is None:
            features = _by_name(table, names) if names and table.names else self._by_position(table)
        elif len(features := column_list(table, columns)) != len(self.features):
            raise InputError(
                f"--columns gives {counted(len(features), 'column')}, but the model takes "
                f"{len(self.features)}."
            )
        found = Selection(table.names, table.missing, tuple(features), purpose="test")
        return replace(found, enough=ANY_GAPS, categories=categories) if categories else found

    def label_in(self, table: Table, features: tuple[int, ...], given: str | None) -> int:
        """The label of a table to test on: where it was in training, or else as `given`."""
        label = table.label
        if self.label_name and table.names:
            found = named_column(table, self.label_name)
            label = label if found is None else found
        elif label is None and table.n_columns == self.n_columns:
            label = self.label
        if label is None or label in features:
            named = (at for at in range(table.n_columns) if named_like(table.name_of(at), "label"))
            label = next(named, None) if given is None else one_column(table, "--label", given)
        if label is None or label in features:
            raise InputError(f"{table.name} has no column of labels, so it cannot serve --test.")
        return label

    def targets_in(
        self, table: Table, features: tuple[int, ...], names: tuple[str, ...] | None
    ) -> tuple[int, ...]:
        """All the targets, by their `names` or else as in training, or none if one is absent."""
        found: Sequence[int | None] = self.targets if table.n_columns == self.n_columns else ()
        if table.names and names:
            found = [named_column(table, name) for name in names]
        targets = tuple(column for column in found if column is not None and column not in features)
        return targets if len(targets) == len(found) else ()

    def for_test(self, table: Table) -> "Record":
        """A table to test on has the answers. If it is one column short, it lacks the groups."""
        if (group := self.group) is None or table.n_columns != self.n_columns - 1:
            return self
        return replace(
            self,
            n_columns=table.n_columns,
            features=tuple(column - (column > group) for column in self.features),
            targets=tuple(column - (column > group) for column in self.targets),
            label=self.label and self.label - (self.label > group),
            group=None,
        )

    def _by_position(self, table: Table) -> list[int]:
        """The table is laid out as in training, lacks the answers, or has the features alone."""
        columns = range(table.n_columns)
        unmarked = [at for at in columns if at != table.label and table.declared.get(at) != "index"]
        plain = [at for at in unmarked if not named_like(table.name_of(at), "label", "id")]
        # In any other order, features alone could follow the training table or the model.
        layouts = [plain] if sorted(self.features) == list(self.features) else []
        if table.n_columns == self.n_columns:
            layouts.insert(0, list(self.features))
        answers = {self.label, *self.targets}
        for absent in (answers, {*answers, self.group}, {self.group}):
            kept = [column for column in range(self.n_columns) if column not in absent]
            if len(kept) == len(unmarked):
                layouts.append([unmarked[kept.index(at)] for at in self.features if at in kept])
        fitting = [at for at in layouts if len(at) == len(self.features) and {*at} <= {*plain}]
        if fitting:
            if self.group is not None and fitting[0] != fitting[-1]:
                warn(
                    f"{table.name} is taken to have the groups, and to lack the column to "
                    "predict. If it is the other way round, give --columns."
                )
            return fitting[0]
        trained = f" of a table of {self.n_columns}" if self.n_columns > len(self.features) else ""
        raise InputError(
            f"{table.name} has {counted(len(unmarked), 'column')}, and the model takes "
            f"{len(self.features)}{trained}. Say which to use, in order, with --columns."
        )


def open_model(path: Path) -> tuple[SavedModel, Record]:
    """A model file's contents, and its record of the training table."""
    saved = read_model(path)
    try:
        return saved, Record.from_json(saved.reading, saved.n_columns, saved.model)
    except ValueError as error:
        raise damaged(path, error) from error


def _by_name(table: Table, names: tuple[str, ...]) -> list[int]:
    exact = {name: column for column, name in enumerate(table.names_of(range(table.n_columns)))}
    found = {name: exact[name] if name in exact else named_column(table, name) for name in names}
    if absent := [quoted(name) for name in names if found[name] is None]:
        raise InputError(
            f"{table.name} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}. Rename its columns, or give the {len(names)} to use, in the "
            "model's order, with --columns."
        )
    if len(set(found.values())) < len(names):
        raise InputError(
            f"{table.name} lacks a column that differs from another only in case or spacing. "
            f"The model needs {listed(map(quoted, names))}."
        )
    return [column for column in found.values() if column is not None]
