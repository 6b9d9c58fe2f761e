"""WriteTensors in a pipeline. What a commit does to a folder is tested without one, in tests/storage/outputs."""

import dataclasses
import json
import os
from datetime import UTC, datetime

import apache_beam as beam
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.engine import cleanup, provenance
from beam_tensor.engine.to_beam import to_beam
from beam_tensor.plan.graph import Plan
from beam_tensor.plan.writing import sink_node
from beam_tensor.steps.attachment import Attachment
from beam_tensor.storage.outputs import commit
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.folders import open_manifest
from beam_tensor.storage.outputs.staging import Output
from beam_tensor.storage.outputs.verify import verify
from beam_tensor.storage.store import LocalStore
from tests.planning import job_plan
from tests.support import (
    SMALL_CHUNKS,
    collect,
    pipeline,
    ragged_table,
    read_manifest,
    read_rows,
    read_shards,
    run_job,
    write_input,
)

TABLE = ragged_table(60)


def faults(folder):
    return [fault[:2] for verdict in verify(LocalStore(), str(folder)) for fault in verdict.faults]


@pytest.mark.parametrize("flags", [[], ["--direct_runner_bundle_repeat=1"]])
def test_a_dict_is_one_output_for_each_name_and_each_lists_its_own_inputs(tmp_path, flags):
    out, first, second = tmp_path / "out", write_input(tmp_path / "a", TABLE, 3), write_input(tmp_path / "b", TABLE[:9])

    def build(p):
        named = {"a": p | bt.ReadSequences(first), "b": p | bt.ReadSequences(second), "c": p | beam.Create([TABLE[:1]])}
        return named | bt.WriteTensors(out)

    started = datetime.now(UTC)
    result, *_ = collect(build, SMALL_CHUNKS, *flags)  # the bundle that collects it is repeated too

    assert result == {name: read_manifest(out / name) for name in "abc"}
    assert [read_rows(out / name) for name in "abc"] == [TABLE[:rows].to_pylist() for rows in (60, 9, 1)]
    assert (sorted(os.listdir(out)), faults(out)) == ([".huggingface.yaml", "_outputs.json", "a", "b", "c"], [])
    files = {str(path): path.stat().st_size for path in first.iterdir()}
    listed = json.loads((out / "a" / result["a"]["inputs"]["list"]).read_text())
    assert {file["path"]: file["bytes"] for file in listed} == files
    assert (result["a"]["inputs"]["bytes"], result["b"]["inputs"]["count"]) == (sum(files.values()), 1)
    assert (result["c"]["inputs"], result["c"]["job"]) == (None, None)
    assert result["a"]["versions"]["pyarrow"] == pa.__version__
    assert started <= datetime.fromisoformat(result["a"]["created"]) <= datetime.now(UTC)
    (out / "b/_inputs.json").write_text("[]")
    assert faults(out) == [("damaged", "_inputs.json")]


def test_a_list_of_inputs_too_long_for_the_graph_leaves_its_fingerprint(tmp_path, monkeypatch):
    source = write_input(tmp_path / "in", TABLE, 2)
    listed = run_job(source, [], tmp_path / "listed")["inputs"]
    monkeypatch.setattr(provenance, "_MAX_LIST_BYTES", 10)
    assert run_job(source, [], tmp_path / "out")["inputs"] == {**listed, "list": None}
    assert faults(tmp_path / "out") == []


@pytest.mark.parametrize("name", ["", "..", "a/b", "_a", 1])
def test_a_name_must_suit_a_folder(tmp_path, name):
    with pytest.raises(bt.TensorError, match="cannot name a folder"):
        _ = {name: pipeline() | bt.Rows(1)} | bt.WriteTensors(tmp_path)


@pytest.mark.parametrize(("steps", "batches"), [([], None), ([bt.Pad("x", 4), bt.Batch(2)], 0)])
def test_no_element_at_all_gives_an_empty_shard_with_the_schema(tmp_path, steps, batches):
    manifest = run_job(beam.Create([]), [bt.FromRows(TABLE.schema), *steps], tmp_path)
    (shard,) = read_shards(tmp_path)
    assert (shard.num_rows, shard.schema.names[:2], manifest["batches"]) == (0, ["id", "x"], batches)


def test_both_files_of_a_megatron_shard_are_committed_and_verified(tmp_path):
    manifest = run_job(write_input(tmp_path / "in", TABLE.select(["x"])), [], tmp_path / "out", format="megatron")
    assert [file["name"] for file in manifest["shards"][0]["companions"]] == ["part-00000000.idx"]
    assert faults(tmp_path / "out") == []
    (tmp_path / "out/part-00000000.idx").unlink()
    assert faults(tmp_path / "out") == [("missing", "part-00000000.idx")]


@pytest.mark.parametrize("step", ["place", "finish"])
def test_a_local_job_that_is_interrupted_in_its_commit_completes_it(tmp_path, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    run_job(bt.Rows(3, "id"), [], tmp_path)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="KeyboardInterrupt"):  # noqa: PT012
        patch.setattr(commit, step, interrupt)
        run_job(bt.Rows(2, "id"), [], tmp_path, overwrite=True)

    cleanup.clean_up()

    assert (read_rows(tmp_path), faults(tmp_path)) == ([{"id": 0}, {"id": 1}], [])


def test_joined_shards_hold_the_same_rows_and_are_the_same_bytes_when_bundles_repeat(tmp_path):
    source, steps = write_input(tmp_path / "in", TABLE, 3), lambda: [bt.Pad("x", 12), bt.Batch(4)]
    small = run_job(source, steps(), tmp_path / "small", SMALL_CHUNKS)
    limit = sum(shard["bytes"] for shard in small["shards"]) * 2 // 3
    joined = run_job(source, steps(), tmp_path / "a", SMALL_CHUNKS, shard_bytes=limit)
    flags = ["--direct_runner_bundle_repeat=1", "--direct_num_workers=2", "--direct_running_mode=multi_threading"]
    again = run_job(source, steps(), tmp_path / "b", SMALL_CHUNKS, *flags, shard_bytes=limit)

    assert len(joined["shards"]) == 2 < len(small["shards"])
    assert (joined["digest"], joined["report"]) == (again["digest"], small["report"])
    assert read_rows(tmp_path / "a") == read_rows(tmp_path / "small")
    assert (faults(tmp_path / "b"), list(tmp_path.rglob("_beam-tensor*"))) == ([], [])


def test_megatron_joins_its_chunks_by_default_and_may_have_no_element(tmp_path):
    table = TABLE.select(["x"])
    full = run_job(write_input(tmp_path / "in", table, 3), [], tmp_path / "a", SMALL_CHUNKS, format="megatron")
    empty = run_job(beam.Create([]), [bt.FromRows(table.schema)], tmp_path / "b", format="megatron")
    assert [[shard["rows"] for shard in manifest["shards"]] for manifest in (full, empty)] == [[60], [0]]
    assert len(full["shards"][0]["joined"]) > 1


def test_further_files_are_committed_verified_and_removed_as_fitted_tables_are(tmp_path, monkeypatch):
    out, attachment = tmp_path / "out", Attachment.of(b"tokens")
    (tmp_path / "staged").mkdir()
    (tmp_path / "staged" / attachment.file_name).write_bytes(attachment.packed)
    monkeypatch.setenv("SEMI_PERSISTENT_DIRECTORY", str(tmp_path))
    schema = pa.schema([pa.field("x", pa.list_(pa.field("item", pa.int8(), False), 2), metadata={"a": "b"})])

    def run(name, **keywords):
        with pipeline() as p:
            plan = job_plan({"input": {"rows": 2}})
            destination = Destination(str(out), (Output(str(out / name), "arrow", True, f"run{len(keywords)}"),))
            sink = sink_node(destination, plan.nodes[:1], "", plan.settings).with_op(**keywords)
            to_beam(Plan((sink,), plan.settings), p)
        return open_manifest(LocalStore(), str(out / name))

    manifest = run(
        "train", files={"a.json": attachment.staged(), "b": Attachment.of(b"old")}, input_schemas={"": schema}
    )
    assert [(out / "train" / file.name).read_bytes() for file in manifest.fitted] == [b"tokens", b"old"]
    assert manifest.decode_input_schema()[""].equals(schema, check_metadata=True)
    (out / "_fitted/b").write_text("OLD")
    assert faults(out) == [("damaged", "_fitted/b")]

    run("", files={"b": Attachment.of(b"new")})
    assert ([(path.name, path.read_text()) for path in (out / "_fitted").iterdir()], faults(out)) == (
        [("b", "new")],
        [],
    )
    (out / "_outputs.json").unlink()
    (out / "_fitted/b").unlink()
    assert faults(out) == [("missing", "_fitted/b")]


def test_a_dofn_that_loses_items_stops_the_job_and_map_tables_counts_them(tmp_path):
    def emptied(table):
        return table.set_column(1, table.field(1), pa.array([[]] * len(table), table.field(1).type))

    source = write_input(tmp_path / "in", TABLE)
    by_hand = beam.Map(lambda chunk: dataclasses.replace(chunk, table=emptied(chunk.table))).with_output_types(bt.Chunk)
    with pytest.raises(Exception, match="A DoFn of yours changed the chunks"):
        run_job(source, [by_hand], tmp_path / "out")
    assert run_job(source, [bt.MapTables(emptied)], tmp_path / "out")["report"]["items_out"] == 0
