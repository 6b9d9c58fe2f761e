"""Reading files."""

from typing import Any

import apache_beam as beam

from beam_tensor.engine.reading import read_files
from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.inputs.step import ReadStep


class ReadSequences(Transform):
    """Read Parquet, Arrow IPC, JSON Lines or CSV into chunks: files in path order, and rows in file order.

    Footers are read while the pipeline is built, so a wrong column or a clash of types stops it there.

    Args:
        path: A file, a folder, a glob or a list of them. `key=value` folders below it become columns.
        columns: The columns to read, in this order.
        format: "parquet", "arrow", "jsonl", "csv" or "tsv", for files whose names do not tell.
        types: Types by column, such as `{"user": "string", "x": "list<int32>"}`. A value that does not fit is an error.
        json_columns: Keys of JSON Lines whose values are kept as JSON text.
        csv: Any of `delimiter`, `quote`, `skip_rows`, `names`, `encoding`, `null_values` and `decimal`.
        source_columns: Whether to add `source_file`, and `source_row`, which counts from 0 in each file.
    """

    is_job_step = _yaml_requires_inputs = False
    step: ReadStep
    __init__ = arguments_of(ReadStep)

    def display_data(self) -> dict[str, Any]:
        paths, columns = self.step.paths, self.step.options.columns
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        return {"path": printable(paths[0]) + more, "columns": ", ".join(columns or ["all"])}

    def build(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        return read_files(begin, self.step.paths, self.step.options)
