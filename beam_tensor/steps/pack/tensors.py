"""Turning gathered rows into tensors, with the ids and positions of their segments."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import require_new_column
from beam_tensor.arrow.blanks import blank_for
from beam_tensor.arrow.limits import MAX_ROW_BYTES, check_bytes
from beam_tensor.arrow.ragged import Indices, allocate, as_bytes, as_ragged, combined, from_bytes, offsets_of, sum_runs
from beam_tensor.arrow.sizes import fixed_bytes, row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.padding import default_pad_value, holds_labels
from beam_tensor.kernels.packing import label_segments
from beam_tensor.steps.pack.gather import SEGMENT_LENGTHS
from beam_tensor.steps.pack.options import PackOptions
from beam_tensor.steps.slots import Slots
from beam_tensor.steps.step import RowStage

_LABEL = np.dtype(np.int32)


@dataclass(frozen=True)
class PackTensors(RowStage):
    """Pads the packed columns to `length`, and adds the ids and the positions of their segments."""

    options: PackOptions
    bounded_growth = pads = True

    def output_bytes(self, chunk: Chunk) -> Indices:
        others = chunk.table.drop_columns(list(self.options.columns))
        return row_bytes(others) + self._tensor_bytes(chunk.table.schema)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        options, size = self.options, self._tensor_bytes(chunk.table.schema)
        check_bytes("Pack: one packed row", size, MAX_ROW_BYTES, "Set a shorter `length`.")
        segments, counts = as_ragged(combined(chunk.table.column(SEGMENT_LENGTHS)))
        lengths = np.array(segments, np.int64)
        used = sum_runs(lengths, counts)
        slots = Slots(offsets_of(used)[:-1], used, options.length, left=False)

        table, firsts = chunk.table.drop_columns(SEGMENT_LENGTHS), offsets_of(lengths)[:-1]
        for name in options.columns:
            tensor = _tensor(table.field(name), combined(table.column(name)).flatten(), slots, firsts, options)
            table = table.set_column(table.schema.get_field_index(name), *tensor)
        if options.segment_column or options.position_column:
            table = self._with_labels(table, slots, lengths, counts)
        remembered = {} if options.segment_column else dict.fromkeys(options.columns, used)
        return replace(chunk, table=table, lengths={**chunk.lengths, **remembered})

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        """Packed rows are nearly full, so their size follows from the items and not from the most rows possible."""
        if before.size is None or before.schema is None:
            return facts
        growth = self._tensor_bytes(before.schema) / max(1, self._item_bytes(before.schema))
        return replace(facts, size=before.size * growth)

    def _with_labels(self, table: pa.Table, slots: Slots, lengths: Indices, counts: Indices) -> pa.Table:
        arguments = ("segment_column", "position_column")
        labels = [allocate((len(counts), self.options.length), _LABEL) for _ in arguments]
        label_segments(lengths, counts, *labels)
        for argument, cells in zip(arguments, labels, strict=True):
            if name := getattr(self.options, argument):
                require_new_column("Pack", name, table.schema.names, f"Set `{argument}` to another name.")
                array = slots.nest(pa.array(cells.reshape(-1)))
                table = table.append_column(marks.derived_field(name, array.type), array)
        return table

    def _tensor_bytes(self, schema: pa.Schema) -> int:
        options = self.options
        labels = _LABEL.itemsize * (bool(options.segment_column) + bool(options.position_column))
        return options.length * labels + self._item_bytes(schema)

    def _item_bytes(self, schema: pa.Schema) -> int:
        options = self.options
        return options.length * sum(fixed_bytes(schema.field(name).type.value_type) for name in options.columns)


def _tensor(
    field: pa.Field, items: pa.Array, slots: Slots, firsts: Indices, options: PackOptions
) -> tuple[pa.Field, pa.Array]:
    value = default_pad_value(field) if options.values[field.name] is None else options.values[field.name]
    # A causal model predicts a label from the cell before it, which for a first label is another sequence's.
    first_value = options.first_values.get(field.name, marks.IGNORED_LABEL if holds_labels(field) else None)
    if pa.types.is_null(items.type):  # no row has an item, so the pad value alone decides the type
        items = pa.array([], pa.scalar(0 if value is None else value).type)
    if first_value is not None:
        items = _replace(items, firsts, blank_for("Pack", field, items.type, first_value, "first_value"))
    blank = blank_for("Pack", field, items.type, value)
    array = slots.nest(slots.fill(items, blank))

    metadata = marks.of_items(field) | {marks.SEGMENTS: options.segment_column or ""}
    if value is not None:
        metadata[marks.PAD_VALUE] = marks.encode_value(blank)
    return pa.field(field.name, array.type, nullable=False, metadata=metadata), array


def _replace(items: pa.Array, places: Indices, item: pa.Array) -> pa.Array:
    if (data := as_bytes(items)) is None:
        indices = np.arange(len(items))
        indices[places] = len(items)
        return pa.concat_arrays([items, item]).take(indices)
    out = allocate(data.shape)
    out[:] = data
    out[places] = as_bytes(item)
    return from_bytes(out, items.type)
