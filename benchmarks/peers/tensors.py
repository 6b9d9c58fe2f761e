"""Padding and writing with NumPy and pyarrow, for the peers that leave those to their user."""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.peers.arguments import PARQUET_OPTIONS


def pad_table(table: pa.Table, job: argparse.Namespace) -> pa.Table:
    lengths = np.minimum(np.asarray(pc.list_value_length(table[job.columns[0]])), job.length).astype(np.int64)
    real = np.arange(job.length) < lengths[:, None]
    for name in job.columns:
        lists = table[name].combine_chunks()
        items = lists.flatten()
        values = (
            np.asarray(items.flatten()).reshape(len(items), -1) if pa.types.is_nested(items.type) else np.asarray(items)
        )
        sizes = np.diff(lists.offsets)
        if sizes.max() > job.length:
            kept_then_cut = np.column_stack([lengths, sizes - lengths]).ravel()
            values = values[np.repeat(np.tile([True, False], len(sizes)), kept_then_cut)]
        out = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
        out[real] = values
        table = table.set_column(table.schema.get_field_index(name), name, as_tensors(out))
    return table.append_column(job.length_column, pa.array(lengths))


def as_tensors(values: np.ndarray) -> pa.Array:
    array = pa.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, type=pa.list_(pa.field("item", array.type, False), size))
    return array


def open_writer(path: str, schema: pa.Schema, format: str) -> pq.ParquetWriter | pa.ipc.RecordBatchFileWriter:
    if format == "arrow":
        return pa.ipc.new_file(path, schema)
    text = [field.name for field in schema if field.type == pa.string()]
    leaves = [
        field.name + ".list.element" * str(field.type).count("list") for field in schema if field.name not in text
    ]
    return pq.ParquetWriter(path, schema, use_dictionary=False, use_byte_stream_split=leaves, **PARQUET_OPTIONS)
