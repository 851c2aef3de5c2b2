"""Read the tables that a command is given, and say what was decided about them."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vanishing._blocks import Rows
from vanishing._cli import console
from vanishing._errors import InputError
from vanishing._io.tables.chunks import Census, Missing, Selection
from vanishing._io.tables.dataset import Dataset, categories_in, label_subject
from vanishing._io.tables.formats import open_table
from vanishing._io.tables.numbers import label_gaps
from vanishing._io.tables.record import Record, filled_names, held_out_label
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
    ) -> Training:
        """The features in `file`, with each row's class."""
        table = self._open(file, self._hints)
        roles = example_roles(table, columns, label, self._missing, categorical, keep_gaps)
        enough = _ANY_GAPS if keep_gaps else None
        selection = Selection(
            roles.features, roles.label, table.names, self._missing, enough, offers_flags=True
        )
        if roles.categorical or keep_gaps:
            categories = categories_in(table, selection, roles.categorical)
            selection = replace(selection, categories=categories)
        data = self._survey(table, selection, many_labels=False)
        assert data.classes is not None
        assert roles.label is not None
        data.classes.require_learnable(label_subject(table, roles.label))
        _tell(data, roles, "feature", "label")
        record = replace(Record.of(data), spellings=data.classes.spellings)
        return self._training(data, data.classes.values, record)

    def held_out(
        self,
        file: Path,
        record: Record,
        names: tuple[str, ...] | None,
        label: str | None,
        categories: Categories | None = None,
    ) -> Dataset:
        """The features and labels in `file`, matched to those of a training table."""
        table, selection = self.queries(file, record, names, None, categories)
        position = held_out_label(table, record.roles(table, names, None), label)
        data = self._survey(table, replace(selection, label=position), many_labels=False)
        roles = Roles(selection.features, position, {})
        _tell(data, roles, "feature", "label")
        return data

    def queries(
        self,
        file: Path,
        record: Record,
        names: tuple[str, ...] | None,
        columns: str | None,
        categories: Categories | None = None,
    ) -> tuple[Table, Selection]:
        """`file`, not yet read, and the columns in it that a model takes."""
        # What was a category in training is no gap, even if it is NA, and names no column.
        known = frozenset(name for each in categories or () for name in each or ())
        kept = [*(self._hints.keep_label or ()), *sorted(known & label_gaps(self._hints))]
        hints = replace(self._hints, keep_label=kept, categories=known - {*(names or ())})
        table = self._open(file, record.hints(hints, by_position=columns is not None))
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
        places = [
            f"{origin.name} " * (origin.name != table.name) + f"{origin.unit} {number}"
            for origin, number in census.gaps
        ]
        console.note(
            f"{fate} {census.n_incomplete:,} of {counted(total, 'row')}, for gaps: "
            f"{listed(places)}{' and others' * (census.n_incomplete > len(places))}."
            + " --keep-gaps keeps those that have a label."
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
