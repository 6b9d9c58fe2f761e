"""Read, shuffle, pad, batch and write, end to end."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tensor as bt
from tests.support import (
    SMALL_CHUNKS,
    padded,
    public_data,
    ragged_table,
    read_rows,
    read_shards,
    run_job,
    shuffled,
    write_input,
)

TABLE = ragged_table(500)


def main_steps():
    return [bt.Shuffle(seed=7), bt.Pad("x", 8, overflow="truncate"), bt.Batch(16)]


EXPECTED = [
    {"id": row["id"], "x": padded(row["x"], 8), "x_length": min(len(row["x"]), 8)}
    for row in shuffled(TABLE.to_pylist(), 7)
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("in"), TABLE, files=3, row_group_size=40)


@pytest.fixture(scope="module")
def baseline(source, tmp_path_factory):
    return run_job(source, main_steps(), tmp_path_factory.mktemp("out"), SMALL_CHUNKS)


@pytest.mark.parametrize(
    "flags",
    [
        "--direct_num_workers=3",
        "--direct_num_workers=3 --direct_running_mode=multi_threading",
        "--direct_num_workers=3 --direct_running_mode=multi_processing",
        "--tensor_exchange=shuffle",
        "--tensor_exchange=shuffle --direct_num_workers=3 --direct_running_mode=multi_threading",
        "--tensor_exchange=spill --direct_runner_bundle_repeat=1",
        "--tensor_exchange=shuffle --direct_runner_bundle_repeat=1",
        "--tensor_max_fanout=2",
        "--tensor_max_fanout=3 --tensor_exchange=shuffle",
        # With no Prism at that location, DirectRunner falls back to its own engine and downloads nothing.
        "--runner=DirectRunner --prism_location=/nonexistent/prism",
        "--runner=BundleBasedDirectRunner",
    ],
)
def test_the_output_does_not_depend_on_how_the_job_is_run(source, baseline, tmp_path, flags):
    spill, out = tmp_path / "spill", tmp_path / "out"
    manifest = run_job(source, main_steps(), out, SMALL_CHUNKS, f"--tensor_spill_dir={spill}", *flags.split())

    assert manifest == {**baseline, "created": manifest["created"]}
    assert len(manifest["shards"]) > 5
    assert read_rows(out) == EXPECTED
    assert sorted(path.name for path in out.iterdir()) == [
        ".huggingface.yaml",
        "_inputs.json",
        "_manifest.json",
        *(s["name"] for s in manifest["shards"]),
    ]
    assert list(spill.glob("*")) == []


@pytest.mark.parametrize(
    ("files", "group", "chunk"), [(1, None, 1 << 20), (1, None, 900), ([1, 0, 498, 1], 7, 3000), (50, 3, 500)]
)
def test_the_rows_do_not_depend_on_how_the_input_is_cut(tmp_path, files, group, chunk):
    source = write_input(tmp_path / "in", TABLE, files, group)
    manifest = run_job(source, main_steps(), tmp_path / "out", f"--tensor_chunk_bytes={chunk}", format="arrow")

    assert read_rows(tmp_path / "out") == EXPECTED
    assert [shard["rows"] % 16 for shard in manifest["shards"]] == [0] * (len(manifest["shards"]) - 1) + [500 % 16]


def test_the_manifest_accounts_for_every_row_and_item(baseline):
    lengths = np.array([len(items) for items in TABLE["x"].to_pylist()])
    kept = int(lengths.clip(0, 8).sum())
    assert {key: value for key, value in baseline["report"].items() if value and key not in ("columns", "steps")} == {
        "rows_in": 500,
        "rows_out": 500,
        "rows_truncated": (lengths > 8).sum(),
        "items_in": lengths.sum(),
        "items_out": kept,
        "items_truncated": lengths.sum() - kept,
        "items_padded": 4000 - kept,
        "padding_share": (4000 - kept) / 4000,
        "fill_rate": pytest.approx(kept / 4000),
        "batches": 32,
    }
    assert (baseline["format_version"], baseline["rows"], baseline["batches"]) == (1, 500, 32)
    assert baseline["seeds"] == [{"step": "Shuffle", "seed": 7}]


def test_another_seed_gives_another_digest(source, baseline, tmp_path):
    steps = [bt.Shuffle(seed=8), *main_steps()[1:]]
    assert run_job(source, steps, tmp_path, SMALL_CHUNKS)["digest"] != baseline["digest"]


def test_a_step_of_the_users_own_changes_no_row(source, tmp_path):
    def own(label):
        return label >> beam.Reshuffle().with_output_types(bt.Chunk)

    shuffle, pad, batch = main_steps()
    manifest = run_job(source, [own("a"), shuffle, own("b"), pad, own("c"), batch, own("d")], tmp_path, SMALL_CHUNKS)

    assert read_rows(tmp_path) == EXPECTED
    assert (manifest["batches"], manifest["report"]["rows_in"]) == (32, 500)


def test_rows_sorted_by_label_give_batches_with_the_overall_mix(tmp_path):
    source = write_input(tmp_path / "in", {"label": np.arange(100_000) // 10_000}, files=4)
    run_job(source, [bt.Shuffle(seed=0), bt.Batch(1000)], tmp_path / "out", "--tensor_chunk_bytes=50000")

    batches = pa.concat_tables(read_shards(tmp_path / "out"))["label"].to_numpy().reshape(100, 1000)
    counts = np.array([np.bincount(batch, minlength=10) for batch in batches])
    assert np.abs(counts - 100).max() < 45  # 4.7 standard deviations


def test_real_tokens_equal_the_reference(tmp_path):
    path = public_data("gsm8k_gpt2_tokens.parquet")
    pad = bt.Pad(
        ["input_ids", "labels"], 256, {"input_ids": 50256, "labels": -100}, overflow="truncate", mask_column="mask"
    )
    run_job(path, [bt.Shuffle(seed=1), pad, bt.Batch(32)], tmp_path, "--tensor_chunk_bytes=100000")

    assert read_rows(tmp_path) == [
        {
            **row,
            "input_ids": padded(row["input_ids"], 256, 50256),
            "labels": padded(row["labels"], 256, -100),
            "input_ids_length": min(len(row["labels"]), 256),
            "mask": padded([1] * len(row["labels"]), 256),
        }
        for row in shuffled(pq.read_table(path).to_pylist(), 1)
    ]


def test_real_clicks_equal_the_reference(tmp_path):
    path = public_data("otto_clicks.parquet")
    blanks = {"events": {"aid": 0, "ts": 0, "type": ""}, "aid": 0, "ts": 0, "type": ""}
    pad = bt.Pad(list(blanks), 50, side="left", overflow="truncate", keep="end")
    run_job(path, [bt.Shuffle(seed=1), pad, bt.Batch(4)], tmp_path, "--tensor_chunk_bytes=5000")

    assert read_rows(tmp_path) == [
        {"id": row["id"], "events_length": min(len(row["aid"]), 50)}
        | {name: padded(row[name], 50, blank, "left", "end") for name, blank in blanks.items()}
        for row in shuffled(pq.read_table(path).to_pylist(), 1)
    ]
