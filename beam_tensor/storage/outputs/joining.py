"""Joining staged shards, which hold one chunk each, into shards of about `shard_bytes`.

The groups follow from the staged shards' order and sizes alone, so every runner and every attempt makes the same files.
The pieces are copied one at a time, and stay until the commit, so an attempt can be repeated.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import xxhash

from beam_tensor.arrow.ragged import offsets_of
from beam_tensor.chunks.coverage import check_coverage
from beam_tensor.chunks.summary import Summary
from beam_tensor.chunks.tally import Tally
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.blocks import read_range
from beam_tensor.storage.outputs.formats import FORMATS, batch_metadata, batch_offsets
from beam_tensor.storage.outputs.staging import Output, StagedFile, StagedShard, stage_file
from beam_tensor.storage.store import Store


def group_shards(shards: Sequence[StagedShard], shard_bytes: int) -> list[list[StagedShard]]:
    """Put all staged shards of an output in order, and group those that are to be joined."""
    check_coverage(shard.summary.extent for shard in shards)
    ordered = sorted(shards, key=lambda shard: shard.summary.extent)
    sizes = [sum(file.size for file in shard.files) if shard.summary.rows else 0 for shard in ordered]
    return [ordered[begin:end] for begin, end in pairwise(even_cuts(sizes, shard_bytes))]


def even_cuts(sizes: Sequence[int], limit: int) -> list[int]:
    """Return the edges of the fewest runs that each stay within `limit`, or hold only one size.

    The runs are made even, because Megatron takes its validation split from every shard, and refuses a small last one.

    >>> even_cuts([1] * 10, 9), even_cuts([1, 7, 1, 1], 5)
    ([0, 5, 10], [0, 1, 2, 4])
    """
    totals = list(accumulate(sizes, initial=0))
    # Filling runs from the end shows how many it takes, and how early each of them may begin.
    earliest = [len(sizes)]
    while end := earliest[-1]:
        earliest.append(min(end - 1, bisect_left(totals, totals[end] - limit)))
    cuts, runs = [0], len(earliest) - 1
    for number, least in enumerate(reversed(earliest[:-1]), 1):
        most = bisect_right(totals, totals[cuts[-1]] + limit) - 1
        even = bisect_left(totals, totals[-1] * number // runs)
        cuts.append(max(min(even, most), least, cuts[-1] + 1))
    return [*cuts[:-1], len(sizes)] if sizes else []


def join(store: Store, output: Output, group: Sequence[StagedShard]) -> StagedShard:
    """Stage one shard with the rows of a group."""
    filled = [shard for shard in group if shard.summary.rows] or [group[0]]
    first = replace(filled[0], summary=_joined_summary([shard.summary for shard in group], filled[0].summary))
    if len(filled) == 1:
        return first
    schema = first.stored.schema.remove_metadata()
    if sizes := [np.diff(offsets) for shard in filled if (offsets := batch_offsets(shard.metadata)) is not None]:
        schema = schema.with_metadata(batch_metadata(offsets_of(np.concatenate(sizes))))
    pieces = [_StagedPiece(store, output, shard) for shard in filled]
    files = tuple(
        stage_file(store, output.folder, output.run, partial(write, pieces, schema))
        for write in FORMATS[output.format].joiners.values()
    )
    is_records = FORMATS[output.format].is_records
    blocks = tuple(
        (shard.summary.rows, shard.summary.batches or 0, shard.files[0].size if is_records else None)
        for shard in filled
    )
    return replace(first, files=files, metadata=schema.metadata, blocks=blocks)


def _joined_summary(summaries: Sequence[Summary], first_filled: Summary) -> Summary:
    tally: Tally = Counter()
    for summary in summaries:
        tally.update(summary.tally)
    return first_filled._replace(
        extent=summaries[0].extent._replace(rows=sum(summary.extent.rows for summary in summaries)),
        rows=sum(summary.rows for summary in summaries),
        batches=None if first_filled.batches is None else sum(summary.batches or 0 for summary in summaries),
        tally=tally,
    )


@dataclass(frozen=True)
class _StagedPiece:
    store: Store
    output: Output
    shard: StagedShard

    @property
    def rows(self) -> int:
        return self.shard.summary.rows

    def read(self, suffix: str) -> pa.Buffer:
        file = self._file(suffix)
        with self.store.open(path := f"{self.output.folder}/{file.name}") as opened:
            content = opened.read_buffer()
        # The joined shard gets a checksum of its own, which would hide damage to its pieces.
        if xxhash.xxh3_128_hexdigest(content) != file.checksum:
            raise TensorError(f"{path} has changed since this job wrote it. Run the job again.")
        return content

    def read_range(self, suffix: str, start: int, size: int) -> pa.Buffer:
        with self.store.open(f"{self.output.folder}/{self._file(suffix).name}") as opened:
            return read_range(opened, start, size)

    def _file(self, suffix: str) -> StagedFile:
        return self.shard.files[list(FORMATS[self.output.format].writers).index(suffix)]
