"""Running row-by-row steps without Beam, and checking that their counts balance."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate, plain_table
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.summary import count_output
from beam_tensor.chunks.tally import GONE, Fate, count_input

GAINS = {Fate.IN, Fate.ADDED, Fate.FILLER, Fate.REPEATED}


def apply_steps(table, *steps, edges=(), chunk_bytes=1 << 20):
    """Return the rows that come of a table cut at `edges`, and the counts by fate (for rows) or fate and column."""
    table = plain_table(pa.table(table))
    parts = [table.slice(begin, end - begin) for begin, end in pairwise([0, *sorted(edges), len(table)])]
    chunks = [Chunk(part, tally=count_input(part)) for part in parts]
    for stage in (stage for step in steps for stage in step.stages(Facts(), chunk_bytes)):
        chunks = [replace(stage(part), dropped=()) for chunk in chunks for part in _cut(stage, chunk, chunk_bytes)]
    result = concatenate([chunk.table for chunk in chunks])
    result.validate(full=True)
    return result, balanced_counts(chunks)


def _cut(stage, chunk, chunk_bytes):
    sizes = stage.output_bytes(chunk)
    return [chunk] if sizes is None else Cut(chunk_bytes).split(chunk, np.asarray(sizes))


def balanced_counts(chunks):
    counts, balance = Counter(), Counter()
    for count, number in sum((chunk.tally + count_output(chunk) for chunk in chunks), Counter()).items():
        fate, column = count.fate, count.column
        counts[fate.value if column is None else (fate.value, column)] += number
        if column != GONE:
            is_loss = fate in (Fate.OUT, Fate.DROPPED) or (fate is Fate.TRUNCATED and column is not None)
            balance[column] += number * ((fate in GAINS) - is_loss)
    assert not any(balance.values()), counts
    return counts
