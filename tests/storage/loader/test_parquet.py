"""Reading some pages of a Parquet shard."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_tensor as bt
from beam_tensor.storage.loader.arrays import Column
from beam_tensor.storage.loader.parquet import IndexedPages, ParquetShard
from beam_tensor.storage.loader.shards import Shards
from beam_tensor.storage.loader.tensor_pages import decode_runs
from beam_tensor.storage.outputs import parquet
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.outputs.parquet import footer, shard
from beam_tensor.storage.store import LocalStore
from tests.storage.written import write_output

ROWS = 43
TABLE = pa.table(
    {
        "id": np.arange(ROWS) * 1000,
        "x": pa.FixedSizeListArray.from_arrays(np.arange(ROWS * 3, dtype=np.int32), 3),
        "ragged": [[row / 2] * (row % 3) for row in range(ROWS)],
        "s": [{"a": f"r{row}", "b": [row, None]} if row % 5 else None for row in range(ROWS)],
        "s.a": pa.array(range(ROWS), pa.timestamp("ms", "Asia/Tokyo")),
        "nothing": pa.nulls(ROWS),
    }
)


def with_pages_of(patch, size):
    patch.setattr(shard, "_PAGE_BYTES", size)
    patch.setattr(shard, "_PAGE_BYTES_PER_LEAF", 1)


def lists(data):
    return [{name: array.tolist() for name, array in batch.items()} for batch in data]


@settings(max_examples=30)
@given(
    st.sampled_from([1, 300, 10_000]),
    st.sets(st.integers(1, ROWS - 1)),
    st.lists(st.sampled_from(TABLE.column_names), min_size=1, unique=True),
)
def test_any_run_of_pages_holds_its_rows(page_bytes, cuts, names):
    sink = pa.BufferOutputStream()
    with pytest.MonkeyPatch.context() as patch:
        with_pages_of(patch, page_bytes)
        parquet.write(TABLE, np.array([0, *sorted(cuts), ROWS]), sink)
    file = pa.BufferReader(sink.getvalue())
    pages = ParquetShard(file).reader(file, TABLE.schema, names, None)
    last = len(pages.edges) - 1
    for first, stop in [*pairwise(range(last + 1)), (0, last), (last // 2, last)]:
        assert pages.read(file, first, stop).equals(TABLE.select(names)[pages.edges[first] : pages.edges[stop]])


@st.composite
def tensors(draw):
    """Runs of values from a range of any width, at either end of the type."""
    dtype = np.dtype(draw(st.sampled_from([*"bBhHiIlL", "f4", "f8"])))
    shape, random = draw(st.sampled_from([(), (1,), (37,), (300, 3), (4000,)])), np.random.default_rng(0)
    count, longest = ROWS * math.prod(shape), draw(st.sampled_from([1, 20, 20_000]))
    steps = random.integers(2 ** draw(st.integers(0, 13)), size=count // longest + 1)
    values = np.resize(steps.repeat(random.integers(1, 2 * longest, len(steps))), count).astype(dtype)
    if dtype.kind != "f":
        values = draw(st.sampled_from([values, values + np.iinfo(dtype).min, np.iinfo(dtype).max - values]))
    array = pa.array(values)
    for size in reversed(shape):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return pa.field("x", array.type, draw(st.booleans())), array, values.reshape(ROWS, *shape)


@given(tensors())
def test_tensors_are_decoded_without_pyarrow(column):
    (field, array, expected), sink = column, pa.BufferOutputStream()
    with pytest.MonkeyPatch.context() as patch:
        with_pages_of(patch, 1)
        parquet.write(pa.table([array], schema=pa.schema([field])), np.array([*range(0, ROWS, 10), ROWS]), sink)
    file = pa.BufferReader(sink.getvalue())
    pages = ParquetShard(file).reader(file, pa.schema([field]), ["x"], None)
    for first, stop in [(0, 1), (1, 4), (4, 5)]:
        found = pages.read_tensors(file, first, stop)["x"]
        np.testing.assert_array_equal(found, expected[pages.edges[first] : pages.edges[stop]], strict=True)


@pytest.mark.parametrize("width", range(1, 20))
def test_indices_of_every_width_are_decoded(width):
    values = np.random.default_rng(0).integers(2**width, size=24).tolist()
    packed = sum(value << width * at for at, value in enumerate(values)).to_bytes(3 * width, "little")
    data = bytes([width, 5 << 1]) + values[0].to_bytes(-(-width // 8), "little") + bytes([3 << 1 | 1]) + packed
    assert decode_runs(data, 0, 27, np.dtype("int32")).tolist() == [values[0]] * 5 + values[:22]


def test_a_page_with_a_null_among_pages_without(tmp_path, monkeypatch):
    with_pages_of(monkeypatch, 1)
    columns = {"id": [0, None, 2, 3, 4, 5], "x": pa.array([[1, 2]] * 5 + [[None, 3]], pa.list_(pa.int8(), 2))}
    out = write_output(tmp_path, pa.table(columns), "parquet", batch=2)
    found = [lists([bt.open_dataset(out, nulls="mask")[step]])[0] for step in range(3)]
    assert found == [pa.table(columns)[at : at + 2].to_pydict() for at in (0, 2, 4)]


def test_a_batch_decodes_only_its_pages_unless_batches_are_read_in_order(tmp_path, monkeypatch):
    with_pages_of(monkeypatch, 1)
    out = write_output(tmp_path, TABLE, "parquet", batch=4)
    data, decoded = bt.open_dataset(out, columns=["id", "s"], nulls="mask"), []
    read = IndexedPages.read
    monkeypatch.setattr(IndexedPages, "read", lambda *arguments: decoded.append(read(*arguments)) or decoded[-1])
    assert [data[step]["id"][0] for step in (9, 1, 2, 3, 10)] == [36_000, 4000, 8000, 12_000, 40_000]
    assert [(table["id"][0].as_py(), len(table)) for table in decoded] == [(36_000, 4), (4000, 4), (8000, 35)]


@pytest.mark.parametrize("batch_size", [1, 5, 30])
def test_rows_are_cut_across_pages_and_shards(batch_size, tmp_path, monkeypatch):
    with_pages_of(monkeypatch, 200)
    outputs = [write_output(tmp_path / format, TABLE, format, shard_rows=20) for format in ("parquet", "arrow")]
    for epoch in (None, 0):
        found, expected = (
            bt.open_dataset(out, epoch=epoch, batch_size=batch_size, columns=["id", "x"]) for out in outputs
        )
        assert lists(found) == lists(expected)


@pytest.mark.parametrize("names", [["x", "id"], ["id", "text"]], ids=["by NumPy", "by pyarrow"])
def test_a_flipped_bit_in_any_page_never_gives_other_values(names, tmp_path):
    table = TABLE.append_column("text", TABLE["id"].cast(pa.string())).select(names)[:4]
    (path,) = write_output(tmp_path, table, "parquet", batch=4).glob("*.parquet")
    good, expected, errors = path.read_bytes(), lists(bt.open_dataset(tmp_path)), set()
    file = pa.BufferReader(good)
    end = list(footer.pages_in(file, footer.read_footer(file), range(2)))[-1].offsets[-1]
    for bit in range(4 * 8, end * 8):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert lists(bt.open_dataset(tmp_path)) == expected, bit  # some of a header's fields are not used
        except bt.TensorError as error:
            errors.add(str(error))
    assert any("checksum" in error for error in errors)
    assert all(path.name in error for error in errors)


@pytest.mark.parametrize("name", ["x", "ragged", "text"])
def test_a_flipped_bit_in_the_offset_index_never_gives_other_rows(name, tmp_path, monkeypatch):
    with_pages_of(monkeypatch, 1)
    table = TABLE.append_column("text", TABLE["id"].cast(pa.string())).select([name])[:12]
    (path,) = write_output(tmp_path, table, "parquet", batch=4).glob("*.parquet")
    good, refused = path.read_bytes(), 0
    file = pa.BufferReader(good)
    (pages,) = footer.pages_in(file, footer.read_footer(file), [0])
    for bit in range(pages.offsets[-1] * 8, (len(good) - 8 - pq.read_metadata(path).serialized_size) * 8):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        for row in (1, 6, 11):
            try:
                assert one_row(tmp_path, name, row) == table[name][row].as_py(), bit
            except bt.TensorError as error:
                refused += path.name in str(error) or pytest.fail(str(error))
    assert refused


def one_row(out, name, row):
    manifest = read_manifest(LocalStore(), str(out))
    shards = Shards(LocalStore(), str(out), manifest, [Column(name)])
    return np.asarray(shards.rows(row, row + 1)[name][0]).tolist()


def test_a_damaged_index_names_the_shard(tmp_path):
    (path,) = write_output(tmp_path, TABLE.select(["id", "x"]), "parquet", batch=4).glob("*.parquet")
    data = bytearray(path.read_bytes())
    end = len(data) - 8 - pq.read_metadata(path).serialized_size
    data[end - 10 : end] = b"\xff" * 10
    path.write_bytes(data)
    with pytest.raises(bt.TensorError, match=f"{path.name}: its index of pages is damaged"):
        bt.open_dataset(tmp_path)[0]


@pytest.mark.parametrize("epoch", [None, 0])
def test_an_output_of_the_first_release_loads(epoch, tmp_path):
    """Its numbers are byte planes, in row groups of eight rows with no offset index."""
    table = pa.table({"id": np.arange(ROWS), "x": TABLE["x"]})
    expected = bt.open_dataset(write_output(tmp_path, table, "arrow", batch=4), epoch=epoch)
    assert lists(bt.open_dataset(Path(__file__).with_name("released"), epoch=epoch)) == lists(expected)
