"""Making each item's successor its target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_name, check_names, require_new_column
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, lengths_of, offsets_of, sum_runs
from beam_tensor.arrow.sublists import sublists
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows, with_columns, with_recounted
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.tally import Fate
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.ids import holds_ids
from beam_tensor.steps.lists import open_lists
from beam_tensor.steps.step import RowStage, Step
from beam_tensor.steps.vocabulary.table import LEAST_ID

_NO_TARGET = 0


class ShiftStep(Step, RowStage):
    name = "Shift"
    keeps_rows, drops_rows = False, True

    def __init__(self, columns: str | Sequence[str], *, into: str = "target", scored: str | None = None) -> None:
        self.columns, self.into = check_names("Shift: columns", columns), check_name("Shift: into", into)
        self.scored = None if scored is None else check_name("Shift: scored", scored)
        self.label = f"{', '.join(self.columns)} into {into}"

    def __call__(self, chunk: Chunk, /) -> Chunk:
        require_new_column(self.name, self.into, chunk.table.schema.names, "Set `into` to another name.")
        lists = self._open(chunk.table)
        first = lists[self.columns[0]]
        targets, lengths = self._targets(chunk.table.field(self.columns[0]), lists)
        has_target = sum_runs(targets != _NO_TARGET, lengths) > 0
        chunk = drop_rows(chunk, ~has_target, "has no target")

        table, rows = chunk.table, np.flatnonzero(has_target)
        for name, column in lists.items():
            shorter = sublists(column, np.zeros(len(rows), np.int64), lengths[rows], rows)
            table = table.set_column(
                table.schema.get_field_index(name), table.field(name).with_type(shorter.type), shorter
            )
        chunk = with_recounted(chunk, table, Fate.TRUNCATED)
        items = pa.array(targets[np.repeat(has_target, lengths)])
        target = as_lists(
            items, lengths[rows], first.type if first.type.value_type == items.type else pa.list_(items.type)
        )
        changes = {marks.PAD_ID: None, marks.PAD_VALUE: None, marks.SCORED_BY: None, marks.TARGETS: "true"}
        field = marks.with_marks(table.field(self.columns[0]), changes)
        table = table.append_column(field.with_name(self.into).with_type(target.type), target)
        if self.scored is not None and self.scored not in self.columns:
            table = table.drop_columns(self.scored)
        return with_columns(chunk, table, made=[self.into])

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        return replace(facts, size=facts.size and 2 * facts.size)

    def _open(self, table: pa.Table) -> dict[str, pa.Array]:
        """Return the lists that have an entry for each event, by name."""
        named = [*self.columns, *filter(None, [self.scored])]
        lists = dict(zip(named, open_lists(self.name, table, named), strict=True))
        if (group := marks.mark_of(table.field(named[0]), marks.GROUP)) is not None:
            siblings = [field.name for field in table.schema if marks.mark_of(field, marks.GROUP) == group]
            lists |= zip(siblings, open_lists(self.name, table, siblings), strict=True)
        lengths = lengths_of(lists[named[0]])
        for name, column in lists.items():
            if (differs := lengths_of(column) != lengths).any():
                fault = f"Shift: {name!r} and {named[0]!r} describe the same events, but differ in length"
                mend = f"Cut them alike, cut them after Shift, or leave {name!r} out with Select."
                raise RowError(int(differs.argmax()), fault, mend)
        return lists

    def _targets(self, field: pa.Field, lists: dict[str, pa.Array]) -> tuple[np.ndarray, Indices]:
        """Return the targets of all rows end to end, and how many each row has."""
        items, lengths = as_ragged(lists[field.name])
        items = items.cast(pa.int32()) if pa.types.is_null(items.type) else items
        if not pa.types.is_integer(items.type):
            raise TensorError(f"Shift: column {field.name!r} holds {items.type}, not ids. Put Vocabulary first.")
        self._require_known_targets(field)
        ids, is_target = items.fill_null(_NO_TARGET).to_numpy(), np.asarray(items.is_valid(), bool)
        if self.scored is not None:
            is_target = is_target & _flags(self.scored, lists[self.scored])
        follows = np.ones(len(ids), bool)
        follows[offsets_of(lengths)[:-1][lengths > 0]] = False
        if holds_ids(field):
            is_target = is_target & (ids >= LEAST_ID)
        elif (is_lost := is_target & follows & (ids == _NO_TARGET)).any():
            row = int(np.searchsorted(offsets_of(lengths), is_lost.argmax(), side="right")) - 1
            fault = f"Shift: column {field.name!r} holds the id {_NO_TARGET}, which stands for no target"
            raise RowError(row, fault, "Put Vocabulary first, or add 1 to the ids with Compute.")
        return (ids * is_target)[follows], np.maximum(lengths - 1, 0)

    def _require_known_targets(self, field: pa.Field) -> None:
        if self.scored is None and (scored := marks.mark_of(field, marks.SCORED_BY)):
            raise TensorError(
                f"Shift: column {field.name!r} also holds the events of earlier splits, which must not be targets. "
                f"Set `scored` to {scored!r}, and name that column in the `columns` of Group and of any Select too."
            )
        if marks.mark_of(field, marks.CHANGED_IDS):
            raise TensorError(
                f"Shift: Compute has changed the ids in column {field.name!r}, so those of nulls and unknown values, "
                "which must not be targets, cannot be told. Put Compute before the step that gave the ids, or after "
                "Shift. Slices, list_filter() and casts may stay where they are."
            )


def _flags(name: str, lists: pa.Array) -> np.ndarray:
    flags = as_ragged(lists).items
    if not (pa.types.is_boolean(flags.type) or pa.types.is_null(flags.type)):
        raise TensorError(f"Shift: `scored` must name lists of bools, but {name!r} holds {flags.type}.")
    return np.asarray(flags.cast(pa.bool_()).fill_null(False), bool)
