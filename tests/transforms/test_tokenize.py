import gc
import hashlib
import json
import pickle
import random
import shutil
import zipfile
from importlib import metadata
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.runner import PipelineRunner

import beam_tensor as bt
from beam_tensor.cli.main import execute
from beam_tensor.engine.attachments import send
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.tokenize import tokenizer as tokenizer_module
from beam_tensor.steps.tokenize.chat import TokenizeChatStep
from beam_tensor.steps.tokenize.text import TokenizeStep
from tests.etl import assert_balanced
from tests.support import SMALL_CHUNKS, collect, pipeline, read_manifest, read_rows, run_job, shuffled, write_input
from tests.tokenizing import CHATML, EOS, assistant, tokenized, trained_texts, user, write_tokenizer

TEXTS = pa.table({"id": range(60), "text": [f"hi {row} é" * (row % 9) for row in range(60)]})


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("tokenizer")


@pytest.mark.parametrize(
    ("files", "flags"), [(1, []), (7, [SMALL_CHUNKS]), (3, [SMALL_CHUNKS, "--tensor_exchange=shuffle"])]
)
def test_a_job_gives_the_same_tokens_however_it_is_cut(files, flags):
    steps = [bt.Tokenize("text", "tokenizer", eos=True), bt.Shuffle(seed=1), bt.Batch(7)]
    manifest = run_job(write_input("in", TEXTS, files), steps, "out", *flags)

    expected = tokenized(TokenizeStep("text", "tokenizer", eos=True), TEXTS)
    assert read_rows("out") == shuffled(expected, 1)
    assert manifest["report"]["items_in"] == sum(len(row["input_ids"]) for row in expected)
    assert_balanced(manifest["report"])
    sha256 = hashlib.sha256(Path("tokenizer/tokenizer.json").read_bytes()).hexdigest()
    assert manifest["tokenizers"] == [{"step": "Tokenize", "tokenizer": "tokenizer", "sha256": sha256}]
    assert manifest["seeds"] == [{"step": "Shuffle", "seed": 1}]


def test_a_small_input_is_shared_out_and_no_row_is_encoded_twice(monkeypatch):
    table, encoded, encode = pa.table({"text": [f"{row:01000}" for row in range(400)]}), [], TokenizeStep._encode
    monkeypatch.setattr(TokenizeStep, "_encode", lambda step, rows: encoded.append(len(rows)) or encode(step, rows))
    with pipeline() as p:
        tokens = p | bt.ReadSequences(write_input("in", table)) | bt.Tokenize("text", "tokenizer")
        _ = tokens | "Threes" >> bt.Batch(3) | "A" >> bt.WriteTensors("a")
        _ = tokens | "Fives" >> bt.Batch(5) | "B" >> bt.WriteTensors("b")

    assert (sum(encoded), len(encoded) > 2) == (400, True)
    assert read_rows("a") == read_rows("b") == tokenized(TokenizeStep("text", "tokenizer"), table)
    assert len(read_manifest("a")["tokenizers"]) == 1


def test_worker_processes_need_none_of_the_tokenizers_files():
    chats = pa.table({"chat": [[user(f"Q{row}"), assistant("A")] for row in range(9)]})
    expected, transform = tokenized(TokenizeChatStep("chat", "tokenizer"), chats), bt.TokenizeChat("chat", "tokenizer")
    shutil.rmtree("tokenizer")
    flags = ["--direct_num_workers=1", "--direct_running_mode=multi_processing"]
    run_job(write_input("in", chats), [transform], "out", *flags)
    assert read_rows("out") == expected


def test_plain_tables_stay_plain():
    (table,) = collect(lambda p: p | beam.Create([TEXTS]) | bt.Tokenize("text", "tokenizer"))
    assert table.to_pylist() == tokenized(TokenizeStep("text", "tokenizer"), TEXTS)


def test_a_null_text_names_its_file_and_row():
    write_input("in", {"text": ["a"] * 6 + [None, "b"]}, files=2)
    with pytest.raises(bt.TensorError, match=r"'text' is null \(.*0001.parquet, row 2\)"):
        run_job("in", [bt.Shuffle(seed=1), bt.Tokenize("text", "tokenizer")], "out")


def test_a_dry_run_finds_a_wrong_column(capsys):
    write_input("in", TEXTS)
    job = {"input": "in", "steps": [{"tokenize": {"column": "id", "tokenizer": "tokenizer"}}], "output": "out"}
    Path("job.yaml").write_text(json.dumps(job))
    assert execute(["run", "job.yaml", "--dry-run"]) != 0
    assert "'id' is int64, not text" in " ".join(capsys.readouterr().err.split())


def test_a_manifests_job_holds_the_date_that_was_taken():
    write_input("in", {"chat": [[user("Q"), assistant("A")]]})
    step = {"column": "chat", "tokenizer": "tokenizer", "template": "{{ strftime_now('%Y-%m-%d') }}" + CHATML}
    (manifest,) = bt.run({"input": "in", "steps": [{"tokenize_chat": step}], "output": "out"}).values()

    date = manifest["job"]["steps"][0]["tokenize_chat"]["date"]
    assert manifest["tokenizers"][0]["date"] == date
    assert tokenizer_module.load_tokenizer("tokenizer").decode(read_rows("out")[0]["input_ids"]).startswith(date)


def test_tool_calls_in_json_lines_are_rendered_as_written():
    arguments = [{"a": 1, "b": 2}, {"b": 2.5, "a": 1}, {"z": None, "a": 1.0}]
    calls = [{"type": "function", "function": {"name": "f", "arguments": each}} for each in arguments]
    lines = [json.dumps({"messages": [user("Q"), assistant("", tool_calls=[call])]}) for call in calls]
    Path("in.jsonl").write_text("\n".join(lines))
    steps = [{"tokenize_chat": {"column": "messages", "tokenizer": "tokenizer"}}]
    bt.run({"input": "in.jsonl", "steps": steps, "output": "out"})

    tokenizer = tokenizer_module.load_tokenizer("tokenizer")
    trained = [trained_texts(tokenizer, row) for row in read_rows("out")]
    assert trained == [[f"<call>{json.dumps(call)}</call><|end|>"] for call in calls]


def test_uint16_tokens_packed_without_further_columns_take_two_bytes_each():
    pack = bt.Pack("input_ids", 512, strategy="concat", segment_column=None, position_column=None)
    steps = [bt.Tokenize("text", "tokenizer", dtype="uint16"), pack]
    manifest = run_job(write_input("in", {"text": ["x" * 1000] * 512}), steps, "out", format="arrow")

    assert manifest["report"]["items_out"] == 512_000
    assert sum(shard["bytes"] for shard in manifest["shards"]) / 512_000 == pytest.approx(2, rel=0.02)


def test_workers_get_the_text_extra_only_for_a_job_that_tokenises():
    p = bt.make_pipeline(["--runner=FlinkRunner", "--flink_master=localhost:8081"])
    (path,) = p.options.view_as(SetupOptions).extra_packages

    def requirements():
        with zipfile.ZipFile(path) as wheel:
            (info,) = (entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info"))
            return set(metadata.PathDistribution(info).requires)

    rows, before = p | bt.ReadSequences(write_input("in", TEXTS)), requirements()
    _ = rows | bt.Tokenize("text", "tokenizer")
    extra = {f"{name}=={metadata.version(name)}" for name in ("huggingface-hub", "jinja2", "tokenizers")}
    assert requirements() - before == extra


def test_a_large_tokenizer_is_staged_once_and_stays_out_of_dataflows_graph():
    # Under another name, so that Beam checks no cloud options. tests/runners has the real runner.
    runner = type("StandIn", (type("DataflowRunner", (PipelineRunner,), {}),), {})()

    write_tokenizer("large", "words")
    definition = json.loads(Path("large/tokenizer.json").read_text())
    vocabulary, draw = definition["model"]["vocab"], random.Random(0)
    vocabulary |= {draw.randbytes(40).hex(): len(vocabulary) + index for index in range(25_000)}
    Path("large/tokenizer.json").write_text(json.dumps(definition))

    p = beam.Pipeline(runner, PipelineOptions([]))
    rows = p | bt.ReadSequences(write_input("in", TEXTS))
    for name in "ab":
        rows |= name >> bt.Tokenize("text", "large", into=name, keep_text=True)

    (staged,) = p.options.view_as(SetupOptions).files_to_stage
    assert p.to_runner_api().ByteSize() < 100_000 < 1_000_000 < Path(staged).stat().st_size


@pytest.mark.parametrize("mode", ["in_memory", "multi_threading", "multi_processing"])
def test_a_tokenizer_travels_in_the_graph_only_to_other_processes(mode):
    p = beam.Pipeline("FnApiRunner", PipelineOptions([f"--direct_running_mode={mode}"]))
    sent = pickle.dumps(send(p, Attachment.of(content := random.Random(0).randbytes(10_000))))
    gc.collect()
    assert (len(sent) > len(content)) == (mode == "multi_processing")
    assert pickle.loads(sent).read() == content


def test_the_report_counts_reasoning_that_is_left_out_and_tokens_that_are_cut():
    chats = [
        [user("Q"), assistant("A", reasoning=thought), user("Q"), assistant("B")] for thought in ("Hm", None, "So")
    ]
    steps = [bt.TokenizeChat("chat", "tokenizer"), bt.Tokenize("text", "tokenizer", into="ids", max_length=2)]
    report = run_job(write_input("in", {"chat": chats, "text": ["1", "123", "12345"]}), steps, "out")["report"]

    assert_balanced(report)
    counts = [(it["rows_reasoning_left_out"], it["rows_truncated"], it["items_truncated"]) for it in report["steps"]]
    assert counts == [(2, 0, 0), (0, 2, 4)]


@pytest.mark.parametrize("shaping", [bt.Pad, bt.Pack])
def test_a_chat_is_padded_with_its_tokenizers_pad_id_and_labels_that_are_ignored(shaping):
    steps = [bt.TokenizeChat("chat", "tokenizer"), shaping(["input_ids", "labels"], 40)]
    run_job(write_input("in", {"chat": [[user("Q"), assistant("A")]]}), steps, "out")
    (row,) = read_rows("out")
    assert (row["input_ids"][-3:], row["labels"][-3:]) == ([EOS] * 3, [-100] * 3)
