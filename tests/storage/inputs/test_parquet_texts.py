"""Text that is read as dictionaries is the text that pyarrow reads, in the same pieces."""

import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.arrow.conform import conform
from beam_tensor.arrow.dictionaries import with_dictionary_types, with_own_dictionaries
from beam_tensor.arrow.sizes import TEXTS, row_bytes
from beam_tensor.storage.inputs import parquet, parquet_texts
from beam_tensor.storage.inputs.fragments import FileSource
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.stores import store_for

LAYOUTS = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["none", "snappy", "zstd"]),
        "use_dictionary": st.booleans(),
        "dictionary_pagesize_limit": st.sampled_from([100, 1 << 20]),
        "data_page_size": st.sampled_from([1, 1 << 20]),
        "write_batch_size": st.sampled_from([7, 1000]),
        "row_group_size": st.sampled_from([60, 1000]),
        "version": st.sampled_from(["1.0", "2.6"]),
        "write_page_checksum": st.booleans(),
    }
)


@pytest.fixture(autouse=True, scope="module")
def _decode_short_columns():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet_texts, "_LEAST_VALUES", 1)
        yield


def table_of(seed, type=None, null_rate=0.2, rows=200):
    generator = random.Random(seed)
    words = ["", *("é" * generator.randrange(9) + str(word) for word in range(generator.choice([1, 5, 400])))]
    texts = [None if generator.random() < null_rate else generator.choice(words) for _ in range(rows)]
    schema = pa.schema([pa.field("text", type or pa.string(), nullable=bool(null_rate or seed % 2)), ("id", "int64")])
    return pa.table([texts, range(rows)], schema=schema)


def pieces(path, schema, skip, rows, piece_bytes=1000):
    file = FileSource(store_for(str(path)), str(path), ReadOptions())
    return [pa.table(piece) for piece in parquet.read(file, schema, 0, skip, rows, piece_bytes)]


@given(st.integers(0, 999), st.sampled_from(TEXTS), st.sampled_from([0, 0.2, 1]), LAYOUTS, st.integers(0, 50))
def test_dictionaries_hold_the_rows_that_were_written(tmp_path_factory, seed, type, null_rate, layout, skip):
    table, path = table_of(seed, type, null_rate), tmp_path_factory.mktemp("texts") / "rows.parquet"
    pq.write_table(table, path, **layout)
    wanted = with_dictionary_types(table.schema, ["text"])
    encoded = pieces(path, wanted, skip, 140)
    assert all(pa.types.is_dictionary(piece["text"].type) for piece in encoded)
    assert list(map(len, encoded)) == list(map(len, pieces(path, table.schema, skip, 140)))
    joined, expected = pa.concat_tables(conform(piece, wanted) for piece in encoded), table.slice(skip, 140)
    for result in (joined, with_own_dictionaries(joined)):
        result.validate(full=True)
        assert result.to_pylist() == expected.to_pylist()
        assert row_bytes(result).tolist() == row_bytes(expected).tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_the_files_of_other_writers_are_read(tmp_path, writer, seed):
    table, path = table_of(seed, rows=3000), str(tmp_path / "rows.parquet")
    (pl.from_arrow(table) if writer == "polars" else duckdb.from_arrow(table)).write_parquet(path)
    found = pieces(path, with_dictionary_types(table.schema, ["text"]), 0, 3000, piece_bytes=20_000)
    assert all(pa.types.is_dictionary(piece["text"].type) for piece in found)
    assert pa.concat_tables(found).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    "layout",
    [
        {"compression": "gzip"},
        {"data_page_version": "2.0"},
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_other_layouts_are_left_to_pyarrow(tmp_path, layout):
    pq.write_table(table := table_of(1), tmp_path / "rows.parquet", **layout)
    wanted = with_dictionary_types(table.schema, ["text"])
    found = pieces(tmp_path / "rows.parquet", wanted, 0, 200)
    assert {piece["text"].type for piece in found} == {pa.string()}
    assert pa.concat_tables(conform(piece, wanted) for piece in found).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_damaged_page_gives_what_pyarrow_gives_or_an_error(tmp_path, use_dictionary):
    def outcome(path, schema):
        try:
            found = pieces(path, schema, 0, 40, piece_bytes=1 << 20)
            return [text for piece in found for text in piece["text"].to_pylist()]
        except (OSError, pa.ArrowException):
            return None

    table = table_of(5, pa.binary(), rows=40)
    pq.write_table(table, path := tmp_path / "rows", compression="none", use_dictionary=use_dictionary)
    stored, whole = pq.read_metadata(path).row_group(0).column(0), path.read_bytes()
    for at in range(4, 4 + stored.total_compressed_size):
        (path := tmp_path / str(at)).write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        ours, theirs = outcome(path, with_dictionary_types(table.schema, ["text"])), outcome(path, table.schema)
        # pyarrow also refuses damage to parts of a header that hold no values, such as its statistics.
        assert ours == theirs or (theirs is None and ours == table["text"].to_pylist()), at
