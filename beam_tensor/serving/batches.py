"""Making all rows of a request one batch, for a `Pad` that pads each batch to its own width."""

from dataclasses import replace

import numpy as np

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.steps.bucket.options import BucketOptions
from beam_tensor.steps.bucket.seating import buckets_of, seat, truncated
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.step import RowStage, Step


class OneBatch(Step, RowStage):
    name = "Batch"
    bounded_growth = True

    def __call__(self, chunk: Chunk, /) -> Chunk:
        return replace(chunk, batches=np.array([0, len(chunk)] if len(chunk) else [0]))

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        return replace(facts, batched=True, positions=Positions.KNOWN)


class BucketAsOneBatch(BucketOptions, OneBatch):
    """Keeps the boundaries, so that a request is padded to a width that the model was trained on."""

    name = "Bucket"
    seed: Seed

    def __call__(self, chunk: Chunk, /) -> Chunk:
        buckets_of(chunk.table, self)  # refuses a row that is too long
        rows, sizes = np.arange(len(chunk)), np.array([len(chunk)])
        return super().__call__(seat(truncated(chunk, self), np.zeros_like(rows), rows, sizes, sizes, self))
