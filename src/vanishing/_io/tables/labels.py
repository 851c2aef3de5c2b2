"""Labels as they were typed, and the classes that they stand for."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from vanishing._categories import exact_number
from vanishing._errors import InputError
from vanishing._io.tables.names import folded
from vanishing._io.tables.table import listed, quoted
from vanishing._limits import MAX_CLASSES
from vanishing._typing import Array


@dataclass(frozen=True)
class Classes:
    """The sorted classes of a table. They are integers if every label is a whole number."""

    values: Array
    #: How each was most often typed, such as +1 for 1.
    spellings: tuple[str, ...]
    counts: tuple[int, ...]
    #: The class of every spelling that occurs.
    code_of: dict[str, int]

    @classmethod
    def of(cls, counts: Mapping[str, int], exactly: bool) -> "Classes":
        """Group the spellings in `counts`. If all are numbers, 1, 1.0 and +1 are one class.

        If they are to be taken `exactly`, each spelling is a class of its own.
        """
        keys = {spelling: label_key(spelling) for spelling in counts}
        would_merge = len(set(keys.values())) < len(keys)
        if (exactly and would_merge) or not all(isinstance(key, Decimal) for key in keys.values()):
            keys = {spelling: spelling for spelling in counts}
        groups = defaultdict[Decimal | str, Counter[str]](Counter)
        for spelling in sorted(counts):
            groups[keys[spelling]][spelling] = counts[spelling]
        are_whole = all(map(_is_whole, groups))
        commonest = {key: group.most_common(1)[0][0] for key, group in groups.items()}
        order = sorted(groups) if are_whole else sorted(groups, key=commonest.__getitem__)
        return cls(
            np.array([int(key) if are_whole else commonest[key] for key in order]),
            tuple(commonest[key] for key in order),
            tuple(groups[key].total() for key in order),
            {spelling: code for code, key in enumerate(order) for spelling in groups[key]},
        )

    def require_learnable(self, subject: str) -> None:
        """Refuse one class, and values too many to be classes. `subject` names the column."""
        if len(self.values) < 2:
            raise InputError(
                f"{subject} has one class, {quoted(self.spellings[0])}, and a classifier needs "
                "two. Choose another --label, or add rows of another class."
            )
        has_fractions = any(
            isinstance(key := label_key(spelling), Decimal) and not _is_whole(key)
            for spelling in self.spellings
        )
        require_few_classes(subject, len(self.values), sum(self.counts), has_fractions)

    def indices_among(self, spellings: Sequence[str]) -> Array:
        """For each class, its place among `spellings`, or -1 if it is not there."""
        places = {label_key(spelling): place for place, spelling in enumerate(spellings)}
        places |= {spelling: place for place, spelling in enumerate(spellings)}
        return np.array([places.get(own, places.get(label_key(own), -1)) for own in self.spellings])

    def remarks(self) -> list[str]:
        """Spellings that were taken as one class, and rare classes that look like slips."""
        merged = [
            f"{quoted(spelling)} as {quoted(self.spellings[code])}"
            for spelling, code in self.code_of.items()
            if spelling != self.spellings[code]
        ]
        remarks = [f"Labels equal in value are one class: {listed(merged, 3)}."] if merged else []
        commonest: dict[str, tuple[int, str]] = {}
        for count, spelling in sorted(zip(self.counts, self.spellings, strict=True), reverse=True):
            most, usual = commonest.setdefault(folded(spelling).rstrip(".,;"), (count, spelling))
            if 5 * count < most:
                remarks.append(
                    f"Warning: {quoted(spelling)} ({count} of the rows) is a class apart from "
                    f"{quoted(usual)} ({most}). If they are one class, spell them alike."
                )
        return remarks


def require_few_classes(subject: str, n_classes: int, n_rows: int, has_fractions: bool) -> None:
    """Refuse a column of measurements or ids as the label."""
    rows_per_class = 10 if has_fractions else 2
    if n_classes > MAX_CLASSES or (n_classes > 10 and n_classes * rows_per_class > n_rows):
        limit = f" The limit is {MAX_CLASSES:,} classes." if n_classes > MAX_CLASSES else ""
        raise InputError(
            f"{subject} has {n_classes:,} different values in {n_rows:,} rows, so it looks "
            f"continuous, or like an id, and not like classes.{limit} Choose another --label."
        )


def label_key(spelling: str) -> Decimal | str:
    """What two spellings of one label share: its exact value if it is a number."""
    number = exact_number(spelling.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return spelling if number is None else number


def _is_whole(key: Decimal | str) -> bool:
    return isinstance(key, Decimal) and key == key.to_integral_value()
