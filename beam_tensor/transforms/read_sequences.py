"""Reading files."""

from typing import Any

from beam_tensor.engine.transform import Dropping, Source, arguments_of
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.inputs.step import ReadStep


class ReadSequences(Source, Dropping):
    """Read Parquet, Arrow, JSON, CSV, TFRecord or text into chunks: files in path order, and rows in file order.

    Footers are read while the pipeline is built, so a wrong column or a clash of types stops it there.

    Args:
        path: A file, a folder, a glob or a list of them. `key=value` folders below it become columns.
        columns: The columns to read, in this order.
        format: "parquet", "arrow", "jsonl", "json", "csv", "tsv" or "tfrecord", for files whose names do not tell.
            Plain text has a row for each line as "text", and for each file as "documents".
        types: Types by column, such as `{"user": "string", "x": "list<int32>"}`. A value that does not fit is an error.
        json_columns: Keys of JSON Lines whose values are kept as JSON text.
        csv: Any of `delimiter`, `quote`, `escape`, `skip_rows`, `header`, `names`, `encoding`, `null_values` and
            `decimal`.
        source_columns: Whether to add `source_file`, and `source_row`, which counts from 0 in each file.
        time_format: A `strptime` pattern for times that are stored as text, or a dict of them by column.
        missing_columns: "auto" refuses files that each have a column which the other lacks, "null" accepts them, and
            "error" refuses any file that lacks a wanted column.
        bad_rows: "drop" sets aside a row that cannot be parsed or cast. Its dead letter has its file, line and text.
        max_bad: The share of all rows that may be bad before the job stops.
    """

    __init__ = arguments_of(ReadStep)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        return builder.read(self.call, label, self._reason_column)

    def display_data(self) -> dict[str, Any]:
        paths, columns = self.step.paths, self.step.options.columns
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        return {"path": printable(paths[0]) + more, "columns": ", ".join(columns or ["all"])}
