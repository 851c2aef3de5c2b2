"""Draw the sample for a search, in two passes over the rows."""

from functools import partial

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows, require_finite
from vanishing._errors import InputError
from vanishing._fitting.sample import SAMPLE_ROWS, Sample, sample
from vanishing._typing import Array, Floats, Indices

_MAX_GROUPS = 256


def draw_with_head(
    rows: Rows, *, grouped: bool, size: int | None = None
) -> tuple[Sample, Floats, Indices]:
    """A sample, the first rows in their own order, and a canonical order of the columns.

    NaN stands for a gap. If `grouped`, the groups get equal shares of the sample.
    """
    size = size or int(np.clip(2**20 // rows.n_columns, 4096, SAMPLE_ROWS))
    columns, head = rows.reduce(partial(_outline, size), partial(_joined, size))
    take = partial(sample, size=size, stratified=grouped, columns=columns, allow_gaps=True)
    drawn = take(rows)
    if drawn.classes is not None and drawn.class_counts is not None:
        if len(drawn.classes) < 2 or drawn.class_counts.sum() < 2 * len(drawn.classes):
            raise InputError(
                f"There are {len(drawn.classes)} groups among {drawn.class_counts.sum()} rows. "
                "Conserved quantities need two or more trajectories, of several rows each."
            )
        if len(drawn.classes) > _MAX_GROUPS:
            # A row or two from each of many groups would show nothing of how a group varies.
            largest = np.argsort(-drawn.class_counts, kind="stable")[: len(drawn.classes) // 2]
            chosen = drawn.classes[np.sort(largest)[:: max(len(largest) // _MAX_GROUPS, 1)]]
            drawn = take(rows.map(partial(_in_groups, chosen)))
    return drawn, head, columns.order


def _outline(size: int, block: Block) -> tuple[ColumnSummary, Floats]:
    X = block.X
    if not np.isfinite(X).all():
        require_finite(X, allow_gaps=True)
        X = np.nan_to_num(X)  # The summary serves only to put the columns in order.
    return ColumnSummary.of_block(Block(X)), block.X[:size].copy()


def _joined(
    size: int, first: tuple[ColumnSummary, Floats], second: tuple[ColumnSummary, Floats]
) -> tuple[ColumnSummary, Floats]:
    head = first[1]
    if len(head) < size:
        head = np.concatenate([head, second[1][: size - len(head)]])
    return first[0].merged(second[0]), head


def _in_groups(chosen: Array, block: Block) -> Block:
    assert block.labels is not None
    kept = np.isin(block.labels, chosen)
    return Block(block.X[kept], block.labels[kept])
