"""`Shuffle(within=k)`, `RandPerm`, `Permute`, and streams as their seeds."""

import json

import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.arrow.elements import as_elements, element_field
from beam_tensor.cli.main import execute
from beam_tensor.steps.permute import read_positions
from beam_tensor.streams import Paddle, PaddleMinstd, PaddleOp, TensorFlow, Torch
from beam_tensor.streams.permutation import Permutation
from tests.support import SMALL_CHUNKS, chain, pipeline, ragged_table, read_manifest, read_rows, run_job, write_input


def column(out, name):
    return [row[name] for row in read_rows(out)]


def moves_rows(source, steps, *flags):
    graph = chain(pipeline(*flags), [bt.ReadSequences(source), *steps]).pipeline
    return any(label.endswith("/Move") for label in graph.applied_labels)


@pytest.mark.parametrize(
    ("within", "chunk_bytes", "moves"), [(25, 2000, False), (25, 500, True), (1000, 2000, True), (1000, 10**6, False)]
)
def test_a_local_shuffle_is_the_same_in_place_and_through_the_exchange(tmp_path, within, chunk_bytes, moves):
    table = ragged_table(310)
    source, flags = write_input(tmp_path / "in", table, 3, 17), [f"--tensor_chunk_bytes={chunk_bytes}"]
    steps = [bt.Shuffle(seed=3, within=within), bt.Batch(5)]
    manifest = run_job(source, steps, tmp_path / "out", *flags, "--direct_num_workers=3")

    order = Permutation(310, 3, within).sources(0, 310)
    assert read_rows(tmp_path / "out") == table.take(order).to_pylist()
    assert (order // within == np.arange(310) // within).all()
    assert len({tuple(order[start : start + 25] % 25) for start in range(0, 300, 25)}) == 12
    assert manifest["seeds"] == [{"step": "Shuffle", "within": within, "seed": 3}]
    assert moves_rows(source, steps, *flags) == moves


@pytest.mark.parametrize("seed", [7, Paddle(7, "2.6"), Torch(7)], ids=str)
def test_shuffle_and_randperm_equal_one_call_of_the_operator(tmp_path, seed):
    steps = [bt.Shuffle(seed=seed), bt.RandPerm("p", seed=seed, dtype="int16")]
    expected = bt.ops.randperm(700, seed=seed).tolist()  # which moves a stream, but not the steps' copies
    run_job(bt.Rows(700), steps, tmp_path, SMALL_CHUNKS, "--direct_num_workers=3")

    assert column(tmp_path, "index") == column(tmp_path, "p") == expected


def test_a_job_file_takes_streams_and_the_manifest_repeats_them(tmp_path):
    stream = {"stream": "tensorflow", "seed": 1, "seed2": 2}
    steps = [
        {"shuffle": {"seed": stream}},
        {"rand_perm": {"column": "p", "seed": {"stream": "paddle_op", "seed": 0}}},
        {"uniform": {"column": "u", "seed": stream}},
    ]
    (tmp_path / "job.yaml").write_text(json.dumps({"input": {"rows": 50}, "steps": steps}))
    execute(["run", str(tmp_path / "job.yaml"), "--output", str(tmp_path / "out")])

    shuffle, randperm, uniform = (record["seed"] for record in read_manifest(tmp_path / "out")["seeds"])
    assert shuffle == uniform == stream
    assert column(tmp_path / "out", "index") == bt.ops.random_shuffle(range(50), seed=TensorFlow(1, 2)).tolist()
    assert column(tmp_path / "out", "u") == bt.ops.uniform_random(50, seed=TensorFlow(1, 2)).tolist()
    # A seed of 0 asked the system, once.
    assert column(tmp_path / "out", "p") == bt.ops.randperm(50, seed=PaddleOp(randperm["seed"])).tolist()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [bt.Shuffle(seed=TensorFlow(1, 2))], "at most 134,217,728 rows.*integer seed"),
        (lambda: [bt.RandPerm("p", seed=Paddle(1))], "at most 134,217,728 rows"),
        (lambda: [bt.Shuffle(seed=PaddleMinstd(1))], "only uniform values"),
        (lambda: [bt.Shuffle(seed=Torch(1), within=10)], "Drop `within`"),
        (lambda: [bt.Shuffle(seed={"stream": "tensorflo"})], "Did you mean 'tensorflow'"),
        (lambda: [bt.Shuffle(seed=1.5)], "seed must be an integer"),
        (lambda: [bt.RandPerm("p", dtype="float32")], "use a wider dtype"),
        (lambda: [bt.RandPerm("index")], "already a column"),
        (lambda: [bt.Permute("indx")], "Did you mean 'index'"),
        (lambda: [bt.Fill("p", dtype="bool"), bt.Permute("p")], "is bool, not whole numbers"),
        (lambda: [bt.Batch(2), bt.Permute("index")], "before batching"),
    ],
)
def test_mistakes_are_refused_while_the_pipeline_is_built(steps, message):
    with pytest.raises(bt.TensorError, match=message):
        chain(pipeline(), [bt.Rows(2 * 10**8), *steps()])


@pytest.mark.parametrize("flags", [[], ["--tensor_exchange=shuffle", "--tensor_max_fanout=2"]])
def test_permute_undoes_the_shuffle_of_the_same_seed(tmp_path, flags):
    table = ragged_table(200)
    steps = [bt.Shuffle(seed=7), bt.RandPerm("p", seed=7), bt.Permute("p")]
    run_job(write_input(tmp_path / "in", table, 2, 30), steps, tmp_path / "out", SMALL_CHUNKS, *flags)

    assert read_rows(tmp_path / "out") == table.append_column("p", table["id"]).to_pylist()


@pytest.mark.parametrize("dtype", ["uint8", "uint64", "float16", "bfloat16", "float64"])
def test_positions_may_be_of_any_type_that_randperm_makes(dtype):
    values = bt.ops.randperm(9, seed=1, dtype=dtype)
    table = pa.table([as_elements(values)], pa.schema([element_field("p", values.dtype)]))
    assert read_positions(table, "p", 9).tolist() == bt.ops.randperm(9, seed=1).tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, None], "a null"),
        ([0, -1], "-1, which is out of range"),
        ([0, 5], "5, which is out of range"),
        (pa.array([0, 2**64 - 1], pa.uint64()), "18446744073709551615, which is out of range"),
        ([0, float("inf")], "inf, which is out of range"),
        ([0, 1.5], "1.5, not a whole number"),
        ([0, float("nan")], "nan, not a whole number"),
        ([0, 0, 0], "0 a second time"),
    ],
)
def test_the_sender_refuses_what_cannot_be_a_permutation(values, message):
    with pytest.raises(bt.TensorError, match=rf"column 'p' holds {message} \(row 1\)"):
        read_positions(pa.table({"p": values}), "p", 5)


@pytest.mark.parametrize(("value", "message"), [(600, "600, which is out of range"), (1, "1 a second time")])
def test_a_bad_position_is_traced_to_its_file_and_row(tmp_path, value, message):
    # Position 0 is left empty, so that the repeat meets its first use at the receiver that has the gap.
    source = write_input(tmp_path / "in", {"p": [*range(1, 600), value]}, files=2)
    with pytest.raises(Exception, match=rf"column 'p' holds {message} \(\S+0001.parquet, row 299\)"):
        run_job(source, [bt.Permute("p")], tmp_path / "out", SMALL_CHUNKS)
    assert not (tmp_path / "out" / "_manifest.json").exists()
