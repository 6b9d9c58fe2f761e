import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.engine import look_up
from beam_tensor.steps import dedup
from tests.grouping import by_key, first_rows
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, read_rows, run_job, shuffled, write_input


def documents(rows=300):
    values = (np.random.default_rng(0).random(rows) ** 3 * 150).astype(int)
    return pa.table(
        {
            "id": np.arange(rows),
            "text": [f"text {value // 2}" if value else None for value in values],
            "ids": pa.array([[5] * (value % 2) for value in values], pa.list_(pa.int32())),
        }
    )


def with_dead_letters(source, steps, folder, *flags):
    with pipeline(*flags) as p:
        kept, dropped = chain(p, [bt.ReadSequences(source), *steps[:-1], steps[-1].with_dead_letters()])
        _ = kept | "Kept" >> bt.WriteTensors(folder / "kept"), dropped | "Dead" >> bt.WriteTensors(folder / "dead")
    return read_rows(folder / "kept"), by_key(read_rows(folder / "dead"), ["id"])


@pytest.mark.parametrize(
    "flags",
    [
        [],
        [SMALL_CHUNKS, "--tensor_max_fanout=3", "--direct_runner_bundle_repeat=1"],
        [SMALL_CHUNKS, "--tensor_exchange=shuffle", "--direct_num_workers=2"],
    ],
    ids=str,
)
def test_first_rows_stay_in_order_and_the_others_name_them(tmp_path, flags):
    rows, source = documents().to_pylist(), write_input(tmp_path / "in", documents(), files=3)
    firsts = first_rows(rows, ["text", "ids"])
    repeats = [
        row | {"drop_reason": f"has the same text, ids as {source}/{first // 100:04d}.parquet, row {first % 100}"}
        for row, first in zip(rows, firsts, strict=True)
        if row["id"] != first
    ]
    kept, dead = with_dead_letters(source, [bt.Dedup(["text", "ids"])], tmp_path, *flags)
    assert kept == [rows[first] for first in sorted(set(firsts))]
    assert dead == by_key(repeats, ["id"])

    report = run_job(source, [bt.Dedup(["text", "ids"])], tmp_path / "out", *flags)["report"]
    assert read_rows(tmp_path / "out") == kept
    assert (report["rows_dropped"], report["items_dropped"]) == (len(dead), sum(len(row["ids"]) for row in dead))


def test_first_means_first_after_the_steps_before(tmp_path):
    source = write_input(tmp_path / "in", documents(), files=3)
    steps = [bt.Shuffle(seed=3), bt.Dedup(["text", "ids"]), bt.Dedup("text"), bt.Shuffle(seed=4)]
    run_job(source, [f"Step{at}" >> step for at, step in enumerate(steps)], tmp_path / "out", SMALL_CHUNKS)
    rows = shuffled(documents().to_pylist(), 3)
    assert read_rows(tmp_path / "out") == shuffled([rows[at] for at in sorted(set(first_rows(rows, ["text"])))], 4)


def test_a_row_of_no_file_is_named_by_its_position(tmp_path):
    source = write_input(tmp_path / "in", {"id": range(5), "x": [9, 8, 7, 7, 8]})
    steps = [bt.MapTables(lambda table: table.filter(np.asarray(table["id"]) > 0)), bt.Dedup("x")]
    reasons = [row["drop_reason"] for row in with_dead_letters(source, steps, tmp_path)[1]]
    assert reasons == [f"has the same x as the row at position {position}" for position in (1, 0)]


def test_plain_tables_of_several_types_hold_the_same_values():
    tables = [pa.table({"x": pa.array([1, 2], pa.int8())}), pa.table({"x": [2.0, 2.5]}), pa.table({"x": [None]})]
    found = collect(lambda p: p | beam.Create(tables) | bt.Dedup("x") | bt.ToTables())
    assert sorted(str(value) for table in found for value in table["x"].to_pylist()) == ["1.0", "2.0", "2.5", "None"]


def test_no_rows_give_no_rows_and_no_dead_letters(tmp_path):
    assert with_dead_letters(write_input(tmp_path / "in", documents(0)), [bt.Dedup("id")], tmp_path) == ([], [])


def test_only_one_hash_of_a_hot_value_leaves_each_chunk(tmp_path, monkeypatch):
    asked, assemble = [], dedup._Choose.assemble

    def watched(self, chunk, *rest):
        asked.append(chunk.table.nbytes)
        return assemble(self, chunk, *rest)

    monkeypatch.setattr(dedup._Choose, "assemble", watched)
    source = write_input(tmp_path / "in", {"text": ["x" * 200] * 1000}, row_group_size=100)
    report = run_job(source, [bt.Dedup("text")], tmp_path / "out", "--tensor_chunk_bytes=20000")["report"]
    assert report["rows_out"] == 1
    assert 0 < sum(asked) < 1000


def test_lost_answers_stop_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr(look_up, "pairwise", lambda offsets: [])
    with pytest.raises(Exception, match="lost or doubled"):
        run_job(write_input(tmp_path / "in", documents()), [bt.Dedup("text")], tmp_path / "out")


def test_filler_is_not_a_first_row_and_padding_is_not_a_value(tmp_path):
    source = write_input(tmp_path / "in", {"n": [1, 1], "x": [[1], [1, 0]]})
    run_job(source, [bt.Pad("x", 2), bt.Batch(4, remainder="pad")], tmp_path / "a")
    run_job(write_input(tmp_path / "more", {"n": [0], "x": [[2]]}), [bt.Pad("x", 2)], tmp_path / "b")
    run_job(bt.ReadSequences([tmp_path / "a", tmp_path / "b"]), [bt.Dedup("n")], tmp_path / "out")
    assert [(row["n"], row["x"]) for row in read_rows(tmp_path / "out")] == [(1, [1, 0]), (0, [2, 0])]
    with pytest.raises(bt.TensorError, match="'x' is padded"):
        pipeline() | bt.ReadSequences(tmp_path / "a") | bt.Dedup("x")


def test_mistakes_show_while_the_pipeline_is_built(tmp_path):
    source = write_input(tmp_path / "in", documents())
    with pytest.raises(bt.TensorError, match=r"Dedup: there is no column 'txt'\. Did you mean 'text'"):
        pipeline() | bt.ReadSequences(source) | bt.Dedup("txt")
    with pytest.raises(bt.TensorError, match=r"Dedup would .* already in batches"):
        pipeline() | bt.ReadSequences(source) | bt.Batch(2) | bt.Dedup("text")
