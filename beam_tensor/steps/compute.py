"""Adding or replacing columns with the values of expressions."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_names
from beam_tensor.arrow.schemas import is_sequence
from beam_tensor.arrow.sizes import row_bytes, rows_vary
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.columns import NewColumn, arrange_columns, copy_of
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.items import items_by_row
from beam_tensor.chunks.joining import VOCABULARY_DIGEST
from beam_tensor.chunks.padding import innermost
from beam_tensor.chunks.tally import Fate, count_items
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.expressions import Expression, evaluate_together
from beam_tensor.steps.ids import holds_ids
from beam_tensor.steps.step import RowStage, Step

_SAMPLED_ROWS = 64
_TOKEN_MARKS = (marks.PAD_ID, marks.OPENING_IDS, marks.CLOSING_IDS, marks.LABELS)
_ID_MARKS = (marks.VOCABULARY, VOCABULARY_DIGEST, marks.RESERVES_IDS, marks.CHANGED_IDS, marks.TARGETS)
_PROTOCOL_MARKS = (marks.TARGETS, marks.SCORED, marks.SCORED_BY)


class ComputeStep(Step, RowStage):
    name = "Compute"

    def __init__(self, columns: Mapping[str, str | float]) -> None:
        if not isinstance(columns, Mapping):
            raise TensorError(f'Compute: columns must map names to SQL, as {{size: "len(items)"}}, not {columns!r}.')
        self.label = ", ".join(check_names("Compute: columns", list(columns)))
        # YAML reads `weight: 1` as a number, which is SQL for that number too.
        texts = {name: str(text) if isinstance(text, int | float) else text for name, text in columns.items()}
        self._expressions = {name: Expression(self.name, text) for name, text in texts.items()}

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table, ready = chunk.table, evaluate_together(self._expressions, chunk.table)
        computed = {name: _compute(name, each, table, ready.get(name)) for name, each in self._expressions.items()}
        columns: dict[str, str | NewColumn] = {name: name for name in chunk.table.schema.names}
        for name, column in computed.items():
            if name in columns and (continued := _continue_items(chunk, name, column)) is not None:
                chunk = continued
            else:
                columns[name] = column
        return arrange_columns(self.name, chunk, columns)

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str]:
        read = (expression.columns_in(schema.names) for expression in self._expressions.values())
        return frozenset(self._expressions).union(*read)

    def output_bytes(self, chunk: Chunk) -> np.ndarray | None:
        growing = {name: each for name, each in self._expressions.items() if not each.is_small(chunk.table)}
        made = {name: expression.made_bytes(chunk.table) for name, expression in growing.items()}
        sizes = np.full(len(chunk), self._sampled_bytes(chunk.table, [name for name in made if made[name] is None]))
        sizes += sum(size for size in made.values() if size is not None)
        return sizes if sizes.any() else None

    def _sampled_bytes(self, table: pa.Table, names: list[str]) -> float:
        """Try some expressions on a few rows. Return the mean size of their values, if that is above the rows' own."""
        if table.num_rows <= _SAMPLED_ROWS or not names:
            return 0.0
        rows = np.linspace(0, table.num_rows - 1, _SAMPLED_ROWS).astype(np.int64)
        sample = pa.concat_tables(table.slice(row, 1) for row in rows)
        try:
            made = pa.table({name: _compute(name, self._expressions[name], sample).values for name in names})
        except RowError:  # evaluating the whole chunk finds the first such row
            return 0.0
        growth = float(row_bytes(made).mean())
        return growth if growth > row_bytes(sample).mean() else 0.0

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        """Nothing bounds the text or the lists that an expression makes."""
        if facts.schema is None or rows_vary(pa.schema(map(facts.schema.field, self._expressions))):
            return facts
        return replace(facts, measured=before.measured, grown=before.grown)


def _compute(name: str, expression: Expression, table: pa.Table, values: pa.ChunkedArray | None = None) -> NewColumn:
    if (source := expression.bare_column(table.schema)) is not None:
        return copy_of(table, source)
    values = expression.evaluate(table) if values is None else values
    field = pa.field(name, values.type)
    if (source := expression.source_of_items(table.schema)) is not None:
        field = marks.with_marks(field, {key: marks.mark_of(table.field(source), key) for key in _TOKEN_MARKS})
    elif name in table.schema.names and is_sequence(values.type):  # labels that are changed are still labels
        field = marks.with_marks(field, {marks.LABELS: marks.mark_of(table.field(name), marks.LABELS)})
    if pa.types.is_integer(innermost(values.type)):
        field = marks.with_marks(field, _id_marks(expression, table.schema))
    read = [table.field(column) for column in expression.columns_in(table.schema.names)]
    return NewColumn(marks.with_marks(field, _protocol_marks(field, read)), values)


def _protocol_marks(made: pa.Field, read: list[pa.Field]) -> dict[bytes, str | None]:
    """Return the marks that tell targets and context, which hold however an expression changes the values."""
    kept: dict[bytes, str | None] = {}
    if is_sequence(made.type):
        kept[marks.SCORED_BY] = next(filter(None, (marks.mark_of(field, marks.SCORED_BY) for field in read)), None)
        lists = [field for field in read if is_sequence(field.type)]
        is_mask = pa.types.is_boolean(innermost(made.type))
        if lists and not is_mask and all(marks.mark_of(field, marks.TARGETS) for field in lists):
            kept[marks.TARGETS] = "true"
    for replaced in (field for field in read if field.name == made.name):
        kept |= {key: mark for key in _PROTOCOL_MARKS if (mark := marks.mark_of(replaced, key))}
    return kept


def _id_marks(expression: Expression, schema: pa.Schema) -> dict[bytes, str | None]:
    """Return what `Shift` and the encoding steps must still know of the integers that an expression gives."""
    read = [schema.field(column) for column in expression.columns_in(schema.names)]
    if (source := expression.source_of_items(schema, through_casts=True)) is not None:
        return {key: marks.mark_of(schema.field(source), key) for key in _ID_MARKS}
    if any(holds_ids(field) or marks.mark_of(field, marks.CHANGED_IDS) for field in read):
        return {marks.CHANGED_IDS: "true"}
    return {}


def _continue_items(chunk: Chunk, name: str, column: NewColumn) -> Chunk | None:
    """Replace one ragged column with another, and count what each row gains or loses. Give None for other columns."""
    field = column.field.with_name(name)
    table = chunk.table.set_column(chunk.table.schema.get_field_index(name), field, column.values)
    if marks.has_padding(field) or marks.has_padding(chunk.table.field(name)):
        return None
    before, after = items_by_row(chunk.table, name), items_by_row(table, name)
    if before is None or after is None:
        return None
    gained, lost = np.maximum(after - before, 0).sum(), np.maximum(before - after, 0).sum()
    return chunk.with_table(table, count_items(Fate.IN, {name: gained}) + count_items(Fate.DROPPED, {name: lost}))
