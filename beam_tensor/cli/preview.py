"""`beam-tensor run --preview` and `bt.preview`."""

import argparse
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from beam_tensor.arguments import check_count
from beam_tensor.cli.display import plural, shape_of, show
from beam_tensor.cli.failures import printable
from beam_tensor.cli.values import describe_value
from beam_tensor.job.file import Job
from beam_tensor.job.flags import job_from, parse_flags
from beam_tensor.job.preview import FirstRows, Previewed
from beam_tensor.serving.checking import check_serving

_ROWS = 10_000


class Preview(list[Previewed]):
    """The rows of each input, and those after each step. Each entry has `label`, `path`, `table` and `counts`."""

    def __repr__(self) -> str:
        lines = ([_title(step), *(f"  {name}  {fact}" for name, fact in _columns(step))] for step in self)
        return "\n".join(printable(line) for step in lines for line in step)


def preview(
    job: str | os.PathLike[str] | Mapping[str, Any], flags: Sequence[str] = (), *, rows: int = _ROWS
) -> Preview:
    """Run a job on the first rows of its input, in memory, and write nothing. `flags` are those of `bt.run`."""
    return _preview(job_from(job, parse_flags(flags)[0]), check_count("preview: rows", rows))


def command(arguments: argparse.Namespace) -> None:
    for step in _preview(job_from(arguments.job, arguments), _ROWS):
        show(_title(step), _columns(step))
    show(f"Preview of up to {_ROWS:,} rows of input, with the first row after each step. Nothing was written.", [])


def _preview(job: Job, rows: int) -> Preview:
    first_rows = FirstRows(rows)
    check_serving(job, planned := first_rows.plan(job))
    return Preview(first_rows.run(planned))


def _title(step: Previewed) -> str:
    def described(name: str, number: int) -> str:
        unit, _, fate = name.partition("_")
        noun = "batch" if unit == "batches" else unit.removesuffix("s")
        return f"{plural(number, noun)} {fate.replace('_', ' ')}".strip()

    path = f" [{step.path}]" if step.path else ""
    return f"{step.label}{path}: {', '.join(described(*count) for count in step.counts.items())}"


def _columns(step: Previewed) -> Iterator[tuple[str, str]]:
    for field, column in zip(step.table.schema, step.table.columns, strict=True):
        yield field.name, shape_of(field) + (f" = {describe_value(field, column[0], False)}" if len(column) else "")
