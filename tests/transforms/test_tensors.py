"""`Rows`, `Fill`, `Uniform`, `Normal` and `Unpad` in pipelines."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.chunks.cutting import Cut
from beam_tensor.cli.main import execute
from beam_tensor.engine import reading
from beam_tensor.ops.normal import NormalSampler
from beam_tensor.ops.uniform import UniformSampler
from beam_tensor.streams import Paddle, PaddleMinstd, TensorFlow, Torch
from pipelines import embedding
from tests.support import (
    ROOT,
    SMALL_CHUNKS,
    chain,
    collect,
    pipeline,
    ragged_table,
    read_manifest,
    read_rows,
    read_shards,
    run_job,
    write_input,
)

SHARED_OUT = [SMALL_CHUNKS, "--direct_num_workers=3"]


def column(out, name):
    return pa.concat_tables(read_shards(out))[name].to_pylist()


def assert_balanced(report):
    for counts in report["columns"].values():
        assert counts["items_in"] == counts["items_out"] + counts["items_truncated"] + counts["items_dropped"]


def spans(build, *flags):
    return sorted(collect(lambda p: build(p) | beam.Map(lambda chunk: (chunk.start, len(chunk))), *flags))


def test_rows_are_made_in_bounded_chunks_that_hold_whole_batches():
    assert spans(lambda p: p | bt.Rows(600_000) | bt.Batch(1000)) == [
        (0, 263_000),
        (263_000, 263_000),
        (526_000, 74_000),
    ]


@pytest.mark.parametrize("n", [1000, 10**12, 2**63 - 1])
def test_the_plan_of_rows_is_bounded_and_has_no_gap(n):
    units = list(reading._spans(n, Cut(2000, grain=7, row_bytes=8), b""))

    assert 1 < len(units) <= 2**14
    assert [0, *(end for _, end, _ in units)] == [*(start for start, _, _ in units), n]
    assert all(start % span == span % 7 == 0 for start, _, span in units)


def test_a_unit_of_work_may_hold_several_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_GENERATING_TASKS", 2)
    manifest = run_job(bt.Rows(1300, "id"), [], tmp_path, SMALL_CHUNKS)

    assert column(tmp_path, "id") == list(range(1300))
    assert (len(manifest["shards"]), manifest["report"]["rows_in"]) == (26, 1300)


def test_few_wide_rows_are_shared_among_workers():
    def build(p):
        source = p | bt.Rows(40)
        _ = source | bt.Fill("w", shape=123)
        return source

    assert spans(build, SMALL_CHUNKS) == [(start, 4) for start in range(0, 40, 4)]


def test_no_rows_give_an_empty_output_with_the_schema(tmp_path):
    steps = [bt.Fill("f", shape=2), bt.Normal("n", seed=1), bt.RandPerm("p", seed=1), bt.Permute("p")]
    assert run_job(bt.Rows(0), steps, tmp_path)["rows"] == 0
    assert read_shards(tmp_path)[0].schema.names == ["index", "f", "n", "p"]


@pytest.mark.parametrize("flags", [[], SHARED_OUT])
def test_a_tensor_equals_one_call_of_the_operator(tmp_path, flags):
    streams = {"tf": TensorFlow(1, 2), "minstd": PaddleMinstd(3), "paddle": Paddle(4), "torch": Torch(5)}
    bt.ops.uniform_random(5, seed=streams["paddle"])
    steps = [bt.Uniform(name, 0, 1, seed=stream, shape=(2, 3)) for name, stream in streams.items()]
    # Building a step neither moves its stream nor follows it afterwards.
    expected = {name: bt.ops.uniform_random((101, 2, 3), 0, 1, seed=stream) for name, stream in streams.items()}
    uniform, normal = bt.Uniform("u", -2, 3, seed=7, shape=5), bt.Normal("n", 1, 2, 3, seed=7, shape=5)
    expected["u"] = bt.ops.uniform_random((101, 5), -2, 3, seed=uniform.column_seed)
    expected["n"] = NormalSampler(1, 2, 3, seed=normal.column_seed).take(0, 505).reshape(101, 5)

    manifest = run_job(bt.Rows(101), [*steps, uniform, normal], tmp_path, *flags)

    assert (len(manifest["shards"]) > 3) == bool(flags)
    for name, tensor in expected.items():
        assert column(tmp_path, name) == tensor.tolist(), name
    assert manifest["seeds"][2]["seed"] == {"stream": "paddle", "seed": 4, "release": "3.3", "position": 5}
    assert manifest["seeds"][4] == {"step": "Uniform", "column": "u", "seed": 7, "column_seed": uniform.column_seed}


def test_equal_shards_and_columns_of_one_shape_get_different_values(tmp_path):
    source = write_input(tmp_path / "in", {"id": [0] * 20}, files=2)
    steps = [bt.Uniform(name, seed=7, shape=4, dtype="float64") for name in "ab"]
    run_job(source, steps, tmp_path / "out", "--tensor_chunk_bytes=80")

    assert np.unique([column(tmp_path / "out", name) for name in "ab"]).size == 2 * 20 * 4


def test_seeded_values_never_change(tmp_path):
    source = write_input(tmp_path / "in", {"x": [[0], [0, 0]]})
    steps = [bt.Uniform("u", seed=7), bt.Normal("n", seed=7), bt.Uniform("r", seed=7, like="x")]
    run_job(source, steps, tmp_path / "out")

    assert read_rows(tmp_path / "out")[1] == {
        "x": [0, 0],
        "u": -0.5928505659103394,
        "n": -0.10965613275766373,
        "r": [0.014176096767187119, -0.3458399176597595],
    }


@pytest.mark.parametrize("flags", [SHARED_OUT, ["--tensor_exchange=shuffle", "--tensor_chunk_bytes=5000"]])
def test_ragged_values_do_not_depend_on_chunks_and_are_counted(tmp_path, flags):
    table = ragged_table(150)
    table = table.append_column("old", pa.array([None if row % 3 else [2.0] for row in range(150)]))
    steps = [
        bt.Batch(4),
        bt.Fill("ones", 1, like="x"),
        own := bt.Uniform("own", seed=7, like="x"),
        bt.Uniform("old", seed=TensorFlow(1, 2), like="x", missing_only=True),
    ]
    report = run_job(write_input(tmp_path / "in", table, 3, 20), steps, tmp_path / "out", *flags)["report"]

    lengths = [len(items) for items in table["x"].to_pylist()]
    flat = bt.ops.uniform_random(sum(lengths), seed=TensorFlow(1, 2), dtype="float64")
    sampler = UniformSampler(seed=own.column_seed)
    for index, (row, values) in enumerate(
        zip(read_rows(tmp_path / "out"), np.split(flat, np.cumsum(lengths)[:-1]), strict=True)
    ):
        assert list(row) == ["id", "x", "old", "ones", "own"]
        assert row["ones"] == [1] * len(values)
        assert row["own"] == sampler.take(index * 2**28, len(values)).tolist()
        assert row["old"] == (values.tolist() if index % 3 else [2.0])
    assert (report["batches"], report["columns"]["own"]["items_in"]) == (38, sum(lengths))
    assert_balanced(report)


def test_rows_that_grew_with_their_data_are_shuffled_in_bounded_chunks(tmp_path):
    steps = [bt.Fill("w", like="x", shape=50), bt.Shuffle(seed=1)]
    run_job(write_input(tmp_path / "in", ragged_table(100)), steps, tmp_path / "out", "--tensor_chunk_bytes=20000")

    assert max(shard.nbytes for shard in read_shards(tmp_path / "out")) < 40_000


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [bt.Uniform("w", seed=Paddle(1), shape=1000)], "at most 268,435,456 elements.*integer seed"),
        (lambda: [bt.Uniform("w", 1, 1)], "min must be below max"),
        (lambda: [bt.Uniform("w", dtype="int32")], "not int32"),
        (lambda: [bt.Uniform("w", seed=Torch(1))], "needs min=0 and max=1"),
        (lambda: [bt.Uniform("w", seed={"stream": "tensorflow", "seed": 1})], "needs a value for 'seed2'"),
        (lambda: [bt.Uniform("w", seed=Paddle(1), like="index")], "not a list"),
        (lambda: [bt.Normal("w", seed=Torch(1))], "Only Shuffle, RandPerm and Uniform"),
        (lambda: [bt.Normal("w", std=0)], "std must be above 0"),
        (lambda: [bt.Fill("w", 300, dtype="int8")], "cannot hold 300"),
        (lambda: [bt.Fill("index")], "already a column"),
        (lambda: [bt.Fill("w", shape=2), bt.Unpad("w")], "no column 'w_length'"),
        (lambda: [beam.WindowInto(beam.window.FixedWindows(1)), bt.Uniform("w")], "in windows"),
    ],
)
def test_mistakes_are_refused_while_the_pipeline_is_built(steps, message):
    with pytest.raises(bt.TensorError, match=message):
        chain(pipeline(), [bt.Rows(10**6), *steps()])


def test_fill_and_unpad_work_on_plain_tables_in_windows():
    def build(p):
        tables = (
            p
            | beam.Create([0, 1])
            | beam.Map(lambda time: beam.window.TimestampedValue(pa.table({"x": [[7, 8]], "n": [time + 1]}), time))
        )
        steps = [beam.WindowInto(beam.window.FixedWindows(1)), bt.Unpad("x", "n"), bt.Fill("w", 3, like="x")]
        return chain(tables, steps) | beam.Map(lambda table, w=beam.DoFn.WindowParam: (int(w.start), table.to_pylist()))

    assert sorted(collect(build)) == [(0, [{"x": [7], "n": 1, "w": [3]}]), (1, [{"x": [7, 8], "n": 2, "w": [3, 3]}])]


@pytest.mark.parametrize(("format", "length", "side"), [("parquet", [3, 12], "left"), ("arrow", None, "right")])
def test_unpad_restores_an_output_read_back_from_disk(tmp_path, format, length, side):
    lists = ragged_table(120)["x"].to_pylist()
    table = pa.table({"x": [lists[row : row + row % 4] for row in range(100)]})
    steps = [bt.Batch(8), bt.Pad("x", length, value=-1, side=side)]
    run_job(write_input(tmp_path / "in", table), steps, tmp_path / "padded", SMALL_CHUNKS, format=format)

    report = run_job(tmp_path / "padded", [bt.Unpad("x", side=side)], tmp_path / "out", SMALL_CHUNKS)["report"]

    assert read_rows(tmp_path / "out") == table.to_pylist()
    assert report["items_in"] == report["items_out"] == len(table["x"].combine_chunks().flatten().flatten())
    assert report["items_padded"] == report["items_truncated"] == 0


def test_the_report_balances_after_pad_and_unpad(tmp_path):
    steps = [bt.Pad("x", 5, overflow="truncate", mask_column="mask"), bt.Fill("w", like="x"), bt.Unpad(["x", "w"])]
    report = run_job(write_input(tmp_path / "in", ragged_table(30)), steps, tmp_path / "out")["report"]

    assert column(tmp_path / "out", "x") == [items[:5] for items in ragged_table(30)["x"].to_pylist()]
    assert report["columns"]["w"]["items_out"] == report["columns"]["x"]["items_out"] > 0
    assert_balanced(report)


def test_the_example_job_and_pipeline_make_the_same_table(tmp_path):
    execute(["run", str(ROOT / "configs" / "embedding.yaml"), "--output", str(tmp_path / "job")])
    embedding.main([str(tmp_path / "new"), "--rows=3"])
    source = write_input(tmp_path / "in", {"embedding": pa.array([None, [1] * 128, None], pa.list_(pa.float32()))})
    embedding.main([str(tmp_path / "extended"), f"--pretrained={source}"])

    assert read_manifest(tmp_path / "job")["rows"] == 100_000
    first = read_shards(tmp_path / "job")[0]["embedding"][:3].to_pylist()
    assert 0.03 < np.abs(first).max() <= 0.04
    assert column(tmp_path / "new", "embedding") == first
    assert column(tmp_path / "extended", "embedding") == [first[0], [1] * 128, first[2]]
