"""The first rows of an input or an output."""

import pyarrow as pa

from beam_tensor.chunks.chunk import UNNUMBERED
from beam_tensor.chunks.cutting import Cut
from beam_tensor.storage.inputs.bad_rows import good_rows
from beam_tensor.storage.inputs.counting import counted_here
from beam_tensor.storage.inputs.listing import list_files
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.plan import ReadPlan, count_rows, plan_files
from beam_tensor.storage.inputs.read import read_task
from beam_tensor.storage.inputs.tasks import read_tasks
from beam_tensor.storage.loader.arrays import choose_columns
from beam_tensor.storage.loader.shards import Shards
from beam_tensor.storage.outputs.folders import open_manifest
from beam_tensor.storage.store import Store

_CHUNK_BYTES = 16 << 20


def output_head(store: Store, folder: str, rows: int) -> pa.Table:
    manifest = open_manifest(store, folder)
    schema, rows = manifest.decode_schema(), min(rows, manifest.rows)
    if not rows:
        return pa.Table.from_batches([], schema)
    table = Shards(store, folder, manifest, choose_columns(schema, schema.names)).table(0, rows)
    return pa.Table.from_arrays(table.columns, schema=schema)


def input_head(store: Store, path: str, options: ReadOptions, rows: int) -> pa.Table:
    """Open only the first few files, which alone decide the columns and their types."""
    listed, files = list_files(store, [path], options.format), 1
    while True:
        plan = counted_here(store, plan_files(store, listed[:files], options, _CHUNK_BYTES), _CHUNK_BYTES)
        if files >= len(listed) or count_rows(plan.files) >= max(1, rows):
            return planned_head(store, plan, rows)
        files *= 2


def planned_head(store: Store, plan: ReadPlan, rows: int, enough_bytes: float = float("inf")) -> pa.Table:
    cut, tables = Cut(_CHUNK_BYTES), []
    for task in read_tasks(plan.files, cut):
        for chunk in read_task(store, task, plan.schema, plan.options, UNNUMBERED, cut):
            tables.append(good_rows(chunk).slice(0, rows))
            rows, enough_bytes = rows - tables[-1].num_rows, enough_bytes - tables[-1].nbytes
            if not rows or enough_bytes <= 0:
                return pa.concat_tables(tables)
    return pa.concat_tables(tables)
