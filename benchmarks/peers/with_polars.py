"""Polars: shuffle the ragged rows in memory, then pad them as they stream to the file."""

import polars as pl

from benchmarks.peers.arguments import SEED, parse

job = parse()
rows = pl.read_parquet(job.files).sample(fraction=1, shuffle=True, seed=SEED)


def padded(name: str) -> pl.Expr:
    item = rows.schema[name].inner
    zero = [0] * item.size if isinstance(item, pl.Array) else 0
    zeros = pl.lit(pl.Series([[zero] * job.length], dtype=pl.List(item))).first()
    return pl.col(name).list.concat(zeros).list.head(job.length).list.to_array(job.length)


pl.Config.set_streaming_chunk_size(job.step)
lengths = pl.col(job.columns[0]).list.len().clip(0, job.length).cast(pl.Int64).alias(job.length_column)
result = rows.lazy().with_columns(lengths, *map(padded, job.columns))
if job.format == "parquet":
    result.sink_parquet(job.target, compression="zstd", compression_level=1, statistics=False, row_group_size=job.step)
else:
    result.sink_ipc(job.target, compression="uncompressed")
