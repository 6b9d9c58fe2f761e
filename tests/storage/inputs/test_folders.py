"""Folders as their writers leave them."""

import json

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from beam_tensor.errors import TensorError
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
        ("_delta_log/0.json", "is a Delta Lake table"),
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
