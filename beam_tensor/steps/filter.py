"""Keeping the rows for which an expression is true, or each of several named rules."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import Mask, drop_by_rules, drop_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.expressions import Condition
from beam_tensor.steps.step import RowStage, Step

_RULES_IN_LABEL = 3


class FilterStep(Step, RowStage):
    name = "Filter"
    drops_rows = bounded_growth = True
    keeps_rows = False

    def __init__(self, where: str | Mapping[str, str]) -> None:
        self._where: Condition | dict[str, Condition]
        if not isinstance(where, Mapping):
            self._where = Condition(self.name, where)
            self.label = str(self._where)
            return
        if not where or not all(isinstance(name, str) and name for name in where):
            raise TensorError(f'Filter: rules need names, as in {{long_enough: "len(items) >= 3"}}, not {where!r}.')
        self._where = {name: Condition(f"Filter: rule {name!r}", text) for name, text in where.items()}
        self.label = ", ".join(list(where)[:_RULES_IN_LABEL]) + ", ..." * (len(where) > _RULES_IN_LABEL)

    def __call__(self, chunk: Chunk, /) -> Chunk:
        if isinstance(self._where, Condition):
            return drop_rows(chunk, ~self._where.holds(chunk.table), f"Filter: not true: {self._where}")
        failed, left = np.full(len(chunk), -1), np.arange(len(chunk))
        for index, rule in enumerate(self._where.values()):
            holds = _holds_in(rule, chunk.table, left)
            failed[left[~holds]], left = index, left[holds]
        reasons = {name: f"Filter: {name}: not true: {rule}" for name, rule in self._where.items()}
        return drop_by_rules(chunk, failed, reasons)

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str]:
        rules = [self._where] if isinstance(self._where, Condition) else self._where.values()
        return frozenset(name for rule in rules for name in rule.columns_in(schema.names))


def _holds_in(rule: Condition, table: pa.Table, rows: Indices) -> Mask:
    """A rule sees only the rows that have passed those before it, so that one rule can guard the next."""
    if len(rows) == table.num_rows:
        return rule.holds(table)
    names = {*rule.columns_in(table.schema.names), *[marks.ROW_MASK] * marks.has_row_mask(table.schema)}
    try:
        return rule.holds(take_rows(table.select(sorted(names) or table.schema.names[:1]), rows))
    except RowError as error:
        raise RowError(rows[error.row], error.problem, error.mend) from None
