"""What `Pad` does beyond padding one table: policies that renumber, bounded chunks, and errors that name a file."""

import pyarrow as pa
import pytest

import beam_tensor as bt
from tests.support import (
    SMALL_CHUNKS,
    chain,
    collect,
    padded,
    pipeline,
    ragged_table,
    read_rows,
    read_shards,
    run_job,
    shuffled,
    write_input,
)


@pytest.mark.parametrize(
    ("overflow", "rows", "counts"),
    [
        ("truncate", [[1, 2, 3, 4]], {"items_truncated": 1, "rows_truncated": 1}),
        ("split", [[1, 2, 3, 4], [5, 0, 0, 0]], {"rows_added": 1, "items_out": 5}),
        ("drop", [], {"rows_dropped": 1, "items_dropped": 5}),
    ],
)
def test_a_long_row_is_counted_under_its_policy(tmp_path, overflow, rows, counts):
    source = write_input(tmp_path / "in", {"x": [[1, 2, 3, 4, 5]]})
    report = run_job(source, [bt.Pad("x", 4, overflow=overflow)], tmp_path / "out")["report"]

    assert [row["x"] for row in read_rows(tmp_path / "out")] == rows
    assert report.items() >= counts.items()


@pytest.mark.parametrize(
    "flags", [[SMALL_CHUNKS, "--direct_num_workers=3"], ["--tensor_chunk_bytes=700", "--tensor_exchange=shuffle"]]
)
@pytest.mark.parametrize("overflow", ["drop", "split"])
def test_later_steps_see_the_rows_renumbered(tmp_path, overflow, flags):
    table = ragged_table(300)
    table = table.append_column("tags", pa.array([[1, 2]] * 300))
    steps = [bt.Pad("x", 5, overflow=overflow), bt.Shuffle(seed=3), bt.Batch(7)]
    report = run_job(write_input(tmp_path / "in", table, 3, 25), steps, tmp_path / "out", *flags)["report"]

    pieces = [
        {**row, "x": padded(row["x"][start:], 5), "x_length": len(row["x"][start : start + 5])}
        for row in table.to_pylist()
        for start in range(0, max(1, len(row["x"])), 5)
        if overflow == "split" or len(row["x"]) <= 5
    ]
    assert read_rows(tmp_path / "out") == shuffled(pieces, 3)
    assert report["rows_in"] + report["rows_added"] - report["rows_dropped"] == report["rows_out"] == len(pieces)
    for counts in report["columns"].values():
        assert counts["items_in"] + counts["items_repeated"] == counts["items_out"] + counts["items_dropped"]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("overflow", ["error", "drop"])
def test_no_rows_give_an_empty_output_with_the_right_schema(tmp_path, overflow, format):
    steps = [bt.Shuffle(seed=1), bt.Pad("x", 3, overflow=overflow), bt.Batch(4)]
    manifest = run_job(write_input(tmp_path / "in", ragged_table(0)), steps, tmp_path / "out", format=format)

    (shard,) = read_shards(tmp_path / "out")
    assert (manifest["rows"], manifest["batches"], shard.num_rows) == (0, 0, 0)
    assert shard.schema.names == ["id", "x", "x_length"]
    assert (shard["x"].type.list_size, shard["x"].type.value_type) == (3, pa.int32())


def test_padding_makes_bounded_chunks_of_a_small_one(tmp_path):
    source = write_input(tmp_path, ragged_table(200))
    chunks = collect(
        lambda p: p | bt.ReadSequences(source) | bt.Pad("x", 1000) | bt.Batch(4), "--tensor_chunk_bytes=50000"
    )

    assert sum(map(len, chunks)) == 200
    assert max(chunk.table.nbytes for chunk in chunks) < 75_000


@pytest.mark.parametrize("before", [[], [bt.Shuffle(seed=1), bt.Pad("y", 1, overflow="drop"), bt.Shuffle(seed=2)]])
def test_an_error_names_the_input_file_and_its_row(tmp_path, before):
    table = {
        "x": [[1] * (5 if row == 137 else 2) for row in range(200)],
        "y": [[1] * (row % 2 or 2) for row in range(200)],
    }
    source = write_input(tmp_path / "in", table, files=4, row_group_size=10)
    with pytest.raises(
        bt.TensorError, match=r"column 'x' has a row of 5 items, above length 4 \(.*in/0002.parquet, row 37\)"
    ):
        run_job(source, [*before, bt.Pad("x", 4)], tmp_path / "out", SMALL_CHUNKS)
    assert not (tmp_path / "out" / "_manifest.json").exists()


@pytest.mark.parametrize(
    ("pad", "message"),
    [
        (bt.Pad("x", 4, 300), "int8 cannot hold 300"),
        (bt.Pad("x", 4, 0.5, overflow="drop"), "int8 cannot hold 0.5"),
        (bt.Pad("xx", 4), "Did you mean 'x'"),
        (bt.Pad("x"), "put Batch or Bucket first"),
    ],
)
def test_what_footers_can_tell_is_refused_before_the_job_starts(tmp_path, pad, message):
    source = write_input(tmp_path, {"x": pa.array([[1]], pa.list_(pa.int8()))})
    with pytest.raises(bt.TensorError, match=message):
        chain(pipeline(), [bt.ReadSequences(source), bt.Shuffle(seed=1), pad])
