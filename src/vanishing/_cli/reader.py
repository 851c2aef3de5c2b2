"""Read the tables that a command is given, and say what was decided about them."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vanishing._blocks import ArrayRows, Rows
from vanishing._cli import console
from vanishing._errors import InputError
from vanishing._io.tables.chunks import Census, Missing, Selection
from vanishing._io.tables.dataset import Dataset, categories_in, label_subject
from vanishing._io.tables.formats import open_table
from vanishing._io.tables.numbers import label_gaps
from vanishing._io.tables.record import Record, filled_names, held_out_label, held_out_targets
from vanishing._io.tables.roles import Roles, advice_on, example_roles, point_roles, target_roles
from vanishing._io.tables.source import Scratch
from vanishing._io.tables.table import Hints, Table, counted, listed, quoted
from vanishing._model.encoding import Categories
from vanishing._typing import Floats, Indices

if TYPE_CHECKING:
    from vanishing._distributed.cluster import Cluster

#: As `Selection.enough`, this lets every row count as complete.
_ANY_GAPS = ((),)


@dataclass(frozen=True)
class Training:
    """The complete rows of a table, ready to be fitted."""

    table: Table
    rows: Rows
    n_rows: int
    #: None if the table has no header.
    names: tuple[str, ...] | None
    #: For the model file, so that `predict` can find the same columns in another table.
    record: Record
    #: Yields the rows in order, block by block, with their numbers in the table, from 1.
    numbered: Callable[[], Iterator[tuple[Indices, Floats]]]
    #: Set if the model is to take categories and gaps.
    categories: Categories | None
    #: For a regressor, of shape (n_rows, n_targets), and their names if the table has them.
    targets: Floats | None = None
    target_names: tuple[str, ...] | None = None
    #: For `train --group`, each row's group as a number from 0.
    groups: Indices | None = None


class Reader(Scratch):
    """Opens tables as the shared flags say. What it returns can be read until it is closed."""

    def __init__(self, scheduler: str | None, missing: list[str] | None, **hints: Any) -> None:
        super().__init__()
        self._scheduler, self._missing = scheduler, Missing(tuple(missing or ()))
        self._hints = Hints(**hints)
        if self._hints.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {self._hints.decimal!r}.")

    @cached_property
    def cluster(self) -> "Cluster | None":
        if self._scheduler is None:
            return None
        from vanishing._distributed.cluster import connect

        return self.enter_context(connect(self._scheduler))

    def points(
        self,
        file: Path,
        columns: str | None = None,
        group: str | None = None,
        takes_gaps: bool = False,
    ) -> Training:
        """The coordinates in `file`, with each row's `group`, if any, as an integer label."""
        table = self._open(file, self._hints)
        roles = point_roles(table, columns, group, self._missing, takes_gaps)
        enough = tuple((place,) for place in range(len(roles.features))) if takes_gaps else None
        selection = Selection(roles.features, roles.label, table.names, self._missing, enough)
        data = self._survey(table, selection, many_labels=True)
        groups = None if data.classes is None else np.arange(len(data.classes.values))
        _tell(data, roles, "column", "group")
        return self._training(data, groups, Record.of(data))

    def measurements(
        self,
        file: Path,
        columns: str | None,
        target: str,
        formula: str | None = None,
        errors: str | None = None,
        group: str | None = None,
    ) -> Training:
        """The inputs in `file`, which may have gaps, and then the `target` and its `errors`."""
        table = self._open(file, self._hints)
        roles = target_roles(table, columns, target, self._missing, formula, errors, group)
        enough = (tuple(range(len(roles.features)))[-1 - (errors is not None) :],)
        selection = Selection(roles.features, roles.label, table.names, self._missing, enough)
        data = self._survey(table, selection, many_labels=True)
        _tell(data, roles, "column", "group")
        return self._training(data, data.classes and data.classes.values, Record.of(data))

    def examples(
        self,
        file: Path,
        columns: str | None,
        label: str | None,
        categorical: str | None = None,
        keep_gaps: bool = False,
        target: Sequence[str] | None = None,
        group: str | None = None,
    ) -> Training:
        """The features in `file`, with each row's class or `target`, and any `group`."""
        table, missing = self._open(file, self._hints), self._missing
        roles = example_roles(table, columns, label, missing, categorical, keep_gaps, target, group)
        read = (*roles.features, *roles.targets, *([] if roles.group is None else [roles.group]))
        enough = (tuple(range(len(roles.features), len(read))),) if keep_gaps else None
        selection = Selection(read, roles.label, table.names, missing, enough, offers_flags=True)
        categories = None
        if roles.categorical or keep_gaps or group is not None:
            found = categories_in(table, selection, roles.categorical, roles.group)
            selection = replace(selection, categories=found)
            categories = found[: len(roles.features)] if roles.categorical or keep_gaps else None
        data = self._survey(table, selection, many_labels=False)
        record = replace(
            Record.of(data), features=roles.features, targets=roles.targets, group=roles.group
        )
        if data.classes is not None and roles.label is not None:
            data.classes.require_learnable(label_subject(table, roles.label))
            record = replace(record, spellings=data.classes.spellings)
        _tell(data, roles, "feature", "label")
        training = self._training(data, data.classes and data.classes.values, record)
        return _set_apart(replace(training, categories=categories))

    def held_out(
        self,
        file: Path,
        record: Record,
        names: tuple[str, ...] | None,
        label: str | None,
        categories: Categories | None = None,
    ) -> Dataset:
        """The features and labels in `file`, matched to those of a training table."""
        table, selection = self.queries(file, record, names, None, categories, is_test=True)
        position = held_out_label(table, record.for_test(table).roles(table, names, None), label)
        data = self._survey(table, replace(selection, label=position), many_labels=False)
        _tell(data, Roles(selection.features, position, {}), "feature", "label")
        return data

    def held_out_targets(self, file: Path, trained: Training) -> Training:
        """The features and targets in `file`, matched to those of a training table."""
        record, names, categories = trained.record, trained.names, trained.categories
        table, selection = self.queries(file, record, names, None, categories, is_test=True)
        features = selection.features
        targets = tuple(held_out_targets(table, record.for_test(table), trained.target_names))
        read = (*features, *targets)
        enough = selection.enough and (tuple(range(len(features), len(read))),)
        data = self._survey(
            table, replace(selection, features=read, enough=enough), many_labels=False
        )
        _tell(data, Roles(features, None, {}, targets=targets), "feature", "label")
        return _set_apart(
            self._training(data, None, Record(table.n_columns, features, targets=targets))
        )

    def queries(
        self,
        file: Path,
        record: Record,
        names: tuple[str, ...] | None,
        columns: str | None,
        categories: Categories | None = None,
        is_test: bool = False,
    ) -> tuple[Table, Selection]:
        """`file`, not yet read, and the columns in it that a model takes."""
        # What was a category in training is no gap, even if it is NA, and names no column.
        known = frozenset(name for each in categories or () for name in each or ())
        kept = [*(self._hints.keep_label or ()), *sorted(known & label_gaps(self._hints))]
        hints = replace(self._hints, keep_label=kept, categories=known - {*(names or ())})
        table = self._open(file, record.hints(hints, by_position=columns is not None))
        record = record.for_test(table) if is_test else record
        features = record.roles(table, names, columns).features
        missing = Missing(record.missing + self._missing.marks)
        enough = None if categories is None else _ANY_GAPS
        return table, Selection(features, None, table.names, missing, enough, categories)

    def _open(self, file: Path, hints: Hints) -> Table:
        _ = self.cluster  # An unreachable scheduler is told before a large file is scanned.
        return open_table(file, hints, self)

    def _survey(self, table: Table, selection: Selection, *, many_labels: bool) -> Dataset:
        data = Dataset.survey(table, selection, self.cluster, many_labels=many_labels)
        for text, count in data.census.gap_labels.most_common(5):
            console.note(
                f"The label {quoted(text)} is taken for a gap, in {counted(count, 'row')}. "
                f"If it is a class, give --keep-label {shlex.quote(text)}."
            )
        return data

    def _training(self, data: Dataset, labels: Any, record: Record) -> Training:
        all_names = filled_names(data.table)
        names = tuple(all_names[column] for column in record.features) if all_names else None
        rows = data.rows(names, labels, self.cluster)
        n_rows, categories = data.census.n_complete, data.selection.categories
        return Training(data.table, rows, n_rows, names, record, data.numbered, categories)


def _set_apart(data: Training) -> Training:
    """Move any targets and groups out of the last columns. The rows are then held in memory."""
    record, table, n_features = data.record, data.table, len(data.record.features)
    if data.rows.n_columns == n_features:
        return data
    blocks = data.rows.reduce(lambda block: [block], list.__add__)
    X = np.concatenate([block.X for block in blocks])
    labels = np.concatenate([block.labels for block in blocks]) if data.rows.has_labels else None
    rows = ArrayRows(X[:, :n_features], labels, data.names)
    rows.dtype = data.rows.dtype
    data = replace(data, rows=rows)
    if record.targets:
        all_names = filled_names(table)
        names = tuple(all_names[at] if all_names else table.name_of(at) for at in record.targets)
        targets = X[:, n_features : n_features + len(names)]
        data = replace(data, targets=targets, target_names=names if all(names) else None)
    if record.group is not None:
        data = replace(data, groups=np.unique(X[:, -1], return_inverse=True)[1])
    return data


def tell_rows(table: Table, features: Sequence[int], n_rows: int, noun: str) -> None:
    """Say how a table was laid out, and what was taken from it."""
    console.note(
        f"Read {table.name} ({', '.join(table.layout)}): {counted(n_rows, 'row')}, "
        f"{counted(len(features), noun)} ({_columns_in_words(table, features)})."
    )
    for remark in table.remarks:
        console.note(remark)


def tell_omissions(table: Table, selection: Selection, census: Census, fate: str) -> None:
    """Account for every line that gave no complete row."""
    if census.n_incomplete:
        total = census.n_complete + census.n_incomplete
        answer = "target" if selection.label is None else "label"
        places = [
            f"{origin.name} " * (origin.name != table.name) + f"{origin.unit} {number}"
            for origin, number in census.gaps
        ]
        console.note(
            f"{fate} {census.n_incomplete:,} of {counted(total, 'row')}, for gaps: "
            f"{listed(places)}{' and others' * (census.n_incomplete > len(places))}."
            + f" --keep-gaps keeps those that have a {answer}."
            * (selection.offers_flags and selection.enough is None)
        )
    if census.n_gappy:
        how = "The model takes them as they are."
        if selection.categories is None:
            how = "Each is used for the columns that it has."
        console.note(f"There are gaps in {counted(census.n_gappy, 'row')}. {how}")
    for place, count in census.unseen.most_common(5):
        console.note(
            f"The model has no category for {counted(count, 'value')} of "
            f"{table.mention(selection.features[place])}, and takes all such values alike. It has "
            f"{listed([*map(quoted, selection.named[place])]) or 'none'}."
        )
    if census.n_skipped:
        console.note(f"Skipped {counted(census.n_skipped, 'blank or comment line')}.")


def _tell(data: Dataset, roles: Roles, noun: str, role: str) -> None:
    table, classes = data.table, data.classes
    tell_rows(table, roles.features, data.census.n_complete, noun)
    if roles.label is not None and classes is not None:
        sizes = zip(classes.spellings[:13], classes.counts, strict=False)
        found = [f"{quoted(spelling)} {count:,}" for spelling, count in sizes]
        console.note(
            f"The {role} is {table.mention(roles.label)}, with "
            + counted(len(classes.values), "class" if role == "label" else "group")
            + (f": {', '.join(found)}." if len(found) <= 12 else ".")
        )
        for remark in classes.remarks()[:5]:
            console.note(remark)
    if roles.targets:
        subject = "targets are" if roles.targets[1:] else "target is"
        console.note(f"The {subject} {listed([*map(table.mention, roles.targets)])}.")
    if roles.group is not None:
        n_groups = len(data.selection.named[len(data.selection.features) - 1])
        console.note(
            f"The group is {table.mention(roles.group)}, with {counted(n_groups, 'group')}."
        )
    if roles.categorical:
        console.note(f"Read as categories: {listed([*map(table.mention, roles.categorical)])}.")
    if roles.left_out:
        reasons = [f"{table.mention(column)} ({why})" for column, why in roles.left_out.items()]
        advice = advice_on(roles) * data.selection.offers_flags
        console.note(f"Left out {listed(reasons)}. Use --columns to choose otherwise.{advice}")
    tell_omissions(table, data.selection, data.census, "Left out")


def _columns_in_words(table: Table, columns: Sequence[int]) -> str:
    if table.names:
        return listed([table.mention(column) for column in columns], 6)
    runs = np.split(np.array(columns) + 1, np.flatnonzero(np.diff(columns) != 1) + 1)
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    return ("columns " if len(columns) > 1 else "column ") + listed(spans)
