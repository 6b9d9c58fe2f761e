"""Outputs of a few steps, made without a pipeline."""

import numpy as np
import pyarrow as pa

from tests.packing import chunks_of
from tests.storage.written import write_output
from tests.without_beam import run_step


def write_steps(folder, rows, *steps):
    """Run the steps on one chunk. Its batches, if it has any, must be of one size but for the last."""
    chunks = chunks_of(pa.table(rows))
    for step in steps:
        chunks = run_step(step, chunks)
    (chunk,) = chunks
    return write_output(folder, chunk.table, batch=None if chunk.batches is None else np.diff(chunk.batches)[0])
