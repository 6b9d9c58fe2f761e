"""Beam's own transforms, row by row: a random key, GroupByKey, a sort in each group, and padding in Python."""

import random

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.peers.arguments import parse

job = parse()
source = pq.read_schema(job.files[0]).remove_metadata()
items = {name: source.field(name).type.value_type for name in job.columns}
zeros = {name: [[0.0] * item.list_size if pa.types.is_nested(item) else 0] for name, item in items.items()}
schema = pa.schema([(f.name, pa.list_(items[f.name], job.length) if f.name in items else f.type) for f in source])
schema = schema.append(pa.field(job.length_column, pa.int64()))


def pad(row: dict) -> dict:
    length = min(len(row[job.columns[0]]), job.length)
    padded = {name: row[name][:length] + zeros[name] * (job.length - length) for name in job.columns}
    return {**row, **padded, job.length_column: length}


def mix(group: tuple) -> list:
    rows = list(group[1])
    random.shuffle(rows)
    return rows


class WriteArrow(beam.DoFn):
    def setup(self) -> None:
        self.writer = pa.ipc.new_file(job.target, schema)

    def process(self, rows: list) -> None:
        self.writer.write_table(pa.Table.from_pylist(rows, schema))

    def finish_bundle(self) -> None:
        self.writer.close()


# One worker in this process: the rows are Python objects, so threads only contend, and processes copy them all.
with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
    rows = (
        pipeline
        | beam.io.ReadFromParquet(f"{job.input}/*.parquet")
        | beam.Map(lambda row: (random.randrange(64), row))
        | beam.GroupByKey()
        | beam.FlatMap(mix)
        | beam.Map(pad)
    )
    if job.format == "parquet":
        _ = rows | beam.io.WriteToParquet(f"{job.out}/data", schema, codec="zstd", file_name_suffix=".parquet")
    else:
        _ = rows | beam.BatchElements(256, 256) | beam.ParDo(WriteArrow())
