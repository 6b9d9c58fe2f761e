"""Reading files."""

from typing import Any

from beam_tensor.engine.transform import Dropping, Source, arguments_of
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.inputs.step import ReadStep


class ReadSequences(Source, Dropping):
    """Read Parquet, Arrow, JSON, CSV, TFRecord or plain text. Files are read in the order of their paths.

    The columns and their types are found while the pipeline is built, so a misspelt column is an error at once.

    Args:
        path: A file, a folder, a glob or a list of those. Folders named `key=value` below it become columns.
        columns: The columns to read, in this order.
        format: "parquet", "arrow", "jsonl", "json", "csv", "tsv" or "tfrecord", if the files' names do not tell. For
            plain text, "text" makes a row of each line, and "documents" makes a row of each file.
        types: Types by column, such as `{"user": "string", "x": "list<int32>"}`. A value that does not fit makes its
            row bad.
        json_columns: The keys of JSON objects whose values are kept as JSON text.
        csv: A dict with any of `delimiter`, `quote`, `escape`, `skip_rows`, `header`, `names`, `encoding`,
            `null_values` and `decimal`.
        source_columns: Whether to add `source_file`, and `source_row`, which counts from 0 in each file.
        time_format: A `strptime` pattern for times that are stored as text, or a dict of patterns by column.
        missing_columns: "auto" refuses two files if each has a column that the other lacks, and "null" accepts them.
            "error" refuses any file that lacks a column which is read.
        bad_rows: What happens to a row that cannot be parsed or cast: "error" stops the job, and "drop" sets it aside.
        max_bad: The job stops if more than this share of the rows is bad.
    """

    __init__ = arguments_of(ReadStep)

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        return builder.read(self.call, label, self._reason_column)

    def display_data(self) -> dict[str, Any]:
        paths, columns = self.step.paths, self.step.options.columns
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        return {"path": printable(paths[0]) + more, "columns": ", ".join(columns or ["all"])}
