"""A source of numbered rows."""

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_count, check_name
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.tally import Fate, count_rows
from beam_tensor.steps.step import Step


class RowsStep(Step):
    name = "Rows"
    row_bytes = 8

    def __init__(self, n: int, column: str = "index") -> None:
        self.rows, self.column = check_count("Rows: n", n, least=0), check_name("Rows: column", column)
        self.label = f"{self.rows}, {self.column}"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([pa.field(self.column, pa.int64(), nullable=False)])

    def chunk(self, numbering_id: str, start: int, end: int) -> Chunk:
        table = pa.table([np.arange(start, end, dtype=np.int64)], schema=self.schema)
        numbering = Numbering(numbering_id, self.rows, self.row_bytes)
        return Chunk(table, start, numbering, tally=count_rows(Fate.IN, end - start))
