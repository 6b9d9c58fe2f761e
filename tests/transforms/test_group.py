import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from tests.grouping import by_key, grouped
from tests.support import (
    SMALL_CHUNKS,
    collect,
    padded,
    pipeline,
    read_manifest,
    read_rows,
    run_job,
    shuffled,
    write_input,
)


def events(rows=400):
    random = np.random.default_rng(0)
    users = (random.random(rows) ** 4 * 60).astype(int)
    return pa.table(
        {
            "id": np.arange(rows),
            "user": pa.array([f"u{user}" for user in users], mask=random.random(rows) < 0.03),
            "time": random.integers(100, size=rows),
            "words": pa.array([[7] * (row % 3) for row in range(rows)], pa.list_(pa.int32())),
        }
    )


def test_a_key_is_joined_across_files_with_ties_in_input_order(tmp_path):
    source = write_input(tmp_path / "in", {"user": ["u"] * 3, "t": [5, 5, 1], "item": [9, 2, 7]}, files=[1, 2])
    report = run_job(source, [bt.Group("user", "t", "item")], tmp_path / "out")["report"]
    assert read_rows(tmp_path / "out") == [{"user": "u", "item": [7, 9, 2]}]
    assert [report[key] for key in ("rows_in", "rows_merged", "rows_out", "items_in", "items_out")] == [3, 2, 1, 3, 3]


@pytest.mark.parametrize("arguments", [{}, {"max_length": 3}, {"gap": 2, "min_length": 2, "max_length": 4}], ids=str)
def test_rows_and_report_do_not_depend_on_files_chunks_workers_or_transport(tmp_path, arguments):
    table, arguments = events(), {"by": ["user"], "order_by": ["time"], "null_keys": "drop", **arguments}
    runs = [
        (1, []),
        (3, [SMALL_CHUNKS, "--tensor_max_fanout=3", "--direct_runner_bundle_repeat=1"]),
        (5, ["--tensor_chunk_bytes=8000", "--tensor_exchange=shuffle", "--direct_num_workers=2"]),
    ]
    results = []
    for files, flags in runs:
        source, out = write_input(tmp_path / f"in{files}", table, files), tmp_path / f"out{files}"
        results.append((run_job(source, [bt.Group(**arguments)], out, *flags)["report"], read_rows(out)))
    (report, rows), expected = results[0], grouped(table.to_pylist(), **arguments)
    assert results == [(report, rows)] * 3
    assert by_key(rows, ["user"]) == by_key(expected.rows, ["user"])
    assert (report["rows_dropped"], report["rows_truncated"]) == (len(expected.dropped), expected.rows_truncated)
    assert report["columns"]["id"]["items_truncated"] == len(expected.cut_off)


@pytest.mark.parametrize("flags", [[], [SMALL_CHUNKS]], ids=str)
def test_dead_letters_are_the_events_as_they_came_and_change_nothing_else(tmp_path, flags):
    table, arguments = events(), {"by": ["user"], "columns": ["time"], "min_length": 4, "null_keys": "drop"}
    source = write_input(tmp_path / "in", table, 2)
    with pipeline(*flags) as p:
        kept, dropped = p | bt.ReadSequences(source) | bt.Group(**arguments).with_dead_letters()
        _ = kept | "Kept" >> bt.WriteTensors(tmp_path / "kept"), dropped | "Dead" >> bt.WriteTensors(tmp_path / "dead")
    expected = [
        row | {"drop_reason": "its group has fewer than 4 rows" if row["user"] else "user is null"}
        for row in grouped(table.to_pylist(), **arguments).dropped
    ]
    assert by_key(read_rows(tmp_path / "dead"), ["id"]) == by_key(expected, ["id"])
    alone = run_job(source, [bt.Group(**arguments)], tmp_path / "alone", *flags)
    assert read_manifest(tmp_path / "kept")["report"] == alone["report"]
    assert read_rows(tmp_path / "kept") == read_rows(tmp_path / "alone")


def test_input_order_is_that_of_the_steps_before_and_later_steps_take_the_result(tmp_path):
    table = events().drop_null()
    before = [bt.Shuffle(seed=1), bt.Dedup(["user", "time"]), bt.Group("user", columns="id", max_length=5)]
    after = [bt.Pad("id", 5, side="left"), bt.Batch(8)]
    run_job(write_input(tmp_path / "in", table, 2), [*before, *after], tmp_path / "out", SMALL_CHUNKS)
    firsts = {}
    for row in shuffled(table.to_pylist(), 1):
        firsts.setdefault((row["user"], row["time"]), row)
    histories = grouped(list(firsts.values()), ["user"], columns=["id"], max_length=5).rows
    found = {row["user"]: row["id"] for row in read_rows(tmp_path / "out")}
    assert found == {row["user"]: padded(row["id"], 5, side="left") for row in histories}


def test_sessions_can_be_grouped_again_into_lists_of_lists(tmp_path):
    source = write_input(tmp_path / "in", {"user": [1] * 4, "time": [50, 1, 2, 90]})
    steps = [bt.Group("user", "time", gap=10), "Again" >> bt.Group("user", max_length=2, keep="start")]
    report = run_job(source, steps, tmp_path / "out")["report"]
    assert read_rows(tmp_path / "out") == [{"user": 1, "time": [[1, 2], [50]]}]
    assert [report[key] for key in ("rows_merged", "items_in", "items_truncated", "items_out")] == [3, 4, 1, 3]


def test_plain_tables_of_several_types_are_grouped_in_the_order_of_number():
    tables = [pa.table({"user": pa.array([1, 2], pa.int8()), "x": [1, 2]}), pa.table({"user": [1.0], "x": [3]})]

    def rows(*steps):
        def build(p):
            source = p | beam.Create(tables)
            return (source | steps[0] if steps else source) | bt.Group("user") | bt.ToTables()

        return by_key([row for table in collect(build) for row in table.to_pylist()], ["user"])

    assert [(row["user"], sorted(row["x"])) for row in rows()] == [(1, [1, 3]), (2, [2])]
    assert rows() == rows(bt.Number())


def test_no_rows_give_an_output_with_the_schema(tmp_path):
    run_job(write_input(tmp_path / "in", events().slice(0, 0)), [bt.Group("user", "time", "id")], tmp_path / "out")
    table = pq.read_table(next((tmp_path / "out").glob("part-*")))
    assert (table.num_rows, table.schema.types) == (0, [pa.string(), pa.list_(pa.int64())])


def test_errors_name_the_file_and_row_here_and_in_later_steps(tmp_path):
    source = write_input(tmp_path / "in", {"user": [1, 2, 2, None], "x": [1, 2, 3, 4]}, files=[1, 3])
    with pytest.raises(Exception, match=r"the key 'user' is null or NaN \(.*0001.parquet, row 2\)"):
        run_job(source, [bt.Group("user")], tmp_path / "out")
    with pytest.raises(Exception, match=r"0001.parquet, row 0"):
        run_job(source, [bt.Group("user", null_keys="keep"), bt.Pad("x", 1)], tmp_path / "out")


def test_padding_and_filler_do_not_become_events(tmp_path):
    source = write_input(tmp_path / "in", {"user": [0, 0, 1], "x": [[1], [2, 3], []], "id": [1, 2, 3]})
    run_job(source, [bt.Pad("x", 2), bt.Batch(5, remainder="pad")], tmp_path / "padded")
    with pytest.raises(bt.TensorError, match=r"'x' is padded.* Unpad"):
        pipeline() | bt.ReadSequences(tmp_path / "padded") | bt.Group("user")
    run_job(tmp_path / "padded", [bt.Unpad("x"), bt.Group("user")], tmp_path / "out")
    expected = [{"user": 0, "x": [[1], [2, 3]], "id": [1, 2]}, {"user": 1, "x": [[]], "id": [3]}]
    assert by_key(read_rows(tmp_path / "out"), ["user"]) == expected


def test_batches_are_refused(tmp_path):
    source = write_input(tmp_path / "in", events())
    with pytest.raises(bt.TensorError, match=r"Group would .* already in batches"):
        pipeline() | bt.ReadSequences(source) | bt.Batch(2) | bt.Group("user")


@pytest.mark.parametrize("max_length", [None, 5])
def test_times_in_text_are_refused_until_they_have_a_type(tmp_path, max_length):
    times = ["2024-01-01T09:00:00+00:00", "2024-01-01T10:00:00+02:00"]
    pq.write_table(pa.table({"user": [1, 1], "time": times, "item": [2, 1]}), tmp_path / "in.parquet")

    def items(out, **options):
        with pipeline() as p:
            events = p | bt.ReadSequences(str(tmp_path / "in.parquet"), **options) | bt.Filter("item > 0")
            _ = events | bt.Group("user", "time", "item", max_length=max_length) | bt.WriteTensors(str(out))
        return pq.read_table(out)["item"].to_pylist()

    with pytest.raises(Exception, match="Group: column 'time' is text"):
        items(tmp_path / "text")
    assert items(tmp_path / "typed", types={"time": "timestamp[s, UTC]"}) == [[1, 2]]
