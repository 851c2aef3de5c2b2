"""Read the tables that a command is given, and say what was decided about them."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np

from vanishing._cli import console
from vanishing._distributed.cluster import Cluster, connect
from vanishing._errors import InputError
from vanishing._io.tables import roles
from vanishing._io.tables.chunks import Census, Selection
from vanishing._io.tables.dataset import Dataset, label_subject
from vanishing._io.tables.formats import open_table
from vanishing._io.tables.numbers import label_gaps
from vanishing._io.tables.record import Record
from vanishing._io.tables.source import Scratch
from vanishing._io.tables.table import Hints, Table, counted, listed, quoted
from vanishing._model.encoding import Categories

P = ParamSpec("P")
_Chooser = Callable[Concatenate[Table, P], Selection]


class Reader(Scratch):
    """Opens tables as the shared flags say. What it returns can be read until it is closed."""

    def __init__(self, scheduler: str | None, missing: list[str] | None, **hints: Any) -> None:
        super().__init__()
        self._scheduler, self._hints = scheduler, Hints(missing=missing, **hints)
        if self._hints.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {self._hints.decimal!r}.")

    @cached_property
    def cluster(self) -> Cluster | None:
        return None if self._scheduler is None else self.enter_context(connect(self._scheduler))

    def read(self, file: Path, choose: _Chooser[P], *args: P.args, **flags: P.kwargs) -> Dataset:
        """The columns of `file` that one of the functions in `roles` chooses."""
        table = self._open(file, self._hints)
        return self._told(table, choose(table, *args, **flags))

    def held_out(self, file: Path, trained: Dataset, label: str | None = None) -> Dataset:
        """The features in `file` with their labels or targets, matched to those of training."""
        table = self.later_table(file, trained.record, trained.names, trained.categories)
        record = trained.record.for_test(table)
        selection = record.selection(table, trained.names, trained.categories)
        if not record.targets:
            selection = replace(selection, label=record.label_in(table, selection.features, label))
        elif targets := record.targets_in(table, selection.features, trained.target_names):
            selection = replace(selection, targets=targets)
        else:
            raise InputError(f"{table.name} lacks a --target column, so it cannot serve --test.")
        return self._told(table, selection)

    def later_table(
        self,
        file: Path,
        record: Record,
        names: tuple[str, ...] | None,
        categories: Categories | None,
        by_position: bool = False,
    ) -> Table:
        """`file`, opened with what a model knows of its training table."""
        # What was a category in training is no gap, even if it is NA, and names no column.
        known = frozenset(name for each in categories or () for name in each or ())
        kept = [*(self._hints.keep_label or ()), *sorted(known & label_gaps(self._hints))]
        hints = replace(self._hints, keep_label=kept, categories=known - {*(names or ())})
        return self._open(file, record.hints(hints, by_position))

    def _open(self, file: Path, hints: Hints) -> Table:
        _ = self.cluster  # An unreachable scheduler is told before a large file is scanned.
        return replace(open_table(file, hints, self), missing=tuple(hints.missing or ()))

    def _told(self, table: Table, selection: Selection) -> Dataset:
        data = Dataset(table, selection, self.cluster)
        for text, count in data.census.gap_labels.most_common(5):
            console.note(
                f"The label {quoted(text)} is taken for a gap, in {counted(count, 'row')}. "
                f"If it is a class, give --keep-label {shlex.quote(text)}."
            )
        if data.classes and selection.is_training:
            data.classes.require_learnable(label_subject(table, selection))
        noun = "column" if selection.purpose == "points" else "feature"
        console.note(*account(table, selection, data.census, noun, _roles(data)))
        return data


def account(
    table: Table, selection: Selection, census: Census, noun: str, remarks: Iterable[str] = ()
) -> Iterator[str]:
    """How a table was laid out, what was taken from it, and what became of its other lines."""
    is_prediction, total = selection.purpose == "predict", census.n_complete + census.n_incomplete
    rows = counted(total if is_prediction else census.n_complete, "row")
    features = f"{counted(len(selection.features), noun)} ({_in_words(table, selection.features)})"
    yield f"Read {table.name} ({', '.join(table.layout)}): {rows}, {features}."
    yield from (*table.remarks, *remarks)
    if census.n_incomplete:
        fate = "No result for" if is_prediction else "Left out"
        answer = "target" if selection.label is None else "label"
        offers_gaps = selection.is_training and selection.enough is None
        places = [
            f"{origin.name} " * (origin.name != table.name) + f"{origin.unit} {number}"
            for origin, number in census.gaps
        ]
        yield (
            f"{fate} {census.n_incomplete:,} of {counted(total, 'row')}, for gaps: "
            f"{listed(places)}{' and others' * (census.n_incomplete > len(places))}."
            + f" --keep-gaps keeps those that have a {answer}."
            * offers_gaps
        )
    if census.n_gappy:
        how = "The model takes them as they are."
        if selection.categories is None:
            how = "Each is used for the columns that it has."
        yield f"There are gaps in {counted(census.n_gappy, 'row')}. {how}"
    for place, count in census.unseen.most_common(5):
        yield (
            f"The model has no category for {counted(count, 'value')} of "
            f"{table.mention(selection.features[place])}, and takes all such values alike. It has "
            f"{listed(map(quoted, selection.named[place])) or 'none'}."
        )
    if census.n_skipped:
        yield f"Skipped {counted(census.n_skipped, 'blank or comment line')}."


def _roles(data: Dataset) -> Iterator[str]:
    table, selection, classes = data.table, data.selection, data.classes
    if selection.label is not None and classes is not None:
        role, noun = ("group", "group") if selection.purpose == "points" else ("label", "class")
        sizes = zip(classes.spellings, classes.counts, strict=True)
        found = counted(len(classes.counts), noun)
        if len(classes.counts) <= 12:
            found += ": " + ", ".join(f"{quoted(spelling)} {count:,}" for spelling, count in sizes)
        yield f"The {role} is {table.mention(selection.label)}, with {found}."
        yield from classes.remarks()[:5]
    if targets := [*map(table.mention, selection.targets)]:
        yield f"The {'targets are' if targets[1:] else 'target is'} {listed(targets)}."
    if selection.group is not None and data.groups is not None:
        groups = counted(data.groups.max() + 1, "group")
        yield f"The group is {table.mention(selection.group)}, with {groups}."
    coded = [column for at, column in enumerate(selection.features) if at in selection.named]
    if coded and selection.is_training:
        yield f"Read as categories: {listed(map(table.mention, coded))}."
    if whys := selection.left_out.values():
        reasons = [f"{table.mention(column)} ({why})" for column, why in selection.left_out.items()]
        advice = " --categorical takes text as categories." * any(roles.TEXT in why for why in whys)
        advice += " --keep-gaps takes columns that are mostly empty." * (roles.MOSTLY_EMPTY in whys)
        advice *= selection.is_training
        yield f"Left out {listed(reasons)}. Use --columns to choose otherwise.{advice}"


def _in_words(table: Table, columns: Sequence[int]) -> str:
    if table.names:
        return listed(map(table.mention, columns), 6)
    runs = np.split(np.array(columns) + 1, np.flatnonzero(np.diff(columns) != 1) + 1)
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    return ("columns " if len(columns) > 1 else "column ") + listed(spans)
