"""Folders as their writers leave them."""

import json
import os
from datetime import date

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import absolute
from tests.reading import plan, read, write_arrow

TABLE = pa.table(
    {"id": [0, 1, 2, 3], "x": [[1], [], None, [2, 3]], "day": [1, 1, 20, None], "kind": ["a/b é", "c=d%", None, "007"]}
)
KEYS = ["day", "kind"]


def with_duckdb(folder, options):
    duckdb.connect().register("rows", TABLE).execute(f"COPY rows TO '{folder}' ({options})")


WRITERS = {
    "pyarrow": lambda folder: pq.write_to_dataset(TABLE, folder, KEYS),
    "pyarrow feather": lambda folder: ds.write_dataset(
        TABLE, folder, format="feather", partitioning=KEYS, partitioning_flavor="hive"
    ),
    "polars": lambda folder: pl.from_arrow(TABLE).write_parquet(folder, partition_by=KEYS),
    "polars ipc": lambda folder: pl.from_arrow(TABLE).cast({"kind": pl.Categorical}).write_ipc(folder),
    "polars stream": lambda folder: pl.from_arrow(TABLE).write_ipc_stream(folder),
    "polars json": lambda folder: pl.from_arrow(TABLE).write_ndjson(folder),
    "duckdb": lambda folder: with_duckdb(folder, "FORMAT parquet, PARTITION_BY (day, kind)"),
    "duckdb threads": lambda folder: with_duckdb(folder, "FORMAT parquet, PER_THREAD_OUTPUT"),
    "duckdb json": lambda folder: with_duckdb(folder, "FORMAT json"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_what_a_library_wrote(tmp_path, writer):
    path = tmp_path / ("data.json" if "json" in writer else "data")
    WRITERS[writer](path)
    assert read(path).sort_by("id").to_pylist() == TABLE.to_pylist()


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"name": [name]}), folder / name)
        else:
            (folder / name).write_text("not data")
    return folder


def test_markers_are_skipped_and_folders_are_columns(tmp_path):
    data = ["_src=a/day=1/p.parquet", "_src=b/day=10/p.parquet"]
    markers = ["_SUCCESS", "_metadata", "README.md", "_src=a/day=1/.p.parquet.crc", "_src=a/day=1_$folder$"]
    touch(tmp_path, *data, *markers, "_temporary/0/p.parquet", ".git/HEAD")
    expected = {"name": data, "_src": ["a", "b"], "day": [1, 10]}
    assert read(tmp_path).to_pydict() == read(tmp_path / "**/*.parquet").to_pydict() == expected
    assert read(tmp_path, columns=["day"]).to_pydict() == {"day": [1, 10]}
    assert read(tmp_path / "_src=a").to_pydict() == {"name": data[:1], "day": [1]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("_temporary/0/q.parquet", "its writer has not finished"),
        ("part-00000000.parquet", "unfinished output"),
        ("train/_beam-tensor-temp-1-2", "unfinished output"),
    ],
)
def test_a_folder_whose_files_are_not_its_rows_is_refused_but_a_glob_is_obeyed(tmp_path, name, message):
    with pytest.raises(TensorError, match=message):
        plan(touch(tmp_path, "p.parquet", name))
    assert read(tmp_path / "p.*").to_pydict() == {"name": ["p.parquet"]}


def test_a_saved_dataset_is_the_files_that_it_lists(tmp_path):
    names = ["data-00000-of-00001.arrow", "data-00000-of-00002.arrow", "cache-0123456789abcdef.arrow"]
    folder = touch(tmp_path, "train/dataset_info.json", "dataset_dict.json") / "train"
    for name in names:
        write_arrow(folder / name, pa.table({"name": [name]}), stream=True)
    assert read(folder)["name"].to_pylist() == names[:2]
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": names[0]}]}))
    assert read(folder)["name"].to_pylist() == read(tmp_path / "*")["name"].to_pylist() == names[:1]
    with pytest.raises(TensorError, match="holds the splits train"):
        plan(tmp_path)
    (folder / names[0]).unlink()
    with pytest.raises(TensorError, match=f"{names[0]} is missing"):
        plan(folder)


@pytest.mark.parametrize(("pattern", "names"), [("*.parquet", ["p"]), ("[pq].parquet", ["p"]), ("**/q*", ["sub/q"])])
def test_the_working_folder_is_no_pattern(tmp_path, monkeypatch, pattern, names):
    touch(
        tmp_path, "run[1]/p.parquet", "run[1]/sub/q.parquet", "run1/p.parquet", "run1/sub/q.parquet", "run1/r.parquet"
    )
    monkeypatch.chdir(tmp_path / "run[1]")
    assert read(absolute(pattern))["name"].to_pylist() == [f"run[1]/{name}.parquet" for name in names]
    with pytest.raises(TensorError, match="There is no file or folder"):
        plan(absolute("r.parquet"))


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/0.json", "day=1", "Delta Lake"),
        (".hoodie/hoodie.properties", "2024/01", "Hudi"),
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
        ("snapshot/snapshot-1", "day=1/bucket-0", "Paimon"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(tmp_path, log, data, kind):
    table = touch(tmp_path / "lake/t", log, f"{data}/p.parquet", "_export/q.parquet")
    (tmp_path / "link").symlink_to(table / data)
    for path in ("lake", "lake/t", f"lake/t/{data}", f"lake/t/{data}/*.parquet", "lake/**/p.*", "link", "link/*"):
        with pytest.raises(TensorError, match=f"lake/t is an? {kind} table"):
            plan(tmp_path / path)
    assert len(read(table / data / "p.parquet")) == len(read(table / "_export")) == 1


def test_folders_that_are_only_named_like_a_log_are_read(tmp_path):
    assert len(read(touch(tmp_path, "metadata/notes.json", "snapshot/a.parquet", "data/b.parquet"))) == 2


def test_a_spark_stream_is_the_files_that_it_committed(tmp_path):
    touch(tmp_path, "k=1/a b.parquet", "k=1/b.parquet", "k=1/retried.parquet", "_spark_metadata/.11.tmp")
    for log, name in [("9.compact", "a%20b"), ("10", "b")]:
        entry = {"path": f"file:///moved/k=1/{name}.parquet", "action": "add"}
        (tmp_path / "_spark_metadata" / log).write_text(f"v1\n{json.dumps(entry)}")
    for path in ("", "k=1", "*/*.parquet"):
        assert read(tmp_path / path)["name"].to_pylist() == ["k=1/a b.parquet", "k=1/b.parquet"]


def test_a_file_that_a_link_reaches_again_is_read_once_under_its_own_name(tmp_path):
    folder = touch(tmp_path, "in/v=2/p.parquet", "outside.parquet") / "in"
    (folder / "latest").symlink_to("v=2")
    (folder / "best.parquet").symlink_to("latest/p.parquet")
    for path in (folder, folder / "*"):
        assert read(path).to_pydict() == {"name": ["in/v=2/p.parquet"], "v": [2]}
    for name in "xy":  # as a content-addressed cache has for two files that are alike
        (folder / f"{name}.parquet").symlink_to("../outside.parquet")
    assert len(read(folder)) == 3


@pytest.mark.parametrize("name", ["{}-00000-of-00001.parquet", "{}/0.parquet", "dev/c4-{}.0.parquet"])
@pytest.mark.parametrize("splits", ["train test", "Train Test", "training testing", "train holdout", "train1 val1"])
def test_splits_are_mixed_only_if_each_is_named(tmp_path, name, splits):
    train, test = (name.format(split) for split in splits.split())
    touch(tmp_path, train, test)
    for path in (tmp_path, tmp_path / "**/*.parquet"):
        with pytest.raises(TensorError, match=f"both {train} and {test}"):
            plan(path)
    assert len(read([tmp_path / train, tmp_path / test])) == 2


def test_names_that_are_no_splits_and_splits_that_become_a_column_are_read(tmp_path):
    touch(tmp_path, "split=train/a.parquet", "split=test/a.parquet", "contest.parquet", "trains.parquet")
    assert len(read(tmp_path)) == 4
    with pytest.raises(TensorError, match="both split=train"):
        plan(tmp_path, columns="name")


@pytest.mark.parametrize("null", ["NULL", "nan", ""])
def test_another_spelling_of_a_null_partition(tmp_path, null):
    touch(tmp_path, "day=1/p.parquet", f"day={null}/p.parquet")
    for type, expected in {None: {1, None}, "int8": {1, None}, "string": {"1", null}}.items():
        assert set(read(tmp_path, types=type and {"day": type})["day"].to_pylist()) == expected


def test_what_a_beam_writer_left_behind_is_skipped(tmp_path):
    touch(tmp_path, "p.parquet", "beam-temp-p-1f/a.parquet", "k/beam-temp-p-2f/b.parquet")
    assert read(tmp_path)["name"].to_pylist() == read(tmp_path / "**/*.parquet")["name"].to_pylist() == ["p.parquet"]


@pytest.mark.parametrize("options", [{}, {"columns": "x", "types": {"x": "int8"}}])
def test_a_json_file_of_rows_is_not_skipped_in_silence(tmp_path, options):
    (tmp_path / "a.jsonl").write_text('{"x": 1, "y": 2, "z": 3}')
    (tmp_path / "info.json").write_text(json.dumps({"y": "about", "features": {"x": "int", "y": "int"}}, indent=2))
    assert read(tmp_path, **options)["x"].to_pylist() == [1]
    for text in ('[\n {"x": 4, "y": 5, "z": 6}]', '{"x": 4, "y": 5, "z": 6}\n'):
        (tmp_path / "b.json").write_text(text)
        with pytest.raises(TensorError, match=r"b\.json has the keys of the data"):
            plan(tmp_path, **options)
    assert read([tmp_path, tmp_path / "b.json"], **options)["x"].to_pylist() == [1, 4]
    assert read(tmp_path / "*.jsonl", **options)["x"].to_pylist() == [1]


def test_a_named_partition_column_is_found_at_any_level(tmp_path):
    file = touch(tmp_path, "day=2024-06-01/k=1/p.parquet") / "day=2024-06-01/k=1/p.parquet"
    for path in (file, file.parent, file.parent / "*"):
        table = read(path, columns=["k", "day"], types={"day": "date32"})
        assert table.to_pydict() == {"k": [1], "day": [date(2024, 6, 1)]}
    with pytest.raises(TensorError, match=r"'day' holds '2024-06-01', which is not int8.*p\.parquet"):
        plan(tmp_path, types={"day": "int8"})


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "a.jsonl")
    for path in (tmp_path, tmp_path / "a.jsonl"):
        with pytest.raises(TensorError, match=r"a\.jsonl is a pipe"):
            plan(path)
