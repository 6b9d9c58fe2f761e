import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Optional

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.utils.timestamp import Timestamp

import beam_tensor as bt
from tests.etl import assert_balanced, pieces
from tests.support import SMALL_CHUNKS, chain, collect, padded, pipeline, ragged_table, run_job, write_input

TABLE = ragged_table(60)
ROWS = TABLE.to_pylist()
PADDED = [{**row, "x": padded(row["x"], 12), "x_length": len(row["x"])} for row in ROWS]


class Place(NamedTuple):
    name: str


class Visit(NamedTuple):
    id: int
    x: Sequence[np.int32]
    note: Optional[str]  # noqa: UP045
    at: Timestamp
    places: Sequence[Place]
    counts: Mapping[str, float]


@dataclass
class Length:
    x_length: int
    id: int


@pytest.fixture
def source(tmp_path):
    return write_input(tmp_path / "in", TABLE, files=2)


def run(*steps):
    return collect(lambda p: chain(p, steps), SMALL_CHUNKS)


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def test_dicts_go_in_and_out():
    assert by_id(run(beam.Create(ROWS), bt.FromRows(TABLE.schema), bt.Pad("x", 12), bt.ToRows())) == PADDED


def test_from_rows_bounds_its_tables():
    sizes = run(beam.Create(ROWS), bt.FromRows({"id": "int64", "x": pa.list_(pa.int64())}), beam.Map(len))
    assert sum(sizes) == 60
    assert 1 < len(sizes) < 6


def test_rows_with_a_beam_schema_go_in_and_out():
    visits = [
        Visit(1, [7], None, Timestamp(micros=1_500_001), [Place("p")], {"k": 0.5}),
        Visit(2, [], "n", Timestamp(0), [], {}),
    ]
    steps = [beam.Create(visits).with_output_types(Visit), bt.FromRows(), bt.Pad("x", 2, mask_column="mask")]
    # The Reshuffle puts the rows through the coder of their schema.
    rows = run(*steps, bt.ToRows(beam.Row), beam.Reshuffle(), beam.Map(flatten_visit))

    assert sorted(rows) == [
        (1, [7, 0], [1, 0], None, 1_500_001, ["p"], {"k": 0.5}),
        (2, [0, 0], [0, 0], "n", 0, [], {}),
    ]


def flatten_visit(row):
    return row.id, row.x, row.mask, row.note, row.at.micros, [place.name for place in row.places], row.counts


def test_beams_schema_transforms_work_on_both_sides():
    rows = run(
        beam.Create(range(5)),
        beam.Select(id=lambda n: int(n), odd=lambda n: bool(n % 2)),
        bt.FromRows(),
        bt.Shuffle(seed=1),
        bt.ToRows(beam.Row),
        beam.GroupBy("odd").aggregate_field("id", sum, "total"),
        beam.Map(tuple),
    )
    assert sorted(rows) == [(False, 6), (True, 4)]


def test_a_row_type_takes_its_columns_by_name(source):
    rows = run(bt.ReadSequences(source), bt.Pad("x", 12), bt.ToRows(Length))
    assert sorted(rows, key=lambda row: row.id) == [Length(len(row["x"]), row["id"]) for row in ROWS]


def test_beams_parquet_transforms_work_on_both_sides(source, tmp_path):
    schema = pa.schema({"x": pa.list_(pa.int64()), "id": pa.int64()})
    with pipeline(SMALL_CHUNKS) as p:
        rows = p | beam.io.ReadFromParquetBatched(f"{source}/*") | bt.Shuffle(seed=1) | bt.Pad("x", 12)
        _ = rows | bt.ToTables(schema) | beam.io.WriteToParquetBatched(f"{tmp_path}/tables/part", schema, num_shards=2)
        full = schema.append(pa.field("x_length", pa.int64()))
        _ = rows | bt.ToRows() | beam.io.WriteToParquet(f"{tmp_path}/rows/part", full)

    assert by_id(pq.read_table(tmp_path / "tables").to_pylist()) == [{"id": r["id"], "x": r["x"]} for r in PADDED]
    assert by_id(pq.read_table(tmp_path / "rows").to_pylist()) == PADDED


def test_each_batch_is_a_table_that_pickles_alone(tmp_path):
    source = write_input(tmp_path, ragged_table(1000))
    steps = [bt.ReadSequences(source), bt.Pad("x", 50), bt.Batch(100), bt.ToTables()]
    pickles = collect(lambda p: chain(p, steps) | beam.Map(pickle.dumps))

    assert max(map(len, pickles)) < 30_000
    ids = sorted(pickle.loads(table)["id"].to_pylist() for table in pickles)
    assert ids == [list(range(start, start + 100)) for start in range(0, 1000, 100)]


def test_padded_tables_survive_a_stage_of_the_users(tmp_path):
    steps = [bt.Pad("x", 12, mask_column="mask")]
    direct = run_job(beam.Create(pieces(TABLE, 25)), steps, tmp_path / "direct")
    pickled = run_job(beam.Create(pieces(TABLE, 7)), [*steps, beam.Reshuffle()], tmp_path / "pickled")
    assert (pickled["schema"], pickled["digest"]) == (direct["schema"], direct["digest"])


def test_counts_and_seeds_outlive_positions(source, tmp_path):
    steps = [bt.Shuffle(seed=5), bt.Pad("x", 4, overflow="truncate"), bt.Batch(7), bt.ToTables(), bt.Batch(9)]
    manifest = run_job(source, steps, tmp_path / "out", SMALL_CHUNKS)

    assert manifest["report"]["items_truncated"] == sum(max(0, len(row["x"]) - 4) for row in ROWS)
    assert (manifest["batches"], manifest["seeds"][0]["seed"]) == (7, 5)
    assert_balanced(manifest["report"])


def test_arrays_per_batch_are_as_wide_as_their_batch(source):
    batches = run(bt.ReadSequences(source), bt.Batch(2), bt.Pad("x"), bt.ToArrays(per="batch"))
    first, second, *_ = sorted(batches, key=lambda batch: batch["id"][0])

    assert len(batches) == 30
    assert (first["x"].shape, second["x"].shape, first["x"].dtype) == ((2, 7), (2, 8), np.int32)
    assert second["x"].tolist() == [padded(row["x"], 8) for row in ROWS[2:4]]


def test_arrays_per_row_may_be_ragged(source):
    rows = by_id(run(bt.ReadSequences(source), bt.ToArrays()))
    assert [{name: array.tolist() for name, array in row.items()} for row in rows] == ROWS


def test_run_inference_takes_the_rows(source):
    from apache_beam.ml.inference.base import ModelHandler, RunInference

    class Sum(ModelHandler):
        def load_model(self):
            return None

        def run_inference(self, batch, model, inference_args=None):
            totals = (np.stack([row["x"] for row in batch]) * np.stack([row["mask"] for row in batch])).sum(axis=1)
            return [(int(row["id"]), int(total)) for row, total in zip(batch, totals, strict=True)]

    totals = run(bt.ReadSequences(source), bt.Pad("x", 12, -1, mask_column="mask"), bt.ToArrays(), RunInference(Sum()))
    assert sorted(totals) == [(row["id"], sum(row["x"])) for row in ROWS]


@pytest.mark.parametrize("plain", [False, True])
def test_the_report_is_the_manifests(source, tmp_path, plain):
    def steps():
        first = beam.Create(pieces(TABLE, 25)) if plain else bt.ReadSequences(source)
        return [first, bt.Pad("x", 8, overflow="drop"), *[bt.Batch(7, remainder="pad")] * (not plain)]

    first, *rest = steps()
    (report,) = run(*steps(), bt.Report())
    assert report == run_job(first, rest, tmp_path / "out")["report"]
    assert report["rows_dropped"] == sum(len(row["x"]) > 8 for row in ROWS)


def test_no_elements_still_give_a_report():
    assert [report["rows_in"] for report in run(beam.Create([]), bt.Report())] == [0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([bt.FromRows(TABLE.schema)], "tables already"),
        ([bt.ToRows(), bt.FromRows()], "no Beam schema"),
        ([bt.ToRows(beam.Row), bt.FromRows({"ids": "int64", "x": "int8"})], "Did you mean 'ids'"),
        ([bt.ToRows(), beam.Select(a="id"), bt.FromRows()], "field 'a' no type"),
        ([bt.ToRows(beam.Row), bt.FromRows(), bt.Pad("y", 1)], "no column 'y'"),
        ([bt.ToRows(Length)], "no column 'x_length'"),
        ([bt.MapTables(pa.table), bt.ToRows(beam.Row)], "not known until the job runs"),
        ([bt.ToTables({"id": pa.uint64()}), bt.ToRows(beam.Row)], "uint64, which Beam schemas lack"),
        ([bt.ToTables({"idd": pa.int8()})], "Did you mean 'id'"),
        ([bt.ToArrays(per="batch")], "not in batches"),
    ],
)
def test_mistakes_are_refused_while_building(source, steps, message):
    with pytest.raises(bt.TensorError, match=message):
        chain(pipeline(), [bt.ReadSequences(source), *steps])


@pytest.mark.parametrize(
    ("kind", "argument"), [("FromRows", 3), ("ToTables", {}), ("ToRows", list), ("ToArrays", "rows")]
)
def test_wrong_arguments_are_refused(kind, argument):
    with pytest.raises(bt.TensorError, match=kind):
        getattr(bt, kind)(argument)
