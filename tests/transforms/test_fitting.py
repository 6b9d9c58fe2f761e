"""Vocabulary, Normalize and Negatives in pipelines."""

import pickle

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.engine.coders import NamedTableCoder
from beam_tensor.steps.vocabulary import table as vocabularies
from tests.etl import assert_balanced, in_order, pieces
from tests.fitting import ids_of, leaves, saved, vocabulary_of
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, read_manifest, read_rows, run_job, write_input

_RANDOM = np.random.default_rng(0)
TABLE = pa.table(
    {
        "n": range(200),
        "item": [None if rank == 9 else f"sku-{rank}" for rank in _RANDOM.zipf(1.3, 200)],
        "seen": [[f"sku-{rank}" for rank in _RANDOM.zipf(1.3, row % 5)] for row in range(200)],
        "dwell": [_RANDOM.normal(1e6, 3, row % 5).tolist() for row in range(200)],
    }
)
ROWS = TABLE.to_pylist()
WAYS = [(), (SMALL_CHUNKS, "--direct_num_workers=2"), ("--tensor_chunk_bytes=3500", "--tensor_exchange=shuffle")]


@pytest.fixture
def source(tmp_path):
    return write_input(tmp_path / "in", TABLE, files=3)


def column(rows, name):
    return [row[name] for row in rows]


def build(*steps):
    return chain(pipeline(), steps)


def test_every_way_to_run_gives_the_same_rows_and_fitted_files(source, tmp_path):
    steps = [
        bt.Vocabulary(["item", "seen"], min_count=2, where="n < 150"),
        bt.Normalize("dwell"),
        bt.Negatives("negatives", of=["seen", "item"], power=0.5, seed=1),
    ]
    outs = [tmp_path / str(index) for index in range(len(WAYS))]
    for out, flags in zip(outs, WAYS, strict=True):
        assert_balanced(run_job(source, steps, out, *flags, f"--tensor_spill_dir={tmp_path}/spill")["report"])
        assert read_rows(out) == read_rows(outs[0])
        for name in ("item", "dwell"):
            assert (out / f"_fitted/{name}.parquet").read_bytes() == (outs[0] / f"_fitted/{name}.parquet").read_bytes()
    assert not list((tmp_path / "spill").iterdir())

    vocabulary = vocabulary_of(leaves([[row["item"], row["seen"]] for row in ROWS[:150]]), min_count=2)
    assert saved(outs[0], "item").to_pylist() == vocabulary
    ids, dwell = ids_of(vocabulary), np.array(leaves(column(ROWS, "dwell")))
    for before, after in zip(ROWS, read_rows(outs[0]), strict=True):
        assert [after["item"], *after["seen"]] == [ids.get(value, 2) for value in [before["item"], *before["seen"]]]
        assert after["dwell"] == pytest.approx((np.array(before["dwell"]) - dwell.mean()) / dwell.std(), abs=1e-8)
        assert len(after["negatives"]) == len(after["seen"])
        assert set(after["negatives"]) <= set(column(vocabulary, "id")) - {after["item"], *after["seen"]}
    assert read_manifest(outs[0])["report"]["columns"]["negatives"]["items_in"] == 400


def test_plain_tables_give_plain_tables_and_the_fitted_one():
    def outputs(p):
        encoded, fitted = p | beam.Create(pieces(TABLE, 70)) | bt.Vocabulary("item").with_fitted()
        return (encoded, fitted) | beam.Flatten()

    (fitted, *tables) = sorted(collect(outputs), key=lambda table: table.num_columns)
    assert fitted.to_pylist() == vocabulary_of(column(ROWS, "item"))
    ids = ids_of(fitted.to_pylist())
    assert pa.concat_tables(tables).sort_by("n")["item"].to_pylist() == [ids[row["item"]] for row in ROWS]


def test_the_input_is_made_once(source, tmp_path):
    def noting(table):
        with open(tmp_path / "seen", "a") as file:
            file.write("." * table.num_rows)
        return table

    run_job(source, [bt.MapTables(noting), bt.Vocabulary("item"), bt.Batch(7)], tmp_path / "out", SMALL_CHUNKS)
    assert len((tmp_path / "seen").read_text()) == len(ROWS)


def test_beam_learns_the_size_of_a_fitted_table_without_copying_it(source, tmp_path, monkeypatch):
    measured, estimate = [], NamedTableCoder.estimate_size
    monkeypatch.setattr(NamedTableCoder, "estimate_size", lambda *each: measured.append(estimate(*each)) or 0)
    monkeypatch.setattr(NamedTableCoder, "encode", lambda *_: pytest.fail("The table was copied."))
    run_job(source, [bt.Vocabulary("item")], tmp_path / "out")
    assert min(measured) > 12 * saved(tmp_path / "out", "item").num_rows


def test_splits_are_fitted_on_one_and_drop_their_unknown_rows(source, tmp_path):
    with pipeline(SMALL_CHUNKS) as p:
        splits = p | bt.ReadSequences(source) | bt.Split("n", {"train": 0.7, "test": 0.3})
        kept, dropped = splits | bt.Vocabulary("item", unknown="drop", fit_on="train").with_dead_letters()
        _ = kept | bt.WriteTensors(tmp_path / "out")
        _ = dropped | bt.WriteTensors(tmp_path / "dropped")

    train, test, dropped = (read_rows(tmp_path / name) for name in ("out/train", "out/test", "dropped/test"))
    vocabulary = vocabulary_of(ROWS[row["n"]]["item"] for row in train)
    assert saved(tmp_path / "out", "item").to_pylist() == vocabulary
    ids = ids_of(vocabulary)
    assert sorted(column(train + test, "n")) == [row["n"] for row in ROWS if row["item"] in ids]
    assert all(row["item"] == ids[ROWS[row["n"]]["item"]] for row in train + test)
    assert sorted(dropped, key=lambda row: row["n"]) == [
        row | {"drop_reason": "Vocabulary: unknown value in item"} for row in ROWS if row["item"] not in ids
    ]
    assert read_manifest(tmp_path / "out/test")["report"]["rows_dropped"] == len(dropped) > 0


def test_a_saved_fit_gives_the_same_rows_and_is_saved_again(source, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    run_job(source, [bt.Vocabulary("seen"), bt.Normalize("dwell"), bt.Negatives("a", "seen", seed=1)], first)
    loading = [
        bt.Vocabulary("seen", load=first / "_fitted/seen.parquet"),
        bt.Normalize("dwell", load=first / "_fitted/dwell.parquet"),
        bt.Negatives("a", "seen", seed=1),
        bt.Negatives("b", "seen", vocabulary=first / "_fitted/seen.parquet", seed=1),
    ]
    run_job(source, loading, second, SMALL_CHUNKS)

    assert read_rows(second) == [row | {"b": row["a"]} for row in read_rows(first)]
    assert [saved(second, name) == saved(first, name) for name in ("seen", "dwell")] == [True, True]


def test_an_output_can_extend_its_own_vocabulary(tmp_path):
    out = tmp_path / "out"
    run_job(write_input(tmp_path / "monday", {"x": pa.array([7, 5, 7], pa.int16())}), [bt.Vocabulary("x")], out)
    extending = bt.Vocabulary("x", load=out / "_fitted/x.parquet", extend=True)
    run_job(write_input(tmp_path / "tuesday", {"x": [1, 1, 5, 2**40]}, 2), [extending], out, overwrite=True)

    assert column(read_rows(out), "x") == [5, 5, 4, 6]
    assert saved(out, "x").to_pydict() == {"value": [7, 5, 1, 2**40], "id": [3, 4, 5, 6], "count": [2, 2, 2, 1]}


def test_only_a_saved_fit_works_in_windows(tmp_path):
    pq.write_table(pa.table({"value": ["sku-1"], "id": [9], "count": [1]}), tmp_path / "saved.parquet")

    def windowed(p):
        return p | beam.Create([pa.table({"x": ["sku-1", "b"]})]) | beam.WindowInto(beam.window.FixedWindows(5))

    (table,) = collect(lambda p: windowed(p) | bt.Vocabulary("x", load=tmp_path / "saved.parquet"))
    assert table["x"].to_pylist() == [9, 2]
    with pytest.raises(bt.TensorError, match="Vocabulary needs the whole data set"):
        _ = windowed(pipeline()) | bt.Vocabulary("x")


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_and_filler_rows_are_not_data(source, tmp_path, side):
    def padding(*columns, **arguments):
        return [bt.Pad(["seen", "dwell", *columns], 6, side=side, **arguments), bt.Batch(64, remainder="pad")]

    steps = [bt.Vocabulary(["seen", "item"]), bt.Normalize("dwell"), bt.Negatives("a", "seen", seed=1)]
    run_job(source, [*steps, *padding("a", value={"dwell": -9})], tmp_path / "ragged")
    run_job(source, padding(value={"seen": "sku-1", "dwell": -9}), tmp_path / "padded")
    report = run_job(tmp_path / "padded", steps, tmp_path / "out")["report"]

    assert report["rows_filler"] == 56
    assert report["columns"]["a"]["items_out"] == 400
    assert read_rows(tmp_path / "out") == read_rows(tmp_path / "ragged")
    for name in ("seen", "dwell"):
        assert saved(tmp_path / "out", name) == saved(tmp_path / "ragged", name)


def test_packed_rows_count_their_real_items(source):
    def fitted(*steps):
        return collect(lambda p: chain(p, [bt.ReadSequences(source), *steps, bt.Vocabulary("seen").with_fitted()])[1])

    assert fitted(bt.Pack(["seen", "dwell"], 7)) == fitted()


def test_branches_share_the_fit_and_change_no_batch_of_a_sibling(source, tmp_path):
    def batches(out, *sizes):
        with pipeline(SMALL_CHUNKS) as p:
            encoded = p | bt.ReadSequences(source) | bt.Vocabulary("item")
            _ = {str(size): encoded | bt.Batch(size) for size in sizes} | bt.WriteTensors(tmp_path / out)
        return [batch["item"].tolist() for batch in bt.open_dataset(tmp_path / out / "7", columns=["item"])]

    assert batches("alone", 7) == batches("both", 5, 7)


def test_negatives_find_the_vocabulary_of_a_second_column_after_other_steps(source):
    steps = [bt.Vocabulary(["item", "seen"], max_size=9), bt.Shuffle(1), bt.Pad("seen", 5)]
    negatives = bt.Negatives("a", "seen", count=3, seed=1)
    rows = in_order(collect(lambda p: chain(p, [bt.ReadSequences(source), *steps, negatives])))

    assert set(leaves(column(rows, "a"))) == set(range(3, 12))
    assert not any(set(row["a"]) & set(row["seen"]) for row in rows)


@pytest.mark.filterwarnings("ignore::beam_tensor.errors.TensorWarning")
@pytest.mark.parametrize("tables", [[], [TABLE[:0]]], ids=["no table", "no row"])
def test_no_rows_fit_an_empty_table(tables):
    def fitted(p):
        rows = p | beam.Create(tables).with_output_types(pa.Table)
        both = [(rows | step.with_fitted())[1] for step in (bt.Vocabulary("item"), bt.Normalize("dwell"))]
        return both | beam.Flatten()

    assert [sum(table["count"].to_pylist()) for table in collect(fitted)] == [0, 0]


def test_an_unknown_value_names_its_file_and_row(tmp_path):
    source = write_input(tmp_path / "in", {"x": [["a"], ["a"], [], ["a", "b"]]}, files=2)
    with pytest.raises(Exception, match=r"unknown value 'b' \(.*0001.parquet, row 1\)"):
        run_job(source, [bt.Vocabulary("x", min_count=2, unknown="error")], tmp_path / "out")


def test_too_large_a_vocabulary_stops_the_job(source, tmp_path, monkeypatch):
    monkeypatch.setattr(vocabularies, "MAX_VALUES", 40)
    with pytest.raises(Exception, match="would pass the limit of 40 values"):
        run_job(source, [bt.Vocabulary("item")], tmp_path / "out")
    assert not (tmp_path / "out/_manifest.json").exists()


def test_a_step_that_has_run_can_be_sent_to_workers_again(source, tmp_path):
    step = bt.Vocabulary("item")
    run_job(source, [step], tmp_path / "first")
    run_job(write_input(tmp_path / "other", {"item": ["b", "a", "b"]}), [step], tmp_path / "second")

    assert column(read_rows(tmp_path / "second"), "item") == [3, 4, 3]
    assert len(pickle.dumps(step.step)) < 1000


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([bt.Vocabulary("items")], "there is no column 'items'. Did you mean 'item'"),
        ([bt.Vocabulary("item", where="m > 1")], "there is no column 'm'"),
        ([bt.Vocabulary("seen", unknown="drop")], "holds lists. Put Vocabulary before Group"),
        ([bt.Vocabulary("item", fit_on="train")], "takes a dict of splits"),
        ([bt.Split("n", {"a": 1}), bt.Normalize("n")], "Set `fit_on`"),
        ([bt.Split("n", {"train": 1}), bt.Normalize("n", fit_on="trian")], "Did you mean 'train'"),
        ([bt.Vocabulary("n"), bt.Normalize("n")], "'n' has been fitted already"),
        ([bt.Vocabulary("item", load="nowhere.parquet")], "nowhere.parquet. There is no such file"),
        ([bt.Vocabulary("item", load="in/0000.parquet")], "0000.parquet. It is not a vocabulary"),
        ([bt.Vocabulary("n", load="words.parquet")], "int64 in column 'n' but string in the vocabulary"),
        ([bt.Vocabulary("item", load="words.parquet", extend=True, max_size=1)], "Raise `max_size`"),
        ([bt.Normalize("n", load="words.parquet")], "It is not from Normalize"),
        ([bt.Normalize("n", load="two.parquet")], "has 1 features, but what was fitted has 2"),
        ([bt.Negatives("a", "n")], "are not from a Vocabulary step of this job"),
        ([bt.Negatives("n", "n", ids=[0, 9])], "there is already a column 'n'"),
    ],
)
def test_mistakes_stop_the_pipeline_while_it_is_built(source, tmp_path, monkeypatch, steps, message):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"value": ["a", "b"], "id": [3, 4], "count": [1, 1]}), "words.parquet")
    pq.write_table(pa.table({"mean": [0.0, 0.0], "std": [1.0, 1.0]}), "two.parquet")
    with pytest.raises(bt.TensorError, match=message):
        build(bt.ReadSequences(source), *steps)
