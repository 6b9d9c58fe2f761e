"""pandas and Hugging Face `datasets`, as writers of input and readers of output. Needs the `peers` extra."""

import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.arrow.schemas import plain_schema
from beam_tensor.errors import TensorError
from tests.reading import plan, read
from tests.support import SMALL_CHUNKS, padded, ragged_table, read_rows, run_job, shuffled, write_input

TABLE = ragged_table(60)


def test_what_pandas_wrote(tmp_path):
    frame = pd.DataFrame(
        {
            "x": [np.arange(2), np.arange(0), None],
            "label": pd.Categorical(["b", None, "a"]),
            "count": pd.array([1, None, 2**62 + 1], "Int64"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "day": [1, 1, 2],
        },
        index=pd.Index([7, 3, 9], name="key"),
    )
    frame.to_parquet(tmp_path / "in", partition_cols=["day"])
    run_job(tmp_path / "in", [bt.Pad("x", length=2), bt.Shuffle(seed=1)], tmp_path / "out")
    out = pd.read_parquet(tmp_path / "out").set_index("key").loc[frame.index]
    assert [list(x) for x in out["x"]] == [[0, 1], [0, 0], [0, 0]]
    assert (list(out["month"]), list(out["day"])) == (list(frame["month"]), [1, 1, 2])

    frame.to_feather(tmp_path / "a.feather")
    frame[["x", "label", "count"]].to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    expected = {"x": [[0, 1], [], None], "label": ["b", None, "a"], "count": [1, None, 2**62 + 1]}
    for name in ("in", "a.feather", "a.jsonl.gz"):
        assert read(tmp_path / name, columns=list(expected)).to_pydict() == expected


def test_a_saved_dataset_among_caches_and_earlier_shards(tmp_path):
    datasets.Dataset(TABLE).save_to_disk(tmp_path, num_shards=2)
    datasets.Dataset(TABLE).shuffle(seed=0).sort("id").save_to_disk(tmp_path, num_shards=3)
    datasets.load_from_disk(tmp_path).map(lambda row: {"id": -1}).shuffle(seed=1)
    assert list(tmp_path.glob("cache-*.arrow"))
    assert read(tmp_path).to_pylist() == TABLE.to_pylist()


def test_the_splits_of_a_dataset_dict_are_mixed_only_when_asked(tmp_path):
    datasets.DatasetDict(test=datasets.Dataset(TABLE[:10]), train=datasets.Dataset(TABLE[10:])).save_to_disk(tmp_path)
    with pytest.raises(TensorError, match="holds the splits test, train"):
        plan(tmp_path)
    assert read(tmp_path / "train").to_pylist() == TABLE[10:].to_pylist()
    assert read([tmp_path / "train", tmp_path / "test"]).to_pylist() == TABLE.to_pylist()


@pytest.mark.parametrize("save", ["save_to_disk", "to_parquet"])
def test_array_features_are_nested_lists(tmp_path, save):
    features = datasets.Features(x=datasets.Array2D((None, 2), "float32"), label=datasets.ClassLabel(names=["a", "b"]))
    data = datasets.Dataset.from_dict({"x": [[[1, 2]], [[3, 4], [5, 6]]], "label": ["b", "a"]}, features)
    getattr(data, save)(str(tmp_path / "in"))
    run_job(tmp_path / "in", [bt.Shuffle(seed=1), bt.Pad("x", length=[2, 2])], tmp_path / "out")
    expected = shuffled([([[1, 2], [0, 0]], 1), ([[3, 4], [5, 6]], 0)], 1)
    assert [(row["x"], row["label"]) for row in read_rows(tmp_path / "out")] == expected

    # A process that has not imported `datasets` sees the type as metadata, and must come to the same schema.
    type = data.data.schema.field("x").type
    unknown = pa.field("x", type.storage_type, metadata={"ARROW:extension:name": type.extension_name})
    assert plain_schema(pa.schema([unknown])).equals(plan(tmp_path / "in", columns="x").schema, check_metadata=True)


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_they_read_the_output(tmp_path, format):
    steps = [bt.Pad("x", length=12), bt.Batch(8)]
    run_job(write_input(tmp_path / "in", TABLE), steps, tmp_path / "out", SMALL_CHUNKS, format=format)
    expected = [padded(x, 12) for x in TABLE["x"].to_pylist()]
    files = str(tmp_path / "out" / "part-*")
    data = datasets.load_dataset(format, data_files=files, split="train", cache_dir=tmp_path / "cache")
    assert data.with_format("numpy")[:]["x"].tolist() == expected
    if format == "parquet":
        assert np.stack(pd.read_parquet(tmp_path / "out")["x"]).tolist() == expected


def test_load_dataset_opens_an_output_and_notices_when_it_is_replaced(tmp_path):
    out = tmp_path / "out"
    for rows in (TABLE, TABLE[:30]):
        source = write_input(tmp_path / f"in{len(rows)}", rows)
        run_job(source, [bt.Pad("x", 12), bt.Batch(8)], out, SMALL_CHUNKS, overwrite=True, shard_bytes=8000)
        data = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")
        assert list(data) == ["train"]
        assert list(data["train"]["x"]) == [padded(x, 12) for x in rows["x"].to_pylist()]


def test_load_dataset_opens_splits_whatever_their_names_and_leaves_out_the_rest(tmp_path):
    out, names = tmp_path / "out", {"train": "train", "held-out": "held_out", "all": "all_"}
    steps = [
        {"vocabulary": {"columns": "x", "fit_on": "all"}},
        {"filter": {"where": "id > 3"}},
        {"split": {"by": "id", "fractions": {"train": 0.5, "held-out": 0.25, "all": 0.25}}},
    ]
    branches = {"train": [], "held-out": [], "all": []}
    job = {"input": str(write_input(tmp_path / "in", TABLE)), "steps": steps, "output": str(out)}
    bt.run({**job, "branches": branches, "dead_letters": str(out / "_dropped")}, ["--runner=FnApiRunner"])

    data = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")

    assert {split: data[split].to_list() for split in data} == {new: read_rows(out / old) for old, new in names.items()}
    assert datasets.load_dataset(str(out / "all"), cache_dir=tmp_path / "cache")["train"].to_list() == read_rows(
        out / "all"
    )


def test_load_dataset_opens_branches_with_other_columns_by_name_and_passes_over_an_empty_one(tmp_path):
    out = tmp_path / "out"
    branches = {
        "ragged": [],
        "dense": [{"pad": {"columns": "x", "length": 12}}],
        "none": [{"filter": {"where": "id < 0"}}],
    }
    job = {"input": str(write_input(tmp_path / "in", TABLE)), "branches": branches, "output": str(out)}
    bt.run(job, ["--runner=FnApiRunner"])

    for name in ("ragged", "dense"):
        data = datasets.load_dataset(str(out), name, split=name, cache_dir=tmp_path / "cache")
        assert data.to_list() == read_rows(out / name)
    with pytest.raises(ValueError, match=r"pick one among the available configs: \['ragged', 'dense'\]"):
        datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")


def test_the_command_reads_what_pandas_wrote_without_loading_it(tmp_path):
    pd.DataFrame({"x": [[1], [2, 3]]}).to_parquet(tmp_path / "in.parquet")
    (tmp_path / "job.yaml").write_text("{input: in.parquet, steps: [pad: {columns: x, length: 2}], output: out}")
    command = [sys.executable, "-X", "importtime", "-m", "beam_tensor.cli", "run", "job.yaml"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr

    assert [name for name in ("numba.core", "pandas.core", "scipy.linalg") if name in imports] == ["numba.core"]
    assert [row["x"] for row in read_rows(tmp_path / "out")] == [[1, 0], [2, 3]]
