"""Padding is never taken for data, whichever files, joins and steps lie between."""

import random

import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.summary import summarise
from beam_tensor.chunks.tally import count_input
from beam_tensor.storage.outputs.reporting import report_of
from tests.packing import best_fit, pieces
from tests.support import chain, pipeline, read_rows, run_job, shuffled, write_input


@pytest.fixture
def job(tmp_path):
    """Run steps on a table or on earlier outputs, and return the new output's folder and report."""

    def run(source, *steps, flags=(), **arguments):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        if isinstance(source, dict):
            source = write_input(out.with_suffix(".in"), source)
        labelled = [str(index) >> step for index, step in enumerate(steps)]
        return out, run_job(source, labelled, out, *flags, **arguments)["report"]

    return run


def column(out, name="x"):
    return [row[name] for row in read_rows(out)]


def test_a_padded_file_is_padded_again_from_its_true_rows(job):
    padded, _ = job({"x": [[4]]}, bt.Pad("x", 4, side="left", mask_column="mask"))
    out, report = job(padded, bt.Pad("x", 6, mask_column="mask"))

    assert read_rows(out) == [{"x": [4, 0, 0, 0, 0, 0], "x_length": 1, "mask": [1, 0, 0, 0, 0, 0]}]
    assert (report["items_in"], report["items_out"], report["items_padded"]) == (1, 1, 5)


@pytest.mark.parametrize("step", [bt.Pad("x", 8), bt.Pack("x", 8), bt.Bucket("x", [8], 1, seed=0)])
def test_padding_whose_lengths_were_left_out_is_refused(job, step):
    padded, _ = job({"x": [[4]]}, bt.Pad("x", 4))
    with pytest.raises(bt.TensorError, match=r"already padded.*Put Unpad before"):
        job(bt.ReadSequences(padded, columns=["x"]), step)


def test_a_packed_column_must_be_unpadded_first(job):
    with pytest.raises(bt.TensorError, match=r"already packed.*Put Unpad before"):
        job({"x": [[1, 2], [3]]}, bt.Pack("x", 4), bt.Pad("x", 6))
    out, report = job({"x": [[1, 2], [3]]}, bt.Pack("x", 4), bt.Unpad("x"), bt.Pad("x", 6))
    assert (column(out), report["items_out"], report["items_padded"]) == ([[1, 2, 3, 0, 0, 0]], 3, 3)


@pytest.mark.parametrize("join", ["read", "concat"])
@pytest.mark.parametrize(
    ("steps", "message"), [([bt.Pad("x", 2, side="left")], "on the left.*on the right"), ([], "plain.*padded")]
)
def test_rows_that_are_padded_differently_are_not_joined(job, join, steps, message):
    paths = [job({"x": [[1, 2], [3]]}, *these)[0] for these in (steps, [bt.Pad("x", 2)])]
    p = pipeline()
    joined = {
        "read": lambda: p | bt.ReadSequences(paths),
        "concat": lambda: [p | bt.ReadSequences(path) for path in paths] | bt.Concat(),
    }
    with pytest.raises(bt.TensorError, match=f"{message}.*Unpad"):
        joined[join]()


@pytest.mark.parametrize("join", ["read", "concat"])
def test_new_rows_are_real_and_old_filler_is_not(job, tmp_path, join):
    paths = [job({"id": [1]}, bt.Batch(2, remainder="pad"))[0], job({"id": [2, 3, 4]})[0]]
    with pipeline() as p:
        if join == "read":
            rows = p | bt.ReadSequences(paths)
        else:
            rows = [p | bt.ReadSequences(path) for path in paths] | bt.Concat()
        chain(rows, [bt.Batch(3, remainder="pad"), bt.WriteTensors(tmp_path / "out")])

    report = bt.open_dataset(tmp_path / "out").manifest["report"]
    assert column(tmp_path / "out", "row_mask") == [1, 0, 1, 1, 1, 0]
    assert (report["rows_in"], report["rows_filler"]) == (4, 2)


def test_a_row_that_two_steps_truncate_counts_once(job):
    steps = [bt.Pad("x", 2, overflow="truncate"), bt.Shuffle(seed=1), bt.Pad("y", 1, overflow="truncate")]
    _, report = job({"x": [[1, 2, 3], [1]], "y": [[1, 2], [1]]}, *steps)
    assert (report["rows_truncated"], [step["rows_truncated"] for step in report["steps"]]) == (1, [1, 0, 1])


@pytest.mark.parametrize("keeps_rows", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.rename_columns(["tokens", "segment_ids", "position_ids"]),
        lambda t: t.rename_columns(["tokens", "segments", "positions"]),
        lambda t: pa.table({"tokens": t["x"], "segment_ids": t["segment_ids"]}),
        lambda t: pa.table({"x": t["x"].cast(pa.list_(pa.int16(), 8)), "segment_ids": t["segment_ids"]}),
    ],
)
def test_a_packed_column_stays_known_through_the_users_function(job, function, keeps_rows):
    _, report = job({"x": [[1, 2, 3]]}, bt.Pack("x", 8), bt.MapTables(function, keeps_rows))
    assert (report["items_in"], report["items_out"], report["fill_rate"]) == (3, 3, 0.375)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [bt.Pad("x", 3, side="left", overflow="split", keep="end")], "Slide"),
        (lambda: [bt.Pad("half", 3, value=-1e9)], "float16 would make it -inf"),
        (lambda: [bt.Bucket("x", [25], max_cells=50), bt.Pad("x", multiple_of=16)], "64 cells, above"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops(tmp_path, steps, message):
    table = {"x": [[1]], "half": pa.array([[]], pa.list_(pa.float16()))}
    rows = pipeline() | bt.ReadSequences(write_input(tmp_path, table))
    with pytest.raises(bt.TensorError, match=message):
        chain(rows, steps())


def test_the_advice_for_columns_of_unequal_lengths_works(job):
    table = {"x": [[1, 2], [3]], "y": [[1], [2, 3, 4]]}
    with pytest.raises(bt.TensorError, match="Set `measure` to max"):
        job(table, bt.Bucket(["x", "y"], [4], 2, seed=0))
    out, _ = job(table, bt.Bucket(["x", "y"], [4], 2, seed=0, measure="max"), bt.Pad("x"), bt.Pad("y"))
    assert column(out, "y") == [[1, 0, 0, 0], [2, 3, 4, 0]]
    with pytest.raises(bt.TensorError, match="Name only one of them"):
        job(table, bt.Pack(["x", "y"], 4))
    assert column(job(table, bt.Pack("x", 4))[0], "y") == [table["y"]]


@pytest.mark.parametrize("changed", [{"x": [[1], [3]]}, {"x": [[1, 2, 3]]}])
def test_a_report_that_does_not_balance_is_an_error(changed):
    chunk = Chunk(pa.table(changed), tally=count_input(pa.table({"x": [[1, 2], [3]]})))
    with pytest.raises(bt.TensorError, match="does not balance"):
        report_of([summarise(chunk)])


def random_step(choose, rows, side):
    """Return a step that suits a column which is padded on `side`, or ragged, and the true rows and side after it."""
    length, overflow = choose.randint(2, 9), choose.choice(["truncate", "split", "drop"])
    fitted = [piece for row in rows for piece in pieces(row, length, overflow)]
    kind = choose.choice(["shuffle", "map", "pad", "unpad" if side else "pack", "unpad" if side else "concat"])
    if kind == "shuffle":
        return [bt.Shuffle(seed=length)], shuffled(rows, length), side
    if kind == "map":
        return [bt.MapTables(lambda t: pa.table(t.columns, t.schema.names), length > 5)], rows, side
    if kind == "pad":
        side = choose.choice(["left", "right"])
        return [bt.Pad("x", length, value=-1, side=side, overflow=overflow)], fitted, side
    if kind == "unpad":
        return [bt.Unpad("x", side=side)], rows, None
    fitted, items = list(filter(None, fitted)), [item for row in fitted for item in row]
    if kind == "pack":
        packed = [[x for index in row for x in fitted[index]] for row in best_fit(list(map(len, fitted)), length)]
    else:
        packed = [items[start : start + length] for start in range(0, len(items), length)]
    strategy = "best_fit" if kind == "pack" else "concat"
    step = bt.Pack("x", length, value=-1, overflow=overflow, strategy=strategy, position_column=None)
    return [step, bt.Unpad("x"), bt.MapTables(lambda t: t.select(["x"]), True)], packed, None


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_of_steps_through_files_match_a_plain_model(job, seed):
    choose = random.Random(seed)
    rows = [[row * 100 + item + 1 for item in range(choose.randint(0, 7))] for row in range(40)]
    source, side = {"x": pa.array(rows, pa.list_(pa.int32()))}, None
    for _ in range(3):
        steps, before = [], sum(map(len, rows))
        for _ in range(choose.randint(1, 3)):
            more, rows, side = random_step(choose, rows, side)
            steps += more
        flags = [f"--tensor_chunk_bytes={choose.choice([500, 10**6])}"]
        source, report = job(source, *steps, flags=flags, format=choose.choice(["parquet", "arrow"]))

        assert [[item for item in row if item != -1] for row in column(source)] == rows
        assert (report["items_in"], report["items_out"]) == (before, sum(map(len, rows)))
        assert not side or column(source, "x_length") == list(map(len, rows))
