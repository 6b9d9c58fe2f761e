"""Outputs made without a pipeline."""

import uuid

import numpy as np

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.tally import count_input
from beam_tensor.storage.outputs.commit import commit
from beam_tensor.storage.outputs.commit_plan import StagedOutput, plan_commit
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.joining import group_shards, join
from beam_tensor.storage.outputs.staging import Output, stage
from beam_tensor.storage.store import LocalStore

FORMATS = ["parquet", "arrow", "safetensors"]


def write_output(folder, table, format="arrow", shard_rows=1000, batch=None, shard_bytes=None):
    output, staged = Output(str(folder), format, True, uuid.uuid4().hex), []
    for start in range(0, max(1, table.num_rows), shard_rows):
        part = table.slice(start, shard_rows)
        batches = batch and np.append(np.arange(0, part.num_rows, batch), part.num_rows)
        chunk = Chunk(part, start, Numbering("n", table.num_rows, 8), batches, tally=count_input(part))
        staged.append(stage(LocalStore(), output, chunk))
    if shard_bytes:
        staged = [join(LocalStore(), output, group) for group in group_shards(staged, shard_bytes)]
    destination = Destination(output.folder, (output,))
    commit(lambda _: LocalStore(), destination, plan_commit(destination, [StagedOutput(staged)], {}, {}))
    return folder
