"""Making rows of lists from events, and counting what becomes of each."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.limits import MAX_ROW_BYTES, format_bytes
from beam_tensor.arrow.ragged import Indices, as_lists, combined, offsets_of
from beam_tensor.arrow.schemas import ragged_levels
from beam_tensor.arrow.sizes import row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import count_truncation
from beam_tensor.chunks.chunk import Chunk, Dropped
from beam_tensor.chunks.items import count_real_items, items_by_row
from beam_tensor.chunks.tally import Fate, Tally, count_items, count_rows
from beam_tensor.errors import RowError
from beam_tensor.steps.group.options import EVENT, KEY, GroupOptions

_MAX_KEY_SHOWN = 200


class Runs(NamedTuple):
    """Run i is the events `rows[offsets[i]:offsets[i + 1]]`: one history, or the part of it that is at hand."""

    rows: Indices
    offsets: Indices
    # The events of the first run's history that come before it, and of the last run's that come after it.
    before: int = 0
    after: int = 0

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def outside(self) -> tuple[Indices, Indices]:
        """Return for each run how many events of its history come before it, and after it."""
        before, after = np.zeros((2, len(self.offsets) - 1), np.int64)
        before[:1], after[-1:] = self.before, self.after
        return before, after

    def ends(self, counts: Indices, keep: str) -> Indices:
        """Return the rows of the first or last `counts[i]` events of each run."""
        starts = self.offsets[:-1] if keep == "start" else self.offsets[1:] - counts
        places = offsets_of(counts)
        return self.rows[np.arange(places[-1]) + np.repeat(starts - places[:-1], counts)]


def make_lists(events: Chunk, runs: Runs, options: GroupOptions) -> tuple[Chunk, Indices]:
    """Return a row for each run of which something is kept, with its key as a struct; and the numbers of those runs."""
    lengths, (before, after) = runs.lengths, runs.outside()
    totals, ahead = before + lengths + after, before if options.keep == "start" else after
    is_short = totals < options.min_length
    joining = np.where(is_short, 0, lengths)
    kept = joining if options.max_length is None else np.clip(options.max_length - ahead, 0, joining)
    listed, rows, present = options.listed(events.table.schema), runs.ends(kept, options.keep), np.flatnonzero(kept)

    firsts = rows[offsets_of(kept)[present]]
    fields, columns = [events.table.field(KEY)], [combined(events.table.column(KEY)).take(firsts)]
    items = Chunk(events.table.select(listed)).take(rows).table
    for field, column in zip(items.schema, items.columns, strict=True):
        columns.append(as_lists(combined(column), kept[present], pa.list_(field.type)))
        # A list of lengths is data, while a list of masks is still a mask.
        derived = marks.mark_of(field, marks.DERIVED) if ragged_levels(field.type) else None
        changes = {marks.DERIVED: derived, marks.BOUNDARIES: None, marks.GROUP: ",".join(options.by)}
        fields.append(marks.with_marks(field, changes).with_type(columns[-1].type).with_nullable(True))
    lists = events.with_rows(pa.Table.from_arrays(columns, schema=pa.schema(fields)), firsts)
    lists = replace(lists, truncated=None, lengths={})

    short = runs.ends(lengths - joining, "start")
    tally = count_rows(Fate.DROPPED, len(short)) + count_rows(Fate.MERGED, joining.sum() - len(present))
    lists = lists.with_counts(tally + count_events(events.table, listed, short, rows))
    if options.max_length is not None:  # by the one run of each history that is sure to keep an event
        lists = count_truncation(lists, ((totals > options.max_length) & (ahead == 0))[present], {})
    if EVENT in events.table.schema.names:
        whole_events = replace(events, table=pa.Table.from_struct_array(combined(events.table.column(EVENT))))
        reason = f"its group has fewer than {options.min_length} rows"
        lists = replace(lists, dropped=(Dropped(whole_events, short, reason),))
    return lists, present


def count_events(events: pa.Table, listed: list[str], dropped: Indices, kept: Indices, makes: bool = True) -> Tally:
    """Count the items of events, of which those neither dropped nor kept are truncated.

    A value becomes an item as it is cut off, or kept by a caller that `makes` lists. A list's were counted before.
    """
    tally: Tally = Counter()
    for name in listed:
        if (items := items_by_row(events, name)) is None:
            if ragged_levels(events.field(name).type):  # a mask, which holds no items
                continue
            cut = events.num_rows - len(dropped) - len(kept)
            tally += count_items(Fate.IN, {name: cut + len(kept) * makes})
        else:
            cut = items.sum() - items[dropped].sum() - items[kept].sum()
            tally += count_items(Fate.DROPPED, {name: items[dropped].sum()})
        tally += count_items(Fate.TRUNCATED, {name: cut})
    return tally


def too_large(table: pa.Table, row: int, size: int) -> RowError:
    key = ", ".join(f"{name} = {value!r}" for name, value in table.column(KEY)[row].as_py().items())[:_MAX_KEY_SHOWN]
    return RowError(
        row,
        f"Group: the row for {key} takes at least {format_bytes(size)}, and the limit is {format_bytes(MAX_ROW_BYTES)}",
        "Limit it with `max_length` or `gap`, list fewer `columns`, or leave that key out with Filter.",
    )


def finish(lists: Chunk) -> Chunk:
    """Give the key its own columns again. Its items, if it has any, count as made here."""
    keys, others = pa.Table.from_struct_array(combined(lists.table.column(KEY))), lists.table.drop_columns(KEY)
    table = pa.Table.from_arrays([*keys.columns, *others.columns], schema=pa.schema([*keys.schema, *others.schema]))
    return lists.with_table(table, count_items(Fate.IN, count_real_items(keys)))


def check_sizes(lists: Chunk, events: Chunk, firsts: Indices) -> None:
    """Refuse a row past the size limit. Row i began as row `firsts[i]` of `events`, which the error is to name."""
    if lists.table.nbytes > MAX_ROW_BYTES / 8:  # a bit counts as a byte
        sizes = row_bytes(lists.table)
        if sizes.max() > MAX_ROW_BYTES:
            raise too_large(events.table, int(firsts[sizes.argmax()]), sizes.max())
