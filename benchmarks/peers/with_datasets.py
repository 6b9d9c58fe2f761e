"""Hugging Face datasets: shuffle its memory-mapped cache, and pad in a batched Arrow map on every core."""

import os
import tempfile

import datasets

from benchmarks.peers.arguments import SEED, parse
from benchmarks.peers.tensors import open_writer, pad_table

job = parse()
datasets.disable_progress_bars()
cores = len(os.sched_getaffinity(0))
with tempfile.TemporaryDirectory(dir=job.out.parent) as cache:
    rows = datasets.Dataset.from_parquet(job.files, cache_dir=cache, num_proc=cores).shuffle(seed=SEED)
    # The map's own cache is Arrow, so for that format it is the output.
    padded_file = job.target if job.format == "arrow" else f"{cache}/padded.arrow"
    padded = rows.with_format("arrow").map(
        pad_table,
        fn_kwargs={"job": job},
        batched=True,
        batch_size=job.step,
        num_proc=cores,
        cache_file_name=padded_file,
    )
    if job.format == "parquet":
        # Faster than to_parquet, which cuts pages by content.
        table = padded.data.table
        with open_writer(job.target, table.schema, job.format) as writer:
            writer.write_table(table, row_group_size=job.step)
