"""The arguments of `ReadSequences`, checked."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from beam_tensor.errors import TensorError
from beam_tensor.steps.bad_rows import BadRows
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import Step
from beam_tensor.storage.inputs.bad_rows import DropNoted
from beam_tensor.storage.inputs.options import read_options
from beam_tensor.storage.labels import short_name
from beam_tensor.storage.store import absolute

Path = str | os.PathLike[str]


class ReadStep(Step):
    name = "ReadSequences"

    def __init__(
        self,
        path: Path | Sequence[Path],
        columns: str | Sequence[str] | None = None,
        format: str | None = None,
        types: Any = None,
        json_columns: str | Sequence[str] | None = None,
        csv: Mapping[str, Any] | None = None,
        source_columns: bool = False,
        *,
        time_format: str | Mapping[str, str] | None = None,
        missing_columns: Literal["auto", "null", "error"] = "auto",
        bad_rows: Literal["error", "drop"] = "error",
        max_bad: float = 0.01,
    ) -> None:
        paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
        if not paths or not all(isinstance(entry, str | os.PathLike) and entry != "" for entry in paths):
            raise TensorError(f"ReadSequences: path must be a file, a folder, a glob or a list of them, not {path!r}.")
        self.paths = tuple(map(absolute, paths))
        self.options = read_options(
            columns,
            format,
            types,
            json_columns,
            csv,
            source_columns,
            time_format=time_format,
            missing_columns=missing_columns,
            bad_rows=bad_rows,
        )
        self._bad_rows = BadRows(self.name, bad_rows, max_bad)
        self.drops_rows = self._bad_rows.drops
        self.label = ", ".join([short_name(*self.paths), *(self.options.columns or ())])

    def operations(self, planner: Planner, rows: Any) -> Rows:
        """What follows the reading itself, which gives bad rows too."""
        return self._bad_rows.limited(planner, planner.run(rows, [DropNoted()])) if self.drops_rows else rows
