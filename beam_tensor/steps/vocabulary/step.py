"""Fitting a vocabulary, and replacing values with its ids."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_tensor.arguments import check_choice, check_count, check_flag, check_names
from beam_tensor.arrow.dictionaries import indices_of
from beam_tensor.arrow.memory import release_freed
from beam_tensor.arrow.ragged import Indices, allocate, combined
from beam_tensor.arrow.value_index import ValueIndex, as_strings, hash_of
from beam_tensor.chunks import marks
from beam_tensor.chunks.cells import Cells, open_cells
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.tally import Tally, count_details
from beam_tensor.errors import TensorError
from beam_tensor.kernels.dictionaries import translate
from beam_tensor.steps.fitting import LINE, Fit
from beam_tensor.steps.ids import id_column, require_no_targets
from beam_tensor.steps.partitioning import receivers_by_hash
from beam_tensor.steps.planner import Fitted, Planner, Rows
from beam_tensor.steps.vocabulary import table
from beam_tensor.steps.vocabulary.counting import add_counts, count_encoded, count_values, join
from beam_tensor.steps.vocabulary.table import LEAST_ID, MOST_ID, NULL_ID, PADDING_ID, UNKNOWN_ID
from beam_tensor.steps.vocabulary.unknown import DropUnknown, drop_unknown, ids_beside, refuse_unknown, require_scalar
from beam_tensor.steps.vocabulary.values import as_values, cast_values, shared_type

# Values are taken this many at a time, since each needs some 50 bytes meanwhile, however small it is.
_BLOCK = 1 << 20
# Spreads a 32-bit hash over 64 bits.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
# The counts of an extended vocabulary do not show whether this job added any, so its schema's metadata does.
_COUNTED_ROWS, _COUNTED_NO_ROW = ({b"beam_tensor.counted": answer} for answer in (b"true", b"false"))


@dataclass(frozen=True, eq=False)
class Encoder:
    type: pa.DataType
    index: ValueIndex
    ids: NDArray[np.int32]
    counted_no_row: bool

    def ids_of(self, cells: Cells) -> NDArray[np.int32]:
        if pa.types.is_dictionary(cells.items.type):
            ids = allocate((len(cells.items),), np.int32)
            translate(indices_of(cells.items), self._look_up(cells.field, cells.items.dictionary), NULL_ID, ids)
        else:
            ids = self._look_up(cells.field, cells.items)
        if cells.real is not None:
            ids[~cells.real] = PADDING_ID
        return ids

    def _look_up(self, field: pa.Field, items: pa.Array) -> NDArray[np.int32]:
        ids = allocate((len(items),), np.int32)
        for start, values in _blocks(field, items):
            block = ids[start : start + len(values)]
            found = self.index.find(cast_values(f"column {field.name!r}", values, self.type))
            translate(found, self.ids, UNKNOWN_ID, block)
            if values.null_count:
                block[np.asarray(values.is_null())] = NULL_ID
        return ids


class VocabularyStep(Fit[Encoder]):
    name = "Vocabulary"
    has_many_keys = bounded_growth = True
    # The type of the values in the vocabulary that is being extended.
    _loaded_type = pa.null()
    # The type that the lines of a text file are read as.
    _line_type = pa.string()
    # Whether the ids go beside the values, for `DropUnknown`.
    _keeps_values = False

    def __init__(
        self,
        columns: str | Sequence[str],
        min_count: int = 1,
        max_size: int | None = None,
        unknown: Literal["keep", "error", "drop"] = "keep",
        first_id: int = LEAST_ID,
        where: str | None = None,
        fit_on: str | None = None,
        load: str | os.PathLike[str] | None = None,
        extend: bool = False,
        *,
        shared: bool = True,
    ) -> None:
        self.columns = check_names("Vocabulary: columns", columns)
        self.shared = check_flag("Vocabulary: shared", shared)
        self.min_count = check_count("Vocabulary: min_count", min_count)
        self.max_size = None if max_size is None else check_count("Vocabulary: max_size", max_size)
        self.first_id = check_count("Vocabulary: first_id", first_id, least=LEAST_ID)
        check_choice("Vocabulary: unknown", unknown, ("keep", "error", "drop"))
        self.unknown, self.drops_rows, self.keeps_rows = unknown, unknown == "drop", unknown != "drop"
        if check_flag("Vocabulary: extend", extend) and load is None:
            raise TensorError("Vocabulary: `extend` adds to a saved vocabulary. Set `load` to its file.")
        super().__init__(where, fit_on, load, extend)
        self.refuse_unless_learning(min_count=min_count > 1, max_size=bool(max_size), first_id=first_id > LEAST_ID)

    def parts(self, schema: pa.Schema | None) -> list[Self]:
        parts = super().parts(schema)
        for part in parts:
            if self.unknown == "drop" and len(parts) > 1:
                part.unknown, part.keeps_rows, part._keeps_values = "keep", True, True
            else:
                part.replaces_text = frozenset(part.columns)
            if self.load is not None and (empty := Facts(schema).empty_chunk()) is not None:
                type = part._type_of([open_cells(self.name, empty, name) for name in part.columns])
                part._line_type = pa.string() if pa.types.is_null(type) else type
        return parts

    def applied(self, planner: Planner, rows: Rows, uses: list[tuple[Any, Fitted]]) -> Rows:
        rows = planner.zip_all(rows, uses)
        return planner.run(rows, [DropUnknown(self.columns)]) if uses[0][0]._keeps_values else rows

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str]:
        return frozenset(() if self.where is None else self.where.columns_in(schema.names))

    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        if schema.names == [LINE]:
            schema = table.from_lines(pa.array([], pa.string()), self._line_type).schema
        table.check_saved(schema, rows)
        nothing = pa.nulls(0, schema.field("value").type)
        self._loaded_type = as_values(schema.field("value"), getattr(nothing, "storage", nothing)).type
        if self.max_size is not None and rows > self.max_size:
            raise TensorError(f"It has {rows:,} values, which all keep their ids. Raise `max_size` to at least that.")

    def check_reuse(self, facts: Facts) -> None:
        """Ids that this job gave are encoded again on purpose, as they were in the earlier one."""
        if (empty := facts.empty_chunk()) is not None:
            for cells in (open_cells(self.name, empty, name) for name in self.columns):
                if marks.mark_of(cells.field, marks.VOCABULARY) not in facts.fitted:
                    _require_unencoded(cells)

    def restore(self, loaded: pa.Table) -> pa.Table:
        is_text = loaded.schema.names == [LINE]
        return table.restore(table.from_lines(combined(loaded.column(LINE)), self._line_type) if is_text else loaded)

    def summarise(self, chunk: Chunk) -> pa.Table:
        rows = self.counted_rows(chunk)
        columns = [open_cells(self.name, chunk, name, rows) for name in self.columns]
        type = self._type_of(columns)
        counts = [summary for cells in columns for summary in _count(cells, type)]
        has_counted = len(chunk) > 0 if rows is None else bool(rows.any())
        summary = counts[0] if len(counts) == 1 else add_counts(counts)
        return summary.replace_schema_metadata(_COUNTED_ROWS if has_counted else None)

    def summarise_loaded(self, loaded: pa.Table) -> pa.Table:
        return loaded

    def mergers_of(self, summary: pa.Table, mergers: int) -> Indices:
        return receivers_by_hash(hash_of(combined(summary.column("value"))).astype(np.uint64) * _SPREAD, mergers)

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        return _marked_as(summaries, add_counts(summaries))

    def select(self, summaries: list[pa.Table]) -> pa.Table:
        settled, new = _settled_and_new(join(summaries))
        if self.min_count > 1:
            new = new.filter(pc.greater_equal(new.column("count"), self.min_count))
        if self.max_size is not None and new.num_rows > (room := self.max_size - settled.num_rows):
            new = table.by_rank(new, room)
        selected = pa.concat_tables([settled, new])
        table.check_size(selected.num_rows, selected.column("value").nbytes)
        if not settled.num_rows:  # zeros that are never written take no memory
            selected = selected.set_column(1, "id", pa.array(np.zeros(selected.num_rows, np.int32)))
        return _marked_as(summaries, selected.combine_chunks())

    def finish(self, summary: pa.Table | None) -> pa.Table:
        settled, new = _settled_and_new(count_values(pa.nulls(0)) if summary is None else summary)
        first = max(self.first_id, (pc.max(settled.column("id")).as_py() or 0) + 1)
        if first + new.num_rows - 1 > MOST_ID:
            raise TensorError(f"Vocabulary: {new.num_rows:,} ids from {first:,} do not fit int32. Lower `first_id`.")
        new = table.by_rank(new.drop_columns("id"))
        new = new.add_column(1, "id", pa.array(np.arange(first, first + new.num_rows, dtype=np.int32)))
        if not settled.num_rows:
            return new.replace_schema_metadata()
        extended = pa.concat_tables([settled.take(np.argsort(settled.column("id"))), new]).combine_chunks()
        return extended.replace_schema_metadata(None if settled.schema.metadata == _COUNTED_ROWS else _COUNTED_NO_ROW)

    def prepare(self, fitted: pa.Table) -> Encoder:
        type, counted_no_row = fitted.field("value").type, fitted.schema.metadata == _COUNTED_NO_ROW
        keys, ids = as_strings(combined(fitted.column("value"))), np.array(fitted.column("id").to_numpy())
        del fitted  # Both are copies, so a large table is freed before its index needs the memory.
        release_freed(keys.data.nbytes)
        index = ValueIndex(keys)
        del index.firsts  # the values are distinct
        return Encoder(type, index, ids, counted_no_row)

    def apply(self, chunk: Chunk, encoder: Encoder | None) -> Chunk:
        columns = [open_cells(self.name, chunk, name) for name in self.columns]
        self._type_of(columns)
        result, unknown = chunk.table, np.zeros(len(chunk), bool)
        tally: Tally = Counter()
        for cells in columns:
            ids = np.zeros(0, np.int32) if encoder is None else encoder.ids_of(cells)
            values, unknowns = int(np.count_nonzero(ids >= UNKNOWN_ID)), int(np.count_nonzero(ids == UNKNOWN_ID))
            if encoder is not None and values:
                self._require_counted(encoder)
            name = cells.field.name
            tally += count_details("values", {name: values}) + count_details("unknown", {name: unknowns})
            if self.unknown == "error":
                refuse_unknown(cells, ids)
            elif self.drops_rows:
                require_scalar(cells)
                unknown |= ids == UNKNOWN_ID
            field, array = id_column(cells, ids, {marks.VOCABULARY: self.columns[0]})
            if self._keeps_values:
                result = result.append_column(field.with_name(ids_beside(name)), array)
            else:
                result = result.set_column(result.schema.get_field_index(name), field, array)
        chunk = chunk.with_counts(tally)
        return (
            drop_unknown(chunk, result, unknown, self.columns) if self.unknown == "drop" else chunk.with_table(result)
        )

    def _require_counted(self, encoder: Encoder) -> None:
        """This is checked at the first value to encode, so that an input without values is no error."""
        if not len(encoder.ids):
            raise TensorError(
                f"Vocabulary: no value of {self.columns[0]!r} was kept, so all would be unknown. "
                + ("Check `where`, `fit_on` and `min_count`." if self.learns else "Set `load` to another file.")
            )
        if encoder.counted_no_row:
            raise TensorError(
                f"Vocabulary: no row was counted, so the vocabulary of {self.columns[0]!r} was not extended. "
                "Check `where` and `fit_on`, or leave them and `extend` out to use it as it is."
            )

    def _type_of(self, columns: Sequence[Cells]) -> pa.DataType:
        for cells in columns:
            require_distinct_ids(self.name, cells.field)
            require_no_targets(self.name, cells.field)
            if self.load is not None or self._loads_rows:
                _require_unencoded(cells)
        types = [(f"column {c.field.name!r}", _no_values(c).type) for c in columns]
        if pa.types.is_null(self._loaded_type):
            return shared_type(types)
        shared_type([*types, ("the vocabulary", self._loaded_type)])
        return self._loaded_type


def _require_unencoded(cells: Cells) -> None:
    if marks.mark_of(cells.field, marks.VOCABULARY) is not None:
        example = "[id + 0 FOR id IN items]" if cells.lists else "item + 0"
        raise TensorError(
            f"Vocabulary: column {cells.field.name!r} already holds the ids of a vocabulary, which the loaded one "
            "would take for values. Read the raw data, or leave this step out. If the loaded one was fitted on such "
            f"ids, first make plain numbers of them with Compute, as in `{example}`."
        )


def _count(cells: Cells, type: pa.DataType) -> Iterator[pa.Table]:
    place = f"column {cells.field.name!r}"
    if pa.types.is_dictionary(cells.items.type):
        values = cast_values(place, as_values(cells.field, cells.items.dictionary), type)
        indices = indices_of(cells.items)
        yield count_encoded(values, indices if cells.real is None else indices[cells.real])
        return
    for start, values in _blocks(cells.field, cells.items):
        real = values if cells.real is None else values.filter(cells.real[start : start + len(values)])
        yield count_values(cast_values(place, real.drop_null(), type))


def _no_values(cells: Cells) -> pa.Array:
    is_encoded = pa.types.is_dictionary(cells.items.type)
    return as_values(cells.field, (cells.items.dictionary if is_encoded else cells.items)[:0])


def _blocks(field: pa.Field, items: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    for start in range(0, max(1, len(items)), _BLOCK):
        yield start, as_values(field, items.slice(start, _BLOCK))


def _settled_and_new(summary: pa.Table) -> tuple[pa.Table, pa.Table]:
    is_new = summary.column("id").to_numpy() == 0
    return (summary.slice(0, 0), summary) if is_new.all() else (summary.filter(~is_new), summary.filter(is_new))


def _marked_as(summaries: list[pa.Table], joined: pa.Table) -> pa.Table:
    has_counted = any(summary.schema.metadata == _COUNTED_ROWS for summary in summaries)
    return joined.replace_schema_metadata(_COUNTED_ROWS if has_counted else None)
