"""Keeping, ordering and renaming columns, and picking the fields of structs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.arguments import check_name, check_names
from beam_tensor.arrow.struct_fields import pick_field, struct_inside
from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.columns import NewColumn, arrange_columns, copy_of
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError, suggest
from beam_tensor.steps.scored import scored_column, with_context_marked
from beam_tensor.steps.step import RowStage, Step


class _Found(NamedTuple):
    name: str
    column: str | NewColumn


class SelectStep(Step, RowStage):
    name = "Select"

    def __init__(self, columns: str | Sequence[str] | Mapping[str, str]) -> None:
        self._names = check_names("Select: columns", list(columns)) if isinstance(columns, Mapping) else None
        if isinstance(columns, Mapping):
            self._paths = tuple(check_name(f"Select: the source of {name!r}", path) for name, path in columns.items())
        else:
            self._paths = check_names("Select: columns", columns)
        self.label = ", ".join(self._names or self._paths)
        self.bounded_growth = len(set(self._paths)) == len(self._paths)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        found = [_find(chunk.table, path) for path in self._paths]
        names = self._names or [name for name, _ in found]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise TensorError(
                f"Select: two columns would be called {repeated[0]!r}. Make `columns` a mapping from new name to old."
            )
        selected = arrange_columns(self.name, chunk, dict(zip(names, (column for _, column in found), strict=True)))
        if (scored := scored_column(chunk.table.schema)) and not scored_column(selected.table.schema):
            # The events of earlier splits are still among the rows, and `Shift` must not make targets of them.
            return selected.with_table(with_context_marked(selected.table, scored))
        return selected

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        return replace(facts, size=facts.size and facts.size * max(map(self._paths.count, self._paths)))


def _find(table: pa.Table, path: str) -> _Found:
    """Follow a dotted path. Names may hold dots themselves, so the longest that fits is taken at each level."""
    name, rest = _first_name(path, table.schema.names, "column")
    if rest is None:
        return _Found(name, name)
    column = copy_of(table, name)
    while rest is not None:
        if (struct := struct_inside(column.field.type)) is None:
            raise TensorError(f"Select: {name!r} is {column.field.type}, which has no field {rest!r}. Select it whole.")
        name, rest = _first_name(rest, struct.names, f"field in {name!r} called")
        column = _pick(column, struct, struct.names.index(name))
    return _Found(name, column)


def _first_name(path: str, names: Sequence[str], kind: str) -> tuple[str, str | None]:
    fitting = [name for name in names if path == name or path.startswith(f"{name}.")]
    if not fitting:
        first = path.split(".")[0]
        raise TensorError(f"Select: there is no {kind} {first!r}. {suggest(first, names)}")
    name = max(fitting, key=len)
    return name, None if name == path else path[len(name) + 1 :]


def _pick(column: NewColumn, struct: pa.StructType, index: int) -> NewColumn:
    """A field of padded structs is padded as they are, with its own part of the pad value."""
    field, values, source = column
    padding = {key: mark for key in marks.PADDING if (mark := marks.mark_of(field, key)) is not None}
    if marks.PAD_VALUE in padding:
        item = field.type
        for _ in range(int(padding.get(marks.LEVELS, 1))):
            item = item.value_type
        padding[marks.PAD_VALUE] = marks.encode_value(
            pick_field(marks.decode_value(padding[marks.PAD_VALUE], item), index)
        )
    type = pick_field(pa.nulls(0, field.type), index).type
    picked = pa.chunked_array([pick_field(part, index) for part in values.chunks], type)
    return NewColumn(marks.with_marks(struct.field(index).with_type(type).with_nullable(True), padding), picked, source)
