"""The floor: decode the input and encode its padded form on every core, with no shuffle and no framework."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.peers.arguments import parse
from benchmarks.peers.tensors import open_writer, pad_table

job = parse()


def convert(index: int) -> None:
    with ExitStack() as stack:
        writer = None
        for batch in pq.ParquetFile(job.files[index]).iter_batches(job.step, use_threads=False):
            table = pad_table(pa.table(batch), job)
            path = f"{job.out}/{index:05d}.{job.format}"
            writer = writer or stack.enter_context(open_writer(path, table.schema, job.format))
            writer.write_table(table)


with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(convert, range(len(job.files))))
