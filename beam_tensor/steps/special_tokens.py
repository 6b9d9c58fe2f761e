"""Keeping the tokens that open and close a text, such as BERT's [CLS] and [SEP], when its ids are truncated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices, offsets_of
from beam_tensor.arrow.sequences import Sequences
from beam_tensor.arrow.take import take_runs
from beam_tensor.chunks import marks
from beam_tensor.errors import RowError


def tokens_at_risk(column: Sequences, width: int, keep: str) -> Indices:
    """Return for each innermost list how many special tokens stand at the end that a cut to `width` removes."""
    lengths = column.lengths[-1]
    at_risk = np.zeros_like(lengths)
    tokens = marks.integers_of(column.field, marks.CLOSING_IDS if keep == "start" else marks.OPENING_IDS)
    if not tokens or not pa.types.is_integer(column.items.type):
        return at_risk
    long = np.flatnonzero((lengths > width) & (lengths >= len(tokens)))
    starts = offsets_of(lengths)[long] + (lengths[long] - len(tokens) if keep == "start" else 0)
    # An earlier step may have cut the list, so the mark alone does not say that the tokens are there.
    found = column.items.take((starts[:, None] + np.arange(len(tokens))).ravel()).to_numpy(zero_copy_only=False)
    at_risk[long[(found.reshape(-1, len(tokens)) == tokens).all(axis=1)]] = len(tokens)
    return at_risk


def spare_special_tokens(step: str, columns: Sequence[Sequences], width: int, keep: str) -> list[Sequences]:
    """Move the special tokens of long lists into the `width` items that truncation keeps. No length changes.

    A column without special tokens, such as the ids' labels, moves with the ids wherever it is as long as they are.
    """
    risks = [tokens_at_risk(column, width, keep) for column in columns]
    leaders = [(column, at_risk) for column, at_risk in zip(columns, risks, strict=True) if at_risk.any()]
    for column, at_risk in leaders:
        _require_room(step, column, at_risk, width)
    spared = []
    for column, moved in zip(columns, risks, strict=True):
        for leader, at_risk in leaders:
            moved = np.where((moved == 0) & (column.lengths[-1] == leader.lengths[-1]), at_risk, moved)
        spared.append(_move_inside(column, moved, width, keep) if moved.any() else column)
    return spared


def _require_room(step: str, column: Sequences, at_risk: Indices, width: int) -> None:
    special = sum(len(marks.integers_of(column.field, mark)) for mark in (marks.OPENING_IDS, marks.CLOSING_IDS))
    if width < special:
        raise RowError(
            column.row_of(len(column.lengths) - 1, int(at_risk.argmax())),
            f"{step}: column {column.field.name!r} has {special} special tokens, which do not fit length {width}",
            "Truncate to a greater length.",
        )


def _move_inside(column: Sequences, moved: Indices, width: int, keep: str) -> Sequences:
    """Put each list together again from three runs of its items."""
    lengths = column.lengths[-1]
    lost = np.where(moved > 0, lengths - width, 0)
    text, zero = lengths - lost - moved, np.zeros_like(lengths)
    if keep == "start":
        starts, sizes = (zero, text + lost, text), (text, moved, lost)
    else:
        starts, sizes = (moved, zero, moved + lost), (lost, moved, text)
    runs = np.column_stack(starts) + offsets_of(lengths)[:-1, None]
    return replace(column, items=take_runs(column.items, runs.ravel(), np.column_stack(sizes).ravel()))
