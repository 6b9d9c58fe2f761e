import apache_beam as beam
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import beam_tensor as bt
from tests.etl import assert_balanced, pieces
from tests.support import (
    SMALL_CHUNKS,
    chain,
    collect,
    pipeline,
    ragged_table,
    read_rows,
    run_job,
    shuffled,
    write_input,
)

TABLE = ragged_table(120)
ROWS = TABLE.to_pylist()
ITEMS = sum(len(row["x"]) for row in ROWS)


@pytest.fixture
def source(tmp_path):
    return write_input(tmp_path / "in", TABLE, files=3)


def from_id(least):
    return lambda table: table.filter(pc.field("id") >= least)


def report_after(source, *steps):
    (report,) = collect(lambda p: chain(p, [bt.ReadSequences(source), *steps, bt.Report()]), SMALL_CHUNKS)
    assert_balanced(report)
    return report


@pytest.mark.parametrize("least", [70, 120])
def test_rows_that_a_filter_keeps_are_renumbered_and_the_rest_counted(source, tmp_path, least):
    steps = [bt.MapTables(from_id(least)), bt.Shuffle(seed=2), bt.Batch(8)]
    report = run_job(source, steps, tmp_path / "out", SMALL_CHUNKS)["report"]

    assert read_rows(tmp_path / "out") == shuffled(ROWS[least:], 2)
    assert (report["rows_dropped"], report["items_dropped"]) == (least, sum(len(row["x"]) for row in ROWS[:least]))
    assert_balanced(report)


def test_added_rows_are_counted(source):
    report = report_after(source, bt.MapTables(lambda table: pa.concat_tables([table] * 3)))
    assert (report["rows_in"], report["rows_added"], report["rows_out"]) == (120, 240, 360)


def test_a_new_ragged_column_is_credited_and_a_removed_one_is_dropped(source):
    def digits(table):
        return pa.record_batch({"digits": [list(str(id)) for id in table["id"].to_pylist()]})

    columns = report_after(source, bt.MapTables(digits, keeps_rows=True), bt.Pad("digits", 2, overflow="truncate"))[
        "columns"
    ]
    assert (columns["digits"]["items_in"], columns["digits"]["items_truncated"]) == (10 + 180 + 60, 20)
    assert (columns["x"]["items_in"], columns["x"]["items_dropped"]) == (ITEMS, ITEMS)


@pytest.mark.parametrize(
    "function",
    [lambda table: table.drop_columns("x_length"), lambda table: pl.from_arrow(table).to_arrow()],
    ids=["without the lengths", "through polars"],
)
def test_padding_is_still_told_from_items_afterwards(source, function):
    report = report_after(source, bt.Pad("x", 12), bt.Batch(8), bt.MapTables(function, keeps_rows=True))
    counts = (report["items_in"], report["items_out"], report["items_padded"], report["batches"])
    assert counts == (ITEMS, ITEMS, 120 * 12 - ITEMS, 15)


def test_rows_that_grew_are_measured_again_before_they_move(source):
    def grow(table):
        return table.append_column("text", pa.repeat("a" * 500, table.num_rows))

    steps = [bt.ReadSequences(source), bt.MapTables(grow, keeps_rows=True), bt.Shuffle(seed=1)]
    sizes = collect(lambda p: chain(p, steps) | beam.Map(lambda chunk: chunk.table.nbytes), "--tensor_chunk_bytes=8000")
    assert max(sizes) < 12_000 < sum(sizes) / 4


def test_plain_tables_stay_plain():
    tables = collect(lambda p: p | beam.Create(pieces(TABLE, 50)) | bt.MapTables(from_id(90)))
    assert sorted(table.num_rows for table in tables) == [0, 10, 20]


def test_kept_rows_keep_their_input_file(source):
    with pytest.raises(bt.TensorError, match=r"000\d.parquet, row \d+"):
        report_after(source, bt.MapTables(pa.table, keeps_rows=True), bt.Pad("x", 11))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (bt.MapTables(lambda table: None), "returned NoneType, not a pyarrow table"),
        (bt.MapTables(lambda table: table.to_pydict()), "returned dict"),
        (bt.MapTables(lambda table: table[:1], keeps_rows=True), r"made 1 rows from \d+"),
        (bt.MapTables(lambda table: table.append_column("x", table["x"])), "two columns named 'x'"),
    ],
)
def test_what_the_function_returns_is_checked(source, step, message):
    with pytest.raises(bt.TensorError, match=message):
        report_after(source, step)


def test_mistakes_are_refused_while_building(source):
    with pytest.raises(bt.TensorError, match="fn must be a function"):
        bt.MapTables("len")
    with pytest.raises(bt.TensorError, match="already in batches"):
        pipeline() | bt.ReadSequences(source) | bt.Batch(2) | bt.MapTables(from_id(1))
