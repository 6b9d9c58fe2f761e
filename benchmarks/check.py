"""Checking a contender's output against its input, with NumPy and pyarrow alone."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.workloads import Workload


def check_output(workload: Workload, input: Path, out: Path, shuffled: bool = True) -> None:
    """Raise unless every row is there once, with the right items, padding and length, in a mixed order."""
    expected, found = _input_prints(workload, input), []
    for batch in _batches(out):
        for name in workload.columns:
            if np.any(np.asarray(pc.list_value_length(batch[name])) != workload.length):
                raise AssertionError(f"{out}: {name} is not {workload.length} wide")
        found.append(_prints(workload, batch, np.asarray(batch[workload.length_column])))
    prints = np.concatenate(found)
    ids = prints[:, 0].astype(np.int64)
    if not np.array_equal(prints[np.argsort(ids)], expected):
        raise AssertionError(f"{out}: the rows differ from the input's")
    # In a full shuffle, neighbours are on average a third of the data set apart.
    if shuffled and np.abs(np.diff(ids)).mean() < 0.3 * len(ids):
        raise AssertionError(f"{out}: the rows are not mixed")


@cache
def _input_prints(workload: Workload, input: Path) -> np.ndarray:
    prints = []
    for batch in _batches(input):
        lengths = np.asarray(pc.list_value_length(batch[workload.columns[0]]))
        prints.append(_prints(workload, batch, np.minimum(lengths, workload.length)))
    return np.concatenate(prints)


def _prints(workload: Workload, batch: pa.RecordBatch, lengths: np.ndarray) -> np.ndarray:
    """Return each row's id, label and length, and a sum of its items' bits weighted by place. Zeros add nothing."""
    columns = [np.asarray(batch["id"]), np.asarray(batch["label"]), lengths]
    for name in workload.columns:
        items, sizes = batch[name].flatten(), np.asarray(pc.list_value_length(batch[name]), np.int64)
        values = np.asarray(items.flatten() if pa.types.is_nested(items.type) else items)
        bits = values.view(f"u{values.itemsize}").reshape(len(items), -1).sum(axis=1, dtype=np.uint64)
        starts = sizes.cumsum() - sizes
        places = np.arange(len(items)) - np.repeat(starts, sizes)
        columns.append(
            np.add.reduceat(bits * np.where(places < workload.length, places + 1, 0).astype(np.uint64), starts)
        )
    return np.column_stack([column.astype(np.uint64) for column in columns])


def _batches(folder: Path) -> Iterator[pa.RecordBatch]:
    for path in sorted(folder.glob("*.parquet")):
        yield from pq.ParquetFile(path).iter_batches(2048)
    for path in sorted(folder.glob("*.arrow")):
        with pa.memory_map(str(path)) as file:
            is_file = file.read_at(6, 0) == b"ARROW1"
            yield from (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file).read_all().to_batches(2048)
