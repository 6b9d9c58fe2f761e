"""Our tensor pages, read by three independent implementations of Parquet."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.kernels.planes import split_planes
from beam_tensor.storage.outputs import parquet, tensor_pages, thrift

DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


def written(table, batches=None):
    sink = pa.BufferOutputStream()
    parquet.write(table, batches, sink)
    return sink.getvalue()


def tensor_column(values, nullable):
    array = pa.array(values.reshape(-1))
    for size, flag in zip(reversed(values.shape[1:]), nullable[1:], strict=False):
        array = pa.FixedSizeListArray.from_arrays(array, type=pa.list_(pa.field("item", array.type, flag), size))
    return pa.field("a.tensor", array.type, nullable[0]), array


@given(
    st.sampled_from(DTYPES),
    st.lists(st.sampled_from([1, 2, 3, 9, 70]), min_size=1, max_size=3).filter(lambda shape: np.prod(shape) < 2000),
    st.integers(1, 40),
    st.lists(st.booleans(), min_size=4, max_size=4),
    st.sampled_from([50, 1000, 1 << 20]),
    st.sampled_from([50, 1000, 1 << 20]),
)
def test_every_reader_finds_the_values_that_were_written(tmp_path_factory, dtype, shape, rows, nullable, page, group):
    random = np.random.default_rng(rows)
    size = (rows + 1, *shape)
    if "int" in dtype:
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    else:
        values = random.normal(size=size).astype(dtype)
    field, array = tensor_column(values, nullable)
    others = pa.table(
        {"name": [f"r{row % 3}" for row in range(rows)], "ragged": [[row] * (row % 3) for row in range(rows)]}
    )
    table = others.add_column(1, field, array[1:]).replace_schema_metadata({"key": "value"})
    path = tmp_path_factory.getbasetemp() / "tensor.parquet"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensor_pages, "_PAGE_BYTES", page)
        patch.setattr(parquet, "_ROW_GROUP_BYTES", group)
        path.write_bytes(written(table))

    assert tensor_pages.as_tensor(field, array) is not None
    assert pq.read_table(path).equals(table)
    assert pq.read_schema(path).metadata == {b"key": b"value"}
    assert pl.read_parquet(path).to_dicts() == table.to_pylist()
    assert duckdb.connect().execute("FROM read_parquet(?)", [str(path)]).fetchall() == [
        tuple(row.values()) for row in table.to_pylist()
    ]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, None]], pa.list_(pa.int32(), 2)),
        pa.array([[True, False]], pa.list_(pa.bool_(), 2)),
        pa.array([["a", "b"]], pa.list_(pa.string(), 2)),
        pa.array([[1, 2]], pa.list_(pa.timestamp("us"), 2)),
        pa.FixedSizeListArray.from_arrays(np.array([1, 2], np.float16), 2),
        pa.array([], pa.list_(pa.int32(), 2)),
    ],
    ids=lambda column: str(column.type),
)
def test_other_fixed_size_columns_are_left_to_pyarrow(column):
    table = pa.table({"x": column})
    assert pq.read_table(pa.BufferReader(written(table))).equals(table)


def test_the_footer_describes_the_new_pages_and_no_row_group_cuts_a_batch():
    field, array = tensor_column(np.arange(1000 * 1024, dtype=np.int32).reshape(1000, 1024), [False, False])
    data = written(
        pa.table({"name": ["a"] * 1000}).append_column(field, array), np.append(np.arange(0, 1000, 30), 1000)
    )

    metadata, end = pq.read_metadata(pa.BufferReader(data)), 4
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    assert [group.num_rows for group in groups] == [270, 240, 270, 220]
    for group in groups:
        name, tensor = group.column(0), group.column(1)
        assert name.data_page_offset == end
        assert tensor.data_page_offset == end + name.total_compressed_size
        assert tensor.num_values == group.num_rows * 1024
        assert group.total_byte_size == name.total_uncompressed_size + tensor.total_uncompressed_size
        end = tensor.data_page_offset + tensor.total_compressed_size
    assert end + metadata.serialized_size + 8 == data.size


def test_a_footer_of_pyarrows_is_decoded_and_encoded_to_the_same_bytes():
    sink = pa.BufferOutputStream()
    columns = {f"c{index}": [index, None] for index in range(20)}
    extra = {
        "at": pa.array([1, 2], pa.timestamp("ns", "UTC")),
        "small": pa.array([-1, 2], pa.int8()),
        "text": ["é", ""],
    }
    pq.write_table(pa.table(columns | extra), sink)
    data = sink.getvalue().to_pybytes()
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") : -8]
    assert thrift.encode(thrift.decode(footer)) == footer


@given(st.sampled_from([np.uint32, np.uint64]), st.integers(0, 200))
def test_planes_are_the_transpose_of_the_bytes(dtype, count):
    words = np.random.default_rng(count).integers(np.iinfo(dtype).max, size=count, dtype=dtype)
    out = np.empty((words.itemsize, count), np.uint8)
    split_planes(words, out)
    assert out.tolist() == words.view(np.uint8).reshape(count, words.itemsize).T.tolist()


def test_a_column_may_be_named_like_the_path_of_a_field():
    table = pa.table({"s": [{"a": "text"}], "s.a": [1]})
    assert pq.read_table(pa.BufferReader(written(table))).equals(table)
