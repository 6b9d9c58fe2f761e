import apache_beam as beam
import pyarrow as pa
import pytest

import beam_tensor as bt
from tests.support import (
    SMALL_CHUNKS,
    chain,
    collect,
    pipeline,
    ragged_table,
    read_rows,
    read_shards,
    run_job,
    write_input,
)


def batches_of(chunks):
    """Return the ids of each batch, in order."""
    return [
        chunk.table["id"][begin:end].to_pylist()
        for chunk in sorted(chunks, key=lambda chunk: chunk.start)
        for begin, end in zip(chunk.batches[:-1], chunk.batches[1:], strict=True)
    ]


def test_batches_span_files_and_workers(tmp_path):
    source = write_input(tmp_path, ragged_table(40), files=[30, 10])
    chunks = collect(
        lambda p: p | bt.ReadSequences(source) | bt.Batch(8), "--direct_num_workers=3", "--tensor_chunk_bytes=300"
    )

    assert len(chunks) > 2
    assert batches_of(chunks) == [list(range(start, start + 8)) for start in range(0, 40, 8)]


def test_two_branches_may_ask_for_sizes_that_cannot_share_a_cut(tmp_path):
    source = write_input(tmp_path / "in", ragged_table(300))
    with pipeline(SMALL_CHUNKS) as p:
        rows = p | bt.ReadSequences(source) | bt.Shuffle(seed=1)
        for size in (31, 37):
            _ = rows | bt.Batch(size) | bt.WriteTensors(tmp_path / str(size))

    assert read_rows(tmp_path / "31") == read_rows(tmp_path / "37")
    for size in (31, 37):
        assert [shard.num_rows % size for shard in read_shards(tmp_path / str(size))][-2:] == [0, 300 % size]


@pytest.mark.parametrize(("rows", "kept"), [(103, 96), (96, 96), (5, 0)])
def test_a_dropped_remainder_is_counted(tmp_path, rows, kept):
    table = ragged_table(rows)
    steps = [bt.Pad("x", 12), bt.Batch(8, remainder="drop")]
    report = run_job(write_input(tmp_path / "in", table), steps, tmp_path / "out", SMALL_CHUNKS)["report"]

    assert [row["id"] for row in read_rows(tmp_path / "out")] == list(range(kept))
    assert (report["rows_dropped"], report["batches"]) == (rows - kept, kept // 8)
    assert report["items_dropped"] == sum(map(len, table["x"].to_pylist()[kept:]))


def test_filler_rows_hold_each_columns_pad_value(tmp_path):
    table = {"x": [[1], [2, 3], [4]], "y": [["a"], ["b", "c"], ["d"]], "name": ["p", "q", "r"], "tags": [[1], [], [2]]}
    steps = [bt.Pad(["x", "y"], 2, {"x": -100, "y": "<pad>"}, mask_column="mask"), bt.Batch(2, remainder="pad")]
    report = run_job(write_input(tmp_path / "in", table), steps, tmp_path / "out")["report"]

    rows = read_rows(tmp_path / "out")
    assert [row["row_mask"] for row in rows] == [1, 1, 1, 0]
    assert rows[3] == {
        "x": [-100, -100],
        "y": ["<pad>"] * 2,
        "name": "",
        "tags": [],
        "x_length": 0,
        "mask": [0, 0],
        "row_mask": 0,
    }
    assert (report["rows_in"], report["rows_filler"], report["rows_out"]) == (3, 1, 4)


def test_padding_after_batching_fits_each_batch(tmp_path):
    source = write_input(tmp_path / "in", {"x": [[1], [2, 3, 4], [5], [], [6, 7, 8, 9, 10]]})
    steps = [bt.Batch(2, remainder="pad"), bt.Pad("x", value=-1, multiple_of=2)]
    report = run_job(source, steps, tmp_path / "out", "--tensor_chunk_bytes=30")["report"]

    assert [row["x"] for row in read_rows(tmp_path / "out")] == [
        *([1, -1, -1, -1], [2, 3, 4, -1]),
        *([5, -1], [-1, -1]),
        *([6, 7, 8, 9, 10, -1], [-1] * 6),
    ]
    assert (report["items_out"], report["items_padded"]) == (10, 14)


@pytest.mark.parametrize(
    "step", [bt.Shuffle(seed=1), bt.Batch(4), bt.Pad("x", 4, overflow="drop"), bt.Pad("x", 4, overflow="split")]
)
@pytest.mark.parametrize("facts_is_lost", [False, True])
def test_rows_cannot_move_after_batching(tmp_path, step, facts_is_lost):
    source = write_input(tmp_path, ragged_table(9))
    own = [beam.Reshuffle().with_output_types(bt.Chunk)] * facts_is_lost
    with pytest.raises(bt.TensorError, match="already in batches"):
        collect(lambda p: chain(p, [bt.ReadSequences(source), bt.Batch(2), *own, step]))


def test_a_batch_beyond_the_limit_is_refused_before_the_job_starts(tmp_path):
    source = write_input(tmp_path, {"x": pa.array([[1]] * 2000, pa.list_(pa.int32()))})
    with pytest.raises(bt.TensorError, match=r"One batch would take 8 GB, above the limit of 1.07 GB"):
        chain(pipeline(), [bt.ReadSequences(source), bt.Pad("x", 1_000_000), bt.Batch(2000)])
