"""Joins and the fits of wide tables in whole pipelines."""

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.pipeline import PipelineVisitor

import beam_tensor as bt
from beam_tensor.plan.passes import optimise
from tests.etl import assert_balanced
from tests.fitting import saved
from tests.planning import job_plan, names
from tests.support import SMALL_CHUNKS, collect, pipeline, read_manifest, read_rows, run_job, write_input

EVENTS = pa.table({"id": range(300), "item": [row % 2 * row % 100 for row in range(300)], "x": [[1, 2]] * 300})
ITEMS = pa.table({"item": range(80), "tags": [["tag"] * (item % 3) for item in range(80)]})
WIDE = pa.table({"a": ["x", "y", "x", "z"], "b": [5, 5, 6, 6], "c": [1.0, 3.0, 1.0, 3.0], "d": [0, 0, 4, 4]})


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"events": EVENTS, "items": ITEMS, "wide": WIDE}.items():
        write_input(tmp_path / name, table, files=2)


def test_both_methods_give_the_same_output_report_and_dead_letters():
    for out, broadcast in {"copied": True, "exchanged": False}.items():
        with pipeline(SMALL_CHUNKS) as p:
            join = bt.Join("items", "item", how="inner", broadcast=broadcast).with_dead_letters()
            kept, dropped = p | bt.ReadSequences("events") | bt.Filter("id != 4") | join
            _ = kept | bt.Batch(7) | bt.WriteTensors(out)
            _ = dropped | "Dropped" >> bt.WriteTensors(f"{out}-dropped")
        rows = [row for row in EVENTS.to_pylist() if row["id"] != 4]
        assert read_rows(out) == [row | ITEMS.to_pylist()[row["item"]] for row in rows if row["item"] < 80]
        assert sorted(read_rows(f"{out}-dropped"), key=lambda row: row["id"]) == [
            row | {"drop_reason": "Join: no match for item"} for row in rows if row["item"] >= 80
        ]
    copied, exchanged = (read_manifest(out) for out in ("copied", "exchanged"))
    assert [copied[key] for key in ("digest", "schema", "report")] == [
        exchanged[key] for key in ("digest", "schema", "report")
    ]
    assert_balanced(report := copied["report"])
    assert (report["rows_in"], report["steps"][1]["rows_in"]) == (300, 299)
    assert report["steps"][1]["details"] == {"rows": {"matched": 269, "unmatched": 30}}


def test_the_size_of_the_other_table_chooses_the_method():
    plan = job_plan({"input": "events", "steps": [{"join": {"other": "items", "on": "item"}}]})
    assert "Zip" in names(plan)
    pq.write_table(pa.table({"item": range(10**6)}), "large.parquet")
    plan = job_plan({"input": "events", "steps": [{"join": {"other": {"path": "large.parquet"}, "on": "item"}}]})
    assert "MatchInRanges" in names(plan)


def test_plain_tables_are_joined_with_a_pcollection_in_each_split():
    def build(p):
        items = p | "Items" >> beam.Create([ITEMS[:30], ITEMS[30:]])
        splits = {
            name: p | name >> beam.Create([EVENTS[start : start + 5]]) for name, start in {"a": 0, "b": 5}.items()
        }
        return tuple((splits | bt.Join(items, "item")).values()) | bt.Concat() | bt.ToRows()

    rows = sorted(collect(build), key=lambda row: row["id"])
    assert rows == [row | ITEMS.to_pylist()[row["item"]] for row in EVENTS[:10].to_pylist()]


def test_both_methods_give_plain_tables_the_same_order_and_keep_count_of_padded_items():
    for out, broadcast in {"copied": True, "exchanged": False}.items():
        with pipeline(SMALL_CHUNKS) as p:
            rows = p | beam.Create([EVENTS[:40]]) | bt.Pad("x", 3) | bt.Select(["id", "item", "x"])
            _ = rows | bt.Join("items", "item", how="semi", broadcast=broadcast) | bt.WriteTensors(out)
    assert read_rows("copied") == read_rows("exchanged")
    assert read_manifest("copied")["report"] == read_manifest("exchanged")["report"]
    assert read_manifest("exchanged")["report"]["items_padded"] == 40


def test_each_join_of_a_chain_gets_its_own_pcollection():
    def build(p):
        items, wide = (p | name >> bt.ReadSequences(name) for name in ("items", "wide"))
        first = bt.Join(items, "item", broadcast=True)
        second = bt.Join(wide | bt.Select({"item": "b"}), "item", how="semi", broadcast=True)
        return p | bt.ReadSequences("events") | (first | second) | bt.ToRows()

    assert [row["item"] for row in collect(build)] == [5] * 3


def test_rows_in_windows_are_joined_where_they_are():
    def build(p):
        tables = p | beam.Create([EVENTS[:2]]) | beam.WindowInto(beam.window.FixedWindows(5))
        return tables | bt.Join(p | "Items" >> beam.Create([ITEMS]), "item") | bt.ToRows()

    assert sorted(row["tags"] for row in collect(build)) == [[], ["tag"]]


def test_each_column_gets_a_table_of_its_own_and_all_are_loaded_from_one_folder():
    def steps(load=None, **fitting):
        vocabulary = bt.Vocabulary(["a", "b"], shared=False, load=load, **fitting)
        return [vocabulary | bt.Normalize(["c", "d"], load=load)]

    manifest = run_job("wide", steps(min_count=2), "out")
    expected = {"a": [3, 2, 3, 2], "b": [3, 3, 4, 4], "c": [-1, 1, -1, 1], "d": [-1, -1, 1, 1]}
    assert pq.read_table("out").to_pydict() == expected
    assert manifest["report"]["steps"][0]["details"] == {"unknown": {"a": 2}, "values": {"a": 4, "b": 4}}
    assert run_job("wide", steps("out/_fitted"), "again")["digest"] == manifest["digest"]
    assert all(
        pq.read_table(f"again/_fitted/{name}.parquet") == pq.read_table(f"out/_fitted/{name}.parquet")
        for name in "abcd"
    )


def test_the_graph_is_no_larger_for_many_columns_than_for_two(tmp_path):
    class Count(PipelineVisitor):
        transforms = 0

        def visit_transform(self, _):
            self.transforms += 1

    def size(columns, **arguments):
        p = pipeline()
        _ = p | bt.ReadSequences("many.parquet") | bt.Normalize(columns, **arguments) | bt.WriteTensors("other")
        p.visit(count := Count())
        return count.transforms

    columns = [f"c{index}" for index in range(12)]
    pq.write_table(pa.table({name: [1.0] for name in columns}), "many.parquet")
    for name in columns:
        pq.write_table(pa.table({"mean": [0.0], "std": [1.0]}), f"{name}.parquet")
    assert size(columns) == size(columns[:2])
    assert size(columns, load=tmp_path) == size(columns[:2], load=tmp_path)


def test_fits_of_different_columns_share_one_pass():
    steps = [
        {"vocabulary": {"columns": ["a", "b"], "shared": False}},
        {"normalize": {"column": "c"}},
        {"bucketize": {"column": "d", "quantiles": 2}},
    ]
    assert names(optimise(job_plan({"input": "wide", "steps": steps}))) == ["Fit", "Zip", "Sink"]


def test_dead_letters_of_several_vocabularies_have_all_their_values():
    def build(p):
        vocabulary = bt.Vocabulary(["b", "a"], min_count=2, unknown="drop", shared=False)
        kept, dropped = p | bt.ReadSequences("wide") | vocabulary.with_dead_letters("why")
        _ = kept | bt.WriteTensors("out")
        return dropped | bt.ToRows()

    assert sorted((row["a"], row["b"], len(row)) for row in collect(build)) == [("y", 5, 5), ("z", 6, 5)]
    assert pq.read_table("out").to_pydict() == {"a": [3, 3], "b": [3, 4], "c": [1, 1], "d": [0, 4]}


def test_load_takes_a_pcollection_and_text_files(tmp_path):
    (tmp_path / "letters").write_bytes(b"z\r\nx\r\n")
    (tmp_path / "numbers").write_text("6\n7")
    with pipeline() as p:
        _, scaling = p | "Old" >> bt.ReadSequences("wide") | "Fit" >> bt.Normalize("c").with_fitted()
        rows = p | bt.ReadSequences("wide") | bt.Vocabulary("a", load="letters") | bt.Normalize("d", load=scaling)
        _ = rows | bt.Vocabulary("b", load="numbers", extend=True) | bt.WriteTensors("out")
    assert pq.read_table("out").drop_columns("c").to_pydict() == {
        "a": [4, 2, 4, 3],
        "b": [5, 5, 3, 3],
        "d": [-2, -2, 2, 2],
    }
    assert saved(tmp_path / "out", "b").to_pydict() == {"value": [6, 7, 5], "id": [3, 4, 5], "count": [2, 0, 2]}


def test_an_extension_that_counts_no_row_stops(tmp_path):
    (tmp_path / "letters").write_text("x\n")
    with pytest.raises(Exception, match="no row was counted, so the vocabulary of 'a' was not extended"):
        run_job("wide", [bt.Vocabulary("a", load="letters", extend=True, where="b > 6")], "out")
    run_job("wide", [bt.Vocabulary("a", 2, load="letters", extend=True, where="a = 'y'")], "out")
    assert pq.read_table("out")["a"].to_pylist() == [3, 2, 3, 2]


@pytest.mark.parametrize("step", ["vocabulary", "normalize", "bucketize"])
def test_a_fit_of_all_rows_before_a_split_must_be_asked_for(step):
    def plan(**more):
        fit = {
            "vocabulary": {"columns": "b"},
            "normalize": {"column": "b"},
            "bucketize": {"column": "b", "quantiles": 2},
        }
        join = {"join": {"other": "wide", "on": "a", "how": "semi", "broadcast": False}}
        split = {"split": {"by": "a", "fractions": {"train": 0.5, "test": 0.5}}}
        return job_plan({"input": "wide", "steps": [{step: fit[step] | more}, join, split]})

    with pytest.raises(bt.TensorError, match="fit_on"):
        plan()
    assert plan(fit_on="all").outputs
    assert plan(where="c > 1").outputs
