"""DuckDB: sort the ragged rows by a hash, then pad them as they stream to the file."""

import duckdb

from benchmarks.peers.arguments import SEED, parse

job = parse()
types = dict(duckdb.sql(f"SELECT column_name, column_type FROM (DESCRIBE FROM read_parquet({job.files}))").fetchall())


def padded(name: str) -> str:
    item = types[name].removesuffix("[]")
    zero = f"list_resize([]::{item}, len({name}[1]), 0)" if item.endswith("]") else "0"
    return f"list_resize({name}, {job.length}, {zero}::{item}) AS {name}"


query = f"""
    SELECT * REPLACE ({", ".join(map(padded, job.columns))}),
           least(len({job.columns[0]}), {job.length}) AS {job.length_column}
    FROM (FROM read_parquet({job.files}) ORDER BY hash(id + {SEED}))
"""
duckdb.sql("SET enable_progress_bar = false")
if job.format == "parquet":
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 8192"
    duckdb.sql(f"COPY ({query}) TO '{job.target}' ({options})")
else:
    import pyarrow as pa

    batches = duckdb.sql(query).to_arrow_reader(2048)
    with pa.ipc.new_file(job.target, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
