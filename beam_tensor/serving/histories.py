"""Grouping the events of a request, so that each key gets one answer, in order of first appearance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.blanks import repeat
from beam_tensor.arrow.conform import conform_array
from beam_tensor.arrow.ragged import combined
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.graph import Operation
from beam_tensor.steps.group.step import GroupStep
from beam_tensor.steps.keys import hash_keys


class GroupInMemory(GroupStep):
    def _fits_one_receiver(self, facts: Facts, cut: Cut) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class OnePerKey(Operation):
    """Takes histories, and the events as they were before any was dropped.

    A key whose events were all dropped gets empty lists. One that `gap` cut into sessions gets the last of them.
    """

    by: tuple[str, ...]

    def identity(self) -> Any:
        return self.by

    @property
    def action(self) -> str:
        return "give each key one row"

    def facts(self, *inputs: Facts) -> Facts:
        return replace(inputs[0], positions=Positions.KNOWN)

    def run(self, histories: Chunk, events: Chunk) -> Chunk:
        table, keys = histories.table, events.table.select(self.by)
        history_of = {key: row for row, key in enumerate(_hashes(table.select(self.by)))}
        first_of: dict[tuple[int, int], int] = {}
        for row, key in enumerate(_hashes(keys)):
            first_of.setdefault(key, row)
        firsts = np.array(list(first_of.values()), np.int64)
        rows = np.array([history_of.get(key, -1) for key in first_of], np.int64)
        if (is_empty := rows < 0).any():
            rows[is_empty] = len(table) + np.arange(is_empty.sum())
            table = pa.concat_tables([table, _without_events(take_rows(keys, firsts[is_empty]), table.schema)])
        if not np.array_equal(rows, np.arange(len(table))):
            table = take_rows(table, rows)
        return Chunk(table, origins=None if events.origins is None else events.origins[firsts])


def _hashes(keys: pa.Table) -> list[tuple[int, int]]:
    high, low = hash_keys(list(map(combined, keys.columns))).values()
    return list(zip(high.tolist(), low.tolist(), strict=True))


def _without_events(keys: pa.Table, schema: pa.Schema) -> pa.Table:
    def column(field: pa.Field) -> pa.ChunkedArray | pa.Array:
        if field.name in keys.schema.names:
            return keys.column(field.name)
        return conform_array(repeat(pa.array([[]]), len(keys)), field.type)

    return pa.table(list(map(column, schema)), schema=schema)
