"""How often the bulk data is read, and written to spill files or a GroupByKey."""

import operator
from functools import reduce

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.pipeline import PipelineVisitor

import beam_tensor as bt
from beam_tensor.engine import progress
from beam_tensor.engine.exchange import blocks
from beam_tensor.plan import passes
from tests.support import SMALL_CHUNKS, chain, pipeline, ragged_table, read_manifest, read_rows, run_job, write_input

TABLE = ragged_table(400)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("in"), TABLE, row_group_size=50)


def leaves(p):
    found = []

    class Visitor(PipelineVisitor):
        def visit_transform(self, node):
            found.append(node)

    p.visit(Visitor())
    return found


def trips(p):
    """Rows travel through the grouping of a delivery, and wait in that of a hold. A lookup's questions do not count."""
    labels = [step.full_label for step in leaves(p) if isinstance(step.transform, beam.GroupByKey)]
    return sum(label.endswith(("/Move", "/Match")) for label in labels)


def as_one(steps):
    return reduce(operator.or_, steps)


def drops():
    return [bt.Pad("x", 9, overflow="drop"), bt.Unpad("x"), bt.Pad("x", 4, overflow="split")]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda: [bt.Pad("x", 12), bt.Batch(8)], 0),
        (lambda: [bt.Shuffle(seed=1, within=16), bt.Uniform("u", seed=1), bt.Batch(8, "drop")], 0),
        (lambda: [bt.Shuffle(seed=1), bt.Pad("x", 12), bt.Batch(8)], 1),
        (lambda: [*drops(), bt.Shuffle(seed=1), bt.Batch(8)], 2),
        (lambda: [*drops(), bt.Batch(8)], 2),
        (lambda: [bt.Bucket("x", [4, 8], 8, overflow="split", seed=1), bt.Pad("x")], 2),
        (lambda: [bt.Pack("x", 16), bt.Shuffle(seed=1), bt.Batch(8)], 2),
        (lambda: [bt.Pack("x", 16, strategy="concat"), bt.Batch(8)], 2),
        (lambda: [bt.Group("id", max_length=3), bt.Shuffle(seed=1), bt.Batch(8)], 3),
        (lambda: [bt.Dedup("x"), bt.Shuffle(seed=1), bt.Batch(8)], 3),
    ],
)
def test_trips_from_files(source, tmp_path, steps, expected):
    p = pipeline()
    _ = p | as_one([bt.ReadSequences(source), *steps(), bt.WriteTensors(tmp_path)])
    assert trips(p) == expected


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda: [bt.Pad("x", 12), bt.Batch(8)], 0),
        (lambda: [bt.Shuffle(seed=1, within=16), bt.Uniform("u", seed=1), bt.Batch(8, "drop")], 0),
        (lambda: [bt.MapTables(lambda table: table, keeps_rows=True), bt.Batch(8)], 0),
        (lambda: [bt.Shuffle(seed=1), bt.Pad("x", 12), bt.Batch(8)], 1),
        (lambda: [bt.Shuffle(seed=1), bt.Pad("x", 9, overflow="drop"), bt.Batch(8)], 3),
        (lambda: [bt.Filter("id > 3"), bt.Shuffle(seed=1), bt.Pack("x", 16), bt.Batch(8)], 4),
        (lambda: [bt.Bucket("x", [4, 8], 8, overflow="split", seed=1), bt.Pad("x")], 2),
        (lambda: [bt.Pack("x", 16, strategy="concat"), bt.Batch(8)], 2),
        (lambda: [bt.Group("id", max_length=3), bt.Shuffle(seed=1), bt.Batch(8)], 3),
        (lambda: [bt.Dedup("x"), bt.Shuffle(seed=1), bt.Batch(8)], 3),
    ],
)
def test_steps_that_are_piped_one_by_one_make_the_same_trips_and_all_are_read(source, tmp_path, steps, expected):
    p = pipeline()
    chain(p, [bt.ReadSequences(source), *steps(), bt.WriteTensors(tmp_path)])
    assert (trips(p), unread_rows(p)) == (expected, [])


def test_a_read_that_waits_for_its_table_still_takes_a_later_grain(source, tmp_path):
    other = write_input(tmp_path / "other", {"id": range(0, 400, 2), "half": range(200)})
    with pipeline("--tensor_chunk_bytes=8000") as p:
        _ = p | (bt.ReadSequences(source) | bt.Join(other, "id")) | bt.Batch(7) | bt.WriteTensors(tmp_path / "out")
    assert trips(p) == 0
    assert [row["half"] for row in read_rows(tmp_path / "out")] == [None if id % 2 else id // 2 for id in range(400)]


def unread_rows(p):
    steps = leaves(p)
    read = {id(pcoll) for step in steps for pcoll in step.inputs}
    rows = [(step, pcoll) for step in steps for pcoll in step.outputs.values() if pcoll.element_type is bt.Chunk]
    return [step.full_label for step, pcoll in rows if id(pcoll) not in read]


@pytest.fixture
def carried(monkeypatch):
    """The type of `x` in each piece that makes a trip."""
    types, serialise = [], blocks._serialise

    def watch(pieces):
        pieces = list(pieces)
        types.extend(batch.schema.field("x").type for batch, _ in pieces if "x" in batch.schema.names)
        return serialise(pieces)

    monkeypatch.setattr(blocks, "_serialise", watch)
    return types


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [bt.Pad("x", 40, overflow="drop")],
        lambda: [bt.Pad("x", 5, overflow="split"), bt.Batch(8)],
        lambda: [bt.Pack("x", 16), bt.Batch(8, "pad")],
        lambda: [bt.Pack("x", 16), bt.Uniform("u", seed=1)],
        lambda: [bt.Filter("id % 3 > 0"), bt.Pad("x", 40, overflow="truncate"), bt.Fill("f", 1), bt.Batch(8)],
        lambda: [bt.Filter("id % 3 > 0"), bt.Pad("x", 40), "Again" >> bt.Pad("x", 50), bt.Batch(8)],
        lambda: [bt.Filter("id % 3 > 0"), bt.Vocabulary("id"), bt.Pad("x", 40), bt.Batch(8)],
    ],
)
def test_padding_makes_no_trip_only_to_be_numbered(source, tmp_path, steps, carried):
    early = run_job(source, steps(), tmp_path / "early", SMALL_CHUNKS)
    assert carried
    assert not any(map(pa.types.is_fixed_size_list, carried))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "PASSES", [each for each in passes.PASSES if each is not passes.pad_after_the_move])
        late = run_job(source, steps(), tmp_path / "late", SMALL_CHUNKS)
    assert any(map(pa.types.is_fixed_size_list, carried))
    assert read_rows(tmp_path / "early") == read_rows(tmp_path / "late")
    assert all(early[key] == late[key] for key in ("report", "seeds", "batches", "schema"))


def test_rows_that_padding_shortens_travel_short(source, tmp_path, carried):
    run_job(source, [bt.Filter("id % 3 > 0"), bt.Pad("x", 1, overflow="truncate")], tmp_path, SMALL_CHUNKS)
    assert {type.list_size for type in carried} == {1}


def test_padding_after_the_move_is_counted_once(source, tmp_path):
    p = pipeline(SMALL_CHUNKS)
    steps = [bt.Filter("id > 9"), bt.Pad("x", 11, overflow="truncate")]
    chain(p, [bt.ReadSequences(source), *steps, bt.WriteTensors(tmp_path)])
    counters = p.run().metrics().query(MetricsFilter().with_name("rows_truncated"))["counters"]
    assert sum(counter.result for counter in counters) == sum(len(x) > 11 for x in TABLE["x"].to_pylist()[10:])


def test_packed_rows_are_shuffled_in_the_rounds_that_their_items_need(source, tmp_path):
    p = pipeline("--tensor_chunk_bytes=100000", "--tensor_max_fanout=4")
    chain(p, [bt.ReadSequences(source), bt.Pack("x", 512), bt.Shuffle(seed=1), bt.WriteTensors(tmp_path)])
    assert not [label for label in p.applied_labels if "Relay" in label]


def test_plain_tables_make_two_more_to_be_put_in_order(tmp_path):
    p = pipeline()
    _ = p | beam.Create([TABLE]) | as_one([*drops(), bt.Shuffle(seed=1), bt.Batch(8), bt.WriteTensors(tmp_path)])
    assert trips(p) == 4


@pytest.mark.parametrize("shared", [[], [bt.Shuffle(seed=1)], [bt.Shuffle(seed=1), bt.Pad("x", 12)]])
@pytest.mark.parametrize("order", [(None, 7), (7, None), (7, 10), (10, 70)])
def test_sibling_branches_read_once_and_each_gets_its_own_batches(source, tmp_path, shared, order):
    def batch(size):
        return [bt.Batch(size)] if size else []

    with progress.counting() as counts, pipeline(SMALL_CHUNKS) as p:
        rows = chain(p, [bt.ReadSequences(source), *shared])
        for size in order:
            chain(rows, [*batch(size), bt.WriteTensors(tmp_path / str(size))])
    assert (counts["read"], unread_rows(p)) == (400, [])
    for size in order:
        alone = run_job(source, [*shared, *batch(size)], tmp_path / "alone", SMALL_CHUNKS, overwrite=True)
        both = [tmp_path / str(size), tmp_path / "alone"]
        assert read_rows(both[0]) == read_rows(both[1])
        assert read_manifest(both[0])["report"] == alone["report"]
        assert not size or {len(batch["id"]) for batch in list(bt.open_dataset(both[0]))[:-1]} == {size}


def test_the_report_lists_each_step(source, tmp_path):
    lengths = [len(x) for x in TABLE["x"].to_pylist()]
    kept = [length for length in lengths if length <= 9]
    steps = [bt.Bucket("x", [9], 8, overflow="drop", seed=1), bt.Pad("x", 4, overflow="truncate")]
    listed = run_job(source, [bt.Shuffle(seed=1), *steps], tmp_path, SMALL_CHUNKS)["report"]["steps"]

    assert [{key: value for key, value in step.items() if value} for step in listed] == [
        {"name": "Shuffle", "rows_in": 400, "rows_out": 400},
        {
            "name": "Bucket",
            "rows_in": 400,
            "rows_out": len(kept),
            "rows_dropped": 400 - len(kept),
            "items_dropped": sum(lengths) - sum(kept),
        },
        {
            "name": "Pad",
            "rows_in": len(kept),
            "rows_out": len(kept),
            "rows_truncated": sum(length > 4 for length in kept),
            "items_truncated": sum(max(0, length - 4) for length in kept),
        },
    ]


def with_positions(chunk):
    return chunk.with_table(chunk.table.append_column("at", [range(chunk.start, chunk.start + len(chunk))]))


@pytest.mark.parametrize("steps", [[bt.Pad("x", 40, overflow="drop")], [bt.Filter("id % 3 > 0"), bt.Number()]])
def test_a_dofn_of_the_users_sees_true_positions(source, tmp_path, steps):
    run_job(source, [*steps, beam.Map(with_positions).with_output_types(bt.Chunk)], tmp_path, SMALL_CHUNKS)
    at = [r["at"] for r in read_rows(tmp_path)]
    assert at == list(range(len(at)))


def test_a_dofn_of_the_users_cannot_read_pending_positions(source, tmp_path):
    steps = [bt.Filter("id % 3 > 0"), beam.Map(with_positions).with_output_types(bt.Chunk)]
    with pytest.raises(bt.TensorError, match=r"Put Number\(\)"):
        run_job(source, steps, tmp_path, SMALL_CHUNKS)


def test_pending_chunks_pass_through_a_dofn_of_the_users(source, tmp_path):
    steps = [bt.Filter("id % 3 > 0"), beam.Map(lambda chunk: chunk).with_output_types(bt.Chunk), bt.Batch(8)]
    run_job(source, steps, tmp_path, SMALL_CHUNKS)
    assert [row["id"] for row in read_rows(tmp_path)] == [id for id in range(400) if id % 3]
