"""What a user's own steps, or Beam's, can do to rows between two steps of ours."""

import apache_beam as beam
import fastavro
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.engine import table_view
from tests.etl import assert_balanced, pieces
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, ragged_table, run_job, write_input

TABLE = ragged_table(12)
ROWS = [{"id": 1, "at": "2024-05-01"}, {"id": "one"}, {"id": 3, "note": "n"}, {"id": "4"}]
SCHEMA = {"id": "int64", "at": "date32"}


@pytest.fixture
def source(tmp_path):
    return write_input(tmp_path / "in", TABLE, 2)


def test_equal_rows_of_plain_tables_are_spread_over_the_batches_however_they_are_cut():
    def batches(rows_in_table, *steps):
        table = pa.table({"label": [0] * 200 + [1] * 200})
        steps = [beam.Create(pieces(table, rows_in_table)), *steps, bt.Batch(40), beam.Map(lambda chunk: chunk)]
        chunks = sorted(collect(lambda p: chain(p, steps), SMALL_CHUNKS), key=lambda chunk: chunk.start)
        return [chunk.table["label"][begin:end].to_pylist() for chunk in chunks for begin, end in chunk.spans()]

    spread = batches(30)
    assert sum(map(sum, spread)) == 200
    assert [batch for batch in spread if not 8 < sum(batch) < 32] == []
    assert batches(400, beam.WindowInto(beam.window.FixedWindows(10))) == spread


def test_batches_that_became_plain_tables_are_not_written_out_of_order(source, tmp_path):
    steps = [bt.Batch(4), bt.Pad("x"), bt.ToTables(), beam.Map(lambda table: table), bt.Select(["id"])]
    with pytest.raises(bt.TensorError, match="would scramble these batches"):
        run_job(source, steps, tmp_path / "out")
    assert run_job(source, [*steps, bt.Number()], tmp_path / "out")["rows"] == 12


@pytest.mark.parametrize(
    "step",
    [bt.Uniform("u", seed=1), bt.RandPerm("p", seed=1), bt.Negatives("n", "x", ids=[0, 50], seed=1), bt.Batch(5)],
    ids=lambda step: type(step).__name__,
)
def test_flattened_chunks_are_refused_by_a_step_that_goes_by_position(step, source):
    p = pipeline()
    both = p | "A" >> bt.ReadSequences(source), p | "B" >> bt.ReadSequences(source)
    with pytest.raises(bt.TensorError, match="Join them with Concat"):
        both | beam.Flatten() | bt.Fill("one", 1) | "Refused" >> step
    assert (both | bt.Concat() | step).element_type is bt.Chunk


def test_a_chunks_start_is_right_or_raises_in_a_side_input(source):
    def starts(*steps):
        def build(p):
            chunks = beam.pvalue.AsList(chain(p, [bt.ReadSequences(source), bt.Filter("id >= 2"), *steps]))
            return p | beam.Impulse() | beam.FlatMap(lambda _, seen: seen, chunks)

        return sorted(
            (chunk.start, chunk.table["id"][0].as_py()) for chunk in collect(build, "--tensor_chunk_bytes=200")
        )

    with pytest.raises(bt.TensorError, match=r"Put Number\(\) before"):
        starts()
    settled = starts(bt.Number())
    assert len(settled) > 1
    assert all(start == id - 2 for start, id in settled)


def test_each_split_is_padded_and_a_mask_goes_to_avro(source, tmp_path):
    with pipeline() as p:
        splits = p | bt.ReadSequences(source) | bt.Split("id", {"a": 0.5, "b": 0.5}) | bt.Pad("x", 12, mask_column="m")
        rows = splits | bt.Concat() | bt.ToRows(beam.Row)
        _ = rows | beam.io.WriteToAvro(str(tmp_path / "rows"), shard_name_template="")

    with open(tmp_path / "rows", "rb") as file:
        lengths = {row["id"]: sum(row["m"]) for row in fastavro.reader(file)}
    assert lengths == {row["id"]: len(row["x"]) for row in TABLE.to_pylist()}


def test_plain_tables_are_made_only_for_a_step_of_the_users(monkeypatch):
    made = []
    monkeypatch.setattr(table_view, "compact", lambda table: made.append(table.schema.names) or table)

    def build(p):
        padded = p | beam.Create(TABLE.to_pylist()) | bt.FromRows(TABLE.schema) | bt.Pad("x", 12)
        _ = padded | bt.Fill("one", 1) | bt.ToRows()
        return padded | beam.Map(len)

    assert collect(build) == [12]
    assert made == [["id", "x", "x_length"]]


def test_bad_rows_are_dead_letters_and_are_counted():
    def build(p):
        step = bt.FromRows(SCHEMA, bad_rows="drop", max_bad=0.5)
        kept, dropped = p | beam.Create(ROWS) | step.with_dead_letters()
        return (kept | bt.ToRows(), dropped | "Dropped" >> bt.ToRows(), kept | bt.Report()) | beam.Flatten()

    found = collect(build)
    (report,) = [each for each in found if "rows_in" in each]
    reasons = {each["row"]: each["drop_reason"] for each in found if "row" in each}

    assert sorted((row["id"], str(row["at"])) for row in found if "id" in row) == [(1, "2024-05-01"), (4, "None")]
    assert "column 'id' is int64" in reasons.pop(repr(ROWS[1]))
    assert reasons == {repr(ROWS[2]): "a row has the field 'note', which `schema` lacks"}
    assert (report["rows_in"], report["rows_dropped"]) == (4, 2)
    assert_balanced(report)


def test_too_many_bad_rows_stop_the_job_and_an_ignored_field_is_not_bad():
    with pytest.raises(bt.TensorError, match="1 of 4 rows are bad"):
        collect(lambda p: p | beam.Create(ROWS) | bt.FromRows(SCHEMA, extra="ignore", bad_rows="drop") | bt.ToRows())
