import apache_beam as beam
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.steps.split.by_hash import sides_of
from tests.packing import assert_balanced
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, ragged_table, read_manifest, read_rows, write_input

TABLE = ragged_table(200).append_column("user", pa.array([f"u{row % 37}" for row in range(200)]))
FRACTIONS = {"train": 0.7, "test": 0.3, "spare": 0}


def rows_of(name):
    return TABLE.filter(sides_of(TABLE, ["user"], FRACTIONS, 4) == list(FRACTIONS).index(name)).to_pylist()


def test_each_split_keeps_its_rows_in_order_and_accounts_for_the_rest(tmp_path):
    with pipeline(SMALL_CHUNKS) as p:
        splits = p | bt.ReadSequences(write_input(tmp_path / "in", TABLE, files=3)) | bt.Split("user", FRACTIONS, 4)
        for name, rows in splits.items():
            _ = rows | name >> bt.Batch(8) | bt.WriteTensors(tmp_path / name)

    for name in FRACTIONS:
        manifest = read_manifest(tmp_path / name)
        assert read_rows(tmp_path / name) == rows_of(name)
        assert (manifest["report"]["rows_in"], manifest["seeds"]) == (200, [{"step": "Split", "seed": 4}])
        assert_balanced(manifest["report"])
    train, test = ({row["user"] for row in read_rows(tmp_path / name)} for name in ("train", "test"))
    assert (len(train) + len(test), len(train | test), bool(test)) == (37, 37, True)


def test_plain_tables_give_plain_tables():
    tables = collect(lambda p: (p | beam.Create([TABLE[:90], TABLE[90:]]) | bt.Split("user", FRACTIONS, 4))["test"])
    assert pa.concat_tables(tables).sort_by("id").to_pylist() == rows_of("test")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([bt.Split("usr", FRACTIONS)], "Did you mean 'user'"),
        ([bt.Batch(2), bt.Split("user", FRACTIONS)], "Put it before batching"),
    ],
)
def test_mistakes_stop_the_build(tmp_path, steps, message):
    with pytest.raises(bt.TensorError, match=message):
        chain(pipeline(), [bt.ReadSequences(write_input(tmp_path, TABLE)), *steps])
