"""Running a job's steps without Beam on rows that are cut into chunks, so that keys span several."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.step import Lookup, Router

_CUT = Cut(400)


class Chunks:
    def __init__(self, chunks):
        *starts, rows = accumulate(map(len, chunks), initial=0)
        numbering = Numbering("here", rows, 1)
        self.chunks = [
            replace(chunk, offset=start, numbering=numbering, replaces=None)
            for chunk, start in zip(chunks, starts, strict=True)
        ]
        self.facts = Facts(chunks[0].table.schema)

    @property
    def rows(self):
        return [row for chunk in self.chunks for row in chunk.table.to_pylist()]


def run_in_chunks(step, table, rows_each=3):
    """Return the step's rows as dicts, or those of each split by name."""
    table = pa.table(table)
    edges = [*range(0, max(1, len(table)), rows_each), len(table)]
    result = step.operations(_Planner(), Chunks([Chunk(table[begin:end]) for begin, end in pairwise(edges)]))
    return {name: split.rows for name, split in result.items()} if isinstance(result, dict) else result.rows


class _Planner:
    """Runs each operation at once."""

    chunk_bytes = _CUT.chunk_bytes

    def run(self, rows, stages):
        for stage in stages:
            if isinstance(stage, Router):
                rows = Chunks(redistribute_here(stage, rows.chunks, _CUT))
            else:
                rows = Chunks(_look_up(stage, rows.chunks) if isinstance(stage, Lookup) else [*map(stage, rows.chunks)])
        return rows

    def fit(self, estimator, rows, name):
        summaries = [estimator.summarise(chunk) for chunk in reversed(rows.chunks)]
        return estimator.finish(estimator.select([estimator.merge(summaries)]))

    def zip(self, rows, stage, table):
        return Chunks([stage.apply(chunk, stage.prepare(table)) for chunk in rows.chunks])

    def numbered(self, rows):
        return rows

    def branch(self, name):
        return self

    aside = branch


def _look_up(stage, chunks):
    waiting, questions = zip(*map(stage.ask, chunks), strict=True)
    sent = [
        Chunk(table.append_column("asker", pa.array(np.full(len(table), at)))) for at, table in enumerate(questions)
    ]
    answers = pa.concat_tables(chunk.table for chunk in redistribute_here(stage.router, Chunks(sent).chunks, _CUT))
    received = [answers.filter(answers["asker"].to_numpy() == at) for at in range(len(chunks))]
    assert all(len(table) or not len(chunk) for chunk, table in zip(chunks, received, strict=True))
    return list(map(stage.tell, waiting, received))
