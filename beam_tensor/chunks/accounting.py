"""The changes that a step can make to a chunk, each with the counts that keep the report in balance."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import Indices, sum_runs
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import ORIGIN_ROW_BITS, Chunk, Dropped
from beam_tensor.chunks.items import count_real_items, items_by_row
from beam_tensor.chunks.tally import (
    GONE,
    RULES,
    Count,
    Fate,
    Tally,
    count_by_rule,
    count_items,
    count_rows,
    rename_counts,
)

Mask = NDArray[np.bool_]


def items_of(chunk: Chunk) -> Counter[str]:
    return count_real_items(chunk.table, chunk.lengths)


def drop_rows(chunk: Chunk, dropped: Mask, reason: str | Callable[[Chunk], pa.Array]) -> Chunk:
    """Remove rows, count them and their items, and offer them as dead letters.

    `reason` is one text for all, or makes a text for each of the dropped rows. Call this even if no row is dropped:
    it is how the dead letters' schema is known before the job starts.
    """
    rows = np.flatnonzero(dropped)
    kept = remove_rows(chunk, dropped, Fate.DROPPED).with_counts(_count_by_source(chunk, rows, rule=""))
    return replace(kept, dropped=(*chunk.dropped, Dropped(chunk, rows, reason)))


def drop_by_rules(chunk: Chunk, failed: Indices, reasons: Mapping[str, str]) -> Chunk:
    """Like `drop_rows`, given the reason of each rule by its name, and the rule that each row failed, or -1."""
    by_rule = {name: np.flatnonzero(failed == index) for index, name in enumerate(reasons)}
    tally = count_by_rule({name: len(rows) for name, rows in by_rule.items()})
    for name, rows in by_rule.items():
        tally += _count_by_source(chunk, rows, name)
    rows = np.flatnonzero(failed >= 0)
    dropped = Dropped(chunk, rows, lambda _: pa.array(reasons.values()).take(failed[rows]))
    return replace(remove_rows(chunk, failed >= 0, Fate.DROPPED).with_counts(tally), dropped=(*chunk.dropped, dropped))


def _count_by_source(chunk: Chunk, rows: Indices, rule: str) -> Tally:
    """Count dropped rows under the names that `Concat` gave their sources."""
    tally: Tally = Counter()
    if chunk.origins is not None and len(rows):
        files, first = chunk.origins[rows] >> ORIGIN_ROW_BITS, 0
        for source in chunk.numbering.sources:
            if source.name:
                count = Count(Fate.DROPPED_FROM, source=source.name, detail=(RULES, rule))
                tally[count] += int(np.count_nonzero((first <= files) & (files < first + source.files)))
            first += source.files
    return +tally


def remove_rows(chunk: Chunk, removed: Mask, fate: Fate) -> Chunk:
    if not removed.any():
        return chunk
    kept = chunk.take(np.flatnonzero(~removed))
    items = count_items(fate, items_of(chunk) - items_of(kept))
    return kept.with_counts(count_rows(fate, len(chunk) - len(kept)) + items)


def repeat_rows(chunk: Chunk, times: Indices) -> Chunk:
    """Give each row once or more, and count the copies and their items."""
    more = chunk.take(np.repeat(np.arange(len(chunk)), times))
    items = count_items(Fate.REPEATED, items_of(more) - items_of(chunk))
    return more.with_counts(count_rows(Fate.ADDED, int(times.sum()) - len(times)) + items)


def merge_rows(chunk: Chunk, table: pa.Table, counts: Indices) -> Chunk:
    """Return `table`, in which row i joins the next `counts[i]` rows of the chunk and has all their items."""
    merged = chunk.with_new_rows(table, count_rows(Fate.MERGED, int(counts.sum()) - len(counts)))
    return replace(merged, lengths={name: sum_runs(items, counts) for name, items in chunk.lengths.items()})


def count_truncation(chunk: Chunk, truncated: Mask, items: Mapping[str, int]) -> Chunk:
    """Count that some rows have lost this many items of each column."""
    if not truncated.any():
        return chunk
    before = np.zeros(len(chunk), bool) if chunk.truncated is None else chunk.truncated
    again = int(np.count_nonzero(truncated & before))
    rows = count_rows(Fate.TRUNCATED, int(truncated.sum()) - again) + count_rows(Fate.TRUNCATED_AGAIN, again)
    return replace(chunk.with_counts(rows + count_items(Fate.TRUNCATED, items)), truncated=truncated | before)


def with_columns(
    chunk: Chunk, table: pa.Table, made: Collection[str] = (), renamed: Mapping[str, str] | None = None
) -> Chunk:
    """Return the same rows with the columns of `table`.

    A column holds the items of its namesake in the chunk, or of the one that `renamed` (from old name to new) says.
    If there is none, or it is among `made`, its items count as read. Those of a column that nothing holds any more
    leave the report's totals. Padded columns stay known as such, whatever becomes of their lengths.
    """
    renamed, names = renamed or {}, table.schema.names
    stay = {*names} - {*made, *renamed.values()}
    new_names = {old: renamed.get(old, old if old in stay else GONE) for old in chunk.table.schema.names}
    old_names = {new: old for old, new in new_names.items() if new != GONE}

    fields, lengths = [], {}
    for field in table.schema:
        if (old := old_names.get(field.name)) is not None:
            for mark in (marks.LENGTHS, marks.SEGMENTS):
                if (target := marks.mark_of(field, mark)) is not None:
                    field = marks.with_marks(field, {mark: new_names.get(target, GONE)})
                    is_lost = new_names.get(target, GONE) == GONE
                    if is_lost and (items := items_by_row(chunk.table, old, chunk.lengths)) is not None:
                        lengths[field.name] = items
            if (target := marks.mark_of(field, marks.SHAPED_BY)) and target in renamed:
                field = marks.with_marks(field, {marks.SHAPED_BY: renamed[target]})
        fields.append(field)
    changed = replace(chunk, table=pa.Table.from_arrays(table.columns, schema=pa.schema(fields)), lengths=lengths)

    left_out = sum(items for name, items in items_of(chunk).items() if new_names[name] == GONE)
    new_items = {name: items for name, items in items_of(changed).items() if name not in old_names}
    tally = count_items(Fate.LEFT_OUT, {GONE: left_out}) + count_items(Fate.IN, new_items)
    return replace(changed, tally=rename_counts(chunk.tally, new_names) + tally)


def with_recounted(chunk: Chunk, table: pa.Table, lost: Fate = Fate.DROPPED) -> Chunk:
    """Return the same rows in other types or shapes. Items that appear count as read, and those that go as `lost`."""
    padded = [field.name for field in table.schema if marks.has_padding(field)]
    lengths = {name: items for name, items in chunk.lengths.items() if name in padded}
    changed = replace(chunk, table=table, lengths=lengths)
    before, after = items_of(chunk), items_of(changed)
    return changed.with_counts(count_items(Fate.IN, after - before) + count_items(lost, before - after))
