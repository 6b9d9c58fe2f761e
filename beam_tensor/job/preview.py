"""Running a job on the first rows of its input, in memory."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from beam_tensor.chunks.chunk import PRIVATE, Chunk, Source
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.tally import Fate
from beam_tensor.job.file import Job
from beam_tensor.job.planning import PlannedJob, plan_job
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.sources import Given
from beam_tensor.plan.run_here import Result, read_files, read_here, run_here
from beam_tensor.plan.settings import Settings
from beam_tensor.storage.first_rows import plan_first_rows
from beam_tensor.storage.inputs.listing import list_input, printable
from beam_tensor.storage.inputs.splits import check_one_split
from beam_tensor.storage.inputs.step import ReadStep
from beam_tensor.storage.stores import store_for

# Small, so that little more than the first rows is decoded.
_SETTINGS = Settings(chunk_bytes=8 << 20)
_SHOWN_FATES = (Fate.DROPPED, Fate.TRUNCATED, Fate.ADDED, Fate.MERGED, Fate.FILLER, Fate.IN_OTHER_SPLITS)


class Previewed(NamedTuple):
    """The rows after one step, on one split or branch."""

    label: str
    path: str  # the split or branch, or the empty text
    table: pa.Table
    # What the step did, under the report's names, such as `rows_dropped`. Counts of 0 are left out.
    counts: dict[str, int]


@dataclass
class FirstRows:
    """Plans a job with at most `rows` rows of each input. The inputs of steps, such as a Join's, are read whole."""

    rows: int

    def __post_init__(self) -> None:
        self._given: dict[Node, Result] = {}

    def plan(self, job: Job) -> PlannedJob:
        return plan_job(job, _SETTINGS, "preview", read=self._read)

    def run(self, planned: PlannedJob) -> list[Previewed]:
        places = [(node.op.label, name, node) for name, node in planned.sources.items()]
        places += ((label, path.removeprefix("inputs/"), node) for label, path, node in planned.after_steps)
        results = run_here(Plan(tuple(node for *_, node in places), _SETTINGS), self._given)
        return [
            Previewed(label, path, _public(results[node].chunk.table), _counts(node, results))
            for label, path, node in places
        ]

    def _read(self, builder: Builder, call: StepCall, label: str) -> Node:
        if isinstance(step := call.step, ReadStep):
            chunk = _first_rows(step, label, self.rows)
        else:
            chunk = read_here(builder.source(call, label), self.rows)
        known = Facts(chunk.table.schema, len(chunk), chunk.table.nbytes, measured=True)
        node = Node.of(Given(label=label, cut=_SETTINGS.cut, fingerprint=call.fingerprint, known=known))
        self._given[node] = Result(chunk)
        return node


def _first_rows(step: ReadStep, id: str, rows: int) -> Chunk:
    store, options = store_for(step.paths), step.options
    listing = list_input(store, step.paths, options.format)
    for path, files in listing.by_path.items():
        check_one_split(printable(path), [printable(file.relative) for file in files], options.wants)
    store, planned = plan_first_rows(store, listing.files, options, rows, _SETTINGS.chunk_bytes)
    return read_files(store, planned, Source(step.paths, options.format, len(listing.files)), id, _SETTINGS.cut, rows)


def _public(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.schema.names if not name.startswith(PRIVATE)])


def _counts(node: Node, results: dict[Node, Result]) -> dict[str, int]:
    chunk, counts = results[node].chunk, Counter[str]()
    # A step's last operation has its account, unless the step is no more than a count of the rows.
    step = getattr(getattr(getattr(node.op, "maps", [node.op])[-1], "account", None), "step", None)
    for count, number in chunk.tally.items():
        if count.step == step and count.fate in (*_SHOWN_FATES, Fate.TRUNCATED_AGAIN):
            fate = Fate.TRUNCATED if count.fate is Fate.TRUNCATED_AGAIN else count.fate
            counts[f"{'rows' if count.column is None else 'items'}_{fate}"] += number
    batches = {} if chunk.batches is None else {"batches": len(chunk.batches) - 1}
    return {"rows": len(chunk), **+counts, **batches}
