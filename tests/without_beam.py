"""Running steps on chunks in this process."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.pad.options import PadOptions
from beam_tensor.steps.pad.tensors import pad
from beam_tensor.steps.step import Router
from beam_tensor.storage.outputs.reporting import report_key


def run_step(step, chunks, cut=None):
    """Run each stage on chunks that are in order, and that start at multiples of its grain."""
    cut = cut or Cut(10**6)
    for stage in step.stages(Facts(), cut.chunk_bytes):
        chunks = redistribute_here(stage, chunks, cut) if isinstance(stage, Router) else list(map(stage, chunks))
        *starts, rows = accumulate(map(len, chunks), initial=0)
        numbering = Numbering("here", rows, 1)
        chunks = [
            replace(c, offset=at, numbering=numbering, replaces=None) for c, at in zip(chunks, starts, strict=True)
        ]
    return chunks


def counts_of(chunk):
    """Return a chunk's counts by the report's key and the column, which is empty for counts of rows."""
    counts = Counter()
    for count, number in chunk.tally.items():
        if key := report_key(count):
            counts[key, count.column or ""] += number
    return counts


def pad_table(table, *arguments, batches=None, **keywords):
    return pad(Chunk(table, batches=batches), PadOptions(*arguments, **keywords)).table
