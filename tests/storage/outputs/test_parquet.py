"""Our pages, read by three independent implementations of Parquet."""

import io
import zlib
from itertools import pairwise

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor.arrow.ragged import as_lists, offsets_of
from beam_tensor.storage.outputs import parquet
from beam_tensor.storage.outputs.parquet import compression, footer, number_pages, shard, thrift
from beam_tensor.storage.outputs.parquet.pages import Bodies, Parts
from pipelines import make_data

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


def numbers(random, dtype, count, span):
    """Runs of all lengths, from a range that may lie anywhere in the type's own."""
    if "float" in dtype:
        values = random.normal(size=count).astype(dtype)
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        span = min(span, most - least)
        low = [least, most - span, max(least, -((span + 1) // 2))][random.integers(3)]
        values = random.integers(low, low + span, count, dtype, endpoint=True)
    return np.repeat(values, random.choice([1, 1, 1, 1, 7, 8, 9, 40], count))[:count]


def assert_all_read(table, path):
    assert pq.read_table(path, page_checksum_verification=True).equals(table)
    assert pl.read_parquet(path).to_dicts() == table.to_pylist()
    assert duckdb.connect().execute("FROM read_parquet(?)", [str(path)]).fetchall() == [
        tuple(row.values()) for row in table.to_pylist()
    ]


@settings(max_examples=150)
@given(
    st.sampled_from(DTYPES),
    st.sampled_from([0, 1, 5, 200, 2**64]),
    st.lists(st.sampled_from([1, 2, 3, 9, 70]), max_size=3).filter(lambda shape: np.prod(shape) < 1000),
    st.sampled_from([None, pa.list_, pa.large_list]),
    st.integers(1, 40),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.sampled_from([50, 1000, 1 << 20]),
    st.sampled_from([50, 1000, 1 << 20]),
)
def test_every_reader_finds_the_values_that_were_written(
    tmp_path_factory, dtype, span, shape, ragged, rows, nullable, page, slab
):
    random = np.random.default_rng(rows)
    lengths = np.append(random.choice([0, 0, 1, 2, 5], rows), 1) if ragged else np.ones(rows + 1, int)
    size = (lengths.sum(), *shape)
    field, array = tensor_column(numbers(random, dtype, np.prod(size), span).reshape(size), nullable)
    if ragged:
        array = as_lists(array, lengths, ragged(field.with_name("item")))
        field = pa.field(field.name, array.type, nullable[-1])
    others = pa.table(
        {"name": [f"r{row % 3}" for row in range(rows)], "gaps": [[None] * (row % 3) + [1] for row in range(rows)]}
    )
    table = others.add_column(1, field, array[1:]).replace_schema_metadata({"key": "value"})
    path = tmp_path_factory.getbasetemp() / "tensor.parquet"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard, "_PAGE_BYTES", page)
        patch.setattr(shard, "_PAGE_BYTES_PER_LEAF", 1)
        patch.setattr(number_pages, "_SLAB_BYTES", slab)
        path.write_bytes(written(table))

    assert number_pages.as_numbers(field, array[1:]) is not None
    assert pq.read_schema(path).metadata == {b"key": b"value"}
    assert_all_read(table, path)


@pytest.mark.parametrize("width", range(1, 19))
def test_indices_of_every_width(width, monkeypatch):
    monkeypatch.setattr(number_pages, "_CELLS_PER_ENTRY", 1e-3)
    values = np.append([-100, 2**width - 101], np.random.default_rng(0).integers(-100, 2**width - 100, 1001))
    table = pa.table({"x": values.astype(np.int32)})
    file = pq.ParquetFile(pa.BufferReader(written(table)))
    assert file.metadata.row_group(0).column(0).has_dictionary_page
    assert file.read().equals(table)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, None]], pa.list_(pa.int32(), 2)),
        pa.array([[True, False]], pa.list_(pa.bool_(), 2)),
        pa.array([["a", "b"]], pa.list_(pa.string(), 2)),
        pa.array([[1, 2]], pa.list_(pa.timestamp("us"), 2)),
        pa.FixedSizeListArray.from_arrays(np.array([1, 2], np.float16), 2),
        pa.array([], pa.list_(pa.int32(), 2)),
        pa.array([[], []], pa.list_(pa.int32())),
        pa.array([[[1], []], None]),
        pa.array([{"a": 1, "b": ["x"]}, None]),
        pa.array([None, None]),
    ],
    ids=lambda column: str(column.type),
)
def test_other_columns_are_left_to_pyarrow(column):
    table = pa.table({"x": column})
    assert pq.read_table(pa.BufferReader(written(table))).equals(table)


def test_the_footer_describes_pages_that_cut_no_batch():
    random = np.random.default_rng(0)
    cells = {
        "tokens": random.integers(1000, size=(1000, 128), dtype=np.int32),
        "positions": np.tile(np.arange(128, dtype=np.int32), (1000, 1)),
        "noise": random.integers(2**62, size=(1000, 16)),
        "sparse": np.eye(1000, 16),
    }
    table = pa.table({"name": ["a"] * 1000} | {name: tensor_column(v, [True, True])[1] for name, v in cells.items()})
    data = written(table, np.append(np.arange(0, 1000, 30), 1000))

    file, end = pa.BufferReader(data), 4
    group = pq.read_metadata(file).row_group(0)
    columns = [group.column(index) for index in range(5)]
    assert [(column.has_dictionary_page, column.compression) for column in columns[1:]] == [
        (True, "UNCOMPRESSED"),
        (True, "ZSTD"),
        (False, "UNCOMPRESSED"),
        (False, "ZSTD"),
    ]
    assert [column.num_values for column in columns] == [1000, 128_000, 128_000, 16_000, 16_000]
    assert group.total_byte_size == sum(column.total_uncompressed_size for column in columns)
    for column, pages in zip(columns, footer.pages_in(file, footer.read_footer(file), range(5)), strict=True):
        assert pages.first_rows.tolist() == list(range(0, 1000, 60))
        assert (pages.start, pages.offsets[0]) == (end, column.data_page_offset)
        edges, end = sorted({end, *pages.offsets.tolist()}), end + column.total_compressed_size
        assert edges[-1] == end
        uncompressed = 0
        for page in (data[begin:stop].to_pybytes() for begin, stop in pairwise(edges)):
            header = thrift.decode(page)
            body = page[len(thrift.encode(header)) :]
            assert (header[3][1], header[4][1] % 2**32) == (len(body), zlib.crc32(body))
            uncompressed += len(page) - len(body) + header[2][1]
        assert uncompressed == column.total_uncompressed_size


def as_bodies(pages):
    """Each page is a head and a tail."""
    parts = (
        Parts(np.frombuffer(b"".join(part), np.uint8), offsets_of(np.array([*map(len, part)])))
        for part in zip(*pages, strict=True)
    )
    return Bodies(*parts)


@st.composite
def noise_and_runs(draw):
    random, sizes = np.random.default_rng(draw(st.integers(0, 99))), [0, 1, 15, 16, 17, 31, 1199, 2401, 2**17, 300_003]
    spans = draw(st.lists(st.tuples(st.sampled_from([None, 0, 255]), st.sampled_from(sizes)), max_size=5))
    return b"".join(random.bytes(size) if byte is None else bytes([byte]) * size for byte, size in spans)


PAGES = st.lists(st.tuples(noise_and_runs(), noise_and_runs()), min_size=1, max_size=3)


@given(PAGES)
def test_zstandard_reads_the_frames_of_runs(pages):
    frames = as_bodies(pages).run_length_compressed().tails
    assert frames.size <= frames.data.size
    for (head, tail), (begin, end) in zip(pages, pairwise(frames.offsets), strict=True):
        frame = frames.data[begin:end].tobytes()
        assert zstandard.decompress(frame) == zstandard.ZstdDecompressor().decompressobj().decompress(frame)
        assert zstandard.decompress(frame) == head + tail


@given(PAGES)
def test_a_page_of_any_size_has_the_checksum_that_zlib_gives(pages):
    bodies = as_bodies(pages)
    framed = bodies.as_pages(bodies.sizes, bodies.sizes, 0)
    for (head, tail), (begin, end) in zip(pages, pairwise(framed.offsets), strict=True):
        page = framed.data[begin:end].tobytes()
        header = thrift.decode(page)
        assert (header[4][1] % 2**32, page[len(thrift.encode(header)) :]) == (zlib.crc32(head + tail), head + tail)


def test_every_reader_finds_floats_of_which_only_the_padding_is_compressed(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    cells = random.normal(size=(8, 600, 80)).astype(np.float32)
    cells[np.arange(600) >= np.array([0, 1, 5, 100, 300, 450, 599, 600])[:, None]] = 0
    table = pa.table({"x": tensor_column(cells, [False] * 3)[1]})
    monkeypatch.setattr(compression, "_RUNS_AT_MOST", 1000)
    (tmp_path / "frames.parquet").write_bytes(data := written(table))

    assert cells[7, :50].tobytes() in data.to_pybytes()
    levels = 5 * 8 * 600  # Those of each frame take five bytes.
    assert data.size < 4 * np.count_nonzero(cells) + levels + 2000
    assert_all_read(table, tmp_path / "frames.parquet")


def test_the_main_job_is_at_most_a_quarter_larger_than_polars_makes_it():
    random = np.random.default_rng(0)
    rows = make_data.tokens(random, 12_000)["input_ids"]
    lengths = np.minimum(rows.value_lengths(), 512)
    cells = np.zeros((len(rows), 512), np.int32)
    cells[np.arange(512) < lengths[:, None]] = pc.list_slice(rows, 0, 512).flatten()
    table = pa.table({"input_ids": tensor_column(cells, [False, False])[1], "length": lengths})
    theirs = io.BytesIO()
    pl.from_arrow(table).write_parquet(theirs, compression_level=1, statistics=False, row_group_size=4096)
    assert written(table, np.arange(0, 12_001, 32)).size <= 1.25 * theirs.tell()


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


def test_a_column_may_be_named_like_the_path_of_a_field():
    table = pa.table({"s": [{"a": "text"}], "s.a": [1]})
    assert pq.read_table(pa.BufferReader(written(table))).equals(table)
