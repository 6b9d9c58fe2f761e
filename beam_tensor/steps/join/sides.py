"""What is done to each side of a join before and after they meet, however they do."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_columns, require_new_column
from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.layouts import safe_to_take
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.schemas import unify
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, drop_rows, with_columns
from beam_tensor.chunks.cells import real_rows
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.joining import check_marks_agree
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.tally import count_details
from beam_tensor.errors import TensorError
from beam_tensor.steps.ids import holds_ids
from beam_tensor.steps.join.keys import common_types, other_keys, read_keys
from beam_tensor.steps.join.options import OTHER_KEYS, OTHER_VALUES, JoinOptions
from beam_tensor.steps.keys import without_filler
from beam_tensor.steps.step import RowStage

# Arrow and Parquet do not all take a struct without fields, so the values always have this one. It is null, as all
# of them are, in a row without a match.
_MATCHED = f"{PRIVATE}join.matched"


@dataclass
class PackOther(RowStage):
    """Leaves of the other table the rows that can match and the columns that are wanted, and none of its counts."""

    options: JoinOptions
    keeps_rows = False
    bounded_growth = True

    def __call__(self, chunk: Chunk) -> Chunk:
        options, schema = self.options, chunk.table.schema
        added = [name for name in options.added(schema) if name != marks.ROW_MASK or not marks.has_row_mask(schema)]
        require_columns("Join: in `other`", [*options.keys, *added], schema.names)
        chunk = without_filler(chunk)
        keys = chunk.table.select(options.keys)
        is_whole = read_keys(keys, common_types(keys, keys, options), options).is_whole
        chunk = chunk.with_table(chunk.table.append_column(_MATCHED, pa.array(np.ones(len(chunk), bool))))
        values = with_columns(chunk, chunk.table.select([*added, _MATCHED])).table
        values = conform(values, unify([("", values.schema), ("", pa.schema([]))]))  # lets every column be null
        packed = pa.table({OTHER_KEYS: as_struct(keys), OTHER_VALUES: as_struct(values)})
        return replace(chunk.with_new_rows(packed if is_whole.all() else packed.filter(is_whole)), tally=Counter())


def check_sides(rows: pa.Table, other: pa.Table, options: JoinOptions) -> tuple[pa.DataType, ...]:
    """Refuse sides that cannot be joined, and return the types in which their keys are compared."""
    require_columns("Join", options.keys, rows.schema.names)
    keys = other_keys(other[:0])
    for name in options.on:
        _check_ids(rows.field(name), keys.field(name))
    for field in other.field(OTHER_VALUES).type:
        mend = "Name the columns to add in `columns`, or first give this one another name with Select."
        require_new_column("Join", field.name, rows.schema.names, mend)
    return common_types(rows, keys, options)


def take_matches(values: pa.Array, found: Indices) -> pa.Array:
    """Return the other table's values at the rows that were found, and null for -1."""
    missing = found < 0
    return safe_to_take(values).take(pa.array(found, mask=missing if missing.any() else None))


def finish(chunk: Chunk, matches: pa.Array, options: JoinOptions) -> Chunk:
    """Add each row's match to it or drop the row, and count the rows with and without one."""
    is_matched, real = np.asarray(matches.is_valid(), bool), real_rows(chunk)
    counted = is_matched if real is None else is_matched[real]
    matched = int(np.count_nonzero(counted))
    chunk = chunk.with_counts(count_details("rows", {"matched": matched, "unmatched": len(counted) - matched}))
    if options.how != "left":
        dropped: Mask = is_matched if options.how == "anti" else ~is_matched
        reason = f"Join: {'a' if options.how == 'anti' else 'no'} match for {', '.join(options.keys)}"
        chunk, matches = drop_rows(chunk, dropped, reason), safe_to_take(matches).filter(~dropped)
    table = chunk.table
    for field, column in zip(matches.type, matches.flatten(), strict=True):
        table = table if field.name == _MATCHED else table.append_column(field, column)
    return with_columns(chunk, table)


def _check_ids(ours: pa.Field, theirs: pa.Field) -> None:
    for field in (ours, theirs):
        require_distinct_ids("Join", field)
    check_marks_agree([("the rows", pa.schema([ours])), ("`other`", pa.schema([theirs]))])
    if holds_ids(ours) and not holds_ids(theirs):
        raise TensorError(
            f"Join: an earlier step has replaced the values of {ours.name!r} with ids, which `other` does not seem to "
            "have. Put Join before that step. If `other` does hold these ids, join on a copy that Compute makes, "
            f"as in {{{ours.name}: '{ours.name} + 0'}}."
        )


def as_struct(table: pa.Table) -> pa.Array:
    return pa.StructArray.from_arrays([combined(column) for column in table.columns], fields=list(table.schema))
