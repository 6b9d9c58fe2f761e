"""Awkward input through whole jobs, and the output in the hands of other readers."""

import json
import os

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from beam_tensor.engine import reading
from beam_tensor.errors import TensorError
from tests.reading import plan, read, write_arrow
from tests.support import (
    SMALL_CHUNKS,
    padded,
    pipeline,
    public_data,
    ragged_table,
    read_rows,
    read_shards,
    run_job,
    shuffled,
    write_input,
)

PUBLIC = {
    "datapage_v2.snappy.parquet": ("e", 0),
    "generated_list_view.arrow_file": ("lv", 0),
    "generated_nested.arrow_file": ("list_nullable", 0),
    "generated_nested_large_offsets.stream": ("large_list_nullable", 0),
    "gsm8k_gpt2_tokens.parquet": ("input_ids", 0),
    "list_columns.parquet": ("utf8_list", ""),
    "nonnullable.impala.parquet": ("Int_Array", 0),
    "null_list.parquet": ("emptylist", 0),
    "old_list_structure.parquet": ("a", None),
    "otto_clicks.parquet": ("events", {"aid": 0, "ts": 0, "type": ""}),
    "repeated_no_annotation.parquet": (None, None),
}


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("name", PUBLIC)
def test_files_from_other_writers(tmp_path, name, format):
    path, (column, zero) = public_data(name), PUBLIC[name]
    open = {".parquet": pq.ParquetFile, ".arrow_file": pa.ipc.open_file, ".stream": pa.ipc.open_stream}[path.suffix]
    rows = shuffled((open(path).read() if path.suffix == ".parquet" else open(path).read_all()).to_pylist(), 1)
    steps = [bt.Shuffle(seed=1)]
    if column == "a":
        steps.append(bt.Pad("a", length=[3, 3]))
        rows[0]["a"] = [[1, 2, 0], [3, 4, 0], [0, 0, 0]]
    elif column:
        steps.append(bt.Pad(column, length=3, overflow="truncate", null_items="pad"))
        for row in rows:
            row[column] = [zero if item is None else item for item in padded(row[column], 3, zero)]
    run_job(path, steps, tmp_path, format=format)
    assert [{key: row[key] for key in rows[0]} for row in read_rows(tmp_path)] == rows


def test_a_null_tensor_in_one_shard_of_many(tmp_path):
    cells = pa.array([None if row == 50 else [row] * 6 for row in range(200)], pa.list_(pa.int32(), 6))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2, 3]), cells)
    table = pa.table({"cells": cells, "tensor": tensors, "inner": pa.StructArray.from_arrays([cells], ["a"])})
    run_job(write_arrow(tmp_path / "in", table), [bt.Shuffle(seed=2), bt.Batch(4)], tmp_path / "out", SMALL_CHUNKS)
    shards = read_shards(tmp_path / "out")
    assert len(shards) > 3
    assert pa.concat_tables(shards).to_pylist() == read(tmp_path / "out").to_pylist() == shuffled(table.to_pylist(), 2)


@pytest.fixture(scope="module", params=["parquet", "arrow"])
def output(request, tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("job"), ragged_table(100)
    steps = [bt.Pad("x", length=12, mask_column="mask"), bt.Batch(8)]
    run_job(write_input(folder / "in", table), steps, folder / "out", SMALL_CHUNKS, format=request.param)
    rows = [
        {"id": id, "x": padded(x, 12), "x_length": len(x), "mask": padded([1] * len(x), 12)}
        for id, x in enumerate(table["x"].to_pylist())
    ]
    return folder / "out", request.param, rows


def test_other_libraries_read_the_output(output):
    folder, format, rows = output
    assert ds.dataset(folder, format=format).to_table().to_pylist() == read(folder).to_pylist() == rows
    frame = (pl.read_parquet if format == "parquet" else pl.read_ipc)(folder / "part-*")
    assert frame.to_dicts() == rows
    assert np.array_equal(frame["x"].to_numpy(), [row["x"] for row in rows])
    if format == "parquet":
        assert pa.table(duckdb.connect().read_parquet(f"{folder}/*.parquet")).to_pylist() == rows


def test_an_output_is_an_input_only_while_it_is_whole(output, tmp_path):
    folder, format, _ = output
    for file in folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    shard = tmp_path / f"part-00000001.{format}"
    shard.rename(tmp_path / "_beam-tensor-temp-1-2")
    with pytest.raises(TensorError, match=f"{shard.name} is missing"):
        plan(tmp_path)
    shard.write_bytes(b"PAR1")
    with pytest.raises(TensorError, match=f"{shard.name} does not match"):
        plan(tmp_path)
    (tmp_path / "_manifest.json").unlink()
    for path in (tmp_path, tmp_path / "part-*"):
        with pytest.raises(TensorError, match="unfinished output"):
            plan(path)


def test_a_row_of_json_lines_is_named_after_a_shuffle(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": [1]}\n' * 300 + '{"x": [1, 2, 3]}\n')
    with pytest.raises(Exception, match=r"a\.jsonl, row 300"):
        run_job(tmp_path / "a.jsonl", [bt.Shuffle(seed=1), bt.Pad("x", length=2)], tmp_path / "out", SMALL_CHUNKS)


def test_workers_count_text_whose_types_are_declared(tmp_path):
    rows = [{"id": row, "x": [row] * (row % 3)} for row in range(900)]
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "a.csv").write_text("id,x\n" + "".join(f'{row["id"]},"\n{row["x"]}"\n' for row in rows[:600]))
    (folder / "b.jsonl").write_text("\n".join(map(json.dumps, rows[600:])))
    source = bt.ReadSequences(folder, ["id", "x"], types={"id": "int16", "x": "list<int32>"}, source_columns=True)
    run_job(source, [bt.Shuffle(seed=3), bt.Batch(8)], tmp_path / "out", SMALL_CHUNKS)
    for row in rows:
        name, number = ("a.csv", row["id"]) if row["id"] < 600 else ("b.jsonl", row["id"] - 600)
        row |= {"source_file": rf"{tmp_path}/caf\xe9/{name}", "source_row": number}
    assert read_rows(tmp_path / "out") == shuffled(rows, 3)


def test_times_as_people_spell_them_are_in_order(tmp_path):
    (tmp_path / "a.csv").write_text("user;item;time\n1;b;10/1/2024 9:00\n1;a;9/30/2024 8:00\n")
    run_job(tmp_path / "a.csv", [bt.Group("user", order_by="time", columns="item")], tmp_path / "out")
    assert read_rows(tmp_path / "out") == [{"user": 1, "item": ["a", "b"]}]


@pytest.mark.parametrize(
    "step", [bt.Group("item"), bt.Dedup("item"), bt.Vocabulary("item"), bt.Split("item", {"a": 1})]
)
def test_ids_that_would_merge_as_floats_are_no_keys(tmp_path, step):
    (tmp_path / "a.csv").write_text("item,x\n7.1,1\n7.10,1\n12e3,1\n12000,1\n")
    with pytest.raises(TensorError, match=r"'item' was read as numbers.*`types`"):
        _ = pipeline() | bt.ReadSequences(tmp_path) | step
    assert read(tmp_path, types={"item": "string"})["item"].to_pylist() == ["7.1", "7.10", "12e3", "12000"]


def test_outputs_that_extended_one_vocabulary_apart_are_not_joined(tmp_path):
    saved = tmp_path / "a/_fitted/item.parquet"
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(f"item\na\n{name}\n")
        step = bt.Vocabulary("item") if name == "a" else bt.Vocabulary("item", load=saved, extend=True)
        run_job(tmp_path / f"{name}.csv", [step], tmp_path / name)
    assert read([tmp_path / "a", tmp_path / "b"])["item"].to_pylist() == [3, 3, 3, 4]
    with pytest.raises(TensorError, match=r"b/_fitted/item\.parquet and .*c/_fitted/item\.parquet"):
        plan([tmp_path / "b", tmp_path / "c"])
    p = pipeline()
    with pytest.raises(TensorError, match=r"vocabulary \w+ in .*b.* but from the vocabulary \w+ in .*c"):
        _ = {name: p | name >> bt.ReadSequences(tmp_path / name) for name in "bc"} | bt.Concat()


def test_a_plan_too_large_for_the_job_graph_is_made_again_by_a_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_PLAN_BYTES", 0)
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    run_job(bt.ReadSequences(tmp_path / "*.csv", types={"x": "int8"}), [], tmp_path / "out")
    assert read_rows(tmp_path / "out") == [{"x": 1}, {"x": 2}]

    p = pipeline()
    p | bt.ReadSequences(tmp_path / "*.csv")
    (tmp_path / "b.csv").write_text("x\n3\n")
    with pytest.raises(Exception, match="changed after the job was planned"):
        p.run()
