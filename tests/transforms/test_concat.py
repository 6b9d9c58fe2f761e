import apache_beam as beam
import pyarrow as pa
import pytest

import beam_tensor as bt
from tests.etl import assert_balanced, in_order
from tests.support import SMALL_CHUNKS, collect, pipeline, ragged_table, read_manifest, read_rows, shuffled, write_input


@pytest.fixture
def sources(tmp_path):
    table = ragged_table(150)
    return write_input(tmp_path / "a", table[:90], files=2), write_input(tmp_path / "b", table[90:], files=3)


def read_both(p, sources):
    return tuple(p | bt.ReadSequences(source) for source in sources)


def test_inputs_go_end_to_end_with_their_seeds_and_counts(sources, tmp_path):
    with pipeline(SMALL_CHUNKS, "--direct_num_workers=2") as p:
        first, second = read_both(p, sources)
        _ = [second | bt.Shuffle(seed=3), first, first] | bt.Concat() | bt.Batch(16) | bt.WriteTensors(tmp_path / "out")

    rows, manifest = ragged_table(150).to_pylist(), read_manifest(tmp_path / "out")
    assert read_rows(tmp_path / "out") == shuffled(rows[90:], 3) + rows[:90] * 2
    assert (manifest["batches"], manifest["report"]["rows_in"]) == (15, 240)
    assert [entry["seed"] for entry in manifest["seeds"]] == [3]
    assert_balanced(manifest["report"])


def test_plain_tables_and_empty_inputs_mix_with_chunks(tmp_path):
    source = write_input(tmp_path, {"id": pa.array([1, 2], pa.int8())})

    def build(p):
        return {
            "none": p | "None" >> beam.Create([]),
            "plain": p | "Plain" >> beam.Create([pa.record_batch({"name": ["n"], "id": [2**40]})]),
            "empty": p | "Empty" >> beam.Create([pa.table({"id": pa.array([], pa.int8())})]),
            "chunks": p | bt.ReadSequences(source),
        } | bt.Concat()

    expected = [{"name": "n", "id": 2**40}, {"name": None, "id": 1}, {"name": None, "id": 2}]
    assert in_order(collect(build)) == expected


def test_an_error_names_the_file_of_a_later_input(tmp_path):
    sources = write_input(tmp_path / "a", {"x": [[1], [2]]}, 2), write_input(tmp_path / "b", {"x": [[1], [1, 2]]})
    with pytest.raises(bt.TensorError, match=r"b/0000.parquet, row 1"):
        collect(lambda p: read_both(p, sources) | bt.Concat() | bt.Pad("x", 1))


@pytest.mark.parametrize(
    "step", [bt.Shuffle(seed=1), bt.Report(), bt.MapTables(pa.table) | bt.Number(), None], ids=lambda step: str(step)
)
def test_flattening_two_numberings_is_an_error_that_names_concat(sources, tmp_path, step):
    with pytest.raises(bt.TensorError, match="Join them with Concat"):
        collect(lambda p: read_both(p, sources) | beam.Flatten() | (step or bt.WriteTensors(tmp_path / "out")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (bt.Batch(2), "already in batches"),
        (bt.Pad("x", 12), "'x' is plain in input 0 but padded on the right, with lengths in 'x_length' in input 1"),
        (bt.ToTables({"id": pa.string()}), "'id' is int64 in input 0 but string in input 1"),
    ],
)
def test_inputs_that_cannot_be_joined_are_refused_while_building(sources, change, message):
    first, second = read_both(pipeline(), sources)
    with pytest.raises(bt.TensorError, match=message):
        (first, second | change) | bt.Concat()


def test_one_collection_is_refused(sources):
    with pytest.raises(bt.TensorError, match="takes several"):
        read_both(pipeline(), sources)[0] | bt.Concat()
