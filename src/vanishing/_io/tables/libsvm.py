"""LIBSVM and svmlight text: a label, then index:value for each feature that is not zero.

scikit-learn's reader refuses unsorted indices, names no lines, and is slow to import.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from vanishing._blocks import slices
from vanishing._errors import InputError
from vanishing._io.tables.numbers import label_gaps
from vanishing._io.tables.source import Source, Span
from vanishing._io.tables.table import (
    FRAME_CELLS,
    MAX_COLUMNS,
    Batch,
    Hints,
    Origin,
    Piece,
    Table,
    quoted,
)
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices

PIECE_BYTES = 2**22
#: Repeated groups are atomic, since possessive ones can match in part in Python 3.11.2.
_PAIR = r"[0-9]++:[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?>(?:[eE][+-]?+[0-9]++)?)"
_SPACE, _END = r"[ \t\f\v]", r"(?:[ \t\f\v]++|(?![^#\n]))"
#: Matches any line. Its groups are the label, the query, the pairs, and a first faulty word.
_LINE = re.compile(
    rf"^{_SPACE}*+(?:([^\s:#]++){_END})?(qid:[^\s#]++{_END})?"
    rf"((?>(?:{_PAIR}{_END})*))([^\s#]*+).*+",
    re.ASCII | re.MULTILINE,
)
_LOOKS_LIKE = re.compile(
    r"\s*(?:(?:[^\s:,;]+|\d+(?:,\d+)+)\s+)?"
    r"(?:qid:\S+\s+)?(?:0|[1-9]\d*):[^\s:,;]+(?:\s+\d+:\S+)*\s*"
)


class _Entries(NamedTuple):
    """Rows, and their values as coordinates."""

    lines: Indices
    labels: Array
    rows: Indices
    #: Floats, since an index that is about to be refused may not fit an integer.
    indices: Floats
    values: Floats


def is_libsvm(lines: list[str]) -> bool:
    """Whether most lines that are more than a label are index:value pairs."""
    texts = [text for line in lines[:200] if (text := line.partition("#")[0].strip())]
    telling = [text for text in texts if len(text.split()) > 1 or ":" in text]
    return 2 * sum(bool(_LOOKS_LIKE.fullmatch(text)) for text in telling) > len(telling)


def open_libsvm(name: str, sources: Sequence[Source], hints: Hints) -> Table:
    """Open files that together make one table. The label becomes the last column."""
    cuts = [source.cut_short(_last_pair(source), 2, ends_in_number=True) for source in sources]
    spans = [
        (Origin(source.name, "line", label_gaps=label_gaps(hints)), span)
        for source, (trim, _) in zip(sources, cuts, strict=True)
        for span in source.spans(PIECE_BYTES, hints.skip or 0, trim)
    ]
    lowest, highest = 1, 0
    for origin, span in track(spans, "Scanning", len(spans)):
        entries = _parse(origin, span)
        if len(entries.indices):
            _check_indices(origin, entries, hints)
            lowest = min(lowest, int(entries.indices.min()))
            highest = max(highest, int(entries.indices.max()))
    base = lowest if hints.index_base is None else hints.index_base
    n_features = hints.n_features or max(highest + 1 - base, 1)
    if highest - base >= n_features:  # It took the whole file to learn that indices start at 0.
        return open_libsvm(name, sources, replace(hints, index_base=base, n_features=n_features))
    return Table(
        name,
        n_features + 1,
        [Piece(origin, partial(_read, origin, span, base, n_features)) for origin, span in spans],
        (*sources[0].wrapping, f"LIBSVM, indices from {base}"),
        label=n_features,
        label_name="label",
        index_base=base,
        remarks=tuple(remark for _, remarks in cuts for remark in remarks),
    )


def _last_pair(source: Source) -> list[str]:
    """The index and the value with which an unfinished line ends, as far as they have digits."""
    line = source.decode(source.unfinished_line())
    found = re.fullmatch(r"[^#]*\s(\d+)(?::[-+.]*([^\s#]*))?", line)
    return [*filter(None, found.groups())] if found else []


def _read(
    origin: Origin, span: Span, index_base: int, n_features: int, verbatim: tuple[int, ...]
) -> Iterator[Batch]:
    entries = _parse(origin, span)
    for label in pd.unique(entries.labels) if n_features in verbatim else ():
        if "," in label:
            raise InputError(
                f"{origin.at(entries.lines[entries.labels == label][0])}: {quoted(label)} lists "
                "several labels, so this is a multilabel file. Give each row one label."
            )
    columns = entries.indices.astype(np.intp) - index_base
    n_skipped = span.n_lines - len(entries.lines)
    for part in slices(len(entries.lines), max(FRAME_CELLS // n_features, 1)):
        within = slice(*np.searchsorted(entries.rows, [part.start, part.stop]))
        X = np.zeros((part.stop - part.start, n_features))
        X[entries.rows[within] - part.start, columns[within]] = entries.values[within]
        frame = pd.DataFrame(X, index=entries.lines[part], copy=False)
        frame[n_features] = entries.labels[part]
        yield Batch(frame, 0 if part.start else n_skipped)


def _parse(origin: Origin, span: Span) -> _Entries:
    lines, labels, pairs = [], [], []
    found = _LINE.findall(span.read().decode())
    for line, (label, query, entries, fault) in enumerate(found, span.first_line):
        if fault:
            raise InputError(
                f"{origin.at(line)}: {quoted(fault)} is not an index, a colon and a finite "
                "number, such as 3:0.5."
            )
        if entries or query or label.strip():
            lines.append(line)
            labels.append(label)
            pairs.append(entries)
    rows = np.repeat(np.arange(len(lines)), [each.count(":") for each in pairs])
    # fromstring takes the GIL anew for each number, which stalls the other reading threads.
    joined = " ".join(pairs).replace(":", " ")
    indices, values = (np.loadtxt([joined]) if len(rows) else np.zeros(0)).reshape(-1, 2).T
    return _Entries(np.array(lines, np.intp), np.array(labels, object), rows, indices, values)


def _check_indices(origin: Origin, entries: _Entries, hints: Hints) -> None:
    def refuse(entry: np.intp, problem: str) -> InputError:
        line = entries.lines[entries.rows[entry]]
        return InputError(f"{origin.at(line)}: index {entries.indices[entry]:.15g} {problem}")

    indices, base = entries.indices, 1 if hints.index_base is None else hints.index_base
    if hints.index_base == 1 and not indices.all():
        raise refuse(
            indices.argmin(), "appears, but indices start at 1. Give --index-base 0 if they do not."
        )
    if hints.n_features and (beyond := indices - base >= hints.n_features).any():
        needed = indices[beyond.argmax()] + 1 - base
        problem = f"needs {needed:.15g} features, but the model has {hints.n_features}."
        raise refuse(beyond.argmax(), problem)
    if (beyond := indices > MAX_COLUMNS).any():
        problem = f"is past the limit of {MAX_COLUMNS:,}. Renumber the features in use."
        raise refuse(beyond.argmax(), problem)
    places = entries.rows * (MAX_COLUMNS + 1) + indices.astype(np.int64)
    order = np.argsort(places, kind="stable")
    if (repeated := np.diff(places[order]) == 0).any():
        raise refuse(order[repeated.argmax()], "appears twice. Keep one of its values.")
